"""Look for other maxima of a double GLM's likelihood, from many starts at once.

A rival maximum trusts other rows: it gives them a small dispersion and bends the mean towards
them. So most starts draw a random dispersion and fit the mean to it first. On few rows the cost of
a step is all overhead, and a batch of Newton climbs costs little more than one.
"""

import numpy as np

from plinkglm.arrays import Array
from plinkglm.estimation.newton import Optimum
from plinkglm.likelihoods.double.likelihood import DoubleLikelihood

_STARTS = 24
#: The steps that move the mean alone, and all the steps.
_MEAN_STEPS, _STEPS = 2, 30
#: A climb has joined a known maximum once it is this close, in squared standard errors.
_JOINED = 4.0
#: Of the climbs that have not arrived anywhere, so many of the highest are worth finishing.
_UNFINISHED = 2


@np.errstate(all="ignore")
def rival_starts(
    likelihood: DoubleLikelihood, origin: Array, basis: Array, known: list[Optimum], seed: int
) -> list[Array]:
    """Return points at or near maxima other than the ``known`` ones.

    The columns of ``basis`` are moves from ``origin`` of one row's standard deviation.
    """
    thetas = _scatter(likelihood, origin, basis, seed)
    values, scores, hessians = likelihood.batch_derivatives(thetas)
    lengths, arrived = np.ones(len(thetas)), []
    peaks = [(peak.theta, peak.hessian) for peak in known]
    for iteration in range(_STEPS):
        settling = iteration < _MEAN_STEPS
        free = likelihood.regression.split(basis)[0] if settling else basis
        active = np.isfinite(values) & (lengths > 1e-4)
        for center, hessian in () if settling else peaks:
            active &= -np.vecdot((thetas - center) @ hessian, thetas - center) > _JOINED
        state = thetas, values, scores, hessians, lengths
        thetas, values, scores, hessians, lengths = (part[active] for part in state)
        if not len(thetas):
            break

        curvature, directions = np.linalg.eigh(free.T @ hessians @ free)
        slopes = ((scores @ free)[:, None] @ directions)[:, 0]
        moves = slopes / np.maximum(np.abs(curvature), np.abs(slopes) / 2 + 1e-300)
        done = (np.vecdot(moves, slopes) < 1e-3) & (curvature[:, -1] < 0)
        if done.any() and not settling:
            arrived.append(thetas[done.argmax()].copy())
            peaks.append((arrived[-1], hessians[done.argmax()].copy()))
        trials = thetas + lengths[:, None] * ((directions @ moves[..., None])[..., 0] @ free.T)
        there = (trials, *likelihood.batch_derivatives(trials))
        better = there[1] >= values
        for old, new in zip((thetas, values, scores, hessians), there, strict=True):
            old[better] = new[better]
        lengths = np.where(better, np.minimum(2 * lengths, 1.0), lengths / 3)
    return [*arrived, *thetas[np.argsort(-values)[:_UNFINISHED]]]


def _scatter(likelihood: DoubleLikelihood, origin: Array, basis: Array, seed: int) -> Array:
    """Return random starts in opposite pairs, each shrunk until it is valid."""
    moves = np.random.default_rng(seed).standard_normal((_STARTS // 2, len(origin)))
    of_mean, _ = likelihood.regression.split(moves)
    of_mean[_STARTS // 6 :] = 0.0
    steps = np.vstack([moves, -moves]) @ basis.T
    invalid = np.arange(len(steps))
    for _ in range(30):
        invalid = invalid[np.isinf(likelihood.loglike(origin + steps[invalid]))]
        if not invalid.size:
            break
        steps[invalid] *= 0.7
    return origin + steps
