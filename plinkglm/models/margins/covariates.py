"""A model's designs as functions of its variables, which can be set, pooled and differentiated."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from plinkglm.arrays import Array, Index, Rows
from plinkglm.design import DesignSpec
from plinkglm.design.columns import Column, as_numbers, clean, known_codes
from plinkglm.design.expression import Expression
from plinkglm.design.schema import group_codes
from plinkglm.design.spec import Part, contrast
from plinkglm.design.table import Table
from plinkglm.exceptions import InputError
from plinkglm.models.margins.slopes import differentiate


@dataclass(frozen=True, eq=False)
class Covariates:
    """Some rows, both as variables and as designs."""

    #: By their names in `Rows`. The columns of the offset's design add up to the offset.
    specs: dict[str, DesignSpec]
    #: The designs, where they are known without building them.
    designs: dict[str, Array]
    variables: dict[str, Any]
    #: The variables that are not numbers, or that act as factors.
    factors: frozenset[str]
    #: Each row's share of an average.
    weights: Array
    #: The rows stand for one, whose design is their average. So a factor is at its shares.
    pooled: bool = False
    #: What is subtracted from these terms in the design of the random effects.
    origins: Mapping[str, float] = field(default_factory=dict)
    _values: dict[str, Array] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, rows: Index) -> Covariates:
        """Return some of the rows."""
        return replace(
            self,
            designs={name: design[rows] for name, design in self.designs.items()},
            variables={name: values[rows] for name, values in self.variables.items()},
            weights=self.weights[rows],
        )

    def given(self, settings: Mapping[str, Any]) -> Covariates:
        """Set variables, each to a vector with one entry or with an entry per row."""
        first = np.zeros(len(self), dtype=np.intp)
        spread = {name: v if len(v) == len(self) else v[first] for name, v in settings.items()}
        return replace(self, designs={}, variables=self.variables | spread)

    def pool(self, settings: Mapping[str, Any]) -> Covariates:
        """Return the one row in which the factors that are not set are at their shares."""
        free = [Column(v, None) for name, v in self.variables.items() if name not in settings]
        if not free:
            return replace(self.take(slice(1)).given(settings), weights=np.ones(1), pooled=True)
        codes = group_codes(free)[0]
        first, weights = np.unique(codes, return_index=True)[1], np.bincount(codes, self.weights)
        return replace(self.take(first).given(settings), weights=weights, pooled=True)

    def design(self, name: str, places: Sequence[int] | None = None) -> Array:
        """Return a design, or its columns at some places. They need not be finite."""
        if name in self.designs:
            return self.designs[name] if places is None else self.designs[name][:, places]
        spec = self.specs[name]
        places = range(len(spec.names)) if places is None else places
        matrix = np.empty((1 if self.pooled else len(self), len(places)), order="F")
        for out, place in zip(matrix.T, places, strict=True):
            out[:] = self._reduced(self._product(spec, spec.parts[place]))
        return matrix

    def finite_design(self, name: str, places: Sequence[int] | None = None) -> Array:
        """Return `design`, unless the variables have been moved to where it has no value."""
        matrix, spec = self.design(name, places), self.specs[name]
        if name not in self.designs and not np.isfinite(matrix).all():
            row, column = np.argwhere(~np.isfinite(matrix))[0]
            place = column if places is None else places[column]
            raise InputError(
                f"{spec.names[place]} has no finite value at {self._where(spec, place, row)}. "
                "Choose other values with at= or atexog=, and leave out dummy= and count=."
            )
        return matrix

    def _where(self, spec: DesignSpec, place: int, row: int) -> str:
        names = {name: None for code, _ in spec.parts[place] for name in _columns(spec, code)}
        return ", ".join(f"{name} = {self.variables[name][row]}" for name in names)

    def tangents(
        self, name: str, variable: str, observed: Array, relative: bool
    ) -> Iterator[tuple[int, Array | None]]:
        """Yield the place and the derivative of each column that moves; None stands for 1.

        If ``relative``, the derivative is in the log of the variable. ``observed`` holds the
        variable in all the training rows.
        """
        spec, slopes = self.specs[name], {}
        for place in spec.columns_of(variable):
            parts, terms = spec.parts[place], []
            for order, (code, coding) in enumerate(parts):
                if code in spec.levels or variable not in _columns(spec, code):
                    continue
                term = self._product(spec, parts[:order] + parts[order + 1 :])
                if not spec.expressions[code].bare:
                    if code not in slopes:
                        slopes[code] = self._slopes(spec, code, variable, observed)
                    term = np.where(term == 0, 0.0, term * slopes[code][:, coding])
                terms.append(term)
            if not terms:
                continue
            tangent = sum(terms[1:], terms[0])
            if relative:
                x = self.variables[variable]
                tangent = np.where(x == 0, 0.0, x * tangent) if slopes else x * tangent
            if slopes and not np.isfinite(tangent).all():
                where = self._where(spec, place, int(np.isfinite(tangent).argmin()))
                raise InputError(
                    f"{spec.names[place]} has no finite slope at {where}, so neither has the "
                    f"mean. Set {variable} with at= or atexog=, use method='dyex', or name the "
                    "others in variables=."
                )
            yield place, None if np.ndim(tangent) == 0 and tangent == 1 else self._reduced(tangent)

    def _slopes(self, spec: DesignSpec, code: str, variable: str, observed: Array) -> Array:
        expression = spec.expressions[code]

        def term(rows: Index, x: Array) -> Array:
            columns = {name: self.variables[name][rows] for name in expression.columns}
            column = evaluated(expression, columns | {variable: x})
            return as_numbers(column, code).reshape(len(x), -1)

        sample = observed[:: len(observed) // 4096 + 1]
        spread = float(np.std(sample) or np.std(observed) or abs(observed[0]) or 1.0)
        return differentiate(term, np.asarray(self.variables[variable], dtype=float), spread)

    def _reduced(self, values: Any) -> Array:
        values = np.broadcast_to(values, len(self))
        return (self.weights @ values)[None] if self.pooled else values

    @np.errstate(all="ignore")
    def _product(self, spec: DesignSpec, parts: Sequence[Part]) -> Any:
        return math.prod(self._multiplier(spec, *part) for part in parts)

    def _multiplier(self, spec: DesignSpec, code: str, coding: Any) -> Array:
        if code not in self._values:
            column = evaluated(spec.expressions[code], self.variables)
            if code in spec.levels:
                codes = known_codes(column, spec.levels[code], code)
                missing = False if column.missing is None else column.missing
                self._values[code] = np.where(missing, -1, codes)
            else:
                self._values[code] = as_numbers(column, code).reshape(len(self), -1)
        if code in self.origins and spec is self.specs["exog_re"]:
            return self._values[code][:, coding] - self.origins[code]
        if code not in spec.levels:
            return self._values[code][:, coding]
        return np.append(contrast(coding, len(spec.levels[code])), np.nan)[self._values[code]]


def _columns(spec: DesignSpec, code: str) -> list[str]:
    return spec.expressions[code].columns


def evaluated(expression: Expression, variables: Mapping[str, Any]) -> Column:
    """Evaluate a term's code on the variables."""
    if expression.bare:
        return clean(variables[expression.columns[0]], expression.code)
    return expression.evaluate(Table({name: variables[name] for name in expression.columns})).column


def as_rows(designs: Mapping[str, Array]) -> Rows:
    """Return the rows that have these designs."""
    offset = {"offset": designs["offset"].sum(axis=1)} if "offset" in designs else {}
    return Rows(**{**designs, **offset})


def paired(covariates: Covariates) -> tuple[Covariates, Array | None]:
    """Replace any design of random effects by the products of all pairs of its columns.

    The variance that the effects add to a row is linear in those. Squares of a date would cancel
    to noise, so beside an intercept each plain term is measured from its value in the first row.
    The matrix that is also returned turns the effects into those of the moved columns.
    """
    if (spec := covariates.specs.get("exog_re")) is None:
        return covariates, None
    uses = Counter(code for parts in spec.parts for code, _ in parts)
    origin, origins, move = np.zeros(len(spec.names)), {}, np.eye(len(spec.names))
    if constant := [place for place, parts in enumerate(spec.parts) if not parts]:
        for place, own in enumerate(spec.parts):
            if len(own) == 1 and uses[code := own[0].code] == 1 and code not in spec.levels:
                origin[place] = origins[code] = covariates.finite_design("exog_re", [place])[0, 0]
        move[constant[0]] += origin
    names = [
        first if first == second else f"{first}:{second}"
        for first in spec.names
        for second in spec.names
    ]
    products = [first + second for first in spec.parts for second in spec.parts]
    designs = dict(covariates.designs)
    if (design := designs.get("exog_re")) is not None:
        design = design - origin
        designs["exog_re"] = (design[:, :, None] * design[:, None]).reshape(len(design), -1)
    specs = covariates.specs | {"exog_re": replace(spec, names=names, parts=products)}
    return replace(covariates, specs=specs, designs=designs, origins=origins), move


def used_variables(specs: Collection[DesignSpec]) -> list[str]:
    """List the variables of some designs, in the order of their columns."""
    codes = ((spec, code) for spec in specs for parts in spec.parts for code, _ in parts)
    return list({name: None for spec, code in codes for name in _columns(spec, code)})
