"""Evaluate a large batch in single precision, wherever that cannot be told from double precision.

It halves the time of a posterior. The log likelihood is then typically off by 1e-4, which changes
the density by a hundredth of the Monte Carlo error of a default run.
"""

import numpy as np

from plinkglm.arrays import BLOCK, Array, evenly_spaced
from plinkglm.likelihoods.protocol import Likelihood

#: The error allowed in a log likelihood, and more for each unit that it lies below the best.
_TOLERANCE, _PER_UNIT = 2e-3, 1e-5
#: This many vectors from across a batch, and as many of its best, are evaluated both ways.
_PROBES = 6


def batch_loglike(likelihood: Likelihood, thetas: Array) -> Array:
    """Return each vector's log likelihood, by single precision if a check of it passes."""
    pays = len(thetas) >= 20 * _PROBES and len(thetas) * len(likelihood.distinct_rows) > 4 * BLOCK
    values = likelihood.single_loglike(thetas) if pays else None
    if values is None:
        return likelihood.loglike(thetas)
    is_checked = np.isinf(values)  # The narrower range may have overflowed.
    is_checked[evenly_spaced(len(values), _PROBES)] = True
    is_checked[np.argpartition(values, -_PROBES)[-_PROBES:]] = True
    rough, exact = values[is_checked], likelihood.loglike(thetas[is_checked])
    values[is_checked], known = exact, np.isfinite(rough)
    with np.errstate(invalid="ignore"):
        allowed = _TOLERANCE + _PER_UNIT * (exact.max() - exact[known])
        agrees = (np.abs(rough[known] - exact[known]) - allowed <= 0).all()
    return values if agrees else likelihood.loglike(thetas)
