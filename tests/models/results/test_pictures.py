"""What the pictures of a fit put on their axes."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import plinkglm as plg

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.normal(size=900), "level": RNG.integers(25, size=900)})
DATA["word"] = RNG.choice(["low", "high", "mid"], 900)
DATA["y"] = RNG.logistic(size=900) < DATA.x


def axes():
    return Figure().subplots()


def ticks(ax):
    return [label.get_text() for label in ax.get_xticklabels()]


@pytest.mark.parametrize(
    ("terms", "name", "x"), [("word", "word", None), ("x + C(level)", "level", "level")]
)
def test_a_factor_has_a_bin_for_each_level(terms, name, x):
    fit = plg.PowerLinkGLM.from_formula(f"y ~ {terms}", DATA, "logit").fit()
    rates, ax = DATA.groupby(name)["y"].mean(), fit.plot_fit(x, ax=axes())
    assert ticks(ax) == list(map(str, rates.index))
    # A logit reproduces the event rate of each level of its factors.
    assert_allclose([line.get_ydata() for line in ax.lines], [rates, rates], atol=1e-6)
    ax = fit.plot_residuals("response", name, ax=axes())
    assert_allclose(ax.lines[-1].get_ydata(), np.zeros(len(rates)), atol=1e-6)


def test_a_mixed_fit_is_drawn_averaged_over_its_groups():
    data = plg.datasets.load_toenail()
    formula = "severe ~ treatment + time + (1 | patient)"
    fit = plg.PowerLinkGLMM.from_formula(formula, data, "logit").fit()
    expected = fit.predict(level="marginal").groupby(data["treatment"], observed=True).mean()
    assert_allclose(fit.plot_fit("treatment", ax=axes()).lines[1].get_ydata(), expected, 1e-5)
    assert ticks(fit.plot_group_profiles("treatment", ax=axes())) == list(expected.index)


@pytest.mark.parametrize(("spread", "scale"), [(1.5, "log"), (0.2, "linear")])
def test_a_skewed_response_gets_a_log_axis(spread, scale):
    data = DATA.assign(cost=np.exp(spread * np.random.default_rng(1).normal(size=900)))
    fit = plg.DoubleGLM.from_formula("cost ~ x", data, family="gamma").fit()
    assert fit.plot_fit(ax=axes()).get_yscale() == scale


def test_a_quoted_response_is_labelled_by_its_bare_name():
    cpus = plg.datasets.load_cpus().rename(columns={"perf": "CPU speed"})
    fit = plg.DoubleGLM.from_formula("`CPU speed` ~ cach", cpus, family="gamma").fit()
    assert fit.plot_fit().get_ylabel() == "CPU speed"
    assert "Q(" not in fit.summary().as_text()
