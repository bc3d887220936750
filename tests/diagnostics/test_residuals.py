import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

import plinkglm as plg
from plinkglm.arrays import Rows
from plinkglm.bayes.pointwise import Draws
from plinkglm.diagnostics.residuals import observations, quantile_residuals, residuals
from plinkglm.exceptions import InputError
from plinkglm.likelihoods.binary_regression import BinaryRegression
from plinkglm.links import get_link


def at(link, eta, endog, trials=None):
    """Return rows whose linear predictor is ``eta``, and the point that makes it so."""
    rows = Rows(np.array(eta, dtype=float)[:, None], np.array(endog, dtype=float), trials)
    regression = BinaryRegression.for_rows(link.family, link.alpha, rows)
    return Draws(regression, regression.from_params(np.ones((1, 1)))), rows


def test_residuals_match_statsmodels_on_counts():
    beetles, link = plg.datasets.load_beetles(), get_link("power_probit", 0.4)
    formula = "killed + survived ~ logdose"
    ours = plg.PowerLinkGLM.from_formula(formula, beetles, link).fit()
    theirs = sm.GLM.from_formula(formula, beetles, family=sm.families.Binomial(link)).fit(tol=1e-13)
    assert_allclose(ours.resid_pearson, theirs.resid_pearson, atol=1e-5)
    assert_allclose(ours.resid_deviance, theirs.resid_deviance, atol=1e-5)
    assert_allclose(ours.resid_response * theirs.model.n_trials, theirs.resid_response, atol=1e-5)


@pytest.mark.parametrize("trials", [1, 7])
def test_quantile_residuals_are_standard_normal_under_the_true_model(trials):
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    y = rng.binomial(trials, get_link("power_logit", 3).inverse(2 * x))
    fit = plg.PowerLinkGLM(np.column_stack([y, trials - y]), sm.add_constant(x)).fit()
    assert stats.kstest(fit.quantile_residuals(rng=1), "norm").pvalue > 0.05


def test_quantile_residuals_show_overdispersed_counts():
    rng = np.random.default_rng(0)
    x = rng.normal(size=500)
    y = rng.binomial(20, special.expit(x + rng.normal(size=500)))
    fit = plg.PowerLinkGLM(np.column_stack([y, 20 - y]), sm.add_constant(x), "logit").fit()
    assert stats.kstest(fit.quantile_residuals(rng=1), "norm").pvalue < 1e-6


def test_each_copy_of_a_weighted_row_gets_its_own_residual():
    table = pd.DataFrame({"y": [0, 1, 0, 1], "x": [0, 0, 1, 1], "n": [990, 10, 900, 100]})
    fit = plg.PowerLinkGLM.from_formula("y ~ x", table, "logit", freq_weights="n").fit()
    values = fit.quantile_residuals(rng=0)
    assert values.index.value_counts().sort_index().tolist() == table["n"].tolist()
    assert stats.kstest(values, "norm").pvalue > 0.05


@pytest.mark.parametrize(("weight", "message"), [(0.5, "whole numbers"), (1e9, "as counts")])
def test_weights_that_cannot_be_written_out_are_refused(weight, message):
    with pytest.raises(InputError, match=message):
        observations(Rows(np.ones((2, 1)), freq_weights=np.array([1, weight])))


def test_far_tails_keep_their_size():
    """A probit event at -40 has its latent error just beyond 40; its probability underflows."""
    point, rows = at(get_link("probit"), [-40, 40, -40, 40], [1, 0, 0, 1])
    values = quantile_residuals(point, rows, np.random.default_rng(0))
    assert 40 < values[0] < 40.2 and -40.2 < values[1] < -40 and (np.abs(values[2:]) < 4).all()
    assert residuals(point, rows).pearson[2:].tolist() == [0, 0]


@settings(max_examples=40)
@given(st.floats(-8, 8), st.integers(1, 30), st.floats(0, 1), st.sampled_from(["PL", "RPC"]))
def test_a_quantile_residual_lies_in_its_step_of_the_cdf(eta, trials, share, name):
    link, events = get_link(name, 0.5), round(share * trials)
    point, rows = at(link, [eta, 1], [events, 0], np.array([trials, 1.0]))
    value = quantile_residuals(point, rows, np.random.default_rng(0))[0]
    count = stats.binom(trials, link.inverse(eta))
    assert count.cdf(events - 1) - 1e-12 <= special.ndtr(value) <= count.cdf(events) + 1e-12
