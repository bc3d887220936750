"""Refit one model under several priors."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from plinkglm.arguments import check_choice, check_coverage
from plinkglm.bayes.priors import Priors
from plinkglm.exceptions import InputError
from plinkglm.parallel import Seed, named_seed, spawn_seeds
from plinkglm.selection.recipes import Recipe, attempt_all
from plinkglm.selection.table import Comparison
from plinkglm.studies.estimands import FIELDS, Caller, parameters, read_estimands
from plinkglm.studies.replication import measure


def prior_sensitivity(
    model: Any,
    priors: Mapping[str, Priors | str | None],
    *,
    estimands: Any = parameters,
    method: str = "bayes",
    level: float = 0.95,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Comparison:
    """Fit one model under each of several priors, and show how far the estimates move.

    Parameters
    ----------
    model : model or fit
    priors : dict
        Priors by name; ``None`` is the default. The first is the reference.
    estimands, level, rng, n_jobs, progress
        As in `run_study`.
    method : {"bayes", "mode"}
        ``fit_bayes`` or ``fit_regularized``.
    **options
        Its other arguments, such as ``ess``.

    Returns
    -------
    Comparison
        A DataFrame indexed by prior and estimand, with ``estimate``, ``se``, ``lower``, ``upper``,
        the ``shift`` from the reference in units of its ``se``, ``converged``, and the ``error`` of
        a fit that failed. ``fits`` holds the fits by name.

    Examples
    --------
    >>> import plinkglm as plg
    >>> beetles = plg.datasets.load_beetles()
    >>> model = plg.PowerLinkGLM.from_formula("killed + survived ~ logdose", beetles, "logit")
    >>> table = prior_sensitivity(model, {"default": None, "thesis": "huayanay2023"}, method="mode")
    >>> bool(table["shift"].abs().max() < 0.5)
    True
    """
    if not (isinstance(priors, Mapping) and priors):
        raise InputError(
            f"priors must name each prior, as in {{'default': None, 'thesis': 'huayanay2023'}}, "
            f"but it is {priors!r}."
        )
    check_choice(method, "method", ("bayes", "mode"))
    check_coverage(level)
    recipe = Recipe.of(model, None, method, options)
    functions, (seed,) = read_estimands(estimands, ["level", "rng"]), spawn_seeds(rng, 1)
    tasks = [
        (replace(recipe, options=recipe.options | {"priors": prior}), functions, level, seed, name)
        for name, prior in priors.items()
    ]
    running: dict[str, Any] = {"n_jobs": n_jobs, "progress": progress, "description": "Priors"}
    attempts = attempt_all(_refit, tasks, **running)
    if attempts[0].error is not None:
        raise attempts[0].error

    fits, parts = {}, {}
    for name, each in zip(priors, attempts, strict=True):
        if each.error is None:
            fits[name], table = each.value
        else:
            table = attempts[0].value[1] * np.nan
        reference = attempts[0].value[1].reindex(table.index)
        parts[name] = table.assign(
            shift=(table["estimate"] - reference["estimate"]) / reference["se"],
            converged=each.error is None and fits[name].converged,
            error=each.reason,
        )
    comparison = Comparison(pd.concat(parts, names=["prior", "estimand"]))
    comparison.fits = fits
    return comparison


def _refit(
    recipe: Recipe, functions: Mapping[str, Caller], level: float, seed: Any, prior: str
) -> tuple[Any, pd.DataFrame]:
    fit = recipe.fit(named_seed(seed, prior))
    values: dict[str, list[float]] = {}
    for name, function in functions.items():
        offered = {"level": level, "rng": np.random.default_rng(named_seed(seed, prior, name))}
        values |= measure(name, function, fit, offered, set(values))
    return fit, pd.DataFrame.from_dict(values, orient="index", columns=FIELDS)
