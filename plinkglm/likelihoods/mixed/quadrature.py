"""Quadrature that refines itself, for each integrand and at every evaluation.

A `lattice` is centred on the integrand's mode and scaled by its curvature. If the error estimate
is too large, the next lattice has twice the nodes, and is placed by the mean and covariance that
the last one found. In one dimension, what a few lattices do not settle goes to `panels`.

Each integrand's lattice is shifted by its own fraction of a step. That makes the errors from the
spacing independent with mean zero, so their total grows as the root of the number of groups.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from plinkglm.arrays import Array, blocks
from plinkglm.likelihoods.mixed.integrands import TILE, Integrands, Nodes, frames_of, runs
from plinkglm.likelihoods.mixed.lattice import (
    Lattice,
    decay,
    lattice,
    normal_radius,
    normal_spacing,
)
from plinkglm.likelihoods.mixed.modes import cholesky, find_modes
from plinkglm.likelihoods.mixed.panels import integrate_panels

MAX_DIMENSION = 4
#: In one dimension, panels take over from lattices of this many nodes, or of fewer in small groups.
_MOST_NODES = 400


class Tolerance(NamedTuple):
    """The relative errors allowed in one integral."""

    #: From the distance between nodes. These have random signs.
    spacing: float
    #: From the mass beyond the outermost nodes. These add up.
    radius: float
    #: How often a lattice in several dimensions may double its nodes, before it has to do.
    doublings: int = 4


class Patch(NamedTuple):
    """The finished rule for some integrands."""

    items: Array
    log_integral: Array
    #: The two errors of `Tolerance`, ``(2, items)``.
    errors: Array
    #: An integrand can own several rows of these.
    nodes: Nodes
    #: Each node's share of its integral, ``(rows, nodes)``.
    mass: Array


class _Job(NamedTuple):
    """Integrands that wait for a lattice."""

    items: Array
    center: Array
    scale: Array
    #: The factor by which heavy tails have widened the lattice.
    widening: Array

    def take(self, index: Array | slice) -> "_Job":
        return _Job(*(part[index] for part in self))


def integrate(integrands: Integrands, tolerance: Tolerance, shifts: Array) -> Iterator[Patch]:
    """Yield patches that cover each integrand once. ``shifts`` is ``(items, q)``, in [-1/2, 1/2].

    An integrand that cannot be evaluated has a log integral of ``-inf``.
    """
    q, count = integrands.dimension, len(integrands)
    # Real integrands are skewed, and a first lattice that fails is wasted.
    spacing = 0.9 * normal_spacing(tolerance.spacing)
    radius = normal_radius(q, tolerance.radius) * (1 + 0.25 / q)
    steepness = integrands.information(1 / integrands.trials[integrands.layout.owner])
    waiting = [(0, _Job(np.arange(count), *find_modes(integrands, 0.3), np.ones(count)))]
    while waiting:
        level, whole = waiting.pop()
        rule = lattice((spacing / 2 ** (level / q),) * q, radius)
        if q == 1 and level:
            panels = len(rule) > np.minimum(
                60 + 8 * integrands.layout.totals[whole.items], _MOST_NODES
            )
            yield from _by_panels(integrands, whole.take(panels), tolerance)
            whole = whole.take(~panels)
        for part in blocks(len(whole.items), 4 * TILE // len(rule)):
            job = whole.take(part)
            patch = _by_lattice(integrands, job, rule, shifts[job.items], steepness[job.items])
            coarse, short = patch.errors > [[tolerance.spacing], [tolerance.radius]]
            failed = (coarse | short) & (q == 1 or level < tolerance.doublings)
            if failed.any():
                widening = job.widening * np.where(short, 1 + 0.5 / q, 1.0)
                waiting.append((level + 1, _next_job(patch, failed, rule, widening[failed])))
                patch = _subset(patch, ~failed)
            if len(patch.items):
                yield patch


def _by_lattice(
    integrands: Integrands, job: _Job, rule: Lattice, shifts: Array, steepness: Array
) -> Patch:
    steps = job.scale * rule.spacing
    center = job.center + np.einsum("pqr,pr->pq", steps, shifts)
    nodes = Nodes(job.items, frames_of(center, job.scale), rule.grid)
    mass = integrands.log_values(nodes)
    peak = np.maximum(mass.max(axis=1), -1e300)
    np.exp(np.subtract(mass, peak[:, None], out=mass), out=mass)
    sums = rule.probes.T @ mass.T
    step = np.sqrt(np.einsum("pqr,pqs,psr->p", steps, steepness, steps))
    ratio = decay(integrands.baseline, integrands.alpha[job.items], step)
    volume = np.einsum("pqq->pq", steps).prod(axis=1)
    mass /= sums[0, :, None]
    errors = np.array(rule.errors(sums, ratio))
    return Patch(job.items, peak + np.log(sums[0] * volume), errors, nodes, mass)


def _subset(patch: Patch, kept: Array) -> Patch:
    items = patch.items[kept]
    nodes = Nodes(items, patch.nodes.frames[kept], patch.nodes.grid)
    return Patch(items, patch.log_integral[kept], patch.errors[:, kept], nodes, patch.mass[kept])


def _next_job(patch: Patch, failed: Array, rule: Lattice, widening: Array) -> _Job:
    """Place the next lattice by the moments that this one found."""
    frames, moments = patch.nodes.frames[failed], grid_moments(patch.mass[failed], rule.grid)
    mean = moments[:, 1:, 0]
    covariance = moments[:, 1:, 1:] - mean[:, :, None] * mean[:, None, :]
    # A peak that falls between the nodes has no variance on them.
    covariance += np.diag(rule.spacing**2 / 24)
    scale = cholesky(frames[:, :, 1:] @ covariance @ frames[:, :, 1:].transpose(0, 2, 1))
    center = np.einsum("pqr,pr->pq", frames, moments[:, 0])
    return _Job(patch.items[failed], center, scale * widening[:, None, None], widening)


def _by_panels(integrands: Integrands, whole: _Job, tolerance: Tolerance) -> Iterator[Patch]:
    for part in runs(integrands.layout.totals[whole.items], TILE // 16):
        items, center, scale, widening = whole.take(part)
        nodes, mass, log_integral, error = integrate_panels(
            integrands.take(items), center[:, 0], scale[:, 0, 0] / widening, tolerance.spacing
        )
        nodes = nodes._replace(items=items[nodes.items])
        yield Patch(items, log_integral, np.array([error, 0 * error]), nodes, mass)


def grid_moments(weights: Array, grid: Array) -> Array:
    """Return each row's weighted sum of the outer products of the grid's columns."""
    products = (grid[:, None] * grid).reshape(-1, grid.shape[1])
    return (weights @ products.T).reshape(-1, len(grid), len(grid))


def even_shifts(labels: Array, q: int) -> Array:
    """Return fixed shifts that spread evenly over a cell of the lattice as the labels run."""
    return (labels[:, None] * np.sqrt([2.0, 3.0, 5.0, 7.0][:q]) + 0.5) % 1 - 0.5
