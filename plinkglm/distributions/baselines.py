"""The six baseline distributions, each defined once.

With cdf ``G`` and density ``g``, the power cdf is ``G**alpha = exp(-alpha * H)``, where
``H = -log G``. So a baseline is written in terms of ``H`` and of the reversed hazard
``h = g / G = -H'``. Both keep their relative accuracy where ``G`` rounds to 0 or to 1.

The methods take and return float arrays of at least one dimension; `minus_logcdf` also serves
single precision. They may overflow on the way to a right answer, so callers silence NumPy's
floating-point warnings. They prefer NumPy's vectorised ``exp`` and ``log1p`` to SciPy's scalar
loops, which take several times as long.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy import special

from plinkglm.arrays import Array
from plinkglm.distributions.normal_table import minus_log_ndtr

LOG_2 = np.log(2.0)
LOG_SQRT_2PI = 0.5 * np.log(2 * np.pi)


def minus_log1mexp(u: Array) -> Array:
    """Return ``-log(1 - exp(-u))``, accurate for small and for large ``u > 0``."""
    out = np.expm1(u)
    return np.log1p(np.reciprocal(out, out=out), out=out)


class Baseline(ABC):
    """A standard continuous distribution on the real line."""

    name: str
    #: Whether the binary log likelihood is concave in the coefficients at every alpha.
    log_concave = True

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other)

    def __hash__(self) -> int:
        return hash(self.name)

    @abstractmethod
    def minus_logcdf(self, z: Array) -> Array:
        """Return ``H = -log G(z)`` as a new array."""

    @abstractmethod
    def reversed_hazard(self, z: Array, minus_logcdf: Array) -> tuple[Array, Array]:
        """Return ``h = g / G`` and ``(log h)'`` as new arrays, given ``H`` at the same points."""

    @abstractmethod
    def logpdf(self, z: Array) -> Array:
        """Return ``log g(z)``."""

    @abstractmethod
    def logpdf_curvature(self, z: Array) -> Array:
        """Return the second derivative of ``log g``."""

    @abstractmethod
    def quantile(self, minus_logcdf: Array) -> Array:
        """Return the ``z`` at which ``H`` has the given value."""

    @property
    def mirror(self) -> "Baseline":
        """The distribution of ``-Z``; a symmetric baseline is its own."""
        return self

    def logsf(self, z: Array) -> Array:
        """Return ``log(1 - G(z))``."""
        return -self.mirror.minus_logcdf(-z)


class Logistic(Baseline):
    """``G(z) = 1 / (1 + exp(-z))``."""

    name = "logistic"

    def minus_logcdf(self, z: Array) -> Array:
        out = np.negative(z)
        if out.max(initial=0.0) < 80:  # In single precision the exponential soon overflows.
            return np.log1p(np.exp(out, out=out), out=out)
        return np.maximum(np.log1p(np.exp(out.clip(-np.inf, 80))), out, out=out)

    def reversed_hazard(self, z: Array, minus_logcdf: Array) -> tuple[Array, Array]:
        return 1 / (1 + np.exp(z)), -np.exp(-minus_logcdf)

    def logpdf(self, z: Array) -> Array:
        return -np.abs(z) - 2 * self.minus_logcdf(np.abs(z))

    def logpdf_curvature(self, z: Array) -> Array:
        return -2 * np.exp(self.logpdf(z))

    def quantile(self, minus_logcdf: Array) -> Array:
        return -minus_logcdf - np.log(-np.expm1(-minus_logcdf))


class Normal(Baseline):
    """The standard normal distribution."""

    name = "normal"

    def minus_logcdf(self, z: Array) -> Array:
        return minus_log_ndtr(z)

    def reversed_hazard(self, z: Array, minus_logcdf: Array) -> tuple[Array, Array]:
        hazard = np.exp(self.logpdf(z) + minus_logcdf)
        slope = -z - hazard
        far = z < -25
        if far.any():
            # Both differences above cancel; Laplace's continued fraction for Mills' ratio does not.
            x = tail = -z[far]
            for k in range(9, 1, -1):
                tail = x + k / tail
            hazard[far], slope[far] = x + 1 / tail, -1 / tail
        return hazard, slope

    def logpdf(self, z: Array) -> Array:
        return -0.5 * z * z - LOG_SQRT_2PI

    def logpdf_curvature(self, z: Array) -> Array:
        return np.full_like(z, -1.0)

    def quantile(self, minus_logcdf: Array) -> Array:
        return special.ndtri_exp(-minus_logcdf)


class Cauchy(Baseline):
    """``G(z) = 1/2 + arctan(z) / pi``."""

    name = "cauchy"
    log_concave = False

    def minus_logcdf(self, z: Array) -> Array:
        # G is -arctan(1 / z) / pi on the left, where 1/2 + arctan(z) / pi would cancel.
        out = np.reciprocal(z)
        np.arctan(out, out=out)
        out *= -1 / np.pi
        out += ~np.signbit(z)
        np.negative(np.log(out, out=out), out=out)
        if not z.max(initial=0.0) < 1e3:
            far = z > 1e3  # Here G is too close to 1 to hold the digits of its complement.
            out[far] = -np.log1p(-np.arctan(1 / z[far]) / np.pi)
        return out

    def reversed_hazard(self, z: Array, minus_logcdf: Array) -> tuple[Array, Array]:
        inverse = 1 / (1 + z * z)
        hazard = np.exp(minus_logcdf) * inverse / np.pi
        slope = -2 * z * inverse - hazard
        if not z.min(initial=0.0) > -1e150:
            far = z < -1e150  # A small alpha puts mass out here, where the square overflows.
            hazard[far] = slope[far] = -1 / z[far]
        return hazard, slope

    def logpdf(self, z: Array) -> Array:
        return -np.log(np.pi) - 2 * np.log(np.hypot(1.0, z))

    def logpdf_curvature(self, z: Array) -> Array:
        inverse = 1 / (1 + z * z)
        return 2 * inverse * (1 - 2 * inverse)

    def quantile(self, minus_logcdf: Array) -> Array:
        below, above = np.exp(-minus_logcdf), -np.expm1(-minus_logcdf)
        return np.sin(np.pi * (below - 0.5)) / np.sin(np.pi * np.minimum(below, above))


class Laplace(Baseline):
    """``g(z) = exp(-|z|) / 2``."""

    name = "laplace"

    def minus_logcdf(self, z: Array) -> Array:
        return -np.log1p(-0.5 * np.exp(-np.maximum(z, 0.0))) - np.minimum(z, 0.0)

    def reversed_hazard(self, z: Array, minus_logcdf: Array) -> tuple[Array, Array]:
        hazard = 1 / (2 * np.exp(np.maximum(z, 0.0)) - 1)
        return hazard, (-1 - hazard) * (z > 0)

    def logpdf(self, z: Array) -> Array:
        return -np.abs(z) - LOG_2

    def logpdf_curvature(self, z: Array) -> Array:
        return np.zeros_like(z)

    def quantile(self, minus_logcdf: Array) -> Array:
        upper = -LOG_2 - np.log(-np.expm1(-minus_logcdf))
        return np.where(minus_logcdf > LOG_2, LOG_2 - minus_logcdf, upper)


class ReverseGumbel(Baseline):
    """``G(z) = 1 - exp(-exp(z))``, the inverse of the cloglog link."""

    name = "reverse_gumbel"
    #: Below this point ``G(z)`` and ``exp(z)`` are the same double.
    _LINEAR = -40.0

    @property
    def mirror(self) -> Baseline:
        return Gumbel()

    def minus_logcdf(self, z: Array) -> Array:
        clipped = np.maximum(z, self._LINEAR)
        return minus_log1mexp(np.exp(clipped)) + np.maximum(self._LINEAR - z, 0.0)

    def reversed_hazard(self, z: Array, minus_logcdf: Array) -> tuple[Array, Array]:
        rate = np.exp(np.clip(z, self._LINEAR, 700.0))
        hazard = rate / np.expm1(rate)
        return hazard, 1 - rate - hazard

    def logpdf(self, z: Array) -> Array:
        return self.mirror.logpdf(-z)

    def logpdf_curvature(self, z: Array) -> Array:
        return -np.exp(z)

    def quantile(self, minus_logcdf: Array) -> Array:
        linear = minus_logcdf > -self._LINEAR
        return np.where(linear, -minus_logcdf, np.log(minus_log1mexp(minus_logcdf)))


class Gumbel(Baseline):
    """``G(z) = exp(-exp(-z))``, the inverse of the loglog link. A power only shifts it."""

    name = "gumbel"

    @property
    def mirror(self) -> Baseline:
        return ReverseGumbel()

    def minus_logcdf(self, z: Array) -> Array:
        return np.exp(-z)

    def reversed_hazard(self, z: Array, minus_logcdf: Array) -> tuple[Array, Array]:
        return minus_logcdf.copy(), np.full_like(z, -1.0)

    def logpdf(self, z: Array) -> Array:
        return -z - np.exp(-z)

    def logpdf_curvature(self, z: Array) -> Array:
        return -np.exp(-z)

    def quantile(self, minus_logcdf: Array) -> Array:
        return -np.log(minus_logcdf)
