"""The models that a set of terms can form, all on the rows of the largest."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from plinkglm.arguments import listing, one_or_several
from plinkglm.arrays import Array
from plinkglm.design import DesignSpec, Inputs
from plinkglm.design.formula import parse, parse_submodel
from plinkglm.design.response import submodel_prefix
from plinkglm.design.spec import evaluate
from plinkglm.design.table import Table
from plinkglm.exceptions import InputError


class Term(NamedTuple):
    """A term of the mean, whose prefix is empty, or of the scale or the dispersion."""

    prefix: str
    name: str
    factors: frozenset[str]

    @property
    def label(self) -> str:
        return self.prefix + self.name

    def is_margin_of(self, other: Term) -> bool:
        return self.prefix == other.prefix and self.factors < other.factors


Terms: TypeAlias = frozenset[Term]


class Scope:
    """The terms of a model's mean and of its scale or dispersion, intercepts included."""

    def __init__(self, inputs: Inputs) -> None:
        schema = inputs.schema
        self.inputs = inputs
        self.prefix = submodel_prefix(schema.response.binary)
        self.terms = [
            Term(prefix, name, frozenset(factors))
            for prefix, spec in (("", schema.mean), (self.prefix, schema.scale))
            for name, factors in (spec.term_factors if spec else {}).items()
        ]

    def required(self) -> Terms:
        """Return the intercepts, and the fixed terms that have a random slope."""
        random = self.inputs.schema.random
        slopes = set(map(frozenset, random.term_factors.values())) if random else set()
        return self.with_margins(
            term for term in self.terms if not term.factors or term.factors in slopes
        )

    def with_margins(self, terms: Iterable[Term]) -> Terms:
        """Return some terms, and those that they contain."""
        terms = set(terms)
        return frozenset(
            term for term in self.terms if term in terms or any(map(term.is_margin_of, terms))
        )

    def find(self, labels: str | Iterable[str], argument: str) -> Terms:
        """Look up terms by label, or as a formula would write them, with their margins."""
        by_label = {term.label: term for term in self.terms}
        by_factors = {(term.prefix, term.factors): term for term in self.terms}
        found = []
        for label in one_or_several(labels):
            if label in by_label:
                found.append(by_label[label])
                continue
            prefix = self.prefix if str(label).startswith(self.prefix) else ""
            for factors in filter(None, parse_submodel(str(label).removeprefix(prefix), argument)):
                if (prefix, frozenset(factors)) not in by_factors:
                    raise InputError(
                        f"{argument} names {prefix + ':'.join(factors)!r}, which is no term of the "
                        f"model. It has {listing(by_label, 30)}."
                    )
                found.append(by_factors[prefix, frozenset(factors)])
        return self.with_margins(found)

    def additions(self, chosen: Terms) -> Iterator[Term]:
        """Yield the absent terms whose margins are all present."""
        absent = [term for term in self.terms if term not in chosen]
        return (term for term in absent if not any(other.is_margin_of(term) for other in absent))

    def deletions(self, chosen: Terms, kept: Terms) -> Iterator[Term]:
        """Yield the present terms that no other contains, and that the model can do without."""
        free = [term for term in self.terms if term in chosen and term not in kept]
        outermost = (term for term in free if not any(map(term.is_margin_of, chosen)))
        return (term for term in outermost if self.is_model(chosen - {term}))

    def is_model(self, chosen: Terms) -> bool:
        """Tell whether the mean, and any dispersion, has a term. A scale needs none."""
        needed = {term.prefix for term in self.terms} - {"scale_"}
        return needed <= {term.prefix for term in chosen}

    def fewest_columns(self, chosen: Terms) -> int:
        """Count the columns of some terms in the largest model. Alone, they may need more."""
        schema = self.inputs.schema
        spans = [
            spec.terms[name]
            for prefix, spec in (("", schema.mean), (self.prefix, schema.scale))
            if spec
            for name in self._names(chosen, prefix)
        ]
        return sum(span.stop - span.start for span in spans)

    def _names(self, chosen: Terms, prefix: str) -> list[str]:
        return [term.name for term in self.terms if term in chosen and term.prefix == prefix]

    def formulas(self, chosen: Terms) -> dict[str, str]:
        """Write the formula of the mean and, if the largest model has one, of the submodel."""
        schema = self.inputs.schema
        mean = _right_side(schema.mean, self._names(chosen, ""))
        if schema.formula is None:
            formulas = {"formula": f"{schema.endog_name} ~ {mean}"}
        else:
            formulas = {"formula": _rewritten(schema.formula, mean)}
        if schema.scale is not None:
            binary = schema.response.binary
            side = _right_side(schema.scale, self._names(chosen, self.prefix), implied=binary)
            formulas["scale_formula" if binary else "dispersion_formula"] = f"~ {side}"
        return formulas

    def narrowed(self, chosen: Terms) -> Inputs:
        """Return the inputs that these terms' formulas would give on the same rows."""
        inputs, schema = self.inputs, self.inputs.schema
        binary, names = schema.response.binary, self._names(chosen, self.prefix)
        if not self.is_model(chosen):
            raise InputError("The model would have no terms, not even an intercept.")
        mean, exog = self._design(schema.mean, inputs.rows.exog, self._names(chosen, ""), False)
        scale = exog_scale = None
        if schema.scale and inputs.rows.exog_scale is not None and names:
            scale, exog_scale = self._design(schema.scale, inputs.rows.exog_scale, names, binary)
        formula = schema.formula and self.formulas(chosen)["formula"]
        return replace(
            inputs,
            rows=replace(inputs.rows, exog=exog, exog_scale=exog_scale),
            schema=replace(schema, formula=formula, mean=mean, scale=scale),
        )

    def _design(
        self, spec: DesignSpec, matrix: Array, names: Sequence[str], implied: bool
    ) -> tuple[DesignSpec, Array]:
        """Return the design of some terms. ``implied`` says that it was coded with an intercept."""
        terms = [spec.term_factors[name] for name in names]
        present = {frozenset(term) for term in terms + [()] * implied}
        everywhere = present | set(map(frozenset, spec.term_factors.values()))
        # A factor loses a level where the term without it is present; otherwise it depends on
        # the other terms, as in "0 + f + g", and patsy must code it again.
        margins = (frozenset(t) - {code} for t in terms for code in t if code in spec.levels)
        if everywhere == present or all(margin in present for margin in margins):
            columns = [c for name in names for c in range(len(spec.names))[spec.terms[name]]]
            return _sliced(spec, names, columns), matrix[:, columns]
        expressions = {code: spec.expressions[code] for term in terms for code in term}
        table, value_of, complete = evaluate(expressions, Table(self.inputs.frame))
        if not complete.all():
            raise InputError("A term needs rows that were dropped. Make it a column of the data.")
        spec = DesignSpec.learn(terms, expressions, value_of, table, drop_intercept=implied)
        return spec, spec.fill(value_of, table)


def _sliced(spec: DesignSpec, names: Sequence[str], columns: Sequence[int]) -> DesignSpec:
    codes = dict.fromkeys(code for name in names for code in spec.term_factors[name])
    used = {column for code in codes for column in spec.expressions[code].columns}
    spans, start = {}, 0
    for name in names:
        spans[name] = slice(start, start + spec.terms[name].stop - spec.terms[name].start)
        start = spans[name].stop
    return DesignSpec(
        names=[spec.names[column] for column in columns],
        terms=spans,
        term_factors={name: spec.term_factors[name] for name in names},
        variables={name: levels for name, levels in spec.variables.items() if name in used},
        levels={code: levels for code, levels in spec.levels.items() if code in codes},
        expressions={code: spec.expressions[code] for code in codes},
        parts=[spec.parts[column] for column in columns],
    )


def _right_side(spec: DesignSpec, names: Sequence[str], implied: bool = False) -> str:
    return _sum([spec.term_factors[name] for name in names] + [()] * implied)


def _sum(terms: Sequence[tuple[str, ...]]) -> str:
    written = [":".join(term) for term in terms if term]
    return " + ".join(written if () in terms else ["0", *written]) or "1"


def _rewritten(formula: str, mean: str) -> str:
    """Replace a formula's fixed terms, and keep its response, offsets and random terms."""
    parsed = parse(formula)
    response = ", ".join(parsed.response)
    if len(parsed.response) > 1:
        plain = all(part.isidentifier() for part in parsed.response)
        response = " + ".join(parsed.response) if plain else f"cbind({response})"
    parts = [mean, *(f"offset({code})" for code in parsed.offsets)]
    if random := parsed.random:
        bar = "|" if random.correlated else "||"
        parts.append(f"({_sum(random.terms)} {bar} {':'.join(random.group)})")
    return f"{response} ~ {' + '.join(parts)}"
