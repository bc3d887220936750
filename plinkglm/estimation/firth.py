"""Firth's (1993) bias reduction for a binary regression with a known link.

With ``f`` the link's density and ``h`` the leverages under the expected information, the score
is adjusted by ``sum(h * f'/f * x) / 2`` (Kosmidis and Firth 2009). That removes the bias of order
``1/n`` under any link, which Jeffreys' prior does only under the logit, where the two agree.

For given ``h`` the adjusted score is the gradient of ``loglike + sum(h * log f) / 2``, whose
maximum is finite even if the data are separated. So climbs alternate with updates of ``h``.
"""

import numpy as np

from plinkglm.arrays import Array
from plinkglm.estimation.newton import Optimum, maximize
from plinkglm.likelihoods.binary import BinaryLikelihood
from plinkglm.likelihoods.protocol import Derivatives

#: Stop when a round moves the estimate by less than this many standard errors.
_SETTLED = 1e-7
MAX_ROUNDS = 500


class _Adjusted:
    """The log likelihood plus ``sum(h * log f) / 2``, at the leverages of the last `update`."""

    def __init__(self, likelihood: BinaryLikelihood, alpha: float) -> None:
        self.likelihood, self.alpha, self.rows = likelihood, alpha, likelihood.distinct_rows
        regression, origin = likelihood.regression, likelihood.start()[None]
        self.family, self.base = regression.family, regression.linear(origin, self.rows)[0]
        self.design = regression.anchor(origin).s[0] * regression.whitening.apply(self.rows.exog)
        self.leverage = np.zeros(len(self.rows))

    @np.errstate(all="ignore")
    def update(self, theta: Array) -> Array:
        """Take the leverages at ``theta``, and return the expected information there."""
        outcomes = self.likelihood.regression.outcomes(theta[None], self.rows)
        log_density = self.family.logpdf(self.base + theta @ self.design, self.alpha)
        weights = np.exp(2 * log_density - outcomes.log_event[0] - outcomes.log_nonevent[0])
        weights = np.where(np.isfinite(weights), weights, 0.0) * self.rows.weighted_trials
        information = (self.design * weights) @ self.design.T
        inverse = np.linalg.pinv(information, hermitian=True)
        self.leverage = weights * np.einsum("ij,ij->j", inverse @ self.design, self.design)
        return information

    def _halved(self, terms: Array) -> Array:
        return np.where(self.leverage > 0, terms, 0.0) * self.leverage / 2

    @np.errstate(all="ignore")
    def _penalty(self, thetas: Array) -> Array:
        log_density = self.family.logpdf(self.base + thetas @ self.design, self.alpha)
        return np.fmax(self._halved(log_density).sum(axis=1), -np.inf)

    def loglike(self, thetas: Array) -> Array:
        return self.likelihood.loglike(thetas) + self._penalty(thetas)

    @np.errstate(all="ignore")
    def derivatives(self, theta: Array) -> Derivatives:
        value, score, hessian = self.likelihood.derivatives(theta)
        eta = self.base + theta @ self.design
        # The curvature only steers the steps, so a difference will do.
        step = 1e-6 * (1 + np.abs(eta))
        slope, ahead = (self.family.logpdf_slope(at, self.alpha) for at in (eta, eta + step))
        hessian = hessian + (self.design * self._halved((ahead - slope) / step)) @ self.design.T
        value = value + self._penalty(theta[None])[0] if np.isfinite(hessian).all() else -np.inf
        return Derivatives(value, score + self.design @ self._halved(slope), hessian)


def reduce_bias(
    likelihood: BinaryLikelihood, alpha: float, start: Array, max_rounds: int = MAX_ROUNDS
) -> Optimum:
    """Solve the adjusted score equations.

    The result holds the plain log likelihood and, as its Hessian, minus the expected information.
    """
    adjusted, theta = _Adjusted(likelihood, alpha), start
    information, step = adjusted.update(theta), np.zeros_like(theta)
    rounds, settled, damping = 0, False, 1.0
    while rounds < max_rounds and not settled:
        rounds += 1
        climb = maximize(adjusted, theta, max_iterations=2)
        if not np.isfinite(climb.value):
            break
        previous, step = step, climb.theta - theta
        settled = bool(step @ information @ step < _SETTLED**2)
        # The leverages can swing to and fro between a few extreme rows.
        swings = step @ information @ previous < -0.5 * previous @ information @ previous
        damping = damping / 2 if swings else min(1.25 * damping, 1.0)
        theta = theta + damping * step
        information = adjusted.update(theta)
    value, score = (part[0] for part in likelihood.gradient(theta[None]))
    return Optimum(theta, float(value), score, -information, settled, rounds)
