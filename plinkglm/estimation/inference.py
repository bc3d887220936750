"""Standard errors and intervals from the shape of a likelihood around its maximum."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from plinkglm.arrays import Array
from plinkglm.estimation.newton import Optimum
from plinkglm.estimation.profile import Profile
from plinkglm.likelihoods.protocol import Expansion


def information_root(hessian: Array, held: list[int]) -> Array:
    """Return a matrix whose outer product is `covariance`, with a column per free coordinate."""
    free = [i for i in range(len(hessian)) if i not in held]
    root = np.zeros((len(hessian), len(free)))
    if free:
        factor, failed = lapack.dpotrf(-hessian.take(free, 0).take(free, 1))
        root[free] = np.nan if failed else lapack.dtrtri(factor)[0]
    return root


def covariance(hessian: Array, held: list[int]) -> Array:
    """Invert the observed information, given the ``held`` coordinates. NaN if it is singular."""
    root = information_root(hessian, held)
    cov = root @ root.T
    cov[held] = cov[:, held] = 0.0
    return cov


def delta_variance(jacobian: Array, cov: Array) -> Array:
    """Return the variance of each of some linear functions, the rows of ``jacobian``."""
    return np.einsum("ij,ij->i", jacobian @ cov, jacobian)


def _deviation(expansion: Expansion, cov: Array) -> Array:
    variance = delta_variance(expansion.jacobian, cov)
    return np.sqrt(np.maximum(variance, 0.0) + expansion.latent_variance)


def delta_interval(expansion: Expansion, cov: Array, z: float) -> tuple[Array, Array, Array]:
    """Return the standard error, and the ends of an interval of ``z`` of them to each side."""
    deviation = _deviation(expansion, cov)
    ends = [expansion.transform(expansion.center + side * deviation) for side in (-z, z)]
    return np.abs(expansion.slope) * deviation, np.minimum(*ends), np.maximum(*ends)


def profile_interval(
    expand: Callable[[Array], Expansion],
    profile: Profile,
    z: float,
    cov_at: Callable[[Optimum], Array],
    design_effect: float,
) -> tuple[Array, Array, Array]:
    """Return a standard error given alpha, and an interval that lets alpha vary.

    The likelihood-ratio region of size ``z**2`` is, at each alpha, close to an ellipsoid around
    the conditional maximum, of the size that the profile's deviance leaves. The interval is the
    quantity's range over these ellipsoids. It needs no curvature in alpha, so it holds at a bound.
    ``cov_at`` gives each ellipsoid's shape, and ``design_effect`` divides the deviance.
    """
    points, top = profile.within(z**2 * design_effect), profile.top
    pieces = [
        delta_interval(
            expand(point.theta),
            cov_at(point),
            np.sqrt(np.clip(z**2 - 2 * (top - point.value) / design_effect, 0.0, z**2)),
        )
        for point in points
    ]
    errors, lower, upper = zip(*pieces, strict=True)
    return errors[0], np.fmin.reduce(lower), np.fmax.reduce(upper)
