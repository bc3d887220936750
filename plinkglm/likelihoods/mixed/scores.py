"""Derivatives of log integrals, from the nodes that gave the integrals.

The parameters here are coefficients in the cells' argument, and then ``log alpha``. Coefficient
``j`` multiplies ``columns[cell, j] * v[factors[j]]``, where ``v = (1, u)``. With ``l`` the log
likelihood given ``u``, and expectations over ``u`` given the data, the score is ``E[l']`` and the
Hessian is ``E[l''] + Var[l']`` (Louis 1982).

Where a link has a kink, ``l''`` is a spike that no grid sees; and in a large group the two terms
nearly cancel. Integrating ``E[l'']`` by parts cures both, for it leaves only first derivatives.
Along the path of alpha, though, large terms cancel at each node, which only the direct form
preserves. A kink stays in place on that path, so the direct form is safe there.
"""

from typing import NamedTuple

import numpy as np

from plinkglm.arrays import Array
from plinkglm.distributions.power import Terms
from plinkglm.likelihoods.mixed.integrands import Integrands, Nodes
from plinkglm.likelihoods.mixed.quadrature import Patch, grid_moments


class _Tile(NamedTuple):
    """Some rows of nodes, with what has been computed for their cells."""

    cells: Integrands
    nodes: Nodes
    mass: Array
    #: The map from a column of the grid to ``v``, for each row of nodes.
    to_v: Array
    columns: Array
    terms: Terms
    #: Each cell's row of `mass`.
    share: Array

    def moment(self, weighted: Array) -> Array:
        """Return each cell's sum over the nodes of ``weighted * v``."""
        to_v = self.to_v.take(self.cells.layout.owner, axis=0)
        return np.einsum("nij,nj->ni", to_v, weighted @ self.nodes.grid.T)

    def second_moment(self, weighted: Array) -> Array:
        """Return each cell's sum over the nodes of ``weighted * outer(v, v)``."""
        to_v = self.to_v.take(self.cells.layout.owner, axis=0)
        return to_v @ grid_moments(weighted, self.nodes.grid) @ np.ascontiguousarray(to_v.mT)


class Scores:
    """Each integrand's score, summed over patches as they are added.

    ``columns`` has a row for each label in ``integrands.source``.
    """

    def __init__(self, integrands: Integrands, columns: Array, factors: Array) -> None:
        self._integrands, self._columns, self._factors = integrands, columns, factors
        self.scores = np.zeros((len(integrands), len(factors) + 1))

    def add(self, patch: Patch) -> None:
        """Add the terms of a patch's nodes."""
        items, frames, grid = patch.nodes
        for rows, columns, cells in self._integrands.tiles(patch.nodes):
            nodes, mass = (
                Nodes(items[rows], frames[rows], grid[:, columns]),
                patch.mass[rows, columns],
            )
            terms = cells.terms(cells.local(nodes.frames) @ nodes.grid, self._order(cells, nodes))
            share = mass.take(cells.layout.owner, axis=0)
            if not mass.min() > 0:
                for term in filter(np.size, terms):
                    term[share == 0] = 0.0  # It may have overflowed there.
            to_v = np.zeros((len(mass), len(grid), len(grid)))
            to_v[:, 0, 0], to_v[:, 1:] = 1.0, nodes.frames
            design = self._columns.take(cells.source, axis=0)
            self._add_tile(_Tile(cells, nodes, mass, to_v, design, terms, share))

    def _order(self, cells: Integrands, nodes: Nodes) -> int:
        return 1

    def _add_tile(self, tile: _Tile) -> None:
        self._add_scores(
            tile, tile.moment(tile.share * tile.terms.z), tile.cells.adder @ tile.terms.a
        )

    def _add_scores(self, tile: _Tile, first: Array, by_alpha: Array) -> None:
        scores = tile.cells.adder @ (tile.columns * first.take(self._factors, axis=1))
        scores = np.column_stack([scores, np.einsum("pk,pk->p", tile.mass, by_alpha)])
        np.add.at(self.scores, tile.nodes.items, scores)


class Curvatures(Scores):
    """The scores, and the sum of the integrands' Hessians with some ``weights``."""

    def __init__(
        self,
        integrands: Integrands,
        columns: Array,
        factors: Array,
        weights: Array,
        free_alpha: bool,
    ) -> None:
        super().__init__(integrands, columns, factors)
        self._weights, self._free_alpha = weights, free_alpha
        self._squares, self._by_parts, self._direct = np.zeros(
            (3, len(factors) + 1, len(factors) + 1)
        )

    def hessians(self) -> tuple[Array, Array]:
        """Return the Hessian by parts, which omits alpha, and the direct one if alpha is free."""
        variance = self._squares - (self.scores.T * self._weights) @ self.scores
        return variance + self._by_parts, variance + self._direct

    def _flat(self, cells: Integrands, nodes: Nodes) -> Array:
        """Mark the cells whose slope is too small to divide by, as integration by parts does."""
        trials = self._integrands.trials[nodes.items].take(cells.layout.owner)
        return np.einsum("nq,nq->n", cells.slopes, cells.slopes) * trials < 1

    def _order(self, cells: Integrands, nodes: Nodes) -> int:
        return 2 if self._free_alpha or self._flat(cells, nodes).any() else 1

    def _add_tile(self, tile: _Tile) -> None:
        cells, nodes, _, _, columns, terms, share = tile
        weighted, by_alpha = share * terms.z, cells.adder @ terms.a
        first = tile.moment(weighted)
        self._add_scores(tile, first, by_alpha)
        gradient = self._add_squares(tile, by_alpha)
        counts = cells.counts * self._weights[nodes.items].take(cells.layout.owner)
        counted = columns * counts[:, None]

        # For any g, E[l'' g] = -E[l' (g D log f + D g)], where D moves the cell's argument by 1.
        flat, slopes = self._flat(cells, nodes), cells.slopes
        direction = np.where(flat[:, None], 0.0, slopes / np.vecdot(slopes, slopes)[:, None])
        bend = np.einsum("nq,nqk->nk", -direction, gradient.take(cells.layout.owner, axis=0))
        bend *= weighted
        if flat.any():
            bend[flat] = share[flat] * terms.zz[flat]
        second, moved = tile.second_moment(bend), direction[:, :, None] * first[:, None, :]
        second[:, 1:] -= moved
        second[:, :, 1:] -= moved.mT
        self._by_parts[:-1, :-1] += self._quadratic(counted, columns, second)

        if self._free_alpha:
            second, mixed = tile.second_moment(share * terms.zz), tile.moment(share * terms.za)
            cross = np.einsum("nj,nj->j", counted, mixed.take(self._factors, axis=1))
            self._direct[:-1, :-1] += self._quadratic(counted, columns, second)
            self._direct[-1, :-1] += cross
            self._direct[:-1, -1] += cross
            self._direct[-1, -1] += counts @ np.einsum("nk,nk->n", share, terms.aa)

    def _add_squares(self, tile: _Tile, by_alpha: Array) -> Array:
        """Add ``E[outer(l', l')]``, and return the gradient of ``log f`` in ``u`` at the nodes."""
        cells, grid, mass = tile.cells, tile.nodes.grid, tile.mass
        adder = cells.layout.adder(cells.counts[:, None] * np.hstack([tile.columns, cells.slopes]))
        sums = (adder @ tile.terms.z).reshape(len(mass), -1, grid.shape[1])
        v = (tile.to_v.reshape(-1, len(grid)) @ grid).reshape(len(mass), len(grid), -1)
        at_nodes = np.empty((len(self._squares), *mass.shape))
        for j, factor in enumerate(self._factors):
            np.multiply(sums[:, j], v[:, factor], out=at_nodes[j])
        at_nodes[-1] = by_alpha
        at_nodes *= np.sqrt(mass * self._weights[tile.nodes.items, None])
        at_nodes = at_nodes.reshape(len(at_nodes), -1)
        self._squares += at_nodes @ at_nodes.T
        return sums[:, len(self._factors) :] - v[:, 1:]

    def _quadratic(self, left: Array, right: Array, moments: Array) -> Array:
        """Sum ``left[:, j] * right[:, k] * moments[:, factors[j], factors[k]]`` over the cells."""
        out = np.empty((len(self._factors),) * 2)
        for factor in range(moments.shape[1]):
            those = np.flatnonzero(self._factors == factor)
            out[those] = left[:, those].T @ (right * moments[:, factor].take(self._factors, axis=1))
        return out
