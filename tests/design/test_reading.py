"""Awkward data must give the rows of clean data, or an error that names the cause."""

import datetime
import decimal
import io
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from plinkglm.design import read_arrays
from plinkglm.exceptions import InputError

COUNTS = pd.DataFrame({"x": [0, 1, 2], "k": [2, 3, 9], "s": [8, 7, 1], "n": 10})


def assert_same_rows(ours, expected):
    for name, values in vars(expected.rows).items():
        if values is None:
            assert getattr(ours.rows, name) is None
        else:
            assert_allclose(getattr(ours.rows, name), values, rtol=1e-14)
    assert ours.schema.mean.names == expected.schema.mean.names


@pytest.mark.parametrize(
    ("no", "yes", "dtype", "event"),
    [
        (False, True, bool, "True"),
        (False, True, "boolean", "True"),
        (False, True, object, "True"),
        (False, True, "bool[pyarrow]", "True"),
        (0, 1, "Int64", "1"),
        (0, 1, float, "1"),
        ("0", "1", object, "1"),
        (" no", "Yes ", "string", "Yes"),
        ("N", "y", "category", "y"),
        ("FALSE", "true", "string[pyarrow]", "true"),
    ],
)
def test_response_types(read, small, no, yes, dtype, event):
    y = pd.Series([yes if value else no for value in small.y], dtype=dtype)
    for inputs in (read("y ~ x", small.assign(y=y)), read_arrays(y, small.x, binary=True)):
        assert_array_equal(inputs.rows.endog, small.y)
        assert (inputs.schema.event, inputs.rows.trials) == (event, None)


def test_a_chosen_event(read, small):
    data = small.assign(w=np.where(small.y, "fraud", "legit"), two=small.y + 1)
    for name, event in (("w", "fraud"), ("two", 2), ("I(y > 0)", None)):
        assert_array_equal(read(f"{name} ~ x", data, event=event).rows.endog, small.y)
    assert_array_equal(read("y ~ x", data, event=0).rows.endog, 1 - small.y)
    with pytest.raises(InputError, match="event='Fraudulent' is not a level"):
        read("w ~ x", data, event="Fraudulent")


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["fraud", "legit"] * 4, "'fraud', 'legit'.*event="),
        ([1, 2] * 4, "1, 2.*event="),
        (["M", "F"] * 4, "event="),
        (list("abcabcab"), "has 3: 'a', 'b', 'c'"),
        ([1] * 8, "has 1: 1"),
        (np.linspace(0, 1, 8), "proportions.*counts"),
    ],
)
def test_ambiguous_responses(read, small, y, message):
    with pytest.raises(InputError, match=message):
        read("y ~ x", small.assign(y=y))


@pytest.mark.parametrize("left", ["k + s", "cbind(k, n - k)", "k + I(n - k)", "k + (n - k)"])
def test_counts(read, left):
    inputs = read(f"{left} ~ x", COUNTS)
    assert_array_equal([inputs.rows.endog, inputs.rows.trials], [COUNTS.k, COUNTS.n])
    assert inputs.schema.event == "k"


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("k + I(8 - k) ~ x", {}, "negative, but is -1 in row 2.*exceed the trials"),
        ("I(k / n) + s ~ x", {}, "whole number"),
        ("k / n ~ x", {}, "proportions"),
        ("I(0 * k) + s ~ x", {}, "0 in every row"),
        ("k + s ~ np.log(x)", {}, r"np.log\(x\) must be finite, but is -inf in row 0"),
        ("k + s ~ center(np.log(x))", {}, "infinite"),
        ("k + s ~ x", {"offset": [0, np.inf, 0]}, "offset must be finite"),
        ("k + s ~ x", {"freq_weights": [1, -2, 1]}, "freq_weights cannot be negative.*-2"),
        ("k + s ~ x", {"freq_weights": [0, 0, 0]}, "weight of zero"),
        ("k + s ~ x", {"offset": [1, 2]}, "offset has 2 rows, but the data has 3"),
        ("k + s ~ x", {"offset": "t"}, "offset='t' must name a column"),
        ("k + s ~ x", {"subset": [False] * 3}, "no rows"),
        ("k + s ~ x", {"offset": [np.nan] * 3}, r"No row is complete.*offset \(3\)"),
        ("k + s ~ x", {"offset": [0, np.nan, 0], "missing": "raise"}, "offset.*row 1"),
        ("k + s ~ x", {"binary": False}, "one response"),
        ("k + s ~ C(n)", {}, "10 in every row"),
    ],
)
def test_invalid_values(read, formula, options, message):
    with pytest.raises(InputError, match=message):
        read(formula, COUNTS, **options)


@pytest.mark.parametrize("column", ["x", "y", "g", "t", "w", "z", "all"])
def test_one_row_mask(read, small, column):
    data = small.assign(t=small.x / 9, w=2, z=small.x**2)
    holed = data.copy()
    for name in data if column == "all" else [column]:
        holed[name] = holed[name].where(holed.index != 2)
    before = holed.copy()
    options = {"offset": "t", "freq_weights": "w", "scale_formula": "center(z)", "random": True}
    ours, expected = (
        read("y ~ center(x) + (1 | g)", frame, **options) for frame in (holed, data.drop(2))
    )
    assert_same_rows(ours, expected)
    assert (ours.n_dropped, ours.kept.tolist()) == (1, [0, 1, 3, 4, 5, 6, 7])
    pd.testing.assert_frame_equal(holed, before)


def test_nan_made_by_a_transform_drops_its_row_from_all_terms(read, small):
    formula = "y ~ center(np.log(x - 2.5)) + center(x) + g"
    inputs = read(formula, small)
    assert_same_rows(inputs, read(formula, small[2:]))
    assert inputs.n_dropped == 2
    assert_array_equal(read("y ~ x.shift()", small).rows.exog[:, 1], small.x[:-1])


def test_rows_without_weight_or_trials_are_left_out(read, small):
    inputs = read("y ~ g + center(x)", small, freq_weights=[0, 0, 1, 1, 1, 1, 1, 1])
    assert_same_rows(inputs, read("y ~ g + center(x)", small[2:], freq_weights=1))
    assert (inputs.n_dropped, inputs.n_empty) == (0, 2)
    assert read_arrays([[1, 2], [0, 0], [2, 1]], [1, 2, 3], binary=True).kept.tolist() == [0, 2]


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d.convert_dtypes(),
        lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
        lambda d: d.astype(object),
        lambda d: d.assign(x=d.x.map(decimal.Decimal)),
        lambda d: d.assign(x=d.x.astype("Int8")),
        lambda d: d.assign(g=pd.Categorical(d.g, ["unused", *"abcd"])),
        lambda d: d.assign(g=[" a", "a ", "b", "b\xa0", "c", "c", "  ", "d"]),
        lambda d: d.set_axis([5] * 8),
        lambda d: d.rename(columns={"x": " x "}),
        lambda d: d.to_dict("list"),
        lambda d: d.to_records(),
        lambda d: pytest.importorskip("polars").from_pandas(d),
    ],
)
def test_column_types(read, small, change):
    small.loc[6, ["x", "g"]] = None
    formula = "y ~ g + x + I(x**30) + I(g == 'a')"
    assert_same_rows(read(formula, change(small)), read(formula, small.dropna()))


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([f"{i},5" for i in range(8)], "numbers.*'0,5'"),
        ([*"1234567", "n/a"], "numbers.*'n/a'"),
        ([1.5, 2, 3, 4, 5, 6, 7, "?"], r"numbers.*'\?'"),
        ([f"${i},000" for i in range(8)], "numbers"),
        ([f"{i} %" for i in range(8)], "numbers"),
        ([f"2020-01-0{i + 1}" for i in range(8)], "dates"),
        (pd.date_range("2020", periods=8), "dates"),
        ([datetime.date(2020, 1, i + 1) for i in range(8)], "dates"),
    ],
)
def test_numbers_and_dates_never_become_a_silent_factor(read, small, x, message):
    data = small.assign(x=x)
    with pytest.raises(InputError, match=f"x.*{message}"):
        read("y ~ x", data)
    with pytest.raises(InputError):
        read("y ~ I(2 * x)", data)
    with pytest.raises(InputError):
        read("y ~ center(x)", data)
    assert read("y ~ C(x)", data).rows.exog.shape == (8, 8)


def test_text_that_may_or_may_not_be_a_factor(read, small, mixed):
    assert read("y ~ x", small.assign(x=["5 mg", "10 mg"] * 4)).rows.exog.shape == (8, 2)
    with pytest.raises(InputError, match="remove the unit"):
        read("y ~ x", mixed.assign(x=[f"{i % 30}.5 kg" for i in range(60)]))
    for variant in ("North.", "\uff2eorth", "North\u200b"):
        with pytest.raises(InputError, match="Merge them"):
            read("y ~ g", small.assign(g=["North", variant] * 4))
    accents = small.assign(g=["a", "a", "\u00e9", "e\u0301"] * 2)
    assert read("y ~ g", accents).schema.mean.variables == {"g": ["a", "\u00e9"]}
    genotypes = small.assign(g=["AA", "Aa"] * 4)
    with pytest.raises(InputError, match="'AA' and 'Aa', which differ only in case"):
        read("y ~ g", genotypes)
    assert read("y ~ C(g)", genotypes).rows.exog[:, 1].tolist() == [0, 1] * 4
    long_ids = small.assign(g=[10**20, 10**20 + 1] * 4)
    assert read("y ~ (1 | g)", long_ids, random=True).rows.groups.tolist() == [0, 1] * 4


def test_names_that_would_be_confused(read, small):
    data = small.assign(alpha=small.x, log_alpha=small.x, scale_x=small.x)
    for name in ("alpha", "log_alpha"):
        with pytest.raises(InputError, match=rf"Q\('{name}'\)"):
            read(f"y ~ {name}", data)
        with pytest.raises(InputError, match="Rename"):
            read_arrays(data.y, data[[name]], binary=True)
    assert read('y ~ Q("alpha")', data).schema.mean.names == ["Intercept", 'Q("alpha")']
    with pytest.raises(InputError, match="named 'scale_x'"):
        read("y ~ scale_x", data, scale_formula="x")
    with pytest.raises(InputError, match="2 columns named 'x'"):
        read("y ~ x", pd.concat([small, small.x], axis=1))


def test_per_row_arguments_follow_labels_and_subset(read, small):
    shuffled = small.iloc[[3, 1, 7, 0, 2, 6, 5, 4]]
    for offset in ("x", small.x, shuffled.x, list(shuffled.x), shuffled.x.to_numpy()):
        for subset in (small.x > 2, (shuffled.x > 2).to_numpy(), [3, 7, 2, 6, 5, 4]):
            rows = read("y ~ x", shuffled, offset=offset, subset=subset).rows
            assert_array_equal([rows.offset, rows.exog[:, 1]], [[4, 8, 3, 7, 6, 5]] * 2)
    with pytest.raises(InputError, match="row labels of offset"):
        read("y ~ x", small, offset=small.x.set_axis(range(1, 9)))
    assert_array_equal(read("y ~ offset(x) + g", small, offset="x").rows.offset, 2 * small.x)


def test_identifiers_given_at_fit_time(read, small):
    data = small.assign(x=small.x.where(small.x != 1), firm=[*"zpp", None, *"qqrr"])
    inputs = pickle.loads(pickle.dumps(read("y ~ x", data)))
    for value in ("firm", data.firm[::-1], list(data.firm), data.firm[1:].to_numpy()):
        assert inputs.per_row_labels(value, "groups").tolist() == [0, 0, -1, 1, 1, 2, 2]
    assert inputs.take(np.array([6, 0])).per_row_labels("firm", "groups").tolist() == [1, 0]


def test_later_edits_of_the_data_change_nothing(read, small):
    values = small[["x", "y"]].to_numpy(copy=True)
    inputs = read("y ~ x", {"x": values[:, 0], "y": values[:, 1]}, offset="x")
    values[:] = 0
    assert_array_equal(inputs.frame[["x", "y"]], small[["x", "y"]])
    assert_array_equal([inputs.rows.offset, inputs.rows.endog], [small.x, small.y])


def test_too_large_is_refused_before_allocating(read):
    n = 20_000
    data = pd.DataFrame({"y": np.arange(n) % 2, "id": np.arange(n), "a": np.arange(n) % 100})
    tracemalloc.start()
    for formula in ("y ~ C(id)", "y ~ C(a):C(id % 99)"):
        with pytest.raises(InputError, match="limits are 2,000 columns"):
            read(formula, data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e7  # The smaller design would take 1.6e9 bytes.
    with pytest.raises(InputError, match="identifier"):
        read("y ~ id", data[:500].assign(id=lambda d: "p" + d.id.astype(str)))


def test_arrays(small):
    exog = np.c_[small.x, np.ones(8), small.x**2]
    inputs = read_arrays(small.y.to_numpy(), exog, binary=True)
    assert (inputs.schema.mean.names, inputs.schema.pandas) == (["x1", "const", "x2"], False)
    assert np.shares_memory(inputs.rows.exog, exog)
    masked = np.ma.masked_equal(exog, 4)
    assert read_arrays(small.y, masked, binary=True).kept.tolist() == [0, 2, 4, 5, 6, 7]
    assert_array_equal(read_arrays(small.y[::-1], small[["x"]], binary=True).rows.endog, small.y)
    exog[3, 2] = np.inf
    with pytest.raises(InputError, match="x2 must be finite, but is inf in row 3"):
        read_arrays(small.y, exog, binary=True)
    with pytest.raises(InputError, match="'g' of exog must be numeric"):
        read_arrays(small.y, small[["x", "g"]], binary=True)


@pytest.mark.parametrize(
    ("text", "options", "hint"),
    [
        ("sep=,\ny,x,z\n0,1,2\n1,2,3", {}, "skiprows=1"),
        ("sep=;\ny;x;z\n0;1;2\n1;2;3", {}, "skiprows=1, and with the sep="),
        ("sep=;\ny;x;z\n0;1;2\n1;2;3", {"sep": ";"}, "skiprows=1"),
        ("Loans in 2020,,\ny,x,z\n0,1,2\n1,2,3", {}, "title row.*skiprows="),
        ("Loans in 2020\ny,x,z\n0,1,2\n1,2,3", {}, "title row.*skiprows="),
        ("y;x;z\n0;1,5;2,5\n1;2,5;3,5", {}, "right sep="),
        ("first,second,\n0,1,\n1,2,", {}, "Its columns are"),
    ],
)
def test_a_misread_header_suggests_how_to_read_the_file(read, text, options, hint):
    with pytest.raises(InputError, match=hint):
        read("y ~ x", pd.read_csv(io.StringIO(text), **options))


@pytest.mark.parametrize(
    ("response", "name", "event"),
    [
        ("`n dead` + s", "n dead + s", "n dead"),
        ("cbind(Q('n dead'), n - k)", "n dead + n - k", "n dead"),
        ("I(`n dead` > 2)", "I(Q('n dead') > 2)", "True"),
    ],
)
def test_a_lone_quoted_response_has_its_bare_name(read, response, name, event):
    schema = read(f"{response} ~ x", COUNTS.assign(**{"n dead": COUNTS.k})).schema
    assert (schema.endog_name, schema.event) == (name, event)


@pytest.mark.parametrize("response", ["y", "y + I(1 - y)"])
def test_an_outcome_that_missing_values_removed_is_traced_to_them(read, small, response):
    with pytest.raises(InputError, match=r"4 were dropped for missing values in x \(4\)"):
        read(f"{response} ~ x", small.assign(x=small.x.where(small.y == 1)))
