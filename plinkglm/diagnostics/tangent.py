"""The directions in which a fit can move its means, which leverage and envelopes both need."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from plinkglm.arrays import Array, Rows
from plinkglm.bayes.pointwise import Draws
from plinkglm.diagnostics.residuals import standardize

#: For central differences in working coordinates, whose scale is about 1.
_STEP = 1e-5
#: Directions whose squared length is below this share of the longest are rounding error.
_NEGLIGIBLE = 1e-13


class Tangent(NamedTuple):
    """An orthonormal basis of the weighted Pearson residuals that a change of ``theta`` absorbs."""

    #: ``(n, r)``, with ``basis.T @ (weights * basis)`` the identity.
    basis: Array
    #: The change in ``theta`` along each column, ``(k, r)``.
    steps: Array


def mean_slopes(point: Draws, rows: Rows) -> Array:
    """Return the derivatives of each row's mean in ``theta``, in standard deviations: (n, k)."""
    theta = point.thetas[0]
    if point.effects is None:
        expansion = point.regression.expand_mean(theta, rows)
        slopes = expansion.jacobian * np.reshape(expansion.slope, (-1, 1))
    else:
        shifts = _STEP * np.eye(len(theta))[:, None]
        slopes = np.column_stack(
            [
                replace(point, thetas=theta + shift).outcomes(rows).mean[0]
                - replace(point, thetas=theta - shift).outcomes(rows).mean[0]
                for shift in shifts
            ]
        ) / (2 * _STEP)
    variance = point.outcomes(rows).variance.T
    return np.where(variance > 0, standardize(slopes, variance), 0.0)


def tangent(slopes: Array, weights: Array, held: list[int]) -> Tangent:
    """Orthonormalise the columns of ``slopes``, all but the ``held`` ones."""
    information = slopes.T @ (weights[:, None] * slopes)
    length = np.sqrt(np.diag(information))
    moves = length > _NEGLIGIBLE**0.5 * length.max()
    moves[held] = False
    scale = np.divide(1, length, out=np.zeros_like(length), where=moves)
    values, vectors = np.linalg.eigh(information * np.outer(scale, scale))
    kept = values > _NEGLIGIBLE * values[-1]
    steps = scale[:, None] * vectors[:, kept] / np.sqrt(values[kept])
    return Tangent(slopes @ steps, steps)
