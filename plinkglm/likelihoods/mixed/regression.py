"""The mixed model ``P(event | b) = F(offset + x @ beta + z @ b)`` in working coordinates.

``theta`` holds the coordinates of a `BinaryRegression` and then those of a `Covariance`. Random
effects ``b`` are on the scale of the linear predictor, with shape ``(vectors, groups, q)``.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from plinkglm.arrays import Array, Rows
from plinkglm.likelihoods.anchor import Anchor
from plinkglm.likelihoods.binary_regression import BinaryRegression
from plinkglm.likelihoods.mixed.average import average
from plinkglm.likelihoods.mixed.covariance import Covariance
from plinkglm.likelihoods.outcomes import BinomialOutcomes
from plinkglm.likelihoods.patterns import pattern_keys
from plinkglm.likelihoods.protocol import Block, Expansion, Regression

#: The relative error of an averaged probability: at an estimate, where marginal effects difference
#: it, and over the draws of a posterior.
_AT_ONE_VECTOR, _OVER_DRAWS = 1e-10, 1e-6


def random_parts(rows: Rows) -> tuple[Array, Array]:
    """Return the rows' design of random effects, and their groups; unknown ones are negative."""
    if rows.exog_re is None:
        raise ValueError("These rows have no design of random effects.")
    return rows.exog_re, np.full(len(rows), -1) if rows.groups is None else rows.groups


@dataclass(frozen=True, eq=False)
class MixedRegression(Regression):
    """A binary regression, and normal random effects for each of ``n_groups`` groups."""

    fixed: BinaryRegression
    covariance: Covariance
    n_groups: int

    @cached_property
    def span(self) -> slice:
        """The coordinates of the covariance."""
        return slice(self.fixed.size, self.fixed.size + len(self.covariance))

    @cached_property
    def blocks(self) -> tuple[Block, ...]:  # type: ignore[override]
        return *self.fixed.blocks, Block("cov_re", self.span)

    def unanchored(self) -> MixedRegression:
        return replace(self, fixed=self.fixed.unanchored())

    def centered(self, rows: Rows) -> tuple[MixedRegression, Rows]:
        """Return the same model, in the same coordinates, on a centred design of random effects.

        With a slope on a Unix time, a row's effects would otherwise cancel to noise. The centred
        design's effects ``c`` stand for ``b = covariance.centering @ c``.
        """
        if not self.covariance.is_whitened:
            return self, rows
        covariance = replace(self.covariance, basis=np.eye(self.covariance.dimension))
        design = random_parts(rows)[0] @ self.covariance.centering
        return replace(self, covariance=covariance), replace(rows, exog_re=design)

    def anchor(self, thetas: Array) -> Anchor:
        """Return the anchor of the fixed part."""
        return self.fixed.anchor(thetas)

    def alpha(self, thetas: Array) -> Array:
        """Return each vector's alpha, free or fixed."""
        return np.exp(self.fixed.log_alpha(thetas))

    def root(self, thetas: Array) -> Array:
        """Return the matrices that turn standard normal vectors into effects, ``(m, q, q)``."""
        return self.anchor(thetas).s[0, :, None, None] * self.covariance.root(thetas[:, self.span])

    def _units(self, thetas: Array, order: int = 0) -> Array:
        """Return ``s`` for each deviation and 1 for each correlation, or a derivative of them."""
        is_sd = np.arange(len(self.covariance)) < self.covariance.dimension
        return np.where(is_sd, self.anchor(thetas).s[order, :, None], float(order == 0))

    @np.errstate(all="ignore")
    def to_params(self, thetas: Array) -> Array:
        random = self.covariance.parameters(thetas[:, self.span]) * self._units(thetas)
        return np.hstack([self.fixed.to_params(thetas[:, : self.span.start]), random])

    @np.errstate(all="ignore")
    def from_params(self, params: Array) -> Array:
        random = self.covariance.coordinates(params[:, self.span] / self._units(params))
        return np.hstack([self.fixed.from_params(params[:, : self.span.start]), random])

    @np.errstate(all="ignore")
    def jacobian(self, thetas: Array) -> Array:
        span, head = self.span, slice(self.span.start)
        out = np.zeros((len(thetas), self.size, self.size))
        out[:, head, head] = self.fixed.jacobian(thetas[:, head])
        out[:, span, span] = self.covariance.jacobian(thetas[:, span])
        out[:, span] *= self._units(thetas)[:, :, None]
        if self.profiled is not None:
            relative = self.covariance.parameters(thetas[:, span])
            out[:, span, self.profiled] = relative * self._units(thetas, 1)
        return out

    def curvature(self, theta: Array, weights: Array) -> Array:
        span, head = self.span, slice(self.span.start)
        # The covariance's Jacobian is cheap, and smooth on the side of zero that theta is on.
        steps = np.diag(np.copysign(1e-6, theta) * np.maximum(np.abs(theta), 1e-2))
        thetas = np.vstack([theta, theta + steps, theta + 2 * steps])
        here, near, far = np.split(
            weights[span] @ self.jacobian(thetas)[:, span], [1, len(theta) + 1]
        )
        out = (4 * near - far - 3 * here) / (2 * np.diag(steps)[:, None])
        out = (out + out.T) / 2
        out[head, head] += self.fixed.curvature(theta[head], weights[head])
        return out

    def log_unit(self, thetas: Array) -> tuple[Array, Array]:
        return self.fixed.log_unit(thetas)

    def linear(self, thetas: Array, rows: Rows) -> Array:
        return self.fixed.linear(thetas, rows)

    def random_linear(self, rows: Rows, effects: Array) -> Array:
        """Return what the effects add to each row's predictor; nothing for an unknown group."""
        design, groups = random_parts(rows)
        known = design * (groups >= 0)[:, None]
        return np.einsum("mnq,nq->mn", effects.take(np.maximum(groups, 0), axis=1), known)

    def outcomes_given(self, thetas: Array, rows: Rows, added: Array) -> BinomialOutcomes:
        """Return the rows' distributions when their predictors are raised by ``added``."""
        z = self.fixed.argument(thetas, rows) + self.anchor(thetas).stretch[0, :, None] * added
        return self.fixed.outcomes_at(z, self.alpha(thetas)[:, None], rows)

    def outcomes(self, thetas: Array, rows: Rows, effects: Array | None = None) -> BinomialOutcomes:
        """Condition on the effects of known groups, and average over all others.

        An averaged row has the right probability, but its trials count as independent.
        """
        if effects is None:
            return BinomialOutcomes(rows, *self._averaged(thetas, rows))
        outcomes = self.outcomes_given(thetas, rows, self.random_linear(rows, effects))
        if (unknown := random_parts(rows)[1] < 0).any():
            averaged = self._averaged(thetas, rows.take(unknown))
            outcomes.log_event[:, unknown], outcomes.log_nonevent[:, unknown] = averaged
        return outcomes

    @np.errstate(all="ignore")
    def _averaged(self, thetas: Array, rows: Rows) -> tuple[Array, Array]:
        keys = pattern_keys(replace(rows, groups=None))
        _, first, pattern = np.unique(keys, return_index=True, return_inverse=True)
        rows = rows.take(first)
        z = self.fixed.argument(thetas, rows)
        sd = np.linalg.norm(random_parts(rows)[0] @ self.root(thetas), axis=2)
        sd *= self.anchor(thetas).stretch[0, :, None]
        alpha = np.repeat(self.alpha(thetas), len(rows))
        tolerance = _AT_ONE_VECTOR if len(thetas) < 100 else _OVER_DRAWS
        family = self.fixed.family
        logs = average(family.baseline, z.ravel(), sd.ravel(), alpha, tolerance)
        below, above = (side.reshape(z.shape)[:, pattern] for side in logs[:2])
        return (above, below) if family.reverse else (below, above)

    @np.errstate(all="ignore")
    def expand_mean(self, theta: Array, rows: Rows) -> Expansion:
        """Linearise the log odds of each row's population-averaged probability."""
        family, unit = self.fixed.family, self.anchor(theta[None]).unit
        z, by_fixed = self.fixed.argument_jacobian(theta[: self.span.start], rows)
        design = random_parts(rows)[0] @ self.covariance.basis
        loads = design @ self.covariance.factor(theta[None, self.span])[0]
        sd = np.linalg.norm(loads, axis=1)
        alpha = np.repeat(self.alpha(theta[None]), len(rows))
        below, above, slopes = average(
            family.baseline, z, unit[0] * sd, alpha, _AT_ONE_VECTOR, slopes=True
        )
        (left, right), rate = self.covariance.entries, np.where(sd > 0, slopes[:, 1] / sd, 0.0)
        by_random = design[:, left] * loads[:, right] * (unit[0] * rate)[:, None]
        jacobian = np.hstack([by_fixed * slopes[:, :1], by_random])
        if self.profiled is not None:
            jacobian[:, self.profiled] += slopes[:, 1] * unit[1] * sd + slopes[:, 2]
        sign = family.sign
        return Expansion(
            sign * (below - above), sign * jacobian, special.expit, np.exp(below + above)
        )

    def simulate(
        self, thetas: Array, rows: Rows, effects: Array | None, rng: np.random.Generator
    ) -> Array:
        """Draw responses. A group that has no ``effects`` gets new ones, which its rows share."""
        design, groups = random_parts(rows)
        labels, group = np.unique(groups, return_inverse=True)
        normal = rng.standard_normal((len(thetas), len(labels), self.covariance.dimension))
        drawn = normal @ self.root(thetas).mT
        if effects is not None:
            drawn[:, labels >= 0] = effects[:, labels[labels >= 0]]
        added = np.einsum("mnq,nq->mn", drawn.take(group, axis=1), design)
        return self.outcomes_given(thetas, rows, added).simulate(rng)
