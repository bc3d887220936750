"""The power of a baseline, ``F(z) = G(z)**alpha``, and the families built from it.

With ``u = alpha * H(z)`` (see `baselines`), ``log F = -u`` and ``log(1 - F) = log(1 - exp(-u))``.
`log_cdf_terms` and `log_sf_terms` give these and their derivatives in ``z`` and in ``log alpha``.
Every distribution, link and binary likelihood in the package is computed from them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from plinkglm.arrays import Array
from plinkglm.distributions.baselines import Baseline, minus_log1mexp

#: Below this ``u`` nears underflow, and ``1 - F`` is ``alpha * (1 - G)`` to all digits.
_TINY = 1e-280
#: Above this ``F`` underflows.
_HUGE = 709.0


class Terms(NamedTuple):
    """A log probability and its derivatives in ``z`` and ``a = log alpha``, elementwise."""

    value: Array
    z: Array
    a: Array
    zz: Array
    za: Array
    aa: Array


def log_cdf(baseline: Baseline, z: Array, alpha: Array | float) -> Array:
    """Return ``log F``; ``alpha`` broadcasts to the shape of ``z``."""
    out = baseline.minus_logcdf(z)
    out *= -alpha
    return out


def log_sf(baseline: Baseline, z: Array, alpha: Array | float) -> Array:
    """Return ``log(1 - F)``; ``alpha`` broadcasts to the shape of ``z``."""
    u = baseline.minus_logcdf(z)
    u *= alpha
    out = minus_log1mexp(u)
    np.negative(out, out=out)
    if not u.min(initial=1.0) > _TINY:
        far = u <= _TINY
        out[far] = np.log(np.broadcast_to(alpha, z.shape)[far]) + baseline.logsf(z[far])
    return out


def log_cdf_terms(baseline: Baseline, z: Array, alpha: Array | float, order: int = 2) -> Terms:
    """Return ``log F`` and its derivatives. At ``order=1`` the second ones are left empty."""
    value = baseline.minus_logcdf(z)
    slope, bend = baseline.reversed_hazard(z, value)
    value *= -alpha
    slope *= alpha
    if order == 1:
        return Terms(value, slope, value, *_NO_SECOND_DERIVATIVES)
    return Terms(value, slope, value, slope * bend, slope, value)


def log_sf_terms(baseline: Baseline, z: Array, alpha: Array | float, order: int = 2) -> Terms:
    """Return ``log(1 - F)`` and its derivatives. At ``order=1`` the second ones are left empty."""
    u = baseline.minus_logcdf(z)
    rate, bend = baseline.reversed_hazard(z, u)
    rate /= u  # The rate at which log u falls with z.
    u *= alpha
    if not u.max(initial=0.0) < _HUGE:
        rate[u >= _HUGE] = 0.0
        np.minimum(u, _HUGE, out=u)
    odds = 1 / np.expm1(u)
    value = -np.log1p(odds)
    share = u * odds
    far = None if u.min(initial=1.0) > _TINY else u <= _TINY
    if far is not None:
        tail = log_cdf_terms(baseline.mirror, -z[far], 1.0)
        value[far] = np.log(np.broadcast_to(alpha, z.shape)[far]) + tail.value
        share[far], rate[far] = 1.0, tail.z
    slope = -share * rate
    if order == 1:
        return Terms(value, slope, share, *_NO_SECOND_DERIVATIVES)
    u += share
    curvature = slope * (rate * u + bend)
    if far is not None:
        curvature[far] = tail.zz
    np.subtract(1.0, u, out=u)
    return Terms(value, slope, share, curvature, slope * u, share * u)


_NO_SECOND_DERIVATIVES = (np.empty(0),) * 3


@dataclass(frozen=True)
class PowerFamily:
    """The distributions that a baseline generates as alpha varies.

    The power cdf is ``G(z)**alpha`` at ``z = eta``; the reverse power cdf is ``1 - G(z)**alpha``
    at ``z = -eta``. A standardised family, on the logistic baseline, shifts and stretches ``z``
    so that ``eta`` has mean 0 and variance 1.

    The methods broadcast their two arguments.
    """

    baseline: Baseline
    reverse: bool = False
    standardized: bool = False

    @property
    def sign(self) -> float:
        """The direction in which ``z`` moves with ``eta``."""
        return -1.0 if self.reverse else 1.0

    def standardization(self, alpha: ArrayLike) -> tuple[Array, Array]:
        """Return ``shift`` and ``stretch`` such that ``z = shift + stretch * eta``.

        The first axis of each holds the value and its two derivatives in ``log alpha``.
        """
        alpha = np.asarray(alpha, dtype=float)
        shift, stretch = np.zeros((2, 3, *alpha.shape))
        stretch[0] = self.sign
        if self.standardized:
            psi1, psi2, psi3 = (special.polygamma(order, alpha) for order in (1, 2, 3))
            mean = special.digamma(alpha) + np.euler_gamma
            shift[:] = mean, alpha * psi1, alpha * (psi1 + alpha * psi2)
            sd = np.sqrt(psi1 + np.pi**2 / 6)
            slope = alpha * psi2 / (2 * sd)
            stretch[:] = sd, slope, slope + (alpha**2 * psi3 / 2 - slope**2) / sd
            stretch *= self.sign
        return shift, stretch

    def _to_baseline(self, eta: ArrayLike, alpha: ArrayLike) -> tuple[Array, Array, Array]:
        """Return ``z`` with a leading axis of length one, ``dz / d eta`` and ``alpha``."""
        shift, stretch = self.standardization(alpha)
        z = shift[0] + stretch[0] * np.asarray(eta, dtype=float)
        return z[np.newaxis], stretch[0], np.asarray(alpha, dtype=float)

    @np.errstate(all="ignore")
    def logcdf(self, eta: ArrayLike, alpha: ArrayLike) -> Array:
        """Return the log probability of an event at ``eta``."""
        z, _, alpha = self._to_baseline(eta, alpha)
        return (log_sf if self.reverse else log_cdf)(self.baseline, z, alpha)[0]

    @np.errstate(all="ignore")
    def logsf(self, eta: ArrayLike, alpha: ArrayLike) -> Array:
        """Return the log probability of no event at ``eta``."""
        z, _, alpha = self._to_baseline(eta, alpha)
        return (log_cdf if self.reverse else log_sf)(self.baseline, z, alpha)[0]
