from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from plinkglm.likelihoods.heteroskedastic import HeteroskedasticLikelihood
from plinkglm.links import get_link
from tests.likelihoods.test_binary import LINKS, differences, make_rows

CLOSE = {"rtol": 1e-6, "atol": 1e-6}  # The error of the differences.


def scaled_rows(constant):
    z = np.random.default_rng(1).normal([1.0, -3.0], [0.5, 2.0], (40, 2))
    return replace(make_rows(constant), exog_scale=z)


@pytest.mark.parametrize(("constant", "alpha"), [(True, None), (False, None), (True, 0.7)])
@pytest.mark.parametrize("name", LINKS)
def test_derivatives_match_finite_differences(name, constant, alpha):
    likelihood = HeteroskedasticLikelihood.build(
        get_link(name).family, alpha, scaled_rows(constant)
    )
    regression = likelihood.regression
    theta = np.array([0.1, -0.2, 0.15, 0.2, -0.1, 0.4])[: regression.size]
    for each in (next(likelihood.trimmed(theta)), likelihood):
        value, score, hessian = each.derivatives(theta)
        slope = differences(lambda t, each=each: each.loglike(t[None])[0], theta)
        bend = differences(lambda t, each=each: each.gradient(t[None])[1][0], theta)
        assert_allclose(score, slope, **CLOSE)
        assert_allclose(hessian, bend, **CLOSE)
    values, gradients = likelihood.gradient(np.array([theta, 0 * theta]))
    assert_allclose([values[0], likelihood.loglikeobs(theta).sum()], value, rtol=1e-12)
    assert_allclose([gradients[0], likelihood.score_obs(theta).sum(0)], [score] * 2, atol=1e-10)

    params, weights = regression.to_params(theta[None]), np.arange(len(theta)) - 1.5
    assert_allclose(regression.from_params(params)[0], theta, rtol=1e-10)
    jacobian = differences(lambda t: regression.to_params(t[None])[0], theta)
    assert_allclose(regression.jacobian(theta[None])[0], jacobian, **CLOSE)
    curvature = differences(lambda t: weights @ regression.jacobian(t[None])[0], theta)
    assert_allclose(regression.curvature(theta, weights), curvature, **CLOSE)
    volume = differences(lambda t: np.linalg.slogdet(regression.jacobian(t[None])[0])[1], theta)
    assert_allclose(3 * regression.log_unit(theta[None])[1][0], volume, **CLOSE)

    mean = regression.expand_mean(theta, likelihood.rows)
    slopes = differences(lambda t: regression.outcomes(t[None], likelihood.rows).mean[0], theta)
    assert_allclose(mean.jacobian * mean.slope[:, None], slopes, **CLOSE)


@pytest.mark.parametrize("constant", [True, False])
@pytest.mark.parametrize("name", LINKS)
def test_value_is_the_binomial_likelihood_of_the_parameters(name, constant):
    rows, link = scaled_rows(constant), get_link(name, alpha=0.6)
    beta, gamma = np.array([-0.1, 0.1, -0.05]), np.array([0.3, 0.05])
    eta = (rows.offset + rows.exog @ beta) / np.exp(rows.exog_scale @ gamma)
    expected = rows.freq_weights @ stats.binom.logpmf(rows.endog, rows.trials, link.inverse(eta))
    anchored = HeteroskedasticLikelihood.build(link.family, None, rows)
    for likelihood in (anchored, anchored.under(anchored=False)):
        thetas = likelihood.regression.from_params(np.array([[*beta, *gamma, np.log(0.6)]]))
        assert_allclose(likelihood.loglike(thetas), expected, rtol=1e-11)
        assert_allclose(likelihood.regression.linear(thetas, rows)[0], eta, atol=1e-12)


def test_logit_scale_coefficients_of_a_logit_are_those_at_the_average_scale():
    rows = scaled_rows(True)
    regression = HeteroskedasticLikelihood.build(get_link("logit").family, 1.0, rows).regression
    thetas = np.array([[0.1, -0.2, 0.15, 0.2, -0.1]])
    params = regression.to_params(thetas)[0]
    average = np.average(rows.exog_scale, 0, rows.weights * rows.trials) @ params[3:]
    assert_allclose(regression.logit_scale(thetas)[0], params[:3] / np.exp(average))


@pytest.mark.parametrize("name", ["PL", "RPN", "PC"])
def test_absurd_scales_never_give_nan(name):
    likelihood = HeteroskedasticLikelihood.build(get_link(name).family, None, scaled_rows(True))
    thetas = np.array([[0, 1, 1, 900, 0, 0], [0, 1, 1, -900, 900, 0], [0, 1, 1, 0, 0, 800.0]])
    values, gradients = likelihood.gradient(thetas)
    assert (likelihood.loglike(thetas) < 0).all()
    assert (values < 0).all()
    assert np.isfinite(gradients).all()
