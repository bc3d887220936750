import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.metrics import average_precision_score, roc_auc_score

from plinkglm import plots
from plinkglm.plots import canvas

#: Matplotlib cannot parse this as mathematics, and leaves it out of legends.
NAME = r"_cost $\nothing^$"

RNG = np.random.default_rng(0)
P = RNG.beta(1, 4, 200)
Y = 1 * (RNG.random(200) < P)
NAMED = pd.Series(P, [NAME] * 200, name=NAME)
INTERVALS = pd.DataFrame({"estimate": P, "lower": P - 1, "upper": P + 1}, NAMED.index.rename(NAME))
BAND = pd.DataFrame({"observed": [0, 3], "expected": 0, "lower": -1, "upper": 1}).rename_axis(NAME)
MEASURES = pd.DataFrame({"hat_diag": NAMED, "standard_resid": Y - P, "cooks_d": P})

ARGUMENTS = {
    "alpha_profile": ([0.1, 1, 10], [-50, -10, -11]),
    "calibration": (Y, P),
    "density": (NAMED,),
    "envelope": (BAND,),
    "fitted_curve": (NAMED, Y, P),
    "forest": (INTERVALS[:3],),
    "group_profiles": (NAMED, P, np.arange(200) % 7),
    "influence": (NAMED,),
    "kurtosis": (["PL", "PC", "logit"],),
    "leverage": (MEASURES,),
    "link_curves": (),
    "link_densities": (["PC", "probit"],),
    "precision_recall": (Y, P),
    "predictive_check": (NAMED, 0.5),
    "random_effects": (INTERVALS,),
    "residuals": (NAMED, Y - P),
    "roc": (Y, P),
    "skewness": (),
    "thresholds": (Y, P),
    "trace": (NAMED,),
}


@pytest.fixture
def ax():
    return Figure().subplots()


def legend(ax):
    return [entry.get_text() for entry in ax.get_legend().get_texts()]


@pytest.mark.parametrize("name", plots.__all__)
def test_every_plot_draws_on_the_given_axes_and_keeps_names_as_text(name, ax):
    assert getattr(plots, name)(*ARGUMENTS[name], ax=ax) is ax
    ax.figure.draw_without_rendering()
    assert ax.has_data() and ax.get_xlabel() and (ax.get_ylabel() or name == "forest")
    assert not any(NAME in label.get_text() for label in ax.figure.findobj(Text))


def test_models_share_axes_and_report_scikit_learns_areas():
    ax = plots.roc(Y, P**2, label="other", ax=plots.roc(Y, P, label=NAME))
    area = f"AUC {roc_auc_score(Y, P):.3f}"
    assert legend(ax) == [f"{canvas.text(NAME)} {area}", f"other {area}"]
    assert ax.lines[1].get_linestyle() != ax.lines[3].get_linestyle()
    assert legend(plots.precision_recall(Y, P)) == [f"AP {average_precision_score(Y, P):.3f}"]


def test_link_curves_are_the_powers_of_the_baseline(ax):
    eta = np.linspace(-3, 3, 7)
    plots.link_curves("power_logit", [0.5, 2], eta, ax=ax)
    assert_allclose([line.get_ydata() for line in ax.lines], special.expit(eta) ** [[0.5], [2]])


def test_calibration_resolves_rare_events(ax):
    p = special.expit(np.random.default_rng(0).normal(-9, 3, 50_000))
    plots.calibration(np.random.default_rng(1).random(len(p)) < p, p, ax=ax)
    assert (ax.lines[1].get_xdata() > 0.01).sum() >= 4  # Bins of equal size would give one.


def test_a_wild_draw_does_not_flatten_a_density(ax):
    draws = np.append(np.random.default_rng(0).normal(size=4000), 1e9)
    x, height = plots.density(draws, ax=ax).lines[1].get_data()
    assert_allclose(height, stats.norm.pdf(x), atol=0.04)


def test_a_histogram_of_counts_has_no_gaps_and_loses_nothing(ax):
    shares = np.random.default_rng(0).binomial(100, 0.3, 5000) / 100
    bars = plots.predictive_check(shares, 0.3, ax=ax).patches[0].get_data().values
    assert bars.sum() == 5000 and bars[4:-4].all()


def test_a_crowd_is_thinned_but_its_outlier_is_drawn_and_named(ax):
    values = np.random.default_rng(0).exponential(size=300_000)
    values[123_456] = 100
    plots.influence(values, labelled=1, ax=ax)
    assert len(ax.lines[0].get_ydata()) < 30_000 and ax.lines[0].get_ydata().max() == 100
    assert [label.get_text() for label in ax.texts] == ["123456"]


@given(st.lists(st.floats(0, 1), min_size=1, max_size=60), st.integers(1, 12))
def test_bins_are_ordered_and_keep_the_mean(values, count):
    x = np.array(values)
    bins = canvas.Bins(x, None, count, probability=x)
    assert (np.diff(bins.code[np.argsort(x)]) >= 0).all() and bins.code.max() < count
    assert bins.mean(x)[bins.code].mean() == pytest.approx(x.mean())


def test_without_matplotlib_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"plinkglm\[plot\]"):
        plots.skewness()
