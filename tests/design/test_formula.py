"""The formula language. patsy's own design matrices are the reference."""

import contextlib
import pickle

import numpy as np
import pandas as pd
import patsy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from plinkglm.design import caller_namespace
from plinkglm.exceptions import InputError

FACTORS = [
    *("x", "z", "g", "b", "o", "C(k)", "I(x > 0)", "np.log(z)", "I(k**2)", 'Q("dosé mg")'),
    *("center(x)", "standardize(z, ddof=1)", "bs(x, df=4)", "cr(z, df=3)", "cc(x, df=3)"),
    *("C(g, Treatment('b'))", "C(g, Sum)", "C(k, Poly)", "C(k, Helmert)", "C(k // 2)"),
    *("C(g, levels=['c', 'a', 'b'])", "I(x - x.mean())", "I(g == 'a')", "g.str.upper()"),
    "te(cr(x, df=3), cc(z, df=3), constraints='center')",
]


@settings(derandomize=True, max_examples=120, deadline=None)
@given(
    st.lists(st.sampled_from(FACTORS), min_size=1, max_size=3),
    st.lists(st.sampled_from("+:*/"), min_size=2, max_size=2),
    st.sampled_from(["", "0 + "]),
)
def test_designs_equal_patsys_before_and_after_pickling(read, mixed, factors, joins, start):
    terms = start + "".join(map("".join, zip(["", *joins], factors, strict=False)))
    expected = patsy.dmatrix(terms, mixed)
    inputs = read("y ~ " + terms, mixed)
    assert inputs.schema.mean.names == expected.design_info.column_names
    assert inputs.schema.mean.terms == dict(expected.design_info.term_name_slices)
    assert_allclose(inputs.rows.exog, expected, atol=1e-12)
    again = pickle.loads(pickle.dumps(inputs.schema)).new_rows(mixed.iloc[[7, 3], ::-1])
    assert_allclose(again.rows.exog, expected[[7, 3]], atol=1e-12)


TOKENS = [*"xgyk10()+-*:/|~^,.`'[ ", "||", "**", "I(", "C(", "Q(", "offset(", "bs(", "(1|g)", "2"]


@settings(derandomize=True, max_examples=700, deadline=None)
@given(
    st.sampled_from(["y ~ ", "y ~ x + ", "y ~ x + (", ""]),
    st.lists(st.sampled_from(TOKENS), max_size=7).map("".join) | st.text(max_size=6),
    st.booleans(),
)
def test_any_text_gives_a_model_or_an_input_error(read, mixed, start, rest, random):
    with contextlib.suppress(InputError):
        inputs = read(start + rest, mixed, random=random)
        assert np.isfinite(inputs.rows.exog).all()
        assert inputs.rows.exog.shape == (len(inputs.kept), len(inputs.schema.mean.names))


@pytest.mark.parametrize(
    ("written", "meaning"),
    [
        ("(x + z + g)^2", "(x + z + g)**2"),
        ("log(z) +\n factor(k)", "np.log(z) + C(k)"),
        ("`dosé mg`", "Q('dosé mg')"),
        ("I(Sepal.Length * 2)", "I(x * 2)"),
    ],
)
def test_r_spellings(read, mixed, written, meaning):
    data = mixed.assign(**{"Sepal.Length": mixed.x})
    assert_allclose(read("y ~ " + written, data).rows.exog, patsy.dmatrix(meaning, data))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + x^2", r"I\(x\*\*2\)"),
        ("y ~ x + x**2", r"I\(x\*\*2\)"),
        ("y ~ I(k^2)", r"exclusive or.*I\(k\*\*2\)"),
        ("y ~ x + (1 | g)", "PowerLinkGLMM"),
        ("y ~ b | b", "bar"),
        ("~ x", "needs a response"),
        ("y ~ 0", "needs a response and a term"),
        ("y ~ X", "no column 'X'. Did you mean x"),
        ("y ~ id", "no column 'id'"),
        ("y ~ dosé_mg", r"Did you mean Q\('dosé mg'\)"),
        ("y ~ dosé mg", r"Q\("),
        ("y ~ poly(x, 2)", r"poly\(\), which is not defined"),
        ("y ~ x:offset(z)", "offset"),
        ("y ~ x - offset(z)", "offset"),
        ("y ~ C(g, Treatment('q'))", "'q'"),
        ("y ~ C(g, levels=['a', 'b'])", "level 'c'"),
        ("y + k + k ~ x", "two counts"),
        ("y ~ (" + " + ".join(f"v{i}" for i in range(40)) + ")**20", "limit is 2,000"),
    ],
)
def test_errors_name_the_cause(read, mixed, formula, message):
    with pytest.raises(InputError, match=message):
        read(formula, mixed)


def test_a_sum_longer_than_the_recursion_limit(read):
    data = pd.DataFrame(np.eye(3, 1100)).add_prefix("v")
    assert_array_equal(read("v0 ~ 0 + " + " + ".join(data), data).rows.exog, data)


@pytest.mark.parametrize(
    ("term", "names", "correlated"),
    [
        ("(1 | g)", ["Intercept"], True),
        ("(x | g)", ["Intercept", "x"], True),
        ("(1 + x | g)", ["Intercept", "x"], True),
        ("(0 + x | g)", ["x"], True),
        ("(x - 1 | g)", ["x"], True),
        ("(1 + x || g)", ["Intercept", "x"], False),
        ("(1|g) + (0 + x|g)", ["Intercept", "x"], False),
    ],
)
def test_random_terms(read, small, term, names, correlated):
    inputs = read(f"y ~ {term} + x - 1", small, random=True)
    schema = inputs.schema
    assert (schema.mean.names, schema.random.names, schema.correlated) == (["x"], names, correlated)
    assert (schema.group_name, schema.group_levels) == ("g", list("abcd"))
    assert_array_equal(inputs.rows.groups, [0, 0, 1, 1, 2, 2, 3, 3])
    assert_array_equal(inputs.rows.exog_re, small.assign(Intercept=1)[names])


def test_groups_by_argument_and_by_combination(read, small):
    inputs = read("y ~ x", small, random=True, groups="g", re_formula="~ x")
    assert (inputs.schema.group_name, inputs.schema.random.names) == ("g", ["Intercept", "x"])
    schema = read("y ~ x + (1 | g:y)", small, random=True).schema
    assert schema.group_levels == ["a:0", "b:0", "b:1", "c:0", "c:1", "d:1"]
    new = schema.new_rows({"x": 1, "g": ["b", "a"], "y": [1.0, 1.0]})
    assert_array_equal(new.rows.groups, [2, -1])


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("(1 | g) + (1 | k)", "Crossed or nested"),
        ("(1 | g/k)", "Crossed or nested"),
        ("(1 | g) + (x | g)", "twice"),
        ("(x | g) + (0 + z | g)", "all correlated or all independent"),
        ("(1 | g) + (0 + o | g)", "one numeric column"),
        ("z:(1 | g)", "only be added"),
        ("1 | g", "parentheses"),
        ("(1 | bs(x, df=4))", "must be one column"),
        ("(0 | g)", "no effects"),
        ("z", "needs a random term"),
    ],
)
def test_unsupported_random_terms(read, mixed, term, message):
    with pytest.raises(InputError, match=message):
        read(f"y ~ x + {term}", mixed, random=True)


def test_scale_submodel_is_coded_with_an_intercept(read, mixed):
    full = patsy.dmatrix("g + x", mixed)
    for formula in ("g + x", "~ 0 + g + x"):
        inputs = read("y ~ z", mixed, scale_formula=formula)
        assert inputs.schema.scale.names == full.design_info.column_names[1:]
        assert_array_equal(inputs.rows.exog_scale, full[:, 1:])
    double = read("z ~ x", mixed, binary=False, scale_formula="~ g + x", scale_constant=True)
    assert_array_equal(double.rows.exog_scale, full)
    assert read("y ~ z", mixed, scale_formula="~ 1").schema.scale is None


def test_the_callers_names(read, small):
    def from_formula(formula):
        return read(formula, small, namespace=caller_namespace(0, 1))

    shift, extra, C, x = 2, np.arange(8.0), 1.0, "stale"  # noqa: F841
    inputs = from_formula("y ~ C(g) + I(x + shift) + extra")
    assert_array_equal(inputs.rows.exog[:, -2:], np.c_[small.x + 2, extra])
    assert [e.names for e in inputs.schema.mean.expressions.values()] == [{}, {"shift": 2}, {}]
    assert caller_namespace(patsy.EvalEnvironment([{"a": 1}]), 1)["a"] == 1
