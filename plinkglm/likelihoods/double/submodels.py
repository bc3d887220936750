"""Each submodel seen as a weighted least squares: its hat matrix, residuals and influence.

The mean and the dispersion are orthogonal, so near the maximum each is a GLM of its own: the mean
with weights that depend on the dispersion, and the dispersion with the unit deviances as response.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from plinkglm.arrays import Array
from plinkglm.likelihoods.double.likelihood import DoubleLikelihood
from plinkglm.likelihoods.patterns import pattern_keys

#: More copies than this of a row with its own parameter are left for the optimiser to discover.
_MOST_COPIES = 100


class Projection(NamedTuple):
    """The QR factors of a design whose rows are scaled by the roots of their weights."""

    q: Array
    r: Array

    @classmethod
    def of(cls, features: Array, weights: Array) -> "Projection":
        scaled = (features * np.sqrt(weights)).T
        return cls(*linalg.qr(scaled, mode="economic", overwrite_a=True, check_finite=False))

    @property
    def leverage(self) -> Array:
        """The diagonal of the hat matrix."""
        return np.einsum("ij,ij->i", self.q, self.q)

    def squared_hat_form(self, vectors: Array) -> Array:
        """Return ``vectors @ (H * H) @ vectors.T`` without forming the hat matrix ``H``."""
        moments = np.array([((self.q.T * vector) @ self.q).ravel() for vector in vectors])
        return moments @ moments.T


class CaseMeasures(NamedTuple):
    """One submodel's diagnostics. With frequency weights they describe one copy of each row."""

    leverage: Array
    resid_pearson: Array
    resid_deviance: Array

    @property
    def _remainder(self) -> Array:
        """One less the leverage; NaN for a row that has a parameter to itself."""
        return np.where(self.leverage < 1 - 1e-10, 1 - self.leverage, np.nan)

    @property
    def resid_studentized(self) -> Array:
        """The deviance residual over ``sqrt(1 - leverage)``."""
        return self.resid_deviance / np.sqrt(self._remainder)

    @property
    def displacement(self) -> Array:
        """Twice the fall in the log likelihood if these coefficients are fitted without the row."""
        return self.leverage * (self.resid_pearson / self._remainder) ** 2


def lone_rows(likelihood: DoubleLikelihood) -> list[Array]:
    """Mark, for each submodel, the rows that share a parameter with none but their own copies."""
    share, masks = likelihood.weights / likelihood.weights.sum(), []
    parts = zip((likelihood.x, likelihood.z), likelihood.regression.submodels, strict=True)
    for features, submodel in parts:
        # Whitened columns are orthonormal, so a squared length is a leverage.
        leverage = np.einsum("ij,ij->j", features, features) * share / submodel.unit**2
        suspects = np.flatnonzero(leverage > 1 / _MOST_COPIES)
        rows = likelihood.rows.take(suspects)
        keys = pattern_keys(replace(rows, exog=np.column_stack([rows.exog, rows.response])))
        copy_of = np.unique(keys, return_inverse=True)[1]
        leverage[suspects] = np.bincount(copy_of, leverage[suspects])[copy_of]
        masks.append(leverage > 1 - 1e-7)
    return masks


@np.errstate(all="ignore")
def case_measures(likelihood: DoubleLikelihood, theta: Array) -> tuple[CaseMeasures, CaseMeasures]:
    """Return the diagnostics of the mean submodel and of the dispersion submodel."""
    family, rows, weights = likelihood.regression.family, likelihood.rows, likelihood.weights
    terms, outcomes = likelihood.terms(theta, 2), likelihood.regression.outcomes(theta[None], rows)
    of_mean = Projection.of(likelihood.x, weights * terms.mean_information)
    of_dispersion = Projection.of(likelihood.z, weights * terms.dispersion_information)

    error, misfit = rows.response - outcomes.mean[0], outcomes.deviance()[0] / 2
    pearson = error / np.sqrt(outcomes.variance[0])
    mean = CaseMeasures(of_mean.leverage / weights, pearson, np.sign(error) * np.sqrt(2 * misfit))

    precision = outcomes.precision[0]
    fitted, expected = family.normalizer(np.log(precision), precision, 1)
    best = family.best_precision(misfit / precision)
    saturated = family.normalizer(np.log(best), best)[0] - best * misfit / precision
    deviance = np.where(misfit > 0, 2 * np.maximum(saturated - (fitted - misfit), 0.0), np.inf)
    pearson = (misfit - expected) / np.sqrt(family.information(precision))
    signed_root = np.sign(pearson) * np.sqrt(deviance)
    return mean, CaseMeasures(of_dispersion.leverage / weights, pearson, signed_root)
