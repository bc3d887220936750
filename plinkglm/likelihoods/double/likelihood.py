"""The log likelihood of a double GLM, with its analytic derivatives."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import optimize

from plinkglm.arrays import BLOCK, LONGEST_SUM, Array, Rows, blocks
from plinkglm.exceptions import IdentificationError
from plinkglm.likelihoods.double.links import Values
from plinkglm.likelihoods.double.regression import DoubleRegression, Submodel, dispersion_design
from plinkglm.likelihoods.patterns import pattern_keys
from plinkglm.likelihoods.protocol import Derivatives, Likelihood, finite_gradients

_ALL = slice(None)


class Terms(NamedTuple):
    """Each row's log density, less its constant, and derivatives in the two predictors.

    ``m`` stands for the mean's predictor and ``d`` for the dispersion's. The second derivatives
    are 0 unless they were asked for.
    """

    value: Array
    m: Values
    d: Values
    mm: Values = 0.0
    md: Values = 0.0
    dd: Values = 0.0
    #: The expectations of ``-mm`` and ``-dd``. That of ``md`` is zero.
    mean_information: Values = 0.0
    dispersion_information: Values = 0.0


class DoubleLikelihood(Likelihood):
    """The likelihood of continuous rows under a `DoubleRegression`."""

    regression: DoubleRegression

    def __init__(self, regression: DoubleRegression, rows: Rows) -> None:
        self.regression, self.rows, self.weights = regression, rows, rows.weights
        #: The derivatives of the two predictors in their coordinates, ``(p, n)`` and ``(q, n)``.
        self.x = regression.mean.features(rows.exog)
        self.z = regression.dispersion.features(dispersion_design(rows))
        self._y, self._base = rows.response, regression.base(rows)
        prior = np.ones(len(rows)) if rows.var_weights is None else rows.var_weights
        self._log_prior = np.log(prior)
        #: The weights of the first rows' normalizers, which may stand for those of all the rows.
        self._shares = self.weights
        self._constant = float(self.weights @ regression.family.log_base(rows.response))

    def on(self, rows: Rows) -> Self:
        return type(self)(self.regression, rows)

    def start(self) -> Array:
        regression = self.regression
        mean, dispersion = regression.mean, regression.dispersion
        level = np.full(len(self.rows), dispersion.center)
        return np.concatenate(
            [
                _valid_start(mean, self.x, self._base, "mean"),
                _valid_start(dispersion, self.z, level, "dispersion"),
            ]
        )

    def predictors(self, thetas: Array, rows: slice = _ALL) -> tuple[Array, Array]:
        """Return the two linear predictors of a run of rows, for one vector or a batch."""
        first, second = self.regression.split(thetas)
        eta, lam = first @ self.x[:, rows], second @ self.z[:, rows]
        eta += self._base[rows]
        lam += self.regression.dispersion.center
        return eta, lam

    def _misfit(self, eta: Array, lam: Array, rows: slice) -> tuple[Array, Array, Array, Array]:
        """Return the mean, the log precision, the precision, and that times half the deviance."""
        g, h = self.regression.mean.link, self.regression.dispersion.link
        mean, log_precision = g.inverse(eta), self._log_prior[rows] - h.log_inverse(lam)
        precision = np.exp(log_precision)
        misfit = self.regression.family.half_deviance(self._y[rows], mean)
        misfit *= precision
        return mean, log_precision, precision, misfit

    @np.errstate(all="ignore")
    def terms(self, thetas: Array, order: int, rows: slice = _ALL) -> Terms:
        """Return the unweighted terms of a run of rows, with derivatives of ``order`` 1 or 2."""
        family, y = self.regression.family, self._y[rows]
        g, h = self.regression.mean.link, self.regression.dispersion.link
        eta, lam = self.predictors(thetas, rows)
        mean, log_precision, precision, misfit = self._misfit(eta, lam, rows)
        normalizer = family.normalizer(log_precision, precision, order)
        value = normalizer[0] - misfit

        slope, rate = g.slope(eta, mean), h.log_slope(lam)
        gain = precision * slope / family.variance(mean)
        m, d = gain * (y - mean), (misfit - normalizer[1]) * rate
        if order == 1:
            return Terms(value, m, d)

        information = gain * slope
        mm = m * (g.bend(eta) - slope * family.variance_rate(mean)) - information
        dd = (normalizer[2] - misfit) * rate**2 + d * (h.bend(lam) - rate)
        expected = (normalizer[1] - normalizer[2]) * rate**2
        return Terms(value, m, d, mm, -rate * m, dd, information, expected)

    def _tiles(self, n_vectors: int) -> Iterator[tuple[slice, slice]]:
        """Yield runs of vectors and of rows."""
        size = 8 * BLOCK // self.x.itemsize
        height = min(n_vectors, max(16, size // min(len(self.rows), LONGEST_SUM)))
        for rows in blocks(len(self.rows), size // max(height, 1)):
            for vectors in blocks(n_vectors, height):
                yield vectors, rows

    @np.errstate(all="ignore")
    def loglike(self, thetas: Array) -> Array:
        family, total = self.regression.family, np.full(len(thetas), self._constant)
        for vectors, rows in self._tiles(len(thetas)):
            _, *precisions, misfit = self._misfit(*self.predictors(thetas[vectors], rows), rows)
            total[vectors] -= misfit @ self.weights[rows]
            if count := len(shares := self._shares[rows]):
                log_precision, precision = (each[:, :count] for each in precisions)
                total[vectors] += family.normalizer(log_precision, precision)[0] @ shares
        return np.where(np.isfinite(total), total, -np.inf)

    @np.errstate(over="ignore")
    def single_loglike(self, thetas: Array) -> Array | None:
        # Close to the edge of its range a predictor has lost its digits, at a few vectors only.
        if self.regression.mean.link.side or self.regression.dispersion.link.side:
            return None
        return self._single.loglike(thetas.astype(np.float32))

    @cached_property
    def _single(self) -> Self:
        """A copy for `loglike` in single precision.

        The normalizer is half of a gamma's work, and rows with one dispersion share it. So one row
        of each dispersion comes first.
        """
        keys = pattern_keys(Rows(dispersion_design(self.rows), offset=self._log_prior))
        _, firsts, kind = np.unique(keys, return_index=True, return_inverse=True)
        order = np.concatenate([firsts, np.delete(np.arange(len(keys)), firsts)])
        single = copy.copy(self)
        for name in ("x", "z", "weights", "_y", "_base", "_log_prior"):
            setattr(single, name, getattr(self, name).astype(np.float32).take(order, axis=-1))
        single._shares = np.bincount(kind, self.weights).astype(np.float32)
        return single

    @np.errstate(all="ignore")
    def gradient(self, thetas: Array) -> tuple[Array, Array]:
        total, gradient = np.full(len(thetas), self._constant), np.zeros_like(thetas)
        by_mean, by_dispersion = self.regression.split(gradient)
        for vectors, rows in self._tiles(len(thetas)):
            terms, weights = self.terms(thetas[vectors], 1, rows), self.weights[rows]
            total[vectors] += terms.value @ weights
            by_mean[vectors] += terms.m @ (self.x[:, rows] * weights).T
            by_dispersion[vectors] += terms.d @ (self.z[:, rows] * weights).T
        return finite_gradients(total, gradient)

    @np.errstate(all="ignore")
    def batch_derivatives(self, thetas: Array) -> tuple[Array, Array, Array]:
        """Return the log likelihood, the gradient and the Hessian of each vector."""
        first, second = (block.span for block in self.regression.blocks)
        values, scores = np.full(len(thetas), self._constant), np.zeros_like(thetas)
        hessians = np.zeros((*thetas.shape, thetas.shape[1]))
        for vectors, rows in self._tiles(len(thetas)):
            terms, weights = self.terms(thetas[vectors, None], 2, rows), self.weights[rows]
            x, z = self.x[:, rows], self.z[:, rows]
            values[vectors] += terms.value[:, 0] @ weights
            scores[vectors, first] += (weights * terms.m)[:, 0] @ x.T
            scores[vectors, second] += (weights * terms.d)[:, 0] @ z.T
            hessians[vectors, first, first] += (x * (weights * terms.mm)) @ x.T
            hessians[vectors, second, first] += (z * (weights * terms.md)) @ x.T
            hessians[vectors, second, second] += (z * (weights * terms.dd)) @ z.T
        hessians[:, first, second] = hessians[:, second, first].mT
        valid = np.isfinite(values + hessians.sum(axis=(1, 2)))
        return np.where(valid, values, -np.inf), scores, hessians

    def derivatives(self, theta: Array) -> Derivatives:
        values, scores, hessians = self.batch_derivatives(theta[None])
        return Derivatives(float(values[0]), scores[0], hessians[0])

    def score_obs(self, theta: Array) -> Array:
        terms = self.terms(theta, 1)
        return np.vstack([self.x * (self.weights * terms.m), self.z * (self.weights * terms.d)]).T


def _valid_start(submodel: Submodel, features: Array, base: Array, name: str) -> Array:
    """Return coordinates close to the fit without covariates, with every predictor in range."""
    start, side = np.zeros(len(features)), submodel.link.side
    if submodel.whitening.constant is None and len(features):
        start = np.linalg.lstsq(features.T, np.full(len(base), submodel.level), rcond=None)[0]
    if not side or (side * (base + start @ features) > 0).all():
        return start
    # Make the smallest distance from the edge as large as it can be, up to the level.
    size = abs(submodel.level) or submodel.unit
    solution = optimize.linprog(
        np.append(np.zeros(len(start)), -1.0),
        A_ub=np.column_stack([-side * features.T / size, np.ones(len(base))]),
        b_ub=side * base / size,
        bounds=[(None, None)] * len(start) + [(None, 1.0)],
    )
    if not solution.success or solution.x[-1] <= 1e-9:
        raise IdentificationError(
            f"No coefficients give every row a valid {name} under the link "
            f"{submodel.link.describe(name)}. Add an intercept to that submodel, or use a log link."
        )
    return solution.x[:-1]
