"""Each group's predicted effects, and the predictions that condition on them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from plinkglm.arrays import Array, Rows
from plinkglm.estimation.quantities import Quantity, differenced
from plinkglm.likelihoods.mixed.likelihood import MixedLikelihood
from plinkglm.likelihoods.mixed.regression import MixedRegression, random_parts
from plinkglm.likelihoods.protocol import Expansion

#: A step in the coordinates that is large beside the error of the quadrature.
_STEP = 1e-3


@dataclass(frozen=True, eq=False)
class PredictedEffects:
    """The effects' moments given the data, at an estimate. It holds no training row.

    The fields describe the effects of the design that `MixedRegression.centered` gives, and
    `moments` those of the user's own.
    """

    regression: MixedRegression
    theta: Array
    #: ``(groups, q)`` and ``(groups, q, q)``.
    mean: Array
    covariance: Array
    #: The derivatives in ``theta`` of ``mean / s(alpha)``, ``(k, groups, q)``.
    slopes: Array

    @classmethod
    def at(
        cls, regression: MixedRegression, centered: MixedLikelihood, theta: Array
    ) -> PredictedEffects:
        """Integrate the effects at ``theta`` and next to it, by the centred design's likelihood."""
        steps = _STEP * np.eye(len(theta))

        def relative(point: Array) -> Array:
            return centered.effect_moments(point)[0] / regression.anchor(point[None]).s[0]

        slopes = np.array([relative(theta + step) - relative(theta - step) for step in steps])
        return cls(regression, theta, *centered.effect_moments(theta), slopes / (2 * _STEP))

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """The mean and the covariance of each group's effects."""
        centering = self.regression.covariance.centering
        return self.mean @ centering.T, centering @ self.covariance @ centering.T

    def quantity(self, rows: Rows, linear: bool) -> Quantity:
        """Return the rows' predictors or probabilities, given their groups' predicted effects.

        The linearisation counts what the data leave unknown of the effects, and how the predicted
        effects move with the parameters. An unknown group's probability is averaged over groups.
        """
        regression, rows = self.regression.centered(rows)
        design, groups = random_parts(rows)
        unknown, codes = groups < 0, np.maximum(groups, 0)
        design = design * ~unknown[:, None]
        level = np.vecdot(design, self.mean[codes]) / regression.anchor(self.theta[None]).s[0]
        slopes = np.vecdot(design, self.slopes[:, codes])
        variance = np.einsum("nq,nqr,nr->n", design, self.covariance[codes], design)
        variance /= regression.anchor(self.theta[None]).s[0] ** 2

        def predictor(thetas: Array) -> Array:
            relative = level + (thetas - self.theta) @ slopes
            return (
                regression.linear(thetas, rows) + regression.anchor(thetas).s[0, :, None] * relative
            )

        def probability(thetas: Array) -> Array:
            out = regression.fixed.family.cdf(predictor(thetas), regression.alpha(thetas)[:, None])
            if unknown.any():
                out[:, unknown] = regression.outcomes(thetas, rows.take(unknown)).mean
            return out

        def expand_predictor(theta: Array) -> Expansion:
            latent = variance * regression.anchor(theta[None]).s[0] ** 2
            return differenced(predictor).expand(theta)._replace(latent_variance=latent)

        def expand_probability(theta: Array) -> Expansion:
            family, alpha = regression.fixed.family, regression.alpha(theta[None])[0]

            def on_fitted_link(thetas: Array) -> Array:
                # The predictor that gives the same probability at the alpha of theta.
                eta, others = predictor(thetas), regression.alpha(thetas)[:, None]
                tail = (family.logsf if family.reverse else family.logcdf)(eta, others)
                same = family.from_exponential(-tail, alpha)
                return np.where(np.isfinite(same) & (others != alpha), same, eta)

            center, jacobian, *_ = differenced(on_fitted_link).expand(theta)
            slope, latent = family.pdf(center, alpha), expand_predictor(theta).latent_variance
            averaged = regression.expand_mean(theta, replace(rows.take(unknown), groups=None))
            center[unknown], jacobian[unknown] = averaged.center, averaged.jacobian
            slope[unknown] = averaged.slope

            def transform(values: Array) -> Array:
                return np.where(unknown, averaged.transform(values), family.cdf(values, alpha))

            return Expansion(center, jacobian, transform, slope, latent)

        if linear:
            return Quantity(predictor, expand_predictor)
        return Quantity(probability, expand_probability)
