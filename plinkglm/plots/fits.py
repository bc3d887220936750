"""Pictures of a fit beside its data, and of groups."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from plinkglm.plots import canvas
from plinkglm.plots.canvas import BAND, BLACK, BLUE, DASHES, REFERENCE, SKY, VERMILLION
from plinkglm.plots.posterior import forest

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BINS = 20
#: More lines than this only darken the picture.
_DRAWN_GROUPS = 300


def fitted_curve(
    x: ArrayLike,
    y: ArrayLike,
    fitted: pd.DataFrame | ArrayLike,
    weights: ArrayLike | None = None,
    *,
    pool: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw a fit over the data.

    Parameters
    ----------
    x, y : array_like
        The data. The names of Series label the axes. A categorical ``x`` has a bin for each level.
    fitted : DataFrame or array_like
        A curve, indexed by rising values of ``x``, with ``mean`` and, for a 95% band, ``lower`` and
        ``upper``. Or a fitted value for each row, to be averaged in bins of ``x``.
    weights : array_like, optional
        The number of trials or observations behind each ``y``.
    pool : bool
        Whether to show the mean of ``y`` in each bin, as 0/1 outcomes need, or every value.

    Examples
    --------
    >>> curve = pd.DataFrame({"mean": [0.1, 0.5, 0.9]}, [1, 2, 3])
    >>> fitted_curve([1, 2, 2, 3], [0, 0, 1, 1], curve).lines[0].get_ydata().tolist()
    [0.0, 0.5, 1.0]
    """
    ax = canvas.axes(ax, canvas.name_of(x, "x"), canvas.name_of(y, "Response"))
    factor = canvas.is_factor(x)
    x, y, label = canvas.positions(ax, x), np.asarray(y, dtype=float), "Fitted"
    count = int(np.clip(np.sqrt(len(x) if weights is None else np.sum(weights)), 5, _BINS))
    if isinstance(fitted, pd.DataFrame):
        curve, means = fitted, np.interp(x, fitted.index, fitted["mean"])
    else:
        means = np.asarray(fitted, dtype=float)
    bins = canvas.Bins(x, weights, len(x) if factor else count, means.clip(0, 1) if pool else None)
    if not isinstance(fitted, pd.DataFrame):
        curve = pd.DataFrame({"mean": bins.mean(means)}, bins.mean(x))
        label = "Fitted, by level" if factor else "Fitted, in bins"
    across, up = (bins.mean(x), bins.mean(y)) if pool else (x, y)
    if not pool:
        canvas.unskew(ax.set_yscale, y)
    data = canvas.points(ax, across, up, BLACK)
    grid = curve.index.to_numpy()
    drawn = [data, *ax.plot(grid, curve["mean"], color=BLUE, **(DASHES if factor else {}))]
    if "lower" in curve:
        drawn.append(ax.fill_between(grid, curve["lower"], curve["upper"], **BAND))
    canvas.legend(ax, drawn, ["Observed", label, "95% interval"][: len(drawn)])
    return ax


def group_profiles(
    x: ArrayLike, y: ArrayLike, groups: ArrayLike, *, ax: Axes | None = None
) -> Axes:
    """Draw a line for each group, up to 300 of them, and the mean over all the rows.

    The names of Series label the axes.

    Examples
    --------
    >>> group_profiles([0, 1, 0, 1], [0.2, 0.4, 0.5, 0.9], list("aabb")).get_xlabel()
    'x'
    """
    ax = canvas.axes(ax, canvas.name_of(x, "x"), canvas.name_of(y, "Response"))
    count = len(np.asarray(x)) if canvas.is_factor(x) else _BINS
    x, y = canvas.positions(ax, x), np.asarray(y, dtype=float)
    code, names = pd.factorize(np.asarray(groups))
    stride = -(-len(names) // _DRAWN_GROUPS)
    shown = pd.DataFrame({"group": code, "x": x, "y": y})[code % stride == 0]
    means = shown.groupby(["group", "x"], as_index=False).mean()
    gaps = np.flatnonzero(np.diff(means["group"])) + 1
    across, up = (np.insert(means[name].to_numpy(), gaps, np.nan) for name in "xy")
    each = ax.plot(across, up, ".-", color=SKY, linewidth=0.7, markersize=2, alpha=0.7)
    bins = canvas.Bins(x, None, count)
    mean = ax.plot(bins.mean(x), bins.mean(y), color=VERMILLION, lw=2.5)
    label = "Each group" if stride == 1 else f"{len(gaps) + 1} of {len(names):,} groups"
    canvas.legend(ax, each + mean, [label, "Mean"])
    return ax


def random_effects(
    intervals: pd.DataFrame, label: str = "Random effect", *, ax: Axes | None = None
) -> Axes:
    """Draw the groups' effects in order, each with its interval.

    Parameters
    ----------
    intervals : DataFrame
        ``estimate``, ``lower`` and ``upper``, indexed by group. Up to 30 groups are named.
    """
    ordered = intervals.sort_values("estimate", ascending=False)
    if len(ordered) <= canvas.MOST_NAMED:
        ax = forest(ordered, label, ax=ax)
        ax.set_ylabel(canvas.short(canvas.name_of(intervals.index, "Group")))
        return ax
    ax = canvas.axes(ax, label, f"Rank of {canvas.name_of(intervals.index, 'group')}")
    ranks = np.unique(np.linspace(0, len(ordered) - 1, _DRAWN_GROUPS).round().astype(int))
    shown = ordered.iloc[ranks]
    ax.axvline(0, **REFERENCE)
    ax.hlines(ranks + 1, shown["lower"], shown["upper"], color=SKY, linewidth=0.8)
    ax.plot(shown["estimate"].to_numpy(), ranks + 1, "o", color=BLUE, markersize=2.5)
    ax.yaxis.set_inverted(True)
    return ax
