"""The log posterior in the coordinates that the optimiser and the sampler move in.

`LogPosterior` is a function of ``theta``. A prior can confine a raw coefficient, which draws a
curved wall through ``theta``. `Boxed` makes such quantities coordinates, so that the support is a
box, and `Unbounded` stretches the box over the whole space.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from plinkglm.arrays import BLOCK, Array, blocks
from plinkglm.bayes.densities import Uniform
from plinkglm.bayes.precision import BatchLoglike
from plinkglm.bayes.priors import raw_units
from plinkglm.bayes.stretches import Spike, Stretch, onto
from plinkglm.bayes.terms import Derived, LogPrior, Marginals, Raw, Units, add_derivatives
from plinkglm.likelihoods.protocol import Derivatives, Likelihood, finite_gradients


class LogPosterior:
    """A likelihood times a prior, with the likelihood's methods and its promise of no NaN."""

    def __init__(self, likelihood: Likelihood, prior: LogPrior) -> None:
        self.likelihood, self.prior, self._loglike = likelihood, prior, BatchLoglike(likelihood)
        self.resolution = likelihood.resolution + prior.resolution

    @property
    def unimodal(self) -> bool:
        return self.likelihood.unimodal

    def trimmed(self, theta: Array) -> Iterator[LogPosterior]:
        return (LogPosterior(part, self.prior) for part in self.likelihood.trimmed(theta))

    def loglike(self, thetas: Array) -> Array:
        values = self.prior.value(thetas)
        possible = np.isfinite(values)
        if possible.any():
            values[possible] += self._loglike(thetas[possible])
        return values

    def gradient(self, thetas: Array) -> tuple[Array, Array]:
        values, gradients = self.prior.gradient(thetas)
        possible = np.isfinite(values) & np.isfinite(gradients).all(axis=1)
        values[~possible], gradients[~possible] = -np.inf, 0.0
        if possible.any():
            loglike, score = self.likelihood.gradient(thetas[possible])
            values[possible] += loglike
            gradients[possible] += score
        return values, gradients

    @np.errstate(all="ignore")
    def derivatives(self, theta: Array) -> Derivatives:
        total = self.prior.derivatives(theta)
        if np.isfinite(total.value):
            total = add_derivatives(total, self.likelihood.derivatives(theta))
        return _checked(total)


def _checked(point: Derivatives) -> Derivatives:
    valid = np.isfinite(point.value + point.score.sum() + point.hessian.sum())
    return point if valid else point._replace(value=-np.inf)


class Chart:
    """Coordinates in which the quantities of some `Derived` terms replace entries of ``theta``."""

    def __init__(self, terms: Sequence[Marginals]) -> None:
        self.terms = [term for term in terms if isinstance(term, Derived)]
        self.positions = [position for term in self.terms for position in term.positions]

    def from_thetas(self, thetas: Array) -> Array:
        points = thetas.copy()
        for term in self.terms:
            points[:, term.positions] = term.quantities(thetas)
        return points

    def jacobian(self, thetas: Array) -> Array:
        """Return the derivatives of the replaced coordinates in ``theta``, ``(m, r, k)``."""
        return np.concatenate([term.jacobian(thetas) for term in self.terms], axis=1)

    def to_thetas(self, points: Array) -> Array:
        if not self.terms:
            return points
        # In blocks, because a regression's Jacobian is a matrix for each point.
        parts = blocks(len(points), 32 * BLOCK // points.shape[1] ** 2)
        return np.vstack([self._invert(points[part]) for part in parts])

    @np.errstate(all="ignore")
    def _invert(self, points: Array) -> Array:
        thetas = points.copy()
        thetas[:, self.positions] = 0.0
        # One Newton step settles the scale coefficients, and one more those that depend on them.
        for _ in range(2):
            gap = (points - self.from_thetas(thetas))[:, self.positions]
            thetas[:, self.positions] += _solve(self.jacobian(thetas)[:, :, self.positions], gap)
        return thetas

    def pull_back(self, thetas: Array, gradients: Array) -> Array:
        """Turn gradients in ``theta`` into gradients in these coordinates."""
        jacobian = self.jacobian(thetas)
        own = _solve(jacobian[:, :, self.positions].mT, gradients[:, self.positions])
        gradients = gradients - (own[:, None] @ jacobian)[:, 0]
        gradients[:, self.positions] = own
        return gradients

    def pull_back_derivatives(self, theta: Array, point: Derivatives) -> Derivatives:
        """Turn a gradient and a Hessian in ``theta`` into those in these coordinates."""
        inverse = self.pull_back(np.tile(theta, (len(theta), 1)), np.eye(len(theta)))
        score = point.score @ inverse
        bend = sum(term.curvature(theta, score[term.positions]) for term in self.terms)
        return _checked(
            Derivatives(point.value, score, inverse.T @ (point.hessian - bend) @ inverse)
        )


def _solve(matrices: Array, vectors: Array) -> Array:
    """Solve a stack of systems, with NaN for those that overflow has made singular."""
    solvable = np.isfinite(np.linalg.slogdet(matrices).logabsdet)
    out = np.full(vectors.shape, np.nan)
    out[solvable] = np.linalg.solve(matrices[solvable], vectors[solvable, :, None])[..., 0]
    return out


class Boxed:
    """The log posterior of ``theta``, in coordinates that range from `lower` to `upper`."""

    def __init__(self, likelihood: Likelihood, prior: LogPrior) -> None:
        self.posterior = LogPosterior(likelihood, prior)
        self.resolution = self.posterior.resolution
        self.chart = Chart(
            [t for t in prior.terms if isinstance(t, Derived) and (t.bounds or t.is_chart)]
        )
        size = likelihood.regression.size
        self.lower, self.upper = np.full(size, -np.inf), np.full(size, np.inf)
        for term in prior.terms:
            for position, ends in term.bounds.items():
                self.lower[position], self.upper[position] = ends

    @property
    def unimodal(self) -> bool:
        return self.posterior.likelihood.unimodal

    def trimmed(self, point: Array) -> Iterator[Boxed]:
        """Yield the posteriors of the likelihood's trimmed versions."""
        for likelihood in self.posterior.likelihood.trimmed(self.chart.to_thetas(point[None])[0]):
            yield Boxed(likelihood, self.posterior.prior)

    def closed_bounds(self) -> dict[int, tuple[float, float]]:
        """Return the box for an optimiser, a hair inside any edge that it cannot stand on."""
        bounds = {}
        for term in self.posterior.prior.terms:
            is_flat = type(term) is Marginals and isinstance(term.density, Uniform)
            for position, (lower, upper) in term.bounds.items():
                size = max(abs(end) for end in (lower, upper) if np.isfinite(end)) or 1.0
                margin = 0.0 if is_flat else min(1e-10 * size, 1e-3 * (upper - lower))
                bounds[position] = lower + margin, upper - margin
        return bounds

    def interior(self, theta: Array) -> Array:
        """Return the coordinates of ``theta``, moved inside the box if they are not."""
        point, unit = self.chart.from_thetas(theta[None])[0], np.ones(len(theta))
        if self.chart.terms:
            unit[self.chart.positions] = np.abs(self.chart.jacobian(theta[None])[0]).max(axis=1)
        margin = 0.1 * np.minimum(unit, self.upper - self.lower)
        inside = (point > self.lower) & (point < self.upper)
        return np.where(inside, point, np.clip(point, self.lower + margin, self.upper - margin))

    def loglike(self, points: Array) -> Array:
        return self.posterior.loglike(self.chart.to_thetas(points))

    @np.errstate(all="ignore")
    def gradient(self, points: Array) -> tuple[Array, Array]:
        thetas = self.chart.to_thetas(points)
        values, gradients = self.posterior.gradient(thetas)
        return values, self.chart.pull_back(thetas, gradients) if self.chart.terms else gradients

    @np.errstate(all="ignore")
    def derivatives(self, point: Array) -> Derivatives:
        theta = self.chart.to_thetas(point[None])[0]
        here = self.posterior.derivatives(theta)
        return self.chart.pull_back_derivatives(theta, here) if self.chart.terms else here


class Unbounded:
    """The log posterior density of coordinates that range over the whole space."""

    def __init__(self, likelihood: Likelihood, prior: LogPrior) -> None:
        self.likelihood, self.prior, self.size = likelihood, prior, likelihood.regression.size
        self.box, self.profiled = Boxed(likelihood, prior), likelihood.regression.profiled
        self._density = box = Boxed(likelihood, prior)
        raw = [j for term in box.chart.terms if isinstance(term, Raw) for j in term.positions]
        if units := raw_units(likelihood.regression, raw):
            # These raw coefficients are coordinates here, and so need no Jacobian.
            terms = [*prior.terms, Units(likelihood.regression, -units)]
            box.posterior = LogPosterior(likelihood, LogPrior(terms, [], None))
        bounded = np.flatnonzero(np.isfinite(box.lower) | np.isfinite(box.upper)).tolist()
        chosen = {j: onto(box.lower[j], box.upper[j]) for j in bounded}
        for term in prior.terms:
            chosen |= term.stretches
        #: The coordinates whose prior has a spike around their 0, which the data may not rule out.
        self.spiked = [j for j, stretch in chosen.items() if isinstance(stretch, Spike)]
        self._stretches: dict[Stretch, list[int]] = {}
        for position, stretch in chosen.items():
            self._stretches.setdefault(stretch, []).append(position)

    def from_box(self, points: Array) -> Array:
        """Return the coordinates of points in the interior of `box`."""
        out = points.copy()
        for stretch, positions in self._stretches.items():
            out[..., positions] = stretch.inverse(points[..., positions])
        return out

    def _to_box(self, points: Array) -> tuple[Array, Array]:
        """Return the points in the box, and the log Jacobian of the map up to a constant."""
        out, log_jacobian = points.copy(), np.zeros(points.shape[:-1])
        for stretch, positions in self._stretches.items():
            out[..., positions], log_slopes = stretch(points[..., positions])
            log_jacobian += log_slopes.sum(axis=-1)
        return out, log_jacobian

    def _slopes(self, points: Array) -> tuple[Array, Array, Array]:
        """Return each coordinate's slope under the map, and two derivatives of its logarithm."""
        out = np.ones(points.shape), np.zeros(points.shape), np.zeros(points.shape)
        for stretch, positions in self._stretches.items():
            for part, values in zip(out, stretch.derivatives(points[..., positions]), strict=True):
                part[..., positions] = values
        return out

    @np.errstate(all="ignore")
    def to_thetas(self, points: Array) -> Array:
        return self.box.chart.to_thetas(self._to_box(points)[0])

    @np.errstate(all="ignore")
    def loglike(self, points: Array) -> Array:
        boxed, log_jacobian = self._to_box(points)
        values = self._density.loglike(boxed) + log_jacobian
        return np.where(np.isfinite(values), values, -np.inf)

    @np.errstate(all="ignore")
    def gradient(self, points: Array) -> tuple[Array, Array]:
        (boxed, log_jacobian), (slope, bend, _) = self._to_box(points), self._slopes(points)
        values, gradients = self._density.gradient(boxed)
        return finite_gradients(values + log_jacobian, gradients * slope + bend)

    @np.errstate(all="ignore")
    def derivatives(self, point: Array) -> Derivatives:
        (boxed, log_jacobian), (slope, bend, twist) = self._to_box(point), self._slopes(point)
        value, score, hessian = self._density.derivatives(boxed)
        hessian = slope[:, None] * hessian * slope + np.diag(score * slope * bend + twist)
        return _checked(Derivatives(float(value + log_jacobian), score * slope + bend, hessian))
