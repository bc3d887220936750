"""The training rows as cells, sorted by group, with identical groups merged."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from plinkglm.arrays import Array, Rows
from plinkglm.likelihoods.mixed.integrands import Layout
from plinkglm.likelihoods.mixed.regression import MixedRegression, random_parts
from plinkglm.likelihoods.patterns import pattern_keys


@dataclass(frozen=True, eq=False)
class Groups:
    """The distinct groups, or *kinds*. Arrays have a row for each cell of the `layout`."""

    layout: Layout
    #: The features of the fixed part, and the design of the random part in its basis.
    features: Array
    design: Array
    counts: Array
    #: Equal for cells with the same covariates and outcome, whatever their group.
    keys: Array
    #: How many groups each kind stands for.
    weights: Array

    @classmethod
    def collect(cls, regression: MixedRegression, rows: Rows) -> tuple[Groups, Array]:
        """Return the kinds of group among some rows, and the kind of every group."""
        trials = rows.weighted_outcomes[:: int(regression.fixed.family.sign)]
        side, row = np.nonzero(trials)
        design, groups = random_parts(rows)
        # Doubling drops one bit of the hash to make room for the side.
        keys = pattern_keys(replace(rows, groups=None))[row] * 2 + side.astype(np.uint64)
        slot = side * regression.n_groups + groups[row]
        order = np.lexsort((keys, slot))
        keys, slot, counts = keys[order], slot[order], np.array(trials)[side, row][order]
        first = np.flatnonzero(np.r_[True, (np.diff(keys) != 0) | (np.diff(slot) != 0)])
        keys, row, counts = keys[first], row[order[first]], np.add.reduceat(counts, first)
        layout = Layout(np.bincount(slot[first], minlength=2 * regression.n_groups).reshape(2, -1))

        signatures = np.zeros(len(layout), dtype=np.uint64)
        np.add.at(signatures, layout.owner, _mix(keys, counts))
        _, chosen, kind, weights = np.unique(
            signatures, return_index=True, return_inverse=True, return_counts=True
        )
        layout, cells = layout.select(chosen)
        features = np.ascontiguousarray(regression.fixed.features(rows.take(row[cells])).T)
        design = design[row[cells]] @ regression.covariance.basis
        return cls(layout, features, design, counts[cells], keys[cells], weights * 1.0), kind

    def __len__(self) -> int:
        return len(self.layout)

    def reweighted(self, weights: Array) -> Groups:
        """Return the kinds that have a positive new weight."""
        kept = np.flatnonzero(weights)
        layout, cells = self.layout.select(kept)
        parts = (part[cells] for part in (self.features, self.design, self.counts, self.keys))
        return Groups(layout, *parts, weights=weights[kept])  # type: ignore[misc]

    @cached_property
    def trials(self) -> Array:
        """The number of trials in a group of each kind."""
        return np.bincount(self.layout.owner, self.counts, len(self))

    @cached_property
    def rarer_trials(self) -> Array:
        """The number of trials with the rarer outcome in a group of each kind."""
        first = self.layout.sides[0]
        some = np.bincount(self.layout.owner[first], self.counts[first], len(self))
        return np.minimum(some, self.trials - some)

    @cached_property
    def design_squares(self) -> Array:
        """The sum of ``outer(z, z)`` over the trials of a group of each kind, ``(kinds, q, q)``."""
        adder = self.layout.adder(self.counts[:, None] * self.design)
        return (adder @ self.design).reshape(len(self), self.design.shape[1], -1)


def _mix(keys: Array, counts: Array) -> Array:
    """Hash each pair, so that a sum of the results keeps which count went with which key."""
    products = keys * (pattern_keys(Rows(counts[:, None])) | np.uint64(1))
    return products ^ (products >> np.uint64(29))
