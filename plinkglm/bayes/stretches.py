"""Maps from the whole line onto the range of a coordinate.

Each is chosen so that the posteriors that it serves come out close to normal.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special

from plinkglm.arrays import Array
from plinkglm.distributions.baselines import LOG_SQRT_2PI


class Stretch(ABC):
    """A monotone map ``x(u)``, applied to each element."""

    @abstractmethod
    def __call__(self, u: Array) -> tuple[Array, Array]:
        """Return ``x``, and the log of the size of its slope up to a constant."""

    @abstractmethod
    def derivatives(self, u: Array) -> tuple[Array, Array | float, Array | float]:
        """Return the slope, and the first two derivatives of the log of its size."""

    @abstractmethod
    def inverse(self, x: Array) -> Array:
        """Return ``u``."""


@dataclass(frozen=True)
class Interval(Stretch):
    """The normal cdf, under which a uniform prior becomes a standard normal one."""

    lower: float
    width: float

    def __call__(self, u: Array) -> tuple[Array, Array]:
        return self.lower + self.width * special.ndtr(u), -0.5 * u**2

    def derivatives(self, u: Array) -> tuple[Array, Array, float]:
        return self.width * np.exp(-0.5 * u**2 - LOG_SQRT_2PI), -u, -1.0

    def inverse(self, x: Array) -> Array:
        return special.ndtri((x - self.lower) / self.width)


@dataclass(frozen=True)
class HalfLine(Stretch):
    """The exponential, which suits a quantity of any size."""

    end: float
    direction: float

    def __call__(self, u: Array) -> tuple[Array, Array]:
        return self.end + self.direction * np.exp(u), u

    def derivatives(self, u: Array) -> tuple[Array, float, float]:
        return self.direction * np.exp(u), 1.0, 0.0

    def inverse(self, x: Array) -> Array:
        return np.log(np.abs(x - self.end))


@dataclass(frozen=True)
class Deviation(Stretch):
    """The quantile of an exponential distribution at a normal score.

    A deviation's posterior often stays level down to 0. Its log then has a long tail, and this
    has a normal one.
    """

    scale: float

    def __call__(self, u: Array) -> tuple[Array, Array]:
        above = special.log_ndtr(-u)
        return -self.scale * above, -0.5 * u**2 - LOG_SQRT_2PI - above

    def derivatives(self, u: Array) -> tuple[Array, Array, Array]:
        hazard = np.exp(self(u)[1])
        return self.scale * hazard, hazard - u, hazard * (hazard - u) - 1

    def inverse(self, x: Array) -> Array:
        return -special.ndtri_exp(-x / self.scale)


@dataclass(frozen=True)
class Spike(Stretch):
    """The quantile at a normal score of the cdf ``x ** power``, made uniform below ``floor``."""

    power: float
    floor: float

    def _parts(self, u: Array) -> tuple[Array, Array, Array]:
        """Return the logs of ``x`` and of the normal cdf's relative slope, and the exponent."""
        log_share, log_floor = special.log_ndtr(u), np.log(self.floor)
        above, below = log_share / self.power, log_share + (1 - self.power) * log_floor
        exponent = np.where(above > below, 1 / self.power, 1.0)
        return np.maximum(above, below), -0.5 * u**2 - LOG_SQRT_2PI - log_share, exponent

    def __call__(self, u: Array) -> tuple[Array, Array]:
        log_x, log_rate, exponent = self._parts(u)
        return np.exp(log_x), log_x + log_rate + np.log(exponent)

    def derivatives(self, u: Array) -> tuple[Array, Array, Array]:
        log_x, log_rate, exponent = self._parts(u)
        rate = np.exp(log_rate)
        pull = (exponent - 1) * rate
        return exponent * rate * np.exp(log_x), pull - u, -pull * (u + rate) - 1

    def inverse(self, x: Array) -> Array:
        return special.ndtri(np.maximum(x, self.floor) ** (self.power - 1) * x)


@dataclass(frozen=True)
class HeavyTailed(Stretch):
    """The hyperbolic sine, which draws in the tails of a t distribution."""

    def __call__(self, u: Array) -> tuple[Array, Array]:
        return np.sinh(u), np.log(np.cosh(u))

    def derivatives(self, u: Array) -> tuple[Array, Array, Array]:
        return np.cosh(u), np.tanh(u), np.cosh(u) ** -2.0

    def inverse(self, x: Array) -> Array:
        return np.arcsinh(x)


def onto(lower: float, upper: float) -> Stretch:
    """Return the usual map onto a range that has at least one end."""
    if np.isfinite([lower, upper]).all():
        return Interval(lower, upper - lower)
    return HalfLine(lower, 1.0) if np.isfinite(lower) else HalfLine(upper, -1.0)
