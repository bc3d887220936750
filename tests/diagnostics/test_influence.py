import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats

import plinkglm as plg
from plinkglm.bayes.pointwise import Draws
from plinkglm.diagnostics.influence import posterior_influence
from plinkglm.exceptions import BoundaryWarning, InputError
from plinkglm.links import get_link

BEETLES = "killed + survived ~ logdose"


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 2)), np.arange(300) + 1000, ["x", "z"])
    events = rng.binomial(10, get_link("power_logit", 0.3).inverse(3 * frame["x"] + frame["z"] - 1))
    return frame.assign(y=events, rest=10 - events, any=1 * (events > 5))


@pytest.mark.parametrize("response", ["any", "y + rest"])
@pytest.mark.parametrize("link", [get_link("logit"), get_link("reverse_power_probit", 0.5)])
def test_a_fixed_alpha_matches_statsmodels(data, response, link):
    formula = f"{response} ~ x + z"
    ours = plg.PowerLinkGLM.from_formula(formula, data, link).fit().get_influence()
    model = sm.GLM.from_formula(formula, data, family=sm.families.Binomial(link))
    theirs = model.fit(tol=1e-13).get_influence(observed=False)
    columns = ["cooks_d", "standard_resid", "hat_diag", "dffits_internal"]
    close = {"rtol": 1e-4, "atol": 1e-6}  # statsmodels' stopping rule and clipped probabilities.
    assert_allclose(ours.summary_frame()[columns], theirs.summary_frame()[columns], **close)
    assert_allclose(ours.cooks_distance[1], theirs.cooks_distance[1], **close)
    assert list(ours.summary_frame()) == list(theirs.summary_frame())


def test_one_step_changes_track_real_deletions_with_alpha_free(data):
    fit = plg.PowerLinkGLM.from_formula("y + rest ~ x + z", data).fit()
    influence = fit.get_influence()
    assert influence.hat_matrix_diag.sum() == pytest.approx(4)
    rows = influence.largest(3).index
    table = fit.case_deletion(rows, each=True)
    for row in rows:
        exact = -table.loc[str(row), "change_se"]
        # One step from the expected information: right to a fraction of the change.
        assert_allclose(influence.dfbetas.loc[row], exact, atol=0.25 * exact.abs().max())
    refit = plg.PowerLinkGLM.from_formula("y + rest ~ x + z", data.drop(rows)).fit()
    assert_allclose(table.loc["all of these", "without"], refit.params)


def test_alpha_at_a_bound_is_held_and_deletion_keeps_the_bound():
    model = plg.PowerLinkGLM.from_formula(BEETLES, plg.datasets.load_beetles())
    with pytest.warns(BoundaryWarning):
        fit = model.fit(alpha_bounds=(0.8, 5))
    assert fit.get_influence().hat_matrix_diag.sum() == pytest.approx(2)
    with pytest.warns(BoundaryWarning):
        assert fit.case_deletion(3).loc["log_alpha", "without"] == pytest.approx(np.log(0.8))


def test_a_weighted_row_is_measured_as_one_of_its_copies(data):
    weighted = data.assign(n=np.arange(300) % 3 + 1)
    repeated = weighted.loc[weighted.index.repeat(weighted["n"])]
    first, second = (
        plg.PowerLinkGLM.from_formula("any ~ x", frame, "probit", freq_weights=n).fit()
        for frame, n in [(weighted, "n"), (repeated, None)]
    )
    expected = second.get_influence().summary_frame().groupby(level=0).first()
    assert_allclose(first.get_influence().summary_frame(), expected, atol=1e-8)


def test_a_row_with_its_own_parameter_has_leverage_one():
    beetles = plg.datasets.load_beetles()
    fit = plg.PowerLinkGLM.from_formula(BEETLES + " + I(logdose < 1.7)", beetles, "logit").fit()
    table = fit.get_influence().summary_frame()
    assert table["hat_diag"][0] == pytest.approx(1)
    assert table["cooks_d"].isna().tolist() == [True] + [False] * 7


def test_cpo_and_divergence_match_the_beta_binomial():
    """With a uniform prior, 4 events in 20 give Beta(5, 17), and without one event Beta(4, 17)."""
    model = plg.PowerLinkGLM(np.repeat([1, 0], [4, 16]), np.ones((20, 1)), "logit")
    p = stats.beta.ppf((np.arange(20_000) + 0.5) / 20_000, 5, 17)
    draws = Draws(model.regression, model.regression.from_params(special.logit(p)[:, None]))
    table = posterior_influence(draws, model.inputs.rows, model.inputs.index).summary_frame()
    divergence = special.digamma(5) - special.digamma(22) - np.log(4 / 21)
    assert_allclose(table["cpo"], np.repeat([4 / 21, 16 / 21], [4, 16]), rtol=1e-3)
    assert table["kl"][0] == pytest.approx(divergence, rel=1e-2)
    coin = table["calibration"][0]
    assert stats.entropy([0.5, 0.5], [coin, 1 - coin]) == pytest.approx(table["kl"][0])


def test_rows_are_chosen_by_label_or_mask(data):
    fit = plg.PowerLinkGLM.from_formula("any ~ x", data, "logit").fit()
    mask = data["x"] > 1.5
    assert fit.case_deletion(mask[::-1]).equals(fit.case_deletion(data.index[mask]))
    for rows, message in [(0, "such as 1000"), ([], "selects 0"), ([True], "mask of 1")]:
        with pytest.raises(InputError, match=message):
            fit.case_deletion(rows)
