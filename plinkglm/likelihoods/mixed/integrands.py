"""The functions to integrate: a group's likelihood times the density of its effects.

The effects are written as a linear map of a standard normal ``u``. A *cell* is some identical
trials with one outcome, whose baseline argument is ``z + slopes @ u``. An integrand is

    f(u) = phi(u) * prod over its cells of P(z + slopes @ u) ** count,

where ``P`` is ``G**alpha`` on the first *side* and its complement on the second. Nothing here
knows of parameters: the groups of many parameter vectors are just more integrands. Callers silence
NumPy's floating-point warnings.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from plinkglm.arrays import BLOCK, Array, blocks
from plinkglm.distributions import power
from plinkglm.distributions.baselines import LOG_SQRT_2PI, Baseline
from plinkglm.distributions.power import Terms

#: Cells times nodes in one tile. Gathering a tile's cells has a fixed cost, hence several blocks.
TILE = 4 * BLOCK


def runs(sizes: Array, budget: float) -> Iterator[slice]:
    """Cut a sequence into consecutive runs whose ``sizes`` add up to about ``budget``."""
    cuts = np.flatnonzero(np.diff(np.cumsum(sizes) // max(budget, 1))) + 1
    return (slice(*ends) for ends in pairwise([0, *cuts, len(sizes)]) if len(sizes))


@dataclass(frozen=True, eq=False)
class Layout:
    """Who owns each cell. Cells are sorted by side and then by owner."""

    #: The number of cells on each side of each owner, ``(2, owners)``.
    sizes: Array

    def __len__(self) -> int:
        return self.sizes.shape[1]

    @cached_property
    def owner(self) -> Array:
        """The owner of each cell."""
        return np.repeat(np.arange(self.sizes.size) % len(self), self.sizes.ravel())

    @cached_property
    def totals(self) -> Array:
        """The number of cells of each owner."""
        return self.sizes[0] + self.sizes[1]

    @cached_property
    def starts(self) -> Array:
        """The position of each owner's first cell on each side."""
        return self.sizes.cumsum().reshape(2, -1) - self.sizes

    @cached_property
    def sides(self) -> tuple[slice, slice]:
        """The cells of each side."""
        split = int(self.sizes[0].sum())
        return slice(split), slice(split, None)

    def select(self, owners: Array) -> tuple[Layout, Array]:
        """Return the layout of some owners, which may repeat, and where its cells come from."""
        chosen = Layout(self.sizes.take(owners, axis=1))
        moves = (self.starts.take(owners, axis=1) - chosen.starts).ravel()
        index = np.repeat(moves, chosen.sizes.ravel())
        return chosen, index + np.arange(len(index))

    def adder(self, weights: Array) -> sparse.csc_array:
        """Return the matrix that sums cells by owner, once for each column of ``weights``."""
        cells, width = weights.shape
        targets = self.owner[:, None] * width + np.arange(width)
        entries = weights.ravel(), targets.ravel(), np.arange(0, weights.size + 1, width)
        return sparse.csc_array(entries, shape=(len(self) * width, cells))


class Nodes(NamedTuple):
    """Images of one grid. Row ``j`` holds the points ``frames[j] @ grid`` of ``items[j]``."""

    #: The integrand that each row belongs to.
    items: Array
    #: A centre and then a matrix of scales, ``(rows, q, 1 + q)``.
    frames: Array
    #: A row of ones and then the standard points, ``(1 + q, nodes)``.
    grid: Array

    @property
    def points(self) -> Array:
        """The values of ``u``, ``(rows, q, nodes)``."""
        rows, q, width = self.frames.shape
        return (self.frames.reshape(-1, width) @ self.grid).reshape(rows, q, -1)


def frames_of(center: Array, scale: Array) -> Array:
    """Join centres ``(rows, q)`` and scales ``(rows, q, q)`` into `Nodes.frames`."""
    return np.concatenate([center[:, :, None], scale], axis=2)


@dataclass(frozen=True, eq=False)
class Integrands:
    """A set of integrands. Every array but ``alpha`` has one entry or row per cell."""

    baseline: Baseline
    layout: Layout
    alpha: Array
    z: Array
    slopes: Array
    counts: Array
    #: A label by which the caller finds a cell's covariates.
    source: Array

    def __len__(self) -> int:
        return len(self.layout)

    @property
    def dimension(self) -> int:
        """The length of ``u``."""
        return self.slopes.shape[1]

    def take(self, items: Array) -> Integrands:
        """Return some of the integrands, which may repeat."""
        layout, index = self.layout.select(items)
        parts = (self.z, self.slopes, self.counts, self.source)
        cells = (part.take(index, axis=0) for part in parts)
        return Integrands(self.baseline, layout, self.alpha[items], *cells)

    @cached_property
    def adder(self) -> sparse.csc_array:
        """The matrix that sums a quantity over the trials of each integrand."""
        return self.layout.adder(self.counts[:, None])

    @cached_property
    def trials(self) -> Array:
        """The number of trials of each integrand."""
        return np.bincount(self.layout.owner, self.counts, len(self))

    @cached_property
    def _products(self) -> Array:
        return (self.slopes[:, :, None] * self.slopes[:, None, :]).reshape(-1, self.dimension**2)

    def information(self, weights: Array) -> Array:
        """Return each integrand's sum of ``weights * outer(slopes, slopes)`` over its trials."""
        total = self.adder @ (weights[:, None] * self._products)
        return total.reshape(-1, self.dimension, self.dimension)

    def argument(self, points: Array) -> Array:
        """Return each cell's argument, given one value of ``u`` for each integrand."""
        return self.z + np.einsum("nq,nq->n", self.slopes, points.take(self.layout.owner, axis=0))

    def local(self, frames: Array) -> Array:
        """Return the coefficients of each cell's argument on a grid, ``(cells, 1 + q)``."""
        out = np.einsum("nq,nqr->nr", self.slopes, frames.take(self.layout.owner, axis=0))
        out[:, 0] += self.z
        return out

    def terms(self, z: Array, order: int) -> Terms:
        """Return the log probabilities at ``z``, ``(cells, nodes)``, and their derivatives."""
        alpha = self.alpha.take(self.layout.owner)[:, None]
        formulas = power.log_cdf_terms, power.log_sf_terms
        sides = [
            formula(self.baseline, z[side], alpha[side], order)
            for formula, side in zip(formulas, self.layout.sides, strict=True)
        ]
        return Terms(*map(np.concatenate, zip(*sides, strict=True)))

    def tiles(self, nodes: Nodes) -> Iterator[tuple[slice, slice, Integrands]]:
        """Yield some rows of ``nodes``, some columns of its grid, and those rows' integrands."""
        count = nodes.grid.shape[1]
        for rows in runs(self.layout.totals[nodes.items], TILE / min(count, 256)):
            tile = self.take(nodes.items[rows])
            for columns in blocks(count, max(2 * TILE // max(len(tile.z), 1), 8)):
                yield rows, columns, tile

    def _log_likelihood(self, z: Array) -> Array:
        """Sum the log probabilities at ``z``, ``(cells, nodes)``, which is overwritten."""
        alpha = self.alpha.take(self.layout.owner)[:, None]
        for formula, side in zip((power.log_cdf, power.log_sf), self.layout.sides, strict=True):
            z[side] = formula(self.baseline, z[side], alpha[side])
        return self.adder @ z

    def log_values(self, nodes: Nodes) -> Array:
        """Return ``log f`` at the nodes, ``(rows, nodes)``."""
        points = nodes.points
        out = -0.5 * np.einsum("pqk,pqk->pk", points, points) - self.dimension * LOG_SQRT_2PI
        for rows, columns, tile in self.tiles(nodes):
            z = tile.local(nodes.frames[rows]) @ nodes.grid[:, columns]
            out[rows, columns] += tile._log_likelihood(z)
        return np.fmax(out, -np.inf, out=out)
