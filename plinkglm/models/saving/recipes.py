"""The call that made a fit, priors included, so that a loaded fit can be made again."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import stats

from plinkglm import distributions
from plinkglm.bayes.densities import PenalizedComplexity, parameters_of
from plinkglm.bayes.priors import Priors
from plinkglm.bayes.variance_priors import FROZEN_INVERSE_WISHART
from plinkglm.design.namespace import from_plain, is_plain, to_plain
from plinkglm.models.saving.archive import State
from plinkglm.models.saving.supplied import Namespace, Own, read_supplied, write_supplied

_PRIORS = ("standardized", "coef", "log_alpha", "sd", "cov_re", "base")


def write_recipe(recipe: tuple[str, dict[str, Any]], own: Own) -> State:
    """Describe a fitting method of the model, and its arguments."""
    method, options = recipe
    written: State = {}
    for name, value in options.items():
        if isinstance(value, Priors):
            parts = {part: getattr(value, part) for part in _PRIORS}
            written[name] = {
                "priors": {k: _write_prior(v, f"priors.{k}", own) for k, v in parts.items()}
            }
        elif is_plain(value):
            written[name] = to_plain(value)
        else:
            written[name] = write_supplied(value, f"fit.{name}", own)
    return {"method": method, "options": written}


def read_recipe(state: State, namespace: Namespace) -> tuple[str, dict[str, Any]]:
    """Invert `write_recipe`."""

    def option(value: Any) -> Any:
        match value:
            case {"priors": parts}:
                return Priors(**{name: _read_prior(parts[name], namespace) for name in _PRIORS})
            case {"supplied": _}:
                return read_supplied(value, namespace)
        return from_plain(value)

    return state["method"], {name: option(value) for name, value in state["options"].items()}


def _family(name: str) -> Any:
    """Return the continuous distribution of SciPy or plinkglm that has a name, if there is one."""
    if name == "penalized_complexity":
        return PenalizedComplexity(name=name)
    return getattr(distributions, name, None) or getattr(stats, name, None)


def _write_prior(prior: Any, name: str, own: Own) -> Any:
    if prior is None or isinstance(prior, str):
        return prior
    if isinstance(prior, Mapping):
        return {"by_name": [[k, _write_prior(v, f"{name}.{k}", own)] for k, v in prior.items()]}
    if isinstance(prior, FROZEN_INVERSE_WISHART):
        return {"inverse_wishart": {"df": float(prior.df), "scale": np.asarray(prior.scale)}}
    family = getattr(prior, "dist", None)
    if not isinstance(family, stats.rv_continuous) or type(_family(family.name)) is not type(
        family
    ):
        return write_supplied(prior, name, own)
    given = parameters_of(prior)
    return {"distribution": family.name, "parameters": {k: float(v) for k, v in given.items()}}


def _read_prior(state: Any, namespace: Namespace) -> Any:
    match state:
        case {"by_name": pairs}:
            return {name: _read_prior(prior, namespace) for name, prior in pairs}
        case {"inverse_wishart": parameters}:
            return stats.invwishart(parameters["df"], parameters["scale"])
        case {"distribution": name, "parameters": parameters}:
            return _family(name)(**parameters)
        case {"supplied": _}:
            return read_supplied(state, namespace)
    return state
