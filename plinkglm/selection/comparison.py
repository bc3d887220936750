"""Compare links on one formula, or any fits to the same data."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from plinkglm.arguments import one_or_several
from plinkglm.bayes.criteria import check_unit
from plinkglm.design import caller_namespace
from plinkglm.design.formula import parse
from plinkglm.design.inputs import data_difference
from plinkglm.design.schema import Schema
from plinkglm.design.text import spelling
from plinkglm.exceptions import InputError
from plinkglm.links import IDENTIFIABLE_LINKS, PLAIN_LINKS, PowerLink, get_link
from plinkglm.metrics.scores import Metric
from plinkglm.models.binary.base import BinaryModel
from plinkglm.models.results.fitted import Fitted
from plinkglm.models.results.posterior import Posterior
from plinkglm.parallel import Seed, named_seed, spawn_seeds
from plinkglm.selection.folds import Split, split
from plinkglm.selection.labels import link_label, model_labels
from plinkglm.selection.recipes import Recipe, attempt_all
from plinkglm.selection.table import Comparison, describe, tabulate
from plinkglm.selection.validation import check_threshold, cross_validate


def compare_links(
    formula: Any,
    data: Any = None,
    links: Any = None,
    method: str | None = None,
    cv: Any = None,
    n_jobs: int | None = None,
    *,
    cv_groups: Any = None,
    threshold: float | Metric = "KAPPA",
    unit: str | None = None,
    rng: Seed = None,
    progress: bool | None = None,
    eval_env: Any = 0,
    **options: Any,
) -> Comparison:
    """Fit one model under many links, to the same rows, and rank them.

    Parameters
    ----------
    formula : str, model or fit
        A formula with a bar, or with ``groups=``, is a `PowerLinkGLMM`, and any other a
        `PowerLinkGLM`. A model or a fit stands for its own terms and rows.
    data : DataFrame, optional
        The formula's data.
    links : list or dict, optional
        Names, codes or link objects; a dict also labels them. By default, the six plain links and
        the ten power links whose alpha can be estimated.
    method : {"ml", "bayes", "mode"}, optional
        ``fit``, ``fit_bayes`` or ``fit_regularized``. By default the first, or a fit's own.
    cv : int, str, array_like or splitter, optional
        Cross-validate, with so many random folds. They are stratified by outcome and, in a mixed
        model, hold out whole groups. Or give each row's fold, as a column's name or an array, or
        a scikit-learn splitter, or (train, test) pairs of positions among the rows in use.
    n_jobs : int, optional
        The number of joblib workers. The results do not depend on it.
    cv_groups : str or array_like, optional
        Groups whose rows are held out together.
    threshold : float, str or callable
        The probability from which ``cv`` predicts an event, or the metric that chooses one on
        each fold's training rows.
    unit : {None, "group"}
        What the Bayesian criteria predict, as in a posterior's ``criteria``.
    rng : int or Generator, optional
        Seeds the folds and the sampler.
    progress : bool, optional
        By default a bar appears only on long runs.
    eval_env : int or mapping
        Where the formula's own functions are found, as in ``from_formula``.
    **options
        Arguments of ``from_formula``, such as ``freq_weights``, and of the fitting method, such
        as ``priors``.

    Returns
    -------
    Comparison
        A DataFrame indexed by link, best first: by out-of-sample ``log_loss`` with ``cv``, and
        otherwise by ``aic`` or ``LOO``. Flags take the place of warnings, and a link that fails has
        its reason under ``error``. ``fits`` holds the fits, and ``best`` is the first.

    Examples
    --------
    >>> import plinkglm as plg
    >>> beetles = plg.datasets.load_beetles()
    >>> table = plg.compare_links("killed + survived ~ logdose", beetles, ["logit", "PL", "RG"])
    >>> table["aic"].round(2).to_dict()
    {'cloglog': 33.64, 'power_logit': 35.46, 'logit': 41.43}
    >>> print(f"{table.fits['power_logit'].alpha:.3f}")
    0.279
    """
    if "link" in options:
        raise InputError(f"link={options['link']!r} was given. List the links to try in links=.")
    chosen = _labelled_links(links)
    recipe = Recipe.of(formula, data, method, options, caller_namespace(eval_env, 1))
    if not issubclass(recipe.kind, BinaryModel):
        raise InputError(
            f"compare_links needs a binary response, but this is a {recipe.kind.__name__}. "
            "Fit it under each link, and pass the fits to compare()."
        )
    _check_unit(unit, [recipe])
    _refuse_dotted(recipe.inputs.schema, cv=cv, cv_groups=cv_groups)
    recipes = {label: recipe.with_options(link=link) for label, link in chosen.items()}
    (seed,) = spawn_seeds(rng, 1)
    running: dict[str, Any] = {"n_jobs": n_jobs, "progress": progress}
    folds = _folds([recipe], cv, cv_groups, threshold, seed)

    tasks = [(each, named_seed(seed, label), unit) for label, each in recipes.items()]
    attempts = attempt_all(_described_fit, tasks, description="Fitting links", **running)
    if len({each.reason for each in attempts}) == 1 and attempts[0].error is not None:
        raise attempts[0].error
    fits, rows = {}, {}
    for label, each in zip(recipes, attempts, strict=True):
        if each.error is None:
            fits[label], rows[label] = each.value
            # A worker returns its own copy of the data; one is enough.
            fits[label].model.inputs = recipe.inputs
        else:
            rows[label] = {"error": each.reason}
    if folds is not None:
        fitted = {label: recipes[label] for label in fits}
        _merge(rows, cross_validate(fitted, folds, threshold, seed, **running))
    return tabulate(rows, fits, "link")


def compare(
    fits: Any,
    cv: Any = None,
    n_jobs: int | None = None,
    *,
    cv_groups: Any = None,
    threshold: float | Metric = "KAPPA",
    unit: str | None = None,
    rng: Seed = None,
    progress: bool | None = None,
) -> Comparison:
    """Rank fits to the same data, of any of the three models.

    Parameters
    ----------
    fits : list or dict
        Maximum likelihood fits, or else posteriors. A dict labels them; in a list they are named
        by what tells them apart. With ``cv``, one fit alone can be scored.
    cv, n_jobs, cv_groups, threshold, unit, rng, progress
        As in `compare_links`. Every fit is repeated on the same folds, with its own options.

    Returns
    -------
    Comparison
        As from `compare_links`. REML fits are ranked by the AIC of the restricted likelihood.

    Raises
    ------
    InputError
        If the fits are to different rows or responses, or are REML fits with different means.

    Examples
    --------
    >>> import plinkglm as plg
    >>> beetles = plg.datasets.load_beetles()
    >>> formulas = {"line": "logdose", "curve": "logdose + I(logdose**2)"}
    >>> fits = {
    ...     name: plg.PowerLinkGLM.from_formula(f"killed + survived ~ {terms}", beetles, "L").fit()
    ...     for name, terms in formulas.items()
    ... }
    >>> plg.compare(fits)["aic"].round(2).to_dict()
    {'curve': 35.39, 'line': 41.43}
    """
    fits = _labelled_fits(fits)
    _check_comparable(fits)
    recipes = {label: Recipe.of(fit) for label, fit in fits.items()}
    _check_unit(unit, recipes.values())
    (seed,) = spawn_seeds(rng, 1)
    folds = _folds(recipes.values(), cv, cv_groups, threshold, seed)
    rows = {label: describe(fit, unit) for label, fit in fits.items()}
    if folds is not None:
        scores = cross_validate(recipes, folds, threshold, seed, n_jobs=n_jobs, progress=progress)
        _merge(rows, scores)
    return tabulate(rows, fits, "model")


def _described_fit(recipe: Recipe, seed: Seed, unit: str | None) -> tuple[Any, dict[str, Any]]:
    fit = recipe.fit(seed)
    return fit, describe(fit, unit)


def _folds(
    recipes: Iterable[Recipe],
    cv: Any,
    cv_groups: Any,
    threshold: float | Metric,
    seed: np.random.SeedSequence,
) -> Split | None:
    if cv is None:
        if cv_groups is not None:
            raise InputError("cv_groups was given without cv. Add a number of folds, as in cv=5.")
        return None
    check_threshold(threshold)
    return split([recipe.inputs for recipe in recipes], cv, cv_groups, seed)


def _merge(rows: dict[Any, dict[str, Any]], scores: Mapping[Any, dict[str, Any]]) -> None:
    for label, found in scores.items():
        notes = rows[label]["notes"] + found.get("notes", [])
        rows[label] |= {"log_loss": np.nan} | found | {"notes": notes}


def _refuse_dotted(schema: Schema, **arguments: Any) -> None:
    """Refuse a column that makes the folds, if only a ``.`` has made it a covariate too."""
    for argument, value in arguments.items():
        name = getattr(value, "name", value)
        if isinstance(name, str) and schema.formula and name in schema.mean.variables:
            parsed = parse(schema.formula)
            if parsed.has_dot and not any(name in code for code in parsed.factors):
                code = spelling(name)
                raise InputError(
                    f"The '.' in the formula takes in {name!r}, which is also given as {argument}. "
                    f'Write ". - {code}", or ". + {code}" to keep it.'
                )


def _check_unit(unit: str | None, recipes: Iterable[Recipe]) -> None:
    if unit is not None and not all(recipe.is_bayesian for recipe in recipes):
        raise InputError(f"unit={unit!r} is for the Bayesian criteria, so it needs posteriors.")
    check_unit(unit, all(recipe.inputs.rows.groups is not None for recipe in recipes))


def _labelled_links(links: Any) -> dict[Any, PowerLink]:
    if isinstance(links, Mapping):
        chosen = {label: get_link(link) for label, link in links.items()}
    else:
        if links is None:
            links = PLAIN_LINKS + IDENTIFIABLE_LINKS
        chosen = {link_label(link): link for link in map(get_link, one_or_several(links))}
    if not chosen:
        raise InputError("links is empty. Name some links, or leave it out to try sixteen.")
    return chosen


def _labelled_fits(fits: Any) -> dict[Any, Any]:
    named = isinstance(fits, Mapping)
    listed = list(fits.values() if named else fits if isinstance(fits, Iterable) else [fits])
    if not listed:
        raise InputError("fits is empty. Pass a list or a dict of fitted models.")
    for fit in listed:
        if not isinstance(fit, Fitted):
            raise InputError(
                f"fits must hold results of plinkglm's fit() or fit_bayes(), but one is a "
                f"{type(fit).__name__}. Fit each model first; plain links such as 'logit' work too."
            )
    labels = fits if named else model_labels([fit.model for fit in listed])
    return dict(zip(labels, listed, strict=True))


def _check_comparable(fits: Mapping[Any, Any]) -> None:
    (first, reference), *others = fits.items()
    for label, fit in others:
        pair = f"{first!r} and {label!r}"
        if isinstance(fit, Posterior) != isinstance(reference, Posterior):
            raise InputError(
                f"Only one of {pair} is a posterior, so they share no criterion. "
                "Call refine() on the other."
            )
        if difference := data_difference(reference.model.inputs, fit.model.inputs):
            raise InputError(
                f"{pair} were fitted to different data: {difference}. Fit every model to the same "
                "response and rows, in the same order, dropping first any that miss a variable."
            )
        restricted = [getattr(each, "reml", False) for each in (reference, fit)]
        if any(restricted) and not (all(restricted) and _same_mean(reference.model, fit.model)):
            raise InputError(
                f"{pair} cannot be compared: a restricted likelihood compares only REML fits "
                "with the same mean. Refit with reml=False."
            )


def _same_mean(first: Any, second: Any) -> bool:
    """Compare the columns themselves: even their units enter the restricted likelihood."""
    one, other = (
        sorted(column.tobytes() for column in model.inputs.rows.exog.T) for model in (first, second)
    )
    offsets = [0.0 if model.offset is None else model.offset for model in (first, second)]
    links = {model.mean_link.describe("mu") for model in (first, second)}
    return one == other and len(links) == 1 and bool(np.all(offsets[0] == offsets[1]))
