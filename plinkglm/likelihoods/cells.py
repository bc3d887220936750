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
    #: Computes the features of any cells.
    compute: Callable[[Index], Array]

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
        return cls(counts[present], held, compute)

    def features(self, run: slice) -> Array:
        """Return the features of consecutive cells, ``(d, n)``."""
        return self.held[:, run] if run.stop <= self.held.shape[1] else self.compute(run)

    def by_runs(self) -> Iterator[tuple[slice, Array]]:
        """Yield runs of cells that fit the cache, with their features."""
        return ((run, self.features(run)) for run in _runs(len(self.held), len(self.counts)))

    def some(self, kept: Array, counts: Array) -> Cells:
        """Return a copy of the cells at some positions, with new counts for those."""
        is_whole = self.held.shape[1] == len(self.counts)
        held = self.held.take(kept, axis=1) if is_whole else self.compute(kept)
        return Cells(counts, held, partial(_columns, held))


def _features(regression: BinaryRegression, rows: Rows, positions: Array, cells: Index) -> Array:
    return regression.features(rows.take(positions[cells]))


def _columns(held: Array, cells: Index) -> Array:
    return held[:, cells]


def _runs(n_features: int, n_cells: int) -> Iterator[slice]:
    return blocks(n_cells, max(4 * BLOCK // n_features, 256))
