"""The binary regression ``P(event) = F(offset + x @ beta)`` in working coordinates.

``theta`` holds ``t``, one entry per column of the design, and then ``log alpha`` if it is free.
With ``w`` the whitened row (see `whitening`) and ``q`` and ``s`` from `anchor`,

    eta = offset - mean(offset) + q(alpha) + s(alpha) * (w @ t).

The baseline's argument ``z`` is therefore linear in a few *features* of a row: ``w``, a constant
and the centred offset. All that is nonlinear in ``theta`` lies in their *loadings*, which cost
nothing per row.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import special

from plinkglm.arrays import Array, Rows
from plinkglm.distributions.power import PowerFamily, log_cdf, log_cdf_terms, log_sf, log_sf_terms
from plinkglm.likelihoods.anchor import Anchor, anchor, anchor_at
from plinkglm.likelihoods.outcomes import BinomialOutcomes
from plinkglm.likelihoods.protocol import Block, Expansion, Regression
from plinkglm.likelihoods.whitening import Whitening


class _PowerOutcomes(BinomialOutcomes):
    """Computes each log probability when it is first needed: a prediction needs only one."""

    def __init__(self, rows: Rows, family: PowerFamily, z: Array, alpha: Array | float) -> None:
        self.rows, self._arguments = rows, (family.baseline, z, alpha)
        self._event, self._nonevent = (log_cdf, log_sf)[:: int(family.sign)]

    @cached_property
    @np.errstate(all="ignore")
    def log_event(self) -> Array:  # type: ignore[override]
        return self._event(*self._arguments)

    @cached_property
    @np.errstate(all="ignore")
    def log_nonevent(self) -> Array:  # type: ignore[override]
        return self._nonevent(*self._arguments)


@dataclass(frozen=True, eq=False)
class BinaryRegression(Regression):
    """A link, and what it takes from the training data to define the working coordinates."""

    family: PowerFamily
    #: None if alpha is a parameter.
    fixed_alpha: float | None
    whitening: Whitening
    #: ``(events + 1/2) / (trials + 1)``.
    rate: float
    #: What is subtracted from the offset; None if the model has no offset.
    offset_center: float | None
    #: False sets ``q = 0`` and ``s = 1``, which can represent any parameters that a user gives.
    anchored: bool = field(default=True, kw_only=True)

    @classmethod
    def for_rows(cls, family: PowerFamily, alpha: float | None, rows: Rows) -> BinaryRegression:
        """Set up the working coordinates from training rows, counting every trial."""
        weights = rows.weights
        trials = weights * rows.sizes
        whitening = Whitening.fit(rows.exog, trials)
        rate = float((weights @ rows.response + 0.5) / (trials.sum() + 1))
        center = None
        if rows.offset is not None:
            spans_constant = whitening.constant is not None
            center = float(np.average(rows.offset, weights=trials)) if spans_constant else 0.0
        return cls(family, alpha, whitening, rate, center)

    @cached_property
    def blocks(self) -> tuple[Block, ...]:  # type: ignore[override]
        width = len(self.whitening)
        coefficients = Block("coef", slice(0, width), self.whitening)
        if self.fixed_alpha is not None:
            return (coefficients,)
        return coefficients, Block("log_alpha", slice(width, width + 1))

    def unanchored(self) -> BinaryRegression:
        return replace(self, anchored=False)

    def log_alpha(self, thetas: Array) -> Array:
        """Return each vector's ``log alpha``, free or fixed."""
        if self.fixed_alpha is None:
            return thetas[:, self.profiled]
        return np.full(len(thetas), np.log(self.fixed_alpha))

    def shape_at(self, theta: Array) -> tuple[float, Anchor]:
        """Return the alpha of one vector, and its anchor."""
        if self.fixed_alpha is not None:
            return self.fixed_alpha, self._fixed
        return np.exp(self.log_alpha(theta[None]))[0], self.anchor(theta[None])

    def anchor(self, thetas: Array) -> Anchor:
        """Return the anchor at each vector's alpha, or a single one that serves them all."""
        return self.anchor_of(self.log_alpha(thetas)) if self.fixed_alpha is None else self._fixed

    @cached_property
    def _fixed(self) -> Anchor:
        return self.anchor_of(self.log_alpha(np.empty((1, 0))))

    def anchor_of(self, log_alpha: Array) -> Anchor:
        """Return the anchor at each value of ``log alpha``."""
        if not self.anchored:
            shift, stretch = self.family.standardization(np.exp(log_alpha))
            return Anchor(shift, stretch, shift, stretch)
        where = self.family, self.rate, self.whitening.constant is not None
        if len(log_alpha) == 1:
            return anchor_at(*where, float(log_alpha[0]))
        return anchor(*where, log_alpha)

    @cached_property
    def n_features(self) -> int:
        """The number of features of a row."""
        extra = (self.whitening.constant is None) + (self.offset_center is not None)
        return len(self.whitening) + extra

    def features(self, rows: Rows) -> Array:
        """Return the whitened design, then a constant if it has none, then any offset: (d, n)."""
        whitened, others = self.whitening.apply(rows.exog), self._other_features(rows)
        return np.vstack([whitened, *others]) if others else whitened

    def _other_features(self, rows: Rows) -> list[Array]:
        others = [np.ones(len(rows))] if self.whitening.constant is None else []
        if self.offset_center is not None:
            offset = np.zeros(len(rows)) if rows.offset is None else rows.offset
            others.append(offset - self.offset_center)
        return others

    def loadings(self, thetas: Array, anchor: Anchor, order: int = 0) -> Array:
        """Return the coefficients of the features in ``z``, ``(m, d)``.

        With ``order`` 1 or 2, return that derivative of them in ``log alpha``.
        """
        width, constant = len(self.whitening), self.whitening.constant
        out = np.zeros((len(thetas), self.n_features))
        out[:, :width] = anchor.unit[order, :, None] * thetas[:, :width]
        out[:, width if constant is None else constant] += anchor.location[order]
        if self.offset_center is not None:
            out[:, -1] = anchor.stretch[order]
        return out

    def combine(self, loadings: Array, features: Array) -> Array:
        """Return the baseline's argument, given one row of loadings or a batch."""
        return loadings @ features

    @np.errstate(all="ignore")
    def argument(self, thetas: Array, rows: Rows) -> Array:
        """Return the baseline's argument ``z``, ``(m, n)``."""
        loadings, width = self.loadings(thetas, self.anchor(thetas)), len(self.whitening)
        z = self.whitening.combine(loadings[:, :width], rows.exog)
        if others := self._other_features(rows):
            z += loadings[:, width:] @ np.array(others)
        return z

    def argument_jacobian(self, theta: Array, rows: Rows) -> tuple[Array, Array]:
        """Return ``z`` ``(n,)`` and its derivatives in ``theta`` ``(n, k)``."""
        anchor, features = self.anchor(theta[None]), self.features(rows)
        jacobian = np.zeros((self.size, len(rows)))
        width = len(self.whitening)
        np.multiply(features[:width], anchor.unit[0], out=jacobian[:width])
        if self.profiled is not None:
            jacobian[self.profiled] = self.loadings(theta[None], anchor, 1)[0] @ features
        return self.loadings(theta[None], anchor)[0] @ features, jacobian.T

    def linear(self, thetas: Array, rows: Rows) -> Array:
        anchor = self.anchor(thetas)
        return (self.argument(thetas, rows) - anchor.shift[0, :, None]) / anchor.stretch[0, :, None]

    def outcomes_at(self, z: Array, alpha: Array | float, rows: Rows) -> BinomialOutcomes:
        """Return the rows' distributions, given the baseline's argument."""
        return _PowerOutcomes(rows, self.family, z, alpha)

    @np.errstate(over="ignore")
    def outcomes(self, thetas: Array, rows: Rows, effects: Array | None = None) -> BinomialOutcomes:
        alpha = np.exp(self.log_alpha(thetas))[:, None]
        return self.outcomes_at(self.argument(thetas, rows), alpha, rows)

    @np.errstate(all="ignore")
    def expand_mean(self, theta: Array, rows: Rows) -> Expansion:
        z, jacobian = self.argument_jacobian(theta, rows)
        baseline, alpha = self.family.baseline, float(np.exp(self.log_alpha(theta[None])[0]))
        below = log_cdf_terms(baseline, z, alpha, order=1)
        above = log_sf_terms(baseline, z, alpha, order=1)
        sign, index = self.family.sign, self.profiled
        if index is not None and not baseline.log_concave:
            # Heavy tails make z exponential in 1 / alpha and far from normal, so use the log odds.
            jacobian *= sign * (below.z - above.z)[:, None]
            jacobian[:, index] += sign * (below.a - above.a)
            log_odds, variance = (
                sign * (below.value - above.value),
                np.exp(below.value + above.value),
            )
            return Expansion(log_odds, jacobian, special.expit, variance)
        if index is not None:
            # The step in z that moves the probability as far as a step in log alpha does.
            step = np.where(above.z < 0, above.a / above.z, below.a / below.z)
            jacobian[:, index] += np.where(np.isfinite(step), step, 0.0)
        density = np.where(below.value > -np.inf, sign * below.z * np.exp(below.value), 0.0)
        return Expansion(z, jacobian, lambda z: self.outcomes_at(z, alpha, rows).mean, density)

    @np.errstate(all="ignore")
    def _coefficients(self, thetas: Array, order: int = 0) -> Array:
        """Return ``beta``, or its derivative of that order in ``log alpha``, ``(m, p)``."""
        anchor = self.anchor(thetas)
        slopes = anchor.s[order, :, None] * thetas[:, : len(self.whitening)]
        level = anchor.q[order] - (self.offset_center or 0.0) * (order == 0)
        return slopes @ self.whitening.matrix.T + level[:, None] * self.whitening.ones

    def to_params(self, thetas: Array) -> Array:
        params = thetas.astype(float)
        params[:, : len(self.whitening)] = self._coefficients(thetas)
        return params

    @np.errstate(all="ignore")
    def from_params(self, params: Array) -> Array:
        anchor, width = self.anchor(params), len(self.whitening)
        whitened = self.whitening.whiten_coefficients(params[:, :width])
        if self.whitening.constant is not None:
            whitened[:, self.whitening.constant] -= anchor.q[0] - (self.offset_center or 0.0)
        return np.hstack([whitened / anchor.s[0, :, None], params[:, width:]])

    @np.errstate(all="ignore")
    def jacobian(self, thetas: Array) -> Array:
        width = len(self.whitening)
        out = np.eye(self.size)[None].repeat(len(thetas), axis=0)
        out[:, :width, :width] = self.anchor(thetas).s[0, :, None, None] * self.whitening.matrix
        if self.profiled is not None:
            out[:, :width, self.profiled] = self._coefficients(thetas, 1)
        return out

    def curvature(self, theta: Array, weights: Array) -> Array:
        out, width = np.zeros((self.size, self.size)), len(self.whitening)
        if (a := self.profiled) is not None:
            mixed = self.anchor(theta[None]).s[1] * (weights[:width] @ self.whitening.matrix)
            out[a, :width] = out[:width, a] = mixed
            out[a, a] = weights[:width] @ self._coefficients(theta[None], 2)[0]
        return out

    @np.errstate(all="ignore")
    def log_unit(self, thetas: Array) -> tuple[Array, Array]:
        s, gradient = self.anchor(thetas).s, np.zeros_like(thetas)
        if self.profiled is not None:
            gradient[:, self.profiled] = s[1] / s[0]
        return np.broadcast_to(np.log(s[0]), len(thetas)), gradient

    def logit_scale(self, thetas: Array) -> Array:
        """Return the coefficients of the logit that matches the link at the event rate."""
        level = special.logit(self.rate) - (self.offset_center or 0.0) / self.anchor(thetas).s[0]
        slopes = thetas[:, : len(self.whitening)] @ self.whitening.matrix.T
        return slopes + level[:, None] * self.whitening.ones
