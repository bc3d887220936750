"""The ``.`` of a formula: every column of the data that has no other part in the model."""

import keyword
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from plinkglm.design.columns import factorize
from plinkglm.design.expression import Expression
from plinkglm.design.formula import Formula, parse
from plinkglm.design.response import WEIGHTS
from plinkglm.design.table import Table
from plinkglm.design.text import is_unnamed, spelling
from plinkglm.exceptions import InputError

#: In a longer table than this, a column that counts the rows is taken for their numbers.
_FEW_ROWS = 20


def expand_dot(
    formula: str,
    table: Table,
    arguments: Mapping[str, Any],
    reserved: Collection[str],
    namespace: Mapping[str, Any],
) -> Formula:
    """Parse a formula whose ``.`` stands for the table's other columns.

    Those leave out what the response, the offsets, the groups and the per-row ``arguments`` use.
    A column with a ``reserved`` name is quoted.

    >>> table = Table({"y": [0, 1], "x": [3, 1], "id": [7, 8], "w": [1, 2]})
    >>> expand_dot("y ~ . - id", table, {"freq_weights": "w"}, (), {}).terms
    ((), ('x',))
    """
    parsed = parse(formula)
    table.refuse_twins()
    roles = [*parsed.response, *parsed.offsets, *(parsed.random.group if parsed.random else ())]
    taken = [name for code in roles for name in Expression.bind(code, table, namespace).columns]
    taken += [value for value in arguments.values() if isinstance(value, str)]
    if isinstance(groups := arguments.get("groups"), pd.Series):
        taken.append(str(groups.name))
    # Binding refuses a misspelt "- id", and shows how the formula itself writes a column.
    written = [Expression.bind(code, table, namespace) for code in parsed.factors]
    spelt = {table.key(each.columns[0]): each.code for each in written if _is_declared(each)}
    spelt |= {table.key(each.columns[0]): each.code for each in written if each.bare}
    # A separator at the end of each line of a file leaves a column with no heading and no values.
    taken += [name for name in table.names if is_unnamed(name) and _is_empty(name, table)]
    others = set(table.names) - set(map(table.key, taken))
    codes = {
        name: spelt.get(name) or _code(name, reserved) for name in table.names if name in others
    }
    used = {code for term in parse(formula, dot=tuple(codes.values())).terms for code in term}
    vectors = {role: value for role, value in arguments.items() if np.ndim(value)}
    for name, code in list(codes.items()):
        if code in used and any(_is_given(name, table, *each) for each in vectors.items()):
            del codes[name]
        elif code in used and name not in spelt:
            _refuse_identifier(name, code, table)
    return parse(formula, dot=tuple(codes.values()))


def _is_given(name: str, table: Table, role: str, value: Any) -> bool:
    """Say whether an argument's values are those of a column. Weights may be rescaled."""
    if role == "subset":
        table = table.snapshot()
        if len(value) != len(table):
            return False
    is_same = table.holds(name, table.per_row(value, role), any_scale=role in WEIGHTS)
    return is_same and pd.Series(table[name].values).nunique() > 1


def _is_empty(name: str, table: Table) -> bool:
    missing = table.whole(name).missing
    return missing is not None and bool(missing.all())


def _is_declared(expression: Expression) -> bool:
    """Say whether an expression just declares a column a factor, and so stands for that column."""
    return bool(expression.declared_columns) and expression.code.startswith(("C(", "factor("))


def _code(name: str, reserved: Collection[str]) -> str:
    """Write a column as a factor. R's ``Sepal.Length`` needs no quotes."""
    if name in reserved:
        return f"Q({name!r})"
    plain = all(part.isidentifier() and not keyword.iskeyword(part) for part in name.split("."))
    return name if plain else spelling(name)


def _refuse_identifier(name: str, code: str, table: Table) -> None:
    """Refuse a column that only labels the rows. On sorted data it would even predict well."""
    column, advice = table.whole(name), f'Write ". - {code}", or ". + {code}" to keep it.'
    if is_unnamed(name) or name == "rownames":
        reason = "is how a file holds its row names"
        advice += " A file's first column is left out by index_col=0."
    elif column.is_numeric:
        first, length = column.values[0], len(column.values)
        counts = length > _FEW_ROWS and first in (0, 1) and column.values[-1] == first + length - 1
        if not (counts and (np.diff(column.values) == 1).all()):
            return
        reason = "only numbers the rows"
    else:
        if not isinstance(column.values, pd.Categorical):
            return
        codes, levels = factorize(table[name])
        if len(levels) < max(int((codes >= 0).sum()), 3):
            return
        Expression.of_column(name).refuse_disguised_numbers(table)
        reason = f"differs in every row, as an identifier does (such as {levels[0]!r})"
    raise InputError(f"The '.' in the formula takes in {name!r}, which {reason}. {advice}")
