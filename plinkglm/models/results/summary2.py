"""statsmodels' second form of summary, with HTML and LaTeX in which names stay text."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import pandas as pd
from statsmodels.iolib import summary2

from plinkglm.models.results.summary import Fact, Section, Summary, escape_latex, in_two_columns


class Summary2(summary2.Summary):
    """A summary whose ``tables`` are DataFrames: the facts, and then the parameters."""

    def __init__(
        self,
        title: str,
        facts: Sequence[Fact],
        params: pd.DataFrame,
        notes: Sequence[str],
        float_format: str,
    ) -> None:
        super().__init__()
        self.add_title(title)
        self.add_array(in_two_columns(facts), align="l", float_format=float_format)
        self.add_df(params, float_format=float_format)
        for note in notes:
            self.add_text(note)

    def __repr__(self) -> str:
        return self.as_text()

    def _escaping(self, title: str) -> Summary:
        """Hand the tables, as the user may have changed them, to a renderer that escapes."""

        def text(cell: Any) -> str:
            if isinstance(cell, Real):
                return "" if pd.isna(cell) else self.settings[0]["float_format"] % cell
            return str(cell)

        head, *tables = (table.map(text) for table in self.tables)
        pairs = [*head.iloc[:, :2].to_numpy(), *head.iloc[:, 2:].to_numpy()]
        facts = [(label.removesuffix(":"), value) for label, value in pairs if label]
        return Summary(title, facts, [Section("", table) for table in tables], self.extra_txt)

    def as_html(self) -> str:
        """Return the summary as HTML."""
        return self._escaping(self.title).as_html()

    def as_latex(self, label: str = "") -> str:
        """Return a captioned LaTeX table, for the booktabs package."""
        head = f"\\caption{{{escape_latex(self.title)}}}" + f"\n\\label{{{label}}}" * bool(label)
        return f"\\begin{{table}}\n{head}\n{self._escaping('').as_latex()}\n\\end{{table}}"

    def _repr_latex_(self) -> None:
        """Leave notebooks to the HTML, since they cannot typeset a table."""
