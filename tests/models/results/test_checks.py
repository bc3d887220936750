"""The checks and pictures on all three models, by maximum likelihood and by Bayes."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import special, stats

import plinkglm as plg
from plinkglm.exceptions import InputError
from tests.support import external


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    group, x = np.repeat(np.arange(60), 5), rng.normal(size=300)
    eta = x - 0.5 + 1.5 * rng.normal(size=60)[group]
    columns = {"g": group, "x": x, "y": rng.binomial(1, special.expit(eta))}
    columns["plain"] = rng.binomial(1, special.expit(x - 1))
    columns["size"] = rng.gamma(np.exp(2 - x / 2), np.exp(x) / np.exp(2 - x / 2))
    return pd.DataFrame(columns, [f"row {i}" for i in range(300)])


@pytest.fixture(scope="module")
def fits(data):
    models = {
        "glm": plg.PowerLinkGLM.from_formula("plain ~ x", data, "logit"),
        "mixed": plg.PowerLinkGLMM.from_formula("y ~ x + (1 | g)", data, link="logit"),
        "double": plg.DoubleGLM.from_formula(
            "size ~ x", data, dispersion_formula="~ x", family="gamma"
        ),
    }
    return {name: (model.fit(), model.fit_bayes(ess=400, rng=0)) for name, model in models.items()}


@pytest.fixture(params=["glm", "mixed", "double"])
def pair(request, fits):
    return fits[request.param]


def test_a_true_model_passes_every_check(pair, data):
    for fit in pair:
        values = fit.quantile_residuals(rng=1)
        assert values.index.equals(data.index)
        assert stats.kstest(values, "norm").pvalue > 0.01
        for kind in ("cumulative", "quantile"):
            # A right model has the smallest p-value at one seed in forty, so three seeds vote.
            pvalues = [fit.envelope(kind, simulations=39, rng=seed).pvalue for seed in (1, 2, 3)]
            assert np.median(pvalues) > 1 / 40
        assert fit.predictive_check(replications=200, rng=1).pvalues.between(0.02, 0.98).all()


def test_both_kinds_of_fit_tell_the_same_story(pair):
    fit, posterior = pair
    for name in ("resid_response", "resid_pearson", "resid_deviance"):
        assert np.corrcoef(getattr(fit, name), getattr(posterior, name))[0, 1] > 0.98
    moved = fit.get_influence().summary_frame()["dffits_internal"] ** 2
    assert stats.spearmanr(moved, posterior.get_influence().kl).statistic > 0.8


def test_the_panel_is_complete_and_reproducible(pair):
    for fit in pair:
        figure = fit.plot_diagnostics(rng=1, fig=Figure())
        assert all(ax.has_data() and ax.get_xlabel() and ax.get_ylabel() for ax in figure.axes)
        assert fit.quantile_residuals(rng=2).equals(fit.quantile_residuals(rng=2))


def test_a_check_that_does_not_apply_leaves_its_reason_in_the_panel(data):
    fit = plg.PowerLinkGLM.from_formula("plain ~ 1", data, "logit").fit()
    blank = [ax for ax in fit.plot_diagnostics(rng=1, fig=Figure()).axes if not ax.axison]
    assert len(blank) == 1 and "exactly" in blank[0].texts[0].get_text()


def test_plots_show_the_results_own_numbers(fits):
    fit, posterior = fits["glm"]
    x, curve = fit.plot_fit(ax=Figure().subplots()).lines[1].get_data()
    assert_allclose(curve, fit.predict(pd.DataFrame({"x": x})))
    bars = posterior.plot_forest(ax=Figure().subplots()).collections[0].get_segments()
    assert_allclose(np.array(bars)[:, :, 0], posterior.conf_int(hpd=True))
    assert len(posterior.plot_trace(fig=Figure()).axes) == 4
    for fit in fits["mixed"]:
        effects = fit.plot_random_effects(ax=Figure().subplots()).lines[1].get_xdata()
        expected = np.sort(np.ravel(pd.DataFrame(fit.random_effects)))[::-1]
        assert_allclose(effects, expected, atol=1e-5)  # Draws of effects have single precision.
        assert fit.plot_group_profiles("x", ax=Figure().subplots()).get_xlabel() == "x"


def test_the_profile_plot_marks_the_estimate_and_the_cutoff():
    beetles = plg.datasets.load_beetles()
    fit = plg.PowerLinkGLM.from_formula("killed + survived ~ logdose", beetles).fit()
    _, top, cutoff, _ = fit.profile_alpha().plot(ax=Figure().subplots()).lines
    assert_allclose(top.get_xydata()[0], [fit.alpha, fit.llf])
    assert cutoff.get_ydata()[0] == pytest.approx(fit.llf - 1.920729)


def test_plots_of_another_model_are_refused(fits):
    with pytest.raises(InputError, match="binary response"):
        fits["double"][0].plot_roc()
    with pytest.raises(InputError, match="mixed model"):
        fits["glm"][0].plot_random_effects()


def test_a_constant_variance_gives_the_influence_of_least_squares(data):
    ours = plg.DoubleGLM.from_formula("size ~ x", data).fit(reml=True).get_influence()
    theirs = smf.ols("size ~ x", data).fit().get_influence()
    columns = ["cooks_d", "standard_resid", "hat_diag"]
    assert_allclose(ours.summary_frame()[columns], theirs.summary_frame()[columns], rtol=1e-6)
    assert_allclose(ours.d_params, theirs.dfbeta, rtol=1e-6)


def test_a_continuous_outlier_keeps_its_size_where_its_tail_underflows():
    y = np.append(np.random.default_rng(0).normal(size=3000), 1e4)
    fit = plg.DoubleGLM(y, np.ones((len(y), 1))).fit()
    assert_allclose(fit.quantile_residuals(), stats.zscore(y), rtol=1e-6)


def test_mixed_leverage_is_the_diagonal_of_hendersons_hat_matrix(fits, data):
    fit = fits["mixed"][0]
    design = np.column_stack([np.ones(300), data["x"], np.eye(60)[data["g"]]])
    weighted = design * np.sqrt(fit.fittedvalues * (1 - fit.fittedvalues)).to_numpy()[:, None]
    penalty = np.diag(np.r_[0, 0, np.full(60, fit.params["sd(g)"] ** -2)])
    hat = weighted @ np.linalg.solve(weighted.T @ weighted + penalty, weighted.T)
    assert_allclose(fit.get_influence().hat_matrix_diag, np.diag(hat), rtol=1e-6)


def test_group_criteria_match_gauss_hermite_quadrature(fits, data):
    posterior = fits["mixed"][1]
    intercept, slope, sd = posterior.draws.to_numpy().T[:, :, None]
    sign, likelihood = 2 * data["y"].to_numpy() - 1, 0
    for node, weight in zip(*special.roots_hermitenorm(30), strict=True):
        rows = special.expit(sign * (intercept + slope * data["x"].to_numpy() + sd * node))
        likelihood += weight / np.sqrt(2 * np.pi) * rows.reshape(-1, 60, 5).prod(axis=2)
    waic = -2 * (np.log(likelihood.mean(axis=0)) - np.log(likelihood).var(axis=0, ddof=1)).sum()
    assert posterior.criteria("group")["WAIC"] == pytest.approx(waic, abs=0.1)  # The quadrature's.


def test_a_right_mixed_model_looks_right_although_its_effects_follow_the_data():
    rng = np.random.default_rng(0)
    group, x = np.repeat(np.arange(1500), 3), rng.normal(size=4500)
    y = rng.binomial(1, special.expit(x + 2 * rng.normal(size=1500)[group]))
    frame = pd.DataFrame({"y": y, "x": x, "g": group})
    fit = plg.PowerLinkGLMM.from_formula("y ~ x + (1 | g)", frame, link="logit").fit()
    assert fit.quantile_residuals(rng=1).std() == pytest.approx(1, abs=0.03)
    trend = fit.plot_residuals(rng=1, ax=Figure().subplots()).lines[2].get_ydata()
    assert np.abs(trend).max() < 0.2  # Three standard errors of a bin.
    predicted, observed = fit.plot_calibration(ax=Figure().subplots()).lines[1].get_data()
    assert_allclose(observed, predicted, atol=0.07)  # Likewise.


# Their largest Pareto k falls on either side of 0.7, by the seed.
@pytest.mark.filterwarnings("ignore:LOO is unreliable")
def test_the_influential_rows_of_madras_are_the_thesis():
    """de la Cruz Huayanay (2023) names these five, counted from 1, and prints Table 17."""
    formula = "resp ~ gender + month + (1 | id)"
    model = plg.PowerLinkGLMM.from_formula(formula, external("madras"), link="power_probit")
    posterior = model.fit_bayes("huayanay2023", rng=0)
    # The fifth and the sixth are within Monte Carlo error of each other.
    assert {654, 804, 247, 898, 834} <= set(posterior.get_influence().largest(6).index + 1)
    # Both runs have a Monte Carlo error of about 1.
    assert_allclose(posterior.criteria()[["DIC", "WAIC", "LOO"]], [654.1, 668.2, 672.1], atol=2.5)


def test_case_deletion_keeps_the_priors(data):
    priors = plg.Priors(coef={"x": stats.norm(5, 0.01)})
    model = plg.PowerLinkGLM.from_formula("plain ~ x", data, "logit")
    table = model.fit_bayes(priors, ess=400, rng=0).case_deletion(["row 1", "row 2"], rng=1)
    assert table.loc["x", "without"] == pytest.approx(5, abs=0.02)
