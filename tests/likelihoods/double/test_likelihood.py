from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.genmod.families import links as sm_links

from plinkglm.arrays import Rows
from plinkglm.estimation.double_search import Restricted
from plinkglm.likelihoods.double.families import Gamma, Gaussian, InverseGaussian
from plinkglm.likelihoods.double.likelihood import DoubleLikelihood
from plinkglm.likelihoods.double.links import from_statsmodels, get_dispersion_link
from plinkglm.likelihoods.double.regression import DoubleRegression
from plinkglm.likelihoods.double.restricted import restricted_derivatives
from tests.likelihoods.test_binary import differences

CLOSE = {"rtol": 1e-6, "atol": 1e-6}  # The error of the differences.
THETA = np.array([0.05, -0.1, 0.08, 0.1, -0.06])
CASES = [
    (Gaussian(), sm_links.Identity(), "log"),
    (Gaussian(), sm_links.Log(), "sigma"),
    (Gaussian(), sm_links.Logit(), "log_precision"),
    (Gamma(), sm_links.Log(), "log_sigma"),
    (Gamma(), sm_links.InversePower(), "identity"),
    (Gamma(), sm_links.Probit(), sm_links.Logit()),
    (Gamma(), sm_links.NegativeBinomial(alpha=0.5), sm_links.Sqrt()),
    (InverseGaussian(), sm_links.InverseSquared(), "inverse_sigma"),
    (InverseGaussian(), sm_links.Power(0.3), "precision"),
]
cases = pytest.mark.parametrize(("family", "link", "dispersion_link"), CASES)


def build(family, link, dispersion_link, **changes):
    rng = np.random.default_rng(0)
    design = np.column_stack([np.ones(40), rng.normal(1, 2, (40, 3))])
    rows = Rows(
        exog=design[:, :3],
        endog=rng.beta(4, 4, 40),
        offset=rng.normal(0, 0.02, 40),
        freq_weights=rng.integers(1, 4, 40).astype(float),
        var_weights=rng.uniform(0.5, 2, 40),
        exog_scale=design[:, [0, 3]],
    )
    rows = replace(rows, **changes)
    links = from_statsmodels(link, family.positive), get_dispersion_link(dispersion_link)
    return DoubleLikelihood(DoubleRegression.for_rows(family, *links, rows), rows)


@cases
def test_derivatives_match_finite_differences(family, link, dispersion_link):
    likelihood = build(family, link, dispersion_link)
    value, score, hessian = likelihood.derivatives(THETA)
    assert np.isfinite(value)
    assert_allclose(differences(lambda t: likelihood.loglike(t[None])[0], THETA), score, **CLOSE)
    assert_allclose(differences(lambda t: likelihood.derivatives(t).score, THETA), hessian, **CLOSE)
    values, gradients = likelihood.gradient(np.array([THETA, 0 * THETA]))
    assert_allclose([values[0], likelihood.loglikeobs(THETA).sum()], value, rtol=1e-12)
    assert_allclose([gradients[0], likelihood.score_obs(THETA).sum(0)], [score] * 2, atol=1e-10)


@cases
def test_parameters_and_expansions(family, link, dispersion_link):
    likelihood = build(family, link, dispersion_link)
    regression, rows = likelihood.regression, likelihood.rows
    params = regression.to_params(THETA[None])
    assert_allclose(regression.from_params(params)[0], THETA, rtol=1e-10)
    jacobian = differences(lambda t: regression.to_params(t[None])[0], THETA)
    assert_allclose(regression.jacobian(THETA[None])[0], jacobian, **CLOSE)
    mean = link.inverse(rows.offset + rows.exog @ params[0, :3])
    assert_allclose(regression.outcomes(THETA[None], rows).mean[0], mean, rtol=1e-12)

    for expansion, read in [
        (regression.expand_mean(THETA, rows), lambda outcomes: outcomes.mean),
        (regression.expand_dispersion(THETA, rows), lambda outcomes: outcomes.dispersion),
        (regression.expand_variance(THETA, rows), lambda outcomes: outcomes.variance),
        (regression.expand_quantile(THETA, rows, 1.3), lambda outcomes: outcomes.quantile(1.3)),
    ]:

        def values(theta, read=read):
            return read(regression.outcomes(theta[None], rows))[0]

        assert_allclose(expansion.transform(expansion.center), values(THETA), rtol=1e-12)
        slopes = expansion.jacobian * np.reshape(expansion.slope, (-1, 1))
        assert_allclose(slopes, differences(values, THETA), **CLOSE)


@cases
def test_the_origin_is_the_fit_with_intercepts_alone(family, link, dispersion_link):
    likelihood = build(family, link, dispersion_link, var_weights=None)
    assert_allclose(likelihood.derivatives(0 * THETA).score[[0, 3]], 0, atol=1e-5)


def test_units_are_those_that_the_priors_assume():
    likelihood = build(Gamma(), sm_links.Log(), "sigma", offset=None, freq_weights=None)
    mean, dispersion = likelihood.regression.submodels
    assert_allclose(mean.unit, np.log(likelihood.rows.endog).std())
    assert_allclose(dispersion.unit, dispersion.level / 2)  # d sigma / d log phi


@cases
def test_absurd_vectors_give_minus_infinity_and_never_nan(family, link, dispersion_link):
    likelihood = build(family, link, dispersion_link)
    thetas = np.array([[0, 0, 0, 0, 1e5], [1e300, 0, 1e300, 0, 1e300], [0, 1e4, 0, -1e5, 1e6]])
    values, gradients = likelihood.gradient(thetas)
    assert (likelihood.loglike(thetas) == -np.inf).all()
    assert (values == -np.inf).all()
    assert np.isfinite(gradients).all()


@cases
def test_restricted_score_is_the_slope_of_the_restricted_likelihood(family, link, dispersion_link):
    likelihood = build(family, link, dispersion_link)
    objective = Restricted(likelihood, THETA)
    found = restricted_derivatives(likelihood, objective.complete(THETA[3:]))
    # The inner maximum is right to about 1e-8, so the step must be longer than usual.
    slope = differences(lambda t: objective.derivatives(t).value, THETA[3:], step=1e-4)
    assert_allclose(found.score, slope, rtol=1e-4, atol=1e-4)
    if isinstance(link, sm_links.Identity):
        bend = differences(lambda t: objective.derivatives(t).score, THETA[3:])
        assert_allclose(found.hessian, bend, **CLOSE)
