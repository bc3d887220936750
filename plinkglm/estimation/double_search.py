"""Find the maximum of a double GLM's likelihood, or the reason why it has none.

The likelihood need not be concave, and it need not be bounded: if the mean can pass through some
rows while their dispersion falls to zero, it grows without end, as a mixture's does. The estimate
is therefore the highest *regular* maximum, one with a negative definite Hessian and every mean and
dispersion inside its range. Climbs from several starts look for it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy import linalg

from plinkglm.arrays import Array
from plinkglm.estimation.double_swarm import rival_starts
from plinkglm.estimation.newton import EXACT, Objective, Optimum, maximize
from plinkglm.estimation.restarts import GAIN
from plinkglm.likelihoods.double.likelihood import DoubleLikelihood
from plinkglm.likelihoods.double.links import Monomial
from plinkglm.likelihoods.double.restricted import restricted_derivatives
from plinkglm.likelihoods.protocol import Derivatives

#: The one link under which a mean has no edge to run to.
_ANY_MEAN = Monomial(1.0, sign=0.0)
#: A climb is rescaled after this many steps, at most this many times.
_STEPS, _ROUNDS = 25, 5
#: A log dispersion this far below the median, or a log mean this far outside the range of the
#: response, is on its way to an edge.
_COLLAPSE, _ESCAPE = 12.0, 7.0
#: A maximum with less than this share of the expected information in some direction is suspect.
_SOFT = 0.5
#: The most rows times squared parameters that a swarm is tried on, if a maximum is in hand.
_SWARM_WORK = 3e6
#: Larger data are searched on a sample of this many rows, and 50 more for each parameter.
_SAMPLE = 2000


class Climb(NamedTuple):
    """Where a climb ended and, if that was at an edge, which one and for which rows."""

    optimum: Optimum
    edge: Literal["dispersion", "mean"] | None = None
    rows: Array = np.empty(0, dtype=int)


@dataclass(frozen=True, eq=False)
class _Section:
    """An objective on the points ``origin + basis @ u``."""

    objective: Objective
    origin: Array
    basis: Array

    def loglike(self, us: Array) -> Array:
        return self.objective.loglike(self.origin + us @ self.basis.T)

    def derivatives(self, u: Array) -> Derivatives:
        value, score, hessian = self.objective.derivatives(self.origin + self.basis @ u)
        return Derivatives(value, score @ self.basis, self.basis.T @ hessian @ self.basis)

    @np.errstate(all="ignore")
    def climb(self, tolerance: float = EXACT, steps: int = _STEPS) -> Optimum:
        """Climb from the origin. The result's derivatives are those in ``u``."""
        start = np.zeros(self.basis.shape[1])
        found = maximize(self, start, tolerance=tolerance, max_iterations=steps)
        return replace(found, theta=self.origin + self.basis @ found.theta)


def _basis(likelihood: DoubleLikelihood, theta: Array) -> Array:
    """Return directions in each of which an average row has unit information.

    The working coordinates are not enough: a good fit, or dispersions that span many orders of
    magnitude, leave curvatures too far apart for one eigendecomposition.
    """
    terms, share = likelihood.terms(theta, 2), likelihood.weights / likelihood.weights.sum()
    parts = (likelihood.x, terms.mean_information), (likelihood.z, terms.dispersion_information)
    basis = np.eye(len(theta))
    for block, (features, information) in zip(likelihood.regression.blocks, parts, strict=True):
        moments = (features * (share * information)) @ features.T
        if np.isfinite(moments).all() and moments.any():
            values, vectors = np.linalg.eigh(moments)
            floored = np.maximum(values, 1e-14 * values[-1])
            basis[block.span, block.span] = vectors / np.sqrt(floored)
    return basis


def fit_mean(likelihood: DoubleLikelihood, theta: Array, tolerance: float = EXACT) -> Optimum:
    """Maximise over the mean's coordinates alone."""
    basis = likelihood.regression.split(_basis(likelihood, theta))[0]
    return _Section(likelihood, theta, basis).climb(tolerance, 2 * _STEPS)


@np.errstate(all="ignore")
def _is_regular(likelihood: DoubleLikelihood, found: Optimum, basis: Array) -> bool:
    """Say whether a climb ended on a peak, and not on a slope that flattens out for ever."""
    try:
        step = basis @ linalg.cho_solve(linalg.cho_factor(-found.hessian), found.score)
    except (linalg.LinAlgError, ValueError):
        return False
    regression, y = likelihood.regression, likelihood.rows.response
    g, h = (part.link for part in regression.submodels)
    eta, lam = likelihood.predictors(np.array([found.theta, found.theta + step]))
    mean, log_dispersion = g.inverse(eta), h.log_inverse(lam)
    moves = [log_dispersion[1] - log_dispersion[0]]
    if g != _ANY_MEAN:
        moves.append(mean[1] / mean[0] - 1)
    # A spread as small as the rounding of the mean has only stopped for want of digits.
    spread = np.sqrt(regression.family.variance(mean[0]) * np.exp(log_dispersion[0]))
    rounding = 1e-14 * np.abs(y) + 1e-12 * regression.mean.unit * np.abs(g.slope(eta[0], mean[0]))
    return bool(found.converged and np.abs(moves).max() < 1e-2 and (spread > rounding).all())


@np.errstate(all="ignore")
def _diagnose(likelihood: DoubleLikelihood, found: Optimum) -> Climb:
    """Find the edge, if any, towards which an unfinished climb is heading."""
    regression, y = likelihood.regression, likelihood.rows.response
    found = replace(found, converged=False)
    outcomes = regression.outcomes(found.theta[None], likelihood.rows)
    log_dispersion = np.log(outcomes.dispersion[0])
    center = regression.dispersion.link.log_inverse(np.array([regression.dispersion.level]))
    depth = center - log_dispersion
    if regression.mean.link != _ANY_MEAN:
        size, log_mean = np.log(np.abs(y[y != 0])), np.log(np.abs(outcomes.mean[0]))
        excess = np.maximum(log_mean - size.max(), size.min() - log_mean)
        if excess.max() > _ESCAPE:
            return Climb(found, "mean", np.flatnonzero(excess > _ESCAPE))
    if depth.max() > _COLLAPSE:
        return Climb(found, "dispersion", np.flatnonzero(depth > max(depth.max() / 2, _COLLAPSE)))
    return Climb(found)


def climb(
    likelihood: DoubleLikelihood, theta: Array, sample: DoubleLikelihood | None = None
) -> Climb:
    """Climb in all coordinates to a regular maximum, or as far as shows that there is none.

    A ``sample`` of the rows is enough to scale the first steps.
    """
    iterations, previous = 0, None
    for _ in range(_ROUNDS):
        basis = _basis(sample if sample and not iterations else likelihood, theta)
        found = _Section(likelihood, theta, basis).climb()
        theta, iterations = found.theta, iterations + found.iterations
        back = np.linalg.inv(basis)
        optimum = Optimum(
            theta, found.value, found.score @ back, back.T @ found.hessian @ back, True, iterations
        )
        if _is_regular(likelihood, found, basis):
            return Climb(optimum)
        outcome = _diagnose(likelihood, optimum)
        if not np.isfinite(found.value) or (outcome.edge and outcome.edge == previous):
            break
        previous = outcome.edge
    return outcome


def _best(climbs: list[Climb]) -> Climb:
    """Prefer a regular maximum, unless the likelihood is higher, yet finite, at an edge."""
    regular = [c for c in climbs if c.optimum.converged]
    rivals = [c for c in climbs if c.edge == "mean"] + regular if regular else climbs
    return max(rivals, key=lambda c: c.optimum.value + GAIN * c.optimum.converged)


def _sample(likelihood: DoubleLikelihood) -> DoubleLikelihood | None:
    """Return the likelihood of a sample of large data, with the rows of highest leverage."""
    size, n = _SAMPLE + 50 * likelihood.regression.size, len(likelihood.rows)
    if n < 4 * size:
        return None
    leverage = sum((f * f).sum(axis=0) / np.vdot(f, f) for f in (likelihood.x, likelihood.z))
    chance = np.minimum(size * leverage / 2 + 1e-3 * size / n, 1.0)
    kept = np.flatnonzero(np.random.default_rng(0).random(n) < chance)
    rows = likelihood.rows.take(kept)
    return likelihood.on(replace(rows, freq_weights=likelihood.weights[kept] / chance[kept]))


def search(likelihood: DoubleLikelihood) -> Climb:
    """Return the highest regular maximum or, if none is found, the climb that shows why."""
    start, sample = likelihood.start(), _sample(likelihood)
    if sample is not None:
        scouted = search(sample).optimum
        # The sample's solution may be out of range for a row that it left out.
        starts = start + np.outer([1.0, 0.9, 0.5, 0.0], scouted.theta - start)
        theta = next((t for t in starts if np.isfinite(likelihood.loglike(t[None])[0])), start)
        if scouted.converged and (found := climb(likelihood, theta, sample)).optimum.converged:
            return found
    origin = _homoscedastic(likelihood, start)
    climbs = [climb(likelihood, origin)]
    if not _is_awkward(likelihood, climbs[0].optimum):
        return climbs[0]
    # Links that have an edge bend the likelihood most, and leave it the most maxima.
    edged = any(part.link.side for part in likelihood.regression.submodels)
    budget = _SWARM_WORK * (1 if climbs[0].optimum.converged else 30)
    affordable = len(likelihood.rows) * (len(start) ** 2 + 100) <= budget
    if edged or not affordable:
        climbs.append(climb(likelihood, start))
    for seed, center in enumerate([origin, start, origin] if affordable and not sample else []):
        known = [c.optimum for c in climbs if c.optimum.converged]
        rivals = rival_starts(likelihood, center, _basis(likelihood, center), known, seed)
        climbs += [climb(likelihood, theta) for theta in rivals]
        if not edged and np.ptp([c.optimum.value for c in climbs]) < GAIN:
            break
    return _best(climbs)


def _is_awkward(likelihood: DoubleLikelihood, first: Optimum) -> bool:
    """Say whether there may be more maxima than the first climb has found."""
    if not first.converged or len(likelihood.rows) < 20 * len(first.theta):
        return True
    # Where the model fits, and rows are many, the observed information is near the expected.
    basis = _basis(likelihood, first.theta) / np.sqrt(likelihood.weights.sum())
    return bool(np.linalg.eigvalsh(-basis.T @ first.hessian @ basis)[0] < _SOFT)


@np.errstate(all="ignore")
def _homoscedastic(likelihood: DoubleLikelihood, start: Array) -> Array:
    """Fit the mean, and set the dispersion's intercept to match the deviance that is left."""
    regression, theta = likelihood.regression, fit_mean(likelihood, start, 1e-5).theta
    submodel, outcomes = regression.dispersion, regression.outcomes(theta[None], likelihood.rows)
    if submodel.whitening.constant is not None:
        ratio = np.average(outcomes.deviance()[0], weights=likelihood.weights)
        eta = submodel.link(outcomes.dispersion[0, :1] * max(ratio, 1e-30)).item()
        if np.isfinite(eta):
            position = submodel.whitening.constant
            regression.split(theta)[1][position] = (eta - submodel.center) / submodel.unit
    return theta


class Restricted:
    """The restricted likelihood, as a function of the dispersion's coordinates."""

    def __init__(self, likelihood: DoubleLikelihood, theta: Array) -> None:
        self.likelihood, self._theta, self._value = likelihood, theta, -np.inf

    def complete(self, t: Array) -> Array:
        """Join the dispersion's coordinates to those of the mean that are best given them."""
        start = np.concatenate([self.likelihood.regression.split(self._theta)[0], t])
        return fit_mean(self.likelihood, start).theta

    def derivatives(self, t: Array) -> Derivatives:
        theta = self.complete(t)
        found = restricted_derivatives(self.likelihood, theta)
        if found.value > self._value:
            self._theta, self._value = theta, found.value
        return found

    def loglike(self, ts: Array) -> Array:
        return np.array([self.derivatives(t).value for t in ts])


def search_restricted(likelihood: DoubleLikelihood) -> Climb:
    """Return the REML estimate. Its value and derivatives are the restricted likelihood's."""
    unrestricted, second = search(likelihood).optimum, likelihood.regression.blocks[1].span
    starts = [unrestricted.theta] if unrestricted.converged else []
    if not starts or len(likelihood.rows) < 50 * likelihood.regression.size:
        starts.append(_homoscedastic(likelihood, likelihood.start()))
    climbs = []
    for theta in starts:
        objective, basis = Restricted(likelihood, theta), _basis(likelihood, theta)[:, second]
        found = _Section(objective, theta[second], basis[second]).climb(steps=3 * _STEPS)
        found = replace(found, theta=objective.complete(found.theta))
        mean_basis = likelihood.regression.split(_basis(likelihood, found.theta))[0]
        of_mean = _Section(likelihood, found.theta, mean_basis).climb()
        regular = _is_regular(likelihood, found, basis) and _is_regular(
            likelihood, of_mean, mean_basis
        )
        climbs.append(Climb(found) if regular else _diagnose(likelihood, found))
    return _best(climbs)
