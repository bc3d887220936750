"""One piece of Python in a formula, with all that it learnt from the training rows.

A new row must get the value that it would have had in training. So each call in the code is
intercepted: a stateful transform keeps its centre or knots, and a summary such as ``x.mean()``
keeps its result. Code that still depends on the other rows, such as ``x.rank()``, is found by
evaluating a few rows alone. It can be fitted, but it refuses new data.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable, Container, Mapping, Sized
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import patsy.builtins

from plinkglm.arrays import Array
from plinkglm.design.columns import (
    Column,
    clean,
    factorize,
    known_codes,
    plain_level,
)
from plinkglm.design.formula import explained
from plinkglm.design.namespace import BUILTINS, from_plain, is_plain, to_plain
from plinkglm.design.table import Table
from plinkglm.design.text import refuse_disguised_numbers
from plinkglm.design.transforms import TRANSFORMS
from plinkglm.exceptions import InputError


class Declared(NamedTuple):
    """The arguments of ``C()``."""

    data: Any
    contrast: Any = None
    levels: Any = None


class Value(NamedTuple):
    """An evaluated expression: one column or a float matrix, and what ``C()`` said of it."""

    column: Column
    declared: Declared | None = None


@dataclass(eq=False)
class Expression:
    """Code bound to the columns and the caller's objects that it names."""

    code: str
    columns: list[str]
    #: The code is nothing but its one column.
    bare: bool = False
    names: dict[str, Any] = field(default_factory=dict)
    #: What each call learnt, by its place in the code, and the order of ordered columns, by name.
    learnt: dict[int | str, Any] = field(default_factory=dict)
    rowwise: bool = True

    @classmethod
    def of_column(cls, name: str) -> Expression:
        """Return the expression that is one column."""
        return cls(name, [name], bare=True)

    @classmethod
    def bind(cls, code: str, table: Table, namespace: Mapping[str, Any]) -> Expression:
        """Resolve each name in the code to a column, one of the caller's objects or a builtin."""
        if code.isidentifier() and code in table:
            return cls.of_column(code)
        try:
            return cls._resolve(code, table, namespace)
        except InputError:
            table.refuse_unquoted(code)
            raise

    @classmethod
    def _resolve(cls, code: str, table: Table, namespace: Mapping[str, Any]) -> Expression:
        with explained(f"Cannot read {code!r} (a name with spaces or signs needs Q('...'))"):
            found = _Rewriter(code, table)
        names, columns = {}, list(found.columns)
        for name, role in found.names.items():
            usable = name in namespace and (role != "called" or callable(namespace[name]))
            value = namespace[name] if usable else None
            if usable and role == "data" and _is_per_row(value, len(table.all_labels)):
                table.adopt(name, value)
                columns.append(name)
            elif name == code or not (usable or name in BUILTINS):
                if role == "called":
                    raise InputError(
                        f"{code} calls {name}(), which is not defined. Define or import it, or "
                        "use I(x**2), bs(), cr(), center(), standardize(), C() or np."
                    )
                raise table.unknown(name)
            elif usable and value is not BUILTINS.get(name, cls):
                if isinstance(value, pd.DataFrame) and len(value) == len(table.all_labels):
                    raise InputError(f"{code} reads the frame {name}. Name just the column.")
                names[name] = copy.deepcopy(value) if _is_container(value) else value
        if not columns:
            raise InputError(f"{code} uses no column of the data. Remove it, or name a column.")
        return cls(code, columns, found.bare or columns == [code], names)

    @cached_property
    def _rewritten(self) -> _Rewriter:
        return _Rewriter(self.code, self.columns)

    @property
    def declared_columns(self) -> list[str]:
        """The columns that the code passes straight to ``C()``."""
        return [] if self.bare else self._rewritten.declared

    def learn(self, table: Table) -> Value:
        """Evaluate the code on training rows, and keep what it takes from them."""
        if self.bare:
            return Value(table[self.columns[0]])
        self.learnt = {}
        value = self._run(table, learning=True)
        last = len(table) - 1
        self.rowwise = self._rewritten.elementwise or all(
            self._repeats(value.column, table, np.array(rows))
            for rows in ([last, last // 2], [last // 3, 0], [2 * last // 3] * 2)
        )
        return value

    def evaluate(self, table: Table) -> Value:
        """Evaluate the code on other rows, as it was learnt."""
        if self.bare:
            return Value(table[self.columns[0]])
        if not self.rowwise:
            raise InputError(
                f"The value of {self.code} in one row depends on the other rows, so it cannot be "
                "computed for new data. Store it as a column and fit again, or use center(), "
                "standardize() or fixed cut points."
            )
        return self._run(table, learning=False)

    def _repeats(self, whole: Column, table: Table, rows: Array) -> bool:
        try:
            alone = np.asarray(self._run(table.narrowed(rows), learning=False).column.values)
        except InputError:
            return False
        expected = np.asarray(whole.values[rows])
        if whole.missing is not None and whole.missing[rows].any():
            return True
        if alone.dtype.kind == expected.dtype.kind == "f" and alone.shape == expected.shape:
            return bool(np.isclose(alone, expected, rtol=1e-9, atol=1e-12).all())
        return np.array_equal(alone, expected)

    def _run(self, table: Table, *, learning: bool) -> Value:
        def column(name: str, declared: bool, real: bool) -> pd.Series:
            values = table[name].values
            categorical = isinstance(values, pd.Categorical) and not declared
            if learning and categorical and values.ordered:
                self.learnt[name] = [plain_level(level) for level in values.categories]
            if name in self.learnt and not declared:  # New text would compare alphabetically.
                codes = known_codes(table[name], self.learnt[name], name)
                values = pd.Categorical.from_codes(codes, self.learnt[name], ordered=True)
            elif categorical:
                values = values.categories.infer_objects().take(values.codes)
            elif real and values.dtype.kind == "i":
                values = values.astype(float)  # Integer powers and products overflow silently.
            # The copy keeps a function that works in place away from the caller's data.
            return pd.Series(values, name=name, copy=True)

        def call(place: int, unpack: Callable[[], Any]) -> Any:
            if place in self.learnt and not isinstance(self.learnt[place], dict):
                return self.learnt[place]
            before = set(self.learnt)
            function, args, keywords = unpack()
            if function is patsy.builtins.C:
                return Declared(*args, **keywords)
            if id(function) in TRANSFORMS:
                state = self.learnt.get(place)
                result, self.learnt[place] = TRANSFORMS[id(function)](args, keywords, state)
                return pd.Series(result) if result.ndim == 1 else result
            result = function(*args, **keywords)
            if learning and _is_summary(result, len(table)):
                # Inner calls, such as x.dropna(), are never run again and may hold training rows.
                self.learnt = {key: self.learnt[key] for key in before} | {place: result}
            return result

        scope = {**BUILTINS, **self.names, "_column": column, "_call": call, "_pack": _pack}
        try:
            with explained(f"Cannot evaluate {self.code}"), np.errstate(all="ignore"):
                return self._as_value(eval(self._rewritten.program, scope), len(table))
        except InputError:
            self.refuse_disguised_numbers(table)
            raise

    def _as_value(self, result: Any, length: int) -> Value:
        declared = None
        if isinstance(result, Declared):
            result, declared = result.data, result._replace(data=None)
        if isinstance(result, pd.Series) and not result.index.is_monotonic_increasing:
            result = result.sort_index() if result.index.dtype.kind == "i" else result
        if not isinstance(result, pd.Series | pd.Categorical):
            result = np.asarray(result)
        if result.ndim not in (1, 2) or len(result) != length:
            raise InputError(
                f"{self.code} must give one value for each of {length:,} rows, but has shape "
                f"{result.shape}."
            )
        if result.ndim == 1 or result.shape[1] == 1:
            vector = result if result.ndim == 1 else result[:, 0]
            return Value(clean(vector, self.code), declared)
        if declared:
            raise InputError(f"{self.code} must pass one column to C().")
        matrix = result.astype(float, copy=False)
        missing = np.isnan(matrix).any(axis=1)
        return Value(Column(matrix, missing if missing.any() else None))

    def refuse_disguised_numbers(self, table: Table) -> None:
        """Raise an error if a column that was not declared a factor is numbers stored as text."""
        for name in self.columns:
            if name not in self.declared_columns and (column := table[name]).text:
                refuse_disguised_numbers(*factorize(column), name)

    @property
    def functions(self) -> dict[str, Any]:
        """The caller's objects that plain data cannot describe."""
        return {name: value for name, value in self.names.items() if not is_plain(value)}

    def to_state(self) -> dict[str, Any]:
        """Describe the expression as plain data."""
        functions = self.functions
        return {
            "code": self.code,
            "columns": list(self.columns),
            "bare": self.bare,
            "names": to_plain({k: v for k, v in self.names.items() if k not in functions}),
            "functions": list(functions),
            "learnt": to_plain(self.learnt),
            "rowwise": self.rowwise,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any], namespace: Mapping[str, Any]) -> Expression:
        """Invert `to_state`, taking the caller's functions from the namespace."""
        names = from_plain(state["names"])
        for name in state["functions"]:
            if name not in namespace:
                raise InputError(
                    f"The formula's term {state['code']} uses your own {name!r}, which is not "
                    f"saved with a model. Pass namespace={{{name!r}: {name}}}."
                )
            names[name] = namespace[name]
        learnt = from_plain(state["learnt"])
        return cls(state["code"], state["columns"], state["bare"], names, learnt, state["rowwise"])


def _pack(function: Any, /, *args: Any, **keywords: Any) -> Any:
    return function, args, keywords


def _is_container(value: Any) -> bool:
    return isinstance(value, list | dict | set | np.ndarray | pd.Series) and is_plain(value)


def _is_per_row(value: Any, length: int) -> bool:
    vectors = list | np.ndarray | pd.Series | pd.Categorical
    return isinstance(value, vectors) and getattr(value, "ndim", 1) == 1 and len(value) == length


def _is_summary(result: Any, length: int) -> bool:
    """Tell whether a call's result is a constant, rather than a value for each row."""
    if isinstance(result, dict | tuple) or callable(result):
        return False
    per_row = isinstance(result, Sized) and np.iterable(result) and len(result) == length
    return isinstance(result, str) or (not per_row and is_plain(result))


class _Rewriter(ast.NodeTransformer):
    """Compile code so that columns go through ``_column`` and calls through ``_call``."""

    def __init__(self, code: str, available: Container[str]) -> None:
        self.code, self.available = code, available
        self.columns: dict[str, None] = {}
        self.declared: list[str] = []
        #: Other names, each as "called", "data" or the "option" of a call.
        self.names: dict[str, str] = {}
        tree = ast.parse(code.strip(), mode="eval")
        nodes = list(ast.walk(tree))
        self.local = {node.arg for node in nodes if isinstance(node, ast.arg)} | {
            node.id for node in nodes if isinstance(node, ast.Name) and type(node.ctx) is ast.Store
        }
        if any(isinstance(node, ast.BitXor) for node in nodes):
            raise InputError(
                f"In {code}, ^ would be Python's exclusive or. For a power, write "
                f"{code.replace(' ^ ', '**')}."
            )
        self.real = any(isinstance(node, ast.Pow | ast.Mult) for node in nodes)
        #: Only arithmetic, I() and C(), so that no row can depend on another.
        self.elementwise = not any(
            isinstance(node, ast.Attribute | ast.Subscript | ast.MatMult | ast.comprehension)
            or (isinstance(node, ast.Call) and _called(node) not in ("I", "C", "Q", "Treatment"))
            for node in nodes
        )
        self.bare = self._column_name(tree.body) is not None
        self.role, self.calls, self.looping = "data", 0, False
        self.program = compile(ast.fix_missing_locations(self.visit(tree)), "<formula>", "eval")

    def _column_name(self, node: ast.AST) -> str | None:
        match node:
            case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=name)]):
                return str(name)
            case ast.Name(id=name) if name in self.available and name not in self.local:
                return name
            case ast.Attribute() if ast.unparse(node) in self.available:  # R's Sepal.Length
                return ast.unparse(node)
        return None

    def _column(self, name: str, *, declared: bool = False) -> ast.expr:
        self.columns[name] = None
        args: list[ast.expr] = [ast.Constant(v) for v in (name, declared, self.real)]
        return ast.Call(ast.Name("_column", ast.Load()), args, [])

    def _visit_as(self, role: str, node: ast.AST) -> Any:
        outer, self.role = self.role, role
        node = self.visit(node)
        self.role = outer
        return node

    def visit(self, node: ast.AST) -> Any:
        if (name := self._column_name(node)) is not None:
            return self._column(name)
        if isinstance(node, ast.Name) and node.id not in self.local:
            self.names.setdefault(node.id, self.role)
        outer = self.looping
        self.looping |= isinstance(node, ast.Lambda) or hasattr(node, "generators")
        node = self._call(node) if isinstance(node, ast.Call) else self.generic_visit(node)
        self.looping = outer
        return node

    def _call(self, node: ast.Call) -> ast.expr:
        called, real = _called(node), self.real
        if called is None or called in self.local:
            node.func = self.generic_visit(node.func)  # type: ignore[assignment]
        else:
            self.names[called] = "called"
        declaring = called in ("C", "factor")
        self.real &= not declaring
        for place, arg in enumerate(node.args):
            name = self._column_name(arg)
            if name is not None and place == 0 and (declaring or called == "I"):
                node.args[0] = self._column(name, declared=True)
                self.declared += [name] * declaring
            else:
                node.args[place] = self._visit_as(
                    "option" if declaring and place else self.role, arg
                )
        node.keywords = [self._visit_as("option", keyword) for keyword in node.keywords]
        self.real = real
        if self.looping:  # The call has another result each time round.
            return node
        self.calls += 1
        packed = ast.Call(ast.Name("_pack", ast.Load()), [node.func, *node.args], node.keywords)
        deferred = ast.Lambda(ast.arguments([], [], None, [], [], None, []), packed)
        return ast.Call(ast.Name("_call", ast.Load()), [ast.Constant(self.calls), deferred], [])


def _called(node: ast.Call) -> str | None:
    return node.func.id if isinstance(node.func, ast.Name) else None
