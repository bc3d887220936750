"""Newton's method with a line search, for smooth objectives that need not be concave."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.linalg import lapack

from plinkglm.arrays import Array
from plinkglm.likelihoods.protocol import Derivatives

#: Stop when a Newton step promises less than this share of the objective. Parameters are then
#: right to about the square root of it.
EXACT = 1e-16
#: Enough for a point on a profile, or for a start.
ROUGH = 1e-10
#: A sum of many terms is uncertain by about this share of its size.
_ROUNDING = 1e-13
_BACKTRACK = 0.5 ** np.arange(1.0, 5.0)
_EXTEND = 4.0 ** np.arange(1.0, 5.0)

Bounds = Mapping[int, tuple[float, float]]


class Objective(Protocol):
    """A function to maximise, such as a log likelihood or a log posterior."""

    def loglike(self, thetas: Array) -> Array: ...

    def derivatives(self, theta: Array) -> Derivatives: ...


@dataclass(frozen=True, eq=False)
class Optimum:
    """Where a climb ended, and the objective's derivatives there."""

    theta: Array
    value: float
    score: Array
    hessian: Array
    converged: bool
    iterations: int


def resolution_of(objective: Objective) -> float:
    """Return the gain below which a numerical integral's error hides it; 0 for exact objectives."""
    return getattr(objective, "resolution", 0.0)


def newton_step(score: Array, hessian: Array, radius: float = np.inf) -> Array:
    """Return an uphill step: Newton's, with the curvature of each direction made positive.

    No eigendirection gets a move longer than ``radius``, so flat ones cannot swamp the others.
    """
    if not len(score):
        return score
    # Near a peak that is Newton's own step, which Cholesky's method finds far sooner.
    factor, step, failed = lapack.dposv(-hessian, score, lower=True)
    if not failed and step.dot(step) < radius**2:
        pivots = factor.diagonal().tolist()
        if min(pivots) > 1e-4 * max(pivots):
            return step
    curvature, directions = np.linalg.eigh(hessian)
    curvature, slope = np.abs(curvature), score @ directions
    floor = np.maximum(2e-16 * curvature.max() + 1e-300, np.abs(slope) / radius)
    return directions @ (slope / np.maximum(curvature, floor))


def maximize(
    objective: Objective,
    start: Array,
    bounds: Bounds | None = None,
    *,
    tolerance: float = EXACT,
    max_iterations: int = 300,
    to_beat: float = -np.inf,
) -> Optimum:
    """Climb from ``start`` to a local maximum.

    Parameters
    ----------
    bounds
        The range of some coordinates, by position. Equal ends fix a coordinate.
    to_beat
        Give up, unconverged, once the climb is plainly going to end below this value.
    """
    lower, upper = np.full(len(start), -np.inf), np.full(len(start), np.inf)
    for position, ends in (bounds or {}).items():
        lower[position], upper[position] = ends
    theta = np.minimum(np.maximum(start, lower), upper)
    here = objective.derivatives(theta)
    converged, iteration, length = False, 0, 1.0
    resolution = resolution_of(objective)
    has_walls = any(low < high for low, high in (bounds or {}).values())
    while math.isfinite(here.value) and iteration < max_iterations:
        step = _feasible_step(here, theta, lower, upper)
        promise, size = here.score @ step, abs(here.value)
        converged = bool(promise <= max(tolerance * size, min(resolution, 0.1) ** 3))
        if converged and (beyond := _past_saddle(objective, theta, here, lower, upper)) is not None:
            theta, here, iteration = beyond, objective.derivatives(beyond), iteration + 1
            continue
        if converged or here.value + 20 * promise + 20 < to_beat:
            break
        iteration += 1
        # After a short step the next is likely to be short too.
        room = _room(step, theta, lower, upper) if has_walls else np.inf
        length = min(4 * length, 1.0, room)
        trial = np.minimum(np.maximum(theta + length * step, lower), upper)
        there = objective.derivatives(trial)
        if not there.value >= here.value + 1e-4 * length * promise - _ROUNDING * size:
            if promise <= resolution:
                converged = True
                break
            least = 0.1 * resolution
            length = _backtrack(objective, theta, step, length, here.value + least, least / promise)
            if length == 0:
                converged = bool(promise <= max(1e-8 * max(size, 1.0), 10 * resolution))
                break
            trial = theta + length * step
            there = objective.derivatives(trial)
        elif length == 1 and there.value - here.value > 0.9 * promise > 1e-10 * size:
            # The objective is nearly linear along a step that rounding in the Hessian cut short.
            further = theta + np.minimum(_EXTEND, room)[:, None] * step
            values = objective.loglike(further.clip(lower, upper, out=further))
            if values.max() > there.value:
                trial = further[values.argmax()]
                there = objective.derivatives(trial)
        if not math.isfinite(there.value):
            break
        # Rounding in the score can keep the promise above the tolerance for ever.
        converged = bool(promise <= _ROUNDING * size and there.value <= here.value)
        theta, here = trial, there
        if converged:
            break
    return Optimum(theta, *here, converged, iteration)


def _past_saddle(
    objective: Objective, theta: Array, here: Derivatives, lower: Array, upper: Array
) -> Array | None:
    """Return a higher point if ``theta`` is only stationary, as a zero variance always is."""
    free = np.flatnonzero(lower < upper)
    hessian = here.hessian.take(free, 0).take(free, 1)
    if not len(free) or not lapack.dpotrf(-hessian, lower=True)[1]:
        return None
    curvature, directions = np.linalg.eigh(hessian)
    if curvature[-1] <= 1e-6 * abs(curvature[0]):
        return None
    trials = np.tile(theta, (4, 1))
    trials[:, free] += np.outer([0.05, -0.05, 0.4, -0.4], directions[:, -1])
    values = objective.loglike(trials.clip(lower, upper, out=trials))
    return (
        trials[values.argmax()]
        if values.max() > here.value + max(resolution_of(objective), 1e-5)
        else None
    )


def _feasible_step(here: Derivatives, theta: Array, lower: Array, upper: Array) -> Array:
    """Return the Newton step in the coordinates that no bound holds."""
    at_lower, at_upper = theta <= lower, theta >= upper
    radius = 4 + 2 * np.abs(theta).max()
    if not (at_lower | at_upper).any():
        return newton_step(here.score, here.hessian, radius)
    held = (at_lower & (here.score <= 0)) | (at_upper & (here.score >= 0))
    while True:
        step, (free,) = np.zeros(len(theta)), (~held).nonzero()
        step[free] = newton_step(here.score[free], here.hessian.take(free, 0).take(free, 1), radius)
        blocked = (at_lower & (step < 0)) | (at_upper & (step > 0))
        if not blocked.any():
            return step
        held |= blocked


def _room(step: Array, theta: Array, lower: Array, upper: Array) -> float:
    """Return the multiple of ``step`` that just reaches the first bound."""
    moving = step != 0
    gap = np.where(step > 0, upper, lower)[moving] - theta[moving]
    return float((gap / step[moving]).min(initial=np.inf)) * (1 + 1e-12)


def _backtrack(
    objective: Objective, theta: Array, step: Array, length: float, value: float, shortest: float
) -> float:
    """Return a shorter multiple of ``step`` that goes uphill, or 0 if there is none."""
    while length > max(shortest, 1e-14):
        lengths = length * _BACKTRACK
        values = objective.loglike(theta + lengths[:, None] * step)
        if values.max() > value:
            return float(lengths[values.argmax()])
        length = lengths[-1]
    return 0.0
