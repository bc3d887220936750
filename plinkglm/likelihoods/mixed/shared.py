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


class Vectors(NamedTuple):
    """A cell's argument is ``features @ loadings + unit * design @ factors @ u``."""

    loadings: Array
    factors: Array
    unit: Array
    alpha: Array

    def take(self, index: Array | slice) -> Vectors:
        """Return some of the vectors."""
        return Vectors(*(part[index] for part in self))


class SharedLattice:
    """Integrates to within ``tolerance`` of the total log likelihood, where that is cheap."""

    def __init__(self, groups: Groups, baseline: Baseline, tolerance: float) -> None:
        self._groups, self._baseline, self._tolerance = groups, baseline, _CANCELLING * tolerance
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

        each = self._tolerance / groups.weights.sum()
        self._spacing, self._radius = normal_spacing(each), normal_radius(q, each / 300)
        squares = groups.design_squares
        self._largest = squares[np.einsum("gqq->gq", squares).argmax(axis=0)]
        self._typical = squares.sum(axis=0) / groups.counts.sum()
        self._fewest = len(lattice((self._spacing,) * q, self._radius))
        cost = len(first) + len(groups) + counts.nnz / 8
        self._most = min(_AFFORDABLE * counts.nnz * self._fewest / cost, _LARGEST / len(first))

    def loglike(self, vectors: Vectors) -> Array:
        """Return each vector's log likelihood without its constant, or NaN to pass it on."""
        totals = np.full(len(vectors.alpha), np.nan)
        for some, total, *_ in self._settled(vectors, np.zeros(vectors.factors.shape[:2]), False):
            totals[some] = total
        return totals

    def draw(self, vectors: Vectors, kinds: Array, rng: np.random.Generator) -> Array:
        """Draw ``u`` for groups of these kinds, ``(vectors, groups, q)``, or NaN to pass it on.

        The lattice is shifted at random, so each draw has the right distribution. But the draws of
        one vector all lie on its lattice.
        """
        count, q = vectors.factors.shape[:2]
        out = np.full((count, len(kinds), q), np.nan)
        for some, _, mass, points in self._settled(vectors, rng.random((count, q)) - 0.5, True):
            cumulative = mass.cumsum(axis=2)[kinds]
            targets = rng.random((*cumulative.shape[:2], 1)) * cumulative[:, :, -1:]
            nodes = (cumulative >= targets).argmax(axis=2).T
            out[some] = np.take_along_axis(points.mT, nodes[:, :, None], axis=1)
        return out

    def _settled(
        self, vectors: Vectors, shifts: Array, keep: bool
    ) -> Iterator[tuple[Array, Array, Array, Array]]:
        """Yield the vectors that a lattice settles and their totals.

        If ``keep``, the other two are the nodes' masses ``(groups, vectors, nodes)`` and points.
        """
        # The density of u is spherical, so the lattice can follow the axes of the information.
        factors = np.nan_to_num(vectors.factors).clip(-1e6, 1e6)
        typical, axes = np.linalg.eigh(factors.mT @ self._typical @ factors)
        turned = vectors._replace(factors=vectors.factors @ axes)
        steepness = np.abs(vectors.unit[:, None]) * np.sqrt(np.maximum(typical, 0.0))
        rungs = self._first_rungs(turned, steepness)
        pending = np.arange(len(rungs))
        while len(pending := pending[self._fewest * _RUNG ** rungs[pending].sum(1) <= self._most]):
            distinct, which = np.unique(rungs[pending], axis=0, return_inverse=True)
            failed = []
            for position, steps in enumerate(distinct):
                rule = lattice(tuple((self._spacing / _RUNG**steps).tolist()), self._radius)
                alike = pending[which == position]
                width = len(rule) * max(self._counts.shape)
                for part in blocks(len(alike), 8 * BLOCK // width):
                    some = alike[part]
                    points = rule.grid[1:] + (shifts[some] * rule.spacing)[:, :, None]
                    mass = self._masses(turned.take(some), rule, points)
                    step = np.linalg.norm(steepness[some] * rule.spacing, axis=1)
                    totals = self._totals(mass, rule, decay(self._baseline, turned.alpha[some], step))
                    good = ~np.isnan(totals)
                    failed.append(some[~good])
                    if keep:
                        mass, points = mass[:, good], (axes[some] @ points)[good]
                    yield some[good], totals[good], mass, points
            pending = np.concatenate(failed)
            rungs[pending] += 2 if rungs.shape[1] == 1 else 1

    def _first_rungs(self, vectors: Vectors, steepness: Array) -> Array:
        """Guess the spacing on each axis that resolves the narrowest group, and the link."""
        factors = vectors.factors
        information = np.einsum("mij,gik,mkj->mgj", factors, self._largest, factors).max(axis=1)
        ratio = np.sqrt(1 + _INFORMATION * information)
        smooth = strip(self._baseline, vectors.alpha)[:, None]
        ratio = np.maximum(ratio, np.where(smooth > 0, self._spacing * steepness / smooth, 0.0))
        return np.ceil(np.log(ratio) / np.log(_RUNG) - 0.3)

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

    def _totals(self, mass: Array, rule: Lattice, ratio: Array) -> Array:
        """Return the total log likelihoods, or NaN where they are not accurate enough."""
        sums = (rule.probes.T @ mass.reshape(-1, len(rule)).T).reshape(-1, *mass.shape[:2])
        error = self._groups.weights @ sum(rule.errors(sums, ratio))
        # Sums near underflow have lost their digits.
        valid = (error <= self._tolerance) & (sums[0].min(axis=0) > 1e-250)
        return np.where(valid, self._groups.weights @ np.log(sums[0]), np.nan)
