"""Draws from the integrands, which are the effects' distributions given the data.

If a lattice is shifted at random, a node that is picked by its mass has the integrand's own
density, to within the relative error of the rule.
"""

import numpy as np

from plinkglm.arrays import Array
from plinkglm.likelihoods.mixed.integrands import Integrands
from plinkglm.likelihoods.mixed.modes import inverse_root
from plinkglm.likelihoods.mixed.panels import PANEL, interpolate
from plinkglm.likelihoods.mixed.quadrature import Patch, Tolerance, integrate

#: The relative error of the density from which one group's effects are drawn.
DRAW_TOLERANCE = 1e-3
_FINE = 32


def complete_draws(integrands: Integrands, points: Array, rng: np.random.Generator) -> Array:
    """Return a draw from each integrand, given ``points`` that are NaN or from a shared lattice."""
    missing = np.flatnonzero(np.isnan(points[:, 0]))
    if len(missing) < len(points):
        points = _scatter(integrands, points, rng)
    if len(missing):
        tolerance = Tolerance(DRAW_TOLERANCE, DRAW_TOLERANCE / 10)
        shifts = rng.random((len(missing), integrands.dimension)) - 0.5
        for patch in integrate(integrands.take(missing), tolerance, shifts):
            points[missing[np.sort(patch.items)]] = _pick_nodes(patch, rng)
    return points


def pick(mass: Array, rows: Array, rng: np.random.Generator) -> Array:
    """Draw a column in proportion to its mass, for each of the ``rows``, which may repeat."""
    # First a run of columns and then one within it: a running sum of them all is slow.
    width = int(np.sqrt(mass.shape[1])) + 1
    members = np.arange(mass.shape[1])[:, None] // width == np.arange(width)
    run = _first_above((mass @ members.astype(float))[rows], rng)
    columns = run[..., None] * width + np.arange(width)
    within = mass.take(rows[..., None] * mass.shape[1] + columns, mode="clip")
    return run * width + _first_above(within * (columns < mass.shape[1]), rng)


def _first_above(mass: Array, rng: np.random.Generator) -> Array:
    cumulative = mass @ np.tri(mass.shape[-1]).T
    return (cumulative > rng.random((*mass.shape[:-1], 1)) * cumulative[..., -1:]).argmax(axis=-1)


def _scatter(integrands: Integrands, points: Array, rng: np.random.Generator) -> Array:
    """Take a short Metropolis step, so that groups that shared a node do not tie."""
    # No link gives a trial much more information than 1, so nearly every step is accepted.
    scale = 0.2 * inverse_root(integrands.information(np.ones(len(integrands.z))))
    moved = points + np.einsum("pqr,pr->pq", scale, rng.standard_normal(points.shape))
    gain = integrands.log_values_at(moved) - integrands.log_values_at(points)
    return np.where((gain > -rng.standard_exponential(len(gain)))[:, None], moved, points)


def _pick_nodes(patch: Patch, rng: np.random.Generator) -> Array:
    """Draw one node of each integrand by its mass, in the order of the integrands."""
    items, frames, grid = patch.nodes
    order = np.argsort(items, kind="stable")
    # Each integrand's mass adds up to one, so the k-th owns the stretch from k to k + 1.
    cumulative = np.nan_to_num(patch.mass[order], nan=1 / grid.shape[1]).cumsum()
    targets = np.arange(len(patch.items)) + rng.uniform(1e-7, 1 - 1e-7, len(patch.items))
    picked = np.minimum(np.searchsorted(cumulative, targets), len(cumulative) - 1)
    row, node = np.divmod(picked, grid.shape[1])
    rows, standard = order[row], grid[:, node]
    if grid is PANEL:
        # Panels have fixed nodes, so the draw is made again on a finer, shifted grid.
        points = (np.arange(_FINE) + rng.random((len(rows), 1))) * 2 / _FINE - 1
        chosen = _first_above(interpolate(patch.mass[rows], points), rng)
        standard[1] = points[np.arange(len(rows)), chosen]
    return np.einsum("pqr,rp->pq", frames[rows], standard)
