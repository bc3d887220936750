"""Linear constraints on the parameters, from strings, matrices or the names of terms."""

import re
from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import patsy

from plinkglm.arguments import listing
from plinkglm.arrays import Array
from plinkglm.design.response import submodel_prefix
from plinkglm.design.schema import Schema
from plinkglm.design.spec import contrast
from plinkglm.exceptions import InputError

_QUOTED = re.compile(r"""Q\((["'])(.*?)\1\)""")


def read_constraints(constraints: Any, names: list[str]) -> tuple[Array, Array]:
    """Return ``R`` and ``q`` of the hypothesis ``R @ params = q``, in any of statsmodels' forms.

    >>> read_constraints("2 * sd(g) = my var + 1", ['Q("my var")', "sd(g)"])
    (array([[-1.,  2.]]), array([1.]))
    """
    # The parser sees only plain stand-ins, so a name may hold any character.
    stand_ins = [f"\0{place}\0" for place in range(len(names))]
    plain = constraints
    if isinstance(constraints, str):
        plain = _substitute(constraints, names)
    elif isinstance(constraints, Mapping):
        plain = {_substitute(k, names) if isinstance(k, str) else k: v for k, v in plain.items()}
    elif isinstance(constraints, list | tuple) and all(isinstance(c, str) for c in constraints):
        plain = [_substitute(text, names) for text in constraints]
    try:
        parsed = patsy.DesignInfo(stand_ins).linear_constraint(plain)
    except (patsy.PatsyError, ValueError, TypeError) as error:
        reason = getattr(error, "message", str(error))
        raise InputError(
            f"Cannot read {constraints!r} as linear constraints, such as '{names[-1]} = 0', on "
            f"the {len(names)} parameters {listing(names, 12)}: {reason}."
        ) from None
    return parsed.coefs, parsed.constants[:, 0]


def _substitute(text: str, names: list[str]) -> str:
    spellings = {_QUOTED.sub(r"\2", name): place for place, name in enumerate(names)}
    # A number in a constraint is a number, unless it is the whole name of a parameter.
    # Likewise a bare alpha is the link's, and never the covariate Q("alpha").
    spellings = {
        name: place
        for name, place in spellings.items()
        if not name.isdigit() and name not in ("alpha", "log_alpha")
    }
    spellings |= {_QUOTED.sub(r"`\2`", name): place for place, name in enumerate(names)}
    spellings |= {name: place for place, name in enumerate(names)}
    ordered = sorted(spellings, key=len, reverse=True)
    pattern = "|".join(f"({_loosely(name)})" for name in ordered)

    def stand_in(match: re.Match[str]) -> str:
        return f"\0{spellings.get(match[0], spellings[ordered[(match.lastindex or 1) - 1]])}\0"

    plain = re.sub(rf"(?<![\w.])(?:{pattern})(?![\w.])", stand_in, text)
    if unknown := re.search(r"(?<![\w.])[^\W\d][^\s=,+*/\0-]*", plain):
        hint = " For alpha = 1, write 'log_alpha = 0' or call test_alpha()."
        raise InputError(
            f"The constraint {text!r} names {unknown[0]!r}, which is no parameter. They are "
            f"{listing(names, 12)}." + hint * (unknown[0] == "alpha" and "log_alpha" in names)
        )
    return plain


def _loosely(name: str) -> str:
    """Return a pattern for a name in which spaces and the kind of quote do not matter."""
    tokens = re.findall(r"\w+|\S", name)
    return r"\s*".join("[\"']" if token in "\"'" else re.escape(token) for token in tokens)


def term_positions(schema: Schema, names: list[str]) -> dict[str, list[int]]:
    """Return the parameters of each term of each submodel, then each other parameter alone."""
    prefix, start = submodel_prefix(schema.response.binary), len(schema.mean.names)
    terms = {name: list(range(start))[span] for name, span in schema.mean.terms.items()}
    if schema.scale:
        places = [names.index(prefix + name) for name in schema.scale.names]
        terms |= {prefix + name: places[span] for name, span in schema.scale.terms.items()}
    covered = {place for places in terms.values() for place in places}
    return terms | {name: [place] for place, name in enumerate(names) if place not in covered}


def pairwise_contrasts(
    schema: Schema, names: list[str], term: str, labels: list[str] | None
) -> tuple[Array, list[str], Array]:
    """Return the differences between each two levels of a factor, their names, and its coding."""
    spec = schema.mean
    factors = {
        name: codes[0]
        for name, codes in spec.term_factors.items()
        if len(codes) == 1 and codes[0] in spec.levels
    }
    if term not in factors:
        raise InputError(
            f"term_name must be the main effect of a factor, but it is {term!r}. "
            f"The formula has {listing(list(factors)) or 'none'}."
        )
    levels = spec.levels[factors[term]]
    if labels is not None and len(labels) != len(levels):
        raise InputError(f"factor_labels has {len(labels)} entries for {len(levels)} levels.")
    coding, labels = np.zeros((len(levels), len(names))), levels if labels is None else labels
    for place in term_positions(schema, names)[term]:
        coding[:, place] = contrast(spec.parts[place][0].coding, len(levels))
    pairs = list(combinations(range(len(levels)), 2))
    return (
        np.array([coding[second] - coding[first] for first, second in pairs]),
        [f"{labels[second]}-{labels[first]}" for first, second in pairs],
        coding[:, spec.terms[term]],
    )
