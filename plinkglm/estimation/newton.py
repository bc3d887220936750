"""Newton's method with a line search, for smooth objectives that need not be concave."""

import math
from collections.abc import Mapping, Sequence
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
#: A climb has joined a known maximum once it aims this close to it, in squared standard errors.
_JOINED = 0.1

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
    known: Sequence[Optimum] = (),
) -> Optimum:
    """Climb from ``start`` to a local maximum.

    Parameters
    ----------
    bounds
        The range of some coordinates, by position. Equal ends fix a coordinate.
    to_beat
        Give up, unconverged, once the climb is plainly going to end below this value.
    known
        Give up, too, once it is plainly going to end at one of these maxima.
    """
    bounds = bounds or {}
    theta = _clipped(start.astype(float), bounds)
    here = objective.derivatives(theta)
    converged, iteration, length = False, 0, 1.0
    resolution = resolution_of(objective)
    while math.isfinite(here.value) and iteration < max_iterations:
        step = _feasible_step(here, theta, bounds)
        promise, size = float(here.score.dot(step)), abs(here.value)
        converged = bool(promise <= max(tolerance * size, min(resolution, 0.1) ** 3))
        if converged and (beyond := _past_saddle(objective, theta, here, bounds)) is not None:
            theta, here, iteration = beyond, objective.derivatives(beyond), iteration + 1
            continue
        if converged or here.value + 20 * promise + 20 < to_beat:
            break
        if any(_leads_to(peak, theta + step, here.value + promise / 2) for peak in known):
            break
        iteration += 1
        # After a short step the next is likely to be short too.
        room = _room(step, theta, bounds)
        length = min(4 * length, 1.0, room)
        trial = _clipped(theta + length * step, bounds)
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
            values = objective.loglike(_clipped(further, bounds))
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


def _leads_to(peak: Optimum, aim: Array, height: float) -> bool:
    """Say whether a Newton step foresees both the place and the height of a maximum."""
    if not (peak.converged and abs(height - peak.value) < _JOINED):
        return False
    gap = aim - peak.theta
    return bool(0 <= -gap.dot(peak.hessian).dot(gap) < _JOINED)


def _clipped(thetas: Array, bounds: Bounds) -> Array:
    """Move a vector, or each of a batch, inside the bounds, in place."""
    for theta in thetas.reshape(-1, thetas.shape[-1]) if bounds else ():
        for position, (lower, upper) in bounds.items():
            theta[position] = min(max(theta[position], lower), upper)
    return thetas


def _without(here: Derivatives, held: list[int]) -> tuple[Array, Array, Array]:
    """Return the positions that are not held, with their score and Hessian."""
    free = np.array([i for i in range(len(here.score)) if i not in held], dtype=np.intp)
    return free, here.score[free], here.hessian.take(free, 0).take(free, 1)


def _past_saddle(
    objective: Objective, theta: Array, here: Derivatives, bounds: Bounds
) -> Array | None:
    """Return a higher point if ``theta`` is only stationary, as a zero variance always is."""
    fixed = [position for position, (lower, upper) in bounds.items() if lower >= upper]
    free, _, hessian = _without(here, fixed)
    if not len(free) or not lapack.dpotrf(-hessian, lower=True)[1]:
        return None
    curvature, directions = np.linalg.eigh(hessian)
    if curvature[-1] <= 1e-6 * abs(curvature[0]):
        return None
    trials = np.tile(theta, (4, 1))
    trials[:, free] += np.outer([0.05, -0.05, 0.4, -0.4], directions[:, -1])
    values = objective.loglike(_clipped(trials, bounds))
    return (
        trials[values.argmax()]
        if values.max() > here.value + max(resolution_of(objective), 1e-5)
        else None
    )


def _feasible_step(here: Derivatives, theta: Array, bounds: Bounds) -> Array:
    """Return the Newton step in the coordinates that no bound holds."""
    values = theta.tolist()
    radius = 4 + 2 * max(map(abs, values))
    # Each coordinate that is on a bound, with the direction that leads out.
    walls = [(i, -1) for i, (lower, _) in bounds.items() if values[i] <= lower]
    walls += [(i, 1) for i, (_, upper) in bounds.items() if values[i] >= upper]
    if not walls:
        return newton_step(here.score, here.hessian, radius)
    held = [i for i, outwards in walls if outwards * here.score[i] >= 0]
    while True:
        step, (free, score, hessian) = np.zeros(len(theta)), _without(here, held)
        step[free] = newton_step(score, hessian, radius)
        if not (blocked := [i for i, outwards in walls if outwards * step[i] > 0]):
            return step
        held += blocked


def _room(step: Array, theta: Array, bounds: Bounds) -> float:
    """Return the multiple of ``step`` that just reaches the first bound."""
    multiples = [
        ((upper if step[i] > 0 else lower) - theta[i]) / step[i]
        for i, (lower, upper) in bounds.items()
        if step[i]
    ]
    return float(min(multiples, default=np.inf)) * (1 + 1e-12)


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
