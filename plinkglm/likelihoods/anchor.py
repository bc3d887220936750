"""Where a link sits and how steep it is at the event rate, as alpha varies.

The location and scale of ``F`` change with alpha, so a coefficient at one alpha means little at
another. With ``p0`` the event rate, ``q = Q(p0)`` and ``s = p0 (1 - p0) / f(q)``, the predictor
``q + s * t`` has the same probability and slope at ``t = 0`` as ``logit(p0) + t`` has under the
logit. In terms of ``t`` the likelihood changes slowly with alpha.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from plinkglm.arrays import Array
from plinkglm.distributions.power import PowerFamily

#: The largest ``|q|`` at which a predictor near zero keeps half of its digits.
_REPRESENTABLE = 1e8


@dataclass(frozen=True, eq=False)
class Anchor:
    """Functions of ``log alpha``. Each is ``(3, m)``: the value and its two derivatives.

    The baseline's argument is ``z = location + unit * t + stretch * offset``, which is also
    ``shift + stretch * eta``.
    """

    location: Array
    unit: Array
    shift: Array
    stretch: Array

    @cached_property
    def q(self) -> Array:
        """`location` on the scale of the linear predictor."""
        return _quotient(self.location - self.shift, self.stretch)

    @cached_property
    def s(self) -> Array:
        """`unit` on the scale of the linear predictor."""
        return _quotient(self.unit, self.stretch)


def _quotient(top: Array, bottom: Array) -> Array:
    value = top[0] / bottom[0]
    slope = (top[1] - value * bottom[1]) / bottom[0]
    return np.array(
        [value, slope, (top[2] - 2 * slope * bottom[1] - value * bottom[2]) / bottom[0]]
    )


def _minus_log_power_cdf(family: PowerFamily, rate: float) -> float:
    """Return ``-log G**alpha`` where the event has probability ``rate``."""
    return -np.log1p(-rate) if family.reverse else -np.log(rate)


@np.errstate(all="ignore")
def anchor(family: PowerFamily, rate: float, centered: bool, log_alpha: Array) -> Anchor:
    """Anchor a family at an event rate. A design with no constant is not ``centered`` on ``q``."""
    baseline, alpha = family.baseline, np.exp(log_alpha)
    level = _minus_log_power_cdf(family, rate)
    minus_logcdf = level / alpha
    z = baseline.quantile(minus_logcdf)
    hazard, bend = baseline.reversed_hazard(z, minus_logcdf)
    bend_slope = baseline.logpdf_curvature(z) - hazard * bend
    # Differentiate H(z) = level / alpha three times in log alpha.
    first = minus_logcdf / hazard
    second = -first * (1 + first * bend)
    third = -second * (1 + 2 * first * bend) - first**3 * bend_slope
    unit = np.array([first, second, third]) * (family.sign * -np.expm1(-level) / level)
    shift, stretch = family.standardization(alpha)
    return Anchor(np.array([z, first, second]) if centered else shift, unit, shift, stretch)


@lru_cache(maxsize=256)
def anchor_at(family: PowerFamily, rate: float, centered: bool, log_alpha: float) -> Anchor:
    """Return `anchor` for one alpha, which an optimiser holds fixed over many steps."""
    return anchor(family, rate, centered, np.array([log_alpha]))


@np.errstate(all="ignore")
def representable_alphas(family: PowerFamily, rate: float) -> tuple[float, float]:
    """Return the range of alpha in which ``|q|`` stays below 1e8. It binds for the Cauchy."""
    ends = family.baseline.minus_logcdf(np.array([-_REPRESENTABLE, _REPRESENTABLE]))
    lower, upper = _minus_log_power_cdf(family, rate) / np.abs(ends)
    return float(lower), float(upper)
