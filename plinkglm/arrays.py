"""The arrays that the input path hands to the numerical code."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Index: TypeAlias = Array | slice

#: Elements in a block of work. A handful of such temporaries fit a core's L2 cache together.
BLOCK = 16_384
#: The rows in a block of many vectors. Longer sums lose too much in single precision.
LONGEST_SUM = 768


def blocks(length: int, size: int) -> Iterator[slice]:
    """Cut ``range(length)`` into consecutive slices of ``size`` elements, or at least one."""
    size = max(size, 1)
    return (slice(start, min(start + size, length)) for start in range(0, length, size))


def evenly_spaced(total: int, wanted: int) -> Array:
    """Return ``wanted`` evenly spaced positions below ``total``, or all of them."""
    wanted = min(wanted, total)
    return np.arange(wanted) * total // wanted


def numbered_copies(counts: Array) -> tuple[Array, Array]:
    """Repeat each position by its count, and number its copies from 0.

    >>> numbered_copies(np.array([2, 0, 1]))
    (array([0, 0, 2]), array([0, 1, 0]))
    """
    source = np.repeat(np.arange(len(counts)), counts)
    return source, np.arange(len(source)) - (counts.cumsum() - counts)[source]


def log_mean_exp(values: Array, axis: int) -> Array:
    """Return the log of the mean of ``exp(values)``, several times faster than SciPy does."""
    peak = values.max(axis=axis, keepdims=True)
    scaled = values - peak
    return peak.squeeze(axis) + np.log(np.exp(scaled, out=scaled).mean(axis=axis))


def _take(values: Array, index: Index) -> Array:
    """Index the first axis. `take` is far faster, on a contiguous array."""
    if isinstance(index, np.ndarray) and index.dtype.kind == "i":
        if values.flags.c_contiguous:
            return values.take(index, 0)
        if values.flags.f_contiguous:
            return values.T.take(index, -1).T
    return values[index]


@dataclass(frozen=True, eq=False)
class Rows:
    """Checked, finite float arrays with one entry or one row per observation.

    ``None`` marks what a model does not use, and the response of rows to predict.
    """

    exog: Array
    #: The count of events, or the continuous response.
    endog: Array | None = None
    #: Binomial denominators; ``None`` is one trial per row.
    trials: Array | None = None
    offset: Array | None = None
    freq_weights: Array | None = None
    sampling_weights: Array | None = None
    var_weights: Array | None = None
    #: The design of the scale or dispersion submodel.
    exog_scale: Array | None = None
    #: The design of the random effects.
    exog_re: Array | None = None
    #: Integer group codes from 0; groups that the model has not seen count down from -1.
    groups: Array | None = None

    def __len__(self) -> int:
        return len(self.exog)

    def take(self, index: Index) -> Rows:
        """Return the rows that a slice, a mask or an array of positions selects."""
        return Rows(**{name: _take(v, index) for name, v in vars(self).items() if v is not None})

    @property
    def response(self) -> Array:
        """``endog``, for code that cannot work without it."""
        if self.endog is None:
            raise ValueError("These rows have no response.")
        return self.endog

    @property
    def repeats(self) -> Array:
        """The number of identical observations that each row stands for."""
        return np.ones(len(self)) if self.freq_weights is None else self.freq_weights

    @property
    def weights(self) -> Array:
        """The factor on each row's log likelihood: frequency times sampling weight."""
        weights = self.repeats
        return weights if self.sampling_weights is None else weights * self.sampling_weights

    @property
    def sizes(self) -> Array:
        """The number of trials in each row."""
        return np.ones(len(self)) if self.trials is None else self.trials

    @property
    def weighted_trials(self) -> Array:
        """The number of trials in each row, times its weight."""
        return self.weights * self.sizes

    @property
    def weighted_outcomes(self) -> tuple[Array, Array]:
        """The numbers of events and of non-events in each row, times its weight."""
        weights = self.weights
        return weights * self.response, weights * (self.sizes - self.response)
