"""Draws from the integrands, which are the effects' distributions given the data.

If a lattice is shifted at random, a node that is picked by its mass has the integrand's own
density, to within the relative error of the rule.
"""

import numpy as np
from scipy import special

from plinkglm.arrays import Array
from plinkglm.likelihoods.mixed.integrands import Integrands, Nodes, frames_of
from plinkglm.likelihoods.mixed.panels import PANEL, interpolate
from plinkglm.likelihoods.mixed.quadrature import Patch, Tolerance, integrate

#: The relative error of the density from which one group's effects are drawn.
DRAW_TOLERANCE = 1e-3
_FINE = 32


def draw_each(integrands: Integrands, rng: np.random.Generator) -> Array:
    """Return a draw from each integrand, on a lattice of its own."""
    points = np.full((len(integrands), integrands.dimension), np.nan)
    tolerance = Tolerance(DRAW_TOLERANCE, DRAW_TOLERANCE / 10)
    for patch in integrate(integrands, tolerance, np.zeros(points.shape)):
        if patch.nodes.grid is not PANEL:
            patch = _shifted(integrands, patch, rng)
        points[np.sort(patch.items)] = _pick_nodes(patch, rng)
    return points


def pick(mass: Array, columns: Array, rng: np.random.Generator) -> Array:
    """Draw a row in proportion to its mass, for each of the ``columns``, which may repeat."""
    # First a run of rows and then one within it: a running sum of them all is slow.
    (count, stride), flat = mass.shape, columns.ravel()
    width = int(np.sqrt(count / 2)) + 1
    members = np.arange(count) // width == np.arange(-(-count // width))[:, None]
    first = width * _choose((members.astype(mass.dtype) @ mass).take(flat, axis=1), rng)
    cells = first * stride + flat + stride * np.arange(width)[:, None]
    within = mass.take(cells, mode="clip")
    within[cells >= mass.size] = 0.0
    return (first + _choose(within, rng)).reshape(columns.shape)


def _choose(mass: Array, rng: np.random.Generator) -> Array:
    """Draw a row from each column of a short matrix."""
    cumulative = np.tri(len(mass), dtype=mass.dtype) @ mass
    target = rng.random(mass.shape[1], dtype=mass.dtype) * cumulative[-1]
    return (cumulative[:-1] < target).sum(axis=0, dtype=np.int16).astype(np.intp)


def _shifted(integrands: Integrands, patch: Patch, rng: np.random.Generator) -> Patch:
    """Move each lattice at random, and weigh its nodes again.

    A lattice that was shifted before its error was judged would pass more often at some shifts.
    """
    items, frames, grid = patch.nodes
    shifts = (rng.random(frames.shape[:2]) - 0.5) * grid[1, grid[1] > 0].min()
    center = frames[:, :, 0] + np.einsum("pqr,pr->pq", frames[:, :, 1:], shifts)
    nodes = Nodes(items, frames_of(center, frames[:, :, 1:]), grid)
    return patch._replace(nodes=nodes, mass=special.softmax(integrands.log_values(nodes), axis=1))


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
        chosen = _choose(interpolate(patch.mass[rows], points).T, rng)
        standard[1] = points[np.arange(len(rows)), chosen]
    return np.einsum("pqr,rp->pq", frames[rows], standard)
