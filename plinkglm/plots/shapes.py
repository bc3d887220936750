"""Pictures of links, and of what alpha does to them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from plinkglm.arguments import one_or_several
from plinkglm.distributions.octiles import octile_measures
from plinkglm.links import PowerLink, get_link
from plinkglm.plots import canvas
from plinkglm.plots.canvas import BLUE, REFERENCE, VERMILLION

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ALPHAS = (0.25, 1.0, 4.0)


def link_curves(
    links: Any = "power_logit",
    alphas: ArrayLike = _ALPHAS,
    eta: ArrayLike | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw the probability against the linear predictor.

    Parameters
    ----------
    links : link, name or list of these
    alphas : array_like
        The powers at which to draw each link that has none of its own.
    eta : array_like, optional
        The values of the linear predictor. By default they span the middle of every curve.

    Examples
    --------
    >>> len(link_curves(["power_logit", "probit"], alphas=[0.5, 2]).lines)
    3
    """
    curves = _evaluate("inverse", links, alphas, eta)
    return canvas.lines(canvas.axes(ax, "Linear predictor", "Probability"), curves)


def link_densities(
    links: Any = "power_logit",
    alphas: ArrayLike = _ALPHAS,
    eta: ArrayLike | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw the slope of each link's curve. The arguments are those of `link_curves`.

    Examples
    --------
    >>> link_densities("reverse_power_probit").get_ylabel()
    'Density'
    """
    curves = _evaluate("inverse_deriv", links, alphas, eta)
    return canvas.lines(canvas.axes(ax, "Linear predictor", "Density"), curves)


def skewness(
    links: Any = "power_logit", alphas: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the octile skewness of one link or several against alpha, by default from 0.1 to 10.

    Examples
    --------
    >>> skewness(["power_logit", "reverse_power_logit"]).get_xscale()
    'log'
    """
    return _against_alpha(0, "Octile skewness", links, alphas, ax)


def kurtosis(
    links: Any = "power_logit", alphas: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the octile kurtosis against alpha. The arguments are those of `skewness`.

    Examples
    --------
    >>> kurtosis(["power_logit", "power_cauchit"]).get_yscale()
    'symlog'
    """
    ax = _against_alpha(1, "Octile kurtosis, % above the normal's", links, alphas, ax)
    if ax.dataLim.ymax > 200:  # The power Cauchy's would flatten all the others.
        ax.set_yscale("symlog", linthresh=10)
        ax.autoscale()
    return ax


def alpha_profile(
    alpha: ArrayLike, llf: ArrayLike, level: float = 0.95, *, ax: Axes | None = None
) -> Axes:
    """Draw the profile log likelihood of alpha, with the cutoff of its confidence interval.

    Examples
    --------
    >>> alpha_profile([0.1, 1, 10], [-12.0, -10.0, -15.0]).get_xlabel()
    'alpha'
    """
    ax = canvas.axes(ax, "alpha", "Profile log likelihood")
    profile = pd.Series(np.asarray(llf, dtype=float), np.asarray(alpha, dtype=float)).sort_index()
    profile = profile[np.isfinite(profile)]
    best, peak, drop = profile.idxmax(), profile.max(), stats.chi2.ppf(level, 1) / 2
    ax.plot(profile.index, profile, color=BLUE)
    top = ax.plot(best, peak, "D", color=VERMILLION)[0]
    cutoff = ax.axhline(peak - drop, color=VERMILLION, linestyle="--", linewidth=1)
    ax.axvline(1, **REFERENCE)
    ax.set_xscale("log")
    ax.ticklabel_format(axis="y", useOffset=False)
    if profile.min() < peak - 10 * drop:  # A steep end would flatten the part that matters.
        ax.set_ylim(peak - 10 * drop, peak + drop / 2)
    canvas.legend(ax, [top, cutoff], [f"Maximum, {best:.4g}", f"{100 * level:g}% cutoff"])
    return ax


def _as_links(links: Any) -> list[PowerLink]:
    return [get_link(link) for link in one_or_several(links)]


def _evaluate(method: str, links: Any, alphas: ArrayLike, eta: ArrayLike | None) -> pd.DataFrame:
    fixed = [
        link.with_alpha(float(alpha))
        for link in _as_links(links)
        for alpha in np.atleast_1d(alphas if link.alpha is None else link.alpha)
    ]
    if eta is None:
        # Heavy tails reach too far to show, so no curve gets more than a few of its own scales.
        tail, low, middle, high, end = np.array([f([0.005, 0.4, 0.5, 0.6, 0.995]) for f in fixed]).T
        reach = 8 * np.median(high - low)
        left, right = np.maximum(tail, middle - reach), np.minimum(end, middle + reach)
        eta = np.linspace(left.min(), right.max(), 801)
    # Full names would make a legend that covers the curves.
    one = len({link.name for link in fixed}) == 1 and not fixed[0].is_plain
    curves = pd.DataFrame(index=np.asarray(eta, dtype=float))
    for link in fixed:
        power = f"{'' if one else link.code + ', '}alpha {link.alpha:.3g}"
        curves[link.name if link.is_plain else power] = getattr(link, method)(eta)
    return curves.rename_axis(columns=fixed[0].name if one else None)


def _against_alpha(
    measure: int, label: str, links: Any, alphas: ArrayLike | None, ax: Axes | None
) -> Axes:
    grid = np.geomspace(0.1, 10, 201) if alphas is None else np.sort(np.ravel(alphas))
    curves = {
        link.name: octile_measures(link.family, np.ones(len(grid)) if link.is_plain else grid)[
            measure
        ]
        for link in _as_links(links)
    }
    ax = canvas.axes(ax, "alpha", label)
    ax.set_xscale("log")
    ax.axhline(0, **REFERENCE)
    return canvas.lines(ax, pd.DataFrame(curves, grid))
