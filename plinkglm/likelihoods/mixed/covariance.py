"""The covariance of the random effects, as a function of unconstrained coordinates.

The effects are ``b = s(alpha) * basis @ L @ u`` with ``u`` standard normal. ``basis`` takes the
units out of their design, and the coordinates are the entries of the lower triangular ``L``: its
diagonal first, and then the rest. Signs are free, so a zero variance or a perfect correlation is
an ordinary point, at which a diagonal entry is zero.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plinkglm.arrays import Array
from plinkglm.likelihoods.mixed.modes import cholesky
from plinkglm.likelihoods.whitening import Whitening

#: A design that is still this ill-conditioned after scaling, as with a slope on the year, is
#: centred and decorrelated too.
_ILL_CONDITIONED = 30.0


@dataclass(frozen=True, eq=False)
class Covariance:
    """The structure of the covariance. Its ``parameters`` are in units of ``s(alpha)``."""

    correlated: bool
    #: The standard deviation of each column of the design; for a constant, its size.
    spread: Array
    basis: Array
    #: The column of the design that is constant, if there is one.
    intercept: int | None

    @classmethod
    def for_design(cls, design: Array, weights: Array, correlated: bool) -> Covariance:
        """Choose the coordinates from the training rows of the random effects' design."""
        mean, varies = np.average(design, axis=0, weights=weights), np.ptp(design, axis=0) > 0
        spread = np.sqrt(np.average((design - mean) ** 2, axis=0, weights=weights))
        spread = np.where(varies, spread, np.abs(mean))
        spread[spread == 0] = 1.0
        correlated = correlated and len(mean) > 1
        basis = np.diag(
            1 / np.where(np.abs(mean) > _ILL_CONDITIONED * spread, np.abs(mean), spread)
        )
        if correlated:
            whitened = Whitening.fit(design, weights).matrix
            if np.linalg.cond(whitened * spread[:, None]) > _ILL_CONDITIONED:
                basis = whitened
        return cls(correlated, spread, basis, None if varies.all() else int(varies.argmin()))

    @property
    def dimension(self) -> int:
        """The number of effects of a group."""
        return len(self.spread)

    @cached_property
    def entries(self) -> tuple[Array, Array]:
        """The row and column in ``L`` of each coordinate, and of each correlation's pair."""
        diagonal = np.arange(self.dimension)
        columns, rows = np.triu_indices(self.dimension if self.correlated else 0, 1)
        return np.r_[diagonal, rows], np.r_[diagonal, columns]

    def __len__(self) -> int:
        return len(self.entries[0])

    @property
    def is_whitened(self) -> bool:
        """Whether `basis` centres and decorrelates the design, and does not just scale it."""
        return bool(np.count_nonzero(self.basis) > self.dimension)

    @property
    def centering(self) -> Array:
        """The map that centres the design if it lies far from zero, and otherwise the identity."""
        return self.basis if self.is_whitened else np.eye(self.dimension)

    def is_proportional(self, effect: int) -> bool:
        """Say whether an effect's standard deviation is a multiple of its own coordinate."""
        return not self.is_whitened and (effect == 0 or not self.correlated)

    def factor(self, coordinates: Array) -> Array:
        """Return ``L`` for each row of coordinates, ``(m, q, q)``."""
        out = np.zeros((len(coordinates), self.dimension, self.dimension))
        out[:, *self.entries] = coordinates
        return out

    def root(self, coordinates: Array) -> Array:
        """Return the matrices that turn ``u`` into effects in units of ``s``."""
        return self.basis @ self.factor(coordinates)

    def parameters(self, coordinates: Array) -> Array:
        """Return the standard deviations and then the correlations, which are 0 if undefined."""
        sd, directions = _polar(self.root(coordinates))
        correlations = (directions @ directions.mT)[:, *self.entries][:, self.dimension :]
        return np.hstack([sd, correlations.clip(-1.0, 1.0)])

    def jacobian(self, coordinates: Array) -> Array:
        """Return the derivatives of `parameters`; at a zero variance, those from the right."""
        sd, directions = _polar(self.root(coordinates))
        (rows, columns), q = self.entries, self.dimension
        # Coordinate j moves row i of the root by basis[i, rows[j]] in its column columns[j].
        along, moves = directions[:, :, columns], self.basis[:, rows]
        by_sd = np.where(sd[:, :, None] > 0, along * moves, np.abs(moves) * (rows == columns))
        rate = moves / np.where(sd > 0, sd, np.inf)[:, :, None]
        first, second = rows[q:], columns[q:]
        correlation = (directions[:, first] * directions[:, second]).sum(axis=2, keepdims=True)
        by_correlation = sum(
            rate[:, one] * (along[:, other] - correlation * along[:, one])
            for one, other in ((first, second), (second, first))
        )
        return np.concatenate([by_sd, by_correlation], axis=1)

    def matrix(self, parameters: Array) -> Array:
        """Return the covariance matrices with these standard deviations and correlations."""
        sd, below = parameters[:, : self.dimension], np.tril(self.factor(parameters), -1)
        return (below + below.mT + np.eye(self.dimension)) * sd[:, :, None] * sd[:, None, :]

    def coordinates(self, parameters: Array) -> Array:
        """Invert `parameters`. Correlations that no covariance matrix has give NaN."""
        inverse = np.linalg.inv(self.basis)
        matrix = inverse @ self.matrix(parameters) @ inverse.T
        factor = cholesky(matrix)
        misfit = np.abs(factor @ factor.mT - matrix).max(axis=(1, 2))
        factor[misfit > 1e-6 * np.abs(matrix).max(axis=(1, 2))] = np.nan
        return factor[:, *self.entries]


def _polar(roots: Array) -> tuple[Array, Array]:
    """Return the length and the direction of each row."""
    length = np.linalg.norm(roots, axis=2)
    return length, roots / np.where(length > 0, length, 1.0)[:, :, None]
