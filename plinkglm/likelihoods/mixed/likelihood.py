"""The likelihood of a mixed model, with the random effects integrated out.

It keeps no state between calls. Every evaluation chooses its own nodes and checks their error, so
the accuracy holds wherever an optimiser or a sampler goes.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Self, TypeVar

import numpy as np

from plinkglm.arrays import Array, Rows, blocks
from plinkglm.distributions.baselines import Laplace
from plinkglm.likelihoods.mixed.conditional import Vectors
from plinkglm.likelihoods.mixed.draws import DRAW_TOLERANCE, draw_each
from plinkglm.likelihoods.mixed.groups import Groups
from plinkglm.likelihoods.mixed.integrands import TILE, Integrands, runs
from plinkglm.likelihoods.mixed.quadrature import (
    Patch,
    Tolerance,
    even_shifts,
    grid_moments,
    integrate,
)
from plinkglm.likelihoods.mixed.regression import MixedRegression, random_parts
from plinkglm.likelihoods.mixed.scores import Curvatures, Scores
from plinkglm.likelihoods.mixed.shared import SharedLattice
from plinkglm.likelihoods.outcomes import log_binomial_coefficient
from plinkglm.likelihoods.patterns import merge_binary_rows
from plinkglm.likelihoods.protocol import Derivatives, Likelihood, finite_gradients
from plinkglm.threads import blas_threads_for, in_shares

Part = TypeVar("Part")

#: An error in the total log likelihood that neither a search nor a posterior notices.
ROUGH_TOLERANCE = 0.05
#: Errors with random signs are counted at this many of their standard deviations.
_DEVIATIONS = 2.5
#: A smaller batch is a line search, whose values must come from the rule of the derivatives.
_FEWEST_TO_SHARE = 8
#: The most vectors times groups to work on at once.
_RUN = 32 * TILE
#: Threads share the groups in runs of this many cells.
_SHARED_CELLS = 1000
#: A sketch keeps about this many cells, but no fewer groups than this.
_SKETCH_CELLS, _SKETCH_GROUPS = 6000, 100


class MixedLikelihood(Likelihood):
    """The marginal likelihood of grouped binomial rows, to within ``tolerance`` in its log."""

    regression: MixedRegression

    def __init__(self, regression: MixedRegression, rows: Rows, tolerance: float) -> None:
        self.regression, self.rows, self.tolerance = regression, rows, tolerance
        self.groups, self._kind = Groups.collect(regression, rows)
        self._constants: Array = np.zeros(regression.n_groups)
        if rows.trials is not None:
            constants = rows.weights * log_binomial_coefficient(rows.trials, rows.response)
            self._constants = np.bincount(random_parts(rows)[1], constants, regression.n_groups)

    def on(self, rows: Rows) -> Self:
        return type(self)(self.regression, rows, self.tolerance)

    def changed(self, **attributes: object) -> Self:
        """Return a copy with another ``tolerance``, other ``groups`` or another anchor."""
        other = copy.copy(self)
        vars(other).pop("_shared", None)
        vars(other).update(attributes)
        return other

    def unanchored(self) -> Self:
        """Return the likelihood in coordinates that can represent any parameters."""
        return self.changed(regression=self.regression.unanchored())

    @property
    def unimodal(self) -> bool:  # type: ignore[override]
        return self.regression.fixed.family.baseline.log_concave

    @property
    def resolution(self) -> float:  # type: ignore[override]
        return 0.3 * self.tolerance

    @cached_property
    def distinct_rows(self) -> Rows:
        return merge_binary_rows(self.rows)

    @cached_property
    def _shared(self) -> SharedLattice:
        return SharedLattice(self.groups, self.regression.fixed.family.baseline, self.tolerance)

    def start(self) -> Array:
        theta, q = np.zeros(self.regression.size), self.regression.covariance.dimension
        theta[self.regression.span][:q] = 1 / q
        return theta

    def _coefficients(self, thetas: Array) -> Vectors:
        regression, anchor = self.regression, self.regression.anchor(thetas)
        return Vectors(
            regression.fixed.loadings(thetas, anchor),
            regression.covariance.factor(thetas[:, regression.span]),
            np.broadcast_to(anchor.unit[0], len(thetas)),
            regression.alpha(thetas),
        )

    def integrands(self, thetas: Array, kinds: Array | None = None) -> Integrands:
        """Return an integrand for each vector and, within it, for each kind of group."""
        groups, kinds = self.groups, np.arange(len(self.groups)) if kinds is None else kinds
        loadings, factors, unit, alpha = self._coefficients(thetas)
        layout, cells = groups.layout.select(np.tile(kinds, len(thetas)))
        flat = layout.owner // len(kinds) * len(groups.counts) + cells
        slopes = groups.design @ (unit[:, None, None] * factors)
        return Integrands(
            self.regression.fixed.family.baseline,
            layout,
            np.repeat(alpha, len(kinds)),
            (loadings @ groups.features.T).take(flat),
            slopes.reshape(-1, slopes.shape[2]).take(flat, axis=0),
            groups.counts[cells],
            cells,
        )

    def _patches(self, integrands: Integrands, kinds: Array | None = None) -> Iterator[Patch]:
        weights = self.groups.weights
        tolerance = Tolerance(
            0.8 * self.tolerance / (_DEVIATIONS * np.linalg.norm(weights)),
            0.2 * self.tolerance / weights.sum(),
            doublings=4 if self.tolerance >= ROUGH_TOLERANCE else 11 - 2 * integrands.dimension,
        )
        is_kinked = isinstance(integrands.baseline, Laplace)
        if is_kinked and integrands.dimension == 1 and self.tolerance < ROUGH_TOLERANCE:
            # The second derivative jumps, which takes more nodes than the value shows.
            tolerance = tolerance._replace(spacing=tolerance.spacing / 30)
        labels = np.resize(np.arange(len(weights)) if kinds is None else kinds, len(integrands))
        return integrate(integrands, tolerance, even_shifts(labels, integrands.dimension))

    def _over_kinds(self, function: Callable[[Array], Part]) -> tuple[Array, list[Part]]:
        """Call a function on shares of the kinds. Return each kind's place, and the results."""
        every = np.arange(len(self.groups))

        def call(tiles: list[slice]) -> tuple[Array, Part]:
            kinds = np.concatenate([every[tile] for tile in tiles])
            return kinds, function(kinds)

        shares = in_shares(call, runs(self.groups.layout.totals, _SHARED_CELLS))
        order = np.concatenate([kinds for kinds, _ in shares])
        return np.argsort(order), [part for _, part in shares]

    def _batches(self, count: int, kinds: int = 0) -> Iterator[slice]:
        cells = len(self.groups.counts) * max(kinds / len(self.groups), 1)
        return blocks(count, int(TILE / 2 / cells))

    def _log_integrals(
        self, integrands: Integrands, kinds: Array, scores: Scores | None = None
    ) -> Array:
        """Return the log integrals, ``(vectors, kinds)``, and add their terms to any scores."""
        out = np.empty(len(integrands))
        for patch in self._patches(integrands, kinds):
            out[patch.items] = patch.log_integral
            if scores is not None:
                scores.add(patch)
        return out.reshape(-1, len(kinds))

    def _by_kind(self, thetas: Array) -> Array:
        """Return the log integrals of some vectors, few enough to be held with all their cells."""
        places, parts = self._over_kinds(
            lambda kinds: self._log_integrals(self.integrands(thetas, kinds), kinds)
        )
        return np.hstack(parts)[:, places]

    def _on_shared_lattice(self, thetas: Array) -> Array:
        return self._shared.log_integrals(self._coefficients(thetas))

    def _by_kinds(self, thetas: Array) -> Iterator[Array]:
        """Yield the log integrals of consecutive runs of any number of vectors."""
        for run in blocks(len(thetas), _RUN // len(self.groups)):
            some = thetas[run]
            out = np.full((len(some), len(self.groups)), np.nan)
            if len(thetas) >= _FEWEST_TO_SHARE:
                out = self._on_shared_lattice(some)
            left = np.flatnonzero(np.isnan(out[:, 0]))
            for batch in self._batches(len(left)):
                out[left[batch]] = self._by_kind(some[left[batch]])
            yield np.fmax(out, -np.inf, out=out)

    def _total(self, by_kind: Array) -> Array:
        return by_kind @ self.groups.weights + self._constants.sum()

    @np.errstate(all="ignore")
    def loglike(self, thetas: Array) -> Array:
        total = np.concatenate([np.empty(0), *map(self._total, self._by_kinds(thetas))])
        return np.where(np.isfinite(total), total, -np.inf)

    @np.errstate(all="ignore")
    def loglike_by_group(self, thetas: Array) -> Array:
        """Return the log likelihood of each group's trials under each vector, ``(m, groups)``.

        It has no binomial coefficients, so that counts and 0/1 rows give the same criteria.
        """
        return np.vstack([*self._by_kinds(thetas)])[:, self._kind]

    def loglikeobs(self, theta: Array) -> Array:
        return self.loglike_by_group(theta[None])[0] + self._constants

    @np.errstate(all="ignore")
    def error(self, theta: Array) -> float:
        """Estimate the error of the log likelihood at ``theta``."""
        errors = np.empty((2, len(self.groups)))
        for patch in self._patches(self.integrands(theta[None])):
            errors[:, patch.items] = patch.errors * self.groups.weights[patch.items]
        return float(_DEVIATIONS * np.linalg.norm(errors[0]) + errors[1].sum())

    def _columns(self) -> tuple[Array, Array]:
        """Describe to `Scores` the coefficients: the loadings and the entries of ``unit * L``."""
        groups, (rows, columns) = self.groups, self.regression.covariance.entries
        factors = np.r_[np.zeros(groups.features.shape[1], dtype=int), 1 + columns]
        return np.hstack([groups.features, groups.design[:, rows]]), factors

    def _by_alpha(self, thetas: Array, order: int) -> Array:
        """Return a derivative in ``log alpha`` of the coefficients, and of itself."""
        regression, anchor = self.regression, self.regression.anchor(thetas)
        random = anchor.unit[order, :, None] * thetas[:, regression.span]
        own = np.full((len(thetas), 1), float(order == 1))
        return np.hstack([regression.fixed.loadings(thetas, anchor, order), random, own])

    @property
    def _scaled(self) -> tuple[Array, Array]:
        """The coefficients that are ``unit`` times a coordinate, and those coordinates."""
        regression = self.regression
        fixed, random = (
            np.arange(len(regression.fixed.whitening)),
            np.arange(len(regression.covariance)),
        )
        return (
            np.r_[fixed, regression.fixed.n_features + random],
            np.r_[fixed, regression.span.start + random],
        )

    def _chain(self, thetas: Array) -> Array:
        """Return the derivatives of the coefficients in ``theta``, ``(m, coefficients, k)``."""
        regression, by_alpha = self.regression, self._by_alpha(thetas, 1)
        chain = np.zeros((*by_alpha.shape, regression.size))
        chain[:, *self._scaled] = regression.anchor(thetas).unit[0, :, None]
        if regression.profiled is not None:
            chain[:, :, regression.profiled] = by_alpha
        return chain

    def _scores_by_kind(self, thetas: Array) -> tuple[Array, Array]:
        columns, chain = self._columns(), self._chain(thetas)

        def of(kinds: Array) -> tuple[Array, Array]:
            integrands = self.integrands(thetas, kinds)
            scores = Scores(integrands, *columns)
            values = self._log_integrals(integrands, kinds, scores)
            return values, scores.scores.reshape(*values.shape, -1) @ chain

        places, parts = self._over_kinds(of)
        values, scores = (np.hstack(part)[:, places] for part in zip(*parts, strict=True))
        return values, scores

    @np.errstate(all="ignore")
    def gradient(self, thetas: Array) -> tuple[Array, Array]:
        total, gradient = np.empty(len(thetas)), np.empty(thetas.shape)
        for batch in self._batches(len(thetas)):
            values, scores = self._scores_by_kind(thetas[batch])
            total[batch], gradient[batch] = self._total(values), self.groups.weights @ scores
        return finite_gradients(total, gradient)

    @np.errstate(all="ignore")
    def score_obs(self, theta: Array) -> Array:
        return self._scores_by_kind(theta[None])[1][0, self._kind]

    @np.errstate(all="ignore")
    def derivatives(self, theta: Array) -> Derivatives:
        a, chain, columns = self.regression.profiled, self._chain(theta[None])[0], self._columns()

        def of(kinds: Array) -> tuple[Array, ...]:
            integrands, weights = self.integrands(theta[None], kinds), self.groups.weights[kinds]
            sums = Curvatures(integrands, *columns, weights, free_alpha=a is not None)
            value = self._log_integrals(integrands, kinds, sums)[0] @ weights
            return value, weights @ sums.scores, *sums.hessians()

        value, score, *hessians = map(np.add.reduce, zip(*self._over_kinds(of)[1], strict=True))
        value += self._constants.sum()
        hessian, direct = (chain.T @ matrix @ chain for matrix in hessians)
        if a is not None:
            hessian[a], hessian[:, a] = direct[a], direct[:, a]
            coefficients, coordinates = self._scaled
            mixed = self.regression.anchor(theta[None]).unit[1] * score[coefficients]
            hessian[a, coordinates] += mixed
            hessian[coordinates, a] += mixed
            hessian[a, a] += self._by_alpha(theta[None], 2)[0] @ score
        valid = np.isfinite(value + hessian.sum())
        return Derivatives(
            float(value) if valid else -np.inf, score @ chain, (hessian + hessian.T) / 2
        )

    def _standard_moments(self, integrands: Integrands) -> tuple[Array, Array]:
        """Return the mean and covariance of ``u`` under each integrand."""
        q = integrands.dimension
        mean, square = np.zeros((len(integrands), q)), np.zeros((len(integrands), q, q))
        for patch in self._patches(integrands):
            items, frames, grid = patch.nodes
            partial = frames @ grid_moments(patch.mass, grid)
            np.add.at(mean, items, partial[:, :, 0])
            np.add.at(square, items, partial @ frames.mT)
        return mean, square - mean[:, :, None] * mean[:, None, :]

    @np.errstate(all="ignore")
    def effect_moments(self, theta: Array) -> tuple[Array, Array]:
        """Return the mean and covariance of each group's effects, given its data."""
        mean, covariance = self._standard_moments(self.integrands(theta[None]))
        root = self.regression.root(theta[None])[0]
        return (mean @ root.T)[self._kind], (root @ covariance @ root.T)[self._kind]

    @np.errstate(all="ignore")
    def draw_effects(self, thetas: Array, rng: np.random.Generator) -> Array:
        regression, kinds = self.regression, self._kind
        shape = len(thetas), len(kinds), regression.covariance.dimension
        shared = SharedLattice(
            self.groups, regression.fixed.family.baseline, DRAW_TOLERANCE * len(kinds)
        )
        # Single precision, because this is by far the largest part of a posterior. But with a slope
        # far from zero, the effects cancel in each row's predictor and need their digits.
        out = np.empty(shape, dtype=np.float64 if regression.covariance.is_whitened else np.float32)
        for batch in blocks(len(thetas), _RUN // len(kinds)):
            some = thetas[batch]
            with blas_threads_for(len(some) * len(kinds), regression.size):
                points = shared.draw(self._coefficients(some), kinds, rng)
            left = np.flatnonzero(np.isnan(points[:, 0, 0]))
            for part in self._batches(len(left), len(kinds)):
                drawn = draw_each(self.integrands(some[left[part]], kinds), rng)
                points[left[part]] = drawn.reshape(-1, *shape[1:])
            out[batch] = points @ regression.root(some).mT
        return out

    def blurred(self) -> Self:
        return self.changed(tolerance=1.0)

    def sketch(self, theta: Array) -> Self | None:
        groups = self.groups
        wanted = max(_SKETCH_GROUPS, len(groups) * _SKETCH_CELLS / len(groups.counts))
        rough = self.changed(tolerance=max(self.tolerance, ROUGH_TOLERANCE))
        if len(groups) < 3 * wanted:
            pays = self.regression.covariance.dimension > 1 or not self.unimodal
            is_rougher = self.tolerance < ROUGH_TOLERANCE
            return rough.changed(ranks_maxima=True) if pays and is_rougher else None
        # Sample in proportion to a group's pull on the score, and weight by the inverse.
        with np.errstate(all="ignore"):
            pull = np.nan_to_num(np.linalg.norm(rough._scores_by_kind(theta[None])[1][0], axis=1))
        pull = groups.weights * (pull + 0.5 * pull.mean() + 1e-300)
        chance = np.minimum(wanted * pull / pull.sum(), 1.0)
        kept = np.random.default_rng(0).random(len(chance)) < chance
        sample = groups.reweighted(groups.weights / chance * kept)
        return self.changed(groups=sample, tolerance=rough.tolerance * len(groups) / wanted)
