"""The export to ArviZ, judged by ArviZ itself and by SciPy's densities."""

import sys
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import plinkglm as plg

with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)  # Version 0.23 announces its successor daily.
    import arviz as az

pytestmark = pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")


def sample(model):
    return model.fit_bayes(ess=400, rng=1)


def arviz_loo(exported):
    loo = az.loo(exported, pointwise=True)
    return -2 * float(loo.elpd_loo if az.__version__.startswith("0.") else loo.elpd)


def only(group):
    (values,) = group.data_vars.values()
    return values.to_numpy()


@pytest.fixture(scope="module")
def beetles():
    data = plg.datasets.load_beetles()
    return sample(plg.PowerLinkGLM.from_formula("killed + survived ~ logdose", data))


@pytest.fixture(scope="module")
def mixed():
    data = plg.datasets.load_toenail().head(300)
    return sample(plg.PowerLinkGLMM.from_formula("severe ~ time + (1 | patient)", data, "logit"))


@pytest.fixture(scope="module")
def double():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=60), "w": rng.integers(1, 4, 60)})
    data["y"] = rng.normal(data.x, np.exp(data.x / 3))
    data.index = pd.Index([f"case {i}" for i in range(60)])
    return sample(plg.DoubleGLM.from_formula("y ~ x", data, "~ x", freq_weights="w"))


@pytest.mark.filterwarnings("ignore::matplotlib.MatplotlibDeprecationWarning")  # From ArviZ 0.23.
@pytest.mark.parametrize("name", ["beetles", "mixed", "double"])
def test_arviz_summarises_ranks_and_plots_the_export(name, request):
    posterior = request.getfixturevalue(name)
    exported = posterior.to_arviz()
    names = posterior.model.param_names
    summary = az.summary(exported, var_names=names, round_to="none")
    assert_allclose(summary["mean"].astype(float), posterior.params)
    assert_allclose(summary["ess_bulk"].astype(float), posterior.diagnostics["ess_bulk"], rtol=1e-6)
    # The draws are the same; ArviZ sets the length of the smoothed tail by their efficiency.
    assert arviz_loo(exported) == pytest.approx(posterior.criteria()["LOO"], abs=0.3)
    assert az.plot_trace(exported) is not None
    plt.close("all")


def test_counts_are_written_out_as_trials(beetles):
    exported, data = beetles.to_arviz(), plg.datasets.load_beetles()
    observed = exported.observed_data["killed"].to_pandas()
    rows = exported.observed_data["row"].to_numpy()
    assert_array_equal(observed.groupby(rows).sum(), data.killed)
    assert_array_equal(observed.groupby(rows).size(), data.killed + data.survived)
    draw = beetles.draws.loc[1, 7]
    p = special.expit(draw.Intercept + draw.logdose * data.logdose.to_numpy()) ** draw.alpha
    assert_allclose(only(exported.log_likelihood)[1, 7], stats.bernoulli.logpmf(observed, p[rows]))
    means = pd.Series(only(exported.posterior_predictive).mean(axis=(0, 1))).groupby(rows).mean()
    assert_allclose(means, beetles.predict(), atol=0.01)

    whole = beetles.to_arviz("row")
    expected = stats.binom.logpmf(data.killed, data.killed + data.survived, p)
    assert_allclose(only(whole.log_likelihood)[1, 7], expected)
    assert_array_equal(only(whole.observed_data), data.killed)


def test_a_mixed_model_exports_its_effects_and_its_groups(mixed):
    exported = mixed.to_arviz("group")
    effects = exported.random_effects["b"].mean(("chain", "draw")).to_pandas()
    assert_allclose(effects, mixed.random_effects)
    assert effects.index.tolist() == mixed.random_effects.index.tolist()
    assert len(az.summary(exported, group="random_effects", kind="stats")) == len(effects)
    assert arviz_loo(exported) == pytest.approx(mixed.criteria("group")["LOO"], abs=0.3)


def test_thinning_keeps_draws_and_likelihood_together(double):
    exported, chains = double.to_arviz(draws=100), double.draws.index.levshape[0]
    assert exported.posterior.sizes["draw"] == 100 // chains
    draw = {name: values.to_numpy()[2, 3] for name, values in exported.posterior.data_vars.items()}
    rows = double.model.inputs.index.get_indexer(exported.observed_data["row"].to_numpy())
    x = double.model.exog[rows, 1]
    sd = np.exp((draw["disp_Intercept"] + draw["disp_x"] * x) / 2)
    expected = stats.norm.logpdf(
        only(exported.observed_data), draw["Intercept"] + draw["x"] * x, sd
    )
    assert_allclose(only(exported.log_likelihood)[2, 3], expected)


def test_replicates_are_reproducible(beetles):
    first, again, other = (
        only(beetles.to_arviz(rng=r).posterior_predictive) for r in (None, None, 5)
    )
    assert_array_equal(first, again)
    assert (first != other).any()


@pytest.mark.filterwarnings("ignore::plinkglm.InfluenceWarning")
def test_names_that_xarray_forbids_and_outcomes_that_are_sure():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"chain": np.r_[rng.normal(size=70), 5:15], "b": rng.uniform(1, 2, 80)})
    data["draw"] = rng.random(80) < -np.expm1(-np.exp(2 * data.chain))
    posterior = sample(plg.PowerLinkGLM.from_formula("draw ~ chain + I(1 / b)", data, "cloglog"))
    exported = posterior.to_arviz()
    assert list(exported.posterior.data_vars) == ["Intercept", "chain_", "I(1 ÷ b)"]
    assert list(exported.observed_data.data_vars) == ["draw_"]
    assert arviz_loo(exported) == pytest.approx(posterior.criteria()["LOO"], abs=0.3)


def test_a_large_export_is_refused_with_the_ways_out():
    data = pd.DataFrame({"x": [0, 1, 2], "events": [2e6, 3e6, 9e6], "rest": [8e6, 7e6, 1e6]})
    posterior = sample(plg.PowerLinkGLM.from_formula("events + rest ~ x", data, "logit"))
    with pytest.raises(plg.InputError, match=r"30,000,000 observations.*250,000,000.*unit='row'"):
        posterior.to_arviz()
    assert only(posterior.to_arviz("row").log_likelihood).shape[-1] == 3
    assert not hasattr(posterior.to_arviz(pointwise=False), "log_likelihood")


def test_fractional_weights_need_whole_rows():
    x, y = np.arange(8.0), [0, 0, 1, 0, 0, 1, 1, 1]
    model = plg.PowerLinkGLM(y, np.c_[np.ones(8), x], "logit", freq_weights=x / 4 + 1)
    posterior = sample(model)
    with pytest.raises(plg.InputError, match="not whole numbers"):
        posterior.to_arviz()
    total = only(posterior.to_arviz("row").log_likelihood)[0, 0].sum()
    assert total == pytest.approx(model.loglike(posterior.draws.iloc[0]))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"unit": "trial"}, "'trial'"), ({"unit": "group"}, "mixed model"), ({"draws": 3}, "draws")],
)
def test_bad_options(beetles, options, message):
    with pytest.raises(plg.InputError, match=message):
        beetles.to_arviz(**options)


def test_the_missing_extra_is_named(beetles, monkeypatch):
    monkeypatch.setitem(sys.modules, "arviz", None)
    with pytest.raises(ImportError, match=r"plinkglm\[arviz\]"):
        beetles.to_arviz()
