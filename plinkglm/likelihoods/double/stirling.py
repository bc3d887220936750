"""The error of Stirling's formula, which is all that sets the gamma's dispersion apart.

    delta(x) = log Gamma(x) - (x - 1/2) log x + x - log(2 pi) / 2

Taken from ``gammaln``, ``digamma`` and ``polygamma`` it cancels to nothing at large shapes, and
the last of these costs more than the rest of a fit. Here the recurrence of the gamma function
moves the argument up to where the asymptotic series holds to 1e-13.
"""

import math

import numpy as np

from plinkglm.arrays import Array

_LARGE = 6
#: ``delta(x)`` is the sum of these over ``x``, ``x**3``, ``x**5``, ...
_SERIES = np.array([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156])
_POWERS = np.arange(1.0, 2 * len(_SERIES), 2)
_BY_ORDER = (_SERIES, -_POWERS * _SERIES, _POWERS * (_POWERS + 1) * _SERIES)


def stirling_error(x: Array, order: int = 0) -> list[Array]:
    """Return ``delta(x)``, ``x delta'(x)`` and ``x**2 delta''(x)``, up to that order."""
    steps = _LARGE - math.floor(np.fmin.reduce(x, axis=None, initial=_LARGE))
    inverse = 1 / (x + steps)
    square = inverse * inverse
    out = [_odd_polynomial(series, inverse, square) for series in _BY_ORDER[: order + 1]]
    if not steps:
        return out

    share = x * inverse
    growth = np.log1p(steps / x)
    product = np.ones_like(x)
    if order >= 1:
        out[1] -= 0.5
        out[1] *= share
        out[1] += x * growth - 0.5
    if order == 2:
        out[2] = (out[2] + 0.5) * share * share + (0.5 - steps * share)
    for step in range(1, steps):
        shifted = x + step
        product *= shifted
        product *= inverse
        if order >= 1:
            ratio = np.divide(x, shifted, out=shifted)
            out[1] -= ratio
        if order == 2:
            out[2] += ratio * ratio
    growth *= x + 0.5
    growth -= np.log(product, out=product)
    growth -= steps
    out[0] += growth
    return out


def _odd_polynomial(coefficients: Array, x: Array, square: Array) -> Array:
    total = coefficients[-1] * square
    for coefficient in coefficients[-2:0:-1]:
        total += coefficient
        total *= square
    total += coefficients[0]
    total *= x
    return total
