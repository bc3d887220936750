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
_TINY, _TINY_SINGLE = 1e-280, 1e-30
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


def _underflowing(u: Array) -> Array | None:
    """Return where ``u`` nears underflow, or None if it does so nowhere."""
    tiny = _TINY_SINGLE if u.dtype == np.float32 else _TINY
    return None if u.min(initial=1.0) > tiny else u <= tiny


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
    if (far := _underflowing(u)) is not None:
        out[far] = np.log(np.broadcast_to(alpha, z.shape)[far]) + baseline.logsf(z[far])
    return out


def sum_log_cdf(baseline: Baseline, z: Array, alpha: Array, counts: Array) -> Array:
    """Return ``log_cdf(...) @ counts``, for ``z`` ``(m, n)`` and ``alpha`` ``(m, 1)``."""
    return baseline.minus_logcdf(z) @ counts * -alpha[:, 0]


def sum_log_sf(baseline: Baseline, z: Array, alpha: Array, counts: Array) -> Array:
    """Return ``log_sf(...) @ counts``, for ``z`` ``(m, n)`` and ``alpha`` ``(m, 1)``.

    The plain ``log(-expm1(-u))`` is quicker, and right to 1e-16 in absolute terms. So only sums
    that are close to zero, or that may hold an underflow, need `log_sf`.
    """
    terms = baseline.minus_logcdf(z)
    terms *= -alpha
    np.negative(np.expm1(terms, out=terms), out=terms)
    underflows = _underflowing(terms) is not None
    totals = np.log(terms, out=terms) @ counts
    if underflows or not totals.max() < -0.01 * counts.sum():
        return log_sf(baseline, z, alpha) @ counts
    return totals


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
    if (far := _underflowing(u)) is not None:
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


def logit_terms(sign: float, baseline: Baseline, z: Array, alpha: float, order: int = 2) -> Terms:
    """Return `log_cdf_terms` (``sign`` 1) or `log_sf_terms` (-1) for the logistic at alpha 1.

    It takes a third of the work, and leaves the derivatives in ``a`` empty. Every binary fit
    starts with a logit.
    """
    odds = np.exp(-z if sign > 0 else z)
    if not odds.max(initial=0.0) < 1e150:
        return (log_cdf_terms if sign > 0 else log_sf_terms)(baseline, z, alpha, order)
    value, inverse = np.log1p(odds), -1 / (1 + odds)
    odds *= inverse
    curvature = -odds * inverse if order == 2 else _EMPTY
    return Terms(-value, -odds if sign > 0 else odds, _EMPTY, curvature, _EMPTY, _EMPTY)


_EMPTY = np.empty(0)
_NO_SECOND_DERIVATIVES = (_EMPTY,) * 3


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

    @np.errstate(all="ignore")
    def cdf(self, eta: ArrayLike, alpha: ArrayLike) -> Array:
        """Return the probability of an event at ``eta``."""
        return np.exp(self.logcdf(eta, alpha))

    @np.errstate(all="ignore")
    def sf(self, eta: ArrayLike, alpha: ArrayLike) -> Array:
        """Return the probability of no event at ``eta``."""
        return np.exp(self.logsf(eta, alpha))

    @np.errstate(all="ignore")
    def logpdf(self, eta: ArrayLike, alpha: ArrayLike) -> Array:
        """Return the log density at ``eta``."""
        z, stretch, alpha = self._to_baseline(eta, alpha)
        minus_logcdf = self.baseline.minus_logcdf(z)
        hazard, _ = self.baseline.reversed_hazard(z, minus_logcdf)
        # On the left log g and H cancel; on the right their sum, log h, has underflowed.
        log_hazard = np.where(z < 0, np.log(hazard), self.baseline.logpdf(z) + minus_logcdf)
        out = np.log(alpha * np.abs(stretch)) + log_hazard - alpha * minus_logcdf
        out[np.isinf(z) | np.isinf(minus_logcdf)] = -np.inf
        return out[0]

    @np.errstate(all="ignore")
    def pdf(self, eta: ArrayLike, alpha: ArrayLike) -> Array:
        """Return the density at ``eta``."""
        return np.exp(self.logpdf(eta, alpha))

    @np.errstate(all="ignore")
    def logpdf_slope(self, eta: ArrayLike, alpha: ArrayLike) -> Array:
        """Return the derivative of the log density in ``eta``."""
        z, stretch, alpha = self._to_baseline(eta, alpha)
        hazard, bend = self.baseline.reversed_hazard(z, self.baseline.minus_logcdf(z))
        return (stretch * (alpha * hazard + bend))[0]

    @np.errstate(all="ignore")
    def pdf_slope(self, eta: ArrayLike, alpha: ArrayLike) -> Array:
        """Return the derivative of the density in ``eta``."""
        density = self.pdf(eta, alpha)
        return np.where(density == 0, 0.0, density * self.logpdf_slope(eta, alpha))[()]

    @np.errstate(all="ignore")
    def from_exponential(self, u: ArrayLike, alpha: ArrayLike) -> Array:
        """Return the ``eta`` at which ``alpha * H(z)`` is ``u``.

        It has this family's distribution when ``u`` is a standard exponential variable.
        """
        shift, stretch = self.standardization(alpha)
        z = self.baseline.quantile(np.divide(u, alpha, dtype=float)[np.newaxis])[0]
        return (z - shift[0]) / stretch[0]

    @np.errstate(all="ignore")
    def ppf(self, p: ArrayLike, alpha: ArrayLike) -> Array:
        """Return the ``eta`` at which an event has probability ``p``."""
        return self.from_exponential(_minus_log(p, complement=self.reverse), alpha)

    @np.errstate(all="ignore")
    def isf(self, q: ArrayLike, alpha: ArrayLike) -> Array:
        """Return the ``eta`` at which no event has probability ``q``."""
        return self.from_exponential(_minus_log(q, complement=not self.reverse), alpha)


def _minus_log(p: ArrayLike, complement: bool) -> Array:
    """Return ``-log(p)`` or ``-log(1 - p)``, never as a negative zero."""
    p = np.asarray(p, dtype=float)
    return 0.0 - (np.log1p(-p) if complement else np.log(p))
