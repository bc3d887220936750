"""What a model keeps of its input, so that it can read new rows in the same way."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd

from plinkglm.arguments import listing
from plinkglm.arrays import Array, Rows
from plinkglm.design.columns import (
    Column,
    as_numbers,
    factorize,
    level_text,
    match_levels,
    plain_level,
    refuse_infinite,
)
from plinkglm.design.expression import Expression, Value
from plinkglm.design.response import WEIGHTS, Response, numeric_arguments
from plinkglm.design.spec import DesignSpec, evaluate
from plinkglm.design.table import Table, as_block, complete_rows, is_polars, missing_rows
from plinkglm.exceptions import InputError

#: Each design's name in `Rows`, and the field of a `Schema` that describes it.
SPEC_FIELDS = {"exog": "mean", "exog_scale": "scale", "exog_re": "random"}
_PLAIN = ("formula", "pandas", "group_name", "group_levels", "correlated", "arguments")


class NewRows(NamedTuple):
    """The complete rows of new data, which input rows they are, and the labels of all of those."""

    rows: Rows
    complete: Array
    index: pd.Index | None  # type: ignore[assignment]


@dataclass(frozen=True, eq=False)
class Schema:
    """The names, levels and learnt transforms of a model's input. It holds no training row."""

    formula: str | None
    response: Response
    #: The input was a formula or pandas objects, so results should carry labels.
    pandas: bool
    mean: DesignSpec
    scale: DesignSpec | None = None
    random: DesignSpec | None = None
    group_name: str | None = None
    group_levels: list[Any] = field(default_factory=list)
    correlated: bool = True
    #: The per-row arguments of the fit, each with its column's name, or None for a vector.
    arguments: dict[str, str | None] = field(default_factory=dict)
    #: The formula's expressions for the "response", the "offset" and the "groups".
    roles: dict[str, list[Expression]] = field(default_factory=dict)

    @property
    def response_names(self) -> list[str]:
        """The parts of the response, with any lone column under its own name and unquoted."""
        written = self.roles.get("response", [])
        return [e.columns[0] if e.bare else e.code for e in written] or self.response.names

    @property
    def endog_name(self) -> str:
        """The response, as a summary names it."""
        return " + ".join(self.response_names)

    @property
    def event(self) -> str | None:
        """The class or the count whose probability is modelled."""
        if self.response.classes:
            return level_text(self.response.classes[1])
        return self.response_names[0] if self.response.binary else None

    @property
    def specs(self) -> dict[str, DesignSpec]:
        """The designs that the model has, by their names in `Rows`."""
        return {name: spec for name, own in SPEC_FIELDS.items() if (spec := getattr(self, own))}

    def new_rows(
        self,
        data: Any,
        *,
        offset: Any = None,
        exog_scale: Any = None,
        exog_re: Any = None,
        groups: Any = None,
        var_weights: Any = None,
        trials: Any = None,
        transform: bool = True,
        need_groups: bool = True,
    ) -> NewRows:
        """Read new rows with the training levels and transforms.

        Parameters
        ----------
        data : DataFrame, dict or array
            The formula's variables, or the design matrix of a model built from arrays.
        offset, groups, var_weights, trials : str or array, optional
            These replace the columns that the model would read.
        exog_scale, exog_re : array, optional
            The other design matrices, where no formula builds them.
        transform : bool
            If false, ``data`` is the design matrix of the mean even though there is a formula.
        need_groups : bool
            If false, the groups are not read.
        """
        by_formula = transform and self.formula is not None
        table, data = self._table(data, by_formula)
        matrices = self._matrices(table, data, by_formula, exog_scale=exog_scale, exog_re=exog_re)
        given = {"offset": offset, "groups": groups, "var_weights": var_weights, "trials": trials}
        given, roles = self._sources(given, table, need_groups)
        grouped_by = [name for e in roles.get("groups", []) for name in e.columns]
        for name in [*grouped_by, given.get("groups")]:
            if isinstance(name, str) and name not in table:
                raise InputError(
                    f"{table.unknown(name)} To average over the groups, which needs no "
                    f"{name!r}, pass level='marginal'."
                )
        columns = {name: table.per_row(value, name) for name, value in given.items()}

        gaps = {name: column.missing for name, column in columns.items()}
        gaps |= {name: missing_rows(matrix) for name, matrix in matrices.items()}
        built = {name: spec for name, spec in self.specs.items() if name not in matrices}
        expressions = {e.code: e for role in roles.values() for e in role}
        for spec in built.values():
            expressions |= spec.expressions
        used, value_of, complete = evaluate(expressions, table, complete_rows(gaps, len(table)))
        columns = {name: column.take(used.rows) for name, column in columns.items()}

        arrays = {name: spec.fill(value_of, used) for name, spec in built.items()}
        for name, matrix in matrices.items():
            arrays[name] = matrix if used.rows is None else matrix[used.rows]
            if gaps[name] is not None:
                refuse_infinite_matrix(arrays[name], self.specs[name].names, used.index)
        if not len(used):
            value_of = lambda code: Value(Column(np.empty(0), None))  # noqa: E731
        grouping = [value_of(e.code).column for e in roles.get("groups", [])]
        if grouping := ([columns.pop("groups")] if "groups" in columns else grouping):
            codes, levels = group_codes(grouping)
            known = match_levels(levels, self.group_levels)
            arrays["groups"] = np.where(known < 0, -np.cumsum(known < 0, dtype=np.intp), known)[
                codes
            ]
        arrays |= numeric_arguments(columns, used.index)
        add_offsets(arrays, roles.get("offset", []), value_of, used.index)
        labelled = by_formula or table.labelled
        return NewRows(Rows(**arrays), complete, table.index if labelled else None)

    def _table(self, data: Any, by_formula: bool) -> tuple[Table, Any]:
        names = self.mean.variables if by_formula or self.pandas else self.mean.names
        if isinstance(data, pd.Series):  # One row of a frame, or its only variable.
            design_row = not by_formula and len(data) == len(self.mean.names) > 1
            one_row = design_row or any(name in data.index for name in names)
            data = data.to_frame().T if one_row else data.to_frame()
        if isinstance(data, pd.DataFrame | Mapping) or is_polars(data):
            table = Table(data)
            return table, table.data
        if by_formula:
            raise InputError(
                f"New data must be a DataFrame or a dict with {listing(names) or 'any column'}, "
                f"not {type(data).__name__}. For a design matrix, pass transform=False."
            )
        block = _as_rows(data, self.mean, "exog")
        return Table.of_length(len(block)), block

    def _matrices(
        self, table: Table, data: Any, by_formula: bool, **given: Any
    ) -> dict[str, Array]:
        """Read the designs that arrive as matrices, rather than as a formula's variables."""
        given["exog"] = None if by_formula else data
        specs, matrices = self.specs, {}
        for name, value in given.items():
            spec = specs.get(name)
            if spec is None:
                if value is not None:
                    raise InputError(f"{name} was given, but the model was fitted without it.")
            elif value is not None:
                matrices[name] = self._matrix(table, value, spec, name)
            elif not by_formula and not all(variable in table for variable in spec.variables):
                raise InputError(f"Pass {name}= for the new rows, with {listing(spec.names)}.")
        return matrices

    def _matrix(self, table: Table, value: Any, spec: DesignSpec, name: str) -> Array:
        block = _as_rows(value, spec, name)
        if isinstance(block, pd.DataFrame):
            own = Table(block)
            needed = [column for column, parts in zip(spec.names, spec.parts, strict=True) if parts]
            if all(column in own for column in needed):
                ones = np.ones(len(own))
                columns = {c: as_numbers(own[c], c) if c in own else ones for c in spec.names}
                block = pd.DataFrame(columns, index=block.index)
            elif self.pandas and not isinstance(block.columns, pd.RangeIndex):
                raise own.unknown(next(column for column in needed if column not in own))
        if block.shape[1] != len(spec.names):
            raise InputError(
                f"{name} has {block.shape[1]} columns, but the model has {len(spec.names)}: "
                f"{listing(spec.names)}."
            )
        return table.matrix(block, name)

    def _sources(
        self, given: dict[str, Any], table: Table, need_groups: bool
    ) -> tuple[dict[str, Any], dict[str, list[Expression]]]:
        """Choose, for each per-row input, between the argument, a column and the formula."""
        given = {name: value for name, value in given.items() if value is not None}
        roles = {role: found for role, found in self.roles.items() if role != "response"}
        if "groups" in given or not need_groups:
            roles.pop("groups", None)
        if not need_groups or self.random is None:
            given.pop("groups", None)
        if "offset" in given and "offset" not in self.arguments:
            in_formula = roles.pop("offset", None)
            if self.response.binary and not in_formula:
                raise InputError(
                    "offset was given, but the model was fitted without one. To add one to "
                    "predictions only, build the model with offset=0."
                )
        for name, column in self.arguments.items():
            if name in given or (name == "groups" and not need_groups):
                continue
            if name == "var_weights" and (column is None or column not in table):
                raise InputError(
                    "A new response's variance depends on its prior weight. Pass var_weights= "
                    "for the new rows, such as var_weights=1"
                    + ("." if column is None else f", or give them the column {column!r}.")
                )
            if name in WEIGHTS and name != "var_weights":
                continue
            if column is None:
                raise InputError(
                    f"The model was fitted with an array for {name}. Pass {name}= for the new rows."
                )
            given[name] = column
        return given, roles

    def to_state(self) -> dict[str, Any]:
        """Describe the schema as plain data that JSON can hold."""
        return {
            **{name: getattr(self, name) for name in _PLAIN},
            **{SPEC_FIELDS[name]: spec.to_state() for name, spec in self.specs.items()},
            "response": self.response._asdict(),
            "roles": {role: [e.to_state() for e in found] for role, found in self.roles.items()},
        }

    @classmethod
    def from_state(
        cls, state: Mapping[str, Any], namespace: Mapping[str, Any] | None = None
    ) -> Schema:
        """Rebuild a schema; ``namespace`` supplies the user's own functions in its formulas."""
        names = {} if namespace is None else namespace
        specs: dict[str, Any] = {
            own: DesignSpec.from_state(state[own], names)
            for own in SPEC_FIELDS.values()
            if own in state
        }
        roles = {
            role: [Expression.from_state(expression, names) for expression in found]
            for role, found in state["roles"].items()
        }
        plain = {name: state[name] for name in _PLAIN}
        return cls(response=Response(**state["response"]), roles=roles, **plain, **specs)

    @property
    def functions(self) -> dict[str, Any]:
        """The user's own objects that the formulas name, which `to_state` leaves out."""
        expressions = [e for spec in self.specs.values() for e in spec.expressions.values()]
        expressions += [e for found in self.roles.values() for e in found]
        return {name: value for e in expressions for name, value in e.functions.items()}

    def __reduce__(self) -> tuple[Any, ...]:
        functions = self.functions
        # The wrapper sends lambdas and local functions by value, which pickle cannot.
        sent = joblib.wrap_non_picklable_objects(functions, keep_wrapper=False) if functions else {}
        return Schema.from_state, (self.to_state(), sent)


def _as_rows(value: Any, spec: DesignSpec, name: str) -> Any:
    """Return a block in which a vector is one row, unless the design has just one column."""
    block = as_block([value] if np.isscalar(value) else value, name)
    one_row = not isinstance(block, pd.DataFrame) and np.ndim(value) == 1 and len(spec.names) > 1
    return block.T if one_row else block


def group_codes(columns: Sequence[Column]) -> tuple[Array, list[Any]]:
    """Number the groups from 0. A combination of factors is named "a:b", as in lme4."""
    codes, levels = factorize(columns[0])
    codes = codes.astype(np.intp)
    for column in columns[1:]:
        inner, names = factorize(column)
        codes, pairs = pd.factorize(codes * len(names) + inner, sort=True)
        split = (divmod(pair, len(names)) for pair in pairs.tolist())
        levels = [f"{level_text(levels[i])}:{level_text(names[j])}" for i, j in split]
    return codes, [plain_level(level) for level in levels]


def add_offsets(
    arrays: dict[str, Array],
    offsets: Sequence[Expression],
    value_of: Callable[[str], Value],
    index: pd.Index,
) -> None:
    """Add a formula's ``offset()`` terms to the offset argument."""
    for expression in offsets:
        name = f"offset({expression.code})"
        values = as_numbers(value_of(expression.code).column, name)
        refuse_infinite(values, name, index)
        arrays["offset"] = arrays.get("offset", 0.0) + values


def refuse_infinite_matrix(matrix: Array, names: Sequence[str], index: pd.Index) -> None:
    """Raise an error that names the first column with an infinity."""
    for name, column in zip(names, matrix.T, strict=True):
        refuse_infinite(column, name, index)
