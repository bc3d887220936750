"""PowerLinkGLMM by maximum likelihood."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import plinkglm as plg
from plinkglm import BoundaryWarning, IdentificationError, InputError, PerfectSeparationError
from tests.support import external, shipped

formula_model = plg.PowerLinkGLMM.from_formula
CBPP = shipped("cbpp").assign(healthy=lambda frame: frame["size"] - frame["incidence"])
HERDS = "incidence + healthy ~ C(period) + (1 | herd)"
TOENAIL = "severe ~ treatment * time + (1 | patient)"


@pytest.fixture(scope="module")
def herds():
    return formula_model(HERDS, CBPP, "logit").fit()


@pytest.fixture(scope="module")
def panel():
    rng = np.random.default_rng(3)
    group, (x, w) = np.arange(600) // 15, rng.normal(size=(2, 600))
    effects = rng.normal(size=(40, 2))[group]
    y = rng.logistic(size=600) < -0.5 + x + 1.2 * effects[:, 0] + effects[:, 1] * x
    return pd.DataFrame({"y": y, "x": x, "w": w, "g": [f"g{code:02}" for code in group]})


@pytest.fixture(scope="module")
def slopes(panel):
    return formula_model("y ~ x + (1 + x | g)", panel, "logit").fit()


# A separate NumPy search with the effects integrated on a dense grid. The logits and the probit
# agree with lme4 2.0-6 at 50 to 100 nodes.
@pytest.mark.parametrize(
    ("link", "llf", "params"),
    [
        ("L", -375.2267, [1.6424, -1.1594, -0.54337, 2.1969]),
        ("N", -376.626, [0.88134, -0.63466, -0.2998, 1.2287]),
        ("C", -364.5255, [4.2197, -2.8595, -1.2154, 4.8875]),
        ("PC", -361.0483, [3.6247, -2.068, -0.87021, 0.331, 3.5035]),
    ],
)
def test_madras(link, llf, params):
    fit = formula_model("resp ~ gender + month + (1 | id)", external("madras"), link).fit()
    assert_allclose(fit.llf, llf, atol=2e-3)
    assert_allclose(fit.params, params, rtol=2e-3)


def test_madras_with_alpha_at_its_bound():
    data = external("madras")
    with pytest.warns(BoundaryWarning, match="upper bound"):
        fit = formula_model("resp ~ gender + month + (1 | id)", data, "PL").fit()
    assert_allclose(fit.llf, -372.1184, atol=2e-3)
    assert_allclose(fit.params, [8.4059, -0.74528, -0.33452, 6.908, 1.4118], rtol=1e-3)
    assert np.isnan(fit.bse).tolist() == [False, False, False, True, False]
    for level in ("conditional", "marginal"):
        table = fit.get_prediction(data.iloc[:3], level=level).summary_frame()
        assert table.eval("0 < mean_ci_lower < mean < mean_ci_upper < 1").all()


def test_contraception_with_a_random_slope():
    formula = "use ~ age + urban + (1 + urban | district)"
    fit = formula_model(formula, external("contraception"), "logit").fit()
    assert_allclose(fit.llf, -1241.6627, atol=2e-3)
    assert_allclose(fit.fe_params, [-0.72085, 0.74222, 0.009272], rtol=1e-3)
    assert_allclose(fit.cov_re, [[0.3633, -0.407], [-0.407, 0.6962]], rtol=1e-3)


def test_toenail_matches_lme4_at_100_nodes():
    fit = formula_model(TOENAIL, plg.datasets.load_toenail(), "logit").fit()
    assert_allclose(fit.llf, -625.3975, atol=1e-3)
    assert_allclose(fit.params, [-1.6183, -0.16077, -0.391, -0.13679, 4.0066], rtol=3e-4)
    assert_allclose(fit.bse_fe, [0.434263, 0.583930, 0.044380, 0.068013], rtol=5e-4)
    assert fit.quadrature_error < 1e-3 and "Quadrature error" in fit.summary().as_text()


def test_toenail_power_logit_runs_to_the_log_link():
    with pytest.warns(BoundaryWarning, match="lower bound"):
        fit = formula_model(TOENAIL, plg.datasets.load_toenail(), "PL").fit()
    assert fit.converged and fit.llf > -605.717


def test_cbpp_matches_lme4_at_25_nodes(herds):
    assert_allclose(herds.llf, -91.983369, atol=1e-4)
    assert_allclose(
        herds.params, [-1.3992237, -0.9914089, -1.1278096, -1.579481, 0.6475199], atol=1e-4
    )


def test_laplace_matches_lme4(herds):
    # glmer(cbind(incidence, size - incidence) ~ period + (1 | herd), cbpp, binomial, control =
    # glmerControl(tolPwrss = 1e-13)), lme4 2.0-6.
    fit = formula_model(HERDS, CBPP, "logit", integration="laplace").fit()
    assert_allclose(fit.llf, -92.026282, atol=1e-4)
    assert_allclose(fit.params, [-1.398532, -0.992316, -1.128664, -1.580316, 0.642270], atol=2e-4)
    assert_allclose(fit.bse_fe, [0.232473, 0.306641, 0.326637, 0.427437], rtol=2e-3)
    assert_allclose(
        fit.random_effects["Intercept"].iloc[:3], [0.590021, -0.298903, 0.406254], atol=2e-4
    )
    assert_allclose(fit.quadrature_error, herds.llf - fit.llf, atol=2e-3)


def test_counts_weights_and_rows_agree(herds):
    sick, well = (CBPP.assign(y=y, n=CBPP[name]) for y, name in ((1, "incidence"), (0, "healthy")))
    weighted = pd.concat([sick, well], ignore_index=True)
    single = weighted.loc[weighted.index.repeat(weighted["n"])].sample(frac=1, random_state=0)
    for data, options in ((weighted, {"freq_weights": "n"}), (single, {})):
        fit = formula_model("y ~ C(period)", data, "logit", groups="herd", **options).fit()
        assert_allclose([fit.params, fit.bse], [herds.params, herds.bse], rtol=1e-6)


def test_the_ways_to_ask_for_random_terms(panel, slopes):
    assert list(slopes.params.index[2:]) == ["sd(g)", "sd(g:x)", "cor(g:Intercept,x)"]
    exog = np.column_stack([np.ones(600), panel["x"]])
    by_argument = formula_model("y ~ x", panel, "logit", groups="g", re_formula="~ x")
    for model in (by_argument, plg.PowerLinkGLMM(panel["y"], exog, panel["g"], exog, "logit")):
        assert_allclose(model.fit().params, slopes.params, rtol=1e-6)
    for term, names in {"(1 + x || g)": ["sd(g)", "sd(g:x)"], "(0 + x | g)": ["sd(g:x)"]}.items():
        fit = formula_model(f"y ~ x + {term}", panel, "logit").fit()
        assert list(fit.params.index[2:]) == names and fit.llf < slopes.llf


@pytest.mark.parametrize(("shift", "scale"), [(2000, 1), (1.7e6, 1), (0, 1e8), (0, 1e-8)])
def test_the_units_of_a_random_slope_do_not_matter(panel, slopes, shift, scale):
    moved = panel.assign(x=shift + scale * panel["x"])
    fit = formula_model("y ~ x + (1 + x | g)", moved, "logit").fit()
    assert_allclose(fit.llf, slopes.llf, atol=1e-3)
    assert_allclose(
        fit.params[["x", "sd(g:x)"]] * scale, slopes.params[["x", "sd(g:x)"]], rtol=1e-3
    )
    assert_allclose(fit.predict(), slopes.predict(), atol=1e-3)


def test_an_offset_stands_in_for_a_coefficient(panel, slopes):
    data = panel.assign(known=slopes.params["x"] * panel["x"])
    fit = formula_model("y ~ 1 + (1 + x | g)", data, "logit", offset="known").fit()
    assert_allclose(fit.params, slopes.params.drop("x"), atol=1e-4)


def test_a_reverse_link_mirrors_the_power_link(panel):
    power = formula_model("y ~ x + (1 | g)", panel, plg.links.PowerProbit(3)).fit()
    reverse = formula_model("I(~y) ~ x + (1 | g)", panel, plg.links.ReversePowerProbit(3)).fit()
    assert_allclose(reverse.params * [-1, -1, 1], power.params, rtol=1e-4)
    assert_allclose(reverse.random_effects, -power.random_effects, atol=1e-3)
    for level in ("conditional", "marginal"):
        ours, theirs = (fit.get_prediction(level=level) for fit in (power, reverse))
        assert_allclose(ours.conf_int(), 1 - theirs.conf_int()[:, ::-1], atol=1e-3)


def test_the_models_own_derivatives(slopes):
    model, params = slopes.model, slopes.params.to_numpy()
    assert_allclose([model.loglike(params), model.loglikeobs(params).sum()], slopes.llf, atol=1e-6)
    assert model.score_obs(params).shape == (40, 5)
    assert_allclose(np.linalg.inv(-model.hessian(params)), slopes.cov_params(), atol=1e-5)
    away, steps = params * 0.8, 1e-3 * np.eye(5)
    slope = [(model.score(away + step) - model.score(away - step)) / 2e-3 for step in steps]
    assert_allclose(model.hessian(away), slope, atol=0.05)


def test_a_singular_fit():
    data = pd.DataFrame({"y": [0, 0, 0, 1] * 6, "g": np.arange(24) // 4})
    with pytest.warns(BoundaryWarning, match="singular"):
        fit = formula_model("y ~ 1 + (1 | g)", data, "logit").fit()
    assert fit.is_singular and fit.params["sd(g)"] == 0 and np.isnan(fit.bse["sd(g)"])
    assert_allclose([fit.params["Intercept"], fit.llf], [-1.0986123, -13.4960435], atol=1e-6)
    assert_allclose(fit.bse["Intercept"], (24 * 0.25 * 0.75) ** -0.5, rtol=1e-4)
    assert fit.test_zero_variance().pvalue == 1 and not fit.random_effects.to_numpy().any()
    assert_allclose(
        [fit.predict(level=level) for level in ("conditional", "marginal")], 0.25, rtol=1e-5
    )

    lower, upper = fit.conf_int().loc["sd(g)"]
    profile = max(fit.model.loglike([mean, upper]) for mean in np.linspace(-1.6, -1.0, 31))
    assert_allclose([lower, 2 * (fit.llf - profile)], [0, stats.chi2.isf(0.05, 1)], atol=5e-3)


def test_a_perfect_correlation_is_singular(panel):
    with pytest.warns(BoundaryWarning, match="singular"):
        fit = formula_model("y ~ x + (1 + w | g)", panel, "logit").fit()
    assert fit.is_singular and np.isclose(abs(fit.params.iloc[-1]), 1)
    assert np.isnan(fit.bse).tolist() == [False] * 4 + [True]


def test_a_climb_leaves_a_zero_variance_that_is_no_maximum(herds):
    plain = plg.PowerLinkGLM.from_formula(HERDS.partition(" + (")[0], CBPP, "logit").fit()
    fit = herds.model.fit(start_params=[*plain.params, 0.0], maxiter=30)
    assert_allclose(fit.llf, herds.llf, atol=1e-4)


def test_zero_variance_tests_allow_for_the_boundary(herds, slopes, panel):
    plain = plg.PowerLinkGLM.from_formula(HERDS.partition(" + (")[0], CBPP, "logit").fit()
    statistic = 2 * (herds.llf - plain.llf)
    assert_allclose(herds.test_zero_variance(), [statistic, stats.chi2.sf(statistic, 1) / 2, 1])
    statistic = 2 * (slopes.llf - formula_model("y ~ x + (1 | g)", panel, "logit").fit().llf)
    expected = statistic, stats.chi2.sf(statistic, [1, 2]).mean(), 2
    assert_allclose(slopes.test_zero_variance("x"), expected, rtol=1e-3)


def test_intervals_stay_in_range(slopes):
    lower, upper = slopes.conf_int(1e-9).to_numpy().T
    assert (lower < slopes.params).all() and (slopes.params < upper).all()
    assert lower[2:4].min() > 0 and -1 < lower[4] < upper[4] < 1


def test_predictions_for_known_new_and_missing_groups(slopes):
    new = pd.DataFrame({"x": [0.5, 0.5, 0.5], "g": ["g03", "other", None]})
    design, u = np.array([1, 0.5]), stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)
    eta, effect = design @ slopes.fe_params, design @ slopes.random_effects.loc["g03"]
    averaged = special.expit(eta + u * np.sqrt(design @ slopes.cov_re @ design)).mean()
    assert_allclose(slopes.predict(new), [special.expit(eta + effect), averaged, np.nan], rtol=1e-5)
    assert_allclose(slopes.predict(new, which="linear"), [eta + effect, eta, np.nan])
    assert_allclose(slopes.predict(new[["x"]], level="marginal"), averaged, rtol=1e-5)
    assert_allclose(slopes.get_prediction(new).predicted, slopes.predict(new))
    with pytest.raises(InputError, match="'conditional' or 'marginal'"):
        slopes.predict(new, level="population")


def test_a_large_group_is_predicted_as_surely_as_its_own_rate():
    # The intercept is vague with five groups, but each group's predicted effect makes up for it.
    data = pd.DataFrame({"yes": [1000, 3000, 5000, 6000, 8000], "g": range(5)})
    fit = formula_model("yes + I(10000 - yes) ~ 1 + (1 | g)", data, "logit").fit()
    rate = data["yes"] / 10_000
    assert_allclose(fit.get_prediction().se_mean, np.sqrt(rate * (1 - rate) / 10_000), rtol=0.01)
    logits = special.logit(rate)
    assert_allclose(fit.bse["Intercept"], logits.std(ddof=0) / np.sqrt(5), rtol=0.01)


def test_simulated_rows_share_their_groups_effects(slopes):
    new = pd.DataFrame({"x": 0.0, "g": ["g01", "g01", "a", "a", "b"]})
    fresh, given = (
        np.corrcoef(slopes.simulate(new, size=4000, rng=0, conditional=conditional))
        for conditional in (False, True)
    )
    assert min(fresh[0, 1], fresh[2, 3], given[2, 3]) > 0.12
    assert np.abs([fresh[1, 2], fresh[3, 4], given[0, 1]]).max() < 0.06


@pytest.mark.parametrize(
    ("formula", "error", "message"),
    [
        ("y ~ x + (1 | g) + (1 | pair)", InputError, "one grouping factor"),
        ("y ~ x + (1 | g/pair)", InputError, "one grouping factor"),
        ("y ~ x + (C(five) | g)", InputError, "5 random effects.*limited to 4"),
        ("y ~ x + (1 | row)", IdentificationError, "single trial"),
        ("y ~ x + (1 + arm | g)", IdentificationError, "does not vary within groups"),
        ("y ~ x + (x + I(2 * x) | g)", IdentificationError, "repeats the others"),
        ("arm ~ x + (1 | g)", PerfectSeparationError, "no group has both"),
        ("I(x > level) ~ x + (1 | g)", PerfectSeparationError, "separated"),
    ],
)
def test_refusals(panel, formula, error, message):
    row = np.arange(600)
    data = panel.assign(
        row=row, pair=row % 2, five=row % 5, arm=row // 15 % 2, level=row // 15 % 3 - 1
    )
    with pytest.raises(error, match=message):
        formula_model(formula, data, "logit").fit()


def test_a_vague_deviations_interval_allows_for_alpha():
    rng = np.random.default_rng(5)
    group, x = np.arange(200) // 4, rng.normal(size=200)
    data = pd.DataFrame({"x": x, "g": group})
    data["y"] = rng.logistic(size=200) < 1 + 1.5 * x + 0.8 * rng.normal(size=50)[group]
    free = formula_model("y ~ x + (1 | g)", data, "PL").fit()
    fixed = formula_model("y ~ x + (1 | g)", data, free.link).fit()
    sd, upper = free.params["sd(g)"], free.conf_int().loc["sd(g)", 1]
    assert upper > max(1.2 * fixed.conf_int().loc["sd(g)", 1], sd + 1.96 * free.bse["sd(g)"])


def test_a_slope_on_a_unix_time_predicts_as_one_on_a_small_number(panel, slopes, tmp_path):
    late = panel.assign(x=panel.x + 1.7e9)
    fit = formula_model("y ~ x + (1 + x | g)", late, "logit").fit()
    assert_allclose(fit.random_effects["x"], slopes.random_effects["x"], atol=1e-3)
    assert_allclose(fit.random_effects_sd["x"], slopes.random_effects_sd["x"], rtol=1e-3)
    fit.remove_data()
    fit.save(tmp_path / "fit.npz")
    found = plg.load(tmp_path / "fit.npz").get_prediction(late).summary_frame()
    assert_allclose(found, slopes.get_prediction(panel).summary_frame(), atol=1e-3)


def test_residuals_under_a_slope_on_a_unix_time_are_standard_normal(panel):
    fit = formula_model("y ~ x + (1 + x | g)", panel.assign(x=panel.x + 1.7e9), "logit").fit()
    assert_allclose(np.std(fit.quantile_residuals(rng=1)), 1, atol=0.1)


def test_draws_of_a_slope_far_from_zero_keep_double_precision(panel):
    model = formula_model("y ~ x + (1 + x | g)", panel.assign(x=panel.x + 100), "logit")
    posterior = model.fit_bayes(ess=100, rng=1, progress=False)
    assert (posterior.random_effects_draws.dtypes == np.float64).all()
    assert np.corrcoef(posterior.predict(), model.fit().predict())[0, 1] > 0.9


def test_the_summary_does_not_credit_the_groups_to_the_covariates(herds):
    assert "LLR p-value" not in herds.summary().as_text()


def test_the_profile_of_many_groups_is_that_of_fits_at_a_fixed_alpha():
    rng = np.random.default_rng(0)
    group, x = np.arange(15_000) // 10, rng.normal(size=15_000)
    y = rng.random(15_000) < special.expit(-1 + 2 * x + rng.normal(size=1500)[group]) ** 0.5

    def fitted(link):
        return plg.PowerLinkGLMM(y, np.c_[x**0, x], group, link=link).fit()

    fit = fitted("power_logit")
    assert_allclose(fit.test_alpha().statistic, 2 * (fit.llf - fitted("logit").llf), atol=0.01)
    for end in fit.profile_alpha().conf_int():
        deviance = 2 * (fit.llf - fitted(plg.links.get_link("power_logit", end)).llf)
        assert_allclose(deviance, stats.chi2.isf(0.05, 1), atol=0.02)
