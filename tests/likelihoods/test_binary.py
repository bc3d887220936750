import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from plinkglm.arrays import Rows
from plinkglm.distributions.baselines import Logistic
from plinkglm.distributions.power import PowerFamily
from plinkglm.likelihoods.binary import BinaryLikelihood
from plinkglm.links import IDENTIFIABLE_LINKS, get_link

LINKS = [*IDENTIFIABLE_LINKS, "PG", "RPG", "SPL", "SRPL"]


def make_rows(constant=True):
    rng = np.random.default_rng(0)
    exog = rng.normal(1, 2, (40, 3))
    if constant:
        exog[:, 0] = 1
    trials = rng.integers(1, 5, 40).astype(float)
    return Rows(
        exog=exog,
        endog=rng.binomial(trials.astype(int), 0.3).astype(float),
        trials=trials,
        offset=rng.normal(0.2, 0.2, 40),
        freq_weights=rng.integers(1, 4, 40).astype(float),
    )


def differences(function, theta, step=1e-6):
    steps = step * np.eye(len(theta))
    return np.array([function(theta + h) - function(theta - h) for h in steps]).T / (2 * step)


@pytest.mark.parametrize("constant", [True, False])
@pytest.mark.parametrize("name", LINKS)
def test_derivatives_match_finite_differences(name, constant):
    likelihood = BinaryLikelihood.build(get_link(name).family, None, make_rows(constant))
    regression, theta = likelihood.regression, np.array([0.1, -0.2, 0.15, 0.4])
    value, score, hessian = likelihood.derivatives(theta)
    close = {"rtol": 1e-6, "atol": 1e-6}  # The error of the differences.

    assert_allclose(differences(lambda t: likelihood.loglike(t[None])[0], theta), score, **close)
    assert_allclose(differences(lambda t: likelihood.derivatives(t).score, theta), hessian, **close)
    values, gradients = likelihood.gradient(np.array([theta, 0 * theta]))
    assert_allclose([values[0], likelihood.loglikeobs(theta).sum()], value, rtol=1e-12)
    assert_allclose([gradients[0], likelihood.score_obs(theta).sum(0)], [score] * 2, atol=1e-10)

    params, weights = regression.to_params(theta[None]), np.array([1.0, 2, -1, 3])
    assert_allclose(regression.from_params(params)[0], theta, rtol=1e-10)
    jacobian = differences(lambda t: regression.to_params(t[None])[0], theta)
    assert_allclose(regression.jacobian(theta[None])[0], jacobian, **close)
    curvature = differences(lambda t: weights @ regression.jacobian(t[None])[0], theta)
    assert_allclose(regression.curvature(theta, weights), curvature, **close)

    mean = regression.expand_mean(theta, likelihood.rows)
    slopes = differences(lambda t: regression.outcomes(t[None], likelihood.rows).mean[0], theta)
    assert_allclose(mean.jacobian * mean.slope[:, None], slopes, **close)


@pytest.mark.parametrize("constant", [True, False])
@pytest.mark.parametrize("name", LINKS)
def test_value_is_the_binomial_likelihood_of_the_parameters(name, constant):
    rows, link = make_rows(constant), get_link(name, alpha=0.6)
    likelihood = BinaryLikelihood.build(link.family, None, rows)
    beta = np.array([-0.1, 0.1, -0.05])
    eta = rows.offset + rows.exog @ beta
    expected = rows.freq_weights @ stats.binom.logpmf(rows.endog, rows.trials, link.inverse(eta))
    thetas = likelihood.regression.from_params(np.array([[*beta, np.log(0.6)]]))
    assert_allclose(likelihood.loglike(thetas), expected, rtol=1e-11)
    assert_allclose(likelihood.regression.linear(thetas, rows)[0], eta, atol=1e-12)


@pytest.mark.parametrize("name", LINKS)
def test_absurd_vectors_give_minus_infinity_and_never_nan(name):
    likelihood = BinaryLikelihood.build(get_link(name).family, None, make_rows())
    thetas = np.array([[0, 1, 1, 800], [0, 1, 1, -800], [1e300, 0, 1e300, 0], [0, 1e4, 0, 0.0]])
    values, gradients = likelihood.gradient(thetas)
    assert (likelihood.loglike(thetas)[:2] == -np.inf).all()
    assert (likelihood.loglike(thetas) < 0).all()
    assert (values < 0).all()
    assert np.isfinite(gradients).all()


def test_a_start_is_never_worse_than_the_intercept_alone():
    rng = np.random.default_rng(0)
    is_rare = np.arange(20_000) < 20
    exog = np.column_stack([np.ones(20_000), is_rare, rng.normal(size=20_000)])
    y = rng.random(20_000) < np.where(is_rare, 0.9, 5e-4)
    logit = BinaryLikelihood.build(PowerFamily(Logistic()), 1.0, Rows(exog, y * 1.0))
    start, null = logit.loglike(np.array([logit.discriminant(), logit.start()]))
    assert start >= null


def test_a_likelihood_can_be_pickled():
    rng = np.random.default_rng(0)
    exog = np.column_stack([np.ones(50), rng.normal(size=50)])
    rows = Rows(exog, rng.integers(2, size=50) * 1.0)
    likelihood = BinaryLikelihood.build(PowerFamily(Logistic()), None, rows)
    theta = np.full((1, 3), 0.3)
    value = likelihood.loglike(theta)
    assert pickle.loads(pickle.dumps(likelihood)).loglike(theta) == value
