"""Gauss-Legendre panels, for one-dimensional integrands with kinks or steps.

A link bends sharply, if anywhere, where its argument is zero: the Laplace has a kink there, and a
small alpha turns every other baseline into a kink or, for the Cauchy, nearly a step. So panels end
at those points and grow geometrically away from them, which resolves the derivatives too. Panels
that still look inaccurate are halved.
"""

import numpy as np
from numpy.polynomial import legendre

from plinkglm.arrays import Array
from plinkglm.likelihoods.mixed.integrands import Integrands, Nodes

_POINTS, _WEIGHTS = legendre.leggauss(8)
PANEL = np.vstack([np.ones_like(_POINTS), _POINTS])
#: Applied to a panel's weighted values, these give the coefficients of its Legendre series.
_SERIES = legendre.legvander(_POINTS, 7) * (2 * np.arange(8) + 1)
#: Distances from a bend, in units of ``z``, at which panels end.
_GRADING = 3.0 * 5.0 ** np.arange(16)
#: More bends than this, under one peak, are each too slight to deserve panels of their own.
_MOST_BENDS = 100
#: A point this far below the peak, on the log scale, is outside the integrand's range.
_NEGLIGIBLE = 24.0


def _ladder(integrands: Integrands, center: Array, scale: Array) -> Array:
    """Return ever sparser points on both sides of each peak, as far as there is any mass."""
    nearest = np.clip(1.5 * scale, 1e-12, 1.0)
    offsets = np.geomspace(nearest, 7.5 + np.abs(center), 6, axis=1)
    points = center[:, None] + np.hstack([-offsets[:, ::-1], 0 * offsets[:, :1], offsets])
    frames = np.stack([points.ravel(), np.zeros(points.size)], axis=1)[:, None]
    items = np.repeat(np.arange(len(points)), points.shape[1])
    values = integrands.log_values(Nodes(items, frames, PANEL[:, :1])).reshape(points.shape)
    matters = values >= values.max(axis=1, keepdims=True) - _NEGLIGIBLE
    last = points.shape[1] - 1
    ends = matters.argmax(axis=1) - 1, last + 1 - matters[:, ::-1].argmax(axis=1)
    return np.take_along_axis(points, np.clip(np.arange(last + 1), *np.array(ends)[:, :, None]), 1)


def _bends(integrands: Integrands, ladder: Array) -> tuple[Array, Array, Array]:
    """Return the owners and positions of panel ends near bends, and who has too many bends."""
    owner, slope = integrands.layout.owner, integrands.slopes[:, 0]
    where = -integrands.z / slope
    inside = (where > ladder[owner, 0]) & (where < ladder[owner, -1])
    crowded = np.bincount(owner[inside], minlength=len(ladder)) > _MOST_BENDS
    kept = np.flatnonzero(inside & ~crowded[owner])
    kept = kept[np.lexsort((where[kept], owner[kept]))]
    owner, where, offsets = owner[kept], where[kept], _GRADING / np.abs(slope[kept, None])
    between = np.where(np.diff(owner) == 0, np.diff(where) / 2, np.inf)
    owners, ends = [owner], [where]
    for sign, room in ((-1, np.r_[np.inf, between]), (1, np.r_[between, np.inf])):
        bend, step = np.nonzero(offsets < np.minimum(room, 2.0)[:, None])
        owners.append(owner[bend])
        ends.append(where[bend] + sign * offsets[bend, step])
    return np.concatenate(owners), np.concatenate(ends), crowded


def integrate_panels(
    integrands: Integrands, center: Array, scale: Array, tolerance: float
) -> tuple[Nodes, Array, Array, Array]:
    """Integrate to a relative ``tolerance``, given the rough place and width of each peak.

    Returns the nodes, their shares of their integrals, the log integrals and their errors.
    """
    count, ladder = len(integrands), _ladder(integrands, center, scale)
    owner, ends, crowded = _bends(integrands, ladder)
    ends = np.r_[np.clip(ends, ladder[owner, 0], ladder[owner, -1]), ladder.ravel()]
    owner = np.r_[owner, np.repeat(np.arange(count), ladder.shape[1])]
    order = np.lexsort((ends, owner))
    owner, ends = owner[order], ends[order]
    left = np.flatnonzero((np.diff(owner) == 0) & (np.diff(ends) > 0))
    items, half = owner[left], (ends[left + 1] - ends[left]) / 2
    frames = np.column_stack([ends[left] + half, half])

    logs = np.empty((0, len(_POINTS)))
    for remaining in reversed(range(12)):
        fresh = Nodes(items[len(logs) :], frames[len(logs) :, None], PANEL)
        logs = np.vstack([logs, integrands.log_values(fresh) + np.log(fresh.frames[:, :, 1])])
        peak = np.full(count, -1e300)
        np.maximum.at(peak, items, logs.max(axis=1))
        mass = np.exp(logs - peak[items, None]) * _WEIGHTS
        total = np.bincount(items, mass.sum(axis=1), count)
        mass /= total[items, None]
        # The rule is exact to twice the degree that it can see, if the panel holds no bend.
        tail = np.abs(mass @ _SERIES[:, -2:]).sum(axis=1)
        error = 0.1 * tail * np.fmin(np.maximum(tail / mass.sum(axis=1), crowded[items]), 1.0)
        errors = np.sqrt(np.bincount(items, error**2, count))
        share = tolerance / np.sqrt(np.bincount(items, minlength=count))
        split = (errors > tolerance)[items] & (error > share[items])
        if not (remaining and split.any()):
            break
        middle, half = frames[split, 0], frames[split, 1] / 2
        halves = np.column_stack([np.r_[middle - half, middle + half], np.tile(half, 2)])
        items = np.r_[items[~split], np.tile(items[split], 2)]
        frames, logs = np.vstack([frames[~split], halves]), logs[~split]
    kept = mass.sum(axis=1) > 1e-6 * tolerance
    return Nodes(items[kept], frames[kept, None], PANEL), mass[kept], peak + np.log(total), errors


def interpolate(mass: Array, points: Array) -> Array:
    """Return, up to a factor, the density at standard ``points`` of panels with this ``mass``."""
    return np.maximum(legendre.legval(points, (mass @ _SERIES).T[:, :, None], tensor=False), 0.0)
