"""No model's answer depends on how the same data are written down."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import plinkglm as plg
from plinkglm.links import get_link
from tests.panel import double, glm, mixed, panel

#: A binary model with a fixed or a free alpha, and how far apart two log likelihoods may be: the
#: optimiser's error or, for the mixed model, twice the 0.001 that its quadrature aims for.
BINARY = {
    "glm": (glm, {}, None, 1e-6),
    "scale": (glm, {"scale_formula": "~ z"}, 0.5, 1e-6),
    "mixed": (mixed, {}, 0.5, 2e-3),
}
each_binary_model = pytest.mark.parametrize("kind", BINARY)
each_model = pytest.mark.parametrize("kind", [*BINARY, "double"])
few = settings(max_examples=6)
seeds, baselines = st.integers(0, 10**6), st.sampled_from(["L", "N", "RG"])
units = st.integers(-8, 8).map(lambda power: 10.0**power)


def fitted(model):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", plg.BoundaryWarning)  # The invariances hold there too.
        fit = model.fit()
    assert fit.converged
    return fit


def fit_of(kind, data, link, **options):
    if kind == "double":
        return fitted(double(data, "x", **options))
    build, own, alpha, _ = BINARY[kind]
    return fitted(build(data, "x", get_link(link, alpha), **own, **options))


def tolerance(kind):
    return BINARY.get(kind, BINARY["glm"])[-1]


def assert_same(kind, first, second, new, moved=None):
    """Compare the maxima and the predictions, which move by the root of an error in them."""
    assert second.llf == pytest.approx(first.llf, abs=tolerance(kind))
    predicted = second.predict(new if moved is None else moved)
    assert_allclose(predicted, first.predict(new), atol=0.1 * tolerance(kind) ** 0.5)


@each_binary_model
@few
@given(seeds, baselines)
def test_the_reverse_link_fits_the_other_outcome_alike(kind, seed, baseline):
    data = panel(seed=seed)
    fit = fit_of(kind, data, f"P{baseline}")
    mirror = fit_of(kind, data.assign(y=1 - data["y"]), f"RP{baseline}")
    assert mirror.llf == pytest.approx(fit.llf, abs=tolerance(kind))
    assert_allclose(1 - mirror.predict(), fit.predict(), atol=0.1 * tolerance(kind) ** 0.5)


@each_model
@few
@given(seeds, baselines)
def test_the_order_of_rows_and_of_groups_does_not_matter(kind, seed, baseline):
    data = panel(seed=seed)
    renamed = data.assign(firm=np.random.default_rng(seed).permutation(40)[data["firm"]])
    shuffled = renamed.sample(frac=1, random_state=seed)
    first, second = (fit_of(kind, rows, f"P{baseline}") for rows in (data, shuffled))
    assert_same(kind, first, second, data, renamed)


@each_model
@few
@given(seeds, baselines, units, units, st.sampled_from([0, -2000]))
def test_the_units_of_covariates_do_not_matter(kind, seed, baseline, of_x, of_z, origin):
    data = panel(seed=seed)
    moved = data.assign(x=(data["x"] - origin) * of_x, z=-of_z * data["z"])
    first, second = (fit_of(kind, rows, f"P{baseline}") for rows in (data, moved))
    assert_same(kind, first, second, data, moved)


@each_model
@few
@given(seeds, baselines)
def test_frequency_weights_are_repeated_rows(kind, seed, baseline):
    data = panel(seed=seed)
    weighted = fit_of(kind, data, f"P{baseline}", freq_weights="w")
    repeated = fit_of(kind, data.loc[data.index.repeat(data["w"])], f"P{baseline}")
    assert_same(kind, weighted, repeated, data)
    assert weighted.bic == pytest.approx(repeated.bic, abs=2 * tolerance(kind))


@each_binary_model
@few
@given(seeds, baselines)
def test_counts_are_their_single_trials(kind, seed, baseline):
    data = panel(seed=seed)
    data[["x", "z"]] = data[["x", "z"]].round()
    counts = pd.crosstab([data["firm"], data["x"], data["z"]], data["y"])
    counts = counts.set_axis(["misses", "hits"], axis=1).reset_index()
    single, own = fit_of(kind, data, f"P{baseline}"), BINARY[kind][1]
    formula = single.model.formula.replace("y ~", "hits + misses ~")
    grouped = fitted(type(single.model).from_formula(formula, counts, single.model.link, **own))
    # The binomial coefficient cancels from a likelihood ratio.
    assert grouped.llr == pytest.approx(single.llr, abs=2 * tolerance(kind))
    assert_allclose(grouped.predict(data), single.predict(), atol=0.1 * tolerance(kind) ** 0.5)


TERMS = st.lists(
    st.sampled_from(["0", "1", "-1", "x", "z", "g", "x:z", "x*g", "C(w)", "I(x**2)", "firm", ""]),
    max_size=3,
).map(" + ".join)
BARS = st.builds(
    "({} {} {})".format,
    TERMS,
    st.sampled_from(["|", "|", "||", "| |", "|||"]),
    st.sampled_from(
        ["firm"] * 6 + ["firm:g", "C(firm)", "firm/g", "g + firm", "x", "1", "", "(1 | g)", "nope"]
    ),
)
FUZZED = panel(firms=6)


@settings(max_examples=300)
@given(st.lists(BARS, min_size=1, max_size=2), st.sampled_from("++++-:*"))
def test_any_random_terms_give_a_mixed_model_or_an_input_error(bars, join):
    # Text of any kind is tried on the parser. Few such strings hold a bar, and these all do.
    try:
        model = plg.PowerLinkGLMM.from_formula("y ~ x + " + join.join(bars), FUZZED, "logit")
    except plg.InputError:
        return
    names = model.param_names
    assert len(set(names)) == len(names) == model.regression.size
    assert sum(name.startswith("sd(") for name in names) == model.inputs.rows.exog_re.shape[1] > 0
