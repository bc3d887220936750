"""One replication of a study: draw the data, fit each model, and record plain numbers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from plinkglm.exceptions import InputError
from plinkglm.parallel import named_seed
from plinkglm.selection.recipes import attempt
from plinkglm.studies.estimands import Caller, read_values

_NO_VALUES = [np.nan] * 4


class Record(NamedTuple):
    """One estimand of one fit, or one failure, whose estimand is None."""

    model: str
    estimand: str | None
    truth: float
    estimate: float
    se: float
    lower: float
    upper: float
    converged: bool
    warning: str
    error: str


class Scenario(NamedTuple):
    """Some settings, how each appears in tables, and the text that identifies them all."""

    settings: dict[str, Any]
    labels: dict[str, Any]
    key: str


class Replication(NamedTuple):
    """The records of one data set."""

    scenario: str
    number: int
    records: list[Record]

    @property
    def failed(self) -> bool:
        """Whether nothing at all was estimated."""
        return all(record.error for record in self.records)


@dataclass(frozen=True, eq=False)
class Plan:
    """All that a worker needs to run any replication."""

    generate: Caller
    models: dict[str, Caller]
    estimands: dict[str, Caller]
    truth: Caller | dict[str, float]
    level: float
    seed: np.random.SeedSequence

    def run(self, task: tuple[Scenario, int]) -> Replication:
        """Run one replication. Its random streams depend on nothing but their names."""
        scenario, number = task
        seed = named_seed(self.seed, scenario.key, number)
        drawn = attempt(self._draw, scenario.settings, seed)
        records: list[Record] = []
        for name in self.models:
            if drawn.error is None:
                data, truth = drawn.value
                records += self._fit(name, data, truth, scenario.settings, seed)
            else:
                records.append(_failure(name, f"No data or truth. {drawn.reason}"))
        return Replication(scenario.key, number, records)

    def _draw(self, settings: dict[str, Any], seed: np.random.SeedSequence) -> tuple[Any, Any]:
        data = self.generate(_stream(seed, "data"), **settings)
        if isinstance(self.truth, Caller):
            return data, read_truth(self.truth(data, rng=_stream(seed, "truth"), **settings))
        return data, self.truth

    def _fit(
        self,
        model: str,
        data: Any,
        truth: dict[str, float],
        settings: dict[str, Any],
        seed: np.random.SeedSequence,
    ) -> Iterator[Record]:
        if isinstance(data, pd.DataFrame | pd.Series | np.ndarray):
            data = data.copy()  # A model that standardises in place must not alter the next one's.
        fitted = attempt(self.models[model], data, rng=_stream(seed, "fit", model), **settings)
        if fitted.error is not None:
            yield _failure(model, fitted.reason)
            return
        fit, offered = fitted.value, settings | {"data": data, "level": self.level}
        converged, seen = bool(getattr(fit, "converged", True)), set[str]()
        for name, function in self.estimands.items():
            rng = _stream(seed, "estimand", model, name)
            found = attempt(measure, name, function, fit, offered | {"rng": rng}, seen)
            kinds = {type(warning).__name__ for warning in fitted.warnings + found.warnings}
            warned = ", ".join(sorted(kinds))
            if found.error is not None:
                yield _failure(model, f"In {name}: {found.reason}", converged, warned)
            for estimand, values in (found.value or {}).items():
                true = truth.get(estimand, np.nan)
                yield Record._make([model, estimand, true, *values, converged, warned, ""])


def measure(
    name: str, function: Caller, fit: Any, offered: dict[str, Any], seen: set[str]
) -> dict[str, list[float]]:
    """Call one function of a fit, and add the names that it gives to those already ``seen``."""
    values = read_values(name, function(fit, **offered))
    if repeated := seen & values.keys():
        raise InputError(f"Two estimands are both named {min(repeated)!r}. Rename one.")
    seen |= values.keys()
    return values


def read_truth(truth: Mapping[Any, Any]) -> dict[str, float]:
    """Return the true value of each estimand."""
    try:
        return {str(name): float(value) for name, value in truth.items()}
    except (AttributeError, TypeError, ValueError):
        raise InputError(
            f"truth must give each estimand's value by name, as in {{'x': 1.5}}, not {truth!r}."
        ) from None


def _stream(seed: np.random.SeedSequence, *names: str) -> np.random.Generator:
    return np.random.default_rng(named_seed(seed, *names))


def _failure(model: str, reason: str, converged: bool = False, warned: str = "") -> Record:
    return Record._make([model, None, np.nan, *_NO_VALUES, converged, warned, reason])
