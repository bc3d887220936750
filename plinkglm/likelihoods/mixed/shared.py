"""Many vectors at once, on one lattice that all groups share.

Small groups need no lattice of their own: one that covers the distribution of the effects and is
fine enough for the largest group serves them all. No mode is then sought, each covariate pattern
is evaluated once however many groups hold it, and one matrix product sums patterns to groups.
The error is still estimated, for every vector.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from plinkglm.arrays import BLOCK, Array, blocks
from plinkglm.distributions import power
from plinkglm.distributions.baselines import LOG_SQRT_2PI, Baseline
from plinkglm.likelihoods.mixed.draws import pick
from plinkglm.likelihoods.mixed.groups import Groups
from plinkglm.likelihoods.mixed.lattice import (
    Lattice,
    decay,
    lattice,
    normal_radius,
    normal_spacing,
    strip,
)

#: The information in a typical trial about a predictor on the logit scale.
_INFORMATION = 0.2
#: A lattice may cost this many times the first of those that the groups would get on their own.
_AFFORDABLE = 10
#: The groups' errors differ in sign, so the sum of their bounds is at least this much too high.
_CANCELLING = 4
#: The most patterns times nodes to hold for one vector.
_LARGEST = 2**23
#: Spacings come from a ladder with this ratio, so that many vectors get the same lattice.
_RUNG = 2 ** (1 / 4)
_PILOTS = 10
#: Patterns times nodes times vectors in one step.
_BATCH = 16 * BLOCK


class Vectors(NamedTuple):
    """A cell's argument is ``features @ loadings + unit * design @ factors @ u``."""

    loadings: Array
    factors: Array
    unit: Array
    alpha: Array

    def take(self, index: Array | slice) -> Vectors:
        """Return some of the vectors."""
        return Vectors(*(part[index] for part in self))


class _Attempt(NamedTuple):
    """What one lattice gave for some vectors."""

    vectors: Array
    #: ``(vectors, groups)``; NaN where the lattice was not accurate enough.
    log_integrals: Array
    #: ``(groups, vectors, nodes)`` and ``(vectors, q, nodes)``.
    mass: Array
    points: Array


class SharedLattice:
    """Integrates to within ``tolerance`` of the total log likelihood, where that is cheap."""

    def __init__(self, groups: Groups, baseline: Baseline, tolerance: float) -> None:
        self._groups, self._baseline, self._tolerance = groups, baseline, tolerance
        layout, q = groups.layout, groups.design.shape[1]
        _, first, pattern = np.unique(groups.keys, return_index=True, return_inverse=True)
        order = np.argsort(first)  # This keeps the sides apart.
        pattern, first = np.argsort(order)[pattern], first[order]
        self._columns = np.hstack([groups.features[first], groups.design[first]])
        split = int(np.searchsorted(first, layout.sides[1].start))
        self._sides = (power.log_cdf, 0, split), (power.log_sf, split, len(first))
        shape = len(groups), len(first)
        counts = sparse.csr_array((groups.counts, (layout.owner, pattern)), shape)
        self._counts = counts.toarray() if counts.nnz > 0.1 * np.prod(shape) else counts

        each = tolerance / groups.weights.sum()
        self._spacing = normal_spacing(_CANCELLING * each)
        self._radius = normal_radius(q, each / 30)
        squares = groups.design_squares
        self._largest = squares[np.einsum("gqq->gq", squares).argmax(axis=0)]
        self._typical = squares.sum(axis=0) / groups.counts.sum()
        self._fewest = len(lattice((self._spacing,) * q, self._radius))
        cost = len(first) + len(groups) + counts.nnz / 8
        self._most = min(_AFFORDABLE * counts.nnz * self._fewest / cost, _LARGEST / len(first))

    def log_integrals(self, vectors: Vectors) -> Array:
        """Return the log integrals, ``(vectors, groups)``, or NaN to pass a vector on."""
        out = np.full((len(vectors.alpha), len(self._groups)), np.nan)
        for attempt in self._settle(*self._plan(vectors)):
            out[attempt.vectors] = attempt.log_integrals
        return out

    def draw(self, vectors: Vectors, kinds: Array, rng: np.random.Generator) -> Array:
        """Draw ``u`` for groups of these kinds, ``(vectors, groups, q)``, or NaN to pass it on.

        The lattice is shifted at random, so each draw has the right distribution. But the draws of
        one vector all lie on its lattice.
        """
        count, q = vectors.factors.shape[:2]
        out, axes = np.full((count, len(kinds), q), np.nan), self._axes(vectors)[1]
        for some, logs, mass, points in self._settle(*self._plan(vectors), rng):
            rows = kinds[:, None] * len(some) + np.arange(len(some))
            nodes = pick(mass.reshape(-1, mass.shape[2]), rows, rng).T
            drawn = np.take_along_axis(points.mT, nodes[:, :, None], axis=1) @ axes[some].mT
            out[some] = np.where(np.isnan(logs[:, :1, None]), np.nan, drawn)
        return out

    def _axes(self, vectors: Vectors) -> tuple[Array, Array]:
        """Return the principal axes of the information on ``u``, and the slope of ``z`` on each."""
        factors = np.nan_to_num(vectors.factors).clip(-1e6, 1e6)
        squares, axes = np.linalg.eigh(factors.mT @ self._typical @ factors)
        return np.abs(vectors.unit[:, None]) * np.sqrt(np.maximum(squares, 0.0)), axes

    def _plan(self, vectors: Vectors) -> tuple[Vectors, Array, Array]:
        """Return the vectors, turned so that ``u`` follows `_axes`, their slopes and rungs."""
        steepness, axes = self._axes(vectors)
        factors = vectors.factors @ axes
        vectors = vectors._replace(factors=factors)
        # Resolve the narrowest group, and the link.
        information = np.einsum("mij,gik,mkj->mgj", factors, self._largest, factors).max(axis=1)
        ratio = np.sqrt(1 + _INFORMATION * information)
        smooth = strip(self._baseline, vectors.alpha)[:, None]
        ratio = np.maximum(ratio, np.where(smooth > 0, self._spacing * steepness / smooth, 0.0))
        guess = np.column_stack([np.log(ratio) / np.log(_RUNG), np.zeros(len(ratio))])
        if len(guess) >= 20 * _PILOTS:
            # A few vectors, started too coarse, show by how much this guess is off.
            pilots = np.arange(_PILOTS) * (len(guess) // _PILOTS)
            rungs = np.maximum(np.round(guess[pilots]) - 3, 0)
            for _ in self._settle(vectors.take(pilots), steepness[pilots], rungs):
                pass
            excess = rungs - guess[pilots]
            guess[:, :-1] += np.quantile(excess[:, :-1].min(axis=1), 0.75)
            guess[:, -1] += np.quantile(excess[:, -1], 0.75)
        return vectors, steepness, np.maximum(np.round(guess), 0)

    def _settle(
        self,
        vectors: Vectors,
        steepness: Array,
        rungs: Array,
        rng: np.random.Generator | None = None,
    ) -> Iterator[_Attempt]:
        """Raise each vector's ``rungs``, in place, until its lattice is accurate or too large.

        There is a column of them for the spacing on each axis, and a last one for the radius.
        """
        pending, q = np.arange(len(rungs)), steepness.shape[1]
        shifts = np.zeros(steepness.shape) if rng is None else rng.random(steepness.shape) - 0.5
        while True:
            growth = _RUNG ** (rungs[pending] @ np.r_[np.ones(q), q / 2])
            pending = pending[self._fewest * growth <= self._most]
            if not len(pending):
                return
            distinct, which = np.unique(rungs[pending], axis=0, return_inverse=True)
            failed = []
            for position, factors in enumerate(_RUNG**distinct):
                spacing, radius = self._spacing / factors[:q], self._radius * factors[q] ** 0.5
                rule, alike = lattice(tuple(spacing.tolist()), radius), pending[which == position]
                for part in blocks(len(alike), _BATCH // (len(rule) * max(self._counts.shape))):
                    some = alike[part]
                    points = rule.grid[1:] + (shifts[some] * spacing)[:, :, None]
                    mass = self._masses(vectors.take(some), rule, points)
                    step = np.linalg.norm(steepness[some] * spacing, axis=1)
                    ratio = decay(self._baseline, vectors.alpha[some], step)
                    logs, coarse, short = self._judge(mass, rule, ratio)
                    rungs[some] += np.column_stack([*[coarse] * q, short])
                    failed.append(some[coarse | short])
                    yield _Attempt(some, logs, mass, points)
            pending = np.concatenate(failed)

    def _masses(self, vectors: Vectors, rule: Lattice, points: Array) -> Array:
        """Return each group's weighted integrand at the points, ``(groups, vectors, nodes)``."""
        count, q, nodes = points.shape
        random = (vectors.unit[:, None, None] * vectors.factors @ points).transpose(1, 0, 2)
        fixed = np.repeat(vectors.loadings.T, nodes, axis=1)
        coefficients = np.vstack([fixed, random.reshape(q, -1)])
        alpha = np.repeat(vectors.alpha, nodes)
        terms = np.empty((len(self._columns), len(alpha)))
        for formula, start, stop in self._sides:
            for tile in blocks(stop - start, BLOCK // len(alpha)):
                z = self._columns[start:stop][tile] @ coefficients
                # A product with a dense matrix would turn an infinity into NaN.
                np.maximum(formula(self._baseline, z, alpha), -1e9, out=terms[start:stop][tile])
        values = (self._counts @ terms).reshape(-1, count, nodes)
        values += np.log(rule.spacing).sum() - q * LOG_SQRT_2PI - 0.5 * (points**2).sum(axis=1)
        # The exponential is many times slower where it underflows.
        return np.exp(np.maximum(values, -690.0, out=values), out=values)

    def _judge(self, mass: Array, rule: Lattice, ratio: Array) -> tuple[Array, Array, Array]:
        """Return the log integrals or NaN, and whether the rule was too coarse, or too short."""
        sums = (rule.probes.T @ mass.reshape(-1, len(rule)).T).reshape(-1, *mass.shape[:2])
        spacing, radius = self._groups.weights @ np.array(rule.errors(sums, ratio, bold=True))
        coarse, short = spacing > _CANCELLING * self._tolerance, radius > self._tolerance / 2
        # Sums near underflow have lost their digits, and no other lattice would mend that.
        usable = sums[0].min(axis=0) > 1e-250
        logs = np.where(usable & ~coarse & ~short, np.log(sums[0]), np.nan).T
        return logs, coarse & usable, short & usable
