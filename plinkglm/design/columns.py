"""One column of any dtype, reduced to numbers, booleans, categories or dates."""

from __future__ import annotations

import unicodedata
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from plinkglm.arguments import listing
from plinkglm.arrays import Array
from plinkglm.design.text import conversion, refuse_gaps
from plinkglm.exceptions import InputError

_NUMERIC_OBJECTS = {
    "boolean": "boolean",
    "integer": "Int64",
    "floating": float,
    "mixed-integer-float": float,
    "decimal": float,
    "empty": float,
}


class Column(NamedTuple):
    """Values as a NumPy array, a Categorical or an array of dates, and where they are missing."""

    values: Any
    missing: Array | None
    #: The categories were text, which the user has not declared to be a factor.
    text: bool = False

    def take(self, rows: Array | None) -> Column:
        """Return the entries at these positions, or all of them."""
        if rows is None:
            return self
        missing = None if self.missing is None else _if_any(self.missing[rows])
        return Column(self.values[rows], missing, self.text)

    @property
    def is_numeric(self) -> bool:
        """Whether the values are numbers, as opposed to booleans, categories or dates."""
        return isinstance(self.values, np.ndarray) and self.values.dtype.kind != "b"


def clean(values: Any, name: str) -> Column:
    """Reduce a Series or a vector to a Column, without copying plain numbers.

    >>> clean(pd.Series([" a", "b", "", "a "]), "g").values.codes
    array([ 0,  1, -1,  0], dtype=int8)
    """
    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        categorical = getattr(values, "array", values)
        return _categories(categorical.codes, dtype.categories.tolist(), ordered=dtype.ordered)
    if dtype.kind in "biuf":
        plain = np.dtype({"b": bool, "f": float}.get(dtype.kind, np.int64))
        if dtype.kind == "f" or isinstance(dtype, np.dtype):
            array = np.asarray(getattr(values, "values", values), dtype=plain)
            return Column(array, _if_any(np.isnan(array)) if dtype.kind == "f" else None)
        missing = _if_any(np.asarray(values.isna()))
        return Column(values.to_numpy(dtype=plain, na_value=plain.type(0)), missing)
    if dtype.kind == "c":
        raise InputError(f"{name} holds complex numbers. Use their real part or their modulus.")
    if dtype.kind in "mM":
        return Column(pd.Series(values).array, _if_any(np.asarray(pd.isna(values))))
    try:
        codes, uniques = pd.factorize(values)
    except (TypeError, NotImplementedError):
        raise InputError(f"{name} holds lists or other containers. Give one value a row.") from None
    levels = [_stripped(level) for level in uniques.tolist()]
    kind = pd.api.types.infer_dtype([level for level in levels if level is not None])
    if kind == "integer" and max(abs(level or 0) for level in levels) >= 2**63:
        kind = "mixed"  # Only identifiers are so long, and floats would merge them.
    if kind in _NUMERIC_OBJECTS:
        numbers = pd.Series([*levels, None], dtype=object).astype(_NUMERIC_OBJECTS[kind])
        return clean(numbers.take(codes), name)
    if kind in ("date", "datetime"):
        return clean(pd.to_datetime(pd.Series([*levels, None])).take(codes), name)
    if kind.startswith("mixed"):
        levels = [None if level is None else str(level) for level in levels]
    return _categories(codes, levels, text=True)


def _stripped(level: Any) -> Any:
    if isinstance(level, bytes):
        level = level.decode(errors="backslashreplace")
    if not isinstance(level, str):
        return level
    return unicodedata.normalize("NFC", level).strip() or None


def _categories(
    codes: Array, levels: list[Any], *, ordered: bool = False, text: bool = False
) -> Column:
    """Merge levels that differ by stray spaces, and make blank ones missing."""
    levels = [_stripped(level) for level in levels]
    distinct = [level for level in dict.fromkeys(levels) if level is not None]
    if text:
        distinct.sort()
    if distinct != levels:
        position = {level: code for code, level in enumerate(distinct)}
        recode = [position.get(level, -1) for level in levels]
        codes = np.array([*recode, -1], dtype=np.int32)[codes]
    dtype = pd.CategoricalDtype(pd.Index(distinct, dtype=object, tupleize_cols=False), ordered)
    values = pd.Categorical.from_codes(codes, dtype=dtype, validate=False)
    return Column(values, _if_any(codes < 0), text)


def _if_any(mask: Array) -> Array | None:
    return mask if mask.any() else None


def factorize(column: Column) -> tuple[Array, list[Any]]:
    """Return codes from 0, with -1 where missing, and the levels that occur, in order."""
    values = column.values
    if isinstance(values, pd.Categorical):
        used = np.zeros(len(values.categories) + 1, dtype=bool)
        used[values.codes] = True
        if used[:-1].all():
            return values.codes, values.categories.tolist()
        recode = np.append(np.cumsum(used[:-1]) - 1, -1)
        return recode[values.codes], values.categories[used[:-1]].tolist()
    if column.missing is None:
        # The usual response. Comparing is several times as fast as hashing.
        varies = column.is_numeric and (ones := values == 1).any() and not ones.all()
        if varies and (ones | (values == 0)).all():
            return ones.astype(np.intp), np.array([0, 1], dtype=values.dtype).tolist()
        codes, levels = pd.factorize(values, sort=True)
    else:
        codes = np.full(len(values), -1)
        codes[~column.missing], levels = pd.factorize(values[~column.missing], sort=True)
    return codes, levels.tolist()


def refuse_missing_ids(column: Column, name: str) -> None:
    """Refuse identifiers among which the rows that lack one would form a group."""
    if column.text:
        refuse_gaps(factorize(column)[1], name, "make the column categorical")


def plain_level(level: Any) -> Any:
    """Return a level as JSON can hold it. Dates and intervals are known by their text."""
    level = level.item() if isinstance(level, np.number | np.bool_ | np.str_) else level
    return level if isinstance(level, str | int | float) else str(level)


def level_text(level: Any) -> str:
    """Spell a level the same way whether it was read as 1, 1.0 or "1"."""
    return str(int(level) if isinstance(level, float) and level.is_integer() else level)


def match_levels(found: list[Any], known: list[Any]) -> Array:
    """Return each found level's position among the known ones, or -1."""
    position = {level: code for code, level in enumerate(known)}
    codes = [position.get(plain_level(level), -1) for level in found]
    if -1 in codes:
        spelt = {level_text(level): code for code, level in enumerate(known)}
        codes = [
            spelt.get(level_text(level), -1) if code < 0 else code
            for level, code in zip(found, codes, strict=True)
        ]
    return np.array(codes, dtype=np.intp)


def known_codes(column: Column, known: list[Any], name: str) -> Array:
    """Return each row's position among the training levels, and refuse any other level."""
    codes, found = factorize(column)
    positions = match_levels(found, known)
    if (positions < 0).any():
        unseen = [level for level, place in zip(found, positions, strict=True) if place < 0]
        raise InputError(
            f"{name} has the level {listing(unseen)}, which the model does not know. "
            f"Its levels are {listing(known)}. Recode or drop those rows."
        )
    return codes if np.array_equal(positions, np.arange(len(found))) else positions[codes]


def as_numbers(column: Column, name: str) -> Array:
    """Return floats, with NaN where missing, from a column that must be numeric."""
    values = column.values
    if isinstance(values, pd.Categorical):
        codes, levels = factorize(column)
        if not all(isinstance(level, int | float) for level in levels):
            culprit, advice = conversion(levels)
            raise InputError(f"{name} must be numeric, but holds {culprit!r}. To fix it, {advice}.")
        return np.array([*levels, np.nan], dtype=float)[codes]
    if not isinstance(values, np.ndarray):
        raise InputError(
            f"{name} holds dates or durations. Turn them into numbers first, with .dt.year or "
            ".dt.days for example, or into a factor with C()."
        )
    if column.missing is None or values.dtype.kind == "f":
        return values.astype(float, copy=False)
    return np.where(column.missing, np.nan, values)


def refuse(bad: Array, values: Array, index: pd.Index, rule: str, advice: str) -> None:
    """Raise an error that shows the first row to break a rule, if any does."""
    if bad.any():
        first = int(np.argmax(bad))
        raise InputError(
            f"{rule}, but is {values[first]:.10g} in row {index[first]} "
            f"({bad.sum():,} of {len(bad):,} rows). {advice}"
        )


def refuse_infinite(values: Array, name: str, index: pd.Index) -> None:
    """Raise an error if a vector holds an infinity."""
    advice = "Correct those values, or set them to NaN to drop the rows."
    refuse(np.isinf(values), values, index, f"{name} must be finite", advice)


def nonfinite_rows(matrix: Array) -> Array:
    """Return the positions of rows with a NaN or an infinity, in one pass and with no copy."""
    with np.errstate(all="ignore"):
        suspects = np.flatnonzero(~np.isfinite(matrix @ np.ones(matrix.shape[1])))
    return suspects[~np.isfinite(matrix[suspects]).all(axis=1)]
