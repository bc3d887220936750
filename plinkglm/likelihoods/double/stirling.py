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
#: By the number of steps ``n``: the polynomial ``(1 - u) (1 - 2 u) ... (1 - (n - 1) u)``.
_PRODUCTS = [np.poly(np.arange(1.0, steps)) for steps in range(_LARGE + 1)]


def stirling_error(x: Array, order: int = 0) -> list[Array]:
    """Return ``delta(x)``, ``x delta'(x)`` and ``x**2 delta''(x)``, up to that order."""
    steps = _LARGE - math.floor(np.fmin.reduce(x, axis=None, initial=_LARGE))
    inverse = 1 / (x + steps)
    square = inverse * inverse
    out = [_polynomial(series, square) for series in _BY_ORDER[: order + 1]]
    for part in out:
        part *= inverse
    if not steps:
        return out

    growth = np.log1p(steps / x)
    if order >= 1:
        share = x * inverse
        out[1] -= 0.5
        out[1] *= share
        out[1] += x * growth - 0.5
        if order == 2:
            out[2] = (out[2] + 0.5) * share * share + (0.5 - steps * share)
        for step in range(1, steps):
            ratio = x / (x + step)
            out[1] -= ratio
            if order == 2:
                out[2] += ratio * ratio
    growth *= x + 0.5
    growth -= steps
    if steps > 1:
        growth -= np.log(_polynomial(_PRODUCTS[steps], inverse))
    out[0] += growth
    return out


def _polynomial(coefficients: Array, x: Array) -> Array:
    """Evaluate by Horner's rule, in place. The constant comes first."""
    total = coefficients[-1] * x
    for coefficient in coefficients[-2:0:-1]:
        total += coefficient
        total *= x
    total += coefficients[0]
    return total
