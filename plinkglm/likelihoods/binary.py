"""The binomial log likelihood of a power link, with its analytic derivatives.

The data are prepared once: repeated rows are merged, whitened, and split into two *sides*, the
trials whose probability is ``G**alpha`` and those whose probability is its complement. Each side
then needs one formula and no branch, and is evaluated in tiles that fit the cache. A reverse link
only swaps the sides.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from plinkglm.arrays import BLOCK, LONGEST_SUM, Array, Rows, blocks
from plinkglm.distributions import power
from plinkglm.distributions.baselines import Baseline, Logistic
from plinkglm.distributions.power import PowerFamily, Terms
from plinkglm.likelihoods.binary_regression import BinaryRegression
from plinkglm.likelihoods.cells import Cells
from plinkglm.likelihoods.outcomes import log_binomial_coefficient
from plinkglm.likelihoods.patterns import merge_binary_rows
from plinkglm.likelihoods.protocol import Derivatives, Likelihood, finite_gradients
from plinkglm.threads import add_shares, in_shares

#: A sketch keeps about this many trials of each outcome, and 100 more for each coefficient.
_SKETCH_SIZE = 4000
#: It always keeps this many of the highest leverage, and as many of the worst fitted.
_SKETCH_EXTREMES = 100


class Side(NamedTuple):
    """Some cells, with the functions that give their log probability, its sum and derivatives."""

    cells: Cells
    value: Callable[..., Array]
    total: Callable[..., Array]
    terms: Callable[..., Terms]


#: A side, some of a batch's vectors, and some of the side's cells.
Tile = tuple[Side, slice, slice]


def _mirrored(function: Callable[..., Array]) -> Callable[..., Array]:
    """At ``alpha = 1``, ``1 - G(z)`` is the mirror image's cdf at ``-z``, which is less work."""
    return lambda baseline, z, *others: function(baseline.mirror, -z, *others)


def _mirrored_terms(baseline: Baseline, z: Array, alpha: Array | float, order: int = 2) -> Terms:
    """Return `log_sf_terms` in the same way. Only the derivatives in ``z`` mean anything."""
    terms = power.log_cdf_terms(baseline.mirror, -z, alpha, order)
    np.negative(terms.z, out=terms.z)
    return terms


_CDF = power.log_cdf, power.sum_log_cdf
_MIRRORED = _mirrored(power.log_cdf), _mirrored(power.sum_log_cdf)
_POWER = (*_CDF, power.log_cdf_terms), (power.log_sf, power.sum_log_sf, power.log_sf_terms)
_PLAIN = (*_CDF, power.log_cdf_terms), (*_MIRRORED, _mirrored_terms)
_LOGIT = (*_CDF, partial(power.logit_terms, 1.0)), (*_MIRRORED, partial(power.logit_terms, -1.0))


class BinaryLikelihood(Likelihood):
    """The likelihood of binomial rows under a `BinaryRegression`."""

    regression: BinaryRegression
    _kind: type[BinaryRegression] = BinaryRegression

    def __init__(
        self, regression: BinaryRegression, rows: Rows, merged: Rows, held_share: float = 1.0
    ) -> None:
        self.regression, self.rows, self._merged = regression, rows, merged
        self.events, self.nonevents = (
            Cells.collect(regression, merged, counts, held_share if merged is rows else 1.0)
            for counts in merged.weighted_outcomes
        )
        self._constant = 0.0
        if rows.trials is not None:
            constants = log_binomial_coefficient(rows.trials, rows.response)
            self._constant = float(rows.weights @ constants)

    @classmethod
    def build(
        cls, family: PowerFamily, alpha: float | None, rows: Rows, held_share: float = 1.0
    ) -> Self:
        """Set up the coordinates and the likelihood. An ``alpha`` of None is a parameter.

        Beyond the ``held_share`` of them, unmerged rows are whitened again at each evaluation.
        """
        merged = merge_binary_rows(rows)
        return cls(cls._kind.for_rows(family, alpha, merged), rows, merged, held_share)

    def on(self, rows: Rows) -> Self:
        return type(self)(self.regression, rows, merge_binary_rows(rows))

    def under(self, **changes: Any) -> Self:
        """Return the likelihood with another link or anchor, sharing the prepared data."""
        return self._with(regression=replace(self.regression, **changes))

    def _with(self, **parts: Any) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), **parts)
        for derived in ("sides", "_tiles_of_one"):
            vars(other).pop(derived, None)
        return other

    def as_logit(self) -> Self:
        """Return the plain logit's likelihood, whose maximum is a good start for any link."""
        return self.under(family=PowerFamily(Logistic()), fixed_alpha=1.0)

    @property
    def distinct_rows(self) -> Rows:
        return self._merged

    @property
    def unimodal(self) -> bool:  # type: ignore[override]
        return self.regression.family.baseline.log_concave

    @cached_property
    def sides(self) -> tuple[Side, Side]:
        """The events and the non-events, each with its formula."""
        family = self.regression.family
        plain = _LOGIT if isinstance(family.baseline, Logistic) else _PLAIN
        event, nonevent = (plain if self.regression.fixed_alpha == 1 else _POWER)[
            :: int(family.sign)
        ]
        return Side(self.events, *event), Side(self.nonevents, *nonevent)

    def _tiles(self, n_vectors: int, size: int = BLOCK) -> Iterator[Tile]:
        """Cover every cell and vector with tiles of about ``size`` elements."""
        for side in self.sides:
            n_features, n_cells = len(side.cells.held), len(side.cells.counts)
            height = min(n_vectors, max(32, size // min(max(n_cells, 1), LONGEST_SUM)))
            width = min(size // max(height, 1), max(6 * BLOCK // n_features, 512))
            for run in blocks(n_cells, width):
                for vectors in blocks(n_vectors, height):
                    yield side, vectors, run

    @cached_property
    def _tiles_of_one(self) -> list[Tile]:
        return list(self._tiles(1))

    @staticmethod
    def _filled(tiles: Iterable[Tile]) -> Iterator[tuple[Side, slice, Array, Array]]:
        """Put the features and the counts of each tile's cells in their place."""
        known = None
        for side, vectors, run in tiles:
            if known != (id(side), run):
                known, features = (id(side), run), side.cells.features(run)
            yield side, vectors, features, side.cells.counts[run]

    def start(self) -> Array:
        return np.zeros(self.regression.size)

    def discriminant(self) -> Array:
        """Return the logit of linear discriminant analysis, which saves a climb its first steps."""
        width, constant = len(self.regression.whitening), self.regression.whitening.constant
        if constant is None:
            return np.zeros(width)
        # Whitened columns have a mean of 0 and a variance of 1, so one side tells all.
        rate, counts = self.regression.rate, self.events.counts
        total = sum(features[:width] @ counts[run] for run, features in self.events.by_runs())
        gap = total / (counts.sum() * (1 - rate))
        gap[constant] = 0.0
        theta = gap / max(1 - rate * (1 - rate) * gap.dot(gap), 0.2)
        theta[constant] = (rate - 0.5) * theta.dot(gap)
        # A rare column that holds many of the events makes it overshoot by hundreds of logits.
        trials = counts.sum() + self.nonevents.counts.sum()
        null = counts.sum() * math.log(rate) + (trials - counts.sum()) * math.log1p(-rate)
        return theta * (self.loglike(theta[None])[0] - self._constant > null)

    @property
    def longest_row(self) -> float:
        """A bound on a whitened row's length, since each column has a mean square of 1."""
        counts = np.concatenate([self.events.counts, self.nonevents.counts])
        return math.sqrt(len(self.regression.whitening) * counts.sum() / counts.min())

    def whitened_runs(self) -> Iterator[tuple[float, Array]]:
        """Yield the whitened design in runs of cells, with 1 for events and -1 for non-events."""
        for sign, cells in ((1.0, self.events), (-1.0, self.nonevents)):
            for _, features in cells.by_runs():
                yield sign, features[: len(self.regression.whitening)]

    def loglike(self, thetas: Array) -> Array:
        return self._loglike(thetas, np.dtype(np.float64))

    def single_loglike(self, thetas: Array) -> Array:
        return self._loglike(thetas, np.dtype(np.float32))

    @np.errstate(all="ignore")
    def _loglike(self, thetas: Array, dtype: np.dtype) -> Array:
        regression, baseline = self.regression, self.regression.family.baseline
        alpha = np.exp(regression.log_alpha(thetas))[:, None]
        # A line search along the profile holds alpha, and the anchor of one alpha is remembered.
        anchor = regression.anchor(thetas[:1] if (alpha == alpha[:1]).all() else thetas)
        cast = partial(np.asarray, dtype=dtype)
        loadings, alpha = cast(regression.loadings(thetas, anchor)), cast(alpha)

        def add_up(tiles: list[Tile]) -> Array:
            total = np.zeros(len(thetas))
            for side, vectors, features, counts in self._filled(tiles):
                z = regression.combine(loadings[vectors], cast(features))
                total[vectors] += side.total(baseline, z, alpha[vectors], cast(counts))
            return total

        # Values need fewer temporaries than derivatives, so larger tiles still fit the cache.
        tiles = self._tiles(len(thetas), 24 * BLOCK // dtype.itemsize)
        total = np.add(self._constant, sum(in_shares(add_up, tiles)))
        return np.where(np.isfinite(total), total, -np.inf)

    @np.errstate(all="ignore")
    def gradient(self, thetas: Array) -> tuple[Array, Array]:
        regression, baseline = self.regression, self.regression.family.baseline
        anchor, width = regression.anchor(thetas), len(regression.whitening)
        loadings = regression.loadings(thetas, anchor)
        alpha = np.exp(regression.log_alpha(thetas))[:, None]
        total = np.full(len(thetas), self._constant)
        by_loading, gradient = np.zeros_like(loadings), np.zeros_like(thetas)
        for side, vectors, features, counts in self._filled(self._tiles(len(thetas))):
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
        (alpha, anchor), width = regression.shape_at(theta), len(regression.whitening)
        loadings = regression.loadings(theta[None], anchor)[0]
        size, free = len(loadings), regression.fixed_alpha is None

        # First in the loadings, where z is linear, and in log alpha.
        def add_up(tiles: list[Tile]) -> tuple:
            value, by_alpha, by_alpha_twice = 0.0, 0.0, 0.0
            score, mixed, hessian = np.zeros(size), np.zeros(size), np.zeros((size, size))
            for side, _, features, counts in self._filled(tiles):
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

        sums = add_shares(add_up, self._tiles_of_one)
        value, score, hessian, mixed, by_alpha, by_alpha_twice = sums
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
    def _extremeness(self, theta: Array, side: Side) -> Array:
        """Return minus each cell's log probability, and its squared distance from the centre."""
        regression, (alpha, anchor) = self.regression, self.regression.shape_at(theta)
        loadings, baseline = regression.loadings(theta[None], anchor)[0], regression.family.baseline
        out = np.empty((2, len(side.cells.counts)))
        for run, features in side.cells.by_runs():
            out[0, run] = -side.value(baseline, regression.combine(loadings, features), alpha)
            out[1, run] = np.einsum("ij,ij->j", features, features)
        return out

    def sketch(self, theta: Array) -> Self | None:
        size = _SKETCH_SIZE + 100 * len(self.regression.whitening)
        if len(self.events.counts) + len(self.nonevents.counts) < 6 * size:
            return None
        rng = np.random.default_rng(0)
        events, nonevents = (
            _sample(side.cells, self._extremeness(theta, side), size, rng) for side in self.sides
        )
        return self._with(events=events, nonevents=nonevents)

    def trimmed(self, theta: Array) -> Iterator[Self]:
        split, sides = len(self.events.counts), self.sides
        counts = np.concatenate([side.cells.counts for side in sides])

        def keeping(cells: Cells, counts: Array) -> Cells:
            # Under thin tails an outlier's term can be infinite, and a count of 0 leaves it so.
            if not self.regression.family.baseline.log_concave:
                return cells._replace(counts=counts)
            return cells.some(np.flatnonzero(counts), counts[counts > 0])

        for badness in np.hstack([self._extremeness(theta, side) for side in sides]):
            for number in sorted({1, 3, 10, len(counts) // 100, len(counts) // 10}):
                if 0 < number <= len(counts) // 4:
                    kept = counts.copy()
                    kept[np.argpartition(badness, -number)[-number:]] = 0.0
                    if kept[:split].any() and kept[split:].any():  # One outcome fits no slope.
                        yield self._with(
                            events=keeping(self.events, kept[:split]),
                            nonevents=keeping(self.nonevents, kept[split:]),
                        )


def _sample(cells: Cells, extremeness: Array, size: int, rng: np.random.Generator) -> Cells:
    """Draw cells in proportion to their pull on the score, and weight them by the inverse."""
    count = len(cells.counts)
    is_certain = np.full(count, count <= size)
    for extreme in extremeness:
        rank = max(count - _SKETCH_EXTREMES - 1, 0)
        is_certain |= extreme > np.partition(extreme, rank)[rank]
    # In place, because these vectors set the peak of a fit's memory.
    chance, leverage = extremeness
    np.expm1(np.negative(chance, out=chance), out=chance)
    chance += 0.25 * chance.mean()
    chance *= np.sqrt(leverage, out=leverage)
    chance *= cells.counts
    chance *= size / chance.sum()
    chance[is_certain | (chance > 1)] = 1.0
    drawn = np.flatnonzero(rng.random(out=leverage) < chance)
    return cells.some(drawn, cells.counts[drawn] / chance[drawn])
