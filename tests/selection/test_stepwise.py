import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import plinkglm as plg
from plinkglm import InputError, PowerLinkGLM, stepwise
from plinkglm.selection.stepwise import _Search
from plinkglm.selection.terms import Scope


def test_the_path_is_that_of_r():
    # R 4.5.3: step(glm(formula, binomial, cpus), direction = "backward")$anova
    formula = "I(perf > 100) ~ (log(mmax) + cach + chmin)^2 + log(syct) + chmax + log(mmin)"
    path = stepwise(formula, plg.datasets.load_cpus(), "backward", link="logit").path
    assert path["term"].tolist() == ["", "log(mmax):chmin", "cach:chmin", "log(syct)", "chmin"]
    assert_allclose(path["aic"], [79.2810242, 77.7166166, 76.1183825, 74.5656974, 74.0326340])


def test_the_final_fit_keeps_a_robust_covariance(data):
    gaps = data.assign(g=data.g.mask(data.index < 20))
    robust = {"cov_type": "cluster", "cov_kwds": {"groups": "g"}}
    direct = PowerLinkGLM.from_formula("y ~ x", gaps, "logit").fit(**robust)
    full = PowerLinkGLM.from_formula("y ~ x + w", gaps, "logit")
    by_array = full.fit(cov_type="cluster", cov_kwds={"groups": gaps.g})
    for source, options in [(full, robust), (full.fit(**robust), {}), (by_array, {})]:
        fit = stepwise(source, criterion="bic", **options)
        assert_allclose(fit.bse, direct.bse)
        assert fit.path["bic"].iloc[-1] == pytest.approx(direct.bic)


def test_the_scale_of_sampling_weights_does_not_matter(data):
    options = {"link": "logit", "cov_type": "cluster", "cov_kwds": {"groups": "g"}}
    small, large = (
        stepwise("y ~ x + w + h", data, sampling_weights=scale * np.exp(data.z), **options)
        for scale in (1, 1000)
    )
    assert_allclose(small.path["aic"], large.path["aic"])
    assert small.path["aic"].iloc[-1] == pytest.approx(small.aic)


@pytest.mark.parametrize("direction", ["forward", "backward", "both"])
def test_every_direction_finds_the_best_subset_of_statsmodels_fits(data, direction):
    terms = ["f", "h", "x", "z", "w"]
    fit = stepwise(f"y ~ {' + '.join(terms)}", data, direction, "BIC", link="logit")
    assert fit.model.formula == "y ~ f + x + z"
    assert fit.path["bic"].is_monotonic_decreasing
    for formula, bic in zip(fit.path["formula"], fit.path["bic"], strict=True):
        assert bic == pytest.approx(smf.logit(formula, data).fit(disp=0).bic)


def test_every_candidate_keeps_the_rows_of_the_largest_model(data):
    gaps = data.assign(w=data.w.mask(data.index < 50))
    fit = stepwise("y ~ center(x) + z + w", gaps, criterion="bic", link="logit")
    peer = smf.logit("y ~ center(x) + z", gaps.dropna()).fit(disp=0)
    assert fit.nobs == 550
    assert_allclose(fit.params, peer.params, rtol=1e-6)
    new = data[["x", "z"]].head()
    assert_allclose(fit.predict(new), peer.predict(new), rtol=1e-6)
    assert fit.get_margeff().summary_frame().index.tolist() == ["x", "z"]


def test_an_interaction_keeps_its_margins(data):
    pure = data.assign(
        y=np.random.default_rng(1).random(600) < 0.5 + 0.4 * np.sign(data.x * data.w)
    )
    backward = stepwise("y ~ x * w + z", pure, "backward", "bic", link="logit")
    assert backward.model.formula == "y ~ x + w + x:w"
    forward = stepwise("y ~ x * w + z", pure, "forward", "bic", link="logit")
    assert "w" not in forward.model.formula
    kept = stepwise("y ~ x * z + w", pure, "forward", "bic", keep="z:x", link="logit")
    assert kept.path["formula"][0] == "y ~ x + z + x:z"


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ 0 + f * h + x",
        "y ~ f:h + f:x + h:x",
        "cbind(y, 1 - y) ~ bs(x, df=4) + C(f, Sum) * z + offset(w)",
    ],
)
def test_a_candidate_has_the_design_of_its_own_formula(data, formula):
    scope = Scope(PowerLinkGLM.from_formula(formula, data).inputs)
    for pair in itertools.combinations_with_replacement(scope.terms, 2):
        chosen = scope.with_margins(pair)
        inputs = scope.narrowed(chosen)
        direct = PowerLinkGLM.from_formula(inputs.schema.formula, data).inputs
        designs = [pd.DataFrame(i.rows.exog, columns=i.schema.mean.names) for i in (inputs, direct)]
        pd.testing.assert_frame_equal(*designs, check_like=True)
        assert inputs.schema.response == direct.schema.response
        assert np.array_equal(inputs.rows.offset, direct.rows.offset)
        assert_allclose(inputs.schema.new_rows(data).rows.exog, inputs.rows.exog)


def test_forward_selection_estimates_alpha_once_the_terms_identify_it(data):
    fit = stepwise("y ~ x + w", data, "forward", "bic", alpha_bounds=(0.1, 10), link="RPC")
    assert fit.path["n_params"].tolist() == [1, 3]
    assert fit.path["llf"][0] == pytest.approx(smf.logit("y ~ 1", data).fit(disp=0).llf)
    assert fit.params.index.tolist() == ["Intercept", "x", "log_alpha"]


def test_the_mean_and_the_dispersion_are_searched(data):
    model = plg.DoubleGLM.from_formula("size ~ x + z + w", data, "~ x + z + w")
    fit = stepwise(model, direction="forward", criterion="bic")
    assert fit.path["term"].tolist() == ["", "x", "disp_z"]
    last = fit.path.iloc[-1]
    direct = plg.DoubleGLM.from_formula(last["formula"], data, last["dispersion_formula"]).fit()
    pd.testing.assert_series_equal(fit.params, direct.params)

    reml = stepwise(model.fit(reml=True), criterion="bic", submodel="dispersion", keep="disp_w")
    assert reml.params.index.tolist()[3:] == ["w", "disp_Intercept", "disp_z", "disp_w"]
    assert reml.path["llf"].iloc[-1] == reml.llf_restricted
    with pytest.raises(InputError, match="cannot compare two means"):
        stepwise(model, reml=True)


def test_a_model_without_an_intercept_keeps_a_term(data):
    fit = stepwise("y ~ 0 + x + w", data, criterion="bic", start=[], link="logit")
    assert fit.path["formula"].tolist() == ["y ~ 0", "y ~ 0 + x"]


def test_the_path_is_saved_with_the_fit(data, tmp_path):
    fit = stepwise("y ~ 0 + x + w", data, start=[], link="logit")
    fit.save(tmp_path / "fit")
    pd.testing.assert_frame_equal(plg.load(tmp_path / "fit").path, fit.path)


def test_a_scale_submodel_can_go_altogether(data):
    fit = stepwise("y ~ x + z", data, criterion="bic", link="logit", scale_formula="~ w + h")
    assert fit.params.index.tolist() == ["Intercept", "x", "z"]
    assert set(fit.path["term"]) == {"", "scale_w", "scale_h"}
    assert fit.path["scale_formula"].iloc[-1] == "~ 1"


def test_random_terms_stay(data):
    fit = stepwise("grouped ~ x + w + (1 | g)", data, criterion="bic", link="logit")
    assert fit.model.formula == "grouped ~ x + (1 | g)"
    assert fit.llf == plg.PowerLinkGLMM.from_formula(fit.model.formula, data, "logit").fit().llf
    scope = Scope(plg.PowerLinkGLMM.from_formula("grouped ~ x + w + (w || g)", data).inputs)
    assert scope.formulas(scope.required()) == {"formula": "grouped ~ w + (w || g)"}


def test_a_candidate_that_cannot_be_fitted_is_reported(data):
    leaky = data.assign(leak=data.y * (data.w > 1))
    for direction in ["forward", "backward"]:
        with pytest.warns(plg.ConvergenceWarning, match="separated by 'leak'"):
            fit = stepwise("y ~ x + leak", leaky, direction, link="logit")
        assert fit.model.formula == "y ~ x"
    with pytest.raises(plg.PerfectSeparationError):
        stepwise("y ~ x + leak", leaky, keep="leak", link="logit")


def test_the_columns_of_a_matrix_are_terms(data):
    exog = np.column_stack([np.ones(600), data.w, data.x])
    fit = stepwise(PowerLinkGLM(data.y.to_numpy(), exog, "logit"), criterion="bic")
    assert fit.model.param_names == ["const", "x2"]
    assert_allclose(fit.predict(exog[:, [0, 2]]), fit.fittedvalues)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"direction": "up"}, "direction must be"),
        ({"criterion": "waic"}, "criterion must be"),
        ({"keep": ["x", "q"]}, "keep names 'q'"),
        ({"submodel": "scale"}, "no scale_formula"),
    ],
)
def test_bad_arguments_are_named(data, options, message):
    with pytest.raises(InputError, match=message):
        stepwise("y ~ x + z", data, **options)


@pytest.mark.parametrize("criterion", ["aic", "bic"])
@pytest.mark.parametrize("terms", ["f * x + h + z * w", "0 + f + h + x + z + w"])
def test_candidates_that_go_unfitted_would_have_lost(data, terms, criterion, monkeypatch):
    def path():
        return stepwise(f"y ~ {terms}", data, criterion=criterion, link="logit").path

    quick = path()
    monkeypatch.setattr(_Search, "_may_beat", lambda *_: True)
    pd.testing.assert_frame_equal(quick, path())
