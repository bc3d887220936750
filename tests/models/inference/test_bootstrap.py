"""The ordinary and the cluster bootstrap."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plinkglm as plg
from tests.panel import double, glm, mixed, panel, power, scaled

DATA = panel()


@pytest.mark.parametrize("groups", [None, "firm"])
@pytest.mark.parametrize("weights", [{}, {"freq_weights": "w"}, {"sampling_weights": "w"}])
def test_it_agrees_with_the_sandwich(groups, weights):
    fit = glm(panel(100, 6, firm_sd=1.5), "x", **weights).fit()
    sandwich = (
        fit.get_robustcov_results("cluster", groups=groups)
        if groups
        else fit.get_robustcov_results("HC0")
    )
    boot = fit.bootstrap(200, groups=groups, rng=1)
    # A deviation from 200 draws has a relative error of 5%.
    assert_allclose(boot.bse, sandwich.bse, rtol=0.17)
    assert_allclose(*(f.get_prediction({"x": [0, 1]}).se for f in (boot, sandwich)), rtol=0.17)
    assert_array_equal(boot.params, fit.params)
    assert_allclose(boot.cov_params(), boot.bootstrap_params.cov())


@pytest.mark.parametrize("build", [power, scaled, mixed, double])
def test_every_model_can_be_bootstrapped(build):
    fit = build(DATA, "x").fit(cov_type="bootstrap", cov_kwds={"replications": 25, "rng": 0})
    sandwich = fit.get_robustcov_results("HC0")
    assert_allclose(*(f.get_prediction(DATA.head(2)).se for f in (fit, sandwich)), rtol=0.6)
    assert_allclose(*(f.get_margeff().margeff_se for f in (fit, sandwich)), rtol=0.6)
    assert_allclose(fit.conf_int().T, fit.bootstrap_params.agg(["min", "max"]))
    assert "25 bootstrap samples" in " ".join(str(fit.summary()).split())


def test_the_result_depends_on_the_seed_alone():
    def halved(x):
        return x / 2

    fit = plg.PowerLinkGLM.from_formula("y ~ halved(x)", DATA, "probit").fit()
    one, two = (fit.bootstrap(6, groups="firm", rng=5, n_jobs=n).bootstrap_params for n in (1, 2))
    assert_array_equal(one, two)
    assert not one.equals(fit.bootstrap(6, groups="firm", rng=6).bootstrap_params)


def test_failures_are_counted_and_too_many_are_refused():
    data = DATA.assign(
        rare=DATA.index.isin([*DATA.index[DATA.y == 1][:2], *DATA.index[DATA.y == 0][:2]])
    )
    with pytest.warns(plg.ConvergenceWarning, match="of 40 bootstrap samples could not be fitted"):
        boot = glm(data, "x + rare").fit().bootstrap(40, rng=0)
    assert 2 < boot.cov_kwds["n_failed"] == 40 - len(boot.bootstrap_params)
    assert glm(data, "x + rare").fit(penalty="firth").bootstrap(40, rng=0).cov_kwds["n_failed"] <= 2
    pairs = pd.DataFrame({"y": np.tile([0, 1], 6), "g": np.repeat(list("abcdef"), 2)})
    with pytest.raises(plg.IdentificationError, match="too few"):
        glm(pairs, "g").fit().bootstrap(10, rng=0)


def test_errors_of_marginal_effects_agree_with_the_delta_method_when_alpha_is_free():
    fit = power(panel(firm_sd=0), "x + z").fit(alpha_bounds=(0.1, 10), cov_type="HC0")
    delta, boot = (f.get_margeff().margeff_se for f in (fit, fit.bootstrap(100, rng=0)))
    assert_allclose(boot, delta, rtol=0.22)  # Three Monte Carlo errors.


@pytest.mark.parametrize("build", [glm, mixed])
@pytest.mark.parametrize("groups", ["region", (DATA.firm // 2).to_numpy()], ids=["name", "array"])
def test_a_clustered_fit_draws_its_own_clusters(build, groups):
    fit = build(DATA.assign(region=DATA.firm // 2), "x").fit()
    clustered = fit.get_robustcov_results("cluster", groups=groups)
    expected = fit.bootstrap(5, groups="region", rng=1)
    assert_array_equal(clustered.bootstrap(5, rng=1).bootstrap_params, expected.bootstrap_params)


@pytest.mark.parametrize(
    ("cov_type", "keywords", "message"),
    [("HAC", {"maxlags": 3}, "serial"), ("cluster", {"groups": ["firm", "year"]}, "one way")],
)
def test_a_dependence_that_it_cannot_keep_is_refused(cov_type, keywords, message):
    fit = glm(DATA, "x").fit(cov_type=cov_type, cov_kwds=keywords)
    with pytest.raises(plg.InputError, match=message):
        fit.bootstrap(5)
    assert fit.bootstrap(5, groups="firm", rng=1).cov_kwds["n_groups"] == 40
