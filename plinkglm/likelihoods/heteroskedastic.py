"""Binary regression with a scale submodel, ``P(event) = F((offset + x @ beta) / exp(z @ gamma))``.

``theta`` holds the plain regression's ``t``, then ``g = gamma * sd(z)``, then any ``log alpha``.
With ``u`` the standardised row of ``z``, the plain regression's predictor is divided by
``exp(u @ g)``. So ``t`` describes a row of average scale, and the origin of ``z`` only multiplies
``beta`` by ``exp(mean(z) @ gamma)``, which never enters the likelihood unless there is an offset.

The baseline's argument is ``shift + (a @ features) * exp(-g @ u)``, and the *loadings* are
``(a, -g, shift)``. Derivatives are taken in those first, and then carried over to ``theta``.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from plinkglm.arrays import Array, Rows
from plinkglm.distributions.power import PowerFamily
from plinkglm.likelihoods.anchor import Anchor
from plinkglm.likelihoods.binary import BinaryLikelihood
from plinkglm.likelihoods.binary_regression import BinaryRegression
from plinkglm.likelihoods.protocol import Block, Derivatives, finite_gradients
from plinkglm.likelihoods.whitening import Whitening

#: Restarts move the log scale by this much per standard deviation of a scale term.
_RESTART_STEP = 1.5
#: They move the terms one at a time, and only so many: the largest.
_RESTART_TERMS = 4


@dataclass(frozen=True, eq=False)
class HeteroskedasticRegression(BinaryRegression):
    """A `BinaryRegression` whose latent error has a scale that depends on covariates."""

    #: Centres and scales ``z``, without decorrelating it. Its redundant directions include those
    #: along which ``z`` is constant.
    scaling: Whitening

    @classmethod
    def for_rows(
        cls, family: PowerFamily, alpha: float | None, rows: Rows
    ) -> HeteroskedasticRegression:
        z = np.column_stack([np.ones(len(rows)), _scale_design(rows)])
        full, width = Whitening.fit(z, rows.weighted_trials), z.shape[1] - 1
        scaling = Whitening(
            None,
            np.zeros(width),
            full.center[1:],
            full.scale[1:],
            np.eye(width),
            full.is_binary[1:],
            full.redundant[1:],
        )
        return cls(**_plain_fields(BinaryRegression.for_rows(family, alpha, rows)), scaling=scaling)

    @cached_property
    def plain(self) -> BinaryRegression:
        """The regression without scale terms, in the same coordinates."""
        return BinaryRegression(**_plain_fields(self))

    @cached_property
    def span(self) -> slice:
        """Where the scale terms lie in ``theta``."""
        return slice(len(self.whitening), len(self.whitening) + len(self.scaling))

    @cached_property
    def blocks(self) -> tuple[Block, ...]:  # type: ignore[override]
        both = self.plain.blocks[0], Block("scale", self.span, self.scaling)
        end = self.span.stop
        free = self.fixed_alpha is None
        return (*both, Block("log_alpha", slice(end, end + 1))) if free else both

    @cached_property
    def origin(self) -> Array:
        """The gradient of ``mean(z) @ gamma`` in ``theta``."""
        origin = np.zeros(self.size)
        origin[self.span] = self.scaling.center / self.scaling.scale
        return origin

    def log_average_scale(self, thetas: Array) -> Array:
        """Return ``mean(z) @ gamma`` for each vector."""
        return thetas @ self.origin

    @cached_property
    def n_features(self) -> int:
        return self.plain.n_features + len(self.scaling)

    def features(self, rows: Rows) -> Array:
        """Return the plain regression's features, then the standardised scale terms."""
        return np.vstack([self.plain.features(rows), self.scaling.apply(_scale_design(rows))])

    @np.errstate(all="ignore")
    def loadings(self, thetas: Array, anchor: Anchor, order: int = 0) -> Array:
        width, constant = len(self.whitening), self.whitening.constant
        plain = self.plain.n_features
        out = np.zeros((len(thetas), self.n_features + 1))
        out[:, :plain] = self.plain.loadings(thetas, anchor, order)
        out[:, width if constant is None else constant] -= anchor.shift[order]
        if self.offset_center is not None:
            out[:, plain - 1] *= np.exp(-self.log_average_scale(thetas))
        if order == 0:
            out[:, plain:-1] = -thetas[:, self.span]
        out[:, -1] = anchor.shift[order]
        return out

    def factors(self, loadings: Array, features: Array) -> tuple[Array, Array]:
        """Return the argument less its shift, and the inverse scale that is a factor of it."""
        plain = self.plain.n_features
        inverse_scale = np.exp(loadings[..., plain:-1] @ features[plain:])
        return (loadings[..., :plain] @ features[:plain]) * inverse_scale, inverse_scale

    def combine(self, loadings: Array, features: Array) -> Array:
        return self.factors(loadings, features)[0] + loadings[..., -1:]

    @np.errstate(all="ignore")
    def argument(self, thetas: Array, rows: Rows) -> Array:
        return self.combine(self.loadings(thetas, self.anchor(thetas)), self.features(rows))

    def tangents(self, loadings: Array, features: Array) -> tuple[Array, Array]:
        """Return the argument for one vector, and its derivatives in the loadings, ``(d, n)``."""
        plain, (scaled, inverse_scale) = self.plain.n_features, self.factors(loadings, features)
        out = np.ones((len(loadings), features.shape[1]))
        np.multiply(features[:plain], inverse_scale, out=out[:plain])
        np.multiply(features[plain:], scaled, out=out[plain:-1])
        return scaled + loadings[-1], out

    def chain(self, thetas: Array, anchor: Anchor) -> Array:
        """Return the derivatives of the loadings in ``theta``, ``(m, d, k)``."""
        width, plain = len(self.whitening), self.plain.n_features
        out = np.zeros((len(thetas), self.n_features + 1, self.size))
        out[:, range(width), range(width)] = anchor.unit[0, :, None]
        out[:, plain:-1, self.span] = -np.eye(len(self.scaling))
        if self.offset_center is not None:
            out[:, plain - 1] = -np.outer(self.loadings(thetas, anchor)[:, plain - 1], self.origin)
        if self.profiled is not None:
            out[:, :, self.profiled] = self.loadings(thetas, anchor, 1)
        return out

    def chain_curvature(self, theta: Array, anchor: Anchor, weights: Array) -> Array:
        """Return the Hessian in ``theta`` of ``weights @ loadings``."""
        width, offset = len(self.whitening), self.plain.n_features - 1
        out, mixed = np.zeros((self.size, self.size)), np.zeros(self.size)
        terms = [weights * self.loadings(theta[None], anchor, order)[0] for order in range(3)]
        if self.offset_center is not None:
            out += terms[0][offset] * np.outer(self.origin, self.origin)
            mixed -= terms[1][offset] * self.origin
        if (a := self.profiled) is not None:
            mixed[:width] = anchor.unit[1] * weights[:width]
            out[a] = out[:, a] = mixed
            out[a, a] = terms[2].sum()
        return out

    @np.errstate(all="ignore")
    def argument_jacobian(self, theta: Array, rows: Rows) -> tuple[Array, Array]:
        anchor = self.anchor(theta[None])
        z, tangents = self.tangents(self.loadings(theta[None], anchor)[0], self.features(rows))
        return z, tangents.T @ self.chain(theta[None], anchor)[0]

    @property
    def _offset_share(self) -> Array:
        """What centring the offset has taken from the coefficients."""
        return (self.offset_center or 0.0) * self.whitening.ones

    @np.errstate(all="ignore")
    def to_params(self, thetas: Array) -> Array:
        params, size = thetas.copy(), np.exp(self.log_average_scale(thetas))[:, None]
        relative = self._coefficients(thetas) + self._offset_share
        params[:, : self.span.start] = relative * size - self._offset_share
        params[:, self.span] /= self.scaling.scale
        return params

    @np.errstate(all="ignore")
    def from_params(self, params: Array) -> Array:
        thetas, width = params.copy(), self.span.start
        thetas[:, self.span] *= self.scaling.scale
        size = np.exp(self.log_average_scale(thetas))[:, None]
        thetas[:, :width] = (params[:, :width] + self._offset_share) / size - self._offset_share
        return super().from_params(thetas)

    @np.errstate(all="ignore")
    def jacobian(self, thetas: Array) -> Array:
        out, width = super().jacobian(thetas), self.span.start
        out[:, :width] += (self._coefficients(thetas) + self._offset_share)[..., None] * self.origin
        out[:, :width] *= np.exp(self.log_average_scale(thetas))[:, None, None]
        out[:, self.span] /= self.scaling.scale[:, None]
        return out

    def curvature(self, theta: Array, weights: Array) -> Array:
        width, origin = self.span.start, self.origin
        value = weights[:width] @ (self._coefficients(theta[None])[0] + self._offset_share)
        cross = np.outer(weights[:width] @ super().jacobian(theta[None])[0, :width], origin)
        total = super().curvature(theta, weights) + cross + cross.T
        return np.exp(self.log_average_scale(theta)) * (total + value * np.outer(origin, origin))

    def log_unit(self, thetas: Array) -> tuple[Array, Array]:
        value, gradient = super().log_unit(thetas)
        return value + self.log_average_scale(thetas), gradient + self.origin

    def logit_scale(self, thetas: Array) -> Array:
        """Return the coefficients of the logit that matches a row of average scale."""
        coefficients = super().logit_scale(thetas)
        if self.offset_center:
            excess = np.expm1(-self.log_average_scale(thetas)) / self.anchor(thetas).s[0]
            coefficients -= np.outer(excess, self._offset_share)
        return coefficients

    def log_scale(self, thetas: Array, rows: Rows) -> Array:
        """Return ``z @ gamma``, ``(m, n)``."""
        return (thetas[:, self.span] / self.scaling.scale) @ _scale_design(rows).T


def _plain_fields(regression: BinaryRegression) -> dict[str, Any]:
    return {field.name: getattr(regression, field.name) for field in fields(BinaryRegression)}


def _scale_design(rows: Rows) -> Array:
    if rows.exog_scale is None:
        raise ValueError("These rows have no scale design.")
    return rows.exog_scale


class HeteroskedasticLikelihood(BinaryLikelihood):
    """The likelihood of binomial rows under a `HeteroskedasticRegression`."""

    regression: HeteroskedasticRegression
    _kind = HeteroskedasticRegression

    @cached_property
    def plain(self) -> BinaryLikelihood:
        """The likelihood at a constant scale."""
        return BinaryLikelihood(self.regression.plain, self.rows, self.distinct_rows)

    @property
    def unimodal(self) -> bool:  # type: ignore[override]
        return False

    @np.errstate(all="ignore")
    def gradient(self, thetas: Array) -> tuple[Array, Array]:
        regression, baseline = self.regression, self.regression.family.baseline
        anchor, plain = regression.anchor(thetas), regression.plain.n_features
        loadings = regression.loadings(thetas, anchor)
        alpha = np.exp(regression.log_alpha(thetas))[:, None]
        total, by_log_alpha = np.full(len(thetas), self._constant), np.zeros(len(thetas))
        by_loading = np.zeros_like(loadings)
        for side, vectors, features, counts in self._filled(self._tiles(len(thetas))):
            scaled, inverse_scale = regression.factors(loadings[vectors], features)
            terms = side.terms(baseline, scaled + loadings[vectors, -1:], alpha[vectors], order=1)
            pull = terms.z * counts
            total[vectors] += terms.value @ counts
            if regression.profiled is not None:
                by_log_alpha[vectors] += terms.a @ counts
            by_loading[vectors, :plain] += (pull * inverse_scale) @ features[:plain].T
            by_loading[vectors, plain:-1] += (pull * scaled) @ features[plain:].T
            by_loading[vectors, -1] += terms.z @ counts
        gradient = (by_loading[:, None] @ regression.chain(thetas, anchor))[:, 0]
        if regression.profiled is not None:
            gradient[:, regression.profiled] += by_log_alpha
        return finite_gradients(total, gradient)

    @np.errstate(all="ignore")
    def derivatives(self, theta: Array) -> Derivatives:
        regression, baseline = self.regression, self.regression.family.baseline
        (alpha, anchor), plain = regression.shape_at(theta), regression.plain.n_features
        loadings = regression.loadings(theta[None], anchor)[0]
        size = len(loadings)

        value, by_log_alpha = self._constant, np.zeros(2)
        score, mixed, hessian = np.zeros(size), np.zeros(size), np.zeros((size, size))
        bend = np.zeros((len(regression.scaling), size))
        for side, _, features, counts in self._filled(self._tiles_of_one):
            z, tangents = regression.tangents(loadings, features)
            terms = side.terms(baseline, z, alpha)
            pull = terms.z * counts
            value += terms.value @ counts
            score += tangents @ pull
            hessian += (tangents * (terms.zz * counts)) @ tangents.T
            # A scale loading multiplies every other tangent but the shift's by its own feature.
            bend += (features[plain:] * pull) @ tangents.T
            if regression.profiled is not None:
                by_log_alpha += terms.a @ counts, terms.aa @ counts
                mixed += tangents @ (terms.za * counts)
        hessian[plain:-1, :-1] += bend[:, :-1]
        hessian[:plain, plain:-1] += bend[:, :plain].T

        chain = regression.chain(theta[None], anchor)[0]
        hessian = chain.T @ hessian @ chain + regression.chain_curvature(theta, anchor, score)
        score = score @ chain
        if (a := regression.profiled) is not None:
            score[a] += by_log_alpha[0]
            hessian[a] += mixed @ chain
            hessian[:, a] += mixed @ chain
            hessian[a, a] += by_log_alpha[1]
        valid = np.isfinite(value + hessian.sum())
        return Derivatives(float(value) if valid else -np.inf, score, hessian)

    def trimmed(self, theta: Array) -> Iterator[HeteroskedasticLikelihood]:
        """Yield versions that favour other scales, under which other rows are fitted sharply."""
        span = self.regression.span
        for term in np.argsort(-np.abs(theta[span]))[:_RESTART_TERMS]:
            for step in (-_RESTART_STEP, _RESTART_STEP):
                yield _Tethered(self, span.start + term, step)
        if not self.regression.family.baseline.log_concave:
            yield from super().trimmed(theta)


class _Tethered(HeteroskedasticLikelihood):
    """A likelihood less a quadratic penalty that draws one coordinate to a value."""

    def __init__(self, free: HeteroskedasticLikelihood, position: int, target: float) -> None:
        vars(self).update(vars(free))
        self._position, self._target = position, target
        self._stiffness = float(free.events.counts.sum() + free.nonevents.counts.sum())

    def _penalty(self, thetas: Array) -> tuple[Array, Array]:
        gap, slope = thetas[..., self._position] - self._target, np.zeros_like(thetas)
        slope[..., self._position] = self._stiffness * gap
        return self._stiffness * gap**2 / 2, slope

    def loglike(self, thetas: Array) -> Array:
        return super().loglike(thetas) - self._penalty(thetas)[0]

    def gradient(self, thetas: Array) -> tuple[Array, Array]:
        (values, gradients), (penalty, slope) = super().gradient(thetas), self._penalty(thetas)
        return values - penalty, gradients - slope

    def derivatives(self, theta: Array) -> Derivatives:
        (value, score, hessian), (penalty, slope) = super().derivatives(theta), self._penalty(theta)
        hessian[self._position, self._position] -= self._stiffness
        return Derivatives(value - float(penalty), score - slope, hessian)
