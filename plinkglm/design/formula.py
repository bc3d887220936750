"""From the text of a formula to its terms, with no data involved.

patsy does the parsing and the algebra of terms. This module adds what R users also write: lme4's
bars, ``offset()``, ``cbind()``, ``(a + b)^2``, ``.`` and names in backticks.
"""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import patsy
from patsy.desc import Evaluator, IntermediateExpr
from patsy.infix_parser import Operator
from patsy.parse_formula import parse_formula

from plinkglm.exceptions import InputError

#: The code of each factor of an interaction. The intercept is the empty term.
Term: TypeAlias = tuple[str, ...]

MAX_COLUMNS = 2_000
MAX_ORDER = 8

# Python's tokenizer splits "||" in two, so its second half is parsed as a prefix.
_OPERATORS = [Operator("|", 2, 50), Operator("|", 1, 60), Operator("^", 2, 500)]
_STRING_OR_BACKTICKS = re.compile(r"""("[^"]*"|'[^']*')|`([^`]*)`|\s""")
_SUPPORTED = (
    "Random terms must share one grouping factor, as in (1 | g), (1 + x | g), (1 + x || g) or "
    "(1 | a:b)."
)


class RandomTerms(NamedTuple):
    """The effects that vary by group, and the factors whose combinations are the groups."""

    terms: tuple[Term, ...]
    group: Term
    correlated: bool
    #: Written as several bars, each of which must then be one column.
    separate: bool = False


class Formula(NamedTuple):
    """A parsed formula. A response in two parts is (events, non-events)."""

    response: tuple[str, ...]
    terms: tuple[Term, ...]
    offsets: tuple[str, ...]
    random: RandomTerms | None
    #: The code of every factor that is written out on the right side, even if it is subtracted.
    factors: tuple[str, ...]
    has_dot: bool


@contextmanager
def explained(context: str) -> Iterator[None]:
    """Turn any failure of patsy, or of code in a formula, into an InputError, which pickles."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{context}: {str(error) or type(error).__name__}") from None


def parse(formula: str, argument: str = "formula", dot: tuple[str, ...] = ()) -> Formula:
    """Split a formula into its response, fixed terms, offsets and random terms.

    ``dot`` holds the code of each factor that a ``.`` stands for.

    >>> parsed = parse("cbind(k, n - k) ~ a*b + offset(t) + (1 | g)")
    >>> parsed.response, parsed.terms, parsed.offsets, parsed.random.group
    (('k', 'n - k'), ((), ('a',), ('b',), ('a', 'b')), ('t',), ('g',))
    """
    if not isinstance(formula, str):
        raise InputError(f"{argument} must be text such as 'y ~ x', not {type(formula).__name__}.")
    with explained(f"Cannot read {argument}={formula!r}"):
        return _parse(formula, dot)


def parse_submodel(formula: str, argument: str) -> tuple[Term, ...]:
    """Return the terms of a formula that may have nothing else."""
    parsed = parse(formula, argument)
    if parsed.response or parsed.offsets or parsed.random or parsed.has_dot:
        raise InputError(
            f"{argument}={formula!r} can have no response, offset, random term or '.'. "
            "Write only its terms, as in '~ z'."
        )
    return parsed.terms


@lru_cache(maxsize=256)
def _parse(formula: str, dot: tuple[str, ...]) -> Formula:
    text = _STRING_OR_BACKTICKS.sub(
        lambda found: found[1] or (" " if found[2] is None else f"Q({found[2]!r})"), formula
    ).strip()
    tree = parse_formula(text, _OPERATORS)
    tilde = tree.token.origin.start if tree.token else 0
    algebra = _Algebra(text, dot)
    terms, offsets = [], []
    for term in algebra.terms(tree.args[-1]):
        if not any(map(_is_offset, term)):
            terms.append(term)
        elif len(term) == 1:
            offsets.append(term[0].removeprefix("offset(").removesuffix(")"))
        else:
            raise InputError(f"An offset cannot be part of the interaction {':'.join(term)}.")
    response = _response(text[:tilde].strip()) if tilde else ()
    factors = tuple(code for code in algebra.factors if not _is_offset(code))
    random = _merge(algebra.bars)
    return Formula(response, tuple(terms), tuple(offsets), random, factors, algebra.has_dot)


def _is_offset(code: str) -> bool:
    return code.startswith("offset(") and code.endswith(")")


def _response(text: str) -> tuple[str, ...]:
    """Read the left side as Python: as terms, ``k + (n - k)`` would silently be ``k + n``."""
    match ast.parse(text, mode="eval").body:
        case ast.BinOp(op=ast.BitOr()) | ast.BinOp(left=ast.BinOp(op=ast.Add())):
            pass
        case (
            ast.BinOp(left=events, op=ast.Add(), right=others)
            | ast.Call(func=ast.Name(id="cbind"), args=[events, others], keywords=[])
        ):
            return ast.unparse(events), ast.unparse(others)
        case ast.Call(func=ast.Name(id="cbind")):
            pass
        case _:
            return (text,)
    raise InputError(
        f"The response {text!r} must be one column, or two counts as in 'events + non_events' "
        "or 'events + I(trials - events)'. Put other arithmetic inside I()."
    )


def _merge(bars: list[RandomTerms]) -> RandomTerms | None:
    """Join the bars of one grouping factor into independent effects."""
    if len(bars) < 2:
        return bars[0] if bars else None
    if len({frozenset(bar.group) for bar in bars}) > 1:
        groups = " and ".join(dict.fromkeys(":".join(bar.group) for bar in bars))
        raise InputError(f"Crossed or nested groups ({groups}) are not supported. {_SUPPORTED}")
    terms = tuple(term for bar in bars for term in bar.terms)
    if len(set(terms)) < len(terms):
        raise InputError(
            "A random effect appears twice. Each bar has an intercept unless it starts with 0, "
            "as in (1 | g) + (0 + x | g)."
        )
    if any(bar.correlated and len(bar.terms) > 1 for bar in bars):
        raise InputError(f"Random effects are all correlated or all independent. {_SUPPORTED}")
    return RandomTerms(terms, bars[0].group, correlated=False, separate=True)


class _Algebra(Evaluator):
    """patsy's evaluator, with bars set aside and sizes checked before terms are multiplied."""

    def __init__(self, text: str, dot: tuple[str, ...]) -> None:
        super().__init__()
        self.text, self.dot, self.has_dot = text, dot, False
        self.factors: list[str] = []
        self.bars: list[RandomTerms] = []
        self.done: dict[int, Any] = {}

    def terms(self, node: Any) -> tuple[Term, ...]:
        """Return the terms of a right side, with its implicit intercept."""
        value = self.eval(node)
        terms = tuple(tuple(factor.code for factor in term.factors) for term in value.terms)
        if (order := max(map(len, terms), default=0)) > MAX_ORDER:
            raise InputError(f"An interaction has {order} factors; the limit is {MAX_ORDER}.")
        return terms if value.intercept_removed else ((), *terms)

    def eval(self, tree: Any, require_evalexpr: bool = True) -> Any:
        # A long sum leans left. Working up from its far end keeps the recursion shallow.
        spine = [tree]
        while spine[-1].args and id(spine[-1]) not in self.done:
            spine.append(spine[-1].args[0])
        for node in reversed(spine):
            if id(node) not in self.done:
                self.done[id(node)] = self._evaluate(node)
        return self.done[id(tree)]

    def _evaluate(self, node: Any) -> Any:
        if node.type == "|":
            self.bars.append(self._bar(node))
            return IntermediateExpr(False, None, False, [])
        if _is_dot(node):
            self.has_dot = True
            _check_count(len(self.dot))
            terms = [patsy.Term([patsy.EvalFactor(code)]) for code in self.dot]
            return IntermediateExpr(False, None, False, terms)
        if node.type == "PYTHON_EXPR":
            self.factors.append(node.token.extra)
        elif node.type in ("**", "^"):
            self._check_power(node)
            node.type = "**"
        elif node.type in ("*", ":", "/"):
            _check_count(math.prod(len(self._fixed(side)) for side in node.args))
        elif node.type == "-":
            self._fixed(node.args[-1])
        value = super().eval(node)
        _check_count(len(value.terms))
        return value

    def _fixed(self, node: Any) -> Any:
        """Return the terms of an operand that is multiplied or subtracted."""
        if node.type in ("|", "+") and _holds(node, _is_bar):
            raise InputError(f"A random term can only be added to a formula. {_SUPPORTED}")
        terms = self.eval(node).terms
        if any(_is_offset(factor.code) for term in terms for factor in term.factors):
            raise InputError("An offset can only be added to a formula, as in '+ offset(-t)'.")
        return terms

    def _check_power(self, node: Any) -> None:
        terms, power = self._fixed(node.args[0]), node.args[1].token.extra
        if len(terms) == 1 and not _holds(node, _is_dot):
            raise InputError(
                f"In a formula, {terms[0].name()}{node.type}{power} crosses a term with itself "
                f"and changes nothing. For a power, write I({terms[0].name()}**{power})."
            )
        if str(power).isdigit():
            orders = range(1, min(int(power), len(terms)) + 1)
            _check_count(sum(math.comb(len(terms), order) for order in orders))

    def _bar(self, node: Any) -> RandomTerms:
        before = self.text[: node.token.origin.start]
        if len(node.args) != 2 or before.count("(") <= before.count(")"):
            raise InputError(
                "A bar marks a random term, which needs parentheses, as in 'y ~ x + (1 | g)'. "
                "For a logical or, write I(a | b)."
            )
        effects, group = node.args
        correlated = not (group.type == "|" and len(group.args) == 1)
        group = group if correlated else group.args[0]
        if _holds(effects, _is_bar) or _holds(group, _is_bar):
            raise InputError(f"A random term holds another bar. {_SUPPORTED}")
        if _holds(node, _is_dot):
            raise InputError("A random term cannot hold '.'. Name its columns, as in (1 + x | g).")
        groups = [term for term in self.terms(group) if term]
        if len(groups) != 1:
            found = " and ".join(map(":".join, groups)) or "none"
            raise InputError(f"Crossed or nested groups ({found}) are not supported. {_SUPPORTED}")
        return RandomTerms(self.terms(effects), groups[0], correlated)


def _is_bar(node: Any) -> bool:
    return bool(node.type == "|")


def _is_dot(node: Any) -> bool:
    return bool(node.type == "PYTHON_EXPR" and node.token.extra == ".")


def _holds(node: Any, test: Callable[[Any], bool]) -> bool:
    """Tell whether a node, or any below it, passes a test."""
    pending = [node]
    while pending and not test(pending[-1]):
        pending += pending.pop().args
    return bool(pending)


def _check_count(count: int) -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"The formula expands to {count:,} terms or more; the limit is {MAX_COLUMNS:,}. "
            "Use fewer interactions."
        )
