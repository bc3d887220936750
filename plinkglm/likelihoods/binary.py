"""The binomial log likelihood of a power link, with its analytic derivatives.

The data are prepared once: repeated rows are merged, whitened, and split into two *sides*, the
trials whose probability is ``G**alpha`` and those whose probability is its complement. Each side
then needs one formula and no branch, and is evaluated in tiles that fit the cache. A reverse link
only swaps the sides.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from plinkglm.arrays import BLOCK, Array, Rows, blocks
from plinkglm.distributions import power
from plinkglm.distributions.baselines import Logistic
from plinkglm.distributions.power import PowerFamily, Terms
from plinkglm.likelihoods.binary_regression import BinaryRegression
from plinkglm.likelihoods.outcomes import log_binomial_coefficient
from plinkglm.likelihoods.patterns import merge_binary_rows
from plinkglm.likelihoods.protocol import Derivatives, Likelihood, finite_gradients
from plinkglm.likelihoods.whitening import row_blocks
from plinkglm.threads import add_shares, in_shares

#: A sketch keeps about this many trials of each outcome, and 100 more for each coefficient.
_SKETCH_SIZE = 4000
#: It always keeps this many of the highest leverage, and as many of the worst fitted.
_SKETCH_EXTREMES = 100


class Cells(NamedTuple):
    """The trials with one outcome: features ``(d, n)``, and how many trials share each column."""

    features: Array
    counts: Array

    def reweighted(self, counts: Array, drop: bool) -> Cells:
        """Return the cells with other counts. To ``drop`` the empty ones takes a copy."""
        if not drop:
            return Cells(self.features, counts)
        kept = np.flatnonzero(counts > 0)
        return Cells(self.features.take(kept, axis=1), counts[kept])

    @property
    def leverage(self) -> Array:
        """The squared distance from the centre of the whitened design."""
        return np.einsum("ij,ij->j", self.features, self.features)


class Side(NamedTuple):
    """Some cells, with the functions that give their log probability, its sum and derivatives."""

    cells: Cells
    value: Callable[..., Array]
    total: Callable[..., Array]
    terms: Callable[..., Terms]


#: A side, some of a batch's vectors, and the features and counts of some of the side's cells.
Tile = tuple[Side, slice, Array, Array]

_POWER = (
    (power.log_cdf, power.sum_log_cdf, power.log_cdf_terms),
    (power.log_sf, power.sum_log_sf, power.log_sf_terms),
)
_LOGIT = (
    (power.log_cdf, power.sum_log_cdf, partial(power.logit_terms, 1.0)),
    (power.log_sf, power.sum_log_sf, partial(power.logit_terms, -1.0)),
)


class BinaryLikelihood(Likelihood):
    """The likelihood of binomial rows under a `BinaryRegression`."""

    regression: BinaryRegression

    def __init__(self, regression: BinaryRegression, rows: Rows, merged: Rows) -> None:
        self.regression, self.rows, self._merged = regression, rows, merged
        self.events, self.nonevents = map(self._collect, merged.weighted_outcomes)
        self._constant = 0.0
        if rows.trials is not None:
            constants = log_binomial_coefficient(rows.trials, rows.response)
            self._constant = float(rows.weights @ constants)

    @classmethod
    def build(cls, family: PowerFamily, alpha: float | None, rows: Rows) -> Self:
        """Set up the coordinates and the likelihood. An ``alpha`` of None is a parameter."""
        merged = merge_binary_rows(rows)
        return cls(BinaryRegression.for_rows(family, alpha, merged), rows, merged)

    def on(self, rows: Rows) -> Self:
        return type(self)(self.regression, rows, merge_binary_rows(rows))

    def under(self, **changes: Any) -> Self:
        """Return the likelihood with another link or anchor, sharing the prepared data."""
        other = copy.copy(self)
        other.regression = replace(self.regression, **changes)
        return other

    def as_logit(self) -> Self:
        """Return the plain logit's likelihood, whose maximum is a good start for any link."""
        return self.under(family=PowerFamily(Logistic()), fixed_alpha=1.0)

    def _collect(self, counts: Array) -> Cells:
        present = np.flatnonzero(counts > 0)
        features = np.empty((self.regression.n_features, len(present)))

        def fill(runs: list[slice]) -> None:
            for run in runs:
                features[:, run] = self.regression.features(self._merged.take(present[run]))

        in_shares(fill, row_blocks(features.T))
        return Cells(features, counts[present])

    @property
    def distinct_rows(self) -> Rows:
        return self._merged

    @property
    def unimodal(self) -> bool:  # type: ignore[override]
        return self.regression.family.baseline.log_concave

    @property
    def sides(self) -> tuple[Side, Side]:
        """The events and the non-events, each with its formula."""
        family = self.regression.family
        is_logit = self.regression.fixed_alpha == 1 and isinstance(family.baseline, Logistic)
        event, nonevent = (_LOGIT if is_logit else _POWER)[:: int(family.sign)]
        return Side(self.events, *event), Side(self.nonevents, *nonevent)

    def _tiles(self, n_vectors: int, size: int = BLOCK) -> Iterator[Tile]:
        """Cover every cell and vector with tiles of about ``size`` elements."""
        for side in self.sides:
            features, counts = side.cells
            if 0 < n_vectors * features.size <= BLOCK:
                yield side, slice(None), features, counts
                continue
            height = min(n_vectors, max(32, size // max(len(counts), 1)))
            width = min(size // max(height, 1), max(6 * BLOCK // len(features), 512))
            for cells in blocks(len(counts), width):
                for vectors in blocks(n_vectors, height):
                    yield side, vectors, features[:, cells], counts[cells]

    def start(self) -> Array:
        return np.zeros(self.regression.size)

    @np.errstate(all="ignore")
    def loglike(self, thetas: Array) -> Array:
        regression, baseline = self.regression, self.regression.family.baseline
        alpha = np.exp(regression.log_alpha(thetas))[:, None]
        # A line search along the profile holds alpha, and the anchor of one alpha is remembered.
        anchor = regression.anchor(thetas[:1] if (alpha == alpha[:1]).all() else thetas)
        loadings = regression.loadings(thetas, anchor)

        def add_up(tiles: list[Tile]) -> Array:
            total = np.zeros(len(thetas))
            for side, vectors, features, counts in tiles:
                z = regression.combine(loadings[vectors], features)
                total[vectors] += side.total(baseline, z, alpha[vectors], counts)
            return total

        # Values need fewer temporaries than derivatives, so larger tiles still fit the cache.
        total = np.add(self._constant, sum(in_shares(add_up, self._tiles(len(thetas), 3 * BLOCK))))
        return np.where(np.isfinite(total), total, -np.inf)

    @np.errstate(all="ignore")
    def gradient(self, thetas: Array) -> tuple[Array, Array]:
        regression, baseline = self.regression, self.regression.family.baseline
        anchor, width = regression.anchor(thetas), len(regression.whitening)
        loadings = regression.loadings(thetas, anchor)
        alpha = np.exp(regression.log_alpha(thetas))[:, None]
        total = np.full(len(thetas), self._constant)
        by_loading, gradient = np.zeros_like(loadings), np.zeros_like(thetas)
        for side, vectors, features, counts in self._tiles(len(thetas)):
            terms = side.terms(baseline, loadings[vectors] @ features, alpha[vectors], order=1)
            total[vectors] += terms.value @ counts
            by_loading[vectors] += (terms.z * counts) @ features.T
            if regression.fixed_alpha is None:
                gradient[vectors, -1] += terms.a @ counts
        gradient[:, :width] = anchor.unit[0, :, None] * by_loading[:, :width]
        if regression.fixed_alpha is None:
            gradient[:, -1] += (by_loading * regression.loadings(thetas, anchor, 1)).sum(axis=1)
        return finite_gradients(total, gradient)

    @np.errstate(all="ignore")
    def derivatives(self, theta: Array) -> Derivatives:
        regression, baseline = self.regression, self.regression.family.baseline
        anchor, width = regression.anchor(theta[None]), len(regression.whitening)
        loadings = regression.loadings(theta[None], anchor)[0]
        alpha, free = np.exp(regression.log_alpha(theta[None])[0]), regression.fixed_alpha is None
        size = len(loadings)

        # First in the loadings, where z is linear, and in log alpha.
        def add_up(tiles: list[Tile]) -> tuple:
            value, by_alpha, by_alpha_twice = 0.0, 0.0, 0.0
            score, mixed, hessian = np.zeros(size), np.zeros(size), np.zeros((size, size))
            for side, _, features, counts in tiles:
                terms = side.terms(baseline, loadings @ features, alpha)
                value += terms.value.dot(counts)
                score += features @ (terms.z * counts)
                if baseline.log_concave:  # A symmetric product takes half of the arithmetic.
                    scaled = features * np.sqrt(np.abs(terms.zz * counts))
                    hessian -= scaled.dot(scaled.T)
                else:
                    hessian += (features * (terms.zz * counts)) @ features.T
                if free:
                    by_alpha += terms.a.dot(counts)
                    by_alpha_twice += terms.aa.dot(counts)
                    mixed += features @ (terms.za * counts)
            return value, score, hessian, mixed, by_alpha, by_alpha_twice

        value, score, hessian, mixed, by_alpha, by_alpha_twice = add_shares(add_up, self._tiles(1))
        value += self._constant

        unit = anchor.unit[0, 0]
        if free:
            first, second = (regression.loadings(theta[None], anchor, k)[0] for k in (1, 2))
            pull, out = hessian.dot(first) + mixed, np.empty((width + 1, width + 1))
            out[:-1, :-1] = unit * unit * hessian[:width, :width]
            out[-1, :-1] = out[:-1, -1] = (unit * pull + anchor.unit[1, 0] * score)[:width]
            out[-1, -1] = first.dot(pull + mixed) + second.dot(score) + by_alpha_twice
            score = np.concatenate([unit * score[:width], [first.dot(score) + by_alpha]])
        else:
            score, out = unit * score[:width], unit * unit * hessian[:width, :width]
        return Derivatives(
            float(value) if math.isfinite(value + out.sum()) else -np.inf, score, out
        )

    def score_obs(self, theta: Array) -> Array:
        scores = np.empty((len(self.rows), len(theta)))
        for block in blocks(len(scores), BLOCK // 4):
            scores[block] = self._row_scores(theta, self.rows.take(block))
        return scores

    @np.errstate(all="ignore")
    def _row_scores(self, theta: Array, rows: Rows) -> Array:
        regression = self.regression
        z, scores = regression.argument_jacobian(theta, rows)
        alpha = np.exp(regression.log_alpha(theta[None])[0])
        by_z, by_log_alpha = np.zeros((2, len(rows)))
        for side, counts in zip(self.sides, rows.weighted_outcomes, strict=True):
            present = np.flatnonzero(counts)
            terms = side.terms(regression.family.baseline, z[present], alpha, order=1)
            by_z[present] += counts[present] * terms.z
            if regression.profiled is not None:
                by_log_alpha[present] += counts[present] * terms.a
        scores *= by_z[:, None]
        if regression.profiled is not None:
            scores[:, regression.profiled] += by_log_alpha
        return scores

    @np.errstate(all="ignore")
    def _misfit(self, theta: Array) -> list[Array]:
        """Return minus the log probability of each cell, side by side."""
        regression = self.regression
        loadings = regression.loadings(theta[None], regression.anchor(theta[None]))[0]
        alpha, baseline = np.exp(regression.log_alpha(theta[None])[0]), regression.family.baseline
        return [
            -side.value(baseline, regression.combine(loadings, side.cells.features), alpha)
            for side in self.sides
        ]

    def _reweighted(self, events: Array, nonevents: Array, drop: bool) -> Self:
        other = copy.copy(self)
        other.events = self.events.reweighted(events, drop)
        other.nonevents = self.nonevents.reweighted(nonevents, drop)
        return other

    def sketch(self, theta: Array) -> Self | None:
        size = _SKETCH_SIZE + 100 * len(self.regression.whitening)
        if len(self.events.counts) + len(self.nonevents.counts) < 6 * size:
            return None
        rng, counts = np.random.default_rng(0), []
        for cells, misfit in zip((self.events, self.nonevents), self._misfit(theta), strict=True):
            # Sample in proportion to a cell's pull on the score, and weight by the inverse.
            residual, leverage = -np.expm1(-misfit), cells.leverage
            pull = cells.counts * (residual + 0.25 * residual.mean()) * np.sqrt(leverage)
            chance = np.minimum(size * pull / pull.sum(), 1.0)
            for extreme in (misfit, leverage):
                rank = max(len(extreme) - _SKETCH_EXTREMES - 1, 0)
                chance[extreme > np.partition(extreme, rank)[rank]] = 1.0
            if len(chance) <= size:
                chance[:] = 1.0
            drawn = np.flatnonzero(rng.random(len(chance)) < chance)
            counts.append(np.zeros(len(chance)))
            counts[-1][drawn] = cells.counts[drawn] / chance[drawn]
        return self._reweighted(counts[0], counts[1], drop=True)

    def trimmed(self, theta: Array) -> Iterator[Self]:
        counts = np.concatenate([self.events.counts, self.nonevents.counts])
        leverage = np.concatenate([self.events.leverage, self.nonevents.leverage])
        misfit = np.concatenate(self._misfit(theta))
        # Under thin tails an outlier's term can be infinite, which a count of 0 does not cancel.
        drop = self.regression.family.baseline.log_concave
        for badness in (misfit, leverage):
            for number in sorted({1, 3, 10, len(counts) // 100, len(counts) // 10}):
                if 0 < number <= len(counts) // 4:
                    kept = counts.copy()
                    kept[np.argpartition(badness, -number)[-number:]] = 0.0
                    events, nonevents = np.split(kept, [len(self.events.counts)])
                    yield self._reweighted(events, nonevents, drop)
