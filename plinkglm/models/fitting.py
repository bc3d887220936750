"""What every ``fit`` does around the estimate, and the options that statsmodels' users pass it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from plinkglm.arguments import listing, read_count
from plinkglm.arrays import Array
from plinkglm.estimation.maximum import Maximum
from plinkglm.estimation.newton import maximize
from plinkglm.exceptions import InputError
from plinkglm.models.inference.covariance import Request
from plinkglm.threads import blas_threads_for

if TYPE_CHECKING:
    from plinkglm.models.base import Model

#: statsmodels' optimisers and their settings. They say how to reach the maximum, not which one is
#: wanted, and the search here always goes on to the limit of the arithmetic.
_METHODS = {
    "newton",
    "bfgs",
    "lbfgs",
    "nm",
    "powell",
    "cg",
    "ncg",
    "basinhopping",
    "minimize",
    "irls",
}
_SETTINGS = {"full_output", "skip_hessian", "tol", "gtol", "xtol", "ftol", "pgtol", "maxfun"}
#: statsmodels' default ``maxiter``. A smaller one is meant to cut the climb short.
_USUAL_STEPS = 35


def run_fit(
    model: Model,
    recipe: dict[str, Any],
    cov_type: str | None,
    cov_kwds: Mapping[str, Any] | None,
    options: dict[str, Any],
) -> Any:
    """Estimate a model as ``recipe`` says, and give the fit its covariance."""
    disp, use_t = options.pop("disp", False), options.pop("use_t", False)
    if str(method := options.pop("method", "newton")).lower() not in _METHODS:
        raise InputError(
            f"method={method!r} is no optimiser of statsmodels. Leave it out; for other "
            "estimates, see fit(penalty='firth'), fit_regularized() and fit_bayes()."
        )
    if unknown := sorted(set(options) - _SETTINGS):
        known = [*recipe, "cov_type", "cov_kwds", "use_t", "disp"]
        raise TypeError(
            f"fit() has no option {unknown[0]!r}. Its options are {listing(known, 12)}. Weights, "
            "offsets and the link belong to the model."
        )
    request = Request.read(model, cov_type, cov_kwds)
    with blas_threads_for(*model.inputs.rows.exog.shape):
        fit = request.model._estimate(**recipe)
    # Refits on other rows or terms repeat the estimator, not the way to its maximum.
    repeated = {k: v for k, v in recipe.items() if k not in ("start_params", "maxiter")}
    fit._recipe, fit.use_t = ("fit", repeated), use_t
    request.apply(fit)
    if disp:
        outcome = "terminated successfully" if fit.converged else "did not converge"
        print(f"Optimization {outcome}.\n         Log likelihood: {fit.llf:.6f}")
    return fit


def check_maxiter(maxiter: int | None, default: int) -> int:
    """Return the number of steps that a user allows."""
    return default if maxiter is None else read_count(maxiter, "maxiter", 0)


def read_start(model: Model, start_params: Any) -> Array:
    """Return a user's start in working coordinates. It may hold just the coefficients."""
    regression, names = model.regression, model.param_names
    start = model.likelihood.start()
    if start_params is None:
        return start
    params = pd.Series(regression.to_params(start[None])[0], names)
    given = pd.Series(start_params, dtype=float)
    if not given.index.isin(names).all() and len(given) in (len(names), len(names) - model.k_extra):
        given.index = pd.Index(names[: len(given)])
    if not (len(given) and given.index.isin(names).all() and np.isfinite(given).all()):
        raise InputError(
            f"start_params must hold a finite value for each of {listing(names)}, but it is "
            f"{start_params!r}. Leave it out: the search needs no start."
        )
    params[given.index] = given
    return regression.from_params(params.to_numpy()[None])[0]


def steered(
    model: Model,
    search: Callable[[], Maximum],
    start_params: Any,
    maxiter: int | None,
    log_alpha_bounds: tuple[float, float] = (0.0, 0.0),
) -> Maximum:
    """Run a model's own search, beside a climb from the user's start or within their limit."""
    steps = check_maxiter(maxiter, 300)
    if start_params is None and steps >= _USUAL_STEPS:
        return search()
    index, start = model.regression.profiled, read_start(model, start_params)
    bounds = {} if index is None else {index: log_alpha_bounds}
    climb = maximize(model.likelihood, start, bounds, max_iterations=steps)
    if steps < _USUAL_STEPS and not climb.converged:
        if not np.isfinite(climb.value):
            raise InputError("The data are impossible under start_params. Leave it out.")
        return Maximum(climb)
    found = search()
    if not climb.converged or climb.value < found.optimum.value + 1e-3:
        return found
    return Maximum(found.profile.add(climb) if found.profile else climb, found.profile)
