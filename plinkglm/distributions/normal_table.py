"""``-log Phi(z)`` from a table, several times as fast as SciPy's scalar loop and as accurate.

Probit links spend most of their time in this one function. Its logarithm is close to a parabola
on the right and to a logarithm on the left, so cubic pieces of width 1/256 match it to 1e-13,
and straight ones to the 1e-6 that single precision needs.
"""

from functools import cache

import numpy as np
from scipy import special

from plinkglm.arrays import Array

_REACH, _PIECES_PER_UNIT = 32, 256
#: Below this size the fixed cost of a dozen array operations outweighs the gain.
_WORTHWHILE = 768


@cache
def _coefficients(dtype: np.dtype) -> Array:
    """Return each piece's polynomial in its own coordinate from 0 to 1, highest power first."""
    nodes = (1 + np.polynomial.chebyshev.chebpts1(2 if dtype == np.float32 else 4)) / 2
    z = (np.arange(2 * _REACH * _PIECES_PER_UNIT) + nodes[:, None]) / _PIECES_PER_UNIT - _REACH
    values = np.log(-special.log_ndtr(z))
    coefficients = np.linalg.inv(np.vander(nodes)) @ (values - values[0])
    coefficients[-1] += values[0]
    return coefficients.astype(dtype)


def minus_log_ndtr(z: Array) -> Array:
    """Return minus the log of the standard normal cdf."""
    if z.size < _WORTHWHILE:
        return -special.log_ndtr(z)
    position = z * _PIECES_PER_UNIT
    out = np.floor(position)
    position -= out
    piece = out.astype(np.intp)
    piece += _REACH * _PIECES_PER_UNIT
    leading, *others = _coefficients(z.dtype)
    leading.take(piece, mode="clip", out=out)
    term = np.empty_like(out)
    for coefficient in others:
        out *= position
        out += coefficient.take(piece, mode="clip", out=term)
    np.exp(out, out=out)
    if not (z.min() > -_REACH and z.max() < _REACH):
        beyond = ~(np.abs(z) < _REACH)
        out[beyond] = -special.log_ndtr(z[beyond])
    return out
