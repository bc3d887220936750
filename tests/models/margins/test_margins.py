"""Marginal effects against statsmodels, differences of `predict`, and a bootstrap."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import special
from statsmodels.iolib.summary2 import summary_col

import plinkglm as plg
from plinkglm import InputError, PowerLinkGLM
from plinkglm.exceptions import collected_warnings
from plinkglm.models.margins.slopes import differentiate

METHODS = ["dydx", "eyex", "dyex", "eydx"]


def simulate(n=900, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "x": rng.uniform(1, 5, n),
            "z": rng.normal(size=n),
            "w": rng.normal(size=n),
            "d": rng.integers(2, size=n),
            "k": rng.poisson(2, n),
            "g": rng.choice(list("abc"), n, p=[0.25, 0.55, 0.2]),
            "t": rng.uniform(0.5, 2, n),
            "group": np.arange(n) % 45,
        }
    )
    eta = -4.5 + 1.4 * data.x + 1.5 * data.z + 0.8 * data.d + 0.2 * data.k - (data.g == "c")
    data["y"] = (rng.random(n) < special.expit(eta) ** 0.6).astype(int)
    return data


DATA = simulate()


def fitted(formula, data=DATA, link="power_logit", model=PowerLinkGLM, **options):
    with collected_warnings():
        return model.from_formula(formula, data, link, **options).fit()


def slope(predict, data, name, method="dydx", h=1e-5):
    scale = np.log if method.startswith("ey") else np.asarray
    ahead, behind = (scale(predict(data.assign(**{name: data[name] + s}))) for s in (h, -h))
    return np.asarray((ahead - behind) / (2 * h) * (data[name] if method.endswith("ex") else 1))


def change(predict, data, name, level, reference, method="dydx"):
    scale = np.log if method.startswith("ey") else np.asarray
    after, before = (scale(predict(data.assign(**{name: v}))) for v in (level, reference))
    return np.asarray(after - before)


def check_against_predict(fit, data, numbers, method="dydx", **options):
    """Compare the effects, and their errors by the delta method in the raw parameters."""

    def averages(params):
        def predict(new):
            return fit.model.predict(params, new, **options)

        levels = [change(predict, data, "g", level, "a", method) for level in "bc" if factor]
        return np.mean(levels + [slope(predict, data, v, method, 1e-4) for v in numbers], axis=1)

    margins = fit.get_margeff(method=method)
    factor = ["g[T.b]", "g[T.c]"] * ("g[T.b]" in margins.names)
    assert sorted(margins.names) == sorted([*factor, *numbers])
    table, params = margins.summary_frame().loc[[*factor, *numbers]], fit.params.to_numpy()
    assert_allclose(table.iloc[:, 0], averages(params), rtol=1e-5)
    values, vectors = np.linalg.eigh(fit.cov_params())
    steps = 1e-3 * (vectors * np.sqrt(values)).T
    moves = [(averages(params + step) - averages(params - step)) / 2e-3 for step in steps]
    assert_allclose(table["Std. Err."], np.linalg.norm(moves, axis=0), rtol=1e-3)


@pytest.fixture(scope="module", params=["logit", "probit"])
def pair(request):
    formula = "y ~ x + z + d + k"
    theirs = getattr(smf, request.param)(formula, DATA).fit(disp=0, tol=1e-12)
    return fitted(formula, link=plg.links.get_link(f"power_{request.param}", 1)), theirs


@pytest.fixture(scope="module")
def fit():
    return fitted("y ~ x + I(x**2) + z + g")


@pytest.fixture(scope="module")
def posterior(fit):
    return fit.refine(rng=1, ess=400)


@pytest.mark.parametrize("at", ["overall", "mean", "median", "zero"])
@pytest.mark.parametrize("method", METHODS)
def test_equals_statsmodels_at_alpha_one(pair, at, method):
    with np.errstate(invalid="ignore"):  # An elasticity at zero is 0, with an error of 0.
        ours, theirs = (fit.get_margeff(at, method).summary_frame() for fit in pair)
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-5, atol=1e-10, check_index_type=False)


@pytest.mark.parametrize("at", ["overall", "mean"])
@pytest.mark.parametrize("method", ["dydx", "eydx"])
def test_dummies_and_counts_equal_statsmodels(pair, at, method):
    ours, theirs = (fit.get_margeff(at, method, dummy=True, count=True) for fit in pair)
    assert_allclose(ours.margeff, theirs.margeff, rtol=1e-6)
    if method == "dydx":
        assert_allclose(ours.margeff_cov, theirs.margeff_cov, rtol=1e-4, atol=1e-10)


def test_atexog_by_name_position_or_row_equals_statsmodels(pair):
    ours, theirs = pair
    for at in ("overall", "mean"):
        expected = theirs.get_margeff(at, atexog={1: 2.0, 3: 1})
        for atexog in ({"x": 2, "d": 1}, {1: 2.0, 3: True}, pd.Series({"x": 2, "d": 1})):
            found = ours.get_margeff(at, atexog=atexog)
            assert_allclose(found.conf_int(0.1), expected.conf_int(0.1), rtol=1e-5)
    row = np.array([[1, 2, 0.5, 1, 3]])
    assert_allclose(*(fit.get_margeff(atexog=row).margeff for fit in pair), rtol=1e-6)


def test_arrays_and_every_row_equal_statsmodels():
    exog = np.column_stack([DATA.x, np.full(len(DATA), 2.0), DATA.z])
    ours, theirs = PowerLinkGLM(DATA.y.values, exog, "logit").fit(), sm.Logit(DATA.y, exog).fit()
    assert_allclose(ours.get_margeff().margeff_se, theirs.get_margeff().margeff_se, rtol=1e-6)
    assert_allclose(*(f.get_margeff("all", "eyex").margeff for f in (ours, theirs)), rtol=1e-6)


def test_factors_are_at_their_shares_at_the_mean():
    ours, theirs = fitted("y ~ x + g", link="logit"), smf.logit("y ~ x + g", DATA).fit(disp=0)
    for at in ("mean", "median", "zero"):
        rows = (fit.get_margeff(at).summary_frame().loc["x"] for fit in (ours, theirs))
        assert_allclose(*rows, rtol=1e-5)


@pytest.mark.parametrize("code", ["PL", "RPL", "PN", "RPC", "PLA", "PRG", "RPRG", "SPL"])
def test_every_link_equals_differences_of_predict(code):
    for method in ("dydx", "eyex"):
        with collected_warnings():
            fit = PowerLinkGLM.from_formula("y ~ x + z + g", DATA, code).fit()
        if fit.alpha_at_bound:
            fit = fitted("y ~ x + z + g", link=plg.links.get_link(code, 2.0))
        check_against_predict(fit, DATA, ["x", "z"], method)


@pytest.mark.parametrize(
    "terms",
    [
        "x + I(x**2) + z",
        "np.log(x) * z",
        "bs(x, df=4) + z",
        "cr(x, df=3):g + z - 1",
        "x * g + z:g",
        "0 + g:z + x",
        "I(x * z) + np.exp(z) + center(x)",
        "x + z + I(x > 3) + I(x * (g == 'a'))",
        "x + np.maximum(x - 3, 0) + z",
        "x + z + offset(np.log(x * t))",
        "0 + x + z",
    ],
)
def test_terms_give_one_effect_per_variable(terms):
    fit = fitted(f"y ~ {terms}", link=plg.links.ReversePowerLogit(2.0))
    check_against_predict(fit, DATA, ["x", "z"])


def test_every_row_has_its_own_effects_and_errors(fit):
    margins = fit.get_margeff("all")
    assert margins.margeff.shape == margins.margeff_se.shape == (len(DATA), 4)
    assert_allclose(margins.margeff[:, 2], slope(fit.predict, DATA, "x"), atol=1e-8)
    assert_allclose(margins.margeff[:, 1], change(fit.predict, DATA, "g", "c", "a"), atol=1e-12)
    one = fit.get_margeff(atexog=DATA.loc[[7], ["x", "z", "g"]]).summary_frame()
    assert_allclose(margins.summary_frame().loc[7], one, rtol=1e-5)
    with pytest.raises(InputError, match="one per row"):
        margins.summary()


def test_the_mean_is_that_of_the_variable_not_of_its_square(fit):
    row = pd.DataFrame({"x": [DATA.x.mean()], "z": 0.3, "g": "c"})
    margins = fit.get_margeff("mean", atexog={"z": 0.3, "g": "c"}, variables="x")
    assert_allclose(margins.margeff, slope(fit.predict, row, "x"), rtol=1e-7)
    assert "z = 0.3, g = c" in str(margins.summary())


@pytest.mark.parametrize(
    "options", [{"cov_type": "HC0"}, {"cov_type": "cluster", "cov_kwds": {"groups": DATA.group}}]
)
def test_robust_errors_equal_statsmodels(options):
    ours = PowerLinkGLM.from_formula("y ~ x + z", DATA, "probit").fit(**options)
    theirs = smf.probit("y ~ x + z", DATA).fit(disp=0, **options)
    assert_allclose(ours.get_margeff().conf_int(), theirs.get_margeff().conf_int(), rtol=1e-6)
    assert_allclose(ours.get_margeff().margeff_cov, theirs.get_margeff().margeff_cov, rtol=1e-5)


def test_sampling_weights_count_in_the_average():
    fit = fitted("y ~ x + z", sampling_weights="t")
    expected = np.average(slope(fit.predict, DATA, "x"), weights=DATA.t)
    assert_allclose(fit.get_margeff().margeff[0], expected, rtol=1e-7)


def test_errors_agree_with_a_bootstrap():
    data, rng = simulate(1500, seed=3), np.random.default_rng(0)
    exog, y = sm.add_constant(data[["x", "z", "d"]]).to_numpy(), data.y.to_numpy()

    def margins(rows):
        with collected_warnings():
            return PowerLinkGLM(y[rows], exog[rows]).fit().get_margeff("mean", dummy=True)

    replicates = [margins(rng.integers(len(y), size=len(y))).margeff for _ in range(100)]
    # 100 replicates know a standard deviation to 7%, and this allows three times that.
    assert_allclose(margins(slice(None)).margeff_se, np.std(replicates, axis=0, ddof=1), rtol=0.21)


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ("C(g, Treatment('b'))", [f"C(g, Treatment('b'))[T.{level}]" for level in "ac"]),
        ("C(g, levels=['c', 'b', 'a'])", [f"C(g, levels=['c', 'b', 'a'])[T.{v}]" for v in "ba"]),
        ("C(g, Sum)", ["C(g, Sum)[T.b]", "C(g, Sum)[T.c]"]),
        ("C(g, Poly)", ["C(g, Poly)[T.b]", "C(g, Poly)[T.c]"]),
        ("0 + g", ["g[b]", "g[c]"]),
    ],
)
def test_levels_are_compared_with_the_reference_under_any_coding(terms, names):
    fit = fitted(f"y ~ {terms} + x", link="probit")
    margins, levels = fit.get_margeff(variables="g"), [name[-2] for name in names]
    (reference,) = set("abc") - set(levels)
    assert margins.names == names
    expected = [change(fit.predict, DATA, "g", level, reference).mean() for level in levels]
    assert_allclose(margins.margeff, expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("term", "column"),
    [
        ("I(x > 3)", lambda d: d.x > 3),
        ("I(1 * (x > 3))", lambda d: 1 * (d.x > 3)),
        ("C(d)", lambda d: d.d == 1),
        ("I(g == 'c')", lambda d: d.g == "c"),
        ("pd.cut(x, [0, 2, 4, 6])", lambda d: pd.cut(d.x, [0, 2, 4, 6])),
        ("C(day.dt.year)", lambda d: d.day.dt.year.astype("category")),
        ("day.dt.year", lambda d: d.day.dt.year),
        ("x.rank()", lambda d: d.x.rank()),
        ("pd.qcut(x, 3)", lambda d: pd.qcut(d.x, 3)),
        ("np.floor(x)", lambda d: np.floor(d.x)),
        ("I(k // 2)", lambda d: d.k // 2),
    ],
)
def test_a_step_a_rank_or_a_part_of_a_date_is_a_variable_of_its_own(term, column):
    data = DATA.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(DATA.x * 200, "D"))
    ours = fitted(f"y ~ {term} * z", data, "logit")
    stored = fitted("y ~ v * z", data.assign(v=column(data)), "logit")
    for at in ("overall", "mean"):
        found, expected = ours.get_margeff(at), stored.get_margeff(at, dummy=True)
        assert_allclose(found.summary_frame(), expected.summary_frame(), rtol=1e-6)
    assert set(found.names) <= set(ours.params.index)


def test_setting_a_number_sets_its_steps():
    fit = fitted("y ~ I(x > 3) + z", link="logit")
    expected = slope(fit.predict, DATA.assign(x=4), "z").mean()
    margins = fit.get_margeff(atexog={"x": 4})
    assert margins.names == ["I(x > 3)[T.True]", "z"]
    assert_allclose(margins.margeff[1], expected, rtol=1e-7)


def test_a_date_in_two_terms_is_refused_but_can_be_held():
    data = DATA.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(DATA.t * 150, "D"))
    fit = fitted("y ~ day.dt.month + I(day.dt.month**2) + z", data, "logit")
    assert_allclose(fit.get_margeff(variables="z").margeff, slope(fit.predict, data, "z").mean())
    with pytest.raises(InputError, match="day holds dates"):
        fit.get_margeff()


def test_rows_that_sit_on_a_jump_get_the_slope_beside_it():
    fit = fitted("y ~ k + I(k * (k > 2)) + I(k > 2) + z", link="logit")
    p, beta = fit.predict(), fit.params
    expected = p * (1 - p) * (beta["k"] + beta["I(k * (k > 2))"] * (DATA.k > 2))
    margins = fit.get_margeff(variables=["k"])
    assert_allclose(margins.margeff, expected.mean(), rtol=1e-8)
    assert "between the jumps of I(k > 2)" in str(margins)


@pytest.mark.parametrize("terms", ["x * z", "bs(x, df=4) + z", "center(x) + I(center(x)**2) + z"])
@pytest.mark.parametrize(("shift", "unit"), [(1.7e9, 1), (0, 1e-8), (0, 1e8)])
def test_effects_follow_a_change_of_units(terms, shift, unit):
    data = DATA.assign(x=(DATA.x * 1024).round() / 1024, z=(DATA.z * 64).round() / 64)
    link, moved = plg.links.PowerLogit(0.5), data.assign(x=data.x * unit + shift)
    for at in ("overall", "mean"):
        plain, other = (fitted(f"y ~ {terms}", d, link).get_margeff(at) for d in (data, moved))
        assert_allclose(other.conf_int() * [[unit], [1]], plain.conf_int(), rtol=1e-5)


@settings(max_examples=30)
@given(st.floats(-12, 12), st.floats(-3, 3))
def test_slopes_are_right_near_a_pole_at_any_scale(magnitude, power):
    x = 10.0**magnitude * np.array([1e-9, 1e-3, 1.0, 7.0])
    found = differentiate(lambda rows, x: np.column_stack([np.log(x), x**power]), x, x.std())
    assert_allclose(found[:, 0] * x, 1, rtol=1e-7)
    assert_allclose(found[:, 1] * x ** (1 - power), power, rtol=1e-7, atol=1e-7)


def test_slopes_at_a_kink_a_flat_point_and_the_edge_of_a_domain():
    def terms(rows, x):
        return np.column_stack([np.maximum(x, 0), x**3, x**1.5, x + np.sqrt(x) ** 4, np.sqrt(x)])

    assert_allclose(differentiate(terms, np.zeros(1), 1.0)[0], [0.5, 0, 0, 1, np.nan], atol=1e-9)


def test_an_indicator_of_one_value_adds_no_slope():
    fit = fitted("y ~ k + I(1 * (k == 0)) + z", link="logit")
    expected = (fit.predict() * (1 - fit.predict())).mean() * fit.params["k"]
    assert_allclose(fit.get_margeff().summary_frame().loc["k", "dy/dx"], expected, rtol=1e-9)


@pytest.mark.parametrize("at", ["overall", "mean", "median"])
def test_counts_and_weights_equal_repeated_rows(at):
    rows = DATA.assign(x=DATA.x.round())[["y", "x", "g"]]
    weighted = rows.value_counts().reset_index()
    counts = rows.groupby(["x", "g"]).y.agg(hits="sum", n="size").reset_index()
    first, *others = (
        fit.get_margeff(at).summary_frame()
        for fit in (
            fitted("y ~ x + g", rows, "cloglog"),
            fitted("y ~ x + g", weighted, "cloglog", freq_weights="count"),
            fitted("hits + I(n - hits) ~ x + g", counts, "cloglog"),
        )
    )
    for other in others:
        assert_allclose(other, first, rtol=1e-6)


def test_offsets_are_kept():
    fit = fitted("y ~ x + z", offset="t")
    check_against_predict(fit, DATA, ["x", "z"])
    for atexog, t in ((None, DATA.t.mean()), ({"t": 3}, 3)):
        row = pd.DataFrame({"x": [0.0], "z": 0.0, "t": t})
        margins = fit.get_margeff("zero", atexog=atexog)
        assert_allclose(margins.margeff[0], slope(fit.predict, row, "x"), rtol=1e-6)


def test_at_a_bound_the_interval_allows_for_alpha():
    counts = pd.DataFrame({"x": [0, 1, 2], "hits": [2, 3, 9], "misses": [8, 7, 1]})
    fit = fitted("hits + misses ~ x", counts, "scobit")
    margins = fit.get_margeff(atexog={"x": 2})
    assert fit.alpha_at_bound
    assert_allclose(margins.margeff, slope(fit.predict, counts[2:], "x"), rtol=1e-6)
    # The logit is inside the likelihood region, so its effect must be inside the interval.
    logit = fitted("hits + misses ~ x", counts, "logit").get_margeff(atexog={"x": 2})
    ((lower, upper),) = margins.conf_int()
    assert lower < logit.margeff[0] < upper
    assert upper - lower > 2 * 1.96 * margins.margeff_se[0]
    assert "alpha is at a bound" in str(margins)


@pytest.mark.parametrize("link", ["PL", plg.links.get_link("SPL", 2.0), "probit"])
def test_scale_terms_count_and_a_variable_may_be_only_there(link):
    fit = fitted("y ~ x + z", link=link, scale_formula="~ x + w + g", offset="t")
    check_against_predict(fit, DATA, ["x", "z", "w"], "eydx" if link == "probit" else "dydx")


@pytest.mark.parametrize(("random", "link"), [("1", "scobit"), ("1 + z", "logit")])
def test_mixed_effects_are_population_averaged(random, link):
    rng = np.random.default_rng(1)
    data = DATA[:360].copy()
    intercepts, slopes = rng.normal(size=(2, 45))[:, data.group]
    eta = 1.2 * data.x - 4 + 1.5 * intercepts + (1 + 1.5 * slopes) * data.z
    data["hits"] = rng.binomial(4, special.expit(eta))
    formula = f"hits + I(4 - hits) ~ x + z + ({random} | group)"
    fit = fitted(formula, data, link, plg.PowerLinkGLMM)
    check_against_predict(fit, data, ["x", "z"], level="marginal")
    assert "population-averaged" in str(fit.get_margeff("mean", "eyex"))


@pytest.mark.parametrize("link", ["power_logit", "cauchit"])
def test_a_mixed_posterior_averages_each_draws_marginal_predictions(link):
    data = DATA[:450].assign(x=DATA.x[:450] * 2 - np.sin(DATA.group[:450]))
    model = plg.PowerLinkGLMM.from_formula("y ~ x + C(d) + (1 | group)", data, link)
    posterior = model.fit_bayes(ess=100, rng=0)
    some = (
        data.assign(d=1),
        data.assign(d=0),
        data.assign(x=data.x + 0.01),
        data.assign(x=data.x - 0.01),
    )
    margins, expected = posterior.get_margeff(), []
    for params in posterior.draws[model.param_names].to_numpy()[:3]:
        means = [model.predict(params, rows, level="marginal").mean() for rows in some]
        expected.append([means[0] - means[1], (means[2] - means[3]) / 0.02])
    assert_allclose(margins._effects.values(posterior._thetas)[:3], expected, rtol=1e-4)


def test_a_singular_mixed_fit_has_the_effects_of_the_plain_one():
    data = pd.DataFrame({"y": [0, 0, 1, 0, 1] * 6, "x": [*range(5)] * 6, "g": np.arange(30) // 5})
    mixed = fitted("y ~ x + (1 | g)", data, "logit", plg.PowerLinkGLMM)
    plain = fitted("y ~ x", data, "logit")
    assert_allclose(*(fit.get_margeff().summary_frame() for fit in (mixed, plain)), rtol=1e-5)


@pytest.mark.parametrize("family", ["gaussian", "gamma", sm.families.InverseGaussian()])
@pytest.mark.parametrize("method", ["dydx", "eyex"])
def test_a_double_model_gives_the_effects_on_its_mean(family, method):
    rng = np.random.default_rng(2)
    data = DATA.assign(v=rng.gamma(20, (2 + DATA.x + DATA.t) / 20))
    formula = "v ~ np.log(x) + z * g + offset(t / 1000)"
    fit = plg.DoubleGLM.from_formula(formula, data, "~ w + x", family=family).fit()
    check_against_predict(fit, data, ["x", "z"], method)


def test_a_posterior_gives_credible_intervals(fit, posterior):
    draws = posterior.draws
    b, c, x, square, z, alpha = (
        draws[[name]].to_numpy() for name in ["g[T.b]", "g[T.c]", "x", "I(x ** 2)", "z", "alpha"]
    )
    rest = draws[["Intercept"]].to_numpy() + x * DATA.x.values + square * DATA.x.values**2
    rest += z * DATA.z.values
    base = special.expit(rest + b * (DATA.g == "b").values + c * (DATA.g == "c").values)
    effects = np.column_stack(
        [
            (special.expit(rest + b) ** alpha - special.expit(rest) ** alpha).mean(axis=1),
            (alpha * base**alpha * (1 - base) * (x + 2 * square * DATA.x.values)).mean(axis=1),
        ]
    )
    table = posterior.get_margeff().summary_frame(0.1).loc[["g[T.b]", "x"]]
    assert_allclose(table["dy/dx"], effects.mean(axis=0), rtol=1e-7)
    assert_allclose(table.iloc[:, -2:].T, np.quantile(effects, [0.05, 0.95], axis=0), rtol=1e-7)
    rarer = np.minimum((effects < 0).mean(axis=0), (effects > 0).mean(axis=0))
    assert_allclose(table["Pr(>|z|)"], 2 * rarer)
    assert_allclose(posterior.get_margeff().margeff_cov[0, 2], np.cov(effects.T)[0, 1], rtol=1e-6)
    assert_allclose(posterior.get_margeff("all").margeff.mean(axis=0)[[0, 2]], table["dy/dx"])


def test_a_posterior_holds_no_matrix_of_draws_by_rows(posterior):
    tracemalloc.start()
    posterior.get_margeff(variables="z")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(posterior.draws) * len(DATA) / 2


def test_margins_pickle_and_escape_their_names():
    margins = fitted("y ~ x + g", DATA.replace({"g": {"c": "x<b>"}}), "logit").get_margeff()
    assert_allclose(pickle.loads(pickle.dumps(margins)).conf_int(0.2), margins.conf_int(0.2))
    assert "g[T.x&lt;b&gt;]" in margins._repr_html_()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": {"x": 1}}, "atexog="),
        ({"method": "dxdy"}, "'dydx', 'eyex'"),
        ({"atexog": {"xx": 1}}, "Did you mean 'x'"),
        ({"atexog": {"x": [1, 2]}}, "one finite number"),
        ({"atexog": {"x": np.nan}}, "one finite number"),
        ({"atexog": {"g": "e"}}, "level 'e'"),
        ({"atexog": [1, 2]}, "one row of the design"),
        ({"variables": ["y"]}, "not a variable"),
        ({"at": "zero"}, r"np.log\(x\) has no finite value at x = 0"),
        ({}, r"np.sqrt\(k\) has no finite slope at k = 0"),
        ({"count": True}, "no finite value at k = -1"),
    ],
)
def test_bad_requests_name_their_cause(options, message):
    with pytest.raises(InputError, match=message):
        fitted("y ~ np.log(x) + np.sqrt(k) + g", link="logit").get_margeff(**options)


@pytest.mark.parametrize("at", ["overall", "mean"])
def test_a_random_slope_on_a_date_has_the_effects_of_the_centred_one(at):
    rng = np.random.default_rng(5)
    x, unit = rng.normal(size=300), np.repeat(np.arange(30), 10)
    level, slope = 1.5 * rng.normal(size=(2, 30))[:, unit]
    data = pd.DataFrame({"y": level + (1 + slope) * x > rng.logistic(size=300), "unit": unit})
    near, far = (
        plg.PowerLinkGLMM.from_formula("y ~ x + (x | unit)", data.assign(x=x + origin), "logit")
        .fit()
        .get_margeff(at=at)
        for origin in (0, 20_240_101)
    )
    assert_allclose(far.margeff, near.margeff, rtol=1e-3)
    assert_allclose(far.margeff_se, near.margeff_se, rtol=1e-2)


def test_effects_go_into_a_regression_table_and_a_plot():
    effects = fitted("y ~ x + z", link="logit").get_margeff()
    theirs = smf.logit("y ~ x + z", DATA).fit(disp=0).get_margeff()
    column = summary_col([effects, fitted("y ~ x + g").get_margeff()]).tables[0].iloc[:, 0]
    assert column.iloc[:2].tolist() == [f"{theirs.margeff[0]:.4f}", f"({theirs.margeff_se[0]:.4f})"]
    ax = effects.plot(ax=Figure().subplots())
    assert [label.get_text() for label in ax.get_yticklabels()] == ["x", "z"]
    assert_allclose(ax.lines[-1].get_xdata(), theirs.margeff)
