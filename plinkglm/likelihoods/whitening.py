"""Centre and decorrelate a design, so that nothing downstream depends on its units.

With ``u = (x - mean) / sd`` and ``R`` the correlation matrix, the whitened row is
``u @ R**(-1/2)``. The symmetric root keeps each whitened column as close as it can be to its
original. A design that spans a constant without holding one, such as a full set of dummies, has
one column replaced by the constant first. A design that spans none is scaled but not centred.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plinkglm.arrays import BLOCK, Array, blocks
from plinkglm.threads import add_shares

_EPS = np.finfo(float).eps
#: A standardised combination of columns that varies less than this is redundant.
_REDUNDANT = 1e-10


@dataclass(frozen=True, eq=False)
class Whitening:
    """The linear map from a design to its whitened form. Arrays have one entry per column."""

    #: The whitened column that is all ones, or None.
    constant: int | None
    #: The combination of the original columns that is all ones; zeros if there is none.
    ones: Array
    center: Array
    scale: Array
    #: ``R**(-1/2)``. It is the identity on redundant directions, so that it stays invertible.
    inverse_root: Array
    #: Which columns hold only 0 and 1.
    is_binary: Array
    #: A basis of the redundant combinations of standardised columns, ``(p, p - rank)``.
    redundant: Array

    @classmethod
    def fit(cls, design: Array, weights: Array) -> Whitening:
        """Find the whitening from weighted moments, with the total weight as divisor."""
        weights = weights / weights.sum()
        mean, covariance, is_binary = _moments(design, weights)
        scale = np.sqrt(covariance.diagonal())
        flat = scale <= 4 * _EPS * np.abs(mean)
        scale[flat] = 1.0
        covariance *= ~(flat | flat[:, None])
        ones = np.zeros(len(mean))
        if constants := (flat & (mean != 0)).nonzero()[0].tolist():
            ones[constants[0]] = 1 / mean[constants[0]]
        else:
            _, redundant = _inverse_root(design, weights, mean, scale, covariance, None)
            ones = _combination_of_ones(redundant, mean / scale) / scale
        constant = next(iter(ones.nonzero()[0].tolist()), None)
        if constant is None:
            covariance += np.outer(mean, mean)
            mean, scale = np.zeros_like(mean), np.sqrt(np.diag(covariance))
            scale[scale == 0] = 1.0
        else:
            mean[constant], scale[constant] = 0.0, 1.0
        root, redundant = _inverse_root(design, weights, mean, scale, covariance, constant)
        is_binary &= ~flat
        if constant is not None:
            is_binary[constant] = False
        return cls(constant, ones, mean, scale, root, is_binary, redundant)

    def __len__(self) -> int:
        return len(self.center)

    @cached_property
    def _is_near_origin(self) -> bool:
        if self.constant is None:  # Then `matrix` has no intercept to do any centring with.
            return not self.center.any()
        return bool((np.abs(self.center) < 8 * self.scale).all())

    @cached_property
    def _rotation(self) -> Array:
        return self.inverse_root / self.scale[:, None]

    @cached_property
    def matrix(self) -> Array:
        """The map from coefficients of the whitened columns to those of the original ones."""
        matrix = self._rotation.copy()
        if self.constant is not None:
            intercept = matrix[self.constant] - self.center @ matrix
            matrix[self.constant] = 0.0
            matrix += self.ones[:, None] * intercept
        return matrix

    def whiten_coefficients(self, coefficients: Array) -> Array:
        """Invert `matrix` for each row of ``coefficients``."""
        if self.constant is not None:
            intercept = coefficients[:, self.constant] / self.ones[self.constant]
            coefficients = coefficients - np.outer(intercept, self.ones)
            coefficients[:, self.constant] = intercept + coefficients @ self.center
        return np.linalg.solve(self.inverse_root, (coefficients * self.scale).T).T

    def apply(self, design: Array) -> Array:
        """Return ``(design @ matrix).T``, centring first so that a large mean costs no digits."""
        matrix, columns = self._factors(design)
        return matrix @ columns

    def combine(self, coefficients: Array, design: Array) -> Array:
        """Return ``coefficients @ apply(design)``, without whitening every row."""
        matrix, columns = self._factors(design)
        return (coefficients @ matrix) @ columns

    def _factors(self, design: Array) -> tuple[Array, Array]:
        if self._is_near_origin:
            return self.matrix.T, design.T
        centered = design - self.center
        if self.constant is not None:
            level = design @ self.ones
            if (level != 1).any():
                centered -= np.outer(level - 1, self.center)
            centered[:, self.constant] = level
        return self._rotation.T, centered.T

    def redundant_columns(self) -> list[int]:
        """Return the original columns that take part in an exact linear dependence."""
        if not self.redundant.size:
            return []
        slopes = self.redundant / self.scale[:, None]
        involved = (self.redundant != 0).any(axis=1)
        level, size = self.center @ slopes, np.abs(self.center) @ np.abs(slopes)
        if (np.abs(level) > 1e-8 * size).any():
            involved |= self.ones != 0
        return np.flatnonzero(involved).tolist()


def row_blocks(design: Array) -> list[slice]:
    """Cut a design into runs of rows that stay in the cache."""
    return list(blocks(len(design), max(2 * BLOCK // max(design.shape[1], 1), 256)))


def _moments(design: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Return the mean, the covariance and the columns of 0 and 1, in one pass around a median."""
    sample = np.sort(design[:: len(design) // 128 + 1].T)
    median = sample[:, sample.shape[1] // 2]
    is_binary = ~_other_than_binary(sample)
    equal = weights.min() == weights.max()
    runs = row_blocks(design)
    # In the design's own layout, so that NumPy subtracts it in one long loop.
    medians = np.full_like(design[runs[0]], median, dtype=float)

    def add_up(share: list[slice]) -> tuple[Array, Array, Array]:
        first, second = np.zeros(len(median)), np.zeros((len(median), len(median)))
        exceptions = np.zeros(np.count_nonzero(is_binary))
        for rows in share:
            deviation = design[rows] - medians[: rows.stop - rows.start]
            exceptions += _other_than_binary(design[rows].T[is_binary])
            first += weights[rows] @ deviation
            if not equal:
                deviation *= np.sqrt(weights[rows, None])
            second += deviation.T @ deviation
        return first, second, exceptions

    first, second, exceptions = add_shares(add_up, runs)
    second *= weights[0] if equal else 1.0
    covariance = second - first[:, None] * first
    covariance.flat[:: len(first) + 1] = np.maximum(covariance.diagonal(), 0.0)
    is_binary[is_binary] = exceptions == 0
    return median + first, covariance, is_binary


def _other_than_binary(columns: Array) -> Array:
    return ((columns != 0) & (columns != 1)).any(axis=1)


def _inverse_root(
    design: Array,
    weights: Array,
    mean: Array,
    scale: Array,
    covariance: Array,
    constant: int | None,
) -> tuple[Array, Array]:
    """Return ``R**(-1/2)`` and the redundant directions, leaving the constant's column alone."""
    rest = np.array([column for column in range(len(mean)) if column != constant], dtype=np.intp)
    square = rest[:, None], rest
    values, vectors = np.linalg.eigh((covariance / scale / scale[:, None])[square])
    spread = np.sqrt(np.maximum(values, 0.0))
    if spread.min(initial=1.0) < 1e-5:
        # The covariance has squared the condition number: a cubic in the year looks redundant.
        factor = np.zeros((len(rest), len(rest)))
        for rows in row_blocks(design):
            standard = ((design[rows] - mean) / scale)[:, rest] * np.sqrt(weights[rows, None])
            factor[:] = np.linalg.qr(np.vstack([factor, standard]), mode="r")
        _, spread, transposed = np.linalg.svd(factor)
        vectors = transposed.T
    rounding = 16 * _EPS * np.abs(mean / scale)[rest] @ np.abs(vectors)
    null = spread <= _REDUNDANT + rounding
    spread[null], unused = 1.0, vectors[:, null]
    root, redundant = np.eye(len(mean)), np.zeros((len(mean), unused.shape[1]))
    root[square] = vectors / spread @ vectors.T
    redundant[rest] = np.where(np.abs(unused) > 1e-7, unused, 0.0)
    return root, redundant


def _combination_of_ones(redundant: Array, mean: Array) -> Array:
    """Return the weights under which columns with these means add up to one, or zeros."""
    level = mean @ redundant
    level[np.abs(level) <= 1e-8 * np.abs(mean) @ np.abs(redundant)] = 0.0
    if not level.any():
        return np.zeros_like(mean)
    combination = redundant @ level / (level @ level)
    return np.where(np.abs(combination) > 1e-7 * np.abs(combination).max(), combination, 0.0)
