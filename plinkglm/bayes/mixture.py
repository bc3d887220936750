"""Mixtures of multivariate t distributions, and how to fit them to importance-weighted draws."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from plinkglm.arrays import BLOCK, Array, blocks

_FITTED_DF = 5.0


@dataclass(frozen=True, eq=False)
class WeightedDraws:
    """Points ``(n, k)`` with their log posterior and their log importance weight."""

    points: Array
    log_posterior: Array
    log_weights: Array

    @cached_property
    def weights(self) -> Array:
        """The weights, which sum to one. They are equal if no point is possible."""
        top = self.log_weights.max()
        weights = np.exp(self.log_weights - top) if top > -np.inf else np.ones(len(self.points))
        return weights / weights.sum()

    @property
    def ess(self) -> float:
        """Kish's effective number of draws."""
        return float(1 / (self.weights @ self.weights))

    @property
    def efficiency(self) -> float:
        return self.ess / len(self.points)

    def take(self, index: Array) -> WeightedDraws:
        return WeightedDraws(self.points[index], self.log_posterior[index], self.log_weights[index])

    def reweighted(self, weights: Array) -> WeightedDraws:
        with np.errstate(divide="ignore"):
            return WeightedDraws(self.points, self.log_posterior, np.log(weights))

    def resample(self, count: int, rng: np.random.Generator) -> Array:
        """Return ``count`` positions, chosen systematically in proportion to the weights."""
        cumulative = np.cumsum(self.weights)
        return np.searchsorted(
            cumulative, (np.arange(count) + rng.random()) / count * cumulative[-1]
        )

    def reduced(self, count: int, rng: np.random.Generator) -> WeightedDraws:
        """Keep at most about ``count`` points, the heavy ones surely, without bias."""
        if len(self.points) <= count:
            return self.take(np.flatnonzero(self.weights))
        chance = np.minimum(count * self.weights, 1.0)
        index = np.flatnonzero(rng.random(len(chance)) < chance)
        kept = self.take(index)
        return WeightedDraws(
            kept.points, kept.log_posterior, kept.log_weights - np.log(chance[index])
        )

    @classmethod
    def pool(cls, samples: Sequence[WeightedDraws]) -> WeightedDraws:
        """Join samples of one posterior, each counting for its effective number of draws."""
        with np.errstate(divide="ignore"):
            log_weights = [np.log(sample.weights * sample.ess) for sample in samples]
        return cls(
            np.vstack([sample.points for sample in samples]),
            np.concatenate([sample.log_posterior for sample in samples]),
            np.concatenate(log_weights),
        )


def matrix_power(matrices: Array, power: float) -> Array:
    """Return a power of symmetric matrices, with their eigenvalues made safely positive."""
    values, vectors = np.linalg.eigh(matrices)
    values = np.abs(values)
    values = np.maximum(values, 1e-14 * values.max(axis=-1, keepdims=True) + 1e-300)
    return (vectors * values[..., None, :] ** power) @ vectors.mT


def regular_root(matrices: Array, inverse: bool = False) -> Array:
    """Return ``A`` such that ``A @ A.T`` is each matrix, or its inverse, whatever the units."""
    scale = np.sqrt(np.abs(np.diagonal(matrices, axis1=-2, axis2=-1)) + 1e-300)[..., None]
    sign = -1 if inverse else 1
    return scale**sign * matrix_power(matrices / scale / scale.mT, sign / 2)


@dataclass(frozen=True, eq=False)
class Mixture:
    """Component ``c`` is ``means[c] + roots[c] @ z``, for a standard t vector with ``df[c]``."""

    weights: Array
    means: Array
    roots: Array
    df: Array

    @classmethod
    def single(cls, mean: Array, root: Array, df: float) -> Mixture:
        return cls(np.ones(1), mean[None], root[None], np.array([df]))

    @classmethod
    def blend(cls, *parts: tuple[float, Mixture]) -> Mixture:
        """Join mixtures with these shares."""
        weights = np.concatenate([share * part.weights for share, part in parts])
        fields = zip(*((part.means, part.roots, part.df) for _, part in parts), strict=True)
        return cls(weights / weights.sum(), *map(np.concatenate, fields))

    def pruned(self, count: int) -> Mixture:
        """Keep the ``count`` heaviest components."""
        kept = np.argsort(self.weights)[-count:]
        weights = self.weights[kept] / self.weights[kept].sum()
        return Mixture(weights, self.means[kept], self.roots[kept], self.df[kept])

    @cached_property
    def _inverse_roots(self) -> Array:
        return np.linalg.inv(self.roots)

    @cached_property
    def _log_heights(self) -> Array:
        half = self.means.shape[1] / 2
        constant = special.gammaln(self.df / 2 + half) - special.gammaln(self.df / 2)
        constant -= half * np.log(np.pi * self.df) + np.linalg.slogdet(self.roots).logabsdet
        return constant + np.log(self.weights)

    def center_and_root(self) -> tuple[Array, Array]:
        """Return the mean and a root of the covariance, were the components normal."""
        center = self.weights @ self.means
        gaps = self.means - center
        within = np.tensordot(self.weights, self.roots @ self.roots.mT, 1)
        return center, regular_root(within + (gaps.T * self.weights) @ gaps)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Return independent draws, ``(count, k)``."""
        counts = rng.multinomial(count, self.weights)
        df = np.repeat(self.df, counts)
        points = rng.standard_normal((count, self.means.shape[1]))
        points *= np.sqrt(df / rng.chisquare(df))[:, None]
        parts = np.split(points, np.cumsum(counts)[:-1])
        for part, mean, root in zip(parts, self.means, self.roots, strict=True):
            part[:] = part @ root.T + mean
        return points[rng.permutation(count)]

    def _standardize(self, points: Array) -> Array:
        """Return each point's ``z`` under each component, ``(c, k, n)``."""
        return self._inverse_roots @ (np.ascontiguousarray(points.T) - self.means[:, :, None])

    def _shares(self, z: Array) -> tuple[Array, Array, Array]:
        """Return the log density, each component's share of it, and ``1 + |z|**2 / df``."""
        df = self.df[:, None]
        spread = 1 + np.einsum("ckn,ckn->cn", z, z) / df
        shares = self._log_heights[:, None] - (df + z.shape[1]) / 2 * np.log(spread)
        top = shares.max(axis=0)
        shares = np.exp(np.maximum(shares - top, -700.0))
        total = shares.sum(axis=0)
        return top + np.log(total), shares / total, spread

    def logpdf(self, points: Array) -> Array:
        parts = blocks(len(points), max(2 * BLOCK // self.means.size, 128))
        return np.concatenate([self._shares(self._standardize(points[p]))[0] for p in parts])

    def adjusted(self, draws: WeightedDraws, log_proposal: Array) -> Mixture:
        """Reweight the components, and shift and stretch them all alike, towards the posterior.

        The draws are weighted once to the posterior and once to this mixture. The difference
        between the two sets of moments has far less noise than either, so few draws are enough.
        """
        z = self._standardize(draws.points)
        log_density, shares, spread = self._shares(z)
        own = _tamed(special.softmax(log_density - log_proposal))
        wanted = _tamed(draws.weights)
        ratio = (shares @ wanted + 1 / len(own)) / (shares @ own + 1 / len(own))
        size, excess = z.shape[1], wanted - own
        noise = excess @ excess
        precision = shares * (1 + size / self.df[:, None]) / spread
        pulls = z * (precision * excess)[:, None]
        shift = pulls.sum(axis=(0, 2))
        second = (pulls @ z.mT).sum(axis=0) - np.outer(shift, shift)
        stretch = np.eye(size) + shrink_covariance(second, noise)
        values, vectors = np.linalg.eigh(stretch)
        root = (vectors * np.sqrt(np.maximum(values, 0.3))) @ vectors.T
        weights = self.weights * ratio
        means = self.means + self.roots @ _shrink(shift, size * noise)
        return Mixture(weights / weights.sum(), means, self.roots @ root, self.df)

    def recentered(self, points: Array, weights: Array) -> Mixture:
        """Return a component on each point, with the shape of the one that fits it best."""
        nearest = self._shares(self._standardize(points))[1].argmax(axis=0)
        df = np.full(len(points), _FITTED_DF)
        return Mixture(weights / weights.sum(), points, self.roots[nearest], df)

    @classmethod
    def fit(cls, draws: WeightedDraws, count: int, rng: np.random.Generator) -> Mixture:
        """Fit up to ``count`` components to weighted draws by the EM algorithm."""
        draws = draws.reduced(4000, rng)
        points, size = draws.points, draws.points.shape[1]
        weights, df = _tamed(draws.weights), _FITTED_DF
        ess, center = 1 / (weights @ weights), weights @ points
        count = int(np.clip(ess / (10 + 6 * size), 1, count))
        root = regular_root(((points - center).T * weights) @ (points - center))
        mixture = cls.single(center, root, df)
        for _ in range(3):
            mixture = mixture._improved(points, weights, ess)
        seeds = points[rng.choice(len(points), count, p=np.sqrt(weights) / np.sqrt(weights).sum())]
        roots = np.tile(mixture.roots * count ** (-0.5 / size), (count, 1, 1))
        mixture = cls(np.full(count, 1 / count), seeds, roots, np.full(count, df))
        for _ in range(12):
            mixture = mixture._improved(points, weights, ess)
        return mixture

    def _improved(self, points: Array, weights: Array, ess: float) -> Mixture:
        """Take one EM step. The old shape counts as a few draws, so that none can collapse."""
        z = self._standardize(points)
        _, shares, spread = self._shares(z)
        size = points.shape[1]
        shares *= weights
        mass = shares.sum(axis=1)
        counts = mass**2 / ((shares**2).sum(axis=1) + 1e-300)
        pulls = shares * (1 + size / self.df[:, None]) / spread
        pulls /= pulls.sum(axis=1, keepdims=True) + 1e-300
        shift = z @ pulls[:, :, None]
        scatter = (z * pulls[:, None]) @ z.mT - shift * shift.mT
        trust = (counts / (counts + size + 2))[:, None, None] * (counts > size + 2)[:, None, None]
        roots = self.roots @ np.linalg.cholesky(trust * scatter + (1 - trust) * np.eye(size))
        mass += 1 / ess
        return Mixture(mass / mass.sum(), self.means + (self.roots @ shift)[..., 0], roots, self.df)


def _tamed(weights: Array) -> Array:
    """Normalise weights, and cut the largest so that a fit cannot rest on them alone."""
    weights = np.minimum(weights, weights.sum() / np.sqrt(len(weights)))
    return weights / weights.sum()


def _shrink(estimate: Array, noise: float) -> Array:
    """Return the James-Stein estimate, given the expected sum of squared errors."""
    return estimate * max(0.0, 1 - noise / (np.vdot(estimate, estimate) + 1e-300))


def shrink_covariance(excess: Array, noise: float) -> Array:
    """Denoise a covariance's ``excess`` over the identity, given the variance of each entry.

    Its average size, its diagonal and the rest each keep only what stands out from the noise.
    """
    size, diagonal = len(excess), np.diag(excess)
    uneven = _shrink(diagonal - diagonal.mean(), 2 * (size - 1) * noise)
    rest = _shrink(excess - np.diag(diagonal), size * (size - 1) * noise)
    return np.diag(diagonal.mean() + uneven) + rest
