"""The user's data: columns by name, per-row arguments lined up with it, and the one row mask."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd

from plinkglm.arguments import listing
from plinkglm.arrays import Array
from plinkglm.design.columns import Column, as_numbers, clean, nonfinite_rows
from plinkglm.design.formula import explained
from plinkglm.design.text import is_unnamed, spelling
from plinkglm.exceptions import InputError


def is_polars(data: Any) -> bool:
    """Recognise a polars frame without importing polars."""
    return type(data).__module__.startswith("polars") and hasattr(data, "columns")


class Table:
    """A cheap snapshot of the data, narrowed to the rows still in use.

    Columns are cleaned once and trimmed only when asked for, so that dropping a row never costs
    a second copy of all the data.
    """

    def __init__(self, data: Any, index: pd.Index | None = None) -> None:
        #: Whether the row labels are the user's own, so that a Series can be aligned with them.
        self.labelled = isinstance(data, pd.DataFrame) or index is not None
        if isinstance(data, pd.DataFrame):
            data = data.copy(deep=False)
        elif is_polars(data):
            data = data.clone()
            index = pd.RangeIndex(len(data))
        elif isinstance(data, Mapping) or getattr(getattr(data, "dtype", None), "names", None):
            if isinstance(data, Mapping):
                self.labelled |= any(isinstance(value, pd.Series) for value in data.values())
                vectors = (np.iterable(v) and not isinstance(v, str) for v in data.values())
                data = dict(data) if any(vectors) or not data else [data]
            with explained("data must hold columns of equal length"):
                data = pd.DataFrame(data, index=index, copy=False)
        else:
            raise InputError(
                f"data must be a DataFrame or a dict of columns, not {type(data).__name__}."
                + " Read a file first, as with pd.read_csv." * isinstance(data, str | PathLike)
            )
        self._hold(data, list(data.columns), data.index if index is None else index)

    def _hold(self, data: Any, names: Iterable[Any], labels: pd.Index) -> None:
        self.data, self.all_labels = data, labels
        #: The positions of the rows in use; None is all of them.
        self.rows: Array | None = None
        self._names: dict[str, list[Any]] = {}
        for name in names:
            self._names.setdefault(self.key(name), []).append(name)
        self._cleaned: dict[str, Column] = {}

    @classmethod
    def of_columns(cls, columns: Mapping[str, Any], labels: pd.Index, labelled: bool) -> Self:
        """Return a table of the package's own vectors, which need no DataFrame to line them up."""
        table = object.__new__(cls)
        table.labelled = labelled
        table._hold(columns, columns, labels)
        return table

    @classmethod
    def of_length(cls, length: int) -> Self:
        """Return rows that have no columns and no labels, as arrays do."""
        return cls.of_columns({}, pd.RangeIndex(length), labelled=False)

    @staticmethod
    def key(name: Any) -> str:
        """Return a column's name without stray spaces, and normalised as Python's names are."""
        return unicodedata.normalize("NFKC", str(name)).strip("\ufeff \t\r\n")

    @property
    def names(self) -> list[str]:
        """The `key` of each of the data's columns."""
        return list(self._names)

    def refuse_twins(self) -> None:
        """Refuse columns that share a `key`."""
        for name, twins in self._names.items():
            if len(twins) > 1:
                raise InputError(
                    f"The data has {len(twins)} columns whose names read as {name!r}: "
                    f"{listing(twins)}. Rename them."
                )

    def __len__(self) -> int:
        return len(self.all_labels if self.rows is None else self.rows)

    def __contains__(self, name: object) -> bool:
        return name in self._cleaned or self.key(name) in self._names

    def __getitem__(self, name: str) -> Column:
        return self.whole(name).take(self.rows)

    @property
    def index(self) -> pd.Index:
        """The labels of the rows in use."""
        return self.all_labels if self.rows is None else self.all_labels[self.rows]

    def narrowed(self, keep: Array) -> Table:
        """Return a view of the rows in use that a mask or an array of positions selects."""
        table = object.__new__(type(self))
        vars(table).update(vars(self))
        if keep.dtype == bool:
            if keep.all():
                return table
            keep = np.flatnonzero(keep)
        table.rows = keep if self.rows is None else self.rows[keep]
        return table

    def snapshot(self) -> Table:
        """Return all the rows, without the memory that cleaned columns take."""
        table = object.__new__(type(self))
        vars(table).update(vars(self), rows=None, _cleaned={})
        return table

    def whole(self, name: str) -> Column:
        """Return a cleaned column for all the rows of the input."""
        if name not in self._cleaned:
            found = self._names.get(self.key(name), [])
            found = [label for label in found if label == name] or found
            if not found:
                raise self.unknown(name)
            if len(found) > 1:
                raise InputError(f"The data has {len(found)} columns named {name!r}. Rename them.")
            self._cleaned[name] = clean(_vector(self.data[found[0]], name), f"Column {name!r}")
        return self._cleaned[name]

    def missing(self, name: str) -> Array | None:
        """Mark the rows in use where a column is missing."""
        missing = self.whole(name).missing
        return missing if missing is None or self.rows is None else missing[self.rows]

    def adopt(self, name: str, values: Any) -> None:
        """Add one of the caller's own vectors as a column."""
        self._cleaned[name] = self.snapshot().per_row(values, name)

    def refuse_unquoted(self, code: str) -> None:
        """Point out a column whose name stands in some code, but is not Python."""
        squeezed = "".join(code.split())
        for name in sorted(self._names, key=len, reverse=True):
            plain = all(part.isidentifier() for part in name.split("."))
            pattern = rf"(?<![\w'\"]){re.escape(''.join(name.split()))}(?![\w'\"])"
            if not plain and re.search(r"[^\W\d]", name) and re.search(pattern, squeezed):
                raise InputError(
                    f"The column {name!r} has spaces or signs in its name. In a formula, write "
                    f"`{name}` or {spelling(name)}."
                )

    def unknown(self, name: str) -> InputError:
        """Describe a column that the data lacks."""
        folded = {key.casefold(): key for key in self._names}
        close = difflib.get_close_matches(name.casefold(), folded, n=1)
        first, *others = self.names or [""]
        # Under a title, pandas finds blank headings, or else takes the surplus fields for an index.
        titled = all(map(is_unnamed, others)) if others else self.all_labels.nlevels > 1
        if first.casefold().startswith("sep="):
            hint = (
                f"Its first heading is Excel's {first!r} line: read the file with skiprows=1, and "
                "with the sep= that this line names."
            )
        elif not others and any(mark in first for mark in ";\t|,"):
            hint = f"Its only column is {first!r}: read the file with the right sep=."
        elif close:
            hint = f"Did you mean {spelling(folded[close[0]])}?"
        elif titled:
            hint = (
                f"Its headings, {listing(self._names, 3)}, look like a title row: read the file "
                "with skiprows= set to the number of lines above the columns' names."
            )
        else:
            hint = f"Its columns are {listing(self._names, 20) or 'none'}."
        return InputError(f"The data has no column {name!r}. {hint}")

    def positions(self, value: Any, argument: str) -> Array | None:
        """Find the rows in use within a per-row argument; None means that it holds just them."""
        if self.labelled and isinstance(value, pd.Series | pd.DataFrame):
            labels = value.index
            if labels.equals(self.all_labels):
                return self.rows
            if labels.equals(self.index):
                return None
            comparable = labels.nlevels == self.all_labels.nlevels
            if comparable and labels.is_unique and self.all_labels.is_unique:
                found = labels.get_indexer(self.index)
                if (found >= 0).all():
                    return found
            if not labels.equals(pd.RangeIndex(len(labels))):
                raise InputError(
                    f"The row labels of {argument} ({listing(labels[:3])}, ...) cannot be matched "
                    f"to the data's ({listing(self.index[:3])}, ...). Give both the same index, "
                    "or pass .to_numpy() to match by position."
                )
        if len(value) == len(self.all_labels):
            return self.rows
        if len(value) != len(self):
            used = "" if self.rows is None else f", of which {len(self):,} are used"
            raise InputError(
                f"{argument} has {len(value):,} rows, but the data has "
                f"{len(self.all_labels):,}{used}. Give one value a row."
            )
        return None

    def per_row(self, value: Any, argument: str) -> Column:
        """Resolve a column name, a vector or one number for the rows in use."""
        if isinstance(value, str):
            if value not in self:
                raise InputError(f"{argument}={value!r} must name a column. {self.unknown(value)}")
            return self[value]
        if isinstance(value, int | float | np.number):
            value = np.full(len(self), value)
        value = _vector(value, argument)
        return clean(value, argument).take(self.positions(value, argument))

    @np.errstate(all="ignore")
    def holds(self, name: str, argument: Column, any_scale: bool = False) -> bool:
        """Say whether a `per_row` argument has a column's values, or else a multiple of them."""
        column = self[name]
        own, given = np.asarray(column.values), np.asarray(argument.values)
        if any_scale and column.is_numeric and argument.is_numeric:
            own, given = (values / np.nansum(values) for values in (own, given))
            return np.allclose(own, given, rtol=1e-6, atol=0, equal_nan=True)
        return bool(((own == given) | pd.isna(own) & pd.isna(given)).all())

    def matrix(self, value: Any, argument: str) -> Array:
        """Resolve a design matrix, as floats, for the rows in use."""
        value = as_block(value, argument)
        rows = self.positions(value, argument)
        if isinstance(value, pd.DataFrame):
            if all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in value.dtypes):
                value = value.to_numpy(dtype=float)
            else:
                value = _stack([column for _, column in value.items()], value.columns, argument)
        elif value.dtype.kind not in "biuf":
            value = _stack(value.T, range(value.shape[1]), argument)
        return np.asarray(value if rows is None else value[rows], dtype=float)

    def subset(self, subset: Any) -> Table:
        """Narrow to a boolean mask, a boolean column's name, or row labels."""
        if subset is None:
            return self
        if isinstance(subset, slice):
            with explained("Cannot use subset"):
                return self.narrowed(
                    np.arange(len(self))[
                        self.index.slice_indexer(subset.start, subset.stop, subset.step)
                    ]
                )
        if isinstance(subset, pd.MultiIndex):
            return self.narrowed(self.index.isin(subset))
        vector = None if isinstance(subset, str) else _vector(subset, "subset")
        column = self.per_row(subset, "subset") if vector is None else clean(vector, "subset")
        flags = column.is_numeric and len(column.values) == len(self) > 2
        if column.values.dtype == bool or (flags and np.isin(column.values, (0, 1)).all()):
            return self.narrowed(as_numbers(self.per_row(subset, "subset"), "subset") == 1)
        labels = pd.Index([] if vector is None else vector)
        if vector is None or not labels.isin(self.index).all():
            raise InputError(
                "subset must be True or False for each row, or labels of the data's index, but "
                f"holds {listing(np.asarray(column.values)[:3].tolist())}, ..."
            )
        if self.index.is_unique:
            return self.narrowed(self.index.get_indexer(labels))
        return self.narrowed(self.index.isin(labels))


def as_block(value: Any, argument: str) -> Any:
    """Return a DataFrame or a two-dimensional array; a vector becomes one column."""
    if is_polars(value):
        return pd.DataFrame({name: _vector(value[name], name) for name in value.columns})
    if isinstance(value, pd.Series | pd.DataFrame):
        return value.to_frame() if isinstance(value, pd.Series) else value
    if hasattr(value, "toarray"):
        raise InputError(f"{argument} is a sparse matrix. Pass {argument}.toarray().")
    array = _array(value, argument)
    if array.ndim not in (1, 2):
        raise InputError(f"{argument} must have one or two dimensions, not shape {array.shape}.")
    return array[:, None] if array.ndim == 1 else array


def _array(value: Any, argument: str) -> Array:
    if isinstance(value, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(value), np.nan, value.data.astype(object))
    with explained(f"{argument} must have rows of equal length"):
        array = np.asarray(value)
    # NumPy turns a NaN in a list of text into the level "nan".
    return np.asarray(value, dtype=object) if array.dtype.kind in "US" else array


def _vector(value: Any, argument: str) -> Any:
    """Return a Series or a one-dimensional array."""
    if isinstance(value, pd.Series):
        return value
    if isinstance(value, pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(value.to_flat_index() if isinstance(value, pd.Index) else value).values
    if type(value).__module__.startswith("polars") and hasattr(value.__class__, "cat"):
        if str(value.dtype).startswith("Enum"):
            return pd.Categorical(value.to_numpy(), categories=value.dtype.categories.to_list())
        return value.to_numpy()
    block = as_block(value, argument)
    if block.shape[1] != 1:
        raise InputError(f"{argument} must have one value a row, not shape {block.shape}.")
    return block.iloc[:, 0] if isinstance(block, pd.DataFrame) else block[:, 0]


def _stack(vectors: Any, names: Any, argument: str) -> Array:
    labels = [f"Column {name!r} of {argument}" for name in names]
    pairs = zip(vectors, labels, strict=True)
    return np.array([as_numbers(clean(vector, label), label) for vector, label in pairs]).T


def missing_rows(matrix: Array) -> Array | None:
    """Mark the rows of a matrix that hold a NaN, or return None if all its values are finite."""
    rows = nonfinite_rows(matrix)
    if not rows.size:
        return None
    missing = np.zeros(len(matrix), dtype=bool)
    missing[rows] = np.isnan(matrix[rows]).any(axis=1)
    return missing


def complete_rows(gaps: Mapping[Any, Array | None], length: int) -> Array:
    """Mark the rows where nothing is missing."""
    complete = np.ones(length, dtype=bool)
    for missing in gaps.values():
        if missing is not None:
            complete &= ~missing
    return complete
