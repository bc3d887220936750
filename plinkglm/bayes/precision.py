"""Evaluate a large batch in single precision, wherever that cannot be told from double precision.

It halves the time of a posterior. The log likelihood is then typically off by 1e-4, which changes
the density by a hundredth of the Monte Carlo error of a default run.
"""

import numpy as np

from plinkglm.arrays import BLOCK, Array, evenly_spaced
from plinkglm.likelihoods.protocol import Likelihood

#: The error allowed in a log likelihood, and more for each unit that it lies below the best.
_TOLERANCE, _PER_UNIT = 5e-3, 1e-5
#: This many vectors from across a batch, and as many of its best, are evaluated both ways.
_PROBES = 6


class BatchLoglike:
    """A log likelihood that uses single precision, until a check of it fails."""

    def __init__(self, likelihood: Likelihood) -> None:
        self._likelihood, self._is_trusted = likelihood, True

    def __call__(self, thetas: Array) -> Array:
        likelihood, count = self._likelihood, len(thetas)
        pays = count >= 20 * _PROBES and count * len(likelihood.distinct_rows) > 4 * BLOCK
        values = likelihood.single_loglike(thetas) if pays and self._is_trusted else None
        if values is not None:
            self._is_trusted = self._check(thetas, values)
        return values if values is not None and self._is_trusted else likelihood.loglike(thetas)

    @np.errstate(invalid="ignore")
    def _check(self, thetas: Array, values: Array) -> bool:
        """Replace some of the values by exact ones, and say whether they were close to those."""
        is_checked = np.isinf(values)  # The narrower range may have overflowed.
        is_checked[evenly_spaced(len(values), _PROBES)] = True
        is_checked[np.argpartition(values, -_PROBES)[-_PROBES:]] = True
        rough, exact = values[is_checked], self._likelihood.loglike(thetas[is_checked])
        values[is_checked], known = exact, np.isfinite(rough)
        allowed = _TOLERANCE + _PER_UNIT * (exact.max() - exact[known])
        return bool((np.abs(rough[known] - exact[known]) - allowed <= 0).all())
