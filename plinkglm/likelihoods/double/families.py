"""The three response families, each with mean ``mu`` and variance ``mu**power / precision``.

The *precision* is the prior weight over the dispersion. With ``D`` half the unit deviance, every
log density is

    normalizer(precision) - precision * D(y, mu) - log(2 pi y**power) / 2,

and the normalizer is ``log(precision) / 2``, less Stirling's error for the gamma.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from plinkglm.arrays import Array
from plinkglm.likelihoods.double.links import Values
from plinkglm.likelihoods.double.stirling import stirling_error


@dataclass(frozen=True)
class Family(ABC):
    """A response distribution. Methods broadcast their arguments."""

    name: ClassVar[str]
    #: The variance is proportional to this power of the mean.
    power: ClassVar[int]

    @property
    def positive(self) -> bool:
        """Whether responses and means must be positive."""
        return self.power > 0

    def variance(self, mean: Array) -> Values:
        """Return the variance at a precision of one."""
        return mean**self.power if self.positive else 1.0

    def variance_rate(self, mean: Array) -> Values:
        """Return the derivative of the log of `variance`."""
        return self.power / mean if self.positive else 0.0

    def log_base(self, y: Array) -> Array:
        """Return the part of the log density that depends on the response alone."""
        log_variance = self.power * np.log(y) if self.positive else np.zeros_like(y)
        return -0.5 * (np.log(2 * np.pi) + log_variance)

    def normalizer(self, log_precision: Array, precision: Array, order: int = 0) -> list[Values]:
        """Return the normalizer and its derivatives in the log precision, up to that order."""
        terms: list[Values] = [0.5 * log_precision, 0.5, 0.0]
        return terms[: order + 1]

    def information(self, precision: Array) -> Array:
        """Return the expected information on the log dispersion."""
        _, first, second = self.normalizer(np.log(precision), precision, 2)
        return np.broadcast_to(first - second, precision.shape)

    def best_precision(self, half_deviance: Array) -> Array:
        """Return the precision under which a half deviance is most likely."""
        return 0.5 / half_deviance

    @abstractmethod
    def half_deviance(self, y: Array, mean: Array) -> Array:
        """Return half the unit deviance."""

    @abstractmethod
    def tails(self, y: Array, mean: Array, precision: Array) -> tuple[Array, Array]:
        """Return the probabilities below and above ``y``, each accurate when it is small."""

    @abstractmethod
    def quantile(self, score: Values, mean: Array, precision: Array) -> Array:
        """Return the quantile at a normal score: a probability would round off the upper tail."""

    @abstractmethod
    def simulate(self, mean: Array, precision: Array, rng: np.random.Generator) -> Array:
        """Draw one response for each mean."""


class Gaussian(Family):
    name, power = "Gaussian", 0

    def half_deviance(self, y: Array, mean: Array) -> Array:
        out = y - mean
        out *= out
        out *= 0.5
        return out

    def tails(self, y: Array, mean: Array, precision: Array) -> tuple[Array, Array]:
        score = (y - mean) * np.sqrt(precision)
        return special.ndtr(score), special.ndtr(-score)

    def quantile(self, score: Values, mean: Array, precision: Array) -> Array:
        return mean + score / np.sqrt(precision)

    def simulate(self, mean: Array, precision: Array, rng: np.random.Generator) -> Array:
        return self.quantile(rng.standard_normal(mean.shape), mean, precision)


class Gamma(Family):
    name, power = "Gamma", 2

    def half_deviance(self, y: Array, mean: Array) -> Array:
        ratio = y / mean
        out = ratio - 1
        out -= np.log(ratio, out=ratio)
        return out

    def normalizer(self, log_precision: Array, precision: Array, order: int = 0) -> list[Values]:
        error = stirling_error(precision, order)
        terms: list[Values] = [0.5 * log_precision - error[0]]
        if order >= 1:
            terms.append(0.5 - error[1])
        if order == 2:
            terms.append(-(error[1] + error[2]))
        return terms

    def best_precision(self, half_deviance: Array) -> Array:
        # The normalizer's slope lies between 1/2 and 1, so the start is within a factor of two.
        precision = 0.5 / half_deviance
        for _ in range(5):
            _, first, second = self.normalizer(np.log(precision), precision, 2)
            step = np.log(first / (precision * half_deviance)) / (1 - second / first)
            precision = precision * np.exp(np.where(half_deviance > 0, step, 0.0))
        return precision

    def tails(self, y: Array, mean: Array, precision: Array) -> tuple[Array, Array]:
        scaled = precision * y / mean
        return special.gammainc(precision, scaled), special.gammaincc(precision, scaled)

    def quantile(self, score: Values, mean: Array, precision: Array) -> Array:
        score, shape = np.broadcast_arrays(score, precision)
        tail, upper, out = special.ndtr(-np.abs(score)), score > 0, np.empty(shape.shape)
        out[upper] = special.gammainccinv(shape[upper], tail[upper])
        out[~upper] = special.gammaincinv(shape[~upper], tail[~upper])
        return out * mean / precision

    def simulate(self, mean: Array, precision: Array, rng: np.random.Generator) -> Array:
        # At shapes near 0.01 a draw can underflow to zero, which is outside the support.
        draws = rng.standard_gamma(precision) * mean / precision
        return np.maximum(draws, np.finfo(float).tiny)


class InverseGaussian(Family):
    """With ``t = log(y / mu)`` and ``shape = precision / mu``, the signed root of the scaled
    deviance is ``2 sqrt(shape) sinh(t / 2)``, and its square is chi-squared."""

    name, power = "Inverse Gaussian", 3

    def variance(self, mean: Array) -> Values:
        return mean * mean * mean

    def half_deviance(self, y: Array, mean: Array) -> Array:
        out = y / mean
        out -= 1
        out *= out
        out *= 0.5 / y
        return out

    def tails(self, y: Array, mean: Array, precision: Array) -> tuple[Array, Array]:
        t, shape = np.log(y / mean), precision / mean
        side = np.where(t > 0, 1.0, -1.0)
        root, ratio = self._tail(t, shape, side)
        outer = 0.5 * np.exp(-root * root) * ratio
        # Far beyond the median, yet below the mean, the small tail is the inner one.
        inner = np.where(t > 0, 1 - outer, -np.expm1(np.log(0.5 * ratio) - root * root))
        return np.where(t > 0, inner, outer), np.where(t > 0, outer, inner)

    @staticmethod
    def _tail(t: Array, shape: Array, side: Array) -> tuple[Array, Array]:
        """Return ``r`` and ``c``: the tail above ``t`` (side 1) or below is ``c exp(-r**2)/2``."""
        root, mirror = (np.sqrt(2 * shape) * f(t / 2) for f in (np.sinh, np.cosh))
        return root, special.erfcx(side * root) - side * special.erfcx(mirror)

    def quantile(self, score: Values, mean: Array, precision: Array) -> Array:
        score, shape = np.broadcast_arrays(score, precision / mean)
        side, target = np.where(score > 0, 1.0, -1.0), special.log_ndtr(-np.abs(score))
        # The density of t is log-concave, so from outside the quantile Newton never overshoots.
        outside = np.where(score > 0, score, special.ndtri_exp(target - np.log(2)))
        t = 2 * np.arcsinh(outside / (2 * np.sqrt(shape)))
        for _ in range(100):
            root, ratio = self._tail(t, shape, side)
            hazard = np.sqrt(2 * shape / np.pi) * np.exp(-t / 2) / ratio
            step = side * (np.log(0.5 * ratio) - root * root - target) / hazard
            t = t + step
            if not (np.abs(step) > 1e-9).any():
                break
        return mean * np.exp(t)

    def simulate(self, mean: Array, precision: Array, rng: np.random.Generator) -> Array:
        # Michael, Schucany and Haas (1976): choose between the two roots of a chi-squared draw.
        score = rng.standard_normal(mean.shape)
        ratio = np.exp(2 * np.arcsinh(score * np.sqrt(mean / precision) / 2))
        return mean * np.where(rng.random(mean.shape) * (1 + ratio) < 1, ratio, 1 / ratio)


#: By the names that users give, and that saved files hold.
FAMILIES = {"gaussian": Gaussian(), "gamma": Gamma(), "inverse_gaussian": InverseGaussian()}
