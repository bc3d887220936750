"""The peak of each integrand, and its width there."""

import numpy as np

from plinkglm.arrays import Array, blocks
from plinkglm.likelihoods.mixed.integrands import TILE, Integrands, Nodes
from plinkglm.likelihoods.mixed.lattice import lattice

#: The longest step, in standard deviations of the effects.
_LONGEST = 3.0
#: A start with a lower log probability per trial may lie behind a wall too steep for Newton.
_HOPELESS = -8.0


def cholesky(matrices: Array) -> Array:
    """Factor a stack of small matrices that may be singular, or hold NaN, without raising."""
    out = np.zeros_like(matrices)
    for j in range(matrices.shape[-1]):
        column = matrices[:, j:, j] - np.einsum("pik,pk->pi", out[:, j:, :j], out[:, j, :j])
        pivot = column[:, :1]
        regular = pivot > 1e-14 * matrices[:, j, j, None]
        np.divide(column, np.sqrt(np.abs(pivot)), out=out[:, j:, j], where=regular)
    return out


def inverse_root(precision: Array) -> Array:
    """Return upper triangular ``S`` with ``S @ S.T`` the inverse of ``I + precision``."""
    q = precision.shape[-1]
    factor, inverse = cholesky(precision + np.eye(q)), np.zeros_like(precision)
    for j in range(q):
        row = np.eye(q)[j] - np.einsum("pk,pki->pi", factor[:, j, :j], inverse[:, :j])
        inverse[:, j] = row / np.maximum(factor[:, j, j, None], 1.0)
    return inverse.transpose(0, 2, 1)


def _newton(integrands: Integrands, points: Array) -> tuple[Array, Array, Array]:
    """Return ``log f`` less a constant, `inverse_root` there, and the step in its coordinates."""
    terms = integrands.terms(integrands.argument(points)[:, None], order=2)
    sums = integrands.adder @ np.hstack([terms.value, terms.z * integrands.slopes])
    scale = inverse_root(integrands.information(np.maximum(-terms.zz[:, 0], 0.0)))
    step = np.einsum("pq,pqr->pr", sums[:, 1:] - points, scale)
    value = sums[:, 0] - 0.5 * np.einsum("pq,pq->p", points, points)
    return np.where(np.isfinite(value + step.sum(axis=1)), value, -np.inf), scale, step


def _scan(integrands: Integrands, items: Array) -> Array:
    """Return the best point of a coarse grid for some integrands."""
    q = integrands.dimension
    grid = lattice((0.5 * q,) * q, 6.0).grid
    best = np.empty(len(items), dtype=int)
    for part in blocks(len(items), 4 * TILE // grid.shape[1]):
        frames = np.tile(np.eye(q, 1 + q, 1), (len(items[part]), 1, 1))
        best[part] = integrands.log_values(Nodes(items[part], frames, grid)).argmax(axis=1)
    return grid[1:, best].T


def find_modes(integrands: Integrands, precision: float) -> tuple[Array, Array]:
    """Return each integrand's mode and a root of the inverse of its curvature.

    The search ends with a step shorter than ``precision`` times the width of the peak.
    """
    points = np.zeros((len(integrands), integrands.dimension))
    value, scale, step = _newton(integrands, points)
    doubtful = ~(value >= _HOPELESS * integrands.trials) | (not integrands.baseline.log_concave)
    if doubtful.any():
        points[doubtful] = _scan(integrands, np.flatnonzero(doubtful))
        value, scale, step = _newton(integrands, points)
    lost = np.isinf(value)
    scale[lost], step[lost] = np.eye(integrands.dimension), 0.0

    items, active, reach = np.arange(len(points)), integrands, np.full(len(points), _LONGEST)
    for _ in range(60):
        move = np.einsum("pqr,pr->pq", scale[items], step[items])
        length = np.sqrt(np.einsum("pq,pq->p", move, move))
        share = np.minimum(reach[items] / length, 1.0)
        trial = points[items] + share[:, None] * move
        going = share * np.linalg.norm(step[items], axis=1) > precision
        if going.sum() <= len(items) // 2:
            points[items[~going]] = trial[~going]
            if not going.any():
                break
            items, trial, share, length = items[going], trial[going], share[going], length[going]
            active = active.take(np.flatnonzero(going))
        new_value, new_scale, new_step = _newton(active, trial)
        better = new_value >= value[items] - 1e-13 * np.abs(value[items])
        reach[items] = np.where(better, reach[items], 0.3 * share * length)
        moved = items[better]
        points[moved], value[moved] = trial[better], new_value[better]
        scale[moved], step[moved] = new_scale[better], new_step[better]
    return points, scale
