"""Find the global maximum of a likelihood, over alpha too if it is free."""

from dataclasses import dataclass, replace

import numpy as np

from plinkglm.arrays import Array
from plinkglm.estimation.newton import EXACT, ROUGH, Optimum, maximize, newton_step
from plinkglm.estimation.profile import OUTCLASSED, Profile
from plinkglm.estimation.restarts import escape
from plinkglm.likelihoods.protocol import Likelihood

#: A bound this close to the maximum is the end of a plateau, and stands for all of it.
_PLATEAU = 1e-7
#: After a step that promises this share of the log likelihood, one Newton step ends a climb.
_ONE_STEP_AWAY = 1e-6
#: A point this many times an integral's resolution below the best is surely below it.
_SURELY_LOWER = 60.0


@dataclass(frozen=True, eq=False)
class Maximum:
    """The best point found, and the profile of alpha if that was free."""

    optimum: Optimum
    profile: Profile | None = None

    @property
    def bound_side(self) -> int:
        """-1 or 1 if ``log alpha`` is at its lower or upper bound, and otherwise 0."""
        if self.profile is None:
            return 0
        log_alpha = self.optimum.theta[self.profile.index]
        return int(log_alpha >= self.profile.bounds[1]) - int(log_alpha <= self.profile.bounds[0])

    @property
    def is_flat(self) -> bool:
        """Whether the objective ignores alpha, as a posterior can under a uniform prior."""
        if self.profile is None:
            return False
        index, optimum = self.profile.index, self.optimum
        return bool(np.abs([*optimum.hessian[index], optimum.score[index]]).max() < 1e-9)

    @property
    def holds_alpha(self) -> bool:
        """Whether alpha is free but has no curvature from which to take a standard error."""
        return bool(self.bound_side) or self.is_flat


def warm_start(likelihood: Likelihood, start: Array, tolerance: float = _ONE_STEP_AWAY) -> Array:
    """Improve a start on a sketch of large data, where steps are nearly free.

    Steps on all rows follow, until one promises less than ``tolerance`` of the log likelihood.
    """
    sketch = likelihood.sketch(start)
    if sketch is None:
        return start
    # Few steps, because a sketch can be separated where the data are not.
    optimum = maximize(sketch, start, tolerance=1e-6, max_iterations=8)
    if not optimum.converged:
        return start
    # The sketch's curvature is good enough to steer by, and a gradient costs a third of a Hessian.
    best, height, theta = start, -np.inf, optimum.theta
    for _ in range(4):
        (value,), (score,) = likelihood.gradient(theta[None])
        if value <= height:
            return best
        step = newton_step(score, optimum.hessian, 1.0)
        best, height, theta = theta, value, theta + step
        if score @ step <= tolerance * abs(value):
            break
    return theta


def find_maximum(
    likelihood: Likelihood, start: Array, log_alpha_bounds: tuple[float, float]
) -> Maximum:
    """Maximise from ``start``, with ``log alpha``, if it is free, anywhere within its bounds."""
    index = likelihood.regression.profiled
    if index is None:
        return Maximum(_climb(likelihood, start))
    profile = Profile(likelihood, index, log_alpha_bounds)
    sketch = likelihood.sketch(start)
    if sketch is None:
        profile.walk(start)
        _polish_peaks(profile)
    else:
        scout = Profile(sketch, index, log_alpha_bounds)
        scout.walk(start)
        blurred = sketch if sketch.ranks_maxima else likelihood.blurred()
        _polish_scouted(profile, scout, start, blurred)
    if not (likelihood.unimodal or _seems_alone(likelihood, profile)):
        best = profile.best
        profile.add(escape(likelihood, best, profile.holding(best.theta[index])))
    return Maximum(_settle(profile), profile)


def _climb(likelihood: Likelihood, start: Array) -> Optimum:
    """Return the best maximum of a likelihood that has no alpha to profile."""
    if likelihood.unimodal:
        return maximize(likelihood, warm_start(likelihood, start))
    searched = likelihood.sketch(start) or likelihood
    optimum = escape(searched, maximize(searched, start, tolerance=ROUGH))
    starts = [optimum.theta] if searched is likelihood else [optimum.theta, start]
    return max((maximize(likelihood, theta) for theta in starts), key=lambda found: found.value)


def _polish_peaks(profile: Profile) -> None:
    """Climb jointly from each peak of a walked profile that could be the highest."""
    polished: list[float] = []
    for height, start, (lower, upper) in profile.peaks():
        if height < profile.best.value - OUTCLASSED:
            break
        if not any(lower < log_alpha < upper for log_alpha in polished):
            optimum = maximize(profile.landscape, start, {profile.index: (lower, upper)})
            profile.add(optimum)
            polished.append(optimum.theta[profile.index])


def _polish_scouted(
    profile: Profile, scout: Profile, start: Array, blurred: Likelihood | None
) -> None:
    """Climb on all rows from the peaks that a sketch shows, from ``alpha = 1`` and the bounds.

    A ``blurred`` likelihood has all the rows too, and can tell cheaply that a point is too low.
    """
    likelihood, index, is_ranked = profile.landscape, profile.index, blurred is scout.landscape

    def safest(theta: Array) -> Array:
        # Rows that the sketch left out can make its solution a very poor start.
        starts = np.array([theta, start])
        starts[1, index] = theta[index]
        return starts[(blurred or likelihood).loglike(starts).argmax()]

    best, tried = -np.inf, [-np.inf]
    for height, theta, _ in scout.peaks():
        if is_ranked and height < best - OUTCLASSED:
            break
        if np.abs(theta[index] - np.array(tried)).min() > 1.0:
            optimum = maximize(likelihood, safest(theta), {index: profile.bounds}, to_beat=best)
            best = max(best, profile.add(optimum).value)
            tried += [theta[index], optimum.theta[index]]
    for node in (min(scout.points, key=abs), *profile.bounds):
        if node in profile.points:
            continue
        theta = safest(scout.points[node].theta)
        if blurred is not None:
            # At a small alpha an exact integral costs more than all the rest of a fit.
            point = maximize(blurred, theta, profile.holding(node), tolerance=ROUGH, to_beat=best)
            theta, error = point.theta, blurred.resolution
            if point.value < best - _SURELY_LOWER * error:
                profile.add(replace(point, value=point.value - 3 * error, converged=False))
                continue
        point = profile.climb(node, theta, to_beat=best)
        rises_inwards = point.score[index] * (np.mean(profile.bounds) - node) > 0
        if point.value > best - OUTCLASSED and (rises_inwards or node not in profile.bounds):
            optimum = maximize(likelihood, point.theta, {index: profile.bounds})
            best = max(best, profile.add(optimum).value)


def _seems_alone(likelihood: Likelihood, profile: Profile) -> bool:
    """Say whether restarts on a sketch of large data find no rival at the best point's alpha.

    Below ``alpha = 1`` single rows make maxima of their own, which a sketch cannot show.
    """
    theta = profile.best.theta
    if theta[profile.index] < 0 or (sketch := likelihood.sketch(theta)) is None:
        return False
    held = profile.holding(theta[profile.index])
    own = maximize(sketch, theta, held, tolerance=ROUGH)
    return own.converged and escape(sketch, own, held) is own


def _settle(profile: Profile) -> Optimum:
    """Return the best point, exactly, and prefer a bound that is just as high."""
    index, best = profile.index, profile.best
    if not _is_stationary(best):
        best = profile.add(maximize(profile.landscape, best.theta, {index: profile.bounds}))
    for bound in sorted(profile.bounds, key=lambda bound: -profile.points[bound].value):
        if profile.points[bound].value > best.value - 1e-3 and best.theta[index] != bound:
            point = profile.climb(bound, profile.points[bound].theta, EXACT)
            if point.value > best.value - _PLATEAU - 1e-13 * abs(best.value):
                return point
        elif best.theta[index] == bound:
            break
    return best


def _is_stationary(optimum: Optimum) -> bool:
    return optimum.converged and bool(
        (optimum.score**2 <= EXACT * abs(optimum.value) * np.abs(np.diag(optimum.hessian))).all()
    )
