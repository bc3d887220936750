"""The restricted likelihood of the dispersion submodel (Smyth and Verbyla 1999).

It is ``l - log|X'WX| / 2`` with the mean's coefficients at their maximum given the dispersion's,
where ``W`` holds the mean's working weights. For a Gaussian response with the identity link that
is exactly REML; otherwise it is Cox and Reid's adjusted profile likelihood.
"""

import numpy as np

from plinkglm.arrays import Array
from plinkglm.likelihoods.double.likelihood import DoubleLikelihood
from plinkglm.likelihoods.double.submodels import Projection
from plinkglm.likelihoods.protocol import Derivatives


@np.errstate(all="ignore")
def restricted_derivatives(likelihood: DoubleLikelihood, theta: Array) -> Derivatives:
    """Return the restricted likelihood and its derivatives in the dispersion's coordinates.

    The mean's coordinates in ``theta`` must be at their maximum. The Hessian leaves out how the
    path of these maxima bends, which matters only where ``W`` depends on the mean.
    """
    regression, z = likelihood.regression, likelihood.z
    first, second = (block.span for block in regression.blocks)
    value, score, hessian = likelihood.derivatives(theta)
    if not np.isfinite(value):
        return Derivatives(value, score[second], hessian[second, second])
    path = -np.linalg.lstsq(hessian[first, first], hessian[first, second], rcond=None)[0]
    hessian = hessian[second, second] + hessian[second, first] @ path

    g, h = regression.mean.link, regression.dispersion.link
    eta, lam = likelihood.predictors(theta)
    mean, rate = g.inverse(eta), h.log_slope(lam)
    by_eta = 2 * g.bend(eta) - g.slope(eta, mean) * regression.family.variance_rate(mean)
    log_weight_slopes = (path.T @ likelihood.x) * by_eta - z * rate

    weights = likelihood.weights * likelihood.terms(theta, 2).mean_information
    projection = Projection.of(likelihood.x, weights)
    leverage = projection.leverage
    hessian += projection.squared_hat_form(log_weight_slopes) / 2
    hessian -= (log_weight_slopes * leverage) @ log_weight_slopes.T / 2
    hessian += (z * (leverage * rate * (h.bend(lam) - rate))) @ z.T / 2
    # The determinant is that of the user's design, with the constant that lme4 and nlme use.
    to_params = np.linalg.slogdet(regression.mean.unit * regression.mean.whitening.matrix)[1]
    value += len(path) * np.log(2 * np.pi) / 2 + to_params
    value -= np.log(np.abs(np.diag(projection.r))).sum()
    score = score[second] - log_weight_slopes @ leverage / 2
    return Derivatives(float(value) if np.isfinite(value) else -np.inf, score, hessian)


@np.errstate(all="ignore")
def restricted_information(likelihood: DoubleLikelihood, theta: Array) -> tuple[Array, Array]:
    """Return the expected information of the mean, and the restricted one of the dispersion."""
    terms, z, weights = likelihood.terms(theta, 2), likelihood.z, likelihood.weights
    projection = Projection.of(likelihood.x, weights * terms.mean_information)
    slopes = z * likelihood.regression.dispersion.link.log_slope(likelihood.predictors(theta)[1])
    information = (z * (weights * terms.dispersion_information)) @ z.T
    information -= (slopes * projection.leverage) @ slopes.T
    return projection.r.T @ projection.r, information + projection.squared_hat_form(slopes) / 2
