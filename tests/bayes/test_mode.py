import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from plinkglm.bayes.mode import posterior_mode
from plinkglm.bayes.priors import Priors
from tests.bayes.problems import beetles, four_events, logistic_data, problem


def best_by_evolution(likelihood, prior, reach=8.0):
    """Return the highest log posterior that SciPy's differential evolution finds."""

    def cost(thetas):
        return np.minimum(-likelihood.loglike(thetas.T) - prior.value(thetas.T), 1e10)

    bounds = [(-reach, reach)] * (likelihood.regression.size - 1) + [(-2, 2)]
    options = {"vectorized": True, "updating": "deferred", "polish": False, "tol": 1e-7}
    return -optimize.differential_evolution(
        cost, bounds, strategy="rand1bin", seed=0, **options
    ).fun


CASES = {
    "default": beetles,
    "thesis": lambda: beetles("PN", "huayanay2023"),
    "redundant": lambda: beetles(design=lambda dose: np.column_stack([dose, 2 * dose])),
    "separated": lambda: problem([0, 0, 0, 0, 1, 1], [0, 1, 0, 1, 1, 1]),
    "cauchit": lambda: problem(*four_events(1, 1.0), "PC"),
    "lasso": lambda: problem(
        *logistic_data(100, [1.5, 0.0, 0.1]), priors=Priors(standardized=stats.laplace(0, 0.2))
    ),
    "kinked": lambda: problem(
        *logistic_data(100, [1.0]), priors=Priors(log_alpha=Priors.penalized_complexity())
    ),
    "slab": lambda: beetles(priors=Priors(coef={"x1": stats.cauchy(0, 0.001)})),
    "walled": lambda: beetles(priors=Priors(coef={"x1": stats.uniform(-3, 8)})),
}


@pytest.mark.parametrize("case", CASES)
def test_no_point_is_higher_than_the_mode(case):
    likelihood, prior = CASES[case]()
    mode = posterior_mode(likelihood, prior)
    assert mode.converged
    height = likelihood.loglike(mode.theta[None]) + prior.value(mode.theta[None])
    assert_allclose(mode.value, height)
    # A kink is smoothed over a ten-thousandth of the prior's spread.
    assert mode.value > best_by_evolution(likelihood, prior) - 1e-3


def test_mode_can_sit_on_the_edges_of_its_priors():
    priors = Priors(coef={"x1": stats.uniform(0, 4)}, log_alpha=stats.uniform(-1, 1))
    likelihood, prior = beetles(priors=priors)
    mode = posterior_mode(likelihood, prior)
    assert_allclose(likelihood.regression.to_params(mode.theta[None])[0, 1:], [4, 0], atol=1e-8)


def test_a_normal_prior_on_a_logit_is_ridge_regression():
    x, y = logistic_data(80, [1.0, -2.0])
    likelihood, prior = problem(x, y, priors=Priors(coef=stats.norm(0, 0.5)), alpha=1.0)
    mode = posterior_mode(likelihood, prior)
    beta, exog = likelihood.regression.to_params(mode.theta[None])[0], likelihood.rows.exog
    fitted = stats.logistic.cdf(exog @ beta)
    assert_allclose(exog.T @ (y - fitted), beta / 0.25, atol=1e-6)
    information = (exog.T * fitted * (1 - fitted)) @ exog + np.eye(3) / 0.25
    jacobian = likelihood.regression.jacobian(mode.theta[None])[0]
    assert_allclose(-mode.hessian, jacobian.T @ information @ jacobian, atol=1e-8)
