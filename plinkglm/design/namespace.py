"""The caller's names that a formula uses, and their form as plain data."""

from __future__ import annotations

import builtins
import importlib
import sys
from collections import ChainMap
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import patsy
import patsy.builtins

from plinkglm.exceptions import InputError

#: What every formula can use. The bare functions are the ones that R users type.
BUILTINS: dict[str, Any] = {
    **vars(builtins),
    **{name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__},
    **{name: getattr(np, name) for name in ("log", "log2", "log10", "log1p", "exp", "sqrt")},
    "factor": patsy.builtins.C,
    "np": np,
    "pd": pd,
}

_LIBRARIES = ("numpy", "math", "pandas", "patsy", "scipy.special", "scipy.stats")


def caller_namespace(eval_env: Any = 0, depth: int = 0) -> Mapping[str, Any]:
    """Return the names that a formula may use besides the data's columns.

    Parameters
    ----------
    eval_env : int, mapping or patsy.EvalEnvironment
        The names themselves, or how many frames above the user's call to look for them. As in
        statsmodels, -1 is an empty namespace.
    depth : int
        The frames between the function that calls this one and the user: 0 gives that
        function's own names, and 1 those of its caller.

    Examples
    --------
    >>> cutoff = 3
    >>> caller_namespace(0, 0)["cutoff"]
    3
    """
    if isinstance(eval_env, patsy.EvalEnvironment):
        return eval_env.namespace
    if isinstance(eval_env, Mapping):
        return eval_env
    if not isinstance(eval_env, int):
        raise InputError(f"eval_env must be an integer or a dict of names, not {eval_env!r}.")
    if eval_env < 0:
        return {}
    frame = sys._getframe(1)
    for _ in range(depth + eval_env):
        frame = frame.f_back or frame
    return ChainMap(dict(frame.f_locals), frame.f_globals)


def to_plain(value: Any) -> Any:
    """Encode a constant, a module or a library's function for JSON, or raise TypeError.

    >>> from_plain(to_plain({"knots": (1, 2.5), "f": np.log}))
    {'knots': (1, 2.5), 'f': <ufunc 'log'>}
    """
    match value:
        case np.number() | np.bool_() | np.str_():
            return float(value) if isinstance(value, np.floating) else value.item()
        case None | str() | int() | float():
            return value
        case list():
            return [to_plain(item) for item in value]
        case tuple() | range():
            return {"tuple": to_plain(list(value))}
        case set() | frozenset():
            return {"set": to_plain(list(value))}
        case dict() if not hasattr(value, "__missing__"):
            return {"dict": [to_plain(list(pair)) for pair in value.items()]}
        case np.ndarray() | pd.Index():
            return {"array": to_plain(value.tolist())}
        case pd.Series():
            return {"series": [to_plain(value.tolist()), to_plain(value.index.tolist())]}
        case pd.Timestamp():
            return {"timestamp": value.isoformat()}
        case pd.Timedelta():
            return {"timedelta": value.isoformat()}
        case ModuleType():
            return {"module": value.__name__}
    name = getattr(value, "__name__", "")
    for library in _LIBRARIES:
        if name and vars(sys.modules.get(library, builtins)).get(name) is value:
            return {"function": [library, name]}
    raise TypeError(f"{type(value).__name__} is not plain data")


_DECODERS: dict[str, Any] = {
    "tuple": tuple,
    "set": set,
    "dict": dict,
    "array": np.array,
    "series": lambda parts: pd.Series(*parts),
    "timestamp": pd.Timestamp,
    "timedelta": pd.Timedelta,
    "module": importlib.import_module,
    "function": lambda path: getattr(importlib.import_module(path[0]), path[1]),
}


def from_plain(state: Any) -> Any:
    """Invert `to_plain`."""
    if isinstance(state, dict):
        ((kind, content),) = state.items()
        return _DECODERS[kind](from_plain(content))
    return [from_plain(item) for item in state] if isinstance(state, list) else state


def is_plain(value: Any) -> bool:
    """Tell whether `to_plain` can encode a value."""
    try:
        to_plain(value)
    except TypeError:
        return False
    return True
