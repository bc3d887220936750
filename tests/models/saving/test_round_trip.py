"""Every kind of fit is the same after saving, with its rows or without them."""

import copy
import gc
import inspect
import io
import pickle
import re
import types
from functools import cached_property

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal

import plinkglm as plg
from plinkglm.design.table import Table
from plinkglm.exceptions import collected_warnings
from plinkglm.models.results.posterior import Posterior
from tests.models.saving.kinds import (
    DATA,
    GLM,
    GLMM,
    KINDS,
    NEW,
    fitted,
    new_rows,
    reloaded,
    saved,
    simulated,
)

every_kind = pytest.mark.parametrize("kind", KINDS)


def predictions(fit, alpha=0.05):
    return fit.get_prediction(new_rows(fit)).summary_frame(alpha)


def lasting(thing):
    """Return an object's attributes, other than unset ones and caches that it can fill again."""
    kinds = {name: getattr(type(thing), name, ...) for name in vars(thing)}
    return {
        name: value
        for name, value in vars(thing).items()
        if not (value is kinds[name] is None or isinstance(kinds[name], cached_property))
    }


def differences(old, new, path="fit"):
    """Yield the places, at any depth, where two objects differ."""
    if isinstance(old, pd.Index | pd.Series | pd.DataFrame | pd.api.extensions.ExtensionArray):
        same = old.equals(new)
    elif isinstance(old, np.ndarray):
        same = old.dtype == new.dtype and np.array_equal(old, new, equal_nan=True)
    elif isinstance(old, Table):  # It loses the columns that the model never used.
        same = old.all_labels.equals(new.all_labels) and old.labelled == new.labelled
    elif hasattr(old, "logpdf") and hasattr(old, "random_state"):
        same = old.logpdf(0.7) == new.logpdf(0.7)
    elif isinstance(old, list | tuple):
        same = len(old) == len(new)
        for place, pair in enumerate(zip(old, new, strict=False)):
            yield from differences(*pair, f"{path}[{place}]")
    elif isinstance(old, dict):
        same = True
        yield from (f"{path}.{key}" for key in old.keys() ^ new.keys())
        for key in old.keys() & new.keys():
            yield from differences(old[key], new[key], f"{path}.{key}")
    elif type(old).__module__.startswith("plinkglm") and hasattr(old, "__dict__"):
        same, parts = isinstance(new, type(old)), [lasting(old), lasting(new)]
        for part in parts:  # These are prepared on first use, or are statsmodels' view of the rows.
            for name in ("landscape", "_prepare", "likelihood", "data"):
                part.pop(name, None)
        yield from differences(*parts, path)
    else:
        same = old == new or (old != old and new != new)
    if not same:
        yield path


@every_kind
def test_no_state_is_lost(kind):
    """This fails when a fit, a model or anything in them gains a field that is not saved."""
    fit = fitted(kind)
    assert list(differences(fit, reloaded(fit))) == []
    assert list(differences(fit, pickle.loads(pickle.dumps(fit)))) == []


def test_new_state_would_be_noticed():
    fit = copy.deepcopy(fitted("hac"))
    fit.novelty = vars(fit.model.regression.whitening)["novelty"] = 1
    assert sorted(differences(fit, reloaded(fit))) == [
        "fit.model.regression.whitening.novelty",
        "fit.novelty",
    ]


@every_kind
@pytest.mark.filterwarnings("ignore::plinkglm.InfluenceWarning")
def test_a_loaded_fit_does_what_the_original_does(kind):
    fit = fitted(kind)
    loaded = reloaded(fit)
    assert type(loaded) is type(fit)
    assert str(loaded.summary()) == str(fit.summary())
    assert_frame_equal(predictions(loaded), predictions(fit), rtol=1e-7)
    assert_array_equal(loaded.fittedvalues, fit.fittedvalues)
    assert_array_equal(loaded.simulate(rng=1), fit.simulate(rng=1))
    assert_array_equal(loaded.quantile_residuals(1), fit.quantile_residuals(1))
    assert loaded.model.loglike(fit.params) == fit.model.loglike(fit.params)
    margins = (each.get_margeff("mean").summary_frame() for each in (loaded, fit))
    assert_frame_equal(*margins, rtol=1e-7)
    if isinstance(fit, Posterior):
        assert_series_equal(loaded.criteria(), fit.criteria(), check_exact=True)


@pytest.mark.parametrize(
    "kind", ["ml", "firth", "regularized", "posterior", "reml", "mixed_regularized"]
)
def test_a_loaded_fit_is_made_again_in_the_same_way(kind):
    with collected_warnings():
        tables = [
            fit.case_deletion("case 5", rng=1) for fit in (fitted(kind), reloaded(fitted(kind)))
        ]
    assert_frame_equal(*tables, check_exact=True)


def test_a_loaded_fit_refines_profiles_and_changes_its_covariance():
    fit = fitted("cluster")
    loaded = reloaded(fit)
    pair = fitted("ml"), reloaded(fitted("ml"))
    assert_frame_equal(*(each.refine(ess=100, rng=1).draws for each in pair))
    assert_frame_equal(*(each.profile_alpha().summary_frame() for each in (fit, loaded)))
    for groups in ("firm", "f", DATA.g, DATA.g.to_numpy(), DATA.g.iloc[::-1]):
        errors = (
            each.get_robustcov_results("cluster", groups=groups).bse for each in (fit, loaded)
        )
        assert_series_equal(*errors)


@pytest.mark.parametrize(("kind", "groups"), [("hac", ["firm", "g"]), ("mixed_vague", "firm")])
def test_the_columns_by_which_a_fit_clustered_stay_known(kind, groups):
    fit = fitted(kind).get_robustcov_results("cluster", groups=groups)
    assert_series_equal(reloaded(fit).get_robustcov_results("cluster", groups=groups).bse, fit.bse)


def test_a_loaded_model_keeps_the_coordinates_of_the_file(monkeypatch):
    """A later release may whiten the same rows in another way."""
    fit, whiten = fitted("ml"), plg.likelihoods.whitening.Whitening.fit
    content, expected = saved(fit), fit.test_alpha(2.5).statistic
    monkeypatch.setattr(
        plg.likelihoods.whitening.Whitening, "fit", lambda x, w: whiten(x, w * np.arange(len(w)))
    )
    loaded = plg.load(io.BytesIO(content))
    assert_series_equal(loaded.params, fit.params, check_exact=True)
    assert loaded.test_alpha(2.5).statistic == pytest.approx(expected, abs=1e-6)


def reachable(root):
    """Yield every object that can be reached from one, short of classes and modules."""
    seen, stack = set(), [root]
    while stack:
        thing = stack.pop()
        if id(thing) not in seen and not isinstance(thing, type | types.ModuleType):
            seen.add(id(thing))
            yield thing
            if isinstance(thing, types.FunctionType):
                stack += thing.__closure__ or ()
            else:
                stack += [thing.base] if isinstance(thing, np.ndarray) else gc.get_referents(thing)


@every_kind
@pytest.mark.filterwarnings("ignore::plinkglm.InfluenceWarning")
def test_removing_the_data_changes_no_report(kind):
    fit = fitted(kind)
    lean = copy.copy(fit)
    lean.remove_data()
    assert lean.model is not fit.model
    assert len(fit.resid_pearson) == len(fit.model.exog) == lean.nobs
    if fit.nobs == len(DATA) - 1:
        for thing in reachable(lean):
            assert not isinstance(thing, str) or not thing.startswith("case ")
            assert not isinstance(thing, np.ndarray) or fit.nobs not in thing.shape

    for each in (lean, reloaded(lean, remove_data=True)):
        assert str(each.summary()) == str(fit.summary())
        assert_allclose(each.conf_int(0.01), fit.conf_int(0.01), rtol=1e-4)
        assert_frame_equal(predictions(each), predictions(fit), rtol=1e-6)
        # At other levels the profile is interpolated.
        assert_frame_equal(predictions(each, 0.3), predictions(fit, 0.3), rtol=1e-3)
    assert_array_equal(*(f.model.predict(fit.params, new_rows(fit)) for f in (lean, fit)))
    if isinstance(fit, Posterior):
        assert_series_equal(lean.criteria("observation"), fit.criteria(), check_exact=True)
    else:
        assert (lean.aic, lean.llnull) == (fit.aic, fit.llnull)
        assert str(lean.summary2().tables[1]) == str(fit.summary2().tables[1])


@pytest.mark.parametrize("kind", ["ml", "bound", "cluster", "regularized", "cauchy", "mixed"])
def test_the_profile_is_interpolated_at_other_levels(kind):
    fit = fitted(kind)
    lean = reloaded(fit, remove_data=True)
    for alpha in (0.5, 0.2, 0.001):
        assert_allclose(*(f.profile_alpha().conf_int(alpha) for f in (lean, fit)), rtol=2e-4)
    value = fit.profile_alpha().conf_int(0.4).clip(0.5, 2.5)[0]
    assert lean.test_alpha(value).statistic == pytest.approx(fit.test_alpha(value)[0], abs=1e-3)
    assert lean.profile_alpha().summary_frame()["deviance"].min() == 0


@pytest.mark.parametrize("kind", ["ml", "scale", "mixed", "reml", "mixed_posterior"])
def test_what_needs_the_rows_says_so(kind):
    fit = reloaded(fitted(kind), remove_data=True)
    calls = [fit.predict, fit.simulate, fit.get_margeff, fit.get_influence, fit.envelope]
    calls += [fit.predictive_check, fit.quantile_residuals, fit.model.fit, fit.model.fit_bayes]
    calls += [lambda: fit.resid_pearson, lambda: fit.case_deletion("case 5")]
    calls += [lambda: fit.model.loglike(fit.params), lambda: plg.compare([fit, fitted(kind)])]
    calls += [fit.to_arviz] if isinstance(fit, Posterior) else [fit.refine, fit.bootstrap]
    for call in calls:
        with pytest.raises(plg.InputError, match=r"needs the training rows, which remove_data\(\)"):
            call()


def test_the_profile_is_not_extrapolated():
    beetles = plg.datasets.load_beetles()
    fit = reloaded(GLM("killed + survived ~ logdose", beetles).fit(), remove_data=True)
    with pytest.raises(plg.InputError, match="profile at alpha = 50, outside"):
        fit.test_alpha(50)


def test_known_groups_and_group_criteria_outlive_the_rows():
    fit = fitted("mixed_posterior")
    lean = reloaded(fit, remove_data=True)
    assert_frame_equal(lean.random_effects_draws, fit.random_effects_draws)
    assert_series_equal(lean.criteria("group"), fit.criteria("group"))
    assert_series_equal(*(each.predict(NEW, level="marginal") for each in (lean, fit)))


@pytest.mark.parametrize(
    "build", [lambda d: GLM("y ~ x + name.str.len()", d), lambda d: GLMM("v ~ x + (1 | g)", d, "L")]
)
def test_the_size_without_rows_does_not_grow_with_them(build):
    sizes = []
    for n in (400, 8000):
        data = simulated(n).assign(name=lambda data: data.index)
        with collected_warnings():
            sizes.append(len(saved(build(data).fit(cov_type="HC0"), remove_data=True)))
    assert sizes[1] < 1.2 * sizes[0] < 30_000


def test_unused_columns_and_rows_stay_out_of_files_and_pickles():
    data = DATA.assign(secret="confidential", f=DATA.f.where(DATA.firm > 0, "excluded"))
    fit = GLM("y ~ x + f", data, "logit", subset=data.firm > 0).fit()
    content = pickle.dumps(fit) + pickle.dumps(reloaded(fit))
    assert data.x.iloc[1].tobytes() in content
    for absent in (b"confidential", b"excluded", data.x.iloc[0], data.unused.iloc[1]):
        assert (absent if isinstance(absent, bytes) else absent.tobytes()) not in content


def answer(fit, name):
    """Return an attribute, or what a method gives for no argument, as text or numbers."""
    value = getattr(fit, name)
    if callable(value) and name != "link":
        parameters = inspect.signature(value).parameters
        if any(
            p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters.values()
        ):
            return None
        value = value(NEW) if "exog" in parameters and name != "simulate" else value()
    return repr(value) if name != "get_distribution" else repr(value.mean())


@pytest.mark.parametrize("kind", ["cluster", "scale", "mixed_vague", "double", "double_posterior"])
def test_without_rows_every_public_name_gives_the_same_or_says_why_not(kind):
    fit = fitted(kind)
    lean, same = reloaded(fit, remove_data=True), 0
    for name in set(dir(fit)) - {"remove_data"}:
        if name.startswith("_"):
            continue
        try:
            found = answer(lean, name)
        except plg.InputError as error:
            if "needs the training rows" not in str(error):
                with pytest.raises(plg.InputError, match=re.escape(str(error))):
                    answer(fit, name)
        else:
            assert name.startswith("plot") or found == answer(fit, name), name
            same += 1
        plt.close("all")
    assert same > 15
