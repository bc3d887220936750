"""Univariate log densities with their derivatives, for use in priors.

A call to a SciPy distribution costs more than a small likelihood does, so the usual priors have
closed forms here. Any other distribution is called through SciPy and differenced.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import special, stats

from plinkglm.arrays import Array
from plinkglm.exceptions import InputError


class Density(ABC):
    """A distribution on the line. The methods work elementwise."""

    label: str
    median: float = 0.0
    support: tuple[float, float] = (-np.inf, np.inf)
    #: How far the values can be from what the derivatives imply.
    resolution = 0.0

    @abstractmethod
    def logpdf(self, x: Array) -> Array:
        """Return the log density, ``-inf`` outside the support."""

    @abstractmethod
    def derivatives(self, x: Array) -> tuple[Array, Array, Array]:
        """Return the log density and its first two derivatives."""


class StudentT(Density):
    """Student's t. ``scale`` may have an entry for each column of the argument."""

    def __init__(self, df: float, loc: float, scale: Array | float) -> None:
        self.df, self.median, self._spread = df, loc, df * np.square(scale)
        self._constant = -special.betaln(df / 2, 0.5) - np.log(self._spread) / 2
        self.label = f"Student-t({df:g}, {loc:g}, {np.max(scale, initial=0):g})"

    def logpdf(self, x: Array) -> Array:
        return self._constant - (self.df + 1) / 2 * np.log1p((x - self.median) ** 2 / self._spread)

    def derivatives(self, x: Array) -> tuple[Array, Array, Array]:
        gap = x - self.median
        total = self._spread + gap**2
        pull = (self.df + 1) / total
        return self.logpdf(x), -pull * gap, pull * (1 - 2 * self._spread / total)


class Normal(Density):
    """The normal distribution."""

    def __init__(self, loc: float, scale: float) -> None:
        self.median, self._variance = loc, scale**2
        self.label = f"Normal({loc:g}, {scale:g})"

    def logpdf(self, x: Array) -> Array:
        return -((x - self.median) ** 2 / self._variance + np.log(2 * np.pi * self._variance)) / 2

    def derivatives(self, x: Array) -> tuple[Array, Array, Array]:
        curvature = np.full(x.shape, -1 / self._variance)
        return self.logpdf(x), curvature * (x - self.median), curvature


class Uniform(Density):
    """The uniform distribution on a closed interval."""

    def __init__(self, lower: float, upper: float) -> None:
        self.support, self.median = (lower, upper), (lower + upper) / 2
        self.label = f"Uniform({lower:g}, {upper:g})"

    def logpdf(self, x: Array) -> Array:
        lower, upper = self.support
        return np.where((x >= lower) & (x <= upper), -np.log(upper - lower), -np.inf)

    def derivatives(self, x: Array) -> tuple[Array, Array, Array]:
        return self.logpdf(x), np.zeros(x.shape), np.zeros(x.shape)


class Differenced(Density):
    """Any frozen SciPy distribution, with derivatives from three nearby points."""

    # Differences round off a kink, such as the Laplace distribution's, and the values do not.
    resolution = 1e-4

    def __init__(self, frozen: Any, label: str) -> None:
        self._frozen, self.label = frozen, label
        lower, upper = (float(end) for end in frozen.support())
        first, self.median, third = (float(x) for x in frozen.ppf([0.25, 0.5, 0.75]))
        self.support, self._step = (lower, upper), 1e-4 * (third - first)

    @np.errstate(all="ignore")
    def logpdf(self, x: Array) -> Array:
        return self._frozen.logpdf(x)

    @np.errstate(all="ignore")
    def derivatives(self, x: Array) -> tuple[Array, Array, Array]:
        lower, upper = self.support
        # Near an edge the density can change on the scale of the distance to it.
        step = np.minimum(self._step, 1e-3 * np.minimum(x - lower, upper - x))
        below, value, above = self.logpdf(np.array([x - step, x, x + step]))
        return value, (above - below) / (2 * step), (above - 2 * value + below) / step**2


def parameters_of(frozen: Any) -> dict[str, Any]:
    """Return by name the arguments with which a SciPy distribution was frozen."""
    shapes = (frozen.dist.shapes or "").replace(",", " ").split()
    return dict(zip([*shapes, "loc", "scale"], frozen.args, strict=False)) | frozen.kwds


def as_density(frozen: Any, argument: str) -> Density:
    """Check a user's distribution and return its fastest form. ``argument`` names it in errors."""
    family = getattr(frozen, "dist", None)
    if not isinstance(family, stats.rv_continuous):
        raise InputError(
            f"{argument} must be a continuous SciPy distribution with its parameters given, "
            f"such as scipy.stats.norm(0, 2.5), but it is {frozen!r}."
        )
    given = parameters_of(frozen)
    if any(np.ndim(value) for value in given.values()):
        raise InputError(f"{argument} must have scalar parameters, but it has {given}.")
    label = f"{family.name}({', '.join(f'{name}={value:g}' for name, value in given.items())})"
    loc, scale = float(given.get("loc", 0.0)), float(given.get("scale", 1.0))
    if not np.isfinite(loc + scale) or np.isnan(frozen.support()).any():
        raise InputError(
            f"{argument} is {label}, whose parameters are not valid. Give a finite location, "
            "a finite and positive scale, and shapes that the distribution allows."
        )
    if isinstance(family, type(stats.norm)):
        return Normal(loc, scale)
    if isinstance(family, type(stats.t)) and np.isfinite(given["df"]):
        return StudentT(given["df"], loc, scale)
    if isinstance(family, type(stats.cauchy)):
        return StudentT(1, loc, scale)
    if isinstance(family, type(stats.uniform)):
        return Uniform(loc, loc + scale)
    return Differenced(frozen, label)


def _signed_distance(log_alpha: Array) -> tuple[Array, Array]:
    """Return ``sign(log alpha) * d`` and its slope in ``log alpha``."""
    near = np.abs(log_alpha) < 1e-4  # Here the formula cancels, and a series is exact.
    a = np.where(near, 1.0, np.maximum(log_alpha, -700.0))
    distance = np.sign(a) * np.sqrt(2 * (a + np.expm1(-a)))
    return (
        np.where(near, log_alpha * (1 - log_alpha / 6 + log_alpha**2 / 36), distance),
        np.where(near, 1 - log_alpha / 3 + log_alpha**2 / 12, -np.expm1(-a) / distance),
    )


class PenalizedComplexity(stats.rv_continuous):
    """The distribution of ``log alpha`` whose signed distance from 0 is Laplace with a ``rate``."""

    def _logpdf(self, x: Array, rate: Array) -> Array:
        distance, slope = _signed_distance(x)
        return np.log(rate / 2 * slope) - rate * np.abs(distance)

    def _pdf(self, x: Array, rate: Array) -> Array:
        return np.exp(self._logpdf(x, rate))

    def _cdf(self, x: Array, rate: Array) -> Array:
        return stats.laplace.cdf(rate * _signed_distance(x)[0])

    def _ppf(self, q: Array, rate: Array) -> Array:
        distance = stats.laplace.ppf(q) / rate
        # The signed distance is concave, so Newton's method climbs to the root from below.
        x = np.sign(distance) * np.log1p(np.abs(distance) + (distance < 0) * distance**2 / 2)
        for _ in range(12):
            reached, slope = _signed_distance(x)
            x = x + (distance - reached) / slope
        return x
