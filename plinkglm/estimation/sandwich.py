"""Covariances that hold when units are weighted, dependent or not from the model.

With ``A`` minus the Hessian and ``B`` the variance of the total score, the estimate has the
covariance ``inv(A) B inv(A)``: two slices of *bread* around the *meat*. The types differ only in
which pairs of units' scores they let into ``B``.

A likelihood ratio is then no longer chi-squared. It is a sum of such variables, weighted by the
*design effects*: the ratios of true to nominal variance along the tested directions (Rao and Scott
1984).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from plinkglm.arrays import Array
from plinkglm.estimation.inference import covariance

#: A variance below this share of the largest is rounding error.
NEGLIGIBLE = 1e-12


@dataclass(frozen=True, eq=False)
class Dependence:
    """Which units may be correlated. A unit is a row or, in a mixed model, a group."""

    #: How many identical units each one stands for, and the sampling weight of each of those.
    repeats: Array
    weights: Array
    #: Codes from 0 for each of one or two ways of clustering.
    clusters: tuple[Array, ...] = ()
    #: Whether each way of clustering is scaled by ``G / (G - 1)``.
    corrected: bool = False
    #: The weights of lags 0, 1, ... in a time series.
    kernel: Array | None = None
    #: Multiplies the meat.
    factor: float = 1.0

    def meat(self, scores: Array) -> Array:
        """Estimate the variance of the total score, from each unit's weighted score."""
        if self.kernel is not None:
            return self.factor * self._serial(scores, self.kernel)
        if not self.clusters:
            return self.factor * ((scores.T / self.repeats) @ scores)
        total = sum(self._clustered(scores, codes) for codes in self.clusters)
        if len(self.clusters) == 2:
            first, second = self.clusters
            both = np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]
            total -= self._clustered(scores, both)
        return self.factor * np.asarray(total)

    def _clustered(self, scores: Array, codes: Array) -> Array:
        members = sparse.csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)))
        sums = members @ scores
        return sums.T @ sums * (len(sums) / (len(sums) - 1) if self.corrected else 1.0)

    def _serial(self, scores: Array, kernel: Array) -> Array:
        # Once a run of repeats is as long as the kernel, each further one adds the same term.
        copies, series = np.minimum(self.repeats, len(kernel)).astype(np.intp), scores
        if (self.repeats != 1).any():
            series = np.repeat(scores / self.repeats[:, None], copies, axis=0)
        long = np.flatnonzero(self.repeats > copies)
        further = scores[long].T * ((self.repeats - copies) / self.repeats**2)[long] @ scores[long]
        lagged = sum(w * (series[lag:].T @ series[:-lag]) for lag, w in enumerate(kernel[1:], 1))
        same = kernel[0] * (series.T @ series) + (2 * kernel.sum() - kernel[0]) * further
        return same + lagged + np.transpose(lagged)

    @property
    def is_correlated(self) -> bool:
        """Whether any two units may be."""
        return bool(self.clusters) or self.kernel is not None

    def multipliers(self, units: Array, rng: np.random.Generator) -> Array:
        """Draw normal factors for the residuals of these units, which keep their correlation.

        Two ways of clustering count the rows that share both twice, which errs on the wide side.
        Lags have Bartlett's weights.
        """
        if self.clusters:
            ways = [rng.standard_normal(codes.max() + 1)[codes[units]] for codes in self.clusters]
            return np.sum(ways, axis=0)
        if self.kernel is None:
            return rng.standard_normal(len(units))
        span = len(self.kernel)
        sums = rng.standard_normal(len(units) + span).cumsum()
        return (sums[span:] - sums[:-span]) / np.sqrt(span)

    def outer_product(self, scores: Array) -> Array:
        """Return the information as the outer product of scores, which the weights enter once."""
        return (scores.T / (self.repeats * self.weights)) @ scores


class Sandwich(NamedTuple):
    """The meat at an estimate, and the information with which design effects compare it."""

    meat: Array
    information: Array

    @classmethod
    def at(
        cls, dependence: Dependence, scores: Array, hessian: Array, held: list[int]
    ) -> "Sandwich":
        """Build it from the units' scores. The ``held`` coordinates are at a bound."""
        information = -hessian
        if held:
            # At a bound the score is not zero, and the curvature measures that, not information.
            # The outer product does, once the other coordinates show how to scale it.
            outer = dependence.outer_product(scores)
            excess = np.sum(covariance(hessian, held) * outer) / (len(hessian) - len(held))
            information = outer / excess
        return cls(dependence.meat(scores), information)

    def design_effects(self, directions: Array) -> Array:
        """Return the design effects of the combinations ``directions @ theta``."""
        if not np.isfinite(self.information).all():
            return np.full(len(directions), np.nan)
        values, vectors = np.linalg.eigh(self.information)
        known = values > NEGLIGIBLE * values[-1]
        root = vectors[:, known] / np.sqrt(values[known])
        ratios = root.T @ self.meat @ root
        # A direction without information, as alpha's on a plateau, gets the average effect.
        informed = linalg.null_space((directions @ vectors[:, ~known]).T.round(6)).T @ directions
        basis = linalg.orth((informed @ root).T)
        effects = np.linalg.eigvalsh(basis.T @ ratios @ basis)
        average = np.full(len(directions) - len(effects), np.trace(ratios) / len(ratios))
        return np.maximum(np.r_[effects, average], NEGLIGIBLE)


def sandwich_root(hessian: Array, meat: Array, held: list[int]) -> tuple[Array, bool]:
    """Return a matrix whose outer product is the sandwich, and whether that needed repair.

    Two-way clustering and some kernels can give a direction a negative variance. It is set to
    zero (Cameron, Gelbach and Miller 2011), in a metric that the covariates' units do not affect.
    """
    bread = covariance_root(covariance(hessian, held))
    if np.isnan(bread).any():
        return bread, False
    ratios = bread.T @ meat @ bread
    values = np.linalg.eigvalsh(ratios)
    return bread @ covariance_root(ratios), bool(values[0] < -1e-8 * values[-1])


def covariance_root(cov: Array) -> Array:
    """Return a matrix whose outer product is ``cov``, with a column per varying direction."""
    if np.isnan(cov).any():
        return np.where(np.isnan(cov).any(axis=1, keepdims=True), np.nan, 0.0)
    scale = np.sqrt(np.abs(np.diag(cov)))
    scale[scale == 0] = 1.0
    values, vectors = np.linalg.eigh(cov / np.outer(scale, scale))
    varies = values > NEGLIGIBLE * values[-1]
    moves = np.diag(cov) != 0
    return (moves * scale)[:, None] * vectors[:, varies] * np.sqrt(values[varies])
