"""The trials of a binary response that share an outcome, with their whitened features."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from plinkglm.arrays import BLOCK, Array, Index, Rows, blocks
from plinkglm.likelihoods.binary_regression import BinaryRegression
from plinkglm.threads import in_shares


class Cells(NamedTuple):
    """Covariate patterns with one outcome, and how many trials each one has."""

    counts: Array
    #: The features of the first cells, ``(d, h)``. Only a very large design leaves any out.
    held: Array
    #: Computes the features of any cells. None if they are all held.
    compute: Callable[[Index], Array] | None = None

    @classmethod
    def collect(
        cls, regression: BinaryRegression, rows: Rows, counts: Array, held_share: float
    ) -> Cells:
        """Return the rows that have a count, and hold the features of some share of them."""
        (present,) = (counts > 0).nonzero()
        compute = partial(_features, regression, rows, present)

        def fill(runs: list[slice]) -> None:
            for run in runs:
                held[:, run] = compute(run)

        held = np.empty((regression.n_features, round(held_share * len(present))))
        in_shares(fill, _runs(*held.shape))
        return cls(counts[present], held, compute if held_share < 1 else None)

    def features(self, run: slice) -> Array:
        """Return the features of consecutive cells, ``(d, n)``."""
        if self.compute is None or run.stop <= self.held.shape[1]:
            return self.held[:, run]
        return self.compute(run)

    def by_runs(self) -> Iterator[tuple[slice, Array]]:
        """Yield runs of cells that fit the cache, with their features."""
        return ((run, self.features(run)) for run in _runs(len(self.held), len(self.counts)))

    def some(self, kept: Array, counts: Array) -> Cells:
        """Return a copy of the cells at some positions, with new counts for those."""
        held = self.held.take(kept, axis=1) if self.compute is None else self.compute(kept)
        return Cells(counts, held)


def _features(regression: BinaryRegression, rows: Rows, positions: Array, cells: Index) -> Array:
    return regression.features(rows.take(positions[cells]))


def _runs(n_features: int, n_cells: int) -> Iterator[slice]:
    return blocks(n_cells, max(4 * BLOCK // n_features, 256))
