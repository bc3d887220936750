"""The recipe for a design matrix: patsy decides its columns, and NumPy fills them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import patsy

from plinkglm.arrays import Array
from plinkglm.design.columns import (
    as_numbers,
    factorize,
    known_codes,
    plain_level,
    refuse_infinite,
)
from plinkglm.design.expression import Expression, Value
from plinkglm.design.formula import MAX_COLUMNS, Term, explained
from plinkglm.design.table import Table, complete_rows
from plinkglm.design.text import refuse_gaps, refuse_variant_spellings
from plinkglm.exceptions import InputError

#: Rows times columns of a design that a formula builds: 8 GB.
MAX_CELLS = 1_000_000_000
#: Text with more levels than this, and nearly one for each row, is taken for an identifier.
_IDENTIFIER_LEVELS = 50


class Part(NamedTuple):
    """One multiplier of a design column."""

    code: str
    #: A column of a numeric factor, or the nonzero contrasts as [level positions, values].
    coding: Any


@dataclass(eq=False)
class DesignSpec:
    """All that is needed to build the same design columns from other rows.

    Attributes
    ----------
    names : list of str
        The columns, named and ordered as by patsy.
    terms : dict
        Each term's slice of the columns.
    term_factors : dict
        The code of each term's factors; none for the intercept. One term is marginal to another
        if its factors are a subset of the other's, and ``":".join`` writes it in a formula.
    variables : dict
        Each data column that is used, with its levels if it acts as a factor and otherwise None.
    levels : dict
        The levels of each categorical factor, by its code.
    """

    names: list[str]
    terms: dict[str, slice]
    term_factors: dict[str, Term]
    variables: dict[str, list[Any] | None]
    levels: dict[str, list[Any]]
    expressions: dict[str, Expression]
    #: Each column is the product of its parts.
    parts: list[list[Part]]

    @classmethod
    def of_columns(cls, names: list[str], intercept: int | None) -> DesignSpec:
        """Describe a matrix that the user built, in which each column is its own variable."""
        used = [name for place, name in enumerate(names) if place != intercept]
        expressions = {name: Expression.of_column(name) for name in used}
        factors: dict[str, Term] = {name: (name,) if name in expressions else () for name in names}
        return cls(
            names,
            {name: slice(place, place + 1) for place, name in enumerate(names)},
            factors,
            dict.fromkeys(used),
            {},
            expressions,
            [[Part(code, 0) for code in factors[name]] for name in names],
        )

    @classmethod
    def learn(
        cls,
        terms: Sequence[Term],
        expressions: Mapping[str, Expression],
        value_of: Callable[[str], Value],
        table: Table,
        *,
        drop_intercept: bool = False,
    ) -> DesignSpec:
        """Find the levels, contrasts and columns of some terms in the training rows."""
        used = {code: expressions[code] for term in terms for code in term}
        samples, levels, widths = {}, {}, {}
        for code, expression in used.items():
            if expression.bare and table.whole(expression.columns[0]).is_numeric:
                samples[code], widths[code] = np.zeros(1), 1
                continue
            value = value_of(code)
            found = _levels(value, expression, table)
            if found is None:
                samples[code] = np.zeros((1, *value.column.values.shape[1:]))
                widths[code] = samples[code].size
            else:
                contrast = value.declared.contrast if value.declared else None
                samples[code] = patsy.builtins.C([], contrast, found)
                levels[code], widths[code] = [plain_level(v) for v in found], len(found) - 1
        _check_size({term: math.prod(widths[code] for code in term) for term in terms}, len(table))
        info = _design_info([(), *terms] if drop_intercept else terms, samples)

        spec = cls(info.column_names[drop_intercept:], {}, {}, {}, levels, used, [])
        for term, subterms in list(info.term_codings.items())[drop_intercept:]:
            start = len(spec.parts)
            for subterm in subterms:
                spec.parts += _parts(subterm, widths)
            spec.terms[term.name()] = slice(start, len(spec.parts))
            spec.term_factors[term.name()] = tuple(factor.name() for factor in term.factors)
        sizes = {spec.term_factors[name]: s.stop - s.start for name, s in spec.terms.items()}
        _check_size(sizes, len(table))
        spec._find_variables(table)
        return spec

    def _find_variables(self, table: Table) -> None:
        for code, expression in self.expressions.items():
            for name in expression.columns:
                values = table.whole(name).values
                if expression.bare and code in self.levels:
                    self.variables[name] = self.levels[code]
                elif name in expression.declared_columns or values.dtype.kind in "bO":
                    self.variables[name] = [plain_level(v) for v in factorize(table[name])[1]]
                else:
                    self.variables.setdefault(name, None)

    def columns_of(self, variable: str) -> list[int]:
        """Return the positions of the design columns that depend on a data column."""
        return self._columns_by_variable.get(variable, [])

    @cached_property
    def _columns_by_variable(self) -> dict[str, list[int]]:
        columns: dict[str, list[int]] = {}
        for place, parts in enumerate(self.parts):
            for name in {name for code, _ in parts for name in self.expressions[code].columns}:
                columns.setdefault(name, []).append(place)
        return columns

    def fill(self, value_of: Callable[[str], Value], table: Table) -> Array:
        """Multiply out the factors of complete rows, a contiguous column at a time."""
        matrix = np.empty((len(table), len(self.names)), order="F")
        if not len(table):
            return matrix
        index = table.index
        held: dict[str, Array] = {}
        for out, name, parts in zip(matrix.T, self.names, self.parts, strict=True):
            # Neighbouring columns share their factors; holding no others keeps the peak low.
            held = {
                code: held[code] if code in held else self._factor(code, value_of(code))
                for code, _ in parts
            }
            if not parts:
                out[:] = 1.0
            with np.errstate(all="ignore"):
                for order, (code, coding) in enumerate(parts):
                    values = held[code]
                    if code in self.levels:
                        values = _coded(values, coding, len(self.levels[code]))
                    else:
                        values = values[:, coding] if values.ndim == 2 else values
                        refuse_infinite(values, code, index)
                    if order:
                        out *= values
                    else:
                        out[:] = values
            if len(parts) > 1:
                refuse_infinite(out, name, index)
        return matrix

    def _factor(self, code: str, value: Value) -> Array:
        """Return a factor's numbers, or its rows' positions among the training levels."""
        if code not in self.levels:
            return as_numbers(value.column, code)
        return known_codes(value.column, self.levels[code], code)

    def to_state(self) -> dict[str, Any]:
        """Describe the design as plain data, leaving out its expressions."""
        return {
            "names": list(self.names),
            "terms": [
                [name, span.start, span.stop, list(self.term_factors[name])]
                for name, span in self.terms.items()
            ],
            "variables": [list(pair) for pair in self.variables.items()],
            "levels": dict(self.levels),
            "expressions": [[code, e.to_state()] for code, e in self.expressions.items()],
            "parts": [[list(part) for part in parts] for parts in self.parts],
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any], namespace: Mapping[str, Any]) -> DesignSpec:
        """Invert `to_state`."""
        return cls(
            list(state["names"]),
            {name: slice(start, stop) for name, start, stop, _ in state["terms"]},
            {name: tuple(factors) for name, _, _, factors in state["terms"]},
            dict(state["variables"]),
            dict(state["levels"]),
            {code: Expression.from_state(e, namespace) for code, e in state["expressions"]},
            [[Part(*part) for part in parts] for parts in state["parts"]],
        )


def evaluate(
    expressions: Mapping[str, Expression], table: Table, complete: Array | None = None
) -> tuple[Table, Callable[[str], Value], Array]:
    """Evaluate learnt expressions; return the complete rows, their values and their mask."""
    gaps = {name: table.missing(name) for e in expressions.values() for name in e.columns}
    mask = complete_rows(gaps, len(table))
    if complete is not None:
        mask &= complete
    table = table.narrowed(mask)
    values = {k: e.evaluate(table) for k, e in expressions.items() if not e.bare and len(table)}
    defined = complete_rows({k: value.column.missing for k, value in values.items()}, len(table))
    if not defined.all():
        mask[mask] = defined
        table = table.narrowed(defined)
        values = {code: trimmed(value, defined) for code, value in values.items()}
    return table, lookup(values, expressions, table), mask


def trimmed(value: Value, keep: Array) -> Value:
    """Return a value's entries where a mask is true."""
    return value._replace(column=value.column.take(keep))


def lookup(
    values: Mapping[str, Value], expressions: Mapping[str, Expression], table: Table
) -> Callable[[str], Value]:
    """Serve computed values, and fetch bare columns only when they are asked for."""

    def value_of(code: str) -> Value:
        return values[code] if code in values else expressions[code].evaluate(table)

    return value_of


def _levels(value: Value, expression: Expression, table: Table) -> list[Any] | None:
    """Return a factor's levels in patsy's order, or None if it is numeric."""
    column, code = value.column, expression.code
    if value.declared and value.declared.levels is not None:
        with explained(f"Cannot read the levels of {code}"):
            return pd.Index(list(value.declared.levels)).tolist()
    if column.values.dtype == bool:
        return [False, True]
    if not (value.declared or isinstance(column.values, pd.Categorical)):
        as_numbers(column, code)
        return None
    levels = factorize(column)[1]
    if column.text and not value.declared:
        expression.refuse_disguised_numbers(table)
        refuse_gaps(levels, code, f"write C({code})")
        refuse_variant_spellings(levels, code)
        if len(levels) > max(_IDENTIFIER_LEVELS, 0.9 * len(table)):
            raise InputError(
                f"{code} has {len(levels):,} levels in {len(table):,} rows, such as "
                f"{levels[0]!r}, so it looks like an identifier. Remove it, or write C({code}) "
                f"if it is a factor; the limit is {MAX_COLUMNS:,} columns."
            )
    if len(levels) == 1:
        raise InputError(f"{code} is {levels[0]!r} in every row that is used. Remove the term.")
    return levels


def _check_size(widths: Mapping[Term, int], n_rows: int) -> None:
    total = sum(widths.values())
    if total > MAX_COLUMNS or total * n_rows > MAX_CELLS:
        widest = max(widths, key=widths.__getitem__)
        raise InputError(
            f"The design would have {n_rows:,} rows and at least {total:,} columns "
            f"({8e-9 * total * n_rows:,.1f} GB), {widths[widest]:,} of them for "
            f"{':'.join(widest)}. The limits are {MAX_COLUMNS:,} columns and "
            f"{8e-9 * MAX_CELLS:.0f} GB. Merge levels, or make an identifier a random effect."
        )


def _design_info(terms: Sequence[Term], samples: Mapping[str, Any]) -> Any:
    """Let patsy code the terms from stand-ins for the factors, so that it never sees the rows."""
    if "Intercept" in samples and () in terms:
        raise InputError("'Intercept' is the name of the constant. Drop the column, or rename it.")
    factors = {code: patsy.LookupFactor(code) for code in samples}
    termlist = [patsy.Term([factors[code] for code in term]) for term in dict.fromkeys(terms)]
    with explained(f"Cannot code the factors {', '.join(samples)}"):
        return patsy.design_matrix_builders(
            [termlist], lambda: iter([samples]), patsy.EvalEnvironment([])
        )[0]


def _parts(subterm: Any, widths: Mapping[str, int]) -> list[list[Part]]:
    choices = []
    for factor in subterm.factors:
        codings: Iterable[Any] = range(widths[factor.name()])
        if factor in subterm.contrast_matrices:
            contrasts = subterm.contrast_matrices[factor].matrix.T
            codings = [[np.flatnonzero(c).tolist(), c[c != 0].tolist()] for c in contrasts]
        choices.append([Part(factor.name(), coding) for coding in codings])
    # In patsy's order the first factor varies fastest.
    return [list(reversed(parts)) for parts in itertools.product(*reversed(choices))]


def contrast(coding: Any, n_levels: int) -> Array:
    """Return the value that a factor's column has at each level."""
    values = np.zeros(n_levels)
    values[coding[0]] = coding[1]
    return values


def _coded(codes: Array, coding: Any, n_levels: int) -> Array:
    positions, values = coding
    return codes == positions[0] if values == [1.0] else contrast(coding, n_levels)[codes]
