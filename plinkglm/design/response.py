"""The response as numbers, with the event found by meaning and never by sorting; the weights."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from plinkglm.arguments import TRUTH_WORDS, listing
from plinkglm.arrays import Array
from plinkglm.design.columns import (
    Column,
    as_numbers,
    factorize,
    plain_level,
    refuse,
    refuse_infinite,
)
from plinkglm.design.text import gap_advice, gaps
from plinkglm.exceptions import InputError

WEIGHTS = ("freq_weights", "sampling_weights", "var_weights")

_COUNTS = "Give counts as 'events + non_events ~ x', or as two columns of endog."


def submodel_prefix(binary: bool) -> str:
    """Return what the names of a model's scale or dispersion parameters begin with."""
    return "scale_" if binary else "disp_"


class Response(NamedTuple):
    """How the response was read."""

    #: One name, or those of the events and the non-events, as a formula writes them.
    names: list[str]
    binary: bool
    #: The non-event and the event of a response with two classes.
    classes: list[Any] | None = None

    @classmethod
    def learn(
        cls, names: list[str], parts: Sequence[Column], binary: bool, event: Any, if_alone: str
    ) -> Response:
        """Decide which class is the event. ``if_alone`` is the advice where there is only one."""
        if len(parts) == 2 and not binary:
            raise InputError(
                f"This model takes one response, but got {' and '.join(names)}. "
                "For their sum, write I(a + b)."
            )
        if binary and len(parts) == 1:
            return cls(names, binary, _classes(parts[0], names[0], event, if_alone))
        if event is not None:
            raise InputError(
                f"event={event!r} applies only to a response with two classes. "
                "With counts, the first column holds the events."
            )
        return cls(names, binary)

    def read(self, parts: Sequence[Column], index: pd.Index) -> tuple[Array, Array | None]:
        """Return the response and the trials of complete rows."""
        if self.classes:
            codes, levels = factorize(parts[0])
            event = _meaning(self.classes[1])
            events = np.array([_meaning(level) == event for level in levels], dtype=float)
            return events[codes], None
        values = [as_numbers(part, name) for part, name in zip(parts, self.names, strict=True)]
        if not self.binary:
            refuse_infinite(values[0], f"The response {self.names[0]}", index)
            return values[0].copy(), None
        events = counts(values[0], f"The count of events {self.names[0]}", index, _COUNTS)
        advice = f"Check that the events do not exceed the trials. {_COUNTS}"
        others = counts(values[1], f"The count of non-events {self.names[1]}", index, advice)
        return events, events + others


def _meaning(level: Any) -> Any:
    """Map the spellings of one class to one value: "Yes", "y", True and 1 are all 1."""
    level = plain_level(level)
    if not isinstance(level, str):
        return level
    word = level.strip().casefold()
    with contextlib.suppress(ValueError):
        return float(word) if word != "nan" else word
    return TRUTH_WORDS.get(word, word)


def _classes(column: Column, name: str, event: Any, if_alone: str) -> list[Any]:
    levels = factorize(column)[1]
    if column.is_numeric and len(levels) > 2:
        kind = "proportions" if 0 <= levels[0] <= levels[-1] <= 1 else "more than two values"
        raise InputError(
            f"The response {name} must have two classes, but holds {kind}: {listing(levels)}. "
            f"{_COUNTS} For a threshold, write I({name} > 0), and for a continuous response use "
            "DoubleGLM."
        )
    classes = {_meaning(level): plain_level(level) for level in reversed(levels)}
    if len(classes) != 2:
        advice = "Recode it" if classes and len(classes) > 2 else if_alone
        if missing := gaps(levels):
            advice = f"If {missing[0]!r} is a missing value, {gap_advice(missing)}"
        raise InputError(
            f"The response {name} must have two classes, but has {len(classes):,}: "
            f"{listing(levels)}. {advice}."
        )
    if event is None and set(classes) != {0, 1}:
        fractions = any(isinstance(level, float) and 0 < level < 1 for level in levels)
        raise InputError(
            f"The response {name} has the levels {listing(levels)}. Say which is the event, "
            f"as in event={plain_level(levels[-1])!r}."
            + (f" Proportions cannot be used. {_COUNTS}" if fractions else "")
        )
    chosen = 1 if event is None else _meaning(event)
    if chosen not in classes:
        raise InputError(f"event={event!r} is not a level of {name}, which has {listing(levels)}.")
    positive = classes.pop(chosen)
    return [*classes.values(), positive]


def counts(values: Array, name: str, index: pd.Index, advice: str) -> Array:
    """Check whole numbers from zero, forgiving the rounding error of proportion times trials."""
    refuse_infinite(values, name, index)
    whole = np.rint(values)
    refuse(whole < 0, values, index, f"{name} cannot be negative", advice)
    refuse(np.abs(values - whole) > 1e-6, values, index, f"{name} must be a whole number", _COUNTS)
    return whole


def numeric_arguments(columns: Mapping[str, Column], index: pd.Index) -> dict[str, Array]:
    """Check the offset, the weights and the trials of complete rows, and copy them."""
    arrays = {}
    for name, column in columns.items():
        values = arrays[name] = np.array(as_numbers(column, name))
        refuse_infinite(values, name, index)
        if name in WEIGHTS:
            refuse(values < 0, values, index, f"{name} cannot be negative", "Correct those rows.")
        elif name == "trials":
            arrays[name] = counts(values, name, index, "Correct those rows.")
    return arrays


def informative_rows(
    parts: Sequence[Column], names: Sequence[str], arguments: Mapping[str, Column]
) -> Array:
    """Mark the rows that add to a likelihood: those with some weight and at least one trial."""
    keep = np.ones(len(parts[0].values), dtype=bool)
    if len(parts) == 2:
        keep = (as_numbers(parts[0], names[0]) != 0) | (as_numbers(parts[1], names[1]) != 0)
    for name in WEIGHTS:
        if name in arguments:
            keep &= as_numbers(arguments[name], name) != 0
    return keep
