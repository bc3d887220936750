import io
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import plinkglm as plg
from plinkglm import InputError, PowerLinkGLM, compare, compare_links

BEETLES = "killed + survived ~ logdose"


@pytest.fixture(scope="module")
def beetles():
    return plg.datasets.load_beetles()


@pytest.fixture(scope="module")
def table(beetles):
    return compare_links(BEETLES, beetles)


def test_sixteen_links_are_ranked_and_agree_with_statsmodels(table, beetles):
    assert len(table) == 16
    assert table["aic"].is_monotonic_increasing
    assert_allclose(table["delta_aic"], table["aic"] - table["aic"].iloc[0])
    links = sm.families.links
    for name, link in {
        "logit": links.Logit,
        "probit": links.Probit,
        "loglog": links.LogLog,
    }.items():
        peer = smf.glm(BEETLES, beetles, family=sm.families.Binomial(link())).fit()
        assert_allclose(table.loc[name, ["llf", "aic"]].tolist(), [peer.llf, peer.aic], rtol=1e-8)


def test_a_row_is_the_fit_that_a_user_would_get(table, beetles):
    fit, row = PowerLinkGLM.from_formula(BEETLES, beetles, "PL").fit(), table.loc["power_logit"]
    assert row[["bic", "alpha"]].tolist() == [fit.bic, fit.alpha]
    assert_allclose(row[["alpha_lower", "alpha_upper"]].tolist(), fit.profile_alpha().conf_int())
    assert_allclose(row["skewness"], plg.octile_skewness(fit.link))
    assert table.fits["power_logit"].params.equals(fit.params)


def test_a_bound_is_a_flag_and_later_fits_warn_again(table, beetles):
    filters = list(warnings.filters)
    assert compare_links(BEETLES, beetles, "scobit")["alpha_at_bound"].tolist() == [True]
    assert table.loc["reverse_power_logit", "alpha_upper"] == np.inf
    assert warnings.filters == filters
    with pytest.warns(plg.BoundaryWarning):
        PowerLinkGLM.from_formula(BEETLES, beetles, "scobit").fit()


def test_the_table_is_an_ordinary_frame_that_keeps_its_fits(table):
    assert table.best is table.fits[table.index[0]]
    assert table.query("n_params == 3")[["aic"]].best.model.link.alpha is None
    assert table.sort_values("aic", ascending=False).best.aic == table["aic"].max()
    assert len(pd.concat([table, table.head(2)])) == 18
    assert_allclose(pd.read_csv(io.StringIO(table.to_csv()))["aic"], table["aic"])
    assert_allclose(pd.read_parquet(io.BytesIO(table.to_parquet()))["aic"], table["aic"])
    assert "power_logit" in str(table)
    assert pickle.loads(pickle.dumps(table)).best.llf == table.best.llf
    with pytest.raises(InputError, match="no fit"):
        _ = table.reset_index().best


def test_a_link_that_fails_gets_a_row_with_the_reason(beetles):
    table = compare_links(BEETLES, beetles, ["PG", "logit"], cv=3, rng=1)
    assert table.index.tolist() == ["logit", "power_loglog"]
    assert table["converged"].tolist() == [True, False]
    assert table["error"].iloc[0] == ""
    assert "alpha is not identified" in table["error"].iloc[1]
    assert list(table.fits) == ["logit"]


def test_an_error_common_to_all_links_is_raised():
    separated = {"x": [0, 0, 0, 0, 1, 1], "y": [0, 1, 0, 1, 1, 1]}
    with pytest.raises(plg.PerfectSeparationError):
        compare_links("y ~ x", separated)
    assert compare_links("y ~ x", separated, ["L", "N"], "mode")["aic"].notna().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"links": ["logit", "probbit"]}, "Did you mean 'probit'"),
        ({"links": []}, "empty"),
        ({"link": "logit"}, "links="),
        ({"method": "mcmc"}, "method must be"),
        ({"weights": "killed"}, "'weights' is no option.*freq_weights"),
        ({"alpha_bounds": (2, 1)}, "alpha_bounds"),
        ({"unit": "group"}, "posteriors"),
        ({"unit": "group", "method": "bayes"}, "mixed model"),
        ({"cv_groups": "logdose"}, "without cv"),
        ({"cv": 3, "threshold": "best"}, "not a metric"),
    ],
)
def test_bad_arguments_are_named(beetles, options, message):
    with pytest.raises(InputError, match=message):
        compare_links(BEETLES, beetles, **options)


def test_links_can_be_objects_and_the_model_can_come_from_arrays(data):
    model = PowerLinkGLM(data.y.to_numpy(), sm.add_constant(data.x.to_numpy()))
    links = [plg.links.PowerLogit(2), sm.families.links.Probit(), "probit"]
    assert set(compare_links(model, links=links).index) == {"power_logit(alpha=2)", "probit"}
    assert compare_links(model, links={"mine": "RG"}).index.tolist() == ["mine"]


def test_bayesian_criteria_come_with_the_paired_error_of_each_loo_difference(beetles):
    table = compare_links(BEETLES, beetles, ["L", "PL"], "bayes", rng=1, ess=400)
    assert table.index.tolist() == ["power_logit", "logit"]
    for name in ["DIC", "WAIC", "LOO", "EAIC", "EBIC", "IC"]:
        assert table.loc["logit", name] == table.fits["logit"].criteria()[name]
    first, second = (fit.pointwise_criteria() for fit in table.fits.values())
    by_beetle = np.repeat(2 * (first.elpd - second.elpd), first.count.astype(int))
    assert_allclose(table["delta_LOO"], [0, by_beetle.sum()])
    assert_allclose(table["delta_LOO_se"], [0, by_beetle.std(ddof=1) * np.sqrt(481)])
    alone = compare_links(BEETLES, beetles, "L", "bayes", rng=1, ess=400)
    assert alone.loc["logit", "LOO"] == table.loc["logit", "LOO"]
    assert_allclose(compare(table.fits)["delta_LOO_se"], table["delta_LOO_se"])
    with pytest.raises(InputError, match="share no criterion"):
        compare([table.best, table.fits["logit"].model.fit()])


def test_a_bar_or_groups_means_the_mixed_model(data):
    fit = plg.PowerLinkGLMM.from_formula("grouped ~ x + (1 | g)", data, "logit").fit()
    by_bar = compare_links("grouped ~ x + (1 | g)", data, "logit")
    by_argument = compare_links("grouped ~ x", data, "logit", groups="g")
    assert by_bar["llf"].item() == by_argument["llf"].item() == fit.llf
    plain = PowerLinkGLM.from_formula("grouped ~ x", data, "logit").fit()
    assert compare([plain, fit]).index.tolist() == ["grouped ~ x + (1 | g)", "grouped ~ x"]


def logit(formula, data, **options):
    return PowerLinkGLM.from_formula(formula, data, "logit", **options).fit()


def test_fits_in_a_list_are_named_by_what_differs(data):
    fit, probit = logit("y ~ x", data), PowerLinkGLM.from_formula("y ~ x", data, "N").fit()
    assert set(compare([fit, probit]).index) == {"logit", "probit"}
    assert compare([fit, fit]).index.tolist() == ["model (1)", "model (2)"]
    scaled = logit("y ~ x", data, scale_formula="~ z")
    assert "scale ~ z" in compare([fit, scaled]).index


def test_long_labels_show_what_differs_before_pandas_cuts_them(data):
    shared = "y ~ x + I(x**2) + I(x**3) + np.tanh(x) + np.cos(x)"
    probit = PowerLinkGLM.from_formula(f"{shared} + z", data, "probit").fit()
    table = compare([logit(shared, data), logit(f"{shared} + z", data), probit])
    assert set(table.index) == {"logit, ...", "logit, ... + z", "probit, ... + z"}
    scaled = [logit(shared, data, scale_formula=f"~ x + {term}") for term in ("z", "I(z**2)")]
    assert set(compare(scaled).index) == {"scale ~ x + z", "scale ~ x + I(z ** 2)"}


def test_a_symmetric_link_has_a_skewness_of_exactly_zero(beetles):
    reversed_at_one = plg.links.get_link("RPC", alpha=1)
    table = compare_links(BEETLES, beetles, ["logit", "probit", "cauchit", reversed_at_one])
    assert set(map(str, table["skewness"])) == {"0.0"}


def test_fits_to_different_data_are_refused(data):
    fit = logit("y ~ x", data.iloc[1:])
    twin = data.index[data.y == data.y[0]][1]
    swapped = data.iloc[1:].copy()
    swapped.loc[twin, "x"] = data.x[0]
    others = {
        "599 and 600 rows": logit("y ~ x", data),
        "responses differ": logit("grouped ~ x", data.iloc[1:]),
        "weights differ": logit("y ~ x", data.iloc[1:], freq_weights=np.arange(1, 600)),
        "and so does x": logit("y ~ x", swapped.rename(index={twin: 0})),
    }
    for message, other in others.items():
        with pytest.raises(InputError, match=message):
            compare({"a": fit, "b": other})
    assert len(compare([fit, logit("y ~ x + z", data.iloc[1:].reset_index())])) == 2
    with pytest.raises(InputError, match="one is a PowerLinkGLM"):
        compare([fit, fit.model])


def test_reml_fits_are_compared_only_under_one_mean(data):
    def double(mean, dispersion, reml=True):
        return plg.DoubleGLM.from_formula(f"size ~ {mean}", data, dispersion).fit(reml=reml)

    fit = double("x + w", "~ z")
    table = compare({"constant": double("w + x", "~ 1"), "varying": fit})
    assert table.index[0] == "varying"
    assert table["aic_restricted"].iloc[0] == pytest.approx(-2 * fit.llf_restricted + 10)
    for other in double("x", "~ z"), double("x + w", "~ 1", reml=False):
        with pytest.raises(InputError, match="reml=False"):
            compare([fit, other])
    with pytest.raises(InputError, match="binary response"):
        compare_links(fit)


def test_a_spike_on_pure_noise_wins_no_comparison():
    rng = np.random.default_rng(0)
    exog = np.column_stack([np.ones(1000), rng.normal(size=(1000, 9))])
    model = plg.PowerLinkGLM(rng.binomial(1, 0.2, 1000), exog)
    table = plg.compare_links(model, links=["logit", "power_cauchit"])
    assert table.fits["power_cauchit"].aic < table.fits["logit"].aic - 4
    assert table.index[0] == "logit"
    assert "spike" in table.loc["power_cauchit", "note"]
