"""What someone who comes from statsmodels' ``Logit`` will type."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.iolib.summary2 import summary_col

import plinkglm as plg
from tests.panel import double, glm, mixed, panel, power, scaled

DATA = panel()
OURS, THEIRS = glm(DATA).fit(), smf.logit("y ~ x + g", DATA).fit(disp=0)


@pytest.mark.parametrize("build", [glm, power, scaled, mixed, double])
def test_optimiser_options_lead_to_the_same_maximum(build, capsys):
    model = build(DATA)
    best = model.fit(disp=0)
    assert not capsys.readouterr().out
    for options in (
        {"method": "bfgs", "maxiter": 1000, "gtol": 1e-8, "full_output": True, "disp": True},
        {"start_params": np.zeros(4)},
        {"start_params": best.params[::-1], "maxiter": 3},
    ):
        assert model.fit(**options).llf == pytest.approx(best.llf, abs=1e-3)
    assert "terminated successfully" in capsys.readouterr().out
    with pytest.warns(plg.ConvergenceWarning, match="after 0 steps"):
        held = model.fit(start_params=best.params * 0.9, maxiter=0)
    assert_allclose(held.params, best.params * 0.9)
    assert not held.mle_retvals["converged"] and "not reliable" in " ".join(
        str(held.summary()).split()
    )


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"method": "l1"}, plg.InputError, "no optimiser"),
        ({"weights": "w"}, TypeError, "no option 'weights'"),
        ({"start_params": [0, 0]}, plg.InputError, "start_params must hold"),
        ({"maxiter": -1}, plg.InputError, "maxiter must be"),
    ],
)
def test_other_options_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        glm(DATA).fit(**options)


def test_tables_residuals_and_criteria_match():
    assert_allclose(OURS.pred_table(0.3), THEIRS.pred_table(0.3))
    assert_allclose(OURS.resid_dev, THEIRS.resid_dev, rtol=1e-6)
    probit = glm(DATA, link="probit").fit(), smf.probit("y ~ x + g", DATA).fit(disp=0)
    assert_allclose(*(fit.resid_generalized for fit in probit), rtol=1e-5)
    assert_allclose(OURS.get_distribution().var(), THEIRS.get_distribution().var(), rtol=1e-6)
    assert OURS.info_criteria("bic", 1) == pytest.approx(THEIRS.info_criteria("bic", 1))
    assert_allclose(
        OURS.cov_params(column=["x", "g[T.b]"]), THEIRS.cov_params().iloc[[3, 1], [3, 1]], rtol=1e-6
    )
    assert glm(DATA, freq_weights="w").fit().pred_table().sum() == DATA.w.sum()


def test_summary2_has_statsmodels_table():
    pd.testing.assert_frame_equal(OURS.summary2().tables[1], THEIRS.summary2().tables[1], rtol=1e-5)


def test_summary_col_puts_every_model_beside_statsmodels_own():
    fits = [THEIRS, OURS, *(build(DATA).fit() for build in (power, scaled, mixed, double))]
    info = {"N": lambda fit: fit.nobs, "R2": lambda fit: f"{fit.prsquared:.3f}"}
    table = summary_col(fits, stars=True, info_dict=info).tables[0]
    assert table.iloc[:, 0].tolist() == table.iloc[:, 1].tolist()
    assert {"log_alpha", "scale_z", "sd(firm)", "disp_z"} <= set(table.index)


@pytest.mark.parametrize("form", ["summary", "summary2"])
def test_names_can_be_replaced_and_stay_text(form):
    fit = power(DATA.assign(g=DATA.g.map({"a": "0", "b": "<b>", "c": "50%_a"}))).fit()
    summary = getattr(fit, form)(title="<i>A & B", yname="$y$")
    for page in (summary.as_html(), summary._repr_html_(), fit._repr_html_()):
        assert "&lt;b&gt;" in page and "<b>" not in page and "<i>" not in page
    assert all(text in summary.as_latex() for text in (r"50\%\_a", r"A \& B", r"\$y\$"))
    assert "Dose" in str(getattr(fit, form)(xname=["a", "b", "c", "Dose"]))


@pytest.mark.parametrize("build", [power, scaled, mixed, double])
def test_every_public_attribute_can_be_read(build):
    fit = build(DATA).fit(cov_type="HC1", use_t=True)
    for owner in (fit, fit.model):
        assert all(hasattr(owner, name) for name in dir(owner) if not name.startswith("_"))
    assert "P>|t|" in str(fit.summary()) and "P>|t|" in str(fit.summary2())
    assert len(fit.t_test_pairwise("g").result_frame) == 3
