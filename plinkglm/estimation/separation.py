"""Detect separation: a direction in which every fitted probability improves without end.

With ``x`` the row of an event, or minus the row of a non-event, the data are separated when some
``d`` has ``x @ d >= 0`` in every row and ``> 0`` in one. That depends on the design and not on
the link. A logit fit usually proves that there is no such ``d``; otherwise a linear programme
looks for one.
"""

from collections.abc import Iterable

import numpy as np
from scipy import optimize

from plinkglm.arrays import Array
from plinkglm.estimation.newton import Optimum

#: Margins smaller than this share of the direction's length are ties.
_TIE = 1e-9
_MAX_DIRECTIONS = 20

#: A design in pieces ``(p, n)``, each with 1 if its rows are events and otherwise -1.
Runs = Iterable[tuple[float, Array]]


def proves_overlap(logit: Optimum, runs: Runs, longest: float) -> bool:
    """Say whether a logit fit shows that its maximum is finite.

    If the next Newton step moves no predictor by 1, the residuals after it are positive weights
    under which the signed rows sum to zero. By Stiemke's lemma nothing then separates them. No
    row is longer than ``longest``, so a small enough step needs no look at the rows.
    """
    if not np.isfinite(logit.value):
        return False
    curvature, directions = np.linalg.eigh(-logit.hessian)
    if curvature[0] <= 1e-12 * curvature[-1]:
        return False
    step = directions @ (logit.score @ directions / curvature)
    if step.dot(step) * longest**2 < 0.25:
        return True
    return all(np.abs(step @ rows).max(initial=0.0) < 0.5 for _, rows in runs)


def separating_columns(runs: Runs, columns: Array) -> list[int] | None:
    """Return a few columns that separate the data, or None if the data overlap.

    ``columns @ d`` gives the original columns' share in a direction ``d`` of the design. A row
    of zeros in it marks a column, such as the constant, that is never named.
    """
    signed = np.hstack([sign * rows for sign, rows in runs])
    found: set[int] | None = None
    for _ in range(_MAX_DIRECTIONS):
        direction = _sparsest_direction(signed, columns, [])
        if direction is None:
            break
        # The sparsest direction may still lean on a column that it can do without.
        for column in _support(columns @ direction)[:-1]:
            used = _support(columns @ direction)
            barred = [j for j in range(len(columns)) if j == column or j not in used]
            simpler = _sparsest_direction(signed, columns, barred) if len(used) > 1 else None
            direction = direction if simpler is None else simpler
        found = (found or set()) | set(_support(columns @ direction))
        signed = signed[:, direction @ signed <= 1e3 * _TIE * np.linalg.norm(direction)]
    return None if found is None else sorted(found)


def _support(shares: Array) -> list[int]:
    """Return the positions of the entries that matter, smallest first."""
    sizes = np.abs(shares)
    return [int(j) for j in np.argsort(sizes) if sizes[j] > 1e-6 * sizes.max()]


def _sparsest_direction(signed: Array, columns: Array, barred: list[int]) -> Array | None:
    """Minimise the 1-norm of ``columns @ d`` over separating ``d``, adding rows as they object."""
    total, width = signed.sum(axis=1), len(signed)
    if np.linalg.norm(total) <= _TIE * np.sqrt(signed.size):
        return None
    identity = np.eye(width)
    norm_rows = np.block([[columns, -identity], [-columns, -identity]])
    bounds = [(None, None)] * width + [(0, 0 if j in barred else None) for j in range(width)]
    active = np.zeros(signed.shape[1], dtype=bool)
    while True:
        margins = np.vstack([total / np.linalg.norm(total), signed[:, active].T])
        solution = optimize.linprog(
            np.repeat([0.0, 1.0], width),
            A_ub=np.vstack([np.pad(-margins, ((0, 0), (0, width))), norm_rows]),
            b_ub=-np.eye(1, len(margins) + 2 * width)[0],
            bounds=bounds,
        )
        if not solution.success:
            return None
        direction = solution.x[:width]
        margin = direction @ signed / np.linalg.norm(direction)
        objecting = np.flatnonzero((margin < -_TIE) & ~active)
        if not objecting.size:
            return direction if margin.min() > -100 * _TIE else None
        active[objecting[np.argsort(margin[objecting])[: 50 + 4 * width]]] = True
