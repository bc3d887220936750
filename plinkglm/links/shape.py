"""Measures of the shape of a link or a distribution, and of the distance between two."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import integrate, stats

from plinkglm.arrays import Array
from plinkglm.distributions import PowerDistribution, octiles
from plinkglm.exceptions import InputError
from plinkglm.links.lookup import get_link


def octile_skewness(x: Any) -> float:
    """Return the skewness ``(O7 - 2 O4 + O1) / (O7 - O1)``, where ``Ok`` is the k-th octile.

    Parameters
    ----------
    x : link or frozen SciPy distribution
        A power link needs a value for alpha.

    Returns
    -------
    float
        Between -1 and 1. Reversing a link changes its sign.

    Examples
    --------
    >>> print(f"{octile_skewness(get_link('power_logit', alpha=0.25)):.4f}")
    -0.2946
    """
    return _octile_measures(x)[0]


def octile_kurtosis(x: Any) -> float:
    """Return the kurtosis ``(O7 - O5 + O3 - O1) / (O6 - O2)``, in per cent above the normal's.

    ``Ok`` is the k-th octile, and the normal's value is taken as 1.233.

    Parameters
    ----------
    x : link or frozen SciPy distribution
        A power link needs a value for alpha.

    Returns
    -------
    float
        The same for a link and its reverse.

    Examples
    --------
    >>> print(f"{octile_kurtosis(get_link('power_logit', alpha=0.25)):.2f}")
    10.10
    """
    return _octile_measures(x)[1]


def wasserstein(x: Any, y: Any, order: float = 1) -> float:
    """Return the Wasserstein distance between two links or continuous distributions.

    With quantile functions ``Q1`` and ``Q2``, it is the ``order``-th root of the integral of
    ``|Q1(p) - Q2(p)| ** order`` from 0 to 1.

    Parameters
    ----------
    x, y : link or frozen SciPy distribution
        A power link needs a value for alpha.
    order : float
        At least 1.

    Returns
    -------
    float
        The distance, to about six digits, or ``inf`` where the integral diverges, as it does
        between a Cauchy link and any other.

    Examples
    --------
    >>> print(f"{wasserstein(get_link('power_logit', alpha=2), 'logit'):.4f}")
    1.0000
    >>> wasserstein("cauchit", "logit")
    inf
    """
    if not 1 <= order < np.inf:
        raise InputError(f"order must be a finite number of at least 1, but it is {order!r}.")
    x, y = _frozen(x), _frozen(y)
    halves = _log_half_integral(x.ppf, y.ppf, order), _log_half_integral(x.isf, y.isf, order)
    return float(np.exp(np.logaddexp(*halves) / order))


def _frozen(x: Any) -> Any:
    if isinstance(x, stats.rv_continuous) and x.numargs:
        raise InputError(
            f"The distribution {x.name} has no value for {x.shapes}. "
            f"Freeze it first, as in {x.name}({x.shapes.split(',')[0]}=2)."
        )
    distribution = x if hasattr(x, "ppf") else get_link(x).dbn
    with np.errstate(all="ignore"):
        median = distribution.ppf(0.5)
    if np.ndim(median) or np.isnan(median):
        raise InputError(
            f"Expected one distribution with valid parameters, but its median is {median}. "
            "Freeze it with single numbers, and with a positive shape and scale."
        )
    return distribution


def _octile_measures(x: Any) -> tuple[float, float]:
    x = _frozen(x)
    if isinstance(getattr(x, "dist", None), PowerDistribution):
        alpha = x.args[0] if x.args else x.kwds["alpha"]
        skewness, kurtosis = octiles.octile_measures(x.dist.family, alpha)
    else:
        points = x.ppf(octiles.LEVELS)
        skewness, kurtosis = octiles.skewness(points), octiles.kurtosis(points)
    return float(skewness), float(kurtosis)


@np.errstate(all="ignore")
def _log_half_integral(
    first: Callable[[Array], Array], second: Callable[[Array], Array], order: float
) -> float:
    """Return the log of the integral of ``|first(p) - second(p)| ** order`` over ``p < 1/2``.

    In ``t = -log p`` a power-law tail makes the integrand exponential. So its rate of decay, as
    far out as floats resolve it, tells whether the integral converges, and what remains of it.
    """
    t = np.geomspace(np.log(2), 700, 8193)
    a, b = first(np.exp(-t)), second(np.exp(-t))
    if (np.isinf(a) != np.isinf(b))[t < 20].any():
        return np.inf
    gap = np.abs(a - b)
    size = np.maximum(np.abs(a), np.abs(b))
    # A quantile function can stall at a huge value, as Student's does in older SciPy.
    stalled = (size == size[-1]) & (size > 1e15)
    resolved = (gap > 1e-11 * size) & ~stalled
    known = np.flatnonzero(resolved)
    if known.size < 3:
        return -np.inf
    log_integrand = np.where(resolved, order * np.log(gap) - t, -np.inf)
    last = known[-1]
    earlier = known[np.searchsorted(t[known], t[last] / 2).clip(max=known.size - 2)]
    decay = (log_integrand[earlier] - log_integrand[last]) / (t[last] - t[earlier])
    if decay < 1e-6:
        return np.inf
    peak = log_integrand.max()
    integrand = np.exp(log_integrand[: last + 1] - peak)
    return peak + np.log(integrate.simpson(integrand, x=t[: last + 1]) + integrand[-1] / decay)
