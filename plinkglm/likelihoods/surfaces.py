"""A model's mean as a function of a few *indices*, each of which is linear in a row's features.

The indices are the linear predictor, the log scale, the variance of the random effects and
``log alpha``. All that is nonlinear in ``theta`` lies in the features' *loadings*, which cost
nothing per row. So the effects of all variables, and their derivatives in all parameters, follow
from one evaluation of the link at each row.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import interpolate

from plinkglm.arrays import Array, Rows
from plinkglm.distributions.power import log_cdf_terms, log_sf_terms
from plinkglm.likelihoods.binary_regression import BinaryRegression
from plinkglm.likelihoods.double.regression import DoubleRegression
from plinkglm.likelihoods.heteroskedastic import HeteroskedasticRegression
from plinkglm.likelihoods.mixed.average import average
from plinkglm.likelihoods.mixed.regression import MixedRegression
from plinkglm.likelihoods.protocol import Regression

#: Where one logit spans this many of the baseline's units, the baseline's own bend is a corner.
_CORNERED = 3.0
#: The logits to each side over which the curvature of such a curve is averaged.
_ROUNDING = 0.1


class Height(NamedTuple):
    """The mean or its log, with its derivatives in the indices, elementwise."""

    value: Array
    first: Sequence[Array]
    #: ``second[j][k]``, for each index ``j`` that a covariate can move. Empty unless asked for.
    second: Sequence[Sequence[Array]] = ()


class Route(NamedTuple):
    """The index that a design enters, and the map from its columns to that index's features."""

    index: int  # type: ignore[assignment]
    matrix: Array


class Surface(ABC):
    """The mean of a regression, or its log, over its indices."""

    #: By the design's name in `Rows`. The design of the random effects enters by the products of
    #: all pairs of its columns.
    routes: dict[str, Route]
    #: Turns random effects into those of a design whose origin has been moved.
    move: Array | None = None

    def __init__(self, regression: Any, log: bool) -> None:
        self.regression, self.log = regression, log

    @abstractmethod
    def features(self, rows: Rows) -> list[Array]:
        """Return each index's features, ``(d, n)``, or ``(d, 1)`` if no row differs."""

    @abstractmethod
    def loadings(self, thetas: Array) -> list[Array]:
        """Return each index's loadings, ``(m, d)``."""

    @abstractmethod
    def height(self, indices: Sequence[Array], curved: bool = False) -> Height:
        """Evaluate the surface; if ``curved``, with second derivatives."""

    def quick_height(self, indices: Sequence[Array]) -> Height:
        """Return `height` to five digits or more, which is all that random draws can use."""
        return self.height(indices)

    def has_corner(self, theta: Array) -> bool:
        """Say whether the second derivatives at one vector are averages, as `_rounding` says."""
        return False

    def _differenced(
        self, indices: Sequence[Array], moved: int, step: Array | float
    ) -> list[Array]:
        """Return the central differences of the first derivatives along one index."""
        behind, ahead = (
            self.height([u + side if j == moved else u for j, u in enumerate(indices)]).first
            for side in (-step, step)
        )
        return [_ratio(b - a, 2 * step) for a, b in zip(behind, ahead, strict=True)]


def surface_of(regression: Regression, log: bool) -> Surface:
    """Return the surface of a model's mean, or of its log."""
    if isinstance(regression, MixedRegression):
        return _Averaged(regression, log)
    if isinstance(regression, DoubleRegression):
        return _Continuous(regression, log)
    if isinstance(regression, HeteroskedasticRegression):
        return _Scaled(regression, log)
    return _Binary(regression, log)


_ONE = np.ones((1, 1))


def _rounding(regression: BinaryRegression, log_alpha: Array) -> float:
    """Return how far to each side of ``z`` to average the curvature, or 0 on a smooth curve.

    As alpha falls, a power logit becomes ``min(exp(eta), 1)``. A maximum tends to put a row on the
    corner, whose curvature alone would multiply the standard errors.
    """
    unit = abs(regression.anchor_of(log_alpha.ravel()[:1]).unit[0, 0])
    return _ROUNDING * unit * (unit > _CORNERED and regression.family.baseline.log_concave)


def _predictor_routes(matrix: Array, n_features: int) -> dict[str, Route]:
    """Route the design to the first features, and the offset to the last."""
    padded = np.zeros((len(matrix), n_features))
    padded[:, : len(matrix)] = matrix
    return {"exog": Route(0, padded), "offset": Route(0, np.eye(1, n_features, n_features - 1))}


class _Binary(Surface):
    """The indices are the baseline's argument and ``log alpha``."""

    regression: BinaryRegression

    def __init__(self, regression: Any, log: bool) -> None:
        super().__init__(regression, log)
        self.routes = _predictor_routes(regression.whitening.matrix, regression.n_features)

    def features(self, rows: Rows) -> list[Array]:
        return [self.regression.features(rows), _ONE]

    def loadings(self, thetas: Array) -> list[Array]:
        regression = self.regression
        predictor = regression.loadings(thetas, regression.anchor(thetas))
        return [predictor, regression.log_alpha(thetas)[:, None]]

    def has_corner(self, theta: Array) -> bool:
        return _rounding(self.regression, self.regression.log_alpha(theta[None])) > 0

    def height(self, indices: Sequence[Array], curved: bool = False) -> Height:
        (z, log_alpha), family = indices, self.regression.family
        if curved and (width := _rounding(self.regression, log_alpha)):
            return self.height(indices)._replace(second=[self._differenced(indices, 0, width)])
        event = log_sf_terms if family.reverse else log_cdf_terms
        terms = event(family.baseline, z, np.exp(log_alpha), order=1 + curved)
        if self.log:
            return Height(terms.value, [terms.z, terms.a], [[terms.zz, terms.za]] * curved)
        p = np.exp(terms.value)
        rates = [terms.z, terms.a]
        if curved:
            rates += [terms.zz + terms.z * terms.z, terms.za + terms.z * terms.a]
        slopes = [p * rate for rate in rates]
        if not p.all():
            for slope in slopes:  # The rates may have overflowed where p has underflowed.
                slope[p == 0] = 0.0
        return Height(p, slopes[:2], [slopes[2:]] * curved)


class _Scaled(Surface):
    """The argument is ``predictor * exp(-log scale) + shift``; ``log alpha`` comes last."""

    regression: HeteroskedasticRegression

    def __init__(self, regression: HeteroskedasticRegression, log: bool) -> None:
        super().__init__(regression, log)
        self.plain = _Binary(regression.plain, log)
        self.routes = self.plain.routes | {"exog_scale": Route(1, regression.scaling.matrix)}

    def features(self, rows: Rows) -> list[Array]:
        cut = self.regression.plain.n_features
        return [*np.split(self.regression.features(rows), [cut]), _ONE, _ONE]

    def loadings(self, thetas: Array) -> list[Array]:
        regression = self.regression
        loadings = regression.loadings(thetas, regression.anchor(thetas))
        parts = np.split(loadings, [regression.plain.n_features, -1], axis=1)
        return [*parts, regression.log_alpha(thetas)[:, None]]

    def has_corner(self, theta: Array) -> bool:
        return _rounding(self.regression, self.regression.log_alpha(theta[None])) > 0

    def height(self, indices: Sequence[Array], curved: bool = False) -> Height:
        predictor, minus_log_scale, shift, log_alpha = indices
        inverse_scale = np.exp(minus_log_scale)
        scaled = predictor * inverse_scale
        value, (by_z, by_alpha), bends = self.plain.height([scaled + shift, log_alpha], curved)
        first = [by_z * inverse_scale, by_z * scaled, by_z, by_alpha]
        if not curved:
            return Height(value, first)
        zz, za = bends[0]
        along = [zz * inverse_scale, zz * scaled + by_z, zz, za]
        second = [[bend * rate for bend in along] for rate in (inverse_scale, scaled)]
        second[1][0] = second[0][1]
        return Height(value, first, second)


class _Averaged(Surface):
    """The argument, the variance that the random effects add to it, and ``log alpha``."""

    regression: MixedRegression
    #: The quadrature's relative error, and the relative step that differences its results.
    _TOLERANCE, _STEP = 1e-10, 1e-4
    #: The points of a table that stands in for the quadrature, and how well half of them must
    #: predict the rest. All of them together do sixteen times better.
    _NODES, _MISFIT = 129, 1e-4

    def __init__(self, regression: MixedRegression, log: bool) -> None:
        super().__init__(regression, log)
        self.fixed = _Binary(regression.fixed, log)
        pairs = np.eye(regression.covariance.dimension**2)
        self.routes = self.fixed.routes | {"exog_re": Route(1, pairs)}

    def features(self, rows: Rows) -> list[Array]:
        return [self.regression.fixed.features(rows), np.asarray(rows.exog_re).T, _ONE]

    def loadings(self, thetas: Array) -> list[Array]:
        predictor, log_alpha = self.fixed.loadings(thetas)
        stretch = self.regression.anchor(thetas).stretch[0, :, None, None]
        root = stretch * self.regression.root(thetas)
        root = root if self.move is None else self.move @ root
        return [predictor, (root @ root.mT).reshape(len(thetas), -1), log_alpha]

    def height(self, indices: Sequence[Array], curved: bool = False) -> Height:
        z, variance, log_alpha = indices
        family, sd = self.regression.fixed.family, np.sqrt(np.maximum(variance, 0.0))
        alpha = np.repeat(np.exp(log_alpha), z.shape[1])
        sd = np.broadcast_to(sd, z.shape)
        below, above, slopes = average(
            family.baseline, z.ravel(), sd.ravel(), alpha, self._TOLERANCE, slopes=True
        )
        event, other = (above, below) if family.reverse else (below, above)
        slopes *= family.sign * np.exp(other if self.log else event + other)[:, None]
        by_z, by_sd, by_alpha = slopes.T.reshape(3, *z.shape)
        first = [by_z, _ratio(by_sd, 2 * sd), by_alpha]
        value = (event if self.log else np.exp(event)).reshape(z.shape)
        if not curved:
            return Height(value, first)
        # A small variance leaves a corner as sharp as it was.
        step = _rounding(self.regression.fixed, log_alpha) or self._STEP * np.sqrt(1 + z * z / 100)
        along_z = self._differenced(indices, 0, step)
        _, *along_variance = self._differenced(indices, 1, self._STEP * variance)
        return Height(value, first, [along_z, [along_z[1], *along_variance]])

    def quick_height(self, indices: Sequence[Array]) -> Height:
        """Where all rows have one variance, integrate on a grid of arguments and interpolate."""
        z, variance, log_alpha = indices
        if z.shape[1] < 3 * self._NODES or np.ptp(variance, axis=1).any():
            return self.height(indices)
        low, nodes = z.min(axis=1, keepdims=True), np.arange(self._NODES)
        step = (z.max(axis=1, keepdims=True) - low) / nodes[-1]
        value, first, _ = self.height([low + step * nodes, variance[:, :1], log_alpha])
        table = np.array([value, *first])
        if np.isfinite(table).all():
            half = interpolate.CubicSpline(nodes[::2], table[..., ::2], axis=2)
            misfit = np.abs(half(nodes) - table)[:2].max(axis=2)
            if (misfit <= self._MISFIT * np.abs(table[:2]).mean(axis=2)).all():
                value, *first = _interpolated(table, _ratio(z - low, step))
                return Height(value, first)
        return self.height(indices)


def _interpolated(table: Array, positions: Array) -> list[Array]:
    """Evaluate the splines through the rows of some tables, each row at its own positions."""
    cells = table.shape[2] - 1
    pieces = interpolate.CubicSpline(np.arange(cells + 1), table, axis=2).c
    cell = np.minimum(positions.astype(np.intp), cells - 1)
    within, flat = positions - cell, cell * len(cell) + np.arange(len(cell))[:, None]
    return [
        reduce(lambda total, term: total * within + term, (power.take(flat) for power in powers))
        for powers in np.moveaxis(pieces, 2, 0)
    ]


def _ratio(top: Array, bottom: Array | float) -> Array:
    """Divide, and give 0 for 0. A zero variance is stationary in theta, so its slope is moot."""
    return np.where(bottom > 0, top / bottom, 0.0)


class _Continuous(Surface):
    """The only index is the linear predictor of the mean."""

    regression: DoubleRegression

    def __init__(self, regression: DoubleRegression, log: bool) -> None:
        super().__init__(regression, log)
        matrix = regression.mean.unit * regression.mean.whitening.matrix
        self.routes = _predictor_routes(matrix, len(matrix) + 1)

    def features(self, rows: Rows) -> list[Array]:
        return [np.vstack([self.regression.mean.features(rows.exog), self.regression.base(rows)])]

    def loadings(self, thetas: Array) -> list[Array]:
        return [np.column_stack([self.regression.split(thetas)[0], np.ones(len(thetas))])]

    def height(self, indices: Sequence[Array], curved: bool = False) -> Height:
        (eta,), link = indices, self.regression.mean.link
        mean = link.inverse(eta)
        slope = link.slope(eta, mean) / (mean if self.log else np.ones_like(mean))
        second = [[slope * (link.bend(eta) - self.log * slope)]] if curved else []
        return Height(np.log(np.abs(mean)) if self.log else mean, [slope], second)
