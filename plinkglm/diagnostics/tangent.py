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
        factor = _inverse_deviation(point, rows)
        for block in row_blocks(out):
            expansion = regression.expand_mean(theta[0], rows.take(block))
            np.multiply(expansion.jacobian.T, expansion.slope * factor[block], out=out[block].T)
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
    return (np.array(gaps) / (2 * _STEP) * _inverse_deviation(point, rows)).T


def _inverse_deviation(point: Draws, rows: Rows) -> Array:
    """Return one over each row's standard deviation, or 0 where its outcome is certain."""
    deviation = np.sqrt(point.per_row(rows, lambda outcomes: outcomes.variance[0]))
    return 1 / np.where(deviation > 0, deviation, np.inf)


def tangent(
    slopes: Array, weights: Array, held: list[int], penalty: Array | float = 0.0
) -> Tangent:
    """Orthonormalise the columns of ``slopes``, all but the ``held`` ones.

    A ``penalty`` is information that comes from elsewhere than these rows.
    """
    information = penalty + np.zeros((slopes.shape[1],) * 2)
    for block in row_blocks(slopes):
        weighted = slopes[block].T * np.sqrt(weights[block])
        information += weighted @ weighted.T
    length = np.sqrt(information.diagonal())
    moves = length > _NEGLIGIBLE**0.5 * length.max()
    moves[held] = False
    scale = np.divide(1, length, out=np.zeros_like(length), where=moves)
    values, vectors = np.linalg.eigh(information * scale * scale[:, None])
    kept = values > _NEGLIGIBLE * values[-1]
    steps = scale[:, None] * vectors[:, kept] / np.sqrt(values[kept])
    return Tangent((steps.T @ slopes.T).T, steps)
