"""Fit on each fold's training units, and score the predictions of all held-out units together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from plinkglm.arrays import Array, Rows, log_mean_exp
from plinkglm.bayes.priors import Priors
from plinkglm.design import Inputs
from plinkglm.exceptions import IdentificationError
from plinkglm.likelihoods.outcomes import Outcomes
from plinkglm.metrics.confusion import FORMULAS, Cells
from plinkglm.metrics.ranking import Ranking
from plinkglm.metrics.scores import Metric, classification_metrics, classify
from plinkglm.models.binary.base import ALPHA_BOUNDS
from plinkglm.parallel import Seed, named_seed
from plinkglm.selection.folds import Fold, Split, Units
from plinkglm.selection.recipes import Attempt, Recipe, attempt_all

#: Averaging over this many draws adds 0.1% to a prediction's variance.
_DRAWS = 1000
_SMALLEST = np.finfo(float).eps


class HeldOut(NamedTuple):
    """What one fit says of one fold's test lots."""

    mean: Array
    #: Minus the log of the predictive probability, or density, of one unit.
    loss: Array
    weights: Array
    #: Chosen on the training units; NaN for a continuous response.
    threshold: float
    converged: bool
    regularized: bool


def cross_validate(
    recipes: Mapping[Any, Recipe],
    split: Split,
    threshold: float | Metric,
    seed: np.random.SeedSequence,
    **running: Any,
) -> dict[Any, dict[str, Any]]:
    """Return each recipe's scores, and its distance in log loss from the best."""
    tasks = [
        (recipe.bare(), split.units, fold, threshold, named_seed(seed, name, number))
        for name, recipe in recipes.items()
        for number, fold in enumerate(split.folds)
    ]
    done = iter(attempt_all(_hold_out, tasks, description="Cross-validating", **running))
    lots = np.concatenate([fold.lots for fold in split.folds])
    table, pooled = {}, {}
    for name in recipes:
        attempts = [next(done) for _ in split.folds]
        table[name] = _remarks(attempts)
        if "error" not in table[name]:
            parts = [each.value for each in attempts]
            pooled[name] = _pool(parts)
            table[name] |= _scores(split.units.response[lots], pooled[name], parts)
    if pooled:
        best = pooled[min(pooled, key=lambda name: table[name]["log_loss"])]
        for name, own in pooled.items():
            table[name] |= _difference(own, best, split, lots)
    return table


def check_threshold(threshold: float | Metric) -> None:
    """Refuse a threshold before anything is fitted."""
    classify(Ranking([0, 1], [0.25, 0.75], None), threshold)


def _hold_out(
    recipe: Recipe, units: Units, fold: Fold, threshold: float | Metric, seed: Seed
) -> HeldOut:
    whole = replace(recipe.inputs, variables=None)
    training, test = _renumber_groups(
        units.inputs(whole, *fold.training(units)), units.inputs(whole, fold.lots, fold.tested).rows
    )
    recipe = replace(recipe, inputs=training)
    try:
        fit, regularized = recipe.fit(seed), False
    except IdentificationError:
        if recipe.method != "fit":
            raise
        fit, regularized = _posterior_mode(recipe), True
    draws = fit._draws.thinned(_DRAWS)
    if not training.schema.response.binary:
        mean, density = draws.per_row(test, _mean_and_density)
        if np.isnan(mean + density).any():
            raise IdentificationError(
                "A held-out row's mean or dispersion is outside the range of its link."
            )
        return HeldOut(mean, -density, test.weights, np.nan, fit.converged, regularized)

    if isinstance(threshold, str) or callable(threshold):
        rows = training.rows
        if test.groups is not None and (test.groups < 0).all():
            # A threshold for new groups must come from predictions that ignore the group.
            rows = replace(rows, groups=np.full(len(rows), -1))
        ranking = Ranking(rows.response, draws.per_row(rows, _probability), rows.weights)
        threshold = classify(ranking, threshold)[0]
    p = draws.per_row(test, _probability)
    loss = -np.log(np.maximum(np.where(test.response > 0, p, 1 - p), _SMALLEST))
    return HeldOut(p, loss, test.weights, threshold, fit.converged, regularized)


def _probability(outcomes: Outcomes) -> Array:
    return np.minimum(outcomes.mean.mean(axis=0), 1.0)


def _mean_and_density(outcomes: Outcomes) -> Array:
    with np.errstate(invalid="ignore"):
        return np.array([outcomes.mean.mean(axis=0), log_mean_exp(outcomes.loglike(), axis=0)])


def _renumber_groups(training: Inputs, test: Rows) -> tuple[Inputs, Rows]:
    """Number the training groups from 0, and mark all others as unseen."""
    if training.rows.groups is None:
        return training, test
    groups = pd.Index(np.unique(training.rows.groups)).get_indexer(test.groups)
    return training.with_groups_renumbered(), replace(test, groups=groups)


def _posterior_mode(recipe: Recipe) -> Any:
    """Fit a fold in which a rare level is absent, or has one outcome, so that it has no maximum.

    Alpha keeps the range that maximum likelihood gives it in the other folds.
    """
    model = recipe.model()
    if model.regression.profiled is None:
        return model.fit_regularized()
    lower, upper = model._log_alpha_bounds(recipe.options.get("alpha_bounds", ALPHA_BOUNDS))
    return model.fit_regularized(Priors(log_alpha=stats.uniform(lower, upper - lower)))


def _remarks(attempts: Sequence[Attempt]) -> dict[str, Any]:
    total = len(attempts)
    if failed := [each for each in attempts if each.error is not None]:
        return {"error": f"{len(failed)} of {total} folds failed. {failed[0].reason}"}
    notes = []
    if count := sum(each.value.regularized for each in attempts):
        notes.append(f"{count} of {total} folds had no finite maximum and used the posterior mode.")
    if count := sum(not each.value.converged for each in attempts):
        notes.append(f"{count} of {total} folds did not converge.")
    binary = not np.isnan(attempts[0].value.threshold)
    if binary and any((each.value.loss >= -np.log(_SMALLEST)).any() for each in attempts):
        notes.append(
            "Some held-out outcome was predicted to be impossible; its loss is capped at 36."
        )
    return {"notes": notes}


def _pool(parts: Sequence[HeldOut]) -> pd.DataFrame:
    columns = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in ("mean", "loss", "weights")
    }
    sizes = [len(part.mean) for part in parts]
    return pd.DataFrame(columns | {"threshold": np.repeat([p.threshold for p in parts], sizes)})


def _scores(y: Array, pooled: pd.DataFrame, parts: Sequence[HeldOut]) -> dict[str, float]:
    mean, loss, weights, thresholds = pooled.to_numpy().T
    scores = {"log_loss": np.average(loss, weights=weights)}
    if np.isnan(thresholds[0]):
        return scores | {"rmse": np.sqrt(np.average((y - mean) ** 2, weights=weights))}
    ranked = classification_metrics(y, mean, 0.5, weights=weights)
    cell = 2 * (mean < thresholds) + (y == 0)  # TP, FP, FN and TN, in that order.
    cells = Cells(*np.bincount(cell, weights, minlength=4)[:, None])
    return {
        **scores,
        **ranked[["brier", "AUC", "average_precision"]],
        "threshold": np.median([part.threshold for part in parts]),
        **{name: formula(cells).item() for name, formula in FORMULAS.items()},
    }


def _difference(
    own: pd.DataFrame, best: pd.DataFrame, split: Split, lots: Array
) -> dict[str, float]:
    """Pair two models' losses. The independent draws are the units, or else the groups."""
    weights, gaps = own["weights"].to_numpy(), (own["loss"] - best["loss"]).to_numpy()
    mean = np.average(gaps, weights=weights)
    # Summing within a lot keeps repeated folds, which test a unit again, from counting as data.
    owner = lots if split.clusters is None else split.clusters[lots]
    sums = np.bincount(owner, weights * (gaps - mean))[tested := np.unique(owner)]
    draws = split.units.count[tested] if split.clusters is None else np.ones(len(tested))
    total = draws.sum()
    variance = (sums**2 / draws).sum() * total / (total - 1) if total > 1 else np.nan
    return {"delta_log_loss": mean, "delta_log_loss_se": np.sqrt(variance) / weights.sum()}
