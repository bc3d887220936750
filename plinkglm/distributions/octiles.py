"""Skewness and kurtosis from the octiles ``O_k = Q(k / 8)``, which exist where moments do not."""

import numpy as np
from numpy.typing import ArrayLike

from plinkglm.arrays import Array
from plinkglm.distributions.baselines import Cauchy
from plinkglm.distributions.power import PowerFamily

LEVELS = np.arange(1, 8) / 8
_NORMAL_KURTOSIS = 1.233
#: A smaller skewness is the rounding error in the octiles of a symmetric distribution.
_ROUNDING = 1e-14


def skewness(octiles: Array, sign: float = 1.0) -> Array:
    """Return Hinkley's skewness of the seven octiles along the first axis, times a sign."""
    o1, _, _, o4, _, _, o7 = octiles
    ratio = sign * (o7 - 2 * o4 + o1) / (o7 - o1)
    return np.where(np.abs(ratio) < _ROUNDING, 0.0, ratio)


def kurtosis(octiles: Array) -> Array:
    """Return Moors' kurtosis of the seven octiles, in per cent above the normal's."""
    o1, o2, o3, _, o5, o6, o7 = octiles
    return 100 * ((o7 - o5 + o3 - o1) / (o6 - o2) / _NORMAL_KURTOSIS - 1)


@np.errstate(all="ignore")
def octile_measures(family: PowerFamily, alpha: ArrayLike) -> tuple[Array, Array]:
    """Return the octile skewness and kurtosis of a family at each ``alpha``.

    Parameters
    ----------
    family : PowerFamily
        Such as ``link.family``.
    alpha : array_like
        Positive powers, of any shape.

    Returns
    -------
    skewness, kurtosis : ndarray
        In the shape of ``alpha``. The power Cauchy's kurtosis grows as ``2 ** (1 / alpha)``, and
        is ``inf`` once that passes the largest float, just below ``alpha = 0.001``.

    Examples
    --------
    >>> octile_measures(PowerFamily(Cauchy()), [0.001, 1.0])[0].round(6)
    array([-1.,  0.])
    """
    minus_logcdf = np.divide.outer(-np.log(LEVELS), np.asarray(alpha, dtype=float))
    octiles = family.baseline.quantile(minus_logcdf)
    if not isinstance(family.baseline, Cauchy):
        return skewness(octiles, family.sign), kurtosis(octiles)

    def rescaled(log_unit: Array) -> Array:
        # Far out a Cauchy quantile is -exp(H) / pi, which overflows. The measures have no unit.
        far = -np.exp(minus_logcdf - log_unit) / np.pi
        return np.where(minus_logcdf > 40, far, octiles * np.exp(-log_unit))

    return skewness(rescaled(minus_logcdf[0]), family.sign), kurtosis(rescaled(minus_logcdf[1]))
