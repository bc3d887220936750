"""A model's training rows, with what ties them to the user's data."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from plinkglm.arrays import Array, Index, Rows
from plinkglm.design.columns import factorize, refuse_missing_ids
from plinkglm.design.schema import Schema
from plinkglm.design.table import Table


@dataclass(frozen=True, eq=False)
class Inputs:
    """The checked rows of a model, and the schema that reads more of them."""

    rows: Rows
    schema: Schema
    #: The labels of the kept rows.
    index: pd.Index
    #: Their positions in the input.
    kept: Array
    #: Rows left out for a missing value.
    n_dropped: int
    #: Rows left out for a weight of zero or for having no trials.
    n_empty: int
    #: The columns that a formula uses, cleaned, for the kept rows. They share memory with
    #: ``rows.exog`` but none with the user's data, so change only a copy.
    variables: dict[str, Any] | None
    source: Table
    #: What the user asked to be done about missing values.
    missing: str = "drop"

    @cached_property
    def frame(self) -> pd.DataFrame | None:
        """The `variables` with their row labels."""
        if self.variables is None:
            return None
        return pd.DataFrame(self.variables, self.index, copy=False)

    def take(self, positions: Index) -> Inputs:
        """Return some of the kept rows, with the same schema and the same group codes."""
        return replace(
            self,
            rows=self.rows.take(positions),
            index=self.index[positions],
            kept=self.kept[positions],
            variables=self.variables and {k: v[positions] for k, v in self.variables.items()},
        )

    def with_groups_renumbered(self) -> Inputs:
        """Forget the groups that have no row, and number the others from 0."""
        if self.rows.groups is None:
            return self
        present, codes = np.unique(self.rows.groups, return_inverse=True)
        schema = replace(self.schema, group_levels=[self.schema.group_levels[g] for g in present])
        return replace(self, rows=replace(self.rows, groups=codes), schema=schema)

    def per_row_labels(self, value: Any, argument: str) -> Array:
        """Code an identifier for the kept rows, from 0 and with -1 where it is missing.

        ``value`` names a column of the original data, or has an entry for each input row or for
        each kept row. ``argument`` names it in errors.
        """
        column = self.source.snapshot().narrowed(self.kept).per_row(value, argument)
        refuse_missing_ids(column, value if isinstance(value, str) else argument)
        return factorize(column)[0].astype(np.intp)


def data_difference(first: Inputs, second: Inputs) -> str | None:
    """Say why the likelihoods of two models are not those of the same data, if they are not."""
    one, other = first.rows, second.rows
    if len(one) != len(other):
        return f"they have {len(one):,} and {len(other):,} rows"
    if first.schema.response.binary != second.schema.response.binary:
        return "only one has a binary response"
    for name, what in {"response": "responses", "sizes": "trials", "weights": "weights"}.items():
        alike = np.isclose(getattr(one, name), getattr(other, name), rtol=1e-12, atol=0.0)
        if (unlike := np.flatnonzero(~alike)).size:
            return f"their {what} differ, first in row {first.index[unlike[0]]}"
    # Other labels alone prove nothing: they may have been reset.
    if not first.index.equals(second.index):
        places = {name: place for place, name in enumerate(second.schema.mean.names)}
        for name, column in zip(first.schema.mean.names, one.exog.T, strict=True):
            if name in places and not np.allclose(column, other.exog[:, places[name]], 1e-9, 0):
                return f"their row labels differ, and so does {name}"
    return None
