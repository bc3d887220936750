"""What counts as a variable of a model, which effect it has, and where the others are held."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from plinkglm.arrays import Array
from plinkglm.design import DesignSpec, Inputs
from plinkglm.design.columns import (
    Column,
    factorize,
    level_text,
    listing,
    match_levels,
    plain_level,
)
from plinkglm.design.expression import Expression
from plinkglm.design.spec import Part
from plinkglm.exceptions import InputError
from plinkglm.models.margins_covariates import Covariates, evaluated, used_variables

#: The variable that holds whatever part of the offset does not move with the others.
_OFFSET = "(offset)"


class Effect(NamedTuple):
    """How one variable is moved, and the rows that this gives in a table."""

    variable: str
    kind: Literal["slope", "levels", "count"]
    names: list[str]
    #: For "levels", the variable's values, the reference first.
    levels: Any = None
    #: For "slope", the size of an ordinary change in the variable.
    spread: float = 1.0
    #: By design and then by row of the table, those of the variable's columns that change.
    moved: Mapping[str, list[Array]] = {}


class Variables:
    """The variables of some of a model's designs, on its training rows.

    A term is a variable in its own right where the data's column cannot be moved smoothly through
    it: a step such as ``I(x > 3)`` that is the only use of ``x``, a lag, or a part of a date.
    """

    def __init__(self, inputs: Inputs, designs: Collection[str], atexog: Any) -> None:
        rows = inputs.rows
        self.specs = {name: spec for name, spec in inputs.schema.specs.items() if name in designs}
        self._designs = {name: getattr(rows, name) for name in self.specs}
        self._values: dict[str, Any] = {}
        self._steps: set[str] = set()
        atexog = self._by_name(atexog)
        if inputs.frame is None:
            for name, spec in reversed(self.specs.items()):
                self._values |= dict(zip(spec.names, self._designs[name].T, strict=True))
        else:
            self._values = {name: column.values for name, column in inputs.frame.items()}
            self._promote_terms(atexog)
        #: Those that have an effect. A constant that is not 1 is still an intercept.
        self.names = [
            name
            for name in used_variables(self.specs.values())
            if inputs.frame is not None or _varies(self._values[name])
        ]
        specs = self.specs | self._offset(inputs, [*self.names, *atexog])
        values = {name: self._values[name] for name in used_variables(specs.values())}
        factors = {name for name in values if not _is_number(values[name])}
        factors.update(
            name for spec in specs.values() for name in values if spec.variables.get(name)
        )
        weights = rows.weights * rows.sizes
        self.training = Covariates(
            specs, self._designs, values, frozenset(factors), weights / weights.sum()
        )
        self.settings = {name: self._setting(name, value) for name, value in atexog.items()}

    def _by_name(self, atexog: Any) -> dict[str, Any]:
        """Read ``atexog``, which may also count the design's columns, as statsmodels' does."""
        spec = self.specs["exog"]
        if isinstance(atexog, pd.DataFrame) and len(atexog) == 1:
            atexog = {name: column.iloc[0] for name, column in atexog.items()}
        elif atexog is not None and not isinstance(atexog, Mapping | pd.Series):
            if np.size(atexog) != len(spec.names):
                raise InputError(
                    "atexog must map variables to values, as in {'x': 1}, or be one row of the "
                    f"design, with {len(spec.names)} columns, but its shape is {np.shape(atexog)}."
                )
            atexog = dict(enumerate(np.ravel(atexog)))
        named = {}
        for key, value in ({} if atexog is None else atexog).items():
            if isinstance(key, int | np.integer) and 0 <= key < len(spec.names):
                key = spec.names[key]
            if key not in spec.names or spec.parts[spec.names.index(key)] or value != 1:
                named[key] = value
        return named

    def _promote_terms(self, atexog: Mapping[str, Any]) -> None:
        terms = {code: e for spec in self.specs.values() for code, e in spec.expressions.items()}
        levels = {
            code: found for spec in self.specs.values() for code, found in spec.levels.items()
        }
        direct = {
            name for e in terms.values() for name in (e.columns if e.bare else e.declared_columns)
        }
        values = {}
        for code, expression in terms.items():
            if not expression.rowwise:
                values[code] = self._fitted_column(code, expression)
            elif not direct.issuperset(expression.columns):
                head = {name: self._values[name][:256] for name in expression.columns}
                dated = any(column.dtype.kind in "mM" for column in head.values())
                if code in levels or dated or _is_indicator(evaluated(expression, head).values):
                    values[code] = evaluated(expression, self._values).values
        steps = {code for code in values if code in levels or _is_indicator(values[code])}
        smooth = [name for code in terms.keys() - steps for name in terms[code].columns]
        for code, column in values.items():
            expression = terms[code]
            if code in steps:
                own = not {*smooth, *direct, *atexog}.issuperset(expression.columns)
            else:
                own = column.ndim == 1 and any(
                    self._values[name].dtype.kind in "mM" and smooth.count(name) == 1
                    for name in expression.columns
                )
            if own or not expression.rowwise:
                self._steps.update({code} & steps)
                self._values[code] = column
                for name, spec in self.specs.items():
                    if code in spec.expressions:
                        self.specs[name] = replace(
                            spec,
                            expressions=spec.expressions | {code: Expression.of_column(code)},
                            variables=spec.variables | {code: levels.get(code)},
                        )

    def _fitted_column(self, code: str, expression: Expression) -> Array:
        """Recover a term that depends on other rows from the design, which alone holds it."""
        for name, spec in self.specs.items():
            if code in spec.terms and code not in spec.levels:
                column, *others = self._designs[name][:, spec.terms[code]].T
                if not others:
                    return column
        return evaluated(expression, self._values).values

    def _offset(self, inputs: Inputs, moved: list[str]) -> dict[str, DesignSpec]:
        """Split the offset into the terms that move with a variable, and a rest that is kept."""
        schema, offset = inputs.schema, inputs.rows.offset
        if offset is None:
            return {}
        terms = list(schema.roles.get("offset", []))
        if inputs.frame is not None and (column := schema.arguments.get("offset")):
            terms.append(Expression.of_column(column))
        terms = [term for term in terms if set(moved) & set(term.columns)]
        columns = [evaluated(term, self._values).values for term in terms]
        self._values[_OFFSET] = offset - sum(columns)
        self._designs["offset"] = np.column_stack([*columns, self._values[_OFFSET]])
        terms.append(Expression.of_column(_OFFSET))
        codes, parts = [term.code for term in terms], [[Part(term.code, 0)] for term in terms]
        expressions = dict(zip(codes, terms, strict=True))
        return {"offset": DesignSpec(codes, {}, {}, {}, {}, expressions, parts)}

    def check(self, name: Any, argument: str, known: Collection[str]) -> None:
        """Refuse a name that is not among the variables."""
        if name not in known:
            known = [other for other in known if other != _OFFSET]
            close = difflib.get_close_matches(str(name), known, n=1)
            raise InputError(
                f"{argument} names {name!r}, which is not a variable of the mean. "
                + (f"Did you mean {close[0]!r}? " if close else "")
                + f"The variables are {listing(known, 20) or 'none'}."
            )

    def _setting(self, name: str, value: Any) -> Any:
        """Return a user's value as a vector of one entry, of the variable's own type."""
        self.check(name, "atexog", self.training.variables)
        if name not in self.training.factors:
            if not isinstance(value, Real | np.bool_) or not np.isfinite(float(value)):
                raise InputError(f"atexog must give {name} one finite number, not {value!r}.")
            return np.array([value], dtype=float)
        values, levels = self._levels(name)
        place = match_levels([value.strip() if isinstance(value, str) else value], _plain(levels))
        if place[0] < 0:
            raise InputError(
                f"atexog gives {name} the level {value!r}, but it has {listing(levels)}."
            )
        return values[place]

    def _levels(self, name: str) -> tuple[Any, list[Any]]:
        """Return a factor's distinct values, as a vector of its own type and as a list."""
        codes, levels = factorize(Column(self._values[name], None))
        example = np.empty(len(levels), dtype=np.intp)
        example[codes] = np.arange(len(codes))
        return self._values[name][example], levels

    def held(self, at: str) -> Covariates:
        """Return the one row that ``at`` and ``atexog`` describe."""
        training, settings = self.training, dict(self.settings)
        for name, values in training.variables.items():
            if name in settings:
                continue
            if name not in training.factors:
                if at == "median":
                    settings[name] = _median(values, training.weights)
                elif at == "zero" and name in self.names:
                    settings[name] = np.zeros(1)
                else:
                    settings[name] = (values[0] + training.weights @ (values - values[0]))[None]
            elif at == "median":
                shares = np.bincount(factorize(Column(values, None))[0], training.weights)
                settings[name] = self._levels(name)[0][[shares.argmax()]]
            elif at == "zero":
                settings[name] = self._contrasts(name).levels[:1]
        return training.pool(settings)

    def effect(self, name: str, dummy: bool = False, count: bool = False) -> Effect:
        """Decide how a variable is moved."""
        values = self._values[name]
        if name in self.training.factors:
            if values.dtype.kind in "mM" and not self._declaration(name):
                raise InputError(
                    f"{name} holds dates, which have no slope. Store the number that the formula "
                    "derives from it as a column, or name the other variables in variables=."
                )
            return self._contrasts(name)
        if (dummy or count or name in self._steps) and _is_indicator(values):
            if dummy or name in self._steps:
                return Effect(name, "levels", [name], np.array([0.0, 1.0]))
        elif count and all(((v >= 0) & (v == np.round(v))).all() for v in (values[:256], values)):
            return Effect(name, "count", [name])
        sample = values[:: len(values) // 4096 + 1]
        spread = np.std(sample) or np.std(values) or abs(values[0]) or 1.0
        return Effect(name, "slope", [name], spread=float(spread))

    def _declaration(self, name: str) -> tuple[DesignSpec, str] | None:
        """Find the first term that codes the variable itself as a factor."""
        for spec in self.specs.values():
            for code in spec.levels:
                term = spec.expressions[code]
                if term.columns == [name] and (term.bare or term.declared_columns):
                    return spec, code
        return None

    def _contrasts(self, name: str) -> Effect:
        """Compare each level with the reference, under the name of its coefficient."""
        values, levels = self._levels(name)
        order, label, names = np.arange(len(levels)), name, {}
        if declaration := self._declaration(name):
            spec, label = declaration
            known, alone = spec.levels[label], {}
            position = match_levels(list(evaluated_levels(spec, label, name, values)), known)
            indicated = set()
            for column, parts in zip(spec.names, spec.parts, strict=True):
                for code, coding in parts:
                    if code == label and list(coding[1]) == [1.0] and f"{label}[T." in column:
                        indicated.add(coding[0][0])
                    if code == label and list(coding[1]) == [1.0] and len(parts) == 1:
                        alone[coding[0][0]] = column
            # Under treatment coding the reference is the level that has no column.
            order = np.lexsort([position, [place in indicated for place in position]])
            names = {own: alone[place] for own, place in enumerate(position) if place in alone}
        rows = [names.get(own, f"{label}[T.{level_text(levels[own])}]") for own in order[1:]]
        return Effect(name, "levels", rows, values[order])

    def jumps(self, name: str) -> list[str]:
        """List the categorical terms that depend on a number, whose slope is blind to them."""
        found = (
            code
            for s in self.specs.values()
            for code in s.levels
            if name in s.expressions[code].columns
        )
        return list(dict.fromkeys(found))


def evaluated_levels(spec: DesignSpec, code: str, name: str, values: Any) -> list[Any]:
    """Return the level that a factor's term gives to each value of its variable."""
    codes, levels = factorize(evaluated(spec.expressions[code], {name: values}))
    return [levels[place] for place in codes]


def _plain(levels: list[Any]) -> list[Any]:
    return [plain_level(level) for level in levels]


def _is_number(values: Any) -> bool:
    return isinstance(values, np.ndarray) and values.dtype.kind in "iuf"


def _is_indicator(values: Any) -> bool:
    if not _is_number(values) or values.ndim > 1:
        return False
    return all(((part == 0) | (part == 1)).all() for part in (values[:256], values))


def _varies(values: Array) -> bool:
    return any((part != values[0]).any() for part in (values[:256], values))


def _median(values: Array, weights: Array) -> Array:
    """Return the median of the sample in which each row is repeated by its weight."""
    if weights.min() == weights.max():
        return np.median(values, keepdims=True)
    halves = [0.5 - 1e-12, 0.5 + 1e-12]
    return np.quantile(values, halves, weights=weights, method="inverted_cdf").mean(keepdims=True)
