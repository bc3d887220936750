"""A dot gives the design of the formula written out, by the rules of R's ?formula."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plinkglm as plg


@pytest.fixture
def data(mixed):
    return mixed[["x", "y", "z", "g"]]


@pytest.mark.parametrize(
    ("dotted", "written", "options"),
    [
        ("y ~ .", "y ~ x + z + g", {}),
        ("y~.-z-1", "y ~ 0 + x + g", {}),
        ("y ~ (. - g)^2", "y ~ x*z", {}),
        ("y ~ .^2", "y ~ (x + z + g)^2", {}),
        ("y ~ g * (. - g)", "y ~ g * (x + z)", {}),
        ("y ~ . + log(z) - z", "y ~ x + g + log(z)", {}),
        ("I(x > z) ~ .", "I(x > z) ~ y + g", {}),
        ("y ~ . + offset(log(z))", "y ~ x + g + offset(log(z))", {}),
        ("y ~ .", "y ~ x + g", {"freq_weights": "z"}),
        ("y ~ .^2 - x", "y ~ 1", {"offset": "z", "groups": "g", "random": True}),
        ("y ~ . + (1 + x | g)", "y ~ x + z + (1 + x | g)", {"random": True}),
    ],
)
def test_a_dot_is_every_other_column(read, data, dotted, written, options):
    ours, expected = read(dotted, data, **options), read(written, data, **options)
    assert ours.schema.mean.names == expected.schema.mean.names
    assert_array_equal(ours.rows.exog, expected.rows.exog)


def test_a_series_is_left_out_only_if_it_is_the_column_itself(read, data):
    assert "z" not in read("y ~ .", data, freq_weights=data.z).schema.mean.terms
    assert "z" in read("y ~ .", data, offset=2 * data.z).schema.mean.terms
    assert "z" in read("y ~ .", data, subset=data.z > 1.2).schema.mean.terms
    assert "use" not in read("y ~ .", data.assign(use=data.z > 1.2), subset="use").variables


def test_any_name_can_be_taken_in_and_taken_out(read, data):
    names = ["dose mg", "Sepal.Length", "class", "alpha", "it's", 3]
    odd = pd.DataFrame(np.random.default_rng(0).random((len(data), 6)), columns=names)
    odd["y"] = data.y
    assert_array_equal(read("y ~ .", odd).rows.exog[:, 1:], odd[names])
    fewer = read("""y ~ . - Q("dose mg") - `Sepal.Length` - alpha - `it's`""", odd)
    assert fewer.schema.mean.names == ["Intercept", "class", "Q('3')"]


def test_a_subtracted_column_drops_no_row(read, data):
    assert read("y ~ . - note", data.assign(note=np.nan)).n_dropped == 0


@pytest.mark.parametrize(
    ("name", "code", "values", "reason"),
    [
        ("Unnamed: 0", "Q('Unnamed: 0')", np.arange(60) ** 2, "index_col=0"),
        ("rownames", "rownames", np.arange(60) ** 2, "row names"),
        ("id", "id", np.arange(1, 61), "numbers the rows"),
        ("id", "id", [f"p{i}" for i in range(60)], "identifier"),
    ],
)
def test_labels_of_rows_are_refused_until_the_formula_names_them(
    read, data, name, code, values, reason
):
    labelled = data.assign(**{name: values}).head(30)
    with pytest.raises(plg.InputError, match=reason) as raised:
        read("y ~ .", labelled)
    assert f'". - {code}"' in str(raised.value)
    assert name not in read(f"y ~ . - {code}", labelled).variables
    assert name in read(f"y ~ . + {code}", labelled).variables


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ . - Z", {}, "no column 'Z'. Did you mean z"),
        ("y ~ x + (. | g)", {"random": True}, "cannot hold '.'"),
        ("y ~ x", {"scale_formula": "~ ."}, "Write only its terms"),
        ("y ~ 0 + . - x - z - g", {}, "needs a response and a term"),
    ],
)
def test_misuse_is_named(read, data, formula, options, message):
    with pytest.raises(plg.InputError, match=message):
        read(formula, data, **options)


def test_decimal_commas_are_not_taken_for_identifiers(read):
    data = pd.read_csv(io.StringIO("y;x\n0;1,5\n1;2,5\n0;3,1\n1;0,2"), sep=";")
    with pytest.raises(plg.InputError, match="decimal=','"):
        read("y ~ .", data)


def test_a_dotted_model_is_selected_saved_and_asked_like_any_other(tmp_path):
    cpus = plg.datasets.load_cpus()[["perf", "syct", "mmax", "cach", "chmin"]]
    fit = plg.stepwise("perf ~ .", cpus, family="gamma")
    assert fit.model.formula == "perf ~ syct + mmax + cach"
    full = plg.DoubleGLM.from_formula("perf ~ .", cpus, family="gamma").fit()
    full.save(tmp_path / "fit.plg")
    assert_allclose(plg.load(tmp_path / "fit.plg").predict(cpus.assign(new=1)), full.fittedvalues)


@pytest.mark.parametrize("convert", [np.asarray, list, lambda k: k.astype(float).rename(None)])
def test_weights_are_left_out_in_whatever_form_they_come(read, mixed, convert):
    inputs = read("y ~ .", mixed[["y", "x", "k"]], freq_weights=convert(mixed.k))
    assert inputs.schema.mean.names == ["Intercept", "x"]


def test_groups_are_left_out_as_an_array_but_a_constant_is_not_taken_for_weights(read, data):
    grouped = read("y ~ .", data, groups=data.g.to_numpy(), random=True)
    assert grouped.schema.mean.names == ["Intercept", "x", "z"]
    assert "one" in read("y ~ 0 + .", data.assign(one=1), freq_weights=np.ones(60)).variables


def test_a_declared_factor_stands_for_its_column(read, mixed):
    data = mixed[["y", "x", "k"]]
    assert list(read("y ~ . + C(k)", data).schema.mean.terms) == ["Intercept", "C(k)", "x"]
    assert list(read("y ~ . - C(k)", data).schema.mean.terms) == ["Intercept", "x"]
    assert list(read("y ~ . - k + C(k)", data).schema.mean.terms) == ["Intercept", "C(k)", "x"]


@pytest.mark.parametrize(("first", "second"), [("age", "age "), ("x2", "x²")])
def test_columns_whose_names_read_alike_are_refused(read, data, first, second):
    with pytest.raises(plg.InputError, match=f"{first!r}, {second!r}. Rename them"):
        read("y ~ .", data[["y", "x", "z"]].set_axis(["y", first, second], axis=1))


def test_a_column_named_like_the_constant_is_explained(read, data):
    with pytest.raises(plg.InputError, match="name of the constant"):
        read("y ~ .", data.assign(Intercept=1.0))
    assert read("y ~ 0 + . - g", data.assign(Intercept=1.0)).rows.exog.shape == (60, 3)


def test_separators_at_the_ends_of_lines_add_no_column(read):
    data = pd.read_csv(io.StringIO("y,x,,\n0,1,,\n1,2,,\n0,3,,\n"))
    assert read("y ~ .", data).schema.mean.names == ["Intercept", "x"]


def test_weights_and_groups_are_left_out_however_they_are_handed_over(read, data):
    some = data[10:]
    for weights in (data.z, some[["z"]], some.z[::-1], (some.z / some.z.mean()).to_numpy()):
        assert "z" not in read("y ~ .", some, sampling_weights=weights).schema.mean.terms
    assert "z" in read("y ~ .", data, sampling_weights=1 / data.z).schema.mean.terms
    relabelled = data.g.astype(str) + "!"
    assert "g" not in read("y ~ .", data, groups=relabelled, random=True).schema.mean.terms


def test_a_column_declared_a_factor_enters_once(read, data):
    coded = data.assign(g=pd.factorize(data.g)[0])
    assert list(read("y ~ . + factor(g)", coded).schema.mean.terms) == list(
        read("y ~ x + z + factor(g)", coded).schema.mean.terms
    )


def test_a_column_of_folds_is_no_covariate_by_accident(data):
    folded = data.assign(fold=np.arange(len(data)) % 3)
    with pytest.raises(plg.InputError, match=r"Write \". - fold\""):
        plg.compare_links("y ~ .", folded, ["logit"], cv="fold")
    table = plg.compare_links("y ~ . - fold - g", folded, ["logit"], cv="fold")
    assert list(table.fits["logit"].params.index) == ["Intercept", "x", "z"]
