"""DoubleGLM as users meet it: awkward input, tests, predictions and summaries."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import plinkglm as plg
from plinkglm import DoubleGLM, IdentificationError, InputError

CPUS, MEAN = plg.datasets.load_cpus(), "perf ~ syct + mmin + mmax + cach"


def simulated(n, family="gamma", seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {"x": rng.normal(size=n), "z": rng.normal(size=n), "y": np.arange(1, n + 1)}
    )
    data["g"] = rng.choice(["a", "b", "c"], n)
    truth = DoubleGLM.from_formula("y ~ x", data, "~ z", family)
    return data.assign(y=truth.simulate([1, 0.5, -1.5, 0.6], rng=rng))


@pytest.fixture(scope="module")
def fit():
    return DoubleGLM.from_formula("y ~ x + g", simulated(300), "~ z + g", "gamma").fit()


@pytest.mark.parametrize("family", ["gaussian", "gamma", "inverse_gaussian"])
def test_large_data_recover_the_parameters_and_reach_the_maximum(family):
    fit = DoubleGLM.from_formula("y ~ x", simulated(20_000, family), "~ z", family).fit()
    assert np.abs((fit.params - [1, 0.5, -1.5, 0.6]) / fit.bse).max() < 3.5
    assert np.abs(fit.model.score(fit.params) * fit.bse).max() < 1e-5


def test_large_data_with_a_heavy_tailed_covariate_and_a_rare_level():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.lognormal(0, 1.5, 20_000), "rare": np.arange(20_000) < 3})
    data["y"] = rng.gamma(2, (1 + data["x"]) / 2)
    # The inverse link is wrong here, and the largest x holds its predictor next to zero.
    for link, dispersion in (("inverse", "~ 1"), ("identity", "~ rare")):
        fit = DoubleGLM.from_formula("y ~ x + rare", data, dispersion, "gamma", link=link).fit()
        assert fit.converged
        assert np.abs(fit.model.score(fit.params) * fit.bse).max() < 1e-2


@settings(max_examples=15)
@given(
    family=st.sampled_from(["gaussian", "gamma", "inverse_gaussian"]),
    link=st.sampled_from(["log", "identity"]),
    dispersion_link=st.sampled_from(["log", "precision", "inverse_sigma"]),
    powers=st.tuples(*[st.integers(-8, 8)] * 3),
)
def test_units_and_origins_do_not_matter(family, link, dispersion_link, powers):
    data, (a, b, c) = simulated(200), 10.0 ** np.array(powers)
    moved = data.assign(x=(data["x"] + 1e4) * a, z=(data["z"] - 2000) * b, y=data["y"] * c)
    plain, scaled = (
        DoubleGLM.from_formula("y ~ x", rows, "~ z", family, dispersion_link, link=link).fit()
        for rows in (data, moved)
    )
    assert_allclose(scaled.llf + 200 * np.log(c), plain.llf, rtol=1e-9)
    assert_allclose(scaled.tvalues.iloc[[1, 3]], plain.tvalues.iloc[[1, 3]], rtol=1e-5)


@pytest.mark.parametrize("reml", [False, True])
def test_frequency_weights_equal_repeated_rows(reml):
    data = simulated(60).assign(f=np.resize([1, 2, 3], 60))
    weighted = DoubleGLM.from_formula("y ~ x", data, "~ z", "gamma", freq_weights="f").fit(reml)
    long = data.loc[data.index.repeat(data["f"])]
    repeated = DoubleGLM.from_formula("y ~ x", long, "~ z", "gamma").fit(reml)
    for name in ("params", "bse", "bic", "deviance", "dispersion_deviance"):
        assert_allclose(getattr(weighted, name), getattr(repeated, name), rtol=1e-6)
    for submodel in ("mean", "dispersion"):
        one, other = (fit.submodel_influence(submodel) for fit in (weighted, repeated))
        assert_allclose(one.loc[other.index], other, rtol=1e-4)


def test_arrays_equal_formulas_and_gaps_in_the_dispersion_drop_rows():
    data = simulated(80)
    complete = data.iloc[1:]
    data = data.assign(z=data["z"].mask(data.index == 0))
    fit = DoubleGLM.from_formula(
        "y ~ x", data, "~ z", sm.families.Gamma(sm.families.links.Log())
    ).fit()
    x, z = (sm.add_constant(complete[name].to_numpy()) for name in "xz")
    bare = DoubleGLM(complete["y"].to_numpy(), x, z, "Gamma").fit()
    assert_allclose(fit.params, bare.params)
    assert "Dropped (missing)" in str(fit.summary())
    assert_allclose(bare.predict(x, exog_scale=z, which="dispersion"), fit.fitted_dispersion)
    assert_allclose(bare.predict(x), fit.fittedvalues)
    assert_allclose(fit.predict(complete[["x"]]), fit.fittedvalues)
    assert DoubleGLM(complete["y"], x).param_names == ["const", "x1", "disp_const"]


@pytest.mark.parametrize("dispersion", ["~ 1", "~ x"])
@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")
def test_steps_keep_the_means_positive(dispersion):
    data = {"x": np.arange(6.0), "y": [1, 1, 1, 1, 500, 2]}
    try:
        fit = DoubleGLM.from_formula("y ~ x", data, dispersion, sm.families.Gamma()).fit()
    except IdentificationError as error:
        assert dispersion == "~ x"
        assert "unbounded" in str(error)
    else:
        assert fit.converged
        assert (fit.fittedvalues > 0).all()
        assert np.abs(fit.model.score(fit.params) * fit.bse).max() < 1e-5


def test_awkward_responses_and_designs_still_reach_the_maximum():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 3, 300)
    data = pd.DataFrame({"x": x, "o": -6 * x, "skewed": rng.gamma(0.1, 10 / x)})
    data["precise"] = 1e3 * x + rng.normal(size=300) * np.exp(x) * 1e-7
    data["signed"] = np.exp(x - 2) + rng.normal(size=300)
    data["negative"] = -1 / x + rng.normal(size=300) / 20
    data["y"] = rng.gamma(5, x / 5)
    for formula, dispersion, options in [
        ("skewed ~ x", "~ x", {"family": "gamma", "link": "inverse"}),
        ("precise ~ x", "~ x", {}),
        ("signed ~ x", "~ x", {"link": "log"}),
        ("negative ~ x", "~ x", {"link": "inverse"}),
        ("y ~ x", "~ x", {"family": "gamma", "link": "identity", "offset": "o"}),
        ("y ~ 0 + x", "~ 0 + x", {"family": "gamma", "link": "identity", "offset": "o"}),
        ("y ~ 0 + x", "~ 0 + x", {"dispersion_link": "sigma"}),
        ("y ~ 0 + I(x > 2)", "~ 0 + I(x > 2)", {"dispersion_link": "identity"}),
    ]:
        for reml in (True, False):
            fit = DoubleGLM.from_formula(formula, data, dispersion, **options).fit(reml)
            assert fit.converged, formula
        assert np.abs(fit.model.score(fit.params) * fit.bse).max() < 1e-3, formula


@pytest.mark.parametrize("family", ["gaussian", "gamma", "inverse_gaussian"])
@pytest.mark.parametrize("dispersion_link", ["log", "identity", "precision"])
@pytest.mark.parametrize("copies", [1, 2])
def test_a_collapsing_dispersion_is_refused(family, dispersion_link, copies):
    data = simulated(40)
    data = pd.concat([data, *[data[:1].assign(g="lone")] * copies], ignore_index=True)
    model = DoubleGLM.from_formula("y ~ x + g", data, "~ g", family, dispersion_link)
    with pytest.raises(IdentificationError, match=r"unbounded.* rows? 40"):
        model.fit()
    with pytest.raises(IdentificationError, match=r"rows? 40"):
        model.fit(reml=True)
    if dispersion_link == "precision":
        assert model.fit_regularized().converged
        return
    for method in (model.fit_regularized, model.fit_bayes):
        with pytest.raises(IdentificationError, match=r"unbounded.* rows? 40"):
            method()


@pytest.mark.parametrize(
    ("formula", "options", "error", "message"),
    [
        ("I(y - 1) ~ x", {"family": "gamma"}, InputError, "positive response.*in row"),
        ("I(-y) ~ x", {"link": "log"}, InputError, "no value is in the range"),
        ("y ~ x", {"family": "poisson"}, InputError, "family must be.*'poisson'"),
        ("y ~ x", {"family": sm.families.Binomial()}, InputError, "scale_formula"),
        ("y ~ x", {"link": "cube"}, InputError, "link='cube'"),
        ("y ~ x", {"dispersion_link": "sd"}, InputError, "dispersion_link='sd'"),
        ("I(0 * y + 0.1) ~ x", {}, IdentificationError, "unbounded"),
        ("I(0.1 + 3 * x) ~ x", {}, IdentificationError, "unbounded"),
        ("y ~ C(x)", {}, IdentificationError, "unbounded"),
        ("y ~ x", {"dispersion_formula": "~ z + I(2 * z)"}, IdentificationError, "disp_z"),
        ("y ~ 0 + x", {"family": "gamma", "link": "identity"}, IdentificationError, "valid mean"),
        ("I(y * (g != 'a') - (g == 'a')) ~ g", {"link": "log"}, IdentificationError, "valid means"),
    ],
)
def test_bad_models_are_refused_with_the_reason(formula, options, error, message):
    with pytest.raises(error, match=message):
        DoubleGLM.from_formula(formula, simulated(40), **options).fit()


@pytest.mark.parametrize("reml", [False, True])
def test_likelihood_ratio_tests_refit_both_submodels(reml):
    data = simulated(200)

    def fitted(mean, dispersion, reml):
        fit = DoubleGLM.from_formula(mean, data, dispersion, "gamma").fit(reml)
        return fit, fit.llf_restricted if reml else fit.llf

    fit, top = fitted("y ~ x + g", "~ z + g", reml)
    for test, dispersion, df in (
        (fit.test_constant_dispersion(), "~ 1", 3),
        (fit.lr_test("disp_g"), "~ z", 2),
    ):
        statistic = 2 * (top - fitted("y ~ x + g", dispersion, reml)[1])
        assert_allclose(test, [statistic, stats.chi2.sf(statistic, df), df], rtol=1e-6)
    gain = fitted("y ~ x + g", "~ z + g", False)[1] - fitted("y ~ x", "~ g", False)[1]
    assert_allclose(fit.lr_test(["g", "disp_z"]).statistic, 2 * gain, rtol=1e-7)


def test_the_table_of_terms(fit):
    table = fit.test_terms()
    assert table["df"].to_dict() == {"g": 2, "x": 1, "disp_g": 2, "disp_z": 1}
    wald = fit.wald_test("disp_g[T.b] = 0, disp_g[T.c] = 0", scalar=True)
    assert_allclose(table.loc["disp_g", ["wald", "wald_pvalue"]], [wald.statistic, wald.pvalue])
    assert table.loc["x", "lr"] == fit.lr_test("x").statistic
    with pytest.raises(InputError, match="'z' is no term"):
        fit.lr_test("z")
    with pytest.raises(InputError, match="leave a column"):
        fit.lr_test(["Intercept", "x", "g"])
    with pytest.raises(InputError, match="a covariate"):
        DoubleGLM.from_formula(MEAN, CPUS).fit().test_constant_dispersion()


def test_quantiles_are_those_of_the_fitted_distribution(fit):
    new = pd.DataFrame({"x": [0.0, np.nan, 1.0], "z": [1.0, 0.0, -1.0], "g": "b"}, [7, 7, 3])
    mean, phi = fit.predict(new), fit.predict(new, which="dispersion")
    table = fit.predict_quantiles(new, q=[0.1, 0.99])
    assert table.index.equals(new.index)
    for q in table:
        assert_allclose(table[q], stats.gamma.ppf(q, 1 / phi, scale=mean * phi))
    assert_allclose(fit.predict(new, which="variance", var_weights=[4, 4, 4]), phi * mean**2 / 4)
    assert fit.get_prediction(new).summary_frame().iloc[1].isna().all()
    for options in ({"which": "quantile"}, {"q": 0.5}, {"which": "quantile", "q": 95}):
        with pytest.raises(InputError, match="between 0 and 1"):
            fit.predict(new, **options)


@pytest.mark.parametrize("family", ["gaussian", "gamma", "inverse_gaussian"])
def test_intervals_cover(family):
    data, hits = simulated(8000, family), []
    model = DoubleGLM.from_formula("y ~ x", data, "~ z", family)
    truths = {
        which: model.predict([1, 0.5, -1.5, 0.6], which=which, q=q).to_numpy()
        for which, q in (("mean", None), ("dispersion", None), ("quantile", 0.9))
    }
    x, z, y = model.exog, model.inputs.rows.exog_scale, model.endog
    for start in range(0, len(data), 200):
        old, new = slice(start, start + 100), slice(start + 100, start + 200)
        fit = DoubleGLM(y[old], x[old], z[old], family).fit(reml=True)
        ends = [fit.get_prediction(x[new], exog_scale=z[new]).conf_int(0.1, obs=True)]
        for which in truths:
            level = {"q": 0.9} if which == "quantile" else {}
            ends.append(
                fit.get_prediction(x[new], exog_scale=z[new], which=which, **level).conf_int(0.1)
            )
        values = [y[new], *(truth[new] for truth in truths.values())]
        hits.append(
            [np.mean((e[:, 0] < v) & (v < e[:, 1])) for e, v in zip(ends, values, strict=True)]
        )
    errors = np.std(hits, axis=0) / np.sqrt(len(hits))
    assert (np.abs(np.mean(hits, axis=0) - 0.9) < 3.5 * errors).all()


def test_predictions_outside_the_range_of_a_link_are_nan_with_a_warning():
    fit = DoubleGLM.from_formula(MEAN, CPUS, "~ mmax", "gamma", link="identity").fit()
    new = CPUS[:2].assign(mmax=[1e3, -1e9])
    for predict in (fit.predict, lambda rows: fit.get_prediction(rows).predicted_mean):
        with pytest.warns(plg.BoundaryWarning, match="outside the range"):
            assert np.isnan(predict(new)).tolist() == [False, True]


def test_summary_names_the_scale_of_each_block():
    model = DoubleGLM.from_formula(MEAN, CPUS, "~ mmax", "inverse_gaussian", "inverse_sigma")
    text = str(model.fit().summary())
    order = ["Mean: log(mu)", "\ncach", "Dispersion: 1/sqrt(phi)", "disp_mmax", "= phi * mu^3"]
    assert sorted(order, key=text.index) == order


def test_generic_diagnostics_and_pickling_work(fit):
    assert stats.kstest(fit.quantile_residuals(), "norm").pvalue > 0.05
    assert_allclose(fit.get_influence().hat_matrix_diag, fit.submodel_influence()["leverage"])
    assert_allclose(pickle.loads(pickle.dumps(fit)).fitted_dispersion, fit.fitted_dispersion)


# Expected: the same posterior under emcee's stock stretch move, 64 walkers of 7,000 kept steps.
@pytest.mark.parametrize(
    ("family", "mean", "sd"),
    [
        (
            "gamma",
            [3.5175, -8.556e-4, 3.935e-5, 3.833e-5, 9.012e-3, 0.2042, 4.8e-8, -9.6e-5],
            [0.0747, 1.388e-4, 1.410e-5, 4.672e-6, 1.049e-3, 0.0260, 1.379e-6, 9.20e-4],
        ),
        (
            "gaussian",
            [-3.456, 2.483e-3, 0.012395, 3.525e-3, 0.9955, -70.88, 0.08961, 87.37],
            [4.196, 3.948e-3, 1.890e-3, 5.821e-4, 0.1464, 32.82, 0.02573, 18.76],
        ),
    ],
)
def test_the_posterior_escapes_the_funnel_of_a_dispersion_that_can_vanish(family, mean, sd):
    formula, cpus = "perf ~ syct + mmin + mmax + cach", plg.datasets.load_cpus()
    model = DoubleGLM.from_formula(formula, cpus, "~ mmax + chmax", family, "identity")
    posterior = model.fit_bayes(rng=1, progress=False)
    assert posterior.converged
    assert_allclose((posterior.params - mean) / sd, 0, atol=0.1)
    assert_allclose(posterior.bse, sd, rtol=0.1)


def test_the_repr_names_the_family_and_links_as_the_summary_does():
    model = DoubleGLM.from_formula("perf ~ mmax", CPUS, family="gamma", dispersion_link="sigma")
    assert repr(model) == "DoubleGLM('perf ~ mmax', Gamma, log(mu), sqrt(phi))"
