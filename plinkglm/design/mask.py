"""The one row mask of a fit, and the counts of the rows that it leaves out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from plinkglm.arrays import Array, Rows
from plinkglm.design.columns import Column
from plinkglm.design.inputs import Inputs
from plinkglm.design.response import Response, informative_rows, numeric_arguments
from plinkglm.design.schema import Schema
from plinkglm.design.table import Table, complete_rows
from plinkglm.exceptions import InputError


class RowMask:
    """The rows still in use, with the per-row arguments kept in step with them."""

    def __init__(self, table: Table, missing: str, **arguments: Any) -> None:
        if missing not in ("drop", "raise", "none"):
            raise InputError(f"missing must be 'drop' or 'raise', not {missing!r}.")
        if not len(table):
            raise InputError("The data has no rows. Check how it was read, filtered or subset.")
        self.table, self.missing = table, missing
        given = {name: value for name, value in arguments.items() if value is not None}
        self.arguments = {
            k: value if isinstance(value, str) else None for k, value in given.items()
        }
        self.columns = {name: table.per_row(value, name) for name, value in given.items()}
        # data["w"] counts as "w", so that new rows can bring their own prior weights.
        name = getattr(given.get("var_weights"), "name", None)
        if (
            isinstance(name, str)
            and name in table
            and table.holds(name, self.columns["var_weights"])
        ):
            self.arguments["var_weights"] = name
        self.n_dropped = self.n_empty = 0
        #: What was missing in the rows that were dropped, with the counts.
        self._gaps: list[str] = []

    def drop_missing(self, gaps: Mapping[str, Array | None]) -> Array:
        """Drop the rows where these inputs, or the per-row arguments, are missing."""
        own = {name: column.missing for name, column in self.columns.items()}
        found = [(k, gap) for k, gap in (*gaps.items(), *own.items()) if gap is not None]
        keep = complete_rows(dict(enumerate(gap for _, gap in found)), len(self.table))
        if not keep.all():
            where = ", ".join(f"{name} ({gap.sum():,})" for name, gap in found if gap.any())
            if not keep.any():
                raise InputError(f"No row is complete. Values are missing in {where}.")
            if self.missing != "drop":
                raise InputError(
                    f"Values are missing in {where}, first in row "
                    f"{self.table.index[np.argmin(keep)]}. Fill them, or pass missing='drop'."
                )
            self._gaps.append(where)
        self.n_dropped += self._keep(keep)
        return keep

    def drop_empty(self, parts: Sequence[Column], names: Sequence[str]) -> Array:
        """Drop the rows that have no weight or no trials."""
        keep = informative_rows(parts, names, self.columns)
        if not keep.any():
            raise InputError("Every row has a weight of zero or no trials. Check those columns.")
        self.n_empty += self._keep(keep)
        return keep

    def _keep(self, keep: Array) -> int:
        if keep.all():
            return 0
        self.table = self.table.narrowed(keep)
        self.columns = {name: column.take(keep) for name, column in self.columns.items()}
        return len(keep) - len(self.table)

    def read(
        self, names: list[str], parts: Sequence[Column], binary: bool, event: Any
    ) -> tuple[Response, dict[str, Any]]:
        """Check the response and the numeric arguments of the rows that remain."""
        index = self.table.index
        numeric = {name: column for name, column in self.columns.items() if name != "groups"}
        arrays: dict[str, Any] = numeric_arguments(numeric, index)
        advice = "Use rows with both outcomes"
        if self._gaps:
            advice += (
                f"; {self.n_dropped:,} were dropped for missing values in {', '.join(self._gaps)}"
            )
        response = Response.learn(names, parts, binary, event, advice)
        events, trials = response.read(parts, index)
        if trials is not None and events.sum() in (0, trials.sum()):
            empty = names[bool(events.any())]
            raise InputError(f"The count {empty} is 0 in every row. {advice}.")
        return response, arrays | {"endog": events, "trials": trials}

    def inputs(
        self, arrays: dict[str, Any], schema: Schema, variables: dict[str, Any] | None
    ) -> Inputs:
        """Put the result together."""
        table = self.table
        kept = np.arange(len(table)) if table.rows is None else table.rows
        return Inputs(
            Rows(**arrays),
            schema,
            table.index,
            kept,
            self.n_dropped,
            self.n_empty,
            variables,
            table.snapshot(),
            self.missing,
        )
