"""Pictures of posterior draws, and of intervals."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from plinkglm.plots import canvas
from plinkglm.plots.canvas import BAND, BLUE, REFERENCE, VERMILLION

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: More chains than this cannot be told apart, so the others form a grey background.
_COLOURED_CHAINS = 4


def trace(draws: pd.Series | ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw each chain of one parameter, four of them in colour.

    Parameters
    ----------
    draws : Series or array_like
        A column of ``posterior.draws``, indexed by (chain, draw), or an array of that shape.

    Examples
    --------
    >>> len(trace(np.arange(20.0).reshape(2, 10)).lines)
    2
    """
    ax = canvas.axes(ax, "Draw", "")
    ax.set_ylabel(canvas.short(canvas.name_of(draws, "Value")))
    if isinstance(draws, pd.Series) and draws.index.nlevels == 2:
        draws = draws.unstack()
    chains = np.atleast_2d(np.asarray(draws, dtype=float))
    if len(others := chains[_COLOURED_CHAINS:]):
        # One line with gaps draws far faster than hundreds of lines.
        x = np.tile(np.arange(chains.shape[1] + 1), len(others))
        y = np.pad(others, ((0, 0), (0, 1)), constant_values=np.nan).ravel()
        ax.plot(x, y, color="#CCCCCC", linewidth=0.4)
    for chain, style in zip(chains[:_COLOURED_CHAINS], canvas.line_styles(), strict=False):
        ax.plot(chain, color=style["color"], linewidth=0.8)
    ax.locator_params(axis="x", integer=True)
    return ax


def density(draws: ArrayLike, level: float = 0.95, *, ax: Axes | None = None) -> Axes:
    """Draw the density of one parameter's draws, with its median and its HPD interval.

    Examples
    --------
    >>> density(np.random.default_rng(0).normal(size=500)).get_ylabel()
    'Density'
    """
    from arviz_stats.base import array_stats  # Slow to import where ArviZ is installed.

    ax = canvas.axes(ax, "", "Density")
    ax.set_xlabel(canvas.short(canvas.name_of(draws, "Value")))
    values = np.asarray(draws, dtype=float).ravel()
    drawn: list[Any] = [ax.axvline(np.median(values), color=VERMILLION, linestyle="--")]
    labels = ["Median"]
    lower, upper = array_stats.hdi(values, level)
    if lower < upper:
        # A few draws far out in a heavy tail would leave the rest one cell of the grid.
        near = np.abs(values - np.clip(values, lower, upper)) <= upper - lower
        grid, height, _ = array_stats.kde(values[near])
        height = height * near.mean()
        ax.plot(grid, height, color=BLUE)
        drawn.append(ax.fill_between(grid, height, where=(lower <= grid) & (grid <= upper), **BAND))
        labels.append(f"{100 * level:g}% HPD")
    ax.set_ylim(bottom=0)
    ax.locator_params(axis="x", nbins=6)
    canvas.legend(ax, drawn, labels)
    return ax


def forest(intervals: pd.DataFrame, xlabel: str = "Estimate", *, ax: Axes | None = None) -> Axes:
    """Draw a point and an interval for each row of a frame, the first at the top.

    Parameters
    ----------
    intervals : DataFrame
        ``estimate``, ``lower`` and ``upper``, indexed by name.

    Examples
    --------
    >>> forest(pd.DataFrame({"estimate": [1], "lower": [0], "upper": [3]}, ["x"])).get_xlabel()
    'Estimate'
    """
    if ax is None:
        ax = canvas.panel(1, 1, None, (6.4, min(1.2 + 0.25 * len(intervals), 40)))[1].item()
    ax = canvas.axes(ax, xlabel, "")
    rows = np.arange(len(intervals))
    ax.axvline(0, **REFERENCE)
    ax.hlines(rows, intervals["lower"], intervals["upper"], color=BLUE)
    ax.plot(intervals["estimate"].to_numpy(), rows, "o", color=BLUE, markersize=5)
    ax.set_yticks(rows, [canvas.short(name) for name in intervals.index])
    ax.set_ylim(len(rows) - 0.5, -0.5)
    return ax
