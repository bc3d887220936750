"""Differentiate a formula's term, which can be any code, in one of its variables.

Each row gets its own step. It starts at a thousandth of the variable's spread and shrinks until
the differences agree, as they must near the pole of ``log(x)``. At the edge of a domain, or beside
a jump, the smooth side is used alone. At a kink the two sides are averaged.
"""

from collections.abc import Callable

import numpy as np

from plinkglm.arrays import Array, Index

#: Secants that agree this well leave about its square as the error of their extrapolation.
_AGREEMENT = 1e-5
_SHRINKAGE, _MOST_STEPS = 16.0, 18
_EPS = np.finfo(float).eps


@np.errstate(all="ignore")
def differentiate(term: Callable[[Index, Array], Array], x: Array, spread: float) -> Array:
    """Return the derivatives of a term's columns, ``(n, c)``. They are NaN where there is none.

    ``term(rows, values)`` evaluates some of the rows with the variable at other values.

    >>> x = np.array([1e-9, 2.0])
    >>> (differentiate(lambda rows, x: np.log(x)[:, None], x, 1.0)[:, 0] * x).round(8)
    array([1., 1.])
    """
    center = term(slice(None), x)
    slopes, pending = np.full(center.shape, np.nan), np.ones(center.shape, dtype=bool)
    # A power of two is added without rounding.
    step, least = 2.0 ** np.round(np.log2(spread / 1000)), 16 * np.spacing(np.abs(x))
    rows: Index = slice(None)
    for attempt in range(_MOST_STEPS):
        h, here = np.maximum(step, least[rows]), x[rows]
        around = [term(rows, here + times * h) for times in (-2, -1, 1, 2)]
        estimate, settled, steepness = _estimate(center[rows], around, here[:, None], h[:, None])
        if not attempt:
            at_first = steepness
        # Secants never agree in ratio at a flat point, such as that of x**3, but they do not grow.
        usable = settled | (steepness <= 1.01 * at_first[rows])
        slopes[rows] = np.where(pending[rows], np.where(usable, estimate, np.nan), slopes[rows])
        pending[rows] &= ~settled & (h == step)[:, None]
        if not pending.any():
            break
        rows, step = np.flatnonzero(pending.any(axis=1)), step / _SHRINKAGE
    return slopes


def _estimate(center: Array, around: list[Array], x: Array, h: Array) -> tuple[Array, Array, Array]:
    """Return the slope from five points ``h`` apart, whether it is sure, and a secant's size."""
    far_left, left, right, far_right = around

    def error(slope: Array, value: Array) -> Array:
        return _AGREEMENT * np.abs(slope) + 8 * _EPS * (np.abs(value) + np.abs(x * slope)) / h

    near, far = (right - left) / (2 * h), (far_right - far_left) / (4 * h)
    estimate, steepness, allowed = near + (near - far) / 3, np.abs(near), error(near, left)
    # Across a pole such as that of x**-2 the secants agree too, but the centre stands out.
    bend, far_bend = np.abs(right + left - 2 * center), np.abs(far_right + far_left - 2 * center)
    settled = (np.abs(near - far) <= allowed) & (bend <= 0.6 * far_bend + h * allowed)
    settled &= np.isfinite(estimate)
    if settled.all():
        return estimate, settled, steepness
    for side, inner, outer in ((-h, left, far_left), (h, right, far_right)):
        near, far = (inner - center) / side, (outer - center) / (2 * side)
        smooth = (np.abs(near - far) <= error(near, inner)) & np.isfinite(near) & ~settled
        alone = ~np.isfinite(estimate)
        estimate = np.where(smooth | alone, 2 * near - far, estimate)
        steepness = np.where(alone, np.abs(near), steepness)
        settled |= smooth
    return estimate, settled, steepness
