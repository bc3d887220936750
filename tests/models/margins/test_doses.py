"""Effective doses against closed forms, Fieller's theorem and the draws of a posterior."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import plinkglm as plg
from plinkglm import InputError, PowerLinkGLM
from plinkglm.exceptions import collected_warnings

BEETLES = plg.datasets.load_beetles()
COUNTS = "killed + survived ~ "


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.uniform(0, 10, 1500), "z": rng.normal(2, 1, 1500)})
    data["g"], data["group"] = rng.choice(["a", "b"], 1500), np.arange(1500) % 30
    shift = 0.5 * (data.z - 2) + 0.5 * (data.g == "b")
    data["hump"] = rng.random(1500) < special.expit(1 - 0.2 * (data.x - 5) ** 2 + shift)
    effects = rng.normal(size=30)[data.group]
    data["y"] = rng.random(1500) < special.expit(data.x - 5 + shift + effects)
    return data


@pytest.fixture(scope="module")
def hump(data):
    return PowerLinkGLM.from_formula("hump ~ x + I(x**2) + z + g", data, "logit").fit()


def test_the_logit_has_the_delta_error_and_fiellers_interval():
    glm = sm.GLM(
        BEETLES[["killed", "survived"]], sm.add_constant(BEETLES.logdose), sm.families.Binomial()
    ).fit()
    (a, b), cov, z = glm.params, glm.cov_params().to_numpy(), stats.norm.isf(0.05)
    fit = PowerLinkGLM.from_formula(COUNTS + "logdose", BEETLES, "logit").fit()
    table = fit.effective_dose(levels=[0.001, 0.5, 0.9], alpha=0.1)
    for level, row in table.iterrows():
        gap = a - special.logit(level)
        gradient = np.array([1, -gap / b]) / b
        square = [
            b**2 - z**2 * cov[1, 1],
            2 * (gap * b - z**2 * cov[0, 1]),
            gap**2 - z**2 * cov[0, 0],
        ]
        expected = [-gap / b, np.sqrt(gradient @ cov @ gradient), *np.sort(np.roots(square))]
        assert_allclose(row.iloc[:4].astype(float), expected, rtol=1e-6)
    assert table.note.tolist() == ["rising, outside the data", "rising", "rising"]


@pytest.mark.parametrize(
    ("term", "forth"),
    [
        ("np.log(dose)", np.exp),
        ("I(-dose)", np.negative),
        ("dose", lambda x: x * 1e-8),
        ("dose", lambda x: x * 1e4 + 1.7e9),
        ("np.log10(dose)", lambda x: 10 ** (40 * (x - 1.8))),
        ("np.log(dose)", lambda x: np.exp(400 * (x - 1.8))),
    ],
)
def test_doses_and_intervals_follow_a_transformation(term, forth):
    link, levels = plg.links.PowerProbit(0.5), [1e-4, 0.5, 0.9999]
    columns = ["dose", "lower", "upper"]
    plain = PowerLinkGLM.from_formula(COUNTS + "logdose", BEETLES, link).fit()
    moved = BEETLES.assign(dose=forth(BEETLES.logdose))
    found = (
        PowerLinkGLM.from_formula(COUNTS + term, moved, link).fit().effective_dose("dose", levels)
    )
    expected = forth(plain.effective_dose("logdose", levels)[columns].to_numpy())
    assert_allclose(np.sort(found[columns]), np.sort(expected), rtol=1e-5)


def test_the_error_allows_for_alpha():
    fit = PowerLinkGLM.from_formula(COUNTS + "logdose", BEETLES).fit()

    def dose(params):
        return (special.logit(0.1 ** np.exp(-params[2])) - params[0]) / params[1]

    params, steps = fit.params.to_numpy(), 1e-5 * np.eye(3)
    gradient = np.array([dose(params + step) - dose(params - step) for step in steps]) / 2e-5
    expected = [dose(params), np.sqrt(gradient @ fit.cov_params() @ gradient)]
    assert_allclose(fit.effective_dose(levels=0.1)[["dose", "se"]].iloc[0], expected, rtol=1e-5)


@pytest.mark.parametrize("level", [0.05, 0.5, 0.99])
def test_with_alpha_free_the_interval_is_close_to_the_likelihood_ratios(level):
    fit = PowerLinkGLM.from_formula(COUNTS + "logdose", BEETLES).fit()
    row = fit.effective_dose(levels=level).iloc[0]
    for dose in (row.lower, row.upper):

        def deviance(free, dose=dose):
            slope, log_alpha = 50 * np.exp(free[0]), free[1]
            intercept = special.logit(level ** np.exp(-log_alpha)) - slope * dose
            return 2 * (fit.llf - fit.model.loglike([intercept, slope, log_alpha]))

        best = optimize.minimize(deviance, [0.0, -1.0], method="Nelder-Mead")
        # Given alpha, the region is taken for an ellipse, which 481 beetles nearly make it.
        assert_allclose(np.sqrt(best.fun), 1.96, rtol=0.1)


def test_a_posterior_gives_the_quantiles_of_each_draws_dose():
    posterior = PowerLinkGLM.from_formula(COUNTS + "logdose", BEETLES).fit_bayes(ess=400, rng=0)
    draws = posterior.draws
    doses = (special.logit(0.9 ** (1 / draws.alpha)) - draws.Intercept) / draws.logdose
    row = posterior.effective_dose(levels=0.9).iloc[0]
    # Neighbouring draws are interpolated in probability on one side, and in dose on the other.
    expected = doses.quantile([0.5, 0.025, 0.975])
    assert_allclose([row.dose, row.lower, row.upper], expected, atol=0.02 * doses.std())
    assert_allclose(row.se, doses.std(), rtol=0.1)


def test_a_level_that_is_reached_twice_has_two_rows(hump, data):
    table, beta = hump.effective_dose("x", atexog={"g": "b"}), hump.params
    constant = beta["Intercept"] + beta["g[T.b]"] + beta["z"] * data.z.mean()
    assert_allclose(table.dose, np.sort(np.roots([beta["I(x ** 2)"], beta["x"], constant])))
    assert table.note.tolist() == ["rising", "falling"]
    assert (np.diff(table[["lower", "dose", "upper"]].to_numpy().ravel()) > 0).all()
    assert len(hump.effective_dose("x", bounds=(5, np.inf))) == 1


def test_a_level_is_found_up_to_the_very_peak_and_not_above_it(hump):
    at = {"z": 2.0, "g": "a"}
    top = -hump.params["x"] / (2 * hump.params["I(x ** 2)"])
    peak = hump.predict({"x": top, **at}).item()
    assert_allclose(hump.effective_dose("x", peak - 1e-7, atexog=at).dose, [top, top], atol=0.01)
    (row,) = hump.effective_dose("x", peak + 1e-7, atexog=at).itertuples()
    assert np.isnan(row.dose)
    assert row.note == f"never reached: the mean is at most {peak:.4g}"


def test_a_slope_that_may_be_zero_leaves_the_interval_open():
    flat = pd.DataFrame({"x": [0, 1, 2], "hits": [3, 3, 4], "misses": [7, 7, 6]})
    fit = PowerLinkGLM.from_formula("hits + misses ~ x", flat, "logit").fit()
    row = fit.effective_dose(levels=0.8).iloc[0]
    assert 2 < row.lower < row.dose < row.upper == np.inf


def test_a_mean_that_overflows_far_away_does_not_matter(data):
    model = plg.DoubleGLM.from_formula("I(np.exp(z + x / 5)) ~ x", data[:200], family="gamma")
    posterior = model.fit_bayes(ess=200, rng=0)
    doses = (np.log(30) - posterior.draws.Intercept) / posterior.draws.x
    assert_allclose(posterior.effective_dose(levels=30).dose, doses.median(), rtol=1e-3)


def test_a_jump_past_the_level_is_named(data):
    jumping = data.assign(y=np.random.default_rng(1).random(1500) < 0.1 + 0.8 * (data.x > 3))
    fit = PowerLinkGLM.from_formula("y ~ x + I(x > 3)", jumping, "logit").fit()
    row = fit.effective_dose().iloc[0]
    assert_allclose([row.dose, row.lower, row.upper], 3)
    assert row.note == "rising, by a jump"


def test_every_model_predicts_the_level_at_its_dose(data):
    with collected_warnings():
        scaled = PowerLinkGLM.from_formula(
            "y ~ bs(x, df=4) + z", data, "probit", scale_formula="~ x"
        ).fit()
        mixed = plg.PowerLinkGLMM.from_formula("y ~ x + z + (1 | group)", data, "logit").fit()
        double = plg.DoubleGLM.from_formula("z ~ x", data.assign(z=data.z + data.x), "~ x").fit()
    for fit, level, options in (
        (scaled, 0.7, {}),
        (mixed, 0.7, {"level": "marginal"}),
        (double, 6, {}),
    ):
        row = fit.effective_dose("x", level).iloc[0]
        new = pd.DataFrame({"x": [row.dose, row.upper, row.lower], "z": data.z.mean()})
        table = fit.get_prediction(new, **options).summary_frame()
        assert_allclose(np.diag(table[["mean", "mean_ci_lower", "mean_ci_upper"]]), level)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "choices are 'x', 'z'"),
        ({"variable": "g"}, "a number"),
        ({"variable": "X1"}, "not a variable"),
        ({"variable": "x", "atexog": {"x": 1}}, "atexog does not set"),
        ({"variable": "x", "levels": 50}, "between 0 and 1"),
        ({"variable": "x", "bounds": (3, 1)}, "rising order"),
    ],
)
def test_bad_requests_name_their_cause(hump, options, message):
    with pytest.raises(InputError, match=message):
        hump.effective_dose(**options)
