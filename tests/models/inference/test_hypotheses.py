"""Wald and likelihood-ratio tests, and measures of fit."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.tools.sm_exceptions import ValueWarning

import plinkglm as plg
from tests.panel import double, glm, mixed, panel, power, scaled

DATA = panel()
OURS, THEIRS = glm(DATA).fit(), smf.logit("y ~ x + g", DATA).fit(disp=0)
K = pd.DataFrame({"x": [0, 1, 2], "hit": [2, 3, 9], "miss": [8, 7, 1]})


@pytest.mark.parametrize(
    "constraints",
    [
        "x = 1",
        "g[T.b] = g[T.c], 2 * x - Intercept = 1e-1",
        ["x", "g[T.b]"],
        np.eye(4)[1:],
        (np.eye(4)[:2], [1, 2]),
        [0, 1, -1, 0],
    ],
)
def test_constraints_match_statsmodels(constraints):
    assert_allclose(*(fit.t_test(constraints).summary_frame() for fit in (OURS, THEIRS)), rtol=1e-5)
    for use_f in (False, True):
        ours, theirs = (
            fit.wald_test(constraints, use_f=use_f, scalar=True) for fit in (OURS, THEIRS)
        )
        assert_allclose([ours.statistic, ours.pvalue], [theirs.statistic, theirs.pvalue], rtol=1e-5)
    assert OURS.f_test(constraints).fvalue == pytest.approx(theirs.fvalue)


def test_terms_and_pairs_match_statsmodels():
    options = {
        "extra_constraints": [("same", np.array([[0, 1, -1, 0]]))],
        "combine_terms": ["g"],
        "scalar": True,
    }
    ours, theirs = (fit.wald_test_terms(**options).summary_frame() for fit in (OURS, THEIRS))
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-5, check_dtype=False)
    assert list(OURS.wald_test_terms(skip_single=True).table.index) == ["g"]
    pd.testing.assert_frame_equal(
        *(fit.t_test_pairwise("g").result_frame for fit in (OURS, THEIRS)), rtol=1e-5
    )


@pytest.mark.parametrize("build", [power, scaled, mixed, double])
def test_every_parameter_can_be_named(build):
    data = DATA.assign(
        **{"my é": DATA.year, "g": DATA.g.map({"a": "1", "b": "a = b, c", "c": "x-(y"})}
    )
    fit = build(data, "x + I(x**2) + g + Q('my é') + x:z").fit()
    for name, z in fit.tvalues.items():
        assert fit.t_test(f"{name} = 0").tvalue == pytest.approx(z)
        assert fit.wald_test({name: 0}).statistic == pytest.approx(z**2)
    for name in ("my é", 'Q("my é")'):
        assert fit.t_test(f"2*{name}=0").tvalue == pytest.approx(fit.tvalues.filter(like="my"))
    assert fit.t_test("I(x**2)").tvalue == pytest.approx(fit.tvalues["I(x ** 2)"])
    table = fit.wald_test_terms().table
    assert table["df_constraint"].sum() == len(fit.params)
    assert table["statistic"].iloc[-1] == pytest.approx(fit.tvalues.iloc[-1] ** 2)


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ("xx = 0", "names 'xx'"),
        ("alpha = 1", "log_alpha = 0"),
        ("x * x = 1", "linear"),
        (np.eye(2), "5 parameters"),
    ],
)
def test_a_bad_constraint_says_what_is_wrong(constraints, message):
    with pytest.raises(plg.InputError, match=message):
        power(DATA).fit().wald_test(constraints)


@pytest.mark.parametrize(("shift", "factor"), [(1.7e9, 1), (0, 1e-8), (0, 1e8)])
def test_a_joint_test_does_not_depend_on_units(shift, factor):
    test = glm(DATA.assign(x=DATA.x * factor + shift)).fit().wald_test(np.eye(4))
    assert test.statistic == pytest.approx(OURS.wald_test(np.eye(4)).statistic, rel=1e-4)


def test_redundant_constraints_warn_and_too_few_clusters_are_refused():
    with pytest.warns(ValueWarning, match="Only 1 of the 2"):
        assert OURS.wald_test("x = 0, 2 * x = 0").statistic == pytest.approx(OURS.tvalues["x"] ** 2)
    with pytest.raises(plg.InputError, match="no more clusters"):
        OURS.get_robustcov_results("cluster", groups=DATA.firm % 3).wald_test(np.eye(4)[1:])


def test_alpha_at_a_bound_spoils_only_its_own_test():
    with pytest.warns(plg.BoundaryWarning):
        fit = plg.PowerLinkGLM.from_formula("hit + miss ~ x", K, "scobit").fit()
    assert fit.wald_test_terms().table["statistic"].isna().tolist() == [False, False, True]
    with pytest.raises(plg.InputError, match="no standard error for 'log_alpha'"):
        fit.wald_test("log_alpha = 0")


def test_likelihood_ratios_between_fits():
    statistic = 2 * (THEIRS.llf - smf.logit("y ~ x", DATA).fit(disp=0).llf)
    expected = statistic, stats.chi2.sf(statistic, 2), 2
    assert_allclose(OURS.compare_lr_test(glm(DATA, "center(x)").fit()), expected, rtol=1e-6)
    assert OURS.compare_lr_test(glm(DATA, "g + offset(x)").fit()).df == 1
    for link in ("power_logit", "scobit", "SPL"):
        fit = glm(DATA, link=link).fit()
        assert_allclose(fit.compare_lr_test(OURS), fit.test_alpha(), rtol=1e-4)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
def test_likelihood_ratios_equal_each_models_own_test(cov_type):
    fit = mixed(DATA).fit(cov_type=cov_type)
    assert_allclose(fit.compare_lr_test(OURS), fit.test_zero_variance(), rtol=1e-5)
    fit = scaled(DATA).fit(cov_type=cov_type)
    assert_allclose(
        fit.compare_lr_test(glm(DATA, link="probit").fit()), fit.test_constant_scale(), rtol=1e-5
    )
    for reml in (False, True):
        fit, constant = (
            double(DATA, dispersion=d).fit(reml, cov_type=cov_type) for d in ("~ z", "~ 1")
        )
        assert_allclose(fit.compare_lr_test(constant), fit.test_constant_dispersion(), rtol=1e-5)


@pytest.mark.parametrize(
    ("restricted", "message"),
    [
        (lambda: glm(DATA[1:], "x").fit(), "400 and 399 rows"),
        (lambda: glm(DATA.assign(y=1 - DATA.y), "x").fit(), "responses differ"),
        (lambda: glm(DATA, "x", freq_weights="w").fit(), "weights differ"),
        (lambda: glm(DATA, "x + g + z").fit(), "fewer parameters"),
        (lambda: glm(DATA, "z").fit(), "not nested"),
        (lambda: glm(DATA, "x + offset(z)").fit(), "offset"),
        (lambda: glm(DATA, "x", "probit").fit(), "no special case"),
        (lambda: glm(DATA, "x", scale_formula="~ z").fit(), "scale terms"),
        (lambda: mixed(DATA, "x").fit(), "random effects"),
        (lambda: glm(DATA, "x").fit(penalty="firth"), "Firth"),
        (lambda: glm(DATA, "x").fit_regularized(), "Posterior mode"),
        (lambda: THEIRS, "plinkglm model"),
    ],
)
def test_fits_that_cannot_be_compared_are_refused(restricted, message):
    with pytest.raises(plg.InputError, match=message):
        OURS.compare_lr_test(restricted())


def test_the_null_model_matches_statsmodels():
    for name in ("llnull", "llr", "llr_pvalue", "prsquared", "aic", "bic", "df_model", "df_resid"):
        assert getattr(OURS, name) == pytest.approx(getattr(THEIRS, name), rel=1e-6, abs=0), name
    for build in (power, scaled, mixed):
        assert build(DATA).fit().llnull == pytest.approx(THEIRS.llnull)
    offset = smf.logit("y ~ 1", DATA, offset=DATA.z).fit(disp=0)
    assert glm(DATA, offset="z").fit().llnull == pytest.approx(offset.llf)
    assert np.isnan(glm(DATA, "0 + x").fit().llr_pvalue)


def test_pseudo_rsquared_follows_its_definitions():
    y, p, cox_snell = DATA.y, THEIRS.predict(), 1 - np.exp(-THEIRS.llr / 400)
    expected = {
        "cs": cox_snell,
        "mcf": THEIRS.prsquared,
        "McFadden-adjusted": 1 - (THEIRS.llf - 4) / THEIRS.llnull,
        "nagelkerke": cox_snell / (1 - np.exp(THEIRS.llnull / 200)),
        "tjur": p[y == 1].mean() - p[y == 0].mean(),
        "efron": 1 - np.mean((y - p) ** 2) / y.var(ddof=0),
    }
    counts = plg.PowerLinkGLM.from_formula("hit + miss ~ x", K, "logit").fit()
    rows = glm(
        pd.DataFrame({"x": [0, 1, 2] * 2, "y": [1] * 3 + [0] * 3}),
        "x",
        freq_weights=[*K.hit, *K.miss],
    ).fit()
    for kind, value in expected.items():
        assert OURS.pseudo_rsquared(kind) == pytest.approx(value)
        assert counts.pseudo_rsquared(kind) == pytest.approx(rows.pseudo_rsquared(kind))
    linear = double(DATA, dispersion="~ 1").fit()
    assert linear.pseudo_rsquared() == pytest.approx(smf.ols("v ~ x + g", DATA).fit().rsquared)
    with pytest.raises(plg.InputError, match="cox-snell"):
        linear.pseudo_rsquared("mcfadden")
