"""The directions in which a fit can move its means, which leverage and envelopes both need."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from plinkglm.arrays import Array, Rows
from plinkglm.bayes.pointwise import Draws
from plinkglm.likelihoods.whitening import row_blocks

#: For central differences in working coordinates, whose scale is about 1.
_STEP = 1e-5
#: Directions whose squared length is below this share of the longest are rounding error.
_NEGLIGIBLE = 1e-13


class Tangent(NamedTuple):
    """An orthonormal basis of the weighted Pearson residuals that a change of ``theta`` absorbs."""

    #: ``(n, r)``. With no penalty, ``basis.T @ (weights * basis)`` is the identity.
    basis: Array
    #: The change in ``theta`` along each column, ``(k, r)``.
    steps: Array


def mean_slopes(point: Draws, rows: Rows) -> Array:
    """Return the derivatives of each row's mean in ``theta``, in standard deviations: (n, k)."""
    regression, theta, effects = point.regression, point.thetas, point.effects
    if effects is None:
        out = np.empty((len(rows), regression.size), order="F")
        for block in row_blocks(out):
            expansion = regression.expand_mean(theta[0], some := rows.take(block))
            slopes = expansion.jacobian * np.reshape(expansion.slope, (-1, 1))
            out[block] = _per_deviation(slopes, point, some)
        return out

    def shifted(shift: Array) -> Draws:
        # The effects keep their size beside the coefficients, whose unit changes with alpha.
        growth = np.exp(regression.log_unit(theta + shift)[0] - regression.log_unit(theta)[0])
        return Draws(regression, theta + shift, effects * growth)

    return _differences(shifted, np.eye(regression.size), point, rows)


def effect_slopes(point: Draws, rows: Rows, root: Array) -> Array:
    """Return the same derivatives in the standard normal ``u`` of the effects ``root @ u``."""
    effects = np.asarray(point.effects, dtype=float)
    return _differences(lambda shift: replace(point, effects=effects + shift), root.T, point, rows)


def _differences(
    shifted: Callable[[Array], Draws], directions: Array, point: Draws, rows: Rows
) -> Array:
    gaps = [
        shifted(step).outcomes(rows).mean[0] - shifted(-step).outcomes(rows).mean[0]
        for step in _STEP * directions
    ]
    return _per_deviation(np.column_stack(gaps) / (2 * _STEP), point, rows)


def _per_deviation(slopes: Array, point: Draws, rows: Rows) -> Array:
    deviation = np.sqrt(point.outcomes(rows).variance.T)
    return np.divide(slopes, deviation, out=np.zeros_like(slopes), where=deviation > 0)


def tangent(
    slopes: Array, weights: Array, held: list[int], penalty: Array | float = 0.0
) -> Tangent:
    """Orthonormalise the columns of ``slopes``, all but the ``held`` ones.

    A ``penalty`` is information that comes from elsewhere than these rows.
    """
    information = slopes.T @ (weights[:, None] * slopes) + penalty
    length = np.sqrt(np.diag(information))
    moves = length > _NEGLIGIBLE**0.5 * length.max()
    moves[held] = False
    scale = np.divide(1, length, out=np.zeros_like(length), where=moves)
    values, vectors = np.linalg.eigh(information * np.outer(scale, scale))
    kept = values > _NEGLIGIBLE * values[-1]
    steps = scale[:, None] * vectors[:, kept] / np.sqrt(values[kept])
    return Tangent(slopes @ steps, steps)
