"""What all the pictures share: colours, axes, labels, and thinning for large data."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from plinkglm.arrays import Array
from plinkglm.exceptions import needs_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
BLUE, VERMILLION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
PURPLE, SKY, BLACK, GREY = "#CC79A7", "#56B4E9", "#000000", "#777777"

BAND: dict[str, Any] = {"color": SKY, "alpha": 0.35, "linewidth": 0}
REFERENCE: dict[str, Any] = {"color": GREY, "linewidth": 1, "linestyle": ":"}
#: What stands for a line, at each level of a factor.
DASHES: dict[str, Any] = {"linestyle": "", "marker": "_", "markersize": 18, "markeredgewidth": 2}

#: Beyond this many points, those that would hide each other are drawn once.
_CROWD = 5_000
_CELLS = 400
_LONGEST_LABEL = 48
#: More levels or groups than this are too many to name on an axis.
MOST_NAMED = 30


def _pyplot() -> Any:
    with needs_extra("plot", "Plots need matplotlib"):
        from matplotlib import pyplot
    return pyplot


def axes(ax: Axes | None, xlabel: object, ylabel: object, title: str = "") -> Axes:
    """Label the given axes, or new ones."""
    if ax is None:
        ax = _pyplot().subplots(layout="constrained")[1]
    ax.set(xlabel=text(xlabel), ylabel=text(ylabel))
    if title:
        ax.set_title(text(title))
    return ax


def panel(
    rows: int, columns: int, fig: Figure | None, size: tuple[float, float] = (4.2, 3.4)
) -> tuple[Figure, Array]:
    """Return the given figure or a new one, and a grid of axes in it, each of ``size`` inches."""
    if fig is None:
        fig = _pyplot().figure(figsize=(columns * size[0], rows * size[1]), layout="constrained")
    return fig, fig.subplots(rows, columns, squeeze=False)


def text(label: object) -> str:
    """Keep a name as text: between two dollar signs, matplotlib would read mathematics."""
    return str(label).replace("$", r"\$")


def short(label: object) -> str:
    """Return `text`, without the middle of a name that would squeeze the picture."""
    name, half = str(label), _LONGEST_LABEL // 2
    return text(name if len(name) <= _LONGEST_LABEL else f"{name[:half]}…{name[1 - half :]}")


def name_of(values: object, default: str) -> str:
    """Return the name of a Series or an Index, if it has one."""
    name = getattr(values, "name", None)
    return default if name is None else str(name)


def legend(
    ax: Axes, handles: list[Any], labels: list[Any], title: object = None, corner: Any = "best"
) -> None:
    """Add a legend, with any labels that begin with an underscore, which it would leave out."""
    blanks = ["label"] * len(labels)
    box = ax.legend(handles, blanks, loc=corner, fontsize="small", title_fontsize="small")
    for entry, label in zip(box.get_texts(), labels, strict=True):
        entry.set_text(short(label))
    if title is not None:
        box.set_title(short(title))


def line_styles() -> Iterator[dict[str, Any]]:
    """Yield 28 styles that differ in both colour and dash, and then repeat them."""
    colors = itertools.cycle([BLUE, VERMILLION, GREEN, BLACK, ORANGE, PURPLE, SKY])
    dashes = itertools.cycle(["-", "--", "-.", ":"])
    return ({"color": c, "linestyle": d} for c, d in zip(colors, dashes, strict=True))


def lines(ax: Axes, curves: pd.DataFrame) -> Axes:
    """Draw each column against the index, with a legend."""
    x, drawn = curves.index.to_numpy(), []
    for y, style in zip(curves.to_numpy().T, line_styles(), strict=False):
        shown = visible(x, y)
        drawn += ax.plot(x[shown], y[shown], **style)
    legend(ax, drawn, list(curves), curves.columns.name)
    return ax


def visible(x: Array, y: Array) -> Array:
    """Return the positions of the finite points, less those hidden in a crowd. Outliers stay."""
    finite = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    if len(finite) <= _CROWD:
        return finite
    column, row = (
        ((values - values.min()) / (np.ptp(values) or 1.0) * (_CELLS - 1)).astype(np.intp)
        for values in (x[finite], y[finite])
    )
    occupant = np.full(_CELLS**2, -1)
    occupant[column * _CELLS + row] = finite
    return np.union1d(occupant[occupant >= 0], finite[:1])


def is_factor(x: object) -> bool:
    """Tell whether some values are levels, which have no line between them."""
    return isinstance(getattr(x, "dtype", None), pd.CategoricalDtype)


def positions(ax: Axes, x: ArrayLike) -> Array:
    """Return places on the horizontal axis: numbers as they are, and levels at named ticks."""
    if not is_factor(x):
        return np.asarray(x, dtype=float)
    factor = pd.Categorical(x)
    if (count := len(factor.categories)) <= MOST_NAMED:
        names = [short(level) for level in factor.categories]
        crowded = count * max(map(len, names)) > 40
        ax.set_xticks(range(count), names, rotation=90 * crowded)
    else:
        ax.set_xticks([])
    ax.set_xlim(-0.5, count - 0.5)
    return factor.codes.astype(float)


def unskew(set_scale: Callable[[str], object], x: Array) -> None:
    """Use a log scale for positive ``x`` whose few large values would squeeze all the others."""
    middle = np.median(x)
    if 0 < middle / 1000 < x.min() and x.max() > 10 * middle:
        set_scale("log")


def points(ax: Axes, x: Array, y: Array, color: str = BLUE) -> Any:
    """Draw a scatter whose dots shrink and fade as they multiply."""
    shown = visible(ax.xaxis.get_transform().transform(x), ax.yaxis.get_transform().transform(y))
    size, alpha = (5, 0.8) if len(shown) <= 200 else (2.5, 0.4)
    style: dict[str, Any] = {"markersize": size, "alpha": alpha, "markeredgewidth": 0}
    return ax.plot(x[shown], y[shown], "o", color=color, rasterized=len(shown) > _CROWD, **style)[0]


class Bins:
    """Groups of rows with neighbouring ``x``: each value of it, or ``count`` of equal weight.

    Given the rows' ``probability`` of an event, half of the bins follow the outcome's variance
    instead. Otherwise a rare event would leave nearly all of them where nothing happens.
    """

    def __init__(
        self, x: Array, weights: ArrayLike | None, count: int, probability: Array | None = None
    ) -> None:
        self.weights = np.ones(len(x)) if weights is None else np.asarray(weights, dtype=float)
        distinct, self.code = np.unique(x, return_inverse=True)
        if len(distinct) > count:
            mass = self.weights / self.weights.sum()
            if (
                probability is not None
                and (variance := mass * probability * (1 - probability)).any()
            ):
                mass += variance / variance.sum()
            mass = np.bincount(self.code, mass)
            place = np.floor((mass.cumsum() - mass / 2) / mass.sum() * count)
            self.code = np.unique(place, return_inverse=True)[1][self.code]

    @np.errstate(invalid="ignore")
    def mean(self, values: Array) -> Array:
        """Return the weighted mean in each bin."""
        return np.bincount(self.code, self.weights * values) / np.bincount(self.code, self.weights)
