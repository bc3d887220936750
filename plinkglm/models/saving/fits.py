"""An estimate or a posterior as plain data, with or without what depends on single rows."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from plinkglm.arrays import Array
from plinkglm.bayes.criteria import Criteria
from plinkglm.bayes.sampler import Samples
from plinkglm.bayes.target import LogPosterior
from plinkglm.estimation.maximum import Maximum
from plinkglm.estimation.newton import Optimum
from plinkglm.estimation.predicted_effects import PredictedEffects
from plinkglm.estimation.profile import Profile
from plinkglm.estimation.restarts import Landscape
from plinkglm.estimation.sandwich import Dependence, Sandwich
from plinkglm.likelihoods.mixed.regression import MixedRegression
from plinkglm.models.inference.covariance import Robust
from plinkglm.models.saving.archive import State
from plinkglm.models.saving.coordinates import pick
from plinkglm.models.saving.recipes import read_recipe, write_recipe
from plinkglm.models.saving.removal import FrozenProfile, Removed, freeze
from plinkglm.models.saving.supplied import Namespace, Own

_POINT = ("theta", "value", "score", "hessian", "converged", "iterations")
_SAMPLES = ("thetas", "ess_bulk", "ess_tail", "rhat", "converged", "move", "acceptance")
_POINTWISE = ("elpd", "pareto_k", "count", "source")
_EFFECTS = ("mean", "covariance", "slopes")
_INFERENCE = ("cov_type", "cov_kwds", "use_t", "df_resid_inference")
_ROBUST = ("root", "replicates", "thetas")
_SANDWICH = ("meat", "information")
_DEPENDENCE = ("repeats", "weights", "clusters", "corrected", "kernel", "factor")
#: The numbers in a summary that come from the rows: their names in a file, and their caches.
_FIGURES = {
    "llnull": "llnull",
    "log_binomial_coefficient": "_log_binomial_coefficient",
    "llf_constant_scale": "_constant_scale_llf",
    "quadrature_error": "quadrature_error",
    "deviance": "deviance",
    "dispersion_deviance": "dispersion_deviance",
}
#: The significance levels at which a deviation's profile interval outlives the rows.
_LEVELS = (0.05, 0.1, 0.01)


def is_posterior(fit: Any) -> bool:
    return hasattr(fit, "_samples")


def predict_effects(fit: Any) -> None:
    """Have a mixed fit settle its groups' effects, which another release might draw otherwise."""
    _ = fit._effects


def anticipate(fit: Any) -> None:
    """Have a fit compute, while it has its rows, all that it must still report without them."""
    predict_effects(fit)
    mixed = isinstance(fit.model.regression, MixedRegression)
    if is_posterior(fit):
        for unit in (None, "group")[: 1 + mixed]:
            fit._criteria(unit)
        return
    fit.summary()
    _ = fit.llnull
    for level in _LEVELS if mixed else ():
        fit.conf_int(level)


def write_fit(fit: Any, own: Own, with_rows: bool) -> State:
    """Describe a fit, apart from its model."""
    state = (
        _write_posterior(fit, with_rows) if is_posterior(fit) else _write_estimate(fit, with_rows)
    )
    recipe = getattr(fit, "_recipe", None)
    if recipe is not None:
        recipe = write_recipe(recipe if with_rows else (recipe[0], {}), own)
    # For other programs. Loading derives these again from the coordinates.
    reported = {"names": fit.model.param_names, "params": np.asarray(fit.params).tolist()}
    return state | {"recipe": recipe, "reported": reported}


def read_fit(state: State, model: Any, namespace: Namespace) -> Any:
    """Invert `write_fit`."""
    recipe = state["recipe"] and read_recipe(state["recipe"], namespace)
    if state["type"] == "posterior":
        fit = _read_posterior(state, model)
    else:
        fit = _read_estimate(state, model, recipe)
    if recipe is not None:
        fit._recipe = recipe
    return fit


def cluster_columns(state: State) -> dict[str, Array]:
    """Return the codes of the clusters that a fit took from columns, under those columns' names."""
    fit, data = state["fit"], state["model"]["data"]
    if not (fit and data and fit.get("dependence") and "groups" in fit["cov_kwds"]):
        return {}
    names, groups = np.ravel(fit["cov_kwds"]["groups"]).tolist(), data["rows"].get("groups")
    ways = zip(names, fit["dependence"]["clusters"], strict=True)
    return {name: codes if groups is None else codes[groups] for name, codes in ways}


def _write_posterior(fit: Any, with_rows: bool) -> State:
    criteria = {
        unit or "observation": {"table": found.table.to_dict()}
        | (pick(found, _POINTWISE) if with_rows else {})
        for unit, found in fit._criteria_by_unit.items()
    }
    return {
        "type": "posterior",
        **pick(fit._samples, _SAMPLES),
        "priors": [list(pair) for pair in fit.priors.items()],
        "log_alpha_support": fit._log_alpha_support,
        "seed": fit._seed,
        "effects": vars(fit).get("_effects"),
        "criteria": criteria,
        "quadrature_error": getattr(fit, "quadrature_error", None),
    }


def _read_posterior(state: State, model: Any) -> Any:
    samples, support = Samples(**pick(state, _SAMPLES)), state["log_alpha_support"]
    fit = model._posterior_class(
        model, samples, state["priors"], support and tuple(support), state["seed"]
    )
    if state["effects"] is not None or not isinstance(model.regression, MixedRegression):
        fit._effects = state["effects"]
    if isinstance(model.regression, MixedRegression):
        fit.quadrature_error = state["quadrature_error"]
    for unit, found in state["criteria"].items():
        kind = Criteria if "elpd" in found else Removed
        fit._criteria_by_unit[unit] = kind(**found | {"table": pd.Series(found["table"])})
        if unit == "observation":
            fit._criteria_by_unit[None] = fit._criteria_by_unit[unit]
    return fit


def _write_estimate(fit: Any, with_rows: bool) -> State:
    robust, cached = fit._robust, vars(fit)
    intervals = cached.get("_deviation_intervals", {})
    return {
        "type": "estimate",
        "method": fit.method,
        "llf": fit.llf,
        "llf_restricted": cached.get("llf_restricted"),
        "priors": [list(pair) for pair in fit._priors],
        "optimum": pick(fit._maximum.optimum, _POINT),
        "profile": fit._maximum.profile and _write_profile(fit, fit._maximum.profile, with_rows),
        **pick(fit, _INFERENCE),
        "robust": robust and pick(robust, _ROBUST) | pick(robust.sandwich, _SANDWICH),
        "expected_sandwich": robust and robust.expected and pick(robust.expected, _SANDWICH),
        "dependence": pick(fit._dependence, _DEPENDENCE) if with_rows and fit._dependence else None,
        _effects_key(fit.model): pick(fit._predicted, _EFFECTS) if "_predicted" in cached else None,
        "deviation_intervals": [[*key, *ends.tolist()] for key, ends in intervals.items()],
        "path": fit.path.to_dict("list") if "path" in cached else None,
        "figures": {name: cached[cache] for name, cache in _FIGURES.items() if cache in cached},
    }


def _effects_key(model: Any) -> str:
    regression = model.regression
    is_centered = isinstance(regression, MixedRegression) and regression.covariance.is_whitened
    return "centered_effects" if is_centered else "effects"


def _read_estimate(state: State, model: Any, recipe: Any) -> Any:
    priors = tuple(map(tuple, state["priors"]))

    def landscape() -> Landscape:
        if not priors:
            return model.likelihood
        return LogPosterior(model.likelihood, model._penalty(recipe[1].get("priors")))

    profile = state["profile"] and _read_profile(state["profile"], model, landscape)
    about = pick(state, ("method", "llf")) | {"priors": priors}
    if state["llf_restricted"] is not None:
        about["llf_restricted"] = state["llf_restricted"]
    fit = model._results_class(model, Maximum(Optimum(**state["optimum"]), profile), **about)

    for name in _INFERENCE:
        setattr(fit, name, copy.copy(state[name]))
    vars(fit).update({_FIGURES[name]: value for name, value in state["figures"].items()})
    if robust := state["robust"]:
        sandwich = Sandwich(**pick(robust, _SANDWICH))
        expected = Sandwich(**found) if (found := state["expected_sandwich"]) else None
        fit._robust = Robust(sandwich=sandwich, expected=expected, **pick(robust, _ROBUST))
    if dependence := state["dependence"]:
        fit._dependence = Dependence(**dependence | {"clusters": tuple(dependence["clusters"])})
    if effects := state.get(_effects_key(model)):
        fit._predicted = PredictedEffects(model.regression, fit._thetas[0], **effects)
    for index, z, *ends in state["deviation_intervals"]:
        fit._deviation_intervals[index, z] = np.array(ends)
    if path := state["path"]:
        fit.path = pd.DataFrame(path).rename_axis("step")
    return fit


def _write_profile(fit: Any, profile: Profile, with_rows: bool) -> State:
    state = {"bounds": list(profile.bounds), "spike": profile.spike}
    if not with_rows:
        table = profile.table if isinstance(profile, FrozenProfile) else freeze(fit, profile)
        return state | {"table": table}
    points = profile.points.values()
    return state | {
        "points": {name: np.array([getattr(p, name) for p in points]) for name in _POINT}
    }


def _read_profile(state: State, model: Any, landscape: Callable[[], Landscape]) -> Profile:
    index, (lower, upper) = model.regression.profiled, state["bounds"]
    if "table" in state:
        return FrozenProfile(index, (lower, upper), state["spike"], state["table"])
    profile = _ResumedProfile(landscape, index, (lower, upper))
    profile.spike = state["spike"]
    columns = (state["points"][name] for name in _POINT)
    for theta, value, score, hessian, converged, steps in zip(*columns, strict=True):
        profile.add(Optimum(theta, float(value), score, hessian, bool(converged), int(steps)))
    return profile


class _ResumedProfile(Profile):
    """A profile that prepares the likelihood only if it is asked for a new point."""

    def __init__(
        self, prepare: Callable[[], Landscape], index: int, bounds: tuple[float, float]
    ) -> None:
        self._prepare, self.index, self.bounds = prepare, index, bounds
        self.others, self.points = {}, {}

    @cached_property
    def landscape(self) -> Landscape:  # type: ignore[override]
        return self._prepare()
