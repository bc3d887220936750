"""What a study records of each fit: the usual choices, and how a user's own are read."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from plinkglm.arguments import listing
from plinkglm.exceptions import InputError
from plinkglm.metrics import classification_metrics
from plinkglm.selection.folds import Units

#: What is recorded of one estimand.
FIELDS = ["estimate", "se", "lower", "upper"]
_BY_LENGTH = {1: FIELDS[:1], 2: FIELDS[:2], 3: ["estimate", "lower", "upper"], 4: FIELDS}


def parameters(fit: Any, level: float = 0.95) -> pd.DataFrame:
    """Return ``params``, ``bse`` and ``conf_int``, of a plinkglm or a statsmodels fit.

    Examples
    --------
    >>> import plinkglm as plg
    >>> beetles = plg.datasets.load_beetles()
    >>> fit = plg.PowerLinkGLM.from_formula("killed + survived ~ logdose", beetles, "logit").fit()
    >>> parameters(fit).loc["logdose"].round(1).to_dict()
    {'estimate': 34.3, 'se': 2.9, 'lower': 28.6, 'upper': 40.0}
    """
    names = fit.params.index if isinstance(fit.params, pd.Series) else fit.model.exog_names
    values = np.column_stack([fit.params, fit.bse, fit.conf_int(1 - level)])
    return pd.DataFrame(values, names, FIELDS)


def shape(fit: Any, level: float = 0.95) -> pd.DataFrame:
    """Return ``alpha``, ``skewness`` and ``kurtosis``, with profile or credible intervals.

    This is the fit's ``shape_diagnostics``. A link whose alpha is fixed gets no intervals.
    """
    table = fit.shape_diagnostics(1 - level)
    return table if fit.model.link.alpha is None else table[["estimate"]]


def marginal_effects(fit: Any, level: float = 0.95) -> pd.DataFrame:
    """Return each variable's average marginal effect, named ``AME(x)``, with its interval."""
    table = fit.get_margeff().summary_frame(alpha=1 - level)
    return pd.DataFrame(
        table.to_numpy()[:, [0, 1, 4, 5]], table.index.map("AME({})".format), FIELDS
    )


def criteria(fit: Any) -> pd.Series:
    """Return ``llf``, ``aic`` and ``bic``, or a posterior's six criteria."""
    if hasattr(fit, "criteria"):
        return fit.criteria()[["DIC", "WAIC", "LOO", "EAIC", "EBIC", "IC"]]
    return pd.Series({name: getattr(fit, name) for name in ("llf", "aic", "bic")})


def classification(fit: Any) -> pd.Series:
    """Return the classification metrics on the fit's own rows, at the threshold of best kappa."""
    rows = fit.model.inputs.rows
    units = Units.of(rows)
    weights = units.count * (
        1 if rows.sampling_weights is None else rows.sampling_weights[units.row]
    )
    p = np.asarray(fit.fittedvalues)[units.row]
    return classification_metrics(units.response, p, weights=weights).drop("threshold")


class Caller(NamedTuple):
    """A user's function, which is given only those keyword arguments that it names."""

    function: Callable[..., Any]
    #: None if it takes any.
    names: frozenset[str] | None

    @classmethod
    def of(cls, function: Any, argument: str, offered: Iterable[str]) -> Caller:
        """Check that a function can be called with one value and some of the ``offered`` names."""
        if not callable(function):
            raise InputError(f"{argument} must be a function, not a {type(function).__name__}.")
        signature = inspect.signature(function)
        rest = list(signature.parameters.values())[1:]
        takes_any = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
        caller = cls(function, None if takes_any else frozenset(p.name for p in rest))
        try:
            signature.bind(None, **caller._wanted(dict.fromkeys(offered)))
        except TypeError as error:
            raise InputError(
                f"{argument} cannot be called ({error}). After its first argument it may take, "
                f"by name: {listing(offered, 30) or 'nothing'}."
            ) from None
        return caller

    def _wanted(self, offered: Mapping[str, Any]) -> dict[str, Any]:
        return {k: v for k, v in offered.items() if self.names is None or k in self.names}

    def __call__(self, first: Any, /, **offered: Any) -> Any:
        return self.function(first, **self._wanted(offered))


def read_estimands(estimands: Any, offered: Iterable[str]) -> dict[str, Caller]:
    """Name a function, a list of functions, or a dict of them. A list may hold dicts."""
    several = isinstance(estimands, list | tuple)
    named: dict[str, Caller] = {}
    for entry in estimands if several else [estimands]:
        own = getattr(entry, "__name__", "estimand")
        for name, function in entry.items() if isinstance(entry, Mapping) else [(own, entry)]:
            label = f"{name} ({len(named) + 1})" if name in named else str(name)
            named[label] = Caller.of(function, f"The estimand {label!r}", offered)
    if not named:
        raise InputError("estimands is empty. Leave it out to record the parameters.")
    return named


def read_values(name: str, value: Any) -> dict[str, list[float]]:
    """Turn what an estimand's function returned into the `FIELDS` of each name."""
    if isinstance(value, pd.DataFrame):
        if "estimate" not in value or not value.index.is_unique:
            raise InputError(
                f"The estimand {name!r} returned the columns {listing(value.columns)}, but needs "
                "'estimate', may have 'se', 'lower' and 'upper', and must name each row once."
            )
        numbers = value.reindex(columns=FIELDS).to_numpy(dtype=float).tolist()
        return dict(zip(map(str, value.index), numbers, strict=True))
    if isinstance(value, pd.Series | Mapping):
        if "estimate" in value:
            return {name: [float(value.get(field, np.nan)) for field in FIELDS]}
        parts = (read_values(str(key), each) for key, each in value.items())
        return {key: fields for part in parts for key, fields in part.items()}
    if isinstance(value, tuple) and len(value) in _BY_LENGTH:
        return read_values(name, dict(zip(_BY_LENGTH[len(value)], value, strict=True)))
    if value is None or np.ndim(value):
        raise InputError(
            f"The estimand {name!r} returned a {type(value).__name__}. Return a number, a tuple "
            "(estimate, lower, upper), a dict or Series of those, or a DataFrame."
        )
    return read_values(name, {"estimate": value})
