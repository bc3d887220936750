"""Read a model's training rows from a formula or from arrays, through one row mask."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from plinkglm.arguments import listing
from plinkglm.arrays import Array
from plinkglm.design.columns import Column, refuse_missing_ids
from plinkglm.design.dot import expand_dot
from plinkglm.design.expression import Expression, Value
from plinkglm.design.formula import Formula, RandomTerms, parse, parse_submodel
from plinkglm.design.inputs import Inputs
from plinkglm.design.mask import RowMask
from plinkglm.design.response import submodel_prefix
from plinkglm.design.schema import Schema, add_offsets, group_codes, refuse_infinite_matrix
from plinkglm.design.spec import DesignSpec, lookup, trimmed
from plinkglm.design.table import Table, as_block, missing_rows
from plinkglm.exceptions import InputError

_RESERVED = ("alpha", "log_alpha")
# Unnamed columns of different designs must not pass for the same variable.
_LETTERS = {"exog": "x", "exog_scale": "z", "exog_re": "w"}


def read_formula(
    formula: str,
    data: Any,
    *,
    binary: bool,
    event: Any = None,
    scale_formula: str | None = None,
    scale_constant: bool = False,
    random: bool = False,
    groups: Any = None,
    re_formula: str | None = None,
    offset: Any = None,
    freq_weights: Any = None,
    sampling_weights: Any = None,
    var_weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    namespace: Mapping[str, Any],
) -> Inputs:
    """Build a model's rows from a formula.

    Parameters
    ----------
    formula : str
        patsy's language, with ``cbind()``, ``offset()``, ``.`` and lme4's bars.
    data : DataFrame, dict or polars.DataFrame
    binary : bool
        The response is two classes or two counts, rather than continuous.
    event : optional
        The class whose probability is modelled.
    scale_formula : str, optional
        The terms of the scale or dispersion submodel.
    scale_constant : bool
        If false, that submodel is coded with an intercept, which is then removed.
    random : bool
        The model has random effects, from bars or from ``groups`` and ``re_formula``.
    groups, offset, freq_weights, sampling_weights, var_weights : str or array, optional
        A column's name, or a value for each row.
    subset : array or str, optional
        A boolean mask, the name of one, or row labels.
    missing : {"drop", "raise"}
    namespace : mapping
        The caller's names, from `caller_namespace`.

    Examples
    --------
    >>> data = {"y": ["no", "yes", "yes"], "x": [1.0, 2.0, None]}
    >>> inputs = read_formula("y ~ x", data, binary=True, namespace={})
    >>> inputs.schema.mean.names, inputs.schema.event, inputs.n_dropped
    (['Intercept', 'x'], 'yes', 1)
    """
    per_row = {"groups": groups, "offset": offset, "freq_weights": freq_weights}
    per_row |= {"sampling_weights": sampling_weights, "var_weights": var_weights}
    parsed, table = parse(formula), Table(data).subset(subset)
    mask = RowMask(table, missing, **per_row)
    if parsed.has_dot and parsed.response:
        reserved = _RESERVED if binary else ()
        parsed = expand_dot(formula, table, per_row | {"subset": subset}, reserved, namespace)
    if not parsed.response or not parsed.terms:
        raise InputError(f"The formula {formula!r} needs a response and a term, as in 'y ~ x'.")
    effects = _random_terms(parsed, random, groups, re_formula)
    terms = {"exog": parsed.terms}
    if scale_formula is not None:
        argument = "dispersion_formula" if scale_constant else "scale_formula"
        terms["exog_scale"] = parse_submodel(scale_formula, argument)
        if not any(terms["exog_scale"]) and not scale_constant:
            del terms["exog_scale"]
        elif not terms["exog_scale"]:
            raise InputError(f"{argument}={scale_formula!r} has no terms. Use '~ 1'.")
    if effects:
        terms["exog_re"] = effects.terms
    codes = {"response": parsed.response, "offset": parsed.offsets}
    codes["groups"] = effects.group if effects else ()

    every = [code for part in (codes.values(), *terms.values()) for term in part for code in term]
    expressions = {c: Expression.bind(c, mask.table, namespace) for c in dict.fromkeys(every)}
    variables = dict.fromkeys(name for e in expressions.values() for name in e.columns)
    mask.drop_missing({name: mask.table.missing(name) for name in variables})
    value_of = lookup(_learn(expressions, parsed.response, mask), expressions, mask.table)

    table = mask.table
    parts = [value_of(code).column for code in parsed.response]
    response, arrays = mask.read(list(parsed.response), parts, binary, event)
    roles = {role: [expressions[code] for code in found] for role, found in codes.items() if found}
    add_offsets(arrays, roles.get("offset", []), value_of, table.index)
    specs = {
        name: DesignSpec.learn(
            found,
            expressions,
            value_of,
            table,
            drop_intercept=name == "exog_scale" and not scale_constant,
        )
        for name, found in terms.items()
    }
    _check_names(specs, binary, "Write Q({name!r}) in the formula, or rename the column.")
    arrays |= {name: spec.fill(value_of, table) for name, spec in specs.items()}

    grouping: dict[str, Any] = {}
    if effects:
        spec = specs["exog_re"]
        if effects.separate and (spec.levels or len(spec.names) > len(effects.terms)):
            raise InputError(
                "Each of several bars must be one numeric column. Write (1 + f | g) for correlated "
                "effects, or (1 + f || g) for independent ones."
            )
        columns = [value_of(code).column for code in effects.group] or [mask.columns["groups"]]
        name = ":".join(
            expressions[c].columns[0] if expressions[c].bare else c for c in effects.group
        )
        grouping = _grouping(arrays, columns, name or _name(groups, "group"))
        grouping["correlated"] = effects.correlated
    schema = Schema(
        formula,
        response,
        True,
        specs["exog"],
        specs.get("exog_scale"),
        specs.get("exog_re"),
        arguments=mask.arguments,
        roles=roles,
        **grouping,
    )
    named = [*variables, *filter(None, mask.arguments.values())]
    return mask.inputs(arrays, schema, _variables(named, table, specs["exog"], arrays["exog"]))


def read_arrays(
    endog: Any,
    exog: Any,
    *,
    binary: bool,
    event: Any = None,
    exog_scale: Any = None,
    exog_re: Any = None,
    groups: Any = None,
    offset: Any = None,
    freq_weights: Any = None,
    sampling_weights: Any = None,
    var_weights: Any = None,
    missing: str = "drop",
) -> Inputs:
    """Build a model's rows from a response and design matrices.

    Two columns of ``endog`` are the events and the non-events. No intercept is added, but
    ``groups`` without ``exog_re`` gives a random intercept. A complete float ``exog`` is used
    in place. The other arguments are those of `read_formula`.

    >>> read_arrays([0, 1, 1], [[1, 0.5], [1, 2], [1, 3]], binary=True).schema.mean.names
    ['const', 'x1']
    """
    if exog_re is not None and groups is None:
        raise InputError("exog_re needs groups=, with each row's group.")
    given = {"exog": exog, "exog_scale": exog_scale, "exog_re": exog_re}
    blocks = {k: as_block(v, k) for k, v in given.items() if v is not None or k == "exog"}
    outcome = as_block(endog, "endog")
    if outcome.shape[1] not in (1, 2):
        raise InputError(
            f"endog must have one column, or two of events and non-events, not {outcome.shape[1]}."
        )
    labelled = [value for value in (exog, endog) if isinstance(value, pd.Series | pd.DataFrame)]
    if len(outcome) != len(blocks["exog"]):
        raise InputError(f"endog has {len(outcome):,} rows, but exog has {len(blocks['exog']):,}.")
    if isinstance(exog, pd.DataFrame):
        table = Table(exog)
    elif labelled:
        table = Table.of_columns({}, labelled[0].index, labelled=True)
    else:
        table = Table.of_length(len(outcome))

    mask = RowMask(
        table,
        missing,
        groups=groups,
        offset=offset,
        freq_weights=freq_weights,
        sampling_weights=sampling_weights,
        var_weights=var_weights,
    )
    if isinstance(outcome, pd.DataFrame):
        vectors = [vector for _, vector in outcome.items()]
    else:
        vectors = list(outcome.T)
    defaults = ["y"] if len(vectors) == 1 else ["events", "non_events"]
    names = [_name(vector, default) for vector, default in zip(vectors, defaults, strict=True)]
    parts = [table.per_row(vector, "endog") for vector in vectors]
    matrices = {name: table.matrix(block, name) for name, block in blocks.items()}
    gaps = {name: missing_rows(matrix) for name, matrix in matrices.items()}
    mask.drop_missing(
        gaps | {name: part.missing for name, part in zip(defaults, parts, strict=True)}
    )
    mask.drop_empty([part.take(mask.table.rows) for part in parts], names)

    rows = mask.table.rows
    response, arrays = mask.read(names, [part.take(rows) for part in parts], binary, event)
    specs = {}
    for name, matrix in matrices.items():
        arrays[name] = matrix if rows is None else matrix[rows]
        specs[name] = _matrix_spec(blocks[name], arrays[name], name)
        if gaps[name] is not None:
            refuse_infinite_matrix(arrays[name], specs[name].names, mask.table.index)
    _check_names(specs, binary, "Rename the column.")
    grouping = {}
    if groups is not None:
        grouping = _grouping(arrays, [mask.columns["groups"]], _name(groups, "group"))
        if exog_re is None:
            arrays["exog_re"] = np.ones((len(mask.table), 1))
            specs["exog_re"] = DesignSpec.of_columns(["Intercept"], intercept=0)
    pandas = bool(labelled) or isinstance(blocks["exog"], pd.DataFrame)
    schema = Schema(
        None,
        response,
        pandas,
        specs["exog"],
        specs.get("exog_scale"),
        specs.get("exog_re"),
        arguments=mask.arguments,
        **grouping,
    )
    return mask.inputs(arrays, schema, None)


def _learn(
    expressions: Mapping[str, Expression], response: Sequence[str], mask: RowMask
) -> dict[str, Value]:
    """Evaluate the transforms, drop the rows where they fail, and learn again from the rest."""
    values = {code: e.learn(mask.table) for code, e in expressions.items() if not e.bare}
    keep = mask.drop_missing({code: value.column.missing for code, value in values.items()})
    parts = [
        trimmed(values[code], keep).column
        if code in values
        else expressions[code].evaluate(mask.table).column
        for code in response
    ]
    for code, part in zip(response, parts, strict=True):
        if part.values.ndim > 1:
            raise InputError(f"The response {code} has several columns. Write counts as 'a + b'.")
    keep[keep] = mask.drop_empty(parts, response)
    if not keep.all():
        for code, first in values.items():
            again = expressions[code].learn(mask.table)
            # A lag would lose one more row each time, so it keeps its first values.
            values[code] = again if again.column.missing is None else trimmed(first, keep)
    return values


def _random_terms(
    parsed: Formula, random: bool, groups: Any, re_formula: str | None
) -> RandomTerms | None:
    by_argument = groups is not None or re_formula is not None
    if not random:
        if parsed.random or by_argument:
            raise InputError(
                "This model has no random effects. Use PowerLinkGLMM for a term such as (1 | g), "
                "or write I(a | b) for a logical or."
            )
        return None
    if parsed.random and by_argument:
        raise InputError(
            "Give the random effects by a bar or by groups= and re_formula=, not both."
        )
    if not parsed.random and groups is None:
        raise InputError("A mixed model needs a random term such as (1 | g), or groups=.")
    effects = parsed.random or RandomTerms(
        parse_submodel(re_formula or "1", "re_formula"), (), True
    )
    if not effects.terms:
        raise InputError("The random term has no effects. For a random intercept, write (1 | g).")
    return effects


def _grouping(arrays: dict[str, Any], columns: Sequence[Column], name: str) -> dict[str, Any]:
    if any(column.values.ndim > 1 for column in columns):
        raise InputError(f"The groups {name} must be one column, as in (1 | g).")
    for column in columns:
        refuse_missing_ids(column, name)
    arrays["groups"], levels = group_codes(columns)
    if len(levels) < 2:
        raise InputError(f"Random effects need two or more groups, but {name} is {levels[0]!r}.")
    return {"group_name": name, "group_levels": levels}


def _name(value: Any, default: str) -> str:
    name = value if isinstance(value, str) else getattr(value, "name", None)
    return name if isinstance(name, str) else default


def _check_names(specs: Mapping[str, DesignSpec], binary: bool, advice: str) -> None:
    """Make sure that each parameter will have a name of its own."""
    names = list(specs["exog"].names)
    for name in _RESERVED if binary else ():
        if name in specs["exog"].terms:
            raise InputError(
                f"{name!r} is the name of the link's shape parameter. {advice.format(name=name)}"
            )
    if "exog_scale" in specs:
        names += [submodel_prefix(binary) + name for name in specs["exog_scale"].names]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Two parameters would be named {listing(repeated)}. Rename a column.")


def _matrix_spec(block: Any, matrix: Array, argument: str) -> DesignSpec:
    """Name a matrix's columns as statsmodels does, and find its intercept."""
    if not matrix.shape[1]:
        raise InputError(f"{argument} has no columns. For an intercept, pass a column of ones.")
    candidates = (matrix[:32] == 1).all(axis=0).nonzero()[0].tolist()
    intercept = next((place for place in candidates if (matrix[:, place] == 1).all()), None)
    if isinstance(block, pd.DataFrame) and not isinstance(block.columns, pd.RangeIndex):
        return DesignSpec.of_columns([str(name) for name in block.columns], intercept)
    names = [
        f"{_LETTERS[argument]}{place + 1}"
        for place in range(matrix.shape[1] - (intercept is not None))
    ]
    if intercept is not None:
        names.insert(intercept, "Intercept" if argument == "exog_re" else "const")
    return DesignSpec.of_columns(names, intercept)


def _variables(names: Sequence[str], table: Table, spec: DesignSpec, exog: Array) -> dict[str, Any]:
    """Copy the used columns. Floats that the design already holds are views of it."""
    columns = {}
    for name in dict.fromkeys(names):
        if spec.term_factors.get(name) == (name,) and table.whole(name).values.dtype == float:
            columns[name] = exog[:, spec.terms[name].start]
        else:
            values = table[name].values
            columns[name] = values.copy() if table.rows is None else values
    return columns
