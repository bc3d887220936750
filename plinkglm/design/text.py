"""Recognise text that would silently become the wrong factor: numbers, dates, gaps and typos."""

import re
import unicodedata
from typing import Any

import numpy as np

from plinkglm.exceptions import InputError

# Signs, currencies, separators and units of per cent, as spreadsheets write them.
_NUMBER = re.compile(
    r"['(]?[-+\u2212<>]?[$€£¥]?\s?[-\u2212]?[.,]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?\s?[-%$€£)]?"
)
_MEASUREMENT = re.compile(_NUMBER.pattern + r"\s?[^\W\d]{1,6}")
_DATE = re.compile(r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/](\d\d?|[A-Za-z]{3})[-/]\d{2,4})([ T].*)?")
#: A class of values, such as "3+", "<18", "18-65" or "4 or more".
_BAND = re.compile(
    r"([<>]=?|[≤≥]|(under|over|less than|more than) )\s?\d[\d.,]*"
    r"|\d[\d.,]*\s?(\+|(-|\u2013|to)\s?\d[\d.,]*"
    r"|(or|and) (more|less|fewer|over|under|above|below))",
    re.IGNORECASE,
)
#: Up to this many doses, such as "5 mg" and "10 mg", or bands are the levels of a factor.
_FEW_LEVELS = 20
#: How programs and people write "no value". "None" and "unknown" are often real answers.
_GAP = re.compile(
    r"n[./]?\s?a\.?|nan|nat|<na>|null|\\n|#(n/a|null!|value!|div/0!|num!|ref!)|[-\u2013\u2014.?]+",
    re.IGNORECASE,
)
_UNNAMED = re.compile(r"(Unnamed: \d+|_duplicated_\d+|\.\.\.\d+)?")
_NOISE = re.compile(r"[\s\x00-\x1f\u200b\ufeff]+|[.,;]+$")


def spelling(name: str) -> str:
    """Write a column's name as a formula needs it."""
    return name if name.isidentifier() else f"Q({name!r})"


def is_unnamed(name: str) -> bool:
    """Recognise what pandas, polars and readr call a column whose heading is blank."""
    return bool(_UNNAMED.fullmatch(name))


def gaps(levels: list[Any]) -> list[str]:
    """Return the levels that look like missing values, unless their company explains them.

    >>> gaps(["?", "NA", "north"]), gaps(["+", "-"]), gaps(["DE", "NA", "US"])
    (['?', 'NA'], [], [])
    """
    words = [level for level in levels if isinstance(level, str)]
    found = [word for word in words if _GAP.fullmatch(word)]
    others = [word for word in words if word not in found] if found else []
    if any(not word.strip("+") for word in others):
        found = [word for word in found if word.strip("-")]
    initials = all(len(word) == 2 and word.isalpha() and word[0].isupper() for word in others)
    if initials and len(others) > 1:
        found = [word for word in found if word not in ("NA", "Na")]
    return found


def gap_advice(found: list[str]) -> str:
    """Say how to have these spellings read as missing."""
    return f"read the file with na_values={found!r} and skipinitialspace=True"


def refuse_gaps(levels: list[Any], name: str, remedy: str) -> None:
    """Refuse missing values that were read as a level of their own."""
    if found := gaps(levels):
        raise InputError(
            f"{name} has the level {found[0]!r}, which looks like a missing value. To drop those "
            f"rows, set it to NaN or {gap_advice(found)}. If it is a real level, {remedy}."
        )


def conversion(levels: list[Any]) -> tuple[Any, str]:
    """Return the value that most likely kept text from being read as numbers, and the remedy."""
    odd = [level for level in levels if not _NUMBER.fullmatch(str(level))]
    commas = [level for level in levels if "," in str(level) and level not in odd]
    marks = "decimal=',' (or thousands=',')"
    if odd and len(odd) <= 5 and len(odd) < len(levels):
        return odd[0], gap_advice(odd) + f", and with {marks}" * bool(commas)
    if commas:
        return commas[0], f"read the file with {marks}"
    odd += [level for level in levels if re.search(r"[^\d.eE+-]", str(level))]
    return [*odd, *levels][0], "convert it with pd.to_numeric"


def refuse_disguised_numbers(codes: Any, levels: list[Any], name: str) -> None:
    """Refuse text that is mostly numbers or dates, which would silently become a factor."""
    if _is_banded(levels, len(codes)):
        return
    for pattern, kind, advice in (
        (_NUMBER, "numbers", None),
        *[(_MEASUREMENT, "numbers", "remove the unit")] * (len(levels) > _FEW_LEVELS),
        (_DATE, "dates", "parse it with pd.to_datetime and derive a number from it"),
    ):
        matches = np.array([bool(pattern.fullmatch(str(level))) for level in levels])
        if matches.any() and max(matches.mean(), matches[codes].mean()) > 0.5:
            culprit, advice = (levels[matches.argmax()], advice) if advice else conversion(levels)
            raise InputError(
                f"Column {name!r} looks like {kind} but is text, such as {culprit!r}. "
                f"Either {advice}, or write C({spelling(name)}) if it is a factor."
            )


def _is_banded(levels: list[Any], n_rows: int) -> bool:
    """Recognise classes such as 0, 1, 2 and "3+", as opposed to measurements with one "<5"."""
    if len(levels) > min(_FEW_LEVELS, n_rows / 2):
        return False
    single = [str(level) for level in levels if not _BAND.fullmatch(str(level))]
    if len(single) == len(levels) or not all(level.isdecimal() for level in single):
        return False
    return not single or max(map(int, single)) - min(map(int, single)) < len(single)


def refuse_variant_spellings(levels: list[str], name: str) -> None:
    """Refuse levels that are probably one level typed in two ways."""
    seen: dict[str, str] = {}
    for level in levels:
        key = _NOISE.sub("", unicodedata.normalize("NFKC", str(level))).casefold()
        if (other := seen.setdefault(key, level)) != level:
            raise InputError(
                f"{name} has the levels {other!r} and {level!r}, which differ only in case, "
                f"spacing or a final stop. Merge them, or write C({name}) to keep them apart."
            )
