"""Checks of plain arguments, and the wording that input and error messages share."""

import difflib
import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any

from plinkglm.exceptions import InputError

#: The words, in lower case, that say whether an event happened.
TRUTH_WORDS = {"yes": 1, "y": 1, "true": 1, "t": 1, "no": 0, "n": 0, "false": 0, "f": 0}


def listing(values: Iterable[Any], limit: int = 8) -> str:
    """Show the first few values, for a message."""
    values = list(values)
    rest = f" and {len(values) - limit:,} more" if len(values) > limit else ""
    return ", ".join(map(repr, values[:limit])) + rest


def conjoined(values: Iterable[Any], word: str = "and") -> str:
    """Return `listing` for the middle of a sentence, with a word before the last value.

    >>> conjoined("abc", "or")
    "'a', 'b' or 'c'"
    """
    values = list(values)
    if not 1 < len(values) <= 8:
        return listing(values)
    return f"{listing(values[:-1])} {word} {values[-1]!r}"


def suggestion(name: Any, known: Iterable[str]) -> str:
    """Return a sentence, after a space, that offers the nearest known name; or nothing."""
    close = difflib.get_close_matches(str(name), list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def one_or_several(value: Any) -> list[Any]:
    """Return the items of an argument that may be a single one. Text is a single one."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def check_choice(value: Any, argument: str, choices: Collection[str], advice: str = "") -> None:
    """Refuse a value that is not one of the choices."""
    if not isinstance(value, str) or value not in choices:
        message = f"{argument} must be {conjoined(choices, 'or')}, but it is {value!r}. {advice}"
        raise InputError(message.rstrip())


def read_choice(value: Any, argument: str, choices: Collection[str], advice: str = "") -> str:
    """Return the choice that a value names in any letter case."""
    if (name := str(value).lower()) not in choices:
        check_choice(value, argument, choices, advice)
    return name


def read_count(value: Any, argument: str, least: int = 1, most: float = math.inf) -> int:
    """Return a whole number that lies within its limits."""
    if not (isinstance(value, Integral) and least <= int(value) <= most):
        span = f"from {least}" + f" to {most:,}" * (most < math.inf)
        rule = "positive whole number" if span == "from 1" else f"whole number {span}"
        raise InputError(f"{argument} must be a {rule}, but it is {value!r}.")
    return int(value)


def check_level(alpha: float) -> None:
    """Refuse a significance level outside (0, 1), which may be the link's alpha by mistake."""
    if not 0 < alpha < 1:
        raise InputError(
            f"alpha is the significance level here, and must lie between 0 and 1, but it is "
            f"{alpha!r}. Use 0.05 for a 95% interval."
        )


def check_coverage(level: Any, most: float = 1.0) -> None:
    """Refuse the coverage of an interval or a band if it is no probability, or above ``most``."""
    if not (isinstance(level, Real) and 0 < float(level) < 1 and float(level) <= most):
        raise InputError(f"level must lie between 0 and 1, such as 0.95, but it is {level!r}.")
