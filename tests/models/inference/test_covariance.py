"""Sandwich covariances and sampling weights."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import plinkglm as plg
from tests.panel import double, glm, mixed, panel, power, scaled
from tests.support import external

DATA = panel()
BY_FIRM = {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}
TYPES = [
    ("HC0", None),
    ("hc0", {"scaling_factor": 1.5}),
    ("cluster", {"groups": DATA.firm.to_numpy()}),
    ("cluster", {"groups": DATA.firm, "use_correction": False, "df_correction": False}),
    ("cluster", {"groups": DATA[["firm", "year"]].to_numpy()}),
    ("HAC", {"maxlags": 3}),
    ("HAC", {"maxlags": 2, "kernel": "uniform", "use_correction": True}),
]


@pytest.mark.filterwarnings("ignore:Keyword arguments have been passed to the optimizer")
@pytest.mark.parametrize("use_t", [False, True])
@pytest.mark.parametrize("link", ["logit", "probit"])
@pytest.mark.parametrize(("cov_type", "cov_kwds"), TYPES)
def test_plain_links_match_statsmodels(link, cov_type, cov_kwds, use_t):
    options = {"cov_type": cov_type, "cov_kwds": cov_kwds, "use_t": use_t, "disp": 0}
    ours, theirs = (
        glm(DATA, "x", link).fit(**options),
        getattr(smf, link)("y ~ x", DATA).fit(**options),
    )
    assert_allclose(ours.cov_params(), theirs.cov_params(), rtol=1e-6)
    assert_allclose(ours.pvalues, theirs.pvalues, rtol=1e-4)
    assert_allclose(ours.conf_int(), theirs.conf_int(), rtol=1e-6)


def test_hc1_has_the_factor_that_statsmodels_leaves_out_of_its_logit():
    fit = glm(DATA).fit(cov_type="HC0")
    assert_allclose(fit.get_robustcov_results("HC1").bse, fit.bse * np.sqrt(400 / 396))
    assert_allclose(fit.get_robustcov_results("nonrobust").bse, glm(DATA).fit().bse)


@pytest.mark.parametrize(
    ("build", "options", "units"),
    [
        (glm, {}, len(DATA)),
        (glm, {"freq_weights": "w"}, DATA.w.sum()),
        (mixed, {}, DATA.firm.nunique()),
    ],
)
def test_robust_has_statas_factor_for_the_independent_units(build, options, units):
    fit = build(DATA, **options).fit(cov_type="robust")
    plain = fit.get_robustcov_results("HC0")
    assert_allclose(fit.cov_params(), plain.cov_params() * units / (units - 1))


def test_scobit_sandwich_on_the_auto_data():
    # From a separate NumPy implementation, with Stata's factor n / (n - 1).
    model = plg.PowerLinkGLM.from_formula("foreign ~ mpg", external("auto"), "scobit")
    fit = model.fit(cov_type="robust")
    assert_allclose(fit.bse, [1.33551, 0.302888, 4.7163], rtol=2e-4)


def test_a_constant_variance_gives_the_sandwich_of_least_squares():
    options = {"cov_type": "cluster", "cov_kwds": {"groups": DATA.firm, "use_correction": False}}
    ours, ols = (
        double(DATA, dispersion="~ 1").fit(**options),
        smf.ols("v ~ x + g", DATA).fit(**options),
    )
    assert_allclose(ours.bse[:-1], ols.bse, rtol=1e-6)


@pytest.mark.parametrize("build", [power, scaled, mixed, double])
def test_every_model_has_the_textbook_sandwich(build):
    model, region = build(DATA), DATA.firm // 2
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": region, "use_correction": False})
    scores, bread = model.score_obs(fit.params), np.linalg.inv(model.hessian(fit.params))
    sums = scores.reshape(20, -1, scores.shape[1]).sum(axis=1)
    assert_allclose(fit.cov_params(), bread @ sums.T @ sums @ bread, rtol=1e-5)
    assert "20 clusters" in " ".join(str(fit.summary()).split())


@settings(max_examples=12)
@given(st.integers(0, 99), st.sampled_from(["HC1", "cluster", "HAC"]), st.integers(0, 5))
def test_frequency_weights_are_repeated_rows(seed, cov_type, lags):
    data = panel(15, 8, seed)
    kwds = {"cluster": {"groups": ["firm", "year"]}, "HAC": {"maxlags": lags}}.get(cov_type)
    weighted = glm(data, "x", freq_weights="w").fit(cov_type=cov_type, cov_kwds=kwds)
    repeated = glm(data.loc[data.index.repeat(data.w)], "x").fit(cov_type=cov_type, cov_kwds=kwds)
    assert_allclose(weighted.cov_params(), repeated.cov_params(), rtol=1e-6)


@pytest.mark.parametrize("build", [glm, scaled, mixed, double])
def test_a_missing_cluster_id_is_a_row_that_was_dropped_first(build):
    data = DATA.assign(
        id=("r" + (DATA.firm // 2).astype(str)).where((DATA.g != "a") & (DATA.firm > 0))
    )
    data.loc[15, "x"] = np.nan
    terms, options = "center(x) + g", {"cov_type": "cluster", "cov_kwds": {"groups": "id"}}
    model, clean = build(data, terms), build(data.dropna(), terms).fit(**options)
    before = model.predict(model.fit().params, data.tail())
    for fit in (model.fit(**options), model.fit().get_robustcov_results("cluster", groups=data.id)):
        pd.testing.assert_frame_equal(fit.summary_frame(), clean.summary_frame())
        assert_allclose(fit.predict(data.dropna()), clean.fittedvalues)
        assert dict(fit._facts())["Dropped (missing)"] == str(len(data) - clean.nobs)
    assert_allclose(model.predict(model.fit().params, data.tail()), before)


def test_cluster_ids_of_an_array_model_follow_its_dropped_rows():
    exog, ids = sm.add_constant(DATA.x.to_numpy()), DATA.firm.to_numpy(float)
    exog[0, 1], ids[1] = np.nan, np.nan
    fit = plg.PowerLinkGLM(DATA.y.to_numpy(), exog, "logit").fit(
        cov_type="cluster", cov_kwds={"groups": ids}
    )
    assert_allclose(fit.bse, glm(DATA[2:], "x").fit(**BY_FIRM).bse)
    with pytest.raises(plg.InputError, match="missing in 1 of 400 rows"):
        glm(DATA, missing="raise").fit(cov_type="cluster", cov_kwds={"groups": ids})


def test_two_way_clustering_never_gives_a_negative_variance():
    fit = glm(panel(12, 3, seed=1), "x + z + g").fit(
        cov_type="cluster", cov_kwds={"groups": ["firm", "year"]}
    )
    assert fit.cov_kwds["repaired"] and "negative variance" in fit.cov_kwds["description"]
    assert np.linalg.eigvalsh(fit.cov_params()).min() > -1e-12


@pytest.mark.parametrize(
    ("cov_type", "cov_kwds", "message"),
    [
        ("HC3", None, "not implemented"),
        ("hac-panel", None, "not implemented"),
        ("cluster", None, "needs cov_kwds"),
        ("cluster", "firm", "must be a dict"),
        ("cluster", {"group": "firm"}, "no keyword 'group'"),
        (None, {"groups": "firm"}, "Did you mean cov_type='cluster'"),
        ("cluster", {"groups": "frim"}, "Did you mean"),
        ("cluster", {"groups": np.arange(7)}, "has 7 rows"),
        ("cluster", {"groups": np.ones(400)}, "one cluster"),
        ("cluster", {"groups": ["firm", "year", "g"]}, "limit is two"),
        ("HAC", {"maxlags": 1.5}, "whole number"),
        ("HAC", {"maxlags": 10**9}, "fewer lags"),
        ("HAC", {"maxlags": 2, "kernel": "parzen"}, "kernel must be"),
        ("HC0", {"scaling_factor": -1}, "positive"),
        ("bootstrap", {"groups": ["firm", "year"]}, "one way"),
    ],
)
def test_what_is_not_implemented_is_refused(cov_type, cov_kwds, message):
    with pytest.raises(plg.InputError, match=message):
        glm(DATA).fit(cov_type=cov_type, cov_kwds=cov_kwds)


def test_clusters_must_hold_whole_groups():
    with pytest.raises(plg.InputError, match="firm = 0 lies in several"):
        mixed(DATA).fit(cov_type="cluster", cov_kwds={"groups": "year"})


def test_sampling_weights_match_a_weighted_glm_with_a_sandwich():
    ours = glm(DATA, sampling_weights="w").fit()
    family = sm.families.Binomial()
    theirs = smf.glm("y ~ x + g", DATA, family=family, var_weights=DATA.w).fit(cov_type="HC0")
    assert ours.cov_type == "HC0"
    assert_allclose(ours.params, theirs.params, rtol=1e-6)
    assert_allclose(ours.bse, theirs.bse, rtol=1e-6)


@pytest.mark.parametrize("build", [power, scaled, double])
def test_nothing_depends_on_the_scale_of_sampling_weights(build):
    small, large = (build(DATA, sampling_weights=DATA.w * factor).fit() for factor in (1e-6, 1e6))
    assert str(small.summary()) == str(large.summary())


def test_down_sampled_non_events_recover_the_population():
    rng, link = np.random.default_rng(3), plg.links.PowerLogit(0.4)
    x = rng.normal(size=100_000)
    data = pd.DataFrame({"x": x, "y": rng.random(len(x)) < link.inverse(-11 + 4 * x)})
    sample = data[data.y | (rng.random(len(x)) < 0.05)]
    fit = power(sample, "x", sampling_weights=np.where(sample.y, 1, 20)).fit()
    assert (np.abs(fit.params - [-11, 4, np.log(0.4)]) < 2.5 * fit.bse).all()


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.fit_bayes(),
        lambda model: model.fit_regularized(),
        lambda model: model.fit(penalty="firth"),
        lambda model: model.fit(cov_type="nonrobust"),
    ],
)
def test_what_sampling_weights_make_invalid_is_refused(call):
    with pytest.raises(plg.InputError, match="sampling_weights"):
        call(glm(DATA, sampling_weights="w"))


def test_priors_do_not_mix_with_a_robust_covariance():
    with pytest.raises(plg.InputError, match="would ignore cov_type"):
        glm(DATA).fit(**BY_FIRM).refine()
    with pytest.raises(plg.InputError, match="no robust form"):
        glm(DATA).fit_regularized().get_robustcov_results("HC0")


@pytest.mark.filterwarnings("ignore::plinkglm.BoundaryWarning")
@pytest.mark.parametrize("alpha_bounds", [(1e-3, 1e3), (1e-3, 0.1)])
def test_clustering_undoes_copied_rows_in_every_likelihood_ratio(alpha_bounds):
    data = DATA.assign(row=DATA.index)
    options = {"cov_type": "cluster", "cov_kwds": {"groups": "row", "use_correction": False}}
    copies = pd.concat([data] * 5)
    once, five = (power(d).fit(alpha_bounds=alpha_bounds, **options) for d in (data, copies))
    assert once.alpha_at_bound == (alpha_bounds[1] < 1)
    assert_allclose(
        five.profile_alpha().design_effect, 5 * once.profile_alpha().design_effect, rtol=1e-4
    )
    assert_allclose(five.test_alpha(0.05), once.test_alpha(0.05), rtol=1e-4)
    assert_allclose(five.profile_alpha().conf_int(), once.profile_alpha().conf_int(), rtol=1e-4)
    assert_allclose(five.conf_int(), once.conf_int(), rtol=1e-4)
    assert_allclose(five.llr_pvalue, once.llr_pvalue, rtol=0.02)
    assert_allclose(*(f.get_prediction(data.head()).conf_int() for f in (five, once)), rtol=1e-4)


def test_weighted_likelihood_ratios_have_their_nominal_size():
    rng, pvalues, naive = np.random.default_rng(0), [], []
    for _ in range(150):
        exog = sm.add_constant(rng.normal(size=(300, 3)))
        y, weights = (
            rng.random(300) < stats.logistic.cdf(exog[:, 1]),
            rng.choice([1, 10], 300, p=[0.7, 0.3]),
        )
        large, small = (
            plg.PowerLinkGLM(y, exog[:, :k], "logit", sampling_weights=weights).fit()
            for k in (4, 2)
        )
        pvalues.append(large.compare_lr_test(small).pvalue)
        naive.append(stats.chi2.sf(2 * (large.llf - small.llf), 2))
    assert stats.kstest(pvalues, "uniform").pvalue > 0.01 > stats.kstest(naive, "uniform").pvalue


@pytest.mark.filterwarnings("ignore::plinkglm.BoundaryWarning")
def test_the_test_of_alpha_keeps_its_size_when_few_likely_non_events_are_sampled():
    rng, pvalues = np.random.default_rng(1), []
    for _ in range(50):
        exog = sm.add_constant(rng.normal(size=8000))
        y = rng.random(8000) < stats.logistic.cdf(exog @ [-3.9, 1.8])
        kept = y | (rng.random(8000) < 0.05)
        model = plg.PowerLinkGLM(y[kept], exog[kept], sampling_weights=np.where(y[kept], 1, 20))
        pvalues.append(model.fit().test_alpha().pvalue)
    # The sample's own scores would reject about a quarter of the time.
    assert np.sum(np.array(pvalues) < 0.05) <= stats.binom.ppf(0.95, 50, 0.05)


def test_a_saved_fit_keeps_its_design_effects():
    fit = power(DATA, sampling_weights=4 - 3 * DATA.y).fit()
    assert str(pickle.loads(pickle.dumps(fit)).summary()) == str(fit.summary())
