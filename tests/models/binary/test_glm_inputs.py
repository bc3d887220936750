"""Awkward data and designs, through the whole of a fit."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

import plinkglm as plg
from tests.support import shipped

pytestmark = pytest.mark.filterwarnings("ignore::plinkglm.BoundaryWarning")

D = pd.DataFrame({"x": np.arange(1.0, 9), "y": [0, 0, 1, 0, 0, 1, 1, 1], "g": list("aabbccdd")})
D_LOGIT = [-3.72094255, 0.82687612]  # statsmodels' Logit.
K = pd.DataFrame({"x": [0, 1, 2], "hit": [2, 3, 9], "miss": [8, 7, 1]})


def model(formula, data, link="logit", **options):
    return plg.PowerLinkGLM.from_formula(formula, data, link=link, **options)


def simulated(seed, n=300):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=n).round(1), "z": rng.integers(2, size=n)})
    return data.assign(y=rng.random(n) < special.expit(1.5 * data["x"] + data["z"]) ** 2)


def test_summary_names_the_event_and_counts_dropped_rows():
    data = D.assign(y=np.where(D["y"], " YES", "no "))
    fit = model("y ~ x", pd.concat([data, pd.DataFrame({"y": ["no"]})])).fit()
    assert_allclose(fit.params, D_LOGIT, rtol=1e-8)
    text = " ".join(str(fit.summary()).split())
    assert "event: yes" in text.lower()
    assert "Dropped (missing): 1" in text


@pytest.mark.parametrize(("shift", "factor"), [(1.7e9, 1), (0, 1e-8), (0, 1e8)])
def test_a_covariates_units_do_not_matter(shift, factor):
    data, plain = D.assign(x=D["x"] * factor + shift), model("y ~ x", D).fit()
    fit = model("y ~ x", data).fit()
    assert fit.llf == pytest.approx(plain.llf, abs=1e-10)
    assert_allclose([fit.params["x"], fit.bse["x"]], [D_LOGIT[1] / factor, plain.bse["x"] / factor])
    assert_allclose(fit.get_prediction(data).conf_int(), plain.get_prediction().conf_int())


def test_a_cubic_in_the_year_is_not_redundant():
    data = simulated(0).assign(year=lambda d: 2005 + 5 * d["x"])
    fit = model("y ~ year + I(year**2) + I(year**3)", data).fit()
    assert fit.llf == pytest.approx(model("y ~ x + I(x**2) + I(x**3)", data).fit().llf, abs=1e-6)


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        ("y ~ x + I(2 * x)", r"'x' and 'I\(2 \* x\)'"),
        ("y ~ x + I(x + 1)", r"'Intercept', 'x' and 'I\(x \+ 1\)'"),
        ("y ~ x + I(0 * x + 3)", r"'Intercept' and 'I\(0 \* x \+ 3\)'"),
        ("y ~ x + I(0 * x)", r"'I\(0 \* x\)' never varies"),
    ],
)
def test_redundant_columns_are_named_and_priors_settle_them(formula, names):
    with pytest.raises(plg.IdentificationError, match=names):
        model(formula, D).fit()
    assert np.isfinite(model(formula, D).fit_regularized().bse).all()


@pytest.mark.parametrize("link", ["logit", "PC", "RPN"])
@pytest.mark.parametrize(
    ("formula", "data", "names"),
    [
        ("y ~ x", pd.DataFrame({"x": [0, 0, 0, 0, 1, 1], "y": [0, 1, 0, 1, 1, 1]}), "by 'x':"),
        ("I(x > 4) ~ x + y", D, "by 'x':"),
        ("HG ~ NV + PI + EH", shipped("endometrial"), "by 'NV':"),
        ("y ~ 0 + g", D, r"'g\[a\]'.*'g\[d\]'"),
    ],
)
def test_separation_names_its_terms(formula, data, names, link):
    with pytest.raises(plg.PerfectSeparationError, match=names + ".*firth.*fit_bayes"):
        model(formula, data, link).fit()
    assert np.isfinite(model(formula, data, link).fit_regularized().params).all()


def test_one_separated_row_among_many_is_found_and_near_separation_is_not():
    data = simulated(1, 40_000).assign(w=np.linspace(-1, 1, 40_000), rare=np.arange(40_000) == 7)
    with pytest.raises(plg.PerfectSeparationError, match=r"by 'rare\[T.True\]':"):
        model("y ~ x + w + rare", data).fit()
    data["y"] = data["w"] > 0
    data.loc[[19_999, 20_000], "y"] = [True, False]
    assert model("y ~ w", data).fit().converged


def test_alpha_that_runs_away_is_reported_at_its_bound():
    with pytest.warns(plg.BoundaryWarning, match="upper bound.*cloglog"):
        fit = model("hit + miss ~ x", K, "scobit").fit()
    assert fit.alpha_at_bound
    assert fit.llf - np.log(special.comb(10, K["hit"])).sum() == pytest.approx(-14.8708, abs=1e-3)
    lower, upper = fit.profile_alpha().conf_int()
    assert 0 <= lower < 1000
    assert upper == np.inf
    assert fit.aic == pytest.approx(-2 * fit.llf + 6)
    assert np.isfinite(fit.t_test("x = 0").sd).all()
    assert "logit scale" in str(fit.summary())


@pytest.mark.parametrize(
    ("formula", "link", "reason"),
    [
        ("y ~ 1", "PL", "1 distinct"),
        ("y ~ I(x > 4)", "PN", "2 distinct"),
        ("y ~ x", "PG", "shifts"),
    ],
)
def test_alpha_that_is_not_identified(formula, link, reason):
    with pytest.raises(plg.IdentificationError, match=reason):
        model(formula, D, link).fit()
    assert np.isfinite(model(formula, D, link).fit_regularized().params).all()


def test_power_loglog_without_a_constant_finds_the_intercept_as_log_alpha():
    fit, plain = model("y ~ 0 + x", D, "PG").fit(), model("y ~ x", D, "loglog").fit()
    assert_allclose(fit.params, [plain.params["x"], -plain.params["Intercept"]], rtol=1e-6)


def test_dummies_for_every_level_give_the_fit_with_an_intercept():
    data = simulated(2)
    full, coded = (model(f, data, "PL").fit() for f in ("y ~ 0 + C(z) + x", "y ~ C(z) + x"))
    assert_allclose(full.predict(), coded.predict(), rtol=1e-8)
    assert full.params["C(z)[1]"] == pytest.approx(coded.params.iloc[:2].sum())


def test_counts_weights_and_rows_agree():
    weighted = K.melt("x", value_name="w").assign(y=lambda d: d["variable"] == "hit")
    single = weighted.loc[weighted.index.repeat(weighted["w"])]
    forms = [("hit + miss ~ x", K, None), ("y ~ x", weighted, "w"), ("y ~ x", single, None)]
    tables = []
    for formula, data, weights in forms:
        fit, logit = (
            model(formula, data, link, freq_weights=weights).fit() for link in ("PC", "L")
        )
        tables.append([*fit.params, *fit.bse, fit.aic - logit.aic, fit.bic - logit.bic])
    assert_allclose(tables[1:], [tables[0]] * 2, rtol=1e-6)


def test_far_tail():
    probit = plg.PowerLinkGLM([1, 0], [[-40.0], [-40.0]], link="probit")
    assert probit.loglike([1.0]) == pytest.approx(-804.608442, abs=1e-6)
    assert probit.score([1.0]) == pytest.approx(-40 * 40.024968847)
    assert np.isfinite(probit.hessian([1.0])).all()


def test_prediction_keeps_every_row_and_the_named_offset():
    data = simulated(3).assign(o=lambda d: d["z"] / 2)
    fit = model("y ~ center(x)", data, "PN", offset="o").fit()
    new = data.iloc[:3, ::-1].set_axis([7, 7, 7]).assign(x=lambda d: d["x"] * [1, np.nan, 1])
    expected = fit.fittedvalues.to_numpy()[:3] * [1, np.nan, 1]
    assert_allclose(fit.predict(new), expected)
    assert_allclose(fit.get_prediction(new).summary_frame()["mean"], expected)
    assert_allclose(fit.link.inverse(fit.predict(new, which="linear")), expected)
    assert list(fit.predict(new).index) == [7, 7, 7]


def test_simulated_counts_have_the_fitted_mean():
    fit = model("hit + miss ~ x", K).fit()
    draws = fit.simulate(size=4000, rng=0)
    assert_allclose(draws.mean(axis=1), 10 * fit.fittedvalues, atol=4 * np.sqrt(2.5 / 4000))
    assert draws.equals(fit.simulate(size=4000, rng=0))


def test_markup_in_names_stays_text():
    data = simulated(4).assign(g=lambda d: np.where(d["z"], "<b>50%_a\\", "!"))
    summary = model("y ~ x + g", data).fit().summary()
    assert "&lt;b&gt;" in summary.as_html()
    assert "<b>" not in summary.as_html()
    assert r"\textless{}b\textgreater{}50\%\_a\textbackslash{}" in summary.as_latex()


def test_logit_scale_coefficients_match_the_link_at_the_event_rate():
    data = simulated(5)
    fit, rate = model("y ~ x", data, "RPC").fit(), (data["y"].sum() + 0.5) / (len(data) + 1)
    intercept, slope = fit.logit_scale_params
    x = (special.logit(rate) - intercept) / slope + np.array([-1e-5, 1e-5])
    assert_allclose(fit.predict({"x": x}), special.expit(intercept + slope * x), atol=1e-9)


@settings(max_examples=15)
@given(st.integers(0, 1000), st.sampled_from(["L", "N", "LA", "RG"]), st.floats(1e-6, 1e6))
def test_reversal_row_order_and_scale_leave_the_fit_alone(seed, baseline, factor):
    data = simulated(seed)
    fit = model("y ~ x + z", data, f"P{baseline}").fit()
    changed = data.assign(y=~data["y"], x=data["x"] * factor).sample(frac=1, random_state=seed)
    mirror = model("y ~ x + z", changed, f"RP{baseline}").fit()
    assert mirror.llf == pytest.approx(fit.llf, abs=1e-7)
    assert mirror.alpha_at_bound == fit.alpha_at_bound
    assert_allclose(1 - mirror.predict().sort_index(), fit.predict(), atol=1e-5)


@pytest.mark.parametrize("link", ["PRG", "RPRG", "PC", "RPC", "PN", "loglog"])
def test_predictions_far_outside_the_data_keep_their_intervals(link):
    fit = model("y ~ x", simulated(6), link).fit()
    table = fit.get_prediction({"x": [-1e6, -1e3, -30, 30, 1e3, 1e6]}).summary_frame()
    assert np.isfinite(table.to_numpy()).all()
    assert table["mean"].between(table["mean_ci_lower"], table["mean_ci_upper"]).all()
