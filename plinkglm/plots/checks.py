"""Pictures of residuals, envelopes, predictive checks and influence."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from plinkglm.arrays import Array
from plinkglm.plots import canvas
from plinkglm.plots.canvas import BAND, BLUE, DASHES, REFERENCE, SKY, VERMILLION

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def residuals(
    fitted: ArrayLike, resid: ArrayLike, weights: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw residuals against fitted values, with their means in bins of equal weight.

    The names of Series label the axes.

    Examples
    --------
    >>> residuals([0.1, 0.4, 0.8], [-0.5, 1.2, 0.3]).get_ylabel()
    'Residual'
    """
    ax = canvas.axes(ax, canvas.name_of(fitted, "Fitted value"), canvas.name_of(resid, "Residual"))
    x, y = canvas.positions(ax, fitted), np.asarray(resid, dtype=float)
    canvas.unskew(ax.set_xscale, x)
    ax.axhline(0, **REFERENCE)
    canvas.points(ax, x, y)
    factor = canvas.is_factor(fitted)
    if factor or len(x) >= 45:
        bins = canvas.Bins(x, weights, len(x) if factor else min(len(x) // 15, 20))
        trend = ax.plot(bins.mean(x), bins.mean(y), color=VERMILLION, **(DASHES if factor else {}))
        canvas.legend(ax, trend, ["Mean" if factor else "Binned mean"], corner="upper right")
    return ax


def envelope(
    frame: pd.DataFrame,
    level: float = 0.95,
    *,
    ylabel: str = "Residual",
    title: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Draw a curve in its simulated band, and mark where it leaves.

    Parameters
    ----------
    frame : DataFrame
        ``observed``, ``expected``, ``lower`` and ``upper``, indexed by the horizontal axis.
    level : float
        The band's level, for the legend.
    """
    ax = canvas.axes(ax, canvas.name_of(frame.index, ""), ylabel, title)
    x, observed = frame.index.to_numpy(), frame["observed"].to_numpy()
    canvas.unskew(ax.set_xscale, x)
    band = ax.fill_between(x, frame["lower"], frame["upper"], **BAND)
    ax.plot(x, frame["expected"], **REFERENCE)
    drawn = [*ax.plot(x, observed, color=BLUE, marker="o" if len(x) <= 60 else "", ms=4), band]
    labels = ["Observed", f"{100 * level:g}% simultaneous band"]
    if (outside := ~frame["observed"].between(frame["lower"], frame["upper"]).to_numpy()).any():
        drawn += ax.plot(x[outside], observed[outside], "x", color=VERMILLION, ms=6, mew=1.5)
        labels.append("Outside")
    bottom, top = ax.get_ylim()
    ax.set_ylim(bottom, top + 0.09 * len(drawn) * (top - bottom))  # Room for the legend.
    canvas.legend(ax, drawn, labels, corner="upper left")
    return ax


def predictive_check(
    replicated: ArrayLike, observed: float, title: str = "", *, ax: Axes | None = None
) -> Axes:
    """Draw a histogram of a statistic's replicates, with its value in the data.

    Examples
    --------
    >>> predictive_check([0.2, 0.3, 0.3, 0.4], observed=0.35).get_ylabel()
    'Replicates'
    """
    ax = canvas.axes(ax, canvas.name_of(replicated, "Statistic"), "Replicates", title)
    values = np.asarray(replicated, dtype=float)
    values = values[np.isfinite(values)]
    bars = ax.stairs(*np.histogram(values, _histogram_edges(values)), fill=True, color=SKY)
    line = ax.axvline(observed, color=VERMILLION, linewidth=2)
    ax.locator_params(axis="x", nbins=6)
    canvas.legend(ax, [bars, line], ["Replicated", "Observed"])
    return ax


def _histogram_edges(values: Array) -> Array | int:
    """Give each bar the same number of a lattice's points, or counts would look like a comb."""
    distinct = np.unique(values.astype(np.float32)).astype(float)
    if len(distinct) < 2:
        return 21
    step, span = np.median(np.diff(distinct)), np.ptp(distinct)
    width = step * np.ceil(span / step / 30)
    return distinct[0] - step / 2 + width * np.arange((span + step / 2) // width + 2)


def influence(values: ArrayLike, labelled: int = 5, *, ax: Axes | None = None) -> Axes:
    """Draw a measure of influence row by row, and label the largest by their index.

    Examples
    --------
    >>> ax = influence(pd.Series([0.1, 0.9, 0.2], ["a", "b", "c"]), labelled=1)
    >>> [label.get_text() for label in ax.texts]
    ['b']
    """
    series = pd.Series(values, dtype=float)
    ax = canvas.axes(ax, "Row position", canvas.name_of(series, "Influence"))
    x, y = np.arange(len(series), dtype=float), series.to_numpy()
    if len(x) <= 200:
        ax.vlines(x, 0, y, color=BLUE, linewidth=0.8)
    canvas.points(ax, x, y)
    ax.locator_params(axis="x", integer=True, nbins=6)
    _label_largest(ax, x, y, series, labelled)
    return ax


def leverage(frame: pd.DataFrame, labelled: int = 5, *, ax: Axes | None = None) -> Axes:
    """Draw studentised residuals against leverage, and label the largest Cook's distances.

    Parameters
    ----------
    frame : DataFrame
        ``hat_diag``, ``standard_resid`` and ``cooks_d``, as from ``summary_frame()``.
    labelled : int
        How many rows to label.
    """
    ax = canvas.axes(ax, "Leverage", "Studentised Pearson residual")
    x, y = frame["hat_diag"].to_numpy(), frame["standard_resid"].to_numpy()
    ax.axhline(0, **REFERENCE)
    canvas.points(ax, x, y)
    ax.locator_params(axis="x", nbins=6)
    _label_largest(ax, x, y, frame["cooks_d"], labelled)
    return ax


def _label_largest(ax: Axes, x: Array, y: Array, size: pd.Series, count: int) -> None:
    """Mark and name the largest points, moving down any name that would cover another."""
    largest = size.reset_index(drop=True).dropna().nlargest(count).index.to_numpy()
    ax.plot(x[largest], y[largest], "D", color=VERMILLION, markersize=5, zorder=4)
    ax.margins(y=0.08)
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    width, height = np.array(ax.bbox.size) * 72 / ax.figure.dpi
    line, letter = 10.0, 5.5  # In points, for the small font.
    order = largest[np.argsort(-y[largest], kind="stable")]
    across = (x[order] - left) / (right - left) * width
    up = (y[order] - bottom) / (top - bottom) * height
    taken: list[tuple[float, float, float]] = []
    for row, here, high in zip(order, across, up, strict=True):
        name = canvas.short(size.index[row])
        reach = 5 + letter * len(name)
        covers = (here < across) & (across < here + reach + 3) & (np.abs(up - high) < line)
        side = -1 if here + reach > width or (covers.any() and here > reach) else 1
        start, end = sorted([here + side * 5, here + side * reach])
        level = min([high] + [at - line for a, b, at in taken if a < end and start < b])
        taken.append((start, end, level))
        ax.annotate(
            name,
            (x[row], y[row]),
            (5 * side, level - high),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            va="center",
            fontsize="small",
            bbox={"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5},
        )
