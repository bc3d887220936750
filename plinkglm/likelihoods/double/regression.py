"""The double GLM ``g(mu) = offset + x @ beta``, ``h(phi) = z @ gamma`` in working coordinates.

``theta`` holds the mean's coordinates and then the dispersion's. Each predictor is
``center + unit * (w @ t)``, with ``w`` the whitened row, and ``theta = 0`` is the fit with
intercepts alone. The mean's unit is the standard deviation of ``g(y)``; the dispersion's is
``|dh / d log phi|``. So one prior on ``theta`` suits data in any units.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg, optimize

from plinkglm.arrays import Array, Rows
from plinkglm.exceptions import IdentificationError, InputError
from plinkglm.likelihoods.double.families import Family
from plinkglm.likelihoods.double.links import Link, Monomial
from plinkglm.likelihoods.double.outcomes import DoubleOutcomes
from plinkglm.likelihoods.protocol import Block, Expansion, Regression
from plinkglm.likelihoods.whitening import Whitening


@dataclass(frozen=True, eq=False)
class Submodel:
    """One of the two linear predictors, and its link."""

    link: Link
    whitening: Whitening
    #: The intercept of the fit without covariates.
    level: float
    unit: float

    @property
    def center(self) -> float:
        """The predictor at ``t = 0``, before any offset. Without a constant it can only be 0."""
        return 0.0 if self.whitening.constant is None else self.level

    def features(self, design: Array) -> Array:
        """Return the derivatives of the predictor in ``t``, ``(p, n)``."""
        features = self.whitening.apply(design)
        features *= self.unit
        return features

    def to_params(self, ts: Array) -> Array:
        return self.unit * ts @ self.whitening.matrix.T + self.center * self.whitening.ones

    def from_params(self, params: Array) -> Array:
        centered = params - self.center * self.whitening.ones
        return self.whitening.whiten_coefficients(centered) / self.unit


@dataclass(frozen=True, eq=False)
class DoubleRegression(Regression):
    """A family and two submodels."""

    family: Family
    mean: Submodel
    dispersion: Submodel

    @classmethod
    @np.errstate(all="ignore")
    def for_rows(
        cls, family: Family, mean_link: Link, dispersion_link: Link, rows: Rows
    ) -> DoubleRegression:
        """Set up the working coordinates from training rows."""
        y, weights = rows.response, rows.weights
        prior = np.ones(len(rows)) if rows.var_weights is None else rows.var_weights
        if mean_link == Monomial(-1.0) and (weights * prior) @ y < 0:
            mean_link = replace(mean_link, sign=-1.0)
        level, unit, fitted = _locate_mean(family, mean_link, rows, weights * prior)
        mean = Submodel(mean_link, Whitening.fit(rows.exog, weights), level, unit)

        half_deviance = np.average(prior * family.half_deviance(y, fitted), weights=weights)
        typical = np.exp(np.average(np.log(prior), weights=weights))
        if not 0 < half_deviance < np.inf:
            raise IdentificationError(
                "The response does not vary around its mean, so the likelihood is unbounded as "
                "the dispersion falls to zero. Check the response column."
            )
        constant = typical / family.best_precision(np.array([half_deviance / typical]))
        eta = dispersion_link(constant)
        if not np.isfinite(eta[0]):
            raise InputError(
                f"The dispersion is about {constant[0]:.3g}, outside the range of the link "
                f"{dispersion_link.describe('dispersion')}. Use dispersion_link='log'."
            )
        unit = np.abs(1 / np.asarray(dispersion_link.log_slope(eta))).item()
        whitening = Whitening.fit(dispersion_design(rows), weights)
        return cls(family, mean, Submodel(dispersion_link, whitening, eta.item(), unit))

    @cached_property
    def blocks(self) -> tuple[Block, ...]:  # type: ignore[override]
        p, q = len(self.mean.whitening), len(self.dispersion.whitening)
        return (
            Block("coef", slice(0, p), self.mean.whitening),
            Block("dispersion", slice(p, p + q), self.dispersion.whitening),
        )

    @property
    def submodels(self) -> tuple[Submodel, Submodel]:
        """The mean and the dispersion."""
        return self.mean, self.dispersion

    def split(self, thetas: Array) -> tuple[Array, Array]:
        """Cut the last axis into the mean's part and the dispersion's."""
        return thetas[..., self.blocks[0].span], thetas[..., self.blocks[1].span]

    def to_params(self, thetas: Array) -> Array:
        first, second = self.split(thetas)
        return np.hstack([self.mean.to_params(first), self.dispersion.to_params(second)])

    def from_params(self, params: Array) -> Array:
        first, second = self.split(params)
        return np.hstack([self.mean.from_params(first), self.dispersion.from_params(second)])

    def jacobian(self, thetas: Array) -> Array:
        parts = (part.unit * part.whitening.matrix for part in self.submodels)
        return np.tile(linalg.block_diag(*parts), (len(thetas), 1, 1))

    def curvature(self, theta: Array, weights: Array) -> Array:
        return np.zeros((self.size, self.size))

    def log_unit(self, thetas: Array) -> tuple[Array, Array]:
        return np.full(len(thetas), np.log(self.mean.unit)), np.zeros_like(thetas)

    def base(self, rows: Rows) -> Array:
        """Return the mean's predictor at ``theta = 0``."""
        return self.mean.center + (np.zeros(len(rows)) if rows.offset is None else rows.offset)

    def linear(self, thetas: Array, rows: Rows) -> Array:
        return self.split(thetas)[0] @ self.mean.features(rows.exog) + self.base(rows)

    def dispersion_linear(self, thetas: Array, rows: Rows) -> Array:
        """Return the dispersion's predictor, ``(m, n)``."""
        features = self.dispersion.features(dispersion_design(rows))
        return self.split(thetas)[1] @ features + self.dispersion.center

    @np.errstate(all="ignore")
    def means(self, thetas: Array, rows: Rows) -> Array:
        """Return the means, ``(m, n)``, for which the rows need no dispersion design."""
        return self.mean.link.inverse(self.linear(thetas, rows))

    @np.errstate(all="ignore")
    def outcomes(self, thetas: Array, rows: Rows, effects: Array | None = None) -> DoubleOutcomes:
        dispersion = self.dispersion.link.inverse(self.dispersion_linear(thetas, rows))
        return DoubleOutcomes(self.family, rows, self.means(thetas, rows), dispersion)

    @np.errstate(all="ignore")
    def expand_mean(self, theta: Array, rows: Rows) -> Expansion:
        link, eta = self.mean.link, self.linear(theta[None], rows)[0]
        mean, jacobian = link.inverse(eta), np.zeros((len(rows), self.size))
        self.split(jacobian)[0][:] = self.mean.features(rows.exog).T
        slope = link.slope(eta, mean) * np.ones_like(eta)
        return Expansion(np.where(np.isnan(mean), np.nan, eta), jacobian, link.limit, slope)

    @np.errstate(all="ignore")
    def expand_dispersion(self, theta: Array, rows: Rows) -> Expansion:
        """Linearise the log of each row's dispersion around ``theta``."""
        link, eta = self.dispersion.link, self.dispersion_linear(theta[None], rows)[0]
        features = self.dispersion.features(dispersion_design(rows))
        center, jacobian = link.log_inverse(eta), np.zeros((len(rows), self.size))
        self.split(jacobian)[1][:] = (features * link.log_slope(eta)).T
        return Expansion(center, jacobian, np.exp, np.exp(center))

    @np.errstate(all="ignore")
    def expand_variance(self, theta: Array, rows: Rows) -> Expansion:
        """Linearise the log of each row's variance around ``theta``."""
        outcomes, mean = self.outcomes(theta[None], rows), self.expand_mean(theta, rows)
        rate = np.asarray(mean.slope * self.family.variance_rate(outcomes.mean[0]))
        jacobian = self.expand_dispersion(theta, rows).jacobian + rate[:, None] * mean.jacobian
        return Expansion(np.log(outcomes.variance[0]), jacobian, np.exp, outcomes.variance[0])

    @np.errstate(all="ignore")
    def expand_quantile(self, theta: Array, rows: Rows, score: float) -> Expansion:
        """Linearise each row's quantile at a normal score; its log, if it must be positive."""
        family, outcomes = self.family, self.outcomes(theta[None], rows)
        mean, precision = outcomes.mean[0], outcomes.precision[0]
        by_eta, by_log_dispersion = (
            self.expand_mean(theta, rows),
            self.expand_dispersion(theta, rows),
        )
        by_mean = by_eta.jacobian * np.asarray(by_eta.slope)[:, None]
        quantile = family.quantile(score, mean, precision)
        if not family.positive:
            jacobian = by_mean + ((quantile - mean) / 2)[:, None] * by_log_dispersion.jacobian
            return Expansion(quantile, jacobian)
        # The quantile is the mean times a function of dispersion * mean**(power - 2).
        step = 1e-4
        wide, narrow = (family.quantile(score, mean, precision * np.exp(h)) for h in (-step, step))
        rate = np.log(wide / narrow) / (2 * step)
        jacobian = by_mean * ((1 + (family.power - 2) * rate) / mean)[:, None]
        jacobian += rate[:, None] * by_log_dispersion.jacobian
        return Expansion(np.log(quantile), jacobian, np.exp, quantile)


def dispersion_design(rows: Rows) -> Array:
    """Return the design of the dispersion submodel, which is a constant if none is given."""
    return np.ones((len(rows), 1)) if rows.exog_scale is None else rows.exog_scale


def _locate_mean(
    family: Family, link: Link, rows: Rows, weights: Array
) -> tuple[float, float, Array]:
    """Return the intercept of the fit without covariates, the unit, and that fit's means."""
    y, linked = rows.response, link(rows.response)
    inside = np.isfinite(linked)
    typical = np.array([np.average(y, weights=weights)])
    if not np.isfinite(link(typical)[0]):
        if not inside.any():
            raise InputError(
                f"The response runs from {y.min():g} to {y.max():g}, and no value is in the range "
                f"of the link {link.describe('mean')}. Choose another link, or rescale it."
            )
        typical = np.array([np.average(y[inside], weights=weights[inside])])
    level, offset = link(typical), np.zeros(len(y)) if rows.offset is None else rows.offset
    first_order = (y - typical) / link.slope(level, typical)
    # Where g(y) does not exist, or a response next to zero blows it up, its tangent stands in.
    unit = _sd(first_order - offset, rows.weights)
    if inside.all():
        unit = min(_sd(linked - offset, rows.weights), 1e3 * unit)
    if rows.offset is None or unit == 0:
        return level.item(), unit, typical if unit > 0 else y

    def misfit(intercept: float) -> float:
        total = float(weights @ family.half_deviance(y, link.inverse(intercept + offset)))
        return total if np.isfinite(total) else 1e300

    # Some intercept between these is best; past the second, every mean is valid.
    ends = [level.item() - offset.max(), level.item() - offset.min()]
    if link.side:
        edge = link.side * np.max(-link.side * offset)
        ends = sorted([edge, edge + level.item() + link.side * np.ptp(offset)])
    width = ends[1] - ends[0]
    best = optimize.minimize_scalar(
        lambda u: misfit(ends[0] + u * width), bounds=(0, 1), options={"xatol": 1e-10}
    )
    intercept = float(ends[0] + best.x * width)
    return intercept, unit, link.inverse(intercept + offset)


def _sd(values: Array, weights: Array) -> float:
    deviations = values - values[0]
    deviations -= np.average(deviations, weights=weights)
    return float(np.sqrt(np.average(deviations * deviations, weights=weights)))
