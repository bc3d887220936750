"""What a posterior reports, against the thesis and against integration on a grid."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import plinkglm as plg

BEETLES = plg.datasets.load_beetles().assign(
    dose=lambda d: (d["logdose"] - d["logdose"].min()) / np.ptp(d["logdose"])
)
CRITERIA = ["DIC", "WAIC", "LOO", "EAIC", "EBIC", "IC"]


def beetle_model(link="PL", formula="killed + survived ~ dose", data=BEETLES, **options):
    return plg.PowerLinkGLM.from_formula(formula, data, link=link, **options)


@pytest.fixture(scope="module")
def posterior():
    return beetle_model().fit_bayes("huayanay2023", ess=8000, rng=0)


@pytest.mark.parametrize(
    ("link", "published"),
    [
        ("L", [376.807, 376.849, 376.850, 378.631, 386.983, 378.983]),
        ("PL", [369.968, 370.118, 370.117, 373.382, 385.910, 372.553]),
        ("SPL", [370.207, 370.364, 370.370, 373.513, 386.041, 372.900]),
    ],
)
def test_table_24_of_the_thesis(link, published):
    criteria = beetle_model(link).fit_bayes(priors="huayanay2023", rng=1).criteria()
    assert_allclose(criteria[CRITERIA], published, atol=1)


def test_summaries_and_predictions_match_integration_on_a_grid(posterior):
    median, slope, log_alpha = np.meshgrid(
        np.linspace(0.25, 0.85, 90), np.linspace(4, 34, 70), np.linspace(-2, 2, 161)[1::2]
    )
    intercept, log_density = -median * slope, np.log(slope)
    log_density += stats.norm.logpdf(intercept, 0, 100) + stats.norm.logpdf(slope, 0, 100)
    for row in BEETLES.itertuples():
        log_p = np.exp(log_alpha) * special.log_expit(intercept + slope * row.dose)
        log_density += row.killed * log_p + row.survived * np.log(-np.expm1(log_p))
    weights = special.softmax(log_density)

    def describe(values):
        mean = np.sum(weights * values)
        ends = np.quantile(values, [0.025, 0.975], weights=weights, method="inverted_cdf")
        return np.array([mean, np.sqrt(np.sum(weights * (values - mean) ** 2)), *ends])

    # With 8,000 effective draws, four Monte Carlo errors of a 2.5% quantile are 0.12 sd.
    expected = describe(slope)
    found = posterior.summary_frame().loc["dose", ["mean", "sd", "lower", "upper"]]
    assert_allclose(found, expected, atol=0.15 * expected[1])
    expected = describe(special.expit(intercept + 0.3 * slope) ** np.exp(log_alpha))
    found = posterior.get_prediction({"dose": [0.3]}).summary_frame().iloc[0]
    assert_allclose(found, expected, atol=0.15 * expected[1])
    assert posterior.predict({"dose": [0.3]}).iloc[0] == pytest.approx(found["mean"])


def test_hpd_intervals_hold_their_share_and_are_shorter(posterior):
    table, alpha = posterior.summary_frame(0.1).loc["alpha"], posterior.draws["alpha"]
    assert alpha.between(table["hpd_lower"], table["hpd_upper"]).mean() == pytest.approx(0.9, 1e-3)
    assert table["hpd_upper"] - table["hpd_lower"] < 0.95 * (table["upper"] - table["lower"])


def test_shape_diagnostics_follow_alpha(posterior):
    table = posterior.shape_diagnostics()
    skewness = [plg.octile_skewness(plg.links.PowerLogit(a)) for a in table.loc["alpha"]]
    assert_allclose(table.loc["skewness"], skewness, atol=1e-4)


def test_summary_prints_the_priors_and_a_leaning_alpha_only_where_it_leans(posterior):
    text = " ".join(str(posterior.summary()).split())
    assert "Normal(0, 100" in text
    assert "leans on the lower edge" in text
    assert "upper edge" not in text
    assert "leans" not in str(beetle_model("RPC").fit_bayes(rng=0).summary())


def test_refine_is_fit_bayes_and_leaves_the_global_state_alone():
    model, state = beetle_model(), np.random.get_state()[1].copy()  # noqa: NPY002
    draws = model.fit().refine(rng=3).draws
    assert draws.equals(model.fit_bayes(rng=3).draws)
    assert not draws.equals(model.fit_bayes(rng=4).draws)
    assert list(draws) == ["Intercept", "dose", "log_alpha", "alpha"]
    assert draws.index.names == ["chain", "draw"]
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


def test_counts_weights_and_rows_give_one_posterior():
    weighted = BEETLES.melt("dose", ["killed", "survived"]).eval("y = variable == 'killed'")
    single = weighted.loc[weighted.index.repeat(weighted["value"])].sample(frac=1, random_state=0)
    first, *others = (
        model.fit_bayes(rng=0)
        for model in (
            beetle_model(),
            beetle_model("PL", "y ~ dose", weighted, freq_weights="value"),
            beetle_model("PL", "y ~ dose", single),
        )
    )
    for other in others:
        assert_allclose(other.draws, first.draws, rtol=1e-6)
        assert_allclose(other.criteria(), first.criteria(), rtol=1e-6)


def test_a_run_that_reaches_its_cap_says_so():
    with pytest.warns(plg.ConvergenceWarning, match="not converged"):
        capped = beetle_model().fit_bayes(ess=50_000, max_draws=1000, rng=0)
    assert not capped.converged
    assert "has not converged" in " ".join(str(capped.summary()).split())


def test_replicates_carry_the_uncertainty_of_the_parameters():
    data = pd.DataFrame({"hit": [3], "miss": [7]})
    fit = beetle_model("logit", "hit + miss ~ 1", data).fit_bayes(rng=0)
    p = special.expit(fit.draws["Intercept"])
    variance = 10 * (p * (1 - p)).mean() + 100 * p.var()
    assert fit.simulate(size=20_000, rng=0).to_numpy().var() == pytest.approx(variance, rel=0.05)


def test_criteria_warn_of_a_row_that_leave_one_out_cannot_do_without():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=30), "y": rng.normal(size=30)})
    plg.DoubleGLM.from_formula("y ~ x", data).fit_bayes(rng=0).criteria()  # This must not warn.
    data.loc[7, "y"] = 30.0
    posterior = plg.DoubleGLM.from_formula("y ~ x", data).fit_bayes(rng=0)
    with pytest.warns(plg.InfluenceWarning, match="LOO is unreliable"):
        assert posterior.criteria()["max_pareto_k"] > 0.7
    units = posterior.pointwise_criteria()
    assert units.source[units.pareto_k > 0.7].tolist() == [7]
