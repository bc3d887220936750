"""PowerLinkGLM against answers from elsewhere."""

import json

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import plinkglm as plg
from tests.support import DATA, external

pytestmark = pytest.mark.filterwarnings("ignore::plinkglm.BoundaryWarning")

CASES = json.loads((DATA / "glm_maximum_likelihood.json").read_text())["cases"]


def single_beetles():
    counts = plg.datasets.load_beetles().melt("logdose", var_name="outcome")
    rows = counts.loc[counts.index.repeat(counts["value"])]
    return rows.assign(y=rows["outcome"] == "killed")


def public(name):
    """Return a formula and a data set that statsmodels or scikit-learn ships."""
    if name == "cancer":
        from sklearn.datasets import load_breast_cancer

        data = load_breast_cancer(as_frame=True).frame.rename(columns=lambda c: c.replace(" ", "_"))
        return "target ~ mean_radius + mean_texture + mean_smoothness", data
    formula = {
        "anes96": "vote ~ selfLR + age + educ + income",
        "fair": "I(affairs > 0) ~ rate_marriage + yrs_married + religious",
        "star98": "NABOVE + NBELOW ~ LOWINC + PERASIAN + PERBLACK",
        "modechoice": "choice ~ ttme + gc + hinc",
    }[name]
    return formula, getattr(sm.datasets, name).load_pandas().data


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['data']}-{case['link']}")
def test_reference_maxima(case):
    data = single_beetles() if case["data"] == "beetles" else external(case["data"])
    fit = plg.PowerLinkGLM.from_formula(case["formula"], data, link=case["link"]).fit()
    assert fit.converged
    if "llf_at_least" in case:
        assert fit.llf >= case["llf_at_least"]
        return
    assert fit.llf == pytest.approx(case["llf"], abs=1e-4)
    assert fit.alpha_at_bound == case["alpha_at_bound"]
    assert np.isnan(fit.bse["log_alpha"]) == case["alpha_at_bound"]
    if "bse" in case:
        # The reference has four digits, from a numerical Hessian on a flat profile.
        assert_allclose(fit.bse, case["bse"], rtol=5e-3)
        assert (np.abs(fit.params - list(case["params"].values())) < 1e-3 * fit.bse).all()


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("logit", "Logit"),
        ("PL", "Logit"),
        ("RPL", "Logit"),
        ("PN", "Probit"),
        ("RPC", "Cauchy"),
        ("PRG", "CLogLog"),
        ("RPRG", "LogLog"),
        ("RPG", "CLogLog"),
    ],
)
def test_alpha_of_one_is_statsmodels_newton_fit(ours, theirs):
    formula, data = public("star98")
    offset = data["PERHISP"].to_numpy() / 100
    link = plg.links.get_link(ours, alpha=1)
    fit = plg.PowerLinkGLM.from_formula(formula, data, link=link, offset=offset).fit()
    family = sm.families.Binomial(getattr(sm.families.links, theirs)())
    reference = smf.glm(formula, data, family=family, offset=offset).fit(method="newton")
    assert_allclose(fit.params, reference.params, rtol=1e-6)
    assert_allclose(fit.bse, reference.bse, rtol=1e-6)
    assert_allclose([fit.llf, fit.aic], [reference.llf, reference.aic], rtol=1e-10)
    expected = reference.get_prediction(data, offset=offset).summary_frame()
    assert_allclose(fit.get_prediction(data, offset=offset).summary_frame(), expected, rtol=1e-6)


@pytest.mark.parametrize("link", plg.links.IDENTIFIABLE_LINKS)
@pytest.mark.parametrize("name", ["anes96", "cancer", "modechoice", "star98"])
def test_fit_reaches_the_best_of_a_dense_profile(name, link):
    model = plg.PowerLinkGLM.from_formula(*public(name), link=link)
    fit, likelihood = model.fit(), model.likelihood
    lower, upper = np.log(fit.profile_alpha().bounds)
    best, start = -np.inf, np.zeros(len(fit.params) - 1)
    for log_alpha in np.linspace(upper, lower, 30):

        def loss(t, log_alpha=log_alpha):
            value, gradient = likelihood.gradient(np.append(t, log_alpha)[None])
            return -max(value[0], -1e30), -gradient[0, :-1]

        found = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxfun": 40})
        best, start = max(best, -found.fun), found.x
    assert fit.converged
    assert fit.llf >= best - 1e-6


def test_profile_interval_and_test_agree_with_a_separate_optimiser():
    beetles = plg.datasets.load_beetles()
    fit = plg.PowerLinkGLM.from_formula("killed + survived ~ logdose", beetles).fit()
    dose, trials = (beetles["logdose"] - 1.8) * 30, beetles["killed"] + beetles["survived"]

    def deviance(alpha):
        def loss(beta):
            p = special.expit(beta[0] + beta[1] * dose) ** alpha
            return -stats.binom.logpmf(beetles["killed"], trials, p).sum()

        return 2 * (fit.llf + optimize.minimize(loss, [0, 1], method="Nelder-Mead", tol=1e-9).fun)

    ends = fit.profile_alpha().conf_int()
    assert_allclose([deviance(end) for end in ends], stats.chi2.isf(0.05, 1), atol=1e-5)
    assert_allclose(fit.shape_diagnostics().loc["alpha"], [fit.alpha, *ends])
    assert fit.test_alpha().statistic == pytest.approx(deviance(1), abs=1e-6)
    assert fit.test_alpha(0.5).pvalue == pytest.approx(stats.chi2.sf(deviance(0.5), 1), abs=1e-6)
    frame = fit.profile_alpha().summary_frame()
    assert_allclose(
        frame["deviance"].iloc[[20, 30]], frame["alpha"].iloc[[20, 30]].map(deviance), atol=1e-5
    )


def test_prediction_errors_include_alpha():
    formula, data = public("fair")
    fit = plg.PowerLinkGLM.from_formula(formula, data, link="RPC").fit()
    new, params = data.iloc[::900], fit.params.to_numpy()
    steps = 1e-6 * np.eye(len(params))
    slopes = (
        np.array(
            [fit.model.predict(params + h, new) - fit.model.predict(params - h, new) for h in steps]
        )
        / 2e-6
    )
    expected = np.sqrt(np.diag(slopes.T @ fit.cov_params().to_numpy() @ slopes))
    assert not fit.alpha_at_bound
    assert_allclose(fit.get_prediction(new).se_mean, expected, rtol=1e-6)


@pytest.mark.parametrize(("name", "at_bound"), [("RPL", True), ("PL", False)])
def test_prediction_interval_is_the_likelihood_ratio_interval(name, at_bound):
    beetles = plg.datasets.load_beetles()
    fit = plg.PowerLinkGLM.from_formula("killed + survived ~ logdose", beetles, link=name).fit()
    dose, trials = (beetles["logdose"] - 1.72) * 30, beetles["killed"] + beetles["survived"]

    def deviance(p):
        def loss(point):
            link = plg.links.get_link(name, np.exp(point[1]))
            fitted = link.inverse(link(p) + point[0] * dose).clip(1e-300, 1 - 1e-15)
            return -stats.binom.logpmf(beetles["killed"], trials, fitted).sum()

        found = optimize.minimize(loss, [1, 0], bounds=[(0.1, 9), (-3, np.log(1e3))], tol=1e-12)
        return 2 * (fit.llf + found.fun)

    assert fit.alpha_at_bound == at_bound
    prediction = fit.get_prediction({"logdose": [1.72]})
    estimate = prediction.predicted_mean[0]
    exact = [optimize.brentq(lambda p: deviance(p) - 3.8415, estimate, far) for far in (0.1, 0.4)]
    # Given alpha the interval is Wald's, which is off by a few per cent of its width on 481 trials.
    assert_allclose(prediction.conf_int()[0], exact, atol=0.03 * np.ptp(exact))


@pytest.mark.parametrize("link", ["PL", "RPN", "PC", "SPL"])
def test_model_derivatives_match_finite_differences(link):
    model = plg.PowerLinkGLM.from_formula(*public("anes96"), link=link)
    params = np.array([-2.0, 0.4, 0.01, 0.05, -0.02, -3.0 if link == "PC" else 0.3])
    steps = 1e-6 * np.eye(len(params))
    score = [(model.loglike(params + h) - model.loglike(params - h)) / 2e-6 for h in steps]
    hessian = [(model.score(params + h) - model.score(params - h)) / 2e-6 for h in steps]
    assert_allclose(model.score(params), score, rtol=1e-6)
    assert_allclose(model.hessian(params), hessian, rtol=1e-6)
    assert_allclose(model.score_obs(params).sum(axis=0), score, rtol=1e-6)
    assert model.loglikeobs(params).sum() == pytest.approx(model.loglike(params))


@pytest.mark.parametrize("link", ["PL", "RPN", "RPLA", "PC"])
def test_large_data_reach_the_maximum_that_walking_all_rows_finds(link, monkeypatch):
    rng = np.random.default_rng(4)
    exog = np.column_stack([np.ones(30_000), rng.standard_t(3, 30_000), rng.random(30_000) < 0.002])
    endog = rng.random(30_000) < 0.001 + 0.99 * special.expit(exog @ [-2, 1, 1]) ** 2
    model = plg.PowerLinkGLM(endog, exog, link=link)
    assert model.likelihood.sketch(model.likelihood.start()) is not None
    sketched = model.fit()
    monkeypatch.setattr(type(model.likelihood), "sketch", lambda *_: None)
    walked = model.fit()
    assert sketched.llf == pytest.approx(walked.llf, abs=1e-6)
    assert_allclose(
        sketched.profile_alpha().conf_int(), walked.profile_alpha().conf_int(), rtol=1e-3
    )
