"""The posterior of PowerLinkGLMM against Stan, and against de la Cruz Huayanay (2023)."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import plinkglm as plg
from tests.support import external, shipped


@cache
def madras(link, priors, term="1", ess=4000):
    formula = f"resp ~ gender + month + ({term} | id)"
    model = plg.PowerLinkGLMM.from_formula(formula, external("madras"), link)
    return model.fit_bayes(priors, ess=ess, rng=1)


def assert_agrees(posterior, mean, sd):
    assert_allclose((posterior.params - mean) / sd, 0, atol=0.1)
    assert_allclose(posterior.bse, sd, rtol=0.1)


# CmdStan 2.39: two chains, 10,000 or 20,000 draws, no divergences.
@pytest.mark.parametrize(
    ("link", "priors", "mean", "sd", "waic"),
    [
        (
            "PN",
            "huayanay2023",
            [1.613, -0.4448, -0.20853, 1.3688, 0.8479],
            [0.26867, 0.21468, 0.025801, 0.43606, 0.094649],
            667.53,
        ),
        (
            "PL",
            None,
            [2.8844, -0.86958, -0.3968, 1.3266, 1.7016],
            [0.562, 0.42262, 0.052252, 0.49806, 0.27026],
            659.02,
        ),
        (
            "PN",
            None,
            [1.4792, -0.48418, -0.22894, 1.1355, 0.97689],
            [0.46041, 0.27368, 0.060579, 0.74931, 0.27437],
            666.93,
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::plinkglm.InfluenceWarning")
def test_madras_agrees_with_stan(link, priors, mean, sd, waic):
    posterior = madras(link, priors)
    assert_agrees(posterior, mean, sd)
    assert_allclose(posterior.criteria()["WAIC"], waic, atol=2)  # Stan's has an error of about 1.


@pytest.mark.filterwarnings("ignore::plinkglm.InfluenceWarning")
def test_the_thesis_is_reproduced():
    posterior = madras("PN", "huayanay2023")
    draws = posterior.draws
    table_18 = [*posterior.fe_params, posterior.cov_re.iloc[0, 0], draws["alpha"].mean()]
    mean, sd = np.array(
        [[1.600, -0.438, -0.209, 0.732, 4.215], [0.268, 0.211, 0.026, 0.154, 1.625]]
    )
    assert_allclose((table_18 - mean) / sd, 0, atol=0.2)
    table_17 = {
        "DIC": 654.1,
        "WAIC": 668.2,
        "LOO": 672.1,
        "EAIC": 615.1,
        "EBIC": 639.2,
        "IC": 703.0,
    }
    assert_allclose(posterior.criteria()[list(table_17)], list(table_17.values()), atol=2.5)
    assert draws["sd(id)"].max() <= 1


def test_a_random_slope_agrees_with_stan():
    # benchmarks/stan/power_link_mixed.stan in CmdStan 2.39, with 2 chains of 6,000 draws and
    # adapt_delta 0.95, as `benchmarks.samplers.stan` runs it. The smallest ESS was 2,584.
    mean = [3.48535, -1.139351, -0.58701, 1.286893, 2.673729, 0.404078, -0.61125]
    sd = [0.646113, 0.535725, 0.098499, 0.509428, 0.484326, 0.083886, 0.13362]
    assert_agrees(madras("PL", None, "1 + month", ess=1500), mean, sd)


@pytest.fixture(scope="module")
def herds():
    data = shipped("cbpp")
    formula = "incidence + I(size - incidence) ~ C(period) + (1 | herd)"
    fit = plg.PowerLinkGLMM.from_formula(formula, data, "logit").fit()
    return data, fit, fit.refine(ess=500, rng=0)


def test_effects_and_predictions_are_near_those_of_the_fit(herds):
    data, fit, posterior = herds
    gap = (posterior.random_effects - fit.random_effects) / posterior.random_effects_sd
    assert gap.abs().max().item() < 0.4
    assert_allclose(
        posterior.random_effects_draws.mean(), posterior.random_effects["Intercept"], atol=1e-5
    )
    new = data.iloc[:4].assign(herd=[1, 1, 99, 99])
    for level in ("conditional", "marginal"):
        ours, theirs = (each.get_prediction(new, level=level) for each in (posterior, fit))
        assert_allclose((ours.predicted - theirs.predicted) / ours.se, 0, atol=0.4)
        assert_allclose(ours.se, theirs.se, rtol=0.25)
    assert_allclose(
        posterior.predict(new)[2:], posterior.predict(new, level="marginal")[2:], rtol=1e-5
    )
    assert "sd(herd), standardized: half-Student-t" in " ".join(posterior.summary().notes)


def test_group_criteria_integrate_the_effects_out(herds):
    data, fit, posterior = herds
    # Unlike llf, criteria are of single trials, and so have no binomial coefficient.
    least = -2 * (fit.llf - np.log(special.comb(data["size"], data["incidence"])).sum())
    # For a nearly normal posterior the mean deviance is the least one plus the parameters.
    assert_allclose(posterior.criteria(unit="group")["mean_deviance"], least + 5, atol=1)


def test_a_seed_fixes_the_effects_too(herds):
    _, fit, posterior = herds
    assert fit.refine(ess=500, rng=0).random_effects_draws.equals(posterior.random_effects_draws)


def test_priors_settle_what_the_likelihood_cannot():
    groups = np.arange(60) // 5
    model = plg.PowerLinkGLMM(groups % 3 == 0, np.ones(60), groups, link="logit")
    assert 3 < model.fit_regularized().params[-1] < 30
    posterior = model.fit_bayes(ess=300, rng=0)
    assert posterior.converged and posterior.conf_int()[-1, 0] > 3


def test_a_slope_that_does_not_vary_has_a_mode_and_a_posterior():
    # In the entries of the Cholesky factor this posterior is a funnel, with no highest point.
    rng = np.random.default_rng(0)
    groups, exog = np.arange(120) // 6, np.column_stack([np.ones(120), np.arange(120) % 2])
    y = rng.logistic(size=120) < rng.normal(size=20)[groups]
    model = plg.PowerLinkGLMM(y, exog, groups, exog, "logit")
    mode, posterior = model.fit_regularized(), model.fit_bayes(ess=300, rng=0)
    assert mode.converged and not mode.is_singular and np.isfinite(mode.bse).all()
    assert posterior.converged
    assert_allclose((mode.params - posterior.params) / posterior.bse, 0, atol=1)


def test_a_mode_at_the_cap_of_a_prior_keeps_the_other_errors():
    formula = "resp ~ gender + month + (1 | id)"
    model = plg.PowerLinkGLMM.from_formula(formula, external("madras"), "logit")
    mode = model.fit_regularized("huayanay2023")
    assert_allclose(mode.params["sd(id)"], 1)
    assert np.isnan(mode.bse).tolist() == [False, False, False, True]


@pytest.mark.filterwarnings("ignore::plinkglm.InfluenceWarning")
def test_group_criteria_are_the_same_for_counts_and_for_single_trials():
    rng = np.random.default_rng(2)
    unit, x = np.repeat(np.arange(12), 2), np.tile([0.0, 1.0], 12)
    events = rng.binomial(5, 1 / (1 + np.exp(0.5 - x - rng.normal(size=12)[unit])))
    counts = {"events": events, "others": 5 - events, "x": x, "unit": unit}
    trials = {
        "y": (np.arange(5) < events[:, None]).ravel(),
        "x": x.repeat(5),
        "unit": unit.repeat(5),
    }
    first, second = (
        plg.PowerLinkGLMM.from_formula(f"{response} ~ x + (1 | unit)", data, "logit")
        .fit_bayes(ess=400, rng=1)
        .criteria("group")
        for response, data in (("events + others", counts), ("y", trials))
    )
    assert_allclose(first, second, atol=0.5)
