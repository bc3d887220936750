"""A summary as plain content, and its rendering as text, HTML and LaTeX."""

import html
import math
import textwrap
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

import pandas as pd
from statsmodels.iolib import summary as sm_summary
from statsmodels.iolib.table import SimpleTable

Fact = tuple[str, str]

_WIDTH = 78
#: The headings of test statistics and p-values, which always have three decimals.
_TESTS = {"z", "t", "P>|z|", "P>|t|"}
_LATEX = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # After a line break a bracket or a star would be read as its argument.
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
    }
)


class Section(NamedTuple):
    """A table of a summary. Numbers in it are formatted by `number`; text is kept."""

    title: str
    frame: pd.DataFrame


def number(value: float) -> str:
    """Format a figure with four decimals, unless that would hide its size. NaN is a blank."""
    if math.isnan(value):
        return ""
    if value != 0 and not 0.005 <= abs(value) < 1e6:
        return f"{value:.3g}"
    return f"{value:.4f}"


def interval_headings(alpha: float) -> list[str]:
    """Name the two columns of a ``1 - alpha`` interval as statsmodels does."""
    return [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]


def in_two_columns(facts: Sequence[Fact]) -> list[list[str]]:
    """Lay out facts as rows of a label and a value on the left, and another on the right."""
    half = (len(facts) + 1) // 2
    labelled = [(f"{label}:", value) for label, value in facts]
    pairs = zip_longest(labelled[:half], labelled[half:], fillvalue=("", ""))
    return [[*left, *right] for left, right in pairs]


def escape_latex(text: str) -> str:
    """Return LaTeX that prints ``text`` as it is."""
    return text.translate(_LATEX)


class Summary(sm_summary.Summary):
    """The summary of a fit. Print it, or call ``as_html``, ``as_latex`` or ``as_csv``."""

    def __init__(
        self,
        title: str,
        facts: Sequence[Fact],
        sections: Sequence[Section],
        notes: Sequence[str],
        renamed: Mapping[str, str] | None = None,
    ) -> None:
        self.title, self.notes = title, list(notes)
        self._facts = in_two_columns(facts)
        self._grids = [_grid(section, renamed or {}) for section in sections]
        self.extra_txt = "\n".join(self.notes) or None

    @cached_property
    def tables(self) -> list[SimpleTable]:
        """The facts and each section, as statsmodels' tables."""
        return [SimpleTable(self._facts, title=self.title)] + [
            SimpleTable([row[1:] for row in body], head[1:], [row[0] for row in body])
            for head, *body in self._grids
        ]

    def __repr__(self) -> str:
        return self.as_text()

    def as_text(self) -> str:
        """Return the summary as aligned plain text."""
        grids = [self._facts, *self._grids]
        widths = [[max(map(len, column)) for column in zip(*grid, strict=True)] for grid in grids]
        total = max(_WIDTH, *(sum(columns) + 2 * len(columns) - 2 for columns in widths))
        lines = [self.title.center(total).rstrip(), "=" * total]
        spare = total - sum(widths[0]) - 4
        left = widths[0][0] + widths[0][1] + spare // 2
        for first, value, second, other in self._facts:
            right = other.rjust(total - left - 4 - len(second))
            lines.append(f"{first}{value.rjust(left - len(first))}    {second}{right}".rstrip())
        for grid, (stub, *columns) in zip(self._grids, widths[1:], strict=True):
            gap = min((total - stub - sum(columns)) // len(columns), 6)
            stub = total - sum(columns) - gap * len(columns)
            head, *body = (
                name.ljust(stub)
                + "".join(map(str.rjust, cells, (width + gap for width in columns)))
                for name, *cells in grid
            )
            lines += ["=" * total, head, "-" * total, *(line.rstrip() for line in body)]
        lines.append("=" * total)
        lines += [textwrap.fill(note, total, subsequent_indent="  ") for note in self.notes]
        return "\n".join(lines)

    def as_html(self) -> str:
        """Return the summary as HTML, in which names from the data stay text."""

        def row(cells: list[str], headers: Sequence[int], labels: Sequence[int] = (0,)) -> str:
            tags = ["th" if i in headers else "td" for i in range(len(cells))]
            sides = ["left" if i in labels else "right" for i in range(len(cells))]
            parts = zip(tags, sides, map(html.escape, cells), strict=True)
            return "".join(f'<{t} style="text-align:{s}">{text}</{t}>' for t, s, text in parts)

        tables = [[row(cells, (0, 2), (0, 2)) for cells in self._facts]]
        for head, *body in self._grids:
            tables.append([row(head, range(len(head))), *(row(cells, (0,)) for cells in body)])
        parts = [f"<p><strong>{html.escape(self.title)}</strong></p>"]
        for rows in tables:
            parts += ['<table class="simpletable">', *(f"<tr>{r}</tr>" for r in rows), "</table>"]
        parts += [f"<p>{html.escape(note)}</p>" for note in self.notes]
        # These classes keep notebooks from reading dollar signs in names as mathematics.
        return "\n".join(['<div class="tex2jax_ignore mathjax_ignore">', *parts, "</div>"])

    def as_latex(self) -> str:
        """Return the summary as LaTeX for the booktabs package. Names stay text."""

        def tabular(columns: str, *groups: list[list[str]]) -> str:
            rows = (
                "".join(" & ".join(map(escape_latex, r)) + " \\\\\n" for r in g) for g in groups
            )
            body = "\\midrule\n".join(rows)
            return (
                f"\\begin{{tabular}}{{{columns}}}\n\\toprule\n{body}\\bottomrule\n\\end{{tabular}}"
            )

        parts = [f"\\textbf{{{escape_latex(self.title)}}}", tabular("lrlr", self._facts)]
        parts += [tabular("l" + "r" * len(head[1:]), [head], body) for head, *body in self._grids]
        centered = "\\begin{center}\n" + "\n\n\\medskip\n".join(parts) + "\n\\end{center}"
        return "\n\n".join([centered, *map(escape_latex, self.notes)])

    def _repr_latex_(self) -> None:
        """Leave notebooks to the HTML, since they cannot typeset a table."""


def _grid(section: Section, renamed: Mapping[str, str]) -> list[list[str]]:
    """Return a section's header and rows as text."""
    frame = section.frame
    headings = [str(heading) for heading in frame.columns.tolist()]
    rows = zip(frame.index.tolist(), frame.to_numpy(dtype=object).tolist(), strict=True)
    return [[section.title, *headings]] + [
        [str(renamed.get(name, name)), *map(_cell, headings, cells)] for name, cells in rows
    ]


def _cell(heading: str, value: str | float) -> str:
    if isinstance(value, str):
        return value
    return f"{value:.3f}" if heading in _TESTS and not math.isnan(value) else number(value)
