"""The error of Stirling's formula, which is all that sets the gamma's dispersion apart.

    delta(x) = log Gamma(x) - (x - 1/2) log x + x - log(2 pi) / 2

Taken from ``gammaln``, ``digamma`` and ``polygamma`` it cancels to nothing at large shapes, and
the last of these costs more than the rest of a fit. Here the recurrence of the gamma function
moves the argument up to where the asymptotic series holds to 1e-13, or in single precision 1e-6.
"""

import math

import numpy as np

from plinkglm.arrays import Array

#: By the bytes in a number: from where the series holds, and with how many terms.
_REACH = {8: (6, 7), 4: (3, 3)}
#: ``delta(x)`` is the sum of these over ``x``, ``x**3``, ``x**5``, ...
_SERIES = np.array([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156])
_POWERS = np.arange(1.0, 2 * len(_SERIES), 2)
#: Python's own floats leave an array in its precision.
_BY_ORDER = (_SERIES * [_POWERS**0, -_POWERS, _POWERS * (_POWERS + 1)]).tolist()
#: By the number of steps ``n``: the polynomial ``(1 - u) (1 - 2 u) ... (1 - (n - 1) u)``.
_PRODUCTS = [np.atleast_1d(np.poly(np.arange(1.0, steps))).tolist() for steps in range(7)]


def stirling_error(x: Array, order: int = 0) -> list[Array]:
    """Return ``delta(x)``, ``x delta'(x)`` and ``x**2 delta''(x)``, up to that order."""
    large, terms = _REACH[x.itemsize]
    steps = large - math.floor(np.fmin.reduce(x, axis=None, initial=large))
    inverse = 1 / (x + steps if steps else x)
    square = inverse * inverse
    out = [_polynomial(series[:terms], square) for series in _BY_ORDER[: order + 1]]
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


def _polynomial(coefficients: list[float], x: Array) -> Array:
    """Evaluate by Horner's rule, in place. The constant comes first."""
    total = coefficients[-1] * x
    for coefficient in coefficients[-2:0:-1]:
        total += coefficient
        total *= x
    total += coefficients[0]
    return total
