"""The coordinates of a mixed model, and its population-averaged probabilities."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

from plinkglm.distributions.baselines import Cauchy, Normal
from plinkglm.likelihoods.mixed.average import average
from tests.likelihoods.mixed.cases import panel, point


def differences(function, theta, step=1e-5):
    steps = step * np.eye(len(theta))
    return np.moveaxis(function(theta + steps) - function(theta - steps), 0, -1) / (2 * step)


@settings(max_examples=12)
@given(
    st.sampled_from(["PL", "RPN", "SPL", "probit"]),
    st.integers(0, 2),
    st.booleans(),
    st.integers(0, 99),
)
def test_parameters_and_their_derivatives(link, slopes, correlated, seed):
    regression = panel(4, 5, link, slopes, correlated=correlated).regression
    rng = np.random.default_rng(seed)
    theta, weights = rng.uniform(0.3, 1.2, size=(2, regression.size))
    assert_allclose(regression.from_params(regression.to_params(theta[None]))[0], theta, rtol=1e-8)
    theta *= rng.choice([-1, 1], len(theta))
    assert_allclose(
        regression.jacobian(theta[None])[0], differences(regression.to_params, theta), atol=1e-6
    )
    curvature = differences(lambda thetas: weights @ regression.jacobian(thetas), theta)
    assert_allclose(regression.curvature(theta, weights), curvature, atol=1e-5)


def test_impossible_correlations_have_no_likelihood():
    likelihood = panel(4, 5, "logit", slopes=2)
    thetas = likelihood.regression.from_params(np.array([[0, 0, 0, 1, 1, 1, 0.9, 0.9, -0.9]]))
    assert likelihood.loglike(thetas) == -np.inf


def test_the_averaged_probit_has_its_closed_form_in_the_tails_too():
    z, sd = (a.ravel() for a in np.meshgrid([-40, -6, 0, 0.7, 30.0], [0, 0.1, 1, 8, 1000.0]))
    below, above, _ = average(Normal(), z, sd, np.ones(len(z)), 1e-10)
    scaled = z / np.hypot(1, sd)
    assert_allclose([below, above], special.log_ndtr([scaled, -scaled]), rtol=1e-8, atol=1e-9)


def test_the_averaged_cauchit_has_the_voigt_density():
    z, sd = (a.ravel() for a in np.meshgrid([-300, -6, 0, 0.7, 30.0], [0.1, 1, 8, 500.0]))
    below, above, slopes = average(Cauchy(), z, sd, np.ones(len(z)), 1e-10, slopes=True)
    assert_allclose(
        slopes[:, 0] * np.exp(below + above), special.voigt_profile(z, sd, 1), rtol=1e-6
    )


@pytest.mark.parametrize(("link", "slopes"), [("PL", 0), ("RPC", 1), ("SPL", 1), ("cloglog", 2)])
def test_the_averaged_mean_and_its_linearisation(link, slopes):
    likelihood = panel(3, 3, link, slopes, offset=np.linspace(-1, 1, 9))
    regression, rows, theta = likelihood.regression, likelihood.rows, point(likelihood, -0.4)
    expansion, mean = (
        regression.expand_mean(theta, rows),
        regression.outcomes(theta[None], rows).mean[0],
    )
    assert_allclose(expansion.transform(expansion.center), mean, rtol=1e-9)
    jacobian = differences(lambda thetas: regression.outcomes(thetas, rows).mean, theta, 1e-4)
    assert_allclose(expansion.slope[:, None] * expansion.jacobian, jacobian, atol=1e-6)

    rng, count = np.random.default_rng(0), 20_000
    simulated = regression.simulate(np.tile(theta, (count, 1)), rows, None, rng)
    assert_allclose(simulated.mean(axis=0), mean, atol=4 * 0.5 / np.sqrt(count))
