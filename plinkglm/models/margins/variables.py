"""What counts as a variable of a model, which effect it has, and where the others are held."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from plinkglm.arguments import listing, suggestion
from plinkglm.arrays import Array
from plinkglm.design import DesignSpec, Inputs
from plinkglm.design.columns import (
    Column,
    factorize,
    known_codes,
    level_text,
    match_levels,
    plain_level,
)
from plinkglm.design.expression import Expression
from plinkglm.design.spec import Part
from plinkglm.design.table import Table
from plinkglm.exceptions import InputError
from plinkglm.models.margins.covariates import Covariates, evaluated, used_variables

#: The variable that holds whatever part of the offset does not move with the others.
_OFFSET = "(offset)"


class Effect(NamedTuple):
    """How one variable is moved, and the rows that this gives in a table."""

    variable: str
    kind: Literal["slope", "levels", "count"]
    names: list[str]
    #: For "levels", the variable's values, the reference first.
    levels: Any = None
    #: For "slope", the variable's training values, which set the size of a difference's step.
    values: Any = None
    #: By design and then by row of the table, those of the variable's columns that change.
    moved: Mapping[str, list[Array]] = {}


class Variables:
    """The variables of some of a model's designs, on its training rows.

    A term is a variable in its own right where the data's column cannot be moved smoothly through
    it: steps such as ``I(x > 3)`` or ``x // 10`` that are the only use of ``x``, a lag, or a part
    of a date.
    """

    def __init__(self, inputs: Inputs, designs: Collection[str], atexog: Any) -> None:
        rows = inputs.rows
        self.specs = {name: spec for name, spec in inputs.schema.specs.items() if name in designs}
        self._designs = {name: getattr(rows, name) for name in self.specs}
        self._values: dict[str, Any] = {}
        self._steps: set[str] = set()
        atexog = self._by_name(atexog)
        if inputs.variables is None:
            for name, spec in reversed(self.specs.items()):
                self._values |= dict(zip(spec.names, self._designs[name].T, strict=True))
        else:
            self._values = dict(inputs.variables)
            self._promote_terms(atexog)
        #: Those that have an effect. A constant that is not 1 is still an intercept.
        self.names = [
            name
            for name in used_variables(self.specs.values())
            if inputs.variables is not None or _varies(self._values[name])
        ]
        specs = self.specs | self._offset(inputs, [*self.names, *atexog])
        values = {name: self._values[name] for name in used_variables(specs.values())}
        factors = {name for name in values if not _is_number(values[name])}
        factors |= {name for name in values for spec in specs.values() if spec.variables.get(name)}
        weights = rows.weighted_trials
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

    def _promote_terms(self, atexog: dict[str, Any]) -> None:
        """Make variables of the terms that need it, and carry ``atexog`` over to them."""
        specs = self.specs.values()
        terms = {code: term for spec in specs for code, term in spec.expressions.items()}
        levels = {code: found for spec in specs for code, found in spec.levels.items()}
        direct = {n for t in terms.values() for n in (t.columns if t.bare else t.declared_columns)}
        uses = Counter(name for term in terms.values() for name in term.columns)
        own, steps = {}, {}
        for code, term in terms.items():
            if not term.rowwise:
                own[code] = self._fitted_column(code, term)
            elif not direct.issuperset(term.columns):
                columns = {name: self._values[name] for name in term.columns}
                alone = [name for name in columns if uses[name] == 1]
                if code in levels or _holds(term, columns, _gives_indicator):
                    steps[code] = evaluated(term, columns).values
                elif any(_holds(term, columns, partial(_is_stepwise, name)) for name in alone):
                    own[code] = evaluated(term, columns).values
        smooth = {name for code in terms.keys() - steps for name in terms[code].columns} | direct
        own |= {code: steps[code] for code in steps if not smooth.issuperset(terms[code].columns)}
        self._values |= own
        self._steps = own.keys() & steps
        bare = {code: Expression.of_column(code) for code in own}
        for name, spec in self.specs.items():
            self.specs[name] = replace(
                spec,
                expressions={code: bare.get(code, t) for code, t in spec.expressions.items()},
                variables=spec.variables | {code: levels.get(code) for code in own},
            )
        settled = [c for c in own if terms[c].rowwise and atexog.keys() >= set(terms[c].columns)]
        for code in settled:
            row = {name: [atexog[name]] for name in terms[code].columns}
            atexog[code] = evaluated(terms[code], row).values[0]
        for name in {name for code in settled for name in terms[code].columns}:
            if name not in used_variables(self.specs.values()):
                del atexog[name]

    def _fitted_column(self, code: str, term: Expression) -> Any:
        """Recover the training values of a term that depends on other rows."""
        for name, spec in self.specs.items():
            if code in spec.terms and code not in spec.levels:
                column, *others = self._designs[name][:, spec.terms[code]].T
                if not others:
                    return column
        again = replace(term).learn(Table({name: self._values[name] for name in term.columns}))
        if again.column.missing is not None or again.column.values.ndim > 1:
            raise InputError(
                f"The value of {code} in one row depends on the other rows, so it cannot be "
                "held or moved. Store it in the data, and fit again."
            )
        return again.column.values

    def _offset(self, inputs: Inputs, moved: list[str]) -> dict[str, DesignSpec]:
        """Split the offset into the terms that move with a variable, and a rest that is kept."""
        schema, offset = inputs.schema, inputs.rows.offset
        if offset is None:
            return {}
        terms = list(schema.roles.get("offset", []))
        if inputs.variables is not None and (column := schema.arguments.get("offset")):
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
            raise InputError(
                f"{argument} names {name!r}, which is not a variable of the mean."
                f"{suggestion(name, known)} The variables are {listing(known, 20) or 'none'}."
            )

    def _setting(self, name: str, value: Any) -> Any:
        """Return a user's value as a vector of one entry, of the variable's own type."""
        self.check(name, "atexog", self.training.variables)
        if name not in self.training.factors:
            if not isinstance(value, Real | np.bool_) or not np.isfinite(float(value)):
                several = " Call once for each value." * (np.ndim(value) > 0)
                raise InputError(
                    f"atexog must give {name} one finite number, not {value!r}.{several}"
                )
            return np.array([value], dtype=float)
        values, levels = self._levels(name)
        place = match_levels(
            [value.strip() if isinstance(value, str) else value], list(map(plain_level, levels))
        )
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
        return Effect(name, "slope", [name], values=values)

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
        order, names = np.arange(len(levels)), [f"{name}[T.{level_text(v)}]" for v in levels]
        if declaration := self._declaration(name):
            spec, code = declaration
            known, (coded, alone) = spec.levels[code], _dummies(spec, code)
            places = known_codes(evaluated(spec.expressions[code], {name: values}), known, code)
            order = np.lexsort([places, np.isin(places, coded)])
            names = [alone.get(place, f"{code}[T.{known[place]}]") for place in places.tolist()]
        return Effect(name, "levels", [names[level] for level in order[1:]], values[order])

    def jumps(self, name: str) -> list[str]:
        """List the categorical terms that depend on a number, whose slope is blind to them."""
        terms = {
            code: spec.expressions[code] for spec in self.specs.values() for code in spec.levels
        }
        return [code for code, term in terms.items() if name in term.columns]


def _dummies(spec: DesignSpec, factor: str) -> tuple[list[int], dict[int, str]]:
    """Return the levels that treatment coding sets against a reference, and their main effects."""
    coded: list[int] = []
    alone: dict[int, str] = {}
    for column, parts in zip(spec.names, spec.parts, strict=True):
        for code, coding in parts:
            if code == factor and list(coding[1]) == [1.0]:
                coded += coding[0] if f"{factor}[T." in column else []
                alone |= {coding[0][0]: column} if len(parts) == 1 else {}
    return coded, alone


def _holds(term: Expression, columns: dict[str, Any], test: Callable[..., bool]) -> bool:
    """Test a term on a few rows, which refutes most cheaply, and then on all."""
    return test(term, {name: v[:256] for name, v in columns.items()}) and test(term, columns)


def _gives_indicator(term: Expression, columns: dict[str, Any]) -> bool:
    return _is_indicator(evaluated(term, columns).values)


def _is_stepwise(name: str, term: Expression, columns: dict[str, Any]) -> bool:
    """Tell whether a term is one number that has no slope in a column, as ``x // 10`` is."""
    x, values = columns[name], evaluated(term, columns).values
    if values.ndim > 1 or not _is_number(x):
        return values.ndim == 1 and x.dtype.kind in "mM"
    step = np.maximum(1e-6 * np.std(x), 16 * np.spacing(np.abs(x)))
    left, right = (evaluated(term, columns | {name: x + h}).values == values for h in (-step, step))
    return bool((left | right).all())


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
