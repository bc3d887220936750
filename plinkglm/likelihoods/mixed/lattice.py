"""The trapezoid rule on a ball, with an estimate of its error from the same nodes.

With spacing ``h`` the rule's relative error is the integrand's Fourier transform at frequency
``2 pi / h``. The nodes reveal the transform at half that frequency: it is the *gap* between the
rule and its sub-rules on every other node. For a smooth integrand the transform falls at least
geometrically, so the error is at most about the square of the gap. A link that bends within one
step of the grid slows that fall, down to a constant factor for a kink.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import stats

from plinkglm.arrays import Array
from plinkglm.distributions.baselines import Baseline

#: The error as a share of the gap, where the grid does not resolve the link at all.
_UNRESOLVED = 0.3
#: A cautious distance from the real line to a baseline's nearest singularity, where it is not 1.
_STRIPS = {"logistic": 2.0, "normal": 1.5, "laplace": 0.0}


class Lattice(NamedTuple):
    """The points of a rectangular lattice that lie in a ball."""

    #: The step along each axis.
    spacing: Array
    #: A row of ones and then the points, ``(1 + q, nodes)``.
    grid: Array
    #: Functions of the nodes, as columns: one, two outer shells, and the waves that `errors` uses.
    probes: Array

    def __len__(self) -> int:
        return self.grid.shape[1]

    def errors(self, sums: Array, ratio: Array, bold: bool = False) -> tuple[Array, Array]:
        """Return the relative errors from the spacing and from the radius.

        The first axis of ``sums`` holds an integrand's values summed against each of the `probes`.
        ``ratio`` comes from `decay`. Where the link is resolved, the error is taken as the square
        of the gap or, if ``bold``, as twice its cube. For a normal density it is the fourth power.
        """
        q = len(self.grid) - 1
        shares = sums[1:] / sums[0]
        outer, inner = shares[:2]
        # A kink or a narrow peak in an unlucky place has no gap, but shows at a lower frequency.
        lower = (shares[2 : 2 + q] ** 2 + shares[2 + q : 2 + 2 * q] ** 2).max(axis=0)
        gap = np.maximum(np.abs(shares[2 + 2 * q :]).max(axis=0), np.sqrt(lower))
        # Continue the two outer shells as a geometric series.
        beyond = outer**2 / np.maximum(inner - outer, 0.05 * outer + 1e-30)
        return gap * np.maximum(2 * gap**2 if bold else gap, ratio), beyond


@lru_cache(maxsize=64)
def lattice(spacings: tuple[float, ...], radius: float) -> Lattice:
    """Return the lattice with one spacing for each dimension."""
    spacing, q = np.array(spacings)[:, None], len(spacings)
    reach = (radius / spacing).astype(int)
    steps = np.indices(2 * reach[:, 0] + 1).reshape(q, -1) - reach
    distance = np.linalg.norm(spacing * steps, axis=0)
    steps, distance = steps[:, distance <= radius], distance[distance <= radius]
    shell = max(spacings) * max(1, int(0.5 / max(spacings)))
    depth = (distance.max() - distance + 1e-9) // shell
    parities = np.indices((2,) * q).reshape(q, -1).T[1:]
    ones, angles = np.ones(len(depth)), 0.88 * np.pi * steps
    waves = np.cos(angles), np.sin(angles), 1 - 2 * (parities @ steps % 2)
    probes = np.vstack([ones, depth == 0, depth == 1, *waves])
    return Lattice(
        spacing[:, 0], np.vstack([ones, spacing * steps]), np.ascontiguousarray(probes.T)
    )


def strip(baseline: Baseline, alpha: Array) -> Array:
    """Return how far from the real line a link is analytic; less where alpha makes it steep."""
    return _STRIPS.get(baseline.name, 1.0) / (1 + np.log(np.maximum(alpha, 1.0)) / 3)


def decay(baseline: Baseline, alpha: Array, step: Array) -> Array:
    """Return the least ratio of error to gap, if one step of the grid moves ``z`` by ``step``."""
    return np.fmin(np.exp(-np.pi * strip(baseline, alpha) / step), _UNRESOLVED)


def normal_spacing(tolerance: float) -> float:
    """Return the spacing at which `Lattice.errors` just passes a standard normal density."""
    return float(0.88 * np.pi / np.sqrt(-np.log(min(tolerance, 0.003))))


@lru_cache(maxsize=64)
def normal_radius(q: int, tolerance: float) -> float:
    """Return the radius outside which a standard normal vector has that probability."""
    return float(stats.chi.isf(min(tolerance, 1e-3), q))
