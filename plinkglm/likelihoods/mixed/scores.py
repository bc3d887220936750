"""Derivatives of log integrals, from the nodes that gave the integrals.

The parameters here are coefficients in the cells' argument, and then ``log alpha``. Coefficient
``j`` multiplies ``columns[cell, j] * v[factors[j]]``, where ``v = (1, u)``. With ``l`` the log
likelihood given ``u``, and expectations over ``u`` given the data, the score is ``E[l']`` and the
Hessian is ``E[l''] + Var[l']`` (Louis 1982).

Where a link has a kink, ``l''`` is a spike that no grid sees; and in a large group the two terms
nearly cancel. Integrating ``E[l'']`` by parts cures both, for it leaves only first derivatives.
"""

import numpy as np

from plinkglm.arrays import Array
from plinkglm.likelihoods.mixed.integrands import Integrands, Nodes
from plinkglm.likelihoods.mixed.quadrature import Patch, grid_moments


class Scores:
    """Running sums, over patches, of each integrand's score and of a weighted total Hessian.

    ``columns`` has a row for each label in ``integrands.source``. The Hessian is left out unless
    the integrands' ``weights`` are given, and its last row and column unless ``free_alpha``.
    """

    def __init__(
        self,
        integrands: Integrands,
        columns: Array,
        factors: Array,
        weights: Array | None = None,
        free_alpha: bool = True,
    ) -> None:
        self._integrands, self._columns, self._factors = integrands, columns, factors
        self._weights, self._free_alpha = weights, free_alpha
        self.scores = np.zeros((len(integrands), len(factors) + 1))
        self._second = np.zeros((len(factors) + 1,) * 2)

    @property
    def hessian(self) -> Array:
        """The weighted sum of the integrands' Hessians."""
        return self._second - (self.scores.T * self._weights) @ self.scores

    def add(self, patch: Patch) -> None:
        """Add the terms of a patch's nodes."""
        items, frames, grid = patch.nodes
        for rows, columns, tile in self._integrands.tiles(patch.nodes):
            nodes = Nodes(items[rows], frames[rows], grid[:, columns])
            self._add_tile(tile, nodes, patch.mass[rows, columns])

    def _add_tile(self, tile: Integrands, nodes: Nodes, mass: Array) -> None:
        owner, grid, factors = tile.layout.owner, nodes.grid, self._factors
        steepness = np.einsum("nq,nq->n", tile.slopes, tile.slopes)
        # Integration by parts divides by the slope, so flat cells keep their second derivative.
        flat = steepness * self._integrands.trials[nodes.items][owner] < 1
        second_order = self._weights is not None and (self._free_alpha or flat.any())
        local = tile.local(nodes.frames)
        terms = tile.terms(local @ grid, 2 if second_order else 1)
        share = mass.take(owner, axis=0)
        if not mass.min() > 0:
            for term in terms[1 : 6 if second_order else 3]:
                term[share == 0] = 0.0  # It may have overflowed there.

        # The map from a column of the grid to v, for each cell.
        to_v = np.zeros((len(mass), len(grid), len(grid)))
        to_v[:, 0, 0], to_v[:, 1:] = 1.0, nodes.frames
        cell_to_v = to_v.take(owner, axis=0)
        columns = self._columns.take(tile.source, axis=0)
        weighted = share * terms.z
        first = np.einsum("nij,nj->ni", cell_to_v, weighted @ grid.T)
        by_alpha = tile.adder @ terms.a
        scores = tile.adder @ (columns * first.take(factors, axis=1))
        scores = np.column_stack([scores, np.einsum("pk,pk->p", mass, by_alpha)])
        np.add.at(self.scores, nodes.items, scores)
        if self._weights is None:
            return

        weights = self._weights[nodes.items]
        adder = tile.layout.adder(tile.counts[:, None] * np.hstack([columns, tile.slopes]))
        sums = (adder @ terms.z).reshape(len(mass), -1, grid.shape[1])
        v = (to_v.reshape(-1, len(grid)) @ grid).reshape(len(mass), len(grid), -1)
        at_nodes = np.empty((len(factors) + 1, *mass.shape))
        for j, factor in enumerate(factors):
            np.multiply(sums[:, j], v[:, factor], out=at_nodes[j])
        at_nodes[-1] = by_alpha
        at_nodes *= np.sqrt(mass * weights[:, None])
        at_nodes = at_nodes.reshape(len(at_nodes), -1)
        self._second += at_nodes @ at_nodes.T

        # For any g, E[l'' g] = -E[l' (g D log f + D g)], where D moves the cell's argument by 1.
        direction = np.where(flat[:, None], 0.0, tile.slopes / steepness[:, None])
        gradient = sums[:, len(factors) :] - v[:, 1:]
        bend = np.einsum("nq,nqk->nk", -direction, gradient.take(owner, axis=0))
        bend *= weighted
        if flat.any():
            bend[flat] = share[flat] * terms.zz[flat]
        second = cell_to_v @ grid_moments(bend, grid) @ cell_to_v.transpose(0, 2, 1)
        moved = direction[:, :, None] * first[:, None, :]
        second[:, 1:] -= moved
        second[:, :, 1:] -= moved.transpose(0, 2, 1)
        counts = tile.counts * weights[owner]
        counted = columns * counts[:, None]
        for factor in range(len(grid)):
            those = np.flatnonzero(factors == factor)
            partners = columns * second[:, factor].take(factors, axis=1)
            self._second[those, :-1] += counted[:, those].T @ partners
        if self._free_alpha:
            mixed = np.einsum("nij,nj->ni", cell_to_v, (share * terms.za) @ grid.T)
            cross = np.einsum("nj,nj->j", counted, mixed.take(factors, axis=1))
            self._second[-1, :-1] += cross
            self._second[:-1, -1] += cross
            self._second[-1, -1] += counts @ np.einsum("nk,nk->n", share, terms.aa)
