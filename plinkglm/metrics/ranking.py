"""Checked outcomes and probabilities, sorted once within each class.

Sorting the two classes' values apart needs no ``argsort``, which is several times slower. Every
count at a threshold is then a binary search.
"""

from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from plinkglm.arguments import TRUTH_WORDS
from plinkglm.arrays import Array
from plinkglm.exceptions import InputError
from plinkglm.metrics.confusion import Cells


class SortedClass:
    """The probabilities given to the rows of one outcome, in increasing order."""

    def __init__(self, p: Array, weights: Array | None, rows: Array) -> None:
        self.p = p.compress(rows)
        self.weights: Array | None = None
        if weights is None:
            self.p.sort()
            self._cumulative = np.arange(self.p.size + 1.0)
        else:
            order = self.p.argsort()
            self.p, self.weights = self.p[order], weights.compress(rows)[order]
            self._cumulative = np.append(0.0, self.weights.cumsum())
        self.total = float(self._cumulative[-1])

    def below(self, thresholds: Array) -> Array:
        """Return the weight of the rows with ``p < threshold``."""
        return self._cumulative[self.p.searchsorted(thresholds)]

    def up_to(self, thresholds: Array) -> Array:
        """Return the weight of the rows with ``p <= threshold``."""
        return self._cumulative[self.p.searchsorted(thresholds, side="right")]

    def sum(self, values: Array) -> float:
        """Return the weighted sum of one value per row."""
        return float(values.sum() if self.weights is None else values @ self.weights)

    def distinct(self) -> tuple[Array, Array]:
        """Return the distinct probabilities and then infinity, and the weight below each."""
        padded = np.append(self.p, np.inf)
        first = np.flatnonzero(np.append(True, padded[1:] != padded[:-1]))
        return padded[first], self._cumulative[first]


class Ranking:
    """Events and non-events, ranked by their predicted probabilities."""

    def __init__(self, y: ArrayLike, p: ArrayLike, weights: ArrayLike | None) -> None:
        _check_same_order(y=y, p=p, weights=weights)
        event = as_outcomes(y)
        p = _as_vector("p", p, "Pass the probability of the event alone.", event.size)
        _require("p", p, (p >= 0) & (p <= 1), "lie in [0, 1]", "Pass predicted probabilities.")
        weights = as_weights(weights, event.size)
        counted = True if weights is None else weights > 0
        self.events = SortedClass(p, weights, event & counted)
        self.others = SortedClass(p, weights, ~event & counted)
        self.total = self.events.total + self.others.total

    def cells(self, thresholds: Array) -> Cells:
        """Return the confusion matrix of the rule ``p >= threshold`` at each threshold."""
        return self._cells(thresholds, self.events.below(thresholds))

    def _cells(self, thresholds: Array, fn: Array) -> Cells:
        tn = self.others.below(thresholds)
        return Cells(self.events.total - fn, self.others.total - tn, fn, tn)

    @cached_property
    def at_events(self) -> tuple[Array, Cells]:
        """The events' distinct probabilities and then infinity, with the cells at each.

        Any other threshold has the true positives of one of these, and more false positives.
        """
        thresholds, fn = self.events.distinct()
        return thresholds, self._cells(thresholds, fn)

    def at_every_threshold(self) -> tuple[Array, Cells]:
        """Return all distinct probabilities and then infinity, with the cells at each."""
        thresholds = np.union1d(self.events.distinct()[0], self.others.p)
        return thresholds, self.cells(thresholds)

    def require_both_outcomes(self, purpose: str) -> None:
        """Refuse rows that are all events or all non-events."""
        if not (self.events.total and self.others.total):
            raise InputError(
                f"{purpose} needs both outcomes, but y is {int(self.events.total > 0)} in every "
                "row that counts. Use more rows, or a stratified split."
            )


def as_outcomes(y: ArrayLike) -> Array:
    """Return which rows are events."""
    advice = "Pass 0/1, yes/no or booleans, such as y == 'fraud'; give counts as weights."
    y = _as_vector("y", _without_words(y), advice)
    event = y == 1
    _require("y", y, event | (y == 0), "be 0 or 1", advice)
    return event


def _without_words(y: ArrayLike) -> ArrayLike:
    """Read yes/no and true/false, in any case and with stray spaces, as the models do."""
    values = np.asarray(y)
    if values.dtype.kind not in "OU":
        return values
    codes, levels = pd.factorize(values.ravel())
    numbers = [TRUTH_WORDS.get(str(level).strip().casefold(), level) for level in levels]
    return np.array([*numbers, np.nan], dtype=object)[codes].reshape(values.shape)


def as_weights(weights: ArrayLike | None, size: int) -> Array | None:
    """Return checked weights, if there are any."""
    if weights is None:
        return None
    advice = "Pass one weight per row."
    weights = _as_vector("weights", weights, advice, size)
    valid = (weights >= 0) & (weights < np.inf)
    _require("weights", weights, valid, "be finite and not negative", "A weight of 0 omits a row.")
    if not weights.any():
        raise InputError("weights are all 0. Give some row a positive weight.")
    return weights


def _as_vector(name: str, values: ArrayLike, advice: str, size: int | None = None) -> Array:
    try:
        vector = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers ({error}). {advice}") from None
    if vector.ndim == 2 and vector.shape[1] == 1:
        vector = vector[:, 0]
    if vector.ndim != 1 or not vector.size:
        raise InputError(
            f"{name} must be one column with at least one row, but its shape is {vector.shape}. "
            f"{advice}"
        )
    if size not in (None, vector.size):
        raise InputError(
            f"{name} has {vector.size} rows, but y has {size}. Pass the same rows for both; "
            "a fit may have dropped those with missing values."
        )
    return vector


def _require(name: str, values: Array, valid: Array, rule: str, advice: str) -> None:
    if not valid.all():
        bad = np.flatnonzero(~valid)
        if np.isnan(values[bad[0]]):
            advice = "Drop the rows with missing values."
        raise InputError(
            f"{name} must {rule}, but {name}[{bad[0]}] is {values[bad[0]]} "
            f"({bad.size} of {values.size} values are invalid). {advice}"
        )


def _check_same_order(**columns: object) -> None:
    """Refuse pandas objects that pair up differently by position and by label."""
    labelled = [
        (name, column.index)
        for name, column in columns.items()
        if isinstance(column, pd.Series | pd.DataFrame)
    ]
    for name, index in labelled[1:]:
        first, labels = labelled[0]
        if len(index) == len(labels) and not index.equals(labels) and index.isin(labels).all():
            raise InputError(
                f"{name} and {first} have the same index labels in a different order. Pass "
                f"{name}.loc[{first}.index] to pair them by label, or {name}.to_numpy() to pair "
                "them by position."
            )
