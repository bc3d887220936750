"""Laplace's approximation to the likelihood, for comparison with programs that default to it.

Each integrand is replaced by a normal density at its mode. As in lme4 the curvature is the
expected information, which is continuous for every link. The approximation has no error control,
and its derivatives are central differences.
"""

import numpy as np

from plinkglm.arrays import Array
from plinkglm.distributions import power
from plinkglm.likelihoods.mixed.integrands import Integrands
from plinkglm.likelihoods.mixed.likelihood import MixedLikelihood
from plinkglm.likelihoods.mixed.modes import find_modes, inverse_root
from plinkglm.likelihoods.protocol import Derivatives

_STEP = 2e-4


def _peaks(integrands: Integrands) -> tuple[Array, Array, Array]:
    """Return each integrand's mode, the root of its normal's covariance, and its log integral."""
    modes, _ = find_modes(integrands, 1e-7)
    z, alpha = integrands.argument(modes), integrands.alpha[integrands.layout.owner]
    below, above = (
        formula(integrands.baseline, z, alpha, order=1)
        for formula in (power.log_cdf_terms, power.log_sf_terms)
    )
    scale = inverse_root(integrands.information(np.nan_to_num(-below.z * above.z)))
    first, second = integrands.layout.sides
    height = integrands.adder @ np.r_[below.value[first], above.value[second]]
    width = np.log(np.einsum("pqq->pq", scale)) - modes**2 / 2
    return modes, scale, height + width.sum(axis=1)


class LaplaceLikelihood(MixedLikelihood):
    """A `MixedLikelihood` whose integrals, and moments of the effects, are Laplace's."""

    def _by_kind(self, thetas: Array) -> Array:
        return _peaks(self.integrands(thetas))[2].reshape(len(thetas), -1)

    def _on_shared_lattice(self, thetas: Array) -> Array:
        return np.full((len(thetas), len(self.groups)), np.nan)

    def _standard_moments(self, integrands: Integrands) -> tuple[Array, Array]:
        modes, scale, _ = _peaks(integrands)
        return modes, scale @ scale.mT

    def error(self, theta: Array) -> float:
        """Measure the error against quadrature."""
        exact = MixedLikelihood(self.regression, self.rows, self.tolerance)
        return float(abs(self.loglike(theta[None]) - exact.loglike(theta[None]))[0])

    def _scores_by_kind(self, thetas: Array) -> tuple[Array, Array]:
        steps = _STEP * np.eye(thetas.shape[1])
        slopes = [self._by_kind(thetas + step) - self._by_kind(thetas - step) for step in steps]
        return self._by_kind(thetas), np.stack(slopes, axis=2) / (2 * _STEP)

    @np.errstate(all="ignore")
    def derivatives(self, theta: Array) -> Derivatives:
        first, second = np.triu_indices(len(theta), 1)
        axes = _STEP * np.eye(len(theta))
        steps = np.vstack([axes, axes[first] + axes[second]])
        values = self.loglike(np.vstack([theta, theta + steps, theta - steps]))
        ahead, behind = np.split(values[1:] - values[0], 2)
        diagonal, pairs = np.split((ahead + behind) / _STEP**2, [len(theta)])
        hessian = np.diag(diagonal)
        hessian[first, second] = (pairs - diagonal[first] - diagonal[second]) / 2
        hessian[second, first] = hessian[first, second]
        value = float(values[0]) if np.isfinite(values).all() else -np.inf
        return Derivatives(value, (ahead - behind)[: len(theta)] / (2 * _STEP), hessian)
