"""A log prior on the working coordinates, as a sum of terms.

A `Term` needs only a batch value and gradient. `Marginals` are the terms that give independent
distributions to some quantities: coordinates themselves, `Rotated` ones or `Raw` coefficients.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from plinkglm.arrays import Array
from plinkglm.bayes.densities import Density
from plinkglm.bayes.stretches import Stretch
from plinkglm.likelihoods.protocol import Derivatives, Regression

_STEP = 1e-5


class Term(ABC):
    """One summand of a log prior, up to a constant. It is ``-inf`` outside its support."""

    @property
    def bounds(self) -> Mapping[int, tuple[float, float]]:
        """The range of each coordinate that this term confines, by position."""
        return {}

    @property
    def stretches(self) -> Mapping[int, Stretch]:
        """The sampler's map onto some coordinates, where this term knows of a better one."""
        return {}

    @abstractmethod
    def gradient(self, thetas: Array) -> tuple[Array, Array]:
        """Return the values ``(m,)`` and their gradients in all coordinates, ``(m, k)``."""

    def value(self, thetas: Array) -> Array:
        """Return the values alone."""
        return self.gradient(thetas)[0]

    def derivatives(self, theta: Array) -> Derivatives:
        """Return one value, gradient and Hessian. By default the gradient is differenced."""
        steps = _STEP * np.maximum(np.abs(theta), 1.0)
        for position, (lower, upper) in self.bounds.items():
            below, above = theta[position] - lower, upper - theta[position]
            size = min(steps[position], 1e-3 * min(below, above)) or steps[position]
            steps[position] = size if below < above else -size
        values, gradients = self.gradient(np.vstack([theta, theta + np.diag(steps)]))
        hessian = (gradients[1:] - gradients[0]) / steps[:, None]
        return Derivatives(float(values[0]), gradients[0], (hessian + hessian.T) / 2)


class Marginals(Term):
    """One density for each of the coordinates at ``positions``."""

    def __init__(self, positions: Array, density: Density) -> None:
        self.positions, self.density = positions, density

    @property
    def bounds(self) -> Mapping[int, tuple[float, float]]:
        support = self.density.support
        return dict.fromkeys(self.positions.tolist(), support) if np.isfinite(support).any() else {}

    def value(self, thetas: Array) -> Array:
        return self.density.logpdf(thetas[:, self.positions]).sum(axis=1)

    def gradient(self, thetas: Array) -> tuple[Array, Array]:
        gradients = np.zeros(thetas.shape)
        values, gradients[:, self.positions], _ = self.density.derivatives(
            thetas[:, self.positions]
        )
        return values.sum(axis=1), gradients

    def derivatives(self, theta: Array) -> Derivatives:
        both = np.zeros((2, len(theta)))
        values, *both[:, self.positions] = self.density.derivatives(theta[self.positions])
        return Derivatives(float(values.sum()), both[0], np.diag(both[1]))


class Derived(Marginals):
    """One density for some functions of ``theta``, which stand in for those at ``positions``.

    `bounds` then refers to these quantities. Each is affine in its own block of coordinates.
    """

    #: Whether they replace those coordinates for the sampler even if they have no bounds.
    is_chart = False

    @abstractmethod
    def quantities(self, thetas: Array) -> Array:
        """Return the quantities, ``(m, r)``."""

    @abstractmethod
    def jacobian(self, thetas: Array) -> Array:
        """Return their derivatives, ``(m, r, k)``."""

    def curvature(self, theta: Array, weights: Array) -> Array:
        """Return the Hessian of their weighted sum."""
        return np.zeros((len(theta), len(theta)))

    def value(self, thetas: Array) -> Array:
        return self.density.logpdf(self.quantities(thetas)).sum(axis=1)

    def gradient(self, thetas: Array) -> tuple[Array, Array]:
        values, slopes, _ = self.density.derivatives(self.quantities(thetas))
        return values.sum(axis=1), (slopes[:, None] @ self.jacobian(thetas))[:, 0]

    def derivatives(self, theta: Array) -> Derivatives:
        values, slopes, bends = self.density.derivatives(self.quantities(theta[None])[0])
        jacobian = self.jacobian(theta[None])[0]
        hessian = (jacobian.T * bends) @ jacobian + self.curvature(theta, slopes)
        return Derivatives(float(values.sum()), slopes @ jacobian, hessian)


class Rotated(Derived):
    """One density for each entry of ``matrix @ theta``."""

    def __init__(self, positions: Array, density: Density, matrix: Array) -> None:
        super().__init__(positions, density)
        self.matrix = matrix

    def quantities(self, thetas: Array) -> Array:
        return thetas @ self.matrix.T

    def jacobian(self, thetas: Array) -> Array:
        return np.broadcast_to(self.matrix, (len(thetas), *self.matrix.shape))


class Raw(Derived):
    """One density for some of the parameters that users see. `Units` holds its Jacobian."""

    def __init__(self, positions: Array, density: Density, regression: Regression) -> None:
        super().__init__(positions, density)
        self.regression = regression

    def quantities(self, thetas: Array) -> Array:
        return self.regression.to_params(thetas)[:, self.positions]

    def jacobian(self, thetas: Array) -> Array:
        return self.regression.jacobian(thetas)[:, self.positions]

    def curvature(self, theta: Array, weights: Array) -> Array:
        return self.regression.curvature(theta, np.bincount(self.positions, weights, len(theta)))


class Units(Term):
    """The log Jacobian of ``count`` raw coefficients with respect to their coordinates."""

    def __init__(self, regression: Regression, count: int) -> None:
        self.regression, self.count = regression, count

    def gradient(self, thetas: Array) -> tuple[Array, Array]:
        values, gradients = self.regression.log_unit(thetas)
        return self.count * values, self.count * gradients


@dataclass(frozen=True, eq=False)
class LogPrior:
    """The log prior density of the working coordinates, up to a constant."""

    terms: Sequence[Term]
    #: What has a prior, and which, for a summary.
    description: list[tuple[str, str]]
    #: None if alpha is fixed. An end may be infinite.
    log_alpha_support: tuple[float, float] | None
    #: The user's priors on coefficients that are not normal. Against the data, these can have a
    #: mode of their own.
    rivals: Sequence[Marginals] = ()

    @property
    def resolution(self) -> float:
        """The smallest gain that a climb can be sure of. See `Likelihood`."""
        marginals = (term for term in self.terms if isinstance(term, Marginals))
        return sum(term.density.resolution * len(term.positions) for term in marginals)

    @np.errstate(all="ignore")
    def value(self, thetas: Array) -> Array:
        """Return the log prior of each vector, ``(m,)``."""
        total = np.sum([term.value(thetas) for term in self.terms], axis=0)
        return np.where(np.isfinite(total), total, -np.inf)

    @np.errstate(all="ignore")
    def gradient(self, thetas: Array) -> tuple[Array, Array]:
        """Return the log priors ``(m,)`` and their gradients ``(m, k)``."""
        values, gradients = zip(*(term.gradient(thetas) for term in self.terms), strict=True)
        return np.sum(values, axis=0), np.sum(gradients, axis=0)

    @np.errstate(all="ignore")
    def derivatives(self, theta: Array) -> Derivatives:
        """Return the log prior of one vector with its gradient and Hessian."""
        return reduce(add_derivatives, (term.derivatives(theta) for term in self.terms))


def add_derivatives(first: Derivatives, second: Derivatives) -> Derivatives:
    """Return the derivatives of a sum."""
    return Derivatives(
        first.value + second.value, first.score + second.score, first.hessian + second.hessian
    )
