"""Awkward and bad input gets the same treatment from all three models."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plinkglm as plg
from tests.panel import panel

DATA = panel(20, 8, seed=2, firm_sd=1.2)
K = pd.DataFrame({"x": [0, 1, 2], "hit": [2, 3, 9], "miss": [8, 7, 1]})
every = pytest.mark.parametrize("kind", ["glm", "mixed", "double"])
binary = pytest.mark.parametrize("kind", ["glm", "mixed"])


def build(kind, data=DATA, terms="x + g", response=None, link=None, **options):
    """Each model uses one more column in its own second part: ``firm`` or ``z``."""
    if kind == "double":
        return plg.DoubleGLM.from_formula(f"{response or 'v'} ~ {terms}", data, "~ z", **options)
    formula, link = f"{response or 'y'} ~ {terms}", link or plg.links.PowerLogit(0.5)
    if kind == "glm":
        return plg.PowerLinkGLM.from_formula(formula, data, link, **options)
    return plg.PowerLinkGLMM.from_formula(f"{formula} + (1 | firm)", data, link, **options)


@cache
def clean(kind):
    return build(kind).fit()


def assert_same(fit, other, rtol=1e-6):
    assert_allclose(fit.params, other.params, rtol=rtol)
    assert_allclose(fit.bse, other.bse, rtol=rtol)


def changed(column, row, value, dtype=float):
    data = DATA.astype({column: dtype})
    data.loc[row, column] = value
    return data


@binary
@pytest.mark.parametrize(
    ("y", "event"),
    [
        (DATA.y.astype(bool), "True"),
        (DATA.y.astype("boolean"), "True"),
        (DATA.y.astype("Int64"), "1"),
        (DATA.y.map({0: " No", 1: "YES "}), "YES"),
        (DATA.y.map({0: "n", 1: "Y"}), "Y"),
        (DATA.y.map({0: "FALSE", 1: "true"}), "true"),
    ],
)
def test_response_types(kind, y, event):
    fit = build(kind, DATA.assign(y=y)).fit()
    assert_same(fit, clean(kind))
    assert dict(fit._facts())["Event"].strip().lower() == event.lower()


@binary
def test_ambiguous_responses(kind):
    assert_same(build(kind, response="I(y > 0)").fit(), clean(kind))
    for levels in (["legit", "fraud"], [1, 2]):
        data = DATA.assign(y=np.array(levels)[DATA.y])
        with pytest.raises(plg.InputError, match=f"{levels[0]}.*event="):
            build(kind, data)
        assert_same(build(kind, data, event=levels[1]).fit(), clean(kind))
    for y in (DATA.g, 1):
        with pytest.raises(plg.InputError, match="two classes"):
            build(kind, DATA.assign(y=y))


@every
def test_missing_values_are_rows_dropped_first(kind):
    data = DATA.assign(shift=DATA.year / 10, region=DATA.firm // 2)
    used = ["x", "g", "shift", "w", "region", *{"mixed": ["firm"], "double": ["z"]}.get(kind, [])]
    for row, column in enumerate(used):
        data[column] = data[column].where(data.index != 7 * row)
    data = data.reindex([*data.index, 998, 999])
    holed, whole = (
        build(kind, frame, "center(x) + g", offset="shift", freq_weights="w").fit(
            cov_type="cluster", cov_kwds={"groups": "region"}
        )
        for frame in (data, data.dropna())
    )
    assert_same(holed, whole)
    assert dict(holed._facts())["Dropped (missing)"] == str(len(used) + 2)


@every
@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame.convert_dtypes,
        lambda d: d.assign(
            g=pd.Categorical(d.g, list("abce")), firm=pd.Categorical(d.firm, range(30))
        ),
        lambda d: d.sample(frac=1, random_state=0),
        lambda d: d.set_axis(d.year),
        lambda d: d.convert_dtypes(dtype_backend=pytest.importorskip("pyarrow").__name__),
    ],
)
def test_column_types(kind, convert):
    assert_same(build(kind, convert(DATA)).fit(), clean(kind))


@every
def test_names_with_spaces_and_accents(kind):
    data = DATA.rename(columns={"x": "dose é"})
    assert_same(build(kind, data, "Q('dose é') + g").fit(), clean(kind))


@every
def test_numbers_read_as_text(kind):
    with pytest.raises(plg.InputError, match=r"'x'.*n/a"):
        build(kind, changed("x", 3, "n/a", str))
    with pytest.raises(plg.InputError, match=r"'x'.*\d,\d"):
        build(kind, DATA.assign(x=DATA.x.round(2).astype(str).str.replace(".", ",")))
    assert len(build(kind, DATA.astype({"year": str}), "C(year)").exog.T) == 8


@every
@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (changed("x", 3, np.inf), {}, "x.*inf"),
        (changed("year", 3, -np.inf), {"offset": "year"}, "offset.*inf"),
        (changed("w", 3, -1), {"freq_weights": "w"}, "negative"),
        (DATA[:0], {}, "no rows"),
    ],
)
def test_impossible_values(kind, data, options, message):
    with pytest.raises(plg.InputError, match=message):
        build(kind, data, **options)


@binary
def test_counts_above_trials(kind):
    with pytest.raises(plg.InputError, match="negative"):
        build(kind, response="w + I(3 - w)")


@every
@pytest.mark.parametrize(("shift", "factor"), [(1.7e9, 1), (0, 1e-8), (0, 1e8)])
def test_scale(kind, shift, factor):
    fit = build(kind, DATA.assign(x=DATA.x * factor + shift)).fit()
    assert fit.llf == pytest.approx(clean(kind).llf, abs=1e-4)
    assert fit.params["x"] * factor == pytest.approx(clean(kind).params["x"], rel=1e-5)
    assert_allclose(fit.tvalues[1:], clean(kind).tvalues[1:], rtol=1e-4)


@every
def test_redundant_columns(kind):
    model = build(kind, DATA.assign(x2=2 * DATA.x), "x + x2")
    with pytest.raises(plg.IdentificationError, match="'x' and 'x2'"):
        model.fit()
    for fit in (model.fit_regularized(), model.fit_bayes(ess=200, rng=0)):
        assert np.isfinite(fit.bse).all()


@binary
def test_separation(kind):
    model = build(kind, DATA.assign(sure=DATA.y * (DATA.year == 0)), "x + sure")
    with pytest.raises(plg.PerfectSeparationError, match=r"'sure'.*fit_regularized") as error:
        model.fit()
    assert ("firth" in str(error.value)) == (kind == "glm")
    for fit in (model.fit_regularized(), model.fit_bayes(ess=200, rng=0)):
        assert 0 < fit.params["sure"] < 50


@binary
def test_alpha_that_runs_away(kind):
    data = pd.concat([K.assign(firm=firm) for firm in range(4)])
    with pytest.warns(plg.BoundaryWarning):
        fit = build(kind, data, "x", "hit + miss", "scobit").fit()
    assert fit.alpha_at_bound and fit.profile_alpha().conf_int()[1] == np.inf
    assert fit._kernels[0] / 4 == pytest.approx(-14.8708, abs=1e-3)  # The cloglog's, on K.


# In a mixed model the spread of the groups' rates can tell alpha even without a covariate.
@pytest.mark.parametrize(
    ("kind", "terms", "link"),
    [("glm", "1", "PL"), ("glm", "I(x > 0)", "PL"), ("glm", "x", "PG"), ("mixed", "x", "PG")],
)
def test_alpha_that_is_not_identified(kind, terms, link):
    with pytest.raises(plg.IdentificationError, match="alpha is not identified"):
        build(kind, terms=terms, link=link).fit()


@binary
@pytest.mark.parametrize("name", ["alpha", "log_alpha"])
def test_reserved_names(kind, name):
    data = DATA.rename(columns={"x": name})
    with pytest.raises(plg.InputError, match="Q\\("):
        build(kind, data, f"{name} + g")
    assert_same(build(kind, data, f"Q('{name}') + g").fit(), clean(kind))


@every
def test_counts_weights_and_rows(kind):
    counts = DATA.assign(hit=DATA.y * DATA.w, miss=(1 - DATA.y) * DATA.w)
    forms = [(DATA.loc[DATA.index.repeat(DATA.w)], {}), (DATA, {"freq_weights": "w"})]
    forms += [(counts, {"response": "hit + miss"})] * (kind != "double")
    (rows, smaller), *others = (
        [build(kind, data, terms, **options).fit() for terms in ("x + g", "x")]
        for data, options in forms
    )
    for fit, without in others:
        assert_same(fit, rows, rtol=1e-5)
        assert fit.aic - without.aic == pytest.approx(rows.aic - smaller.aic, abs=1e-4)
        assert fit.bic - without.bic == pytest.approx(rows.bic - smaller.bic, abs=1e-4)


@binary
def test_far_tails(kind):
    data = pd.DataFrame({"x": [-40.0, -40.0] * 2, "y": [1, 0] * 2, "firm": [0, 0, 1, 1]})
    model, params = build(kind, data, "0 + x", link="probit"), [1.0, 1e-9][: 1 + (kind == "mixed")]
    assert model.loglike(params) == pytest.approx(2 * -804.608442)
    assert np.isfinite(model.score(params)).all() and np.isfinite(model.hessian(params)).all()
    model = build(kind, link="power_probit")
    theta = model.likelihood.start()
    theta[model.regression.profiled] = 800
    assert model.likelihood.loglike(theta[None])[0] == -np.inf


@every
def test_prediction(kind):
    data, own = DATA.assign(shift=DATA.year / 10), {"halved": lambda x: x / 2}
    terms = "center(x) + bs(year, df=3) + halved(w)"
    fit = build(kind, data, terms, offset="shift", eval_env=own).fit()
    new = data.iloc[[5, 3, 90], ::-1].set_axis([0, 0, 1]).assign(x=lambda d: d.x * [1, np.nan, 1])
    expected = fit.fittedvalues.iloc[[5, 3, 90]] * [1, np.nan, 1]
    assert_allclose(fit.predict(new), expected)
    assert_allclose(fit.get_prediction(new).predicted_mean, expected)
    assert_array_equal(fit.predict(new).index, new.index)


@every
def test_unseen_levels(kind):
    fit, new = clean(kind), DATA.head(2)
    with pytest.raises(plg.InputError, match="'e'"):
        fit.predict(new.assign(g="e"))
    if kind == "mixed":
        assert_allclose(fit.predict(new.assign(firm=99)), fit.predict(new, level="marginal"))


def test_singular_mixed_fit():
    data = pd.DataFrame({"y": [0, 0, 0, 1] * 6, "firm": np.repeat(range(6), 4)})
    with pytest.warns(plg.BoundaryWarning, match="singular"):
        fit = build("mixed", data, "1", link="logit").fit()
    assert fit.is_singular
    assert_allclose([*fit.params, fit.llf], [-1.0986123, 0, -13.4960435], atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "terms"),
    [
        ("glm", "(1 | firm)"),
        ("double", "(1 | firm)"),
        ("mixed", "(1 | g)"),
        ("mixed", "(1 | g/year)"),
    ],
)
def test_unsupported_random_terms(kind, terms):
    with pytest.raises(plg.InputError, match=r"\| g"):
        build(kind, terms=f"x + {terms}")


def test_means_stay_in_their_range():
    data = {"x": np.arange(6), "y": [1, 1, 1, 1, 500, 2]}
    fit = plg.DoubleGLM.from_formula("y ~ x", data, family="gamma", link="inverse").fit()
    assert fit.converged and (fit.fittedvalues > 0).all()


def test_a_dispersion_that_collapses():
    data = DATA.assign(z=np.where(DATA.index == 0, "lone", "rest"))
    with pytest.raises(plg.IdentificationError, match="unbounded"):
        build("double", data, "x + z").fit()


@every
def test_seeds_alone_decide_and_nothing_global_changes(kind):
    data, draws = DATA.copy(), []
    model, filters = build(kind, data, "x"), list(warnings.filters)
    for seed in (1, 2):
        np.random.seed(seed)  # noqa: NPY002
        posterior, boot = model.fit_bayes(ess=200, rng=3), model.fit().bootstrap(3, rng=3)
        draws.append([*posterior.params, *boot.bse, *boot.simulate(rng=3)])
        assert np.random.random() == np.random.RandomState(seed).random()  # noqa: NPY002
    assert_array_equal(*draws)
    assert warnings.filters == filters and data.equals(DATA)


@every
def test_an_identifier_as_a_factor_is_too_large(kind):
    data = panel(2000, 10).assign(id=lambda d: d.index)
    with pytest.raises(plg.InputError, match=r"(19,999|20,000).*limit"):
        build(kind, data, "C(id)")


def test_quadrature_in_ten_dimensions_is_too_large():
    with pytest.raises(plg.InputError, match=r"10\b.*\b4\b"):
        plg.PowerLinkGLMM.from_formula("y ~ x + (C(year) | firm)", panel())


@every
def test_markup_in_names(kind):
    fit = build(kind, DATA.assign(g=DATA.g.map({"a": "0", "b": "<b>", "c": "50%_a"}))).fit()
    for summary in (fit.summary(), fit.summary2()):
        assert "&lt;b&gt;" in summary.as_html() and "<b>" not in summary.as_html()
        assert r"50\%\_a" in summary.as_latex()
