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
    slopes = np.full(center.shape, np.nan)
    # A power of two is added without rounding.
    step, least = 2.0 ** np.round(np.log2(spread / 1000)), 16 * np.spacing(np.abs(x))
    rows: Index = slice(None)
    for attempt in range(_MOST_STEPS):
        h, here = np.maximum(step, least[rows]), x[rows]
        around = [term(rows, here + times * h) for times in (-2, -1, 1, 2)]
        estimate, settled = _estimate(center[rows], around, here[:, None], h[:, None])
        if not attempt:
            coarse = estimate
        slopes[rows] = np.where(np.isnan(slopes[rows]) & settled, estimate, slopes[rows])
        if not np.isnan(slopes).any():
            return slopes
        if attempt == _MOST_STEPS - 1:
            # Secants never agree in ratio around a flat point, such as that of x**3.
            flat = np.isnan(slopes[rows]) & (np.abs(estimate) < 1e-3 * np.abs(coarse[rows]))
            slopes[rows] = np.where(flat, 0.0, slopes[rows])
        rows, step = np.flatnonzero(np.isnan(slopes).any(axis=1)), step / _SHRINKAGE
    return slopes


def _estimate(center: Array, around: list[Array], x: Array, h: Array) -> tuple[Array, Array]:
    """Return the slope from five points ``h`` apart, and whether they bear it out."""
    far_left, left, right, far_right = around

    def agree(first: Array, second: Array) -> Array:
        rounding = 4 * _EPS * (np.abs(center) + np.abs(x * first)) / h
        return np.abs(first - second) <= _AGREEMENT * np.abs(first) + rounding

    near, far = (right - left) / (2 * h), (far_right - far_left) / (4 * h)
    estimate, settled = near + (near - far) / 3, agree(near, far) & np.isfinite(near)
    if settled.all():
        return estimate, settled
    for side, inner, outer in ((-h, left, far_left), (h, right, far_right)):
        near, far = (inner - center) / side, (outer - center) / (2 * side)
        smooth = agree(near, far) & np.isfinite(near) & ~settled
        estimate = np.where(smooth | ~np.isfinite(estimate), 2 * near - far, estimate)
        settled |= smooth
    return estimate, settled
