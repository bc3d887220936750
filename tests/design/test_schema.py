"""New rows must get the values that they would have had in training."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from plinkglm.design import Schema, read_arrays
from plinkglm.exceptions import InputError


def through_json(schema, namespace=None):
    return Schema.from_state(json.loads(json.dumps(schema.to_state())), namespace)


@pytest.mark.parametrize(
    "term",
    [
        "center(x) + standardize(z) + bs(x, knots=knots)",
        "te(cr(x, df=3), cc(z, df=3), constraints='center')",
        "C(g, Treatment('b')):C(k, Poly) + C(o, Sum) + Q('dosé mg')",
        "I((x - x.mean()) / np.std(x)) + I(z > z.quantile(0.3)) + I(x / len(x))",
        "g.map(x.groupby(g).mean())",
        "g.map(scores) + expit(x) + special.ndtr(x)",
        "x.map(lambda v: max(v, 0))",
        "pd.cut(z, [0, 1.5, 3])",
        "C(day) + day.dt.day",
        "I((day - day.min()).dt.days)",
    ],
)
def test_state_is_plain_data_that_rebuilds_the_design(read, mixed, term):
    data = mixed.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(mixed.k, "D"))
    namespace = {"knots": np.array([0.0]), "scores": {"a": 1, "b": 5, "c": 2}}
    namespace |= {"expit": special.expit, "special": special}
    inputs = read("y ~ " + term, data, namespace=namespace)
    schema = through_json(inputs.schema)
    for row in (5, 6):
        assert_allclose(schema.new_rows(data.iloc[[row]]).rows.exog[0], inputs.rows.exog[row])
    assert_allclose(schema.new_rows(inputs.frame).rows.exog, inputs.rows.exog)


def test_state_does_not_grow_with_the_rows(read, mixed):
    formula = "y ~ bs(x, df=4) + g + I(z - z[1:].dropna().mean())"
    small, large = (pickle.dumps(read(formula, pd.concat([mixed] * k)).schema) for k in (1, 50))
    assert len(small) == len(large)


def test_the_users_functions(read, small):
    schema = read("y ~ twice(x)", small, namespace={"twice": lambda x: 2 * x}).schema
    with pytest.raises(InputError, match="'twice'"):
        through_json(schema)
    supplied = through_json(schema, {"twice": lambda x: x + x})
    for copy in (pickle.loads(pickle.dumps(schema)), supplied):
        assert copy.new_rows({"x": 4}).rows.exog.tolist() == [[1, 8]]


@pytest.mark.parametrize(
    "term", ["zscore(x)", "x.rank()", "x.cumsum()", "pd.qcut(x, 3)", "x.shift()", "unit(z)"]
)
def test_terms_that_depend_on_other_rows_refuse_new_data(read, mixed, term):
    namespace = {"zscore": stats.zscore, "unit": lambda z: z / z.max()}
    schema = read("y ~ " + term, mixed, namespace=namespace).schema
    with pytest.raises(InputError, match="depends on the other rows"):
        schema.new_rows(mixed[:10])


def test_incomplete_rows_and_duplicated_labels(read, small):
    schema = read("y ~ center(x) + np.sqrt(x) + g", small.assign(t=0), offset="t").schema
    new = pd.DataFrame(
        {"t": [1, 2, 3, np.nan, 5], "g": [*"dab", "c", " "], "x": [4, np.nan, -1, 1, 1]}, [7] * 5
    )
    found = schema.new_rows(new)
    assert found.complete.tolist() == [True, False, False, False, False]
    assert found.index.equals(new.index)
    assert (found.rows.exog.tolist(), found.rows.offset.tolist()) == ([[1, 0, 0, 1, -0.5, 2]], [1])
    assert schema.new_rows(new[1:2]).rows.exog.shape == (0, 6)
    assert_array_equal(schema.new_rows(new.iloc[0]).rows.exog, found.rows.exog)


def test_new_text_keeps_the_training_order(read, mixed):
    schema = through_json(read("y ~ 0 + I(1 * (o > 'lo')) + o.cat.codes", mixed).schema)
    assert schema.new_rows({"o": ["hi", "lo"]}).rows.exog.tolist() == [[1, 1], [0, 0]]


def test_offsets(read, small):
    schema = read("y ~ x", small, offset=np.arange(8)).schema
    with pytest.raises(InputError, match="Pass offset="):
        schema.new_rows(small)
    assert schema.new_rows(small[:2], offset=0).rows.offset.tolist() == [0, 0]
    schema = read("y ~ g + offset(np.log(x))", small).schema
    assert_allclose(schema.new_rows(small).rows.offset, np.log(small.x))


def test_unseen_levels_and_groups(read, small):
    new = {"x": [1, 1], "g": ["e", "b "]}
    with pytest.raises(InputError, match="g has the level 'e'"):
        read("y ~ g", small).schema.new_rows(new)
    schema = read("y ~ x + (x | g)", small, random=True).schema
    assert schema.new_rows(new).rows.groups.tolist() == [-1, 1]
    assert schema.new_rows({"x": 1}, need_groups=False).rows.exog_re.tolist() == [[1, 1]]
    schema = read("y ~ x + (1 | id)", small.assign(id=small.x // 3), random=True).schema
    assert schema.new_rows({"x": 1, "id": ["2", "7"]}).rows.groups.tolist() == [2, -1]


def test_array_models(small):
    exog = small.assign(const=1.0, z=-small.x)[["const", "x", "z"]]
    schema = through_json(read_arrays(small.y, exog, binary=True).schema)
    for new in ([1, 3, -3], [[1, 3, -3]], exog.iloc[[2], ::-1], exog.iloc[2], {"z": -3, "x": 3}):
        assert schema.new_rows(new).rows.exog.tolist() == [[1, 3, -3]]
    assert schema.new_rows([[1, np.nan, 0], [1, 0, 0]]).complete.tolist() == [False, True]
    with pytest.raises(InputError, match="has 2 columns, but the model has 3"):
        schema.new_rows(np.ones((4, 2)))
    with pytest.raises(InputError, match="no column 'z'"):
        schema.new_rows(exog.rename(columns={"z": "w"}))
    scaled = read_arrays(small.y, exog.to_numpy(), binary=True, exog_scale=exog.z.to_numpy())
    with pytest.raises(InputError, match="Pass exog_scale="):
        scaled.schema.new_rows(exog.to_numpy())
    with pytest.raises(InputError, match="Pass exog_scale="):
        scaled.schema.new_rows({"const": 1, "x1": 2, "x2": 3})


def test_finding_the_columns_of_one_variable(read, mixed):
    inputs = read("y ~ x * g + I(x**2) + C(k) + b + z", mixed)
    spec = inputs.schema.mean
    levels = {"g": list("abc"), "k": [1, 2, 3], "b": [False, True]}
    assert spec.variables == {"x": None, "z": None, **levels}
    assert spec.term_factors["x:g"] == ("x", "g")
    columns = spec.columns_of("x")
    assert [spec.names[j] for j in columns] == ["x", "x:g[T.b]", "x:g[T.c]", "I(x ** 2)"]
    new = inputs.schema.new_rows({"x": [3, np.nan], "g": "c", "k": 1, "b": True, "z": 0})
    assert_array_equal(new.rows.exog[:, columns], [[3, 0, 3, 9]])
    assert new.complete.tolist() == [True, False]


def test_b_splines_continue_beyond_their_knots(read, small):
    schema = read("y ~ bs(x, df=3)", small).schema
    # Without inner knots the basis is Bernstein's, here at t = (15 - 1) / 7 = 2.
    assert_allclose(schema.new_rows({"x": 15}).rows.exog, [[1, 6, -12, 8]])
