"""Single precision must give what double precision gives, or give way to it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from plinkglm import DoubleGLM, PowerLinkGLM
from plinkglm.bayes.precision import BatchLoglike

LINKS = ["PL", "RPL", "PN", "RPN", "PC", "RPC", "PLA", "PRG", "RPRG", "loglog", "SPL", "logit"]


def design(rng):
    return np.column_stack([np.ones(1000), rng.normal(size=(1000, 2))])


def binary(link, intercept, rng):
    exog = design(rng)
    y = rng.logistic(size=1000) < exog @ [intercept, 1.0, -0.5]
    return PowerLinkGLM(y, exog, link).likelihood


def continuous(family, mean, spread, rng):
    exog = design(rng)
    y = mean * np.exp(spread * (0.5 * exog[:, 1] + rng.normal(size=1000)))
    return DoubleGLM(y, exog, exog[:, :2], family=family).likelihood


def around(likelihood, scale, rng):
    return likelihood.start() + scale * rng.normal(size=(150, likelihood.regression.size))


@pytest.mark.parametrize("kind", [*LINKS, "gaussian", "gamma", "inverse_gaussian"])
def test_ordinary_data_are_evaluated_in_single_precision_to_a_thousandth(kind):
    rng = np.random.default_rng(0)
    likelihood = binary(kind, -1, rng) if kind in LINKS else continuous(kind, 20, 0.5, rng)
    thetas = around(likelihood, 0.1, rng)
    assert 0 < np.abs(BatchLoglike(likelihood)(thetas) - likelihood.loglike(thetas)).max() < 1e-3


@settings(max_examples=40)
@given(st.sampled_from(LINKS), st.floats(-5, 3), st.floats(0.1, 30), st.integers(0, 99))
def test_far_tails_and_overflow_do_no_harm(link, intercept, scale, seed):
    rng = np.random.default_rng(seed)
    likelihood = binary(link, intercept, rng)
    thetas = around(likelihood, scale, rng)
    if likelihood.regression.profiled is not None:
        thetas[:, -1] = rng.uniform(-2, 2, len(thetas))
    assert_allclose(BatchLoglike(likelihood)(thetas), likelihood.loglike(thetas), rtol=1e-4)


@pytest.mark.parametrize("family", ["gaussian", "gamma"])
@pytest.mark.parametrize(("mean", "spread"), [(1e9, 1e-6), (1e60, 0.3)])
def test_a_response_that_single_precision_cannot_hold_gets_double(family, mean, spread):
    rng = np.random.default_rng(0)
    likelihood = continuous(family, mean, spread, rng)
    thetas = around(likelihood, 0.1, rng)
    assert_array_equal(BatchLoglike(likelihood)(thetas), likelihood.loglike(thetas))


def test_a_hundred_thousand_rows_still_get_single_precision():
    rng = np.random.default_rng(0)
    exog = np.column_stack([np.ones(100_000), rng.normal(size=100_000)])
    likelihood = PowerLinkGLM(rng.logistic(size=100_000) < exog[:, 1], exog).likelihood
    thetas = around(likelihood, 0.01, rng) + np.array([0, 1, 0])
    assert 0 < np.abs(BatchLoglike(likelihood)(thetas) - likelihood.loglike(thetas)).max() < 2e-3


@pytest.mark.parametrize("levels", [1, 7, 1000])
def test_rows_that_share_a_dispersion_give_the_gamma_density(levels):
    rng = np.random.default_rng(0)
    exog, level = design(rng), rng.integers(levels, size=1000)
    scale = np.column_stack([np.ones(1000), level / levels])[:, : min(levels, 2)]
    y, prior, repeats = rng.gamma(2, size=1000), rng.choice([1, 3], 1000), rng.integers(1, 4, 1000)
    model = DoubleGLM(y, exog, scale, "gamma", var_weights=prior, freq_weights=repeats)
    thetas = around(model.likelihood, 0.1, rng)
    mean, dispersion = np.split(model.regression.to_params(thetas), [3], axis=1)
    shape = prior / np.exp(dispersion @ scale.T)
    expected = stats.gamma.logpdf(y, shape, scale=np.exp(mean @ exog.T) / shape) @ repeats
    assert_allclose(model.likelihood.single_loglike(thetas), expected, atol=5e-3, rtol=0)
