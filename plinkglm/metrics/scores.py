"""Scores of predicted probabilities, and the thresholds that are best by them."""

from collections.abc import Callable
from numbers import Real
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from plinkglm.arrays import Array
from plinkglm.exceptions import InputError
from plinkglm.metrics.confusion import FORMULAS, Cells, metric_name
from plinkglm.metrics.ranking import Ranking, as_outcomes, as_weights

#: The name of a metric, or a function of the arrays ``tp, fp, fn, tn``.
Metric: TypeAlias = str | Callable[[Array, Array, Array, Array], Array]


def classification_metrics(
    y: ArrayLike,
    p: ArrayLike,
    threshold: float | Metric = "KAPPA",
    *,
    weights: ArrayLike | None = None,
) -> pd.Series:
    """Score predicted probabilities, and the rule that predicts 1 where ``p >= threshold``.

    Parameters
    ----------
    y : array_like
        Outcomes, as 0/1 or booleans.
    p : array_like
        Predicted probabilities of 1.
    threshold : float, str or callable
        A probability, or the metric by which `best_threshold` chooses one. A threshold chosen on
        the rows that it is scored on flatters them: for test rows, choose it on training rows.
    weights : array_like, optional
        How much each row counts.

    Returns
    -------
    Series
        ``threshold``; each of `METRICS`; and ``AUC``, ``average_precision``, ``log_loss`` and
        ``brier``, which need no threshold.

    Notes
    -----
    As in scikit-learn, a ratio of 0 to 0 is 0, except that ``KAPPA`` and ``AUC`` are then NaN,
    and ``log_loss`` takes no outcome to be less probable than 2.2e-16.

    Examples
    --------
    >>> scores = classification_metrics([0, 0, 0, 1, 1], [0.1, 0.2, 0.6, 0.4, 0.9])
    >>> scores[["threshold", "F1", "AUC"]].round(3).to_dict()
    {'threshold': 0.4, 'F1': 0.8, 'AUC': 0.833}
    """
    ranking = Ranking(y, p, weights)
    threshold, cells = classify(ranking, threshold)
    return pd.Series(
        {
            "threshold": threshold,
            **{name: formula(cells).item() for name, formula in FORMULAS.items()},
            **_ranking_scores(ranking),
            **_probability_scores(ranking),
        }
    )


def best_threshold(
    y: ArrayLike,
    p: ArrayLike,
    metric: Metric | None = None,
    *,
    costs: tuple[float, float] | None = None,
    weights: ArrayLike | None = None,
) -> float:
    """Return the threshold at which the rule ``p >= threshold`` does best, exactly.

    Parameters
    ----------
    y, p, weights : array_like
        As in `classification_metrics`.
    metric : str or callable, optional
        One of `METRICS` in any letter case, by default ``"KAPPA"``. Or a function to maximise,
        which takes the arrays ``tp, fp, fn, tn`` and returns an array.
    costs : (float, float), optional
        The costs of a false positive and of a false negative, whose total is then minimised.

    Returns
    -------
    float
        One of the probabilities, or ``inf`` if it is strictly best never to predict 1. Ties go
        to the lowest threshold that is an event's probability; for a function, to the lowest.

    Examples
    --------
    >>> y, p = [0, 0, 0, 1, 1], [0.1, 0.2, 0.6, 0.4, 0.9]
    >>> best_threshold(y, p, "MCC"), best_threshold(y, p, costs=(5, 1))
    (0.4, 0.9)
    """
    if costs is not None:
        if metric is not None:
            raise InputError(f"Both metric={metric!r} and costs were given. Pass one of them.")
        return _cheapest(Ranking(y, p, weights), costs)
    return _best(Ranking(y, p, weights), "KAPPA" if metric is None else metric)


def confusion_matrix(
    y: ArrayLike,
    p: ArrayLike,
    threshold: float | Metric = "KAPPA",
    *,
    weights: ArrayLike | None = None,
) -> pd.DataFrame:
    """Count the rows by outcome and by the prediction ``p >= threshold``.

    Parameters
    ----------
    y, p, threshold, weights
        As in `classification_metrics`.

    Returns
    -------
    DataFrame
        ``[[TN, FP], [FN, TP]]``, as in scikit-learn: integers, or sums of weights.

    Examples
    --------
    >>> confusion_matrix([0, 0, 0, 1, 1], [0.1, 0.2, 0.6, 0.4, 0.9], 0.5).to_numpy()
    array([[2, 1],
           [1, 1]])
    """
    _, (tp, fp, fn, tn) = classify(Ranking(y, p, weights), threshold)
    return pd.DataFrame(
        np.array([tn, fp, fn, tp], dtype=int if weights is None else float).reshape(2, 2),
        index=pd.Index([0, 1], name="observed"),
        columns=pd.Index([0, 1], name="predicted"),
    )


def imbalance(y: ArrayLike, *, weights: ArrayLike | None = None) -> float:
    """Return ``|2 * mean(y) - 1|``, which is 0 for balanced outcomes and 1 for constant ones.

    De la Cruz Huayanay (2023) calls a response imbalanced from 0.2 upwards.

    Parameters
    ----------
    y, weights : array_like
        As in `classification_metrics`.

    Returns
    -------
    float

    Examples
    --------
    >>> imbalance([0, 0, 0, 1, 1])
    0.2
    """
    event = as_outcomes(y)
    others, events = np.bincount(event, as_weights(weights, event.size), minlength=2)
    return float(abs(events - others) / (events + others))


def classify(ranking: Ranking, threshold: float | Metric) -> tuple[float, Cells]:
    """Return the threshold that a number or a metric stands for, and the cells there."""
    if isinstance(threshold, str) or callable(threshold):
        threshold = _best(ranking, threshold)
    if not isinstance(threshold, Real) or not (0 <= threshold <= 1 or threshold == np.inf):
        raise InputError(
            f"threshold is {threshold!r}. Pass a probability, or a metric such as 'KAPPA'."
        )
    return float(threshold), ranking.cells(np.array([threshold]))


def _best(ranking: Ranking, metric: Metric) -> float:
    ranking.require_both_outcomes("Choosing a threshold")
    if callable(metric):
        thresholds, cells = ranking.at_every_threshold()
        with np.errstate(divide="ignore", invalid="ignore"):
            return float(thresholds[np.nanargmax(metric(*cells))])
    # No named metric gains at its optimum from a false positive, so these thresholds suffice.
    thresholds, cells = ranking.at_events
    name = metric_name(metric)
    values = FORMULAS[name](cells)
    return float(thresholds[values.argmin() if name == "PDIF" else values.argmax()])


def _cheapest(ranking: Ranking, costs: tuple[float, float]) -> float:
    if np.shape(costs) != (2,) or not all(0 <= cost < np.inf for cost in costs) or not any(costs):
        raise InputError(
            f"costs is {costs!r}. Pass the cost of a false positive and that of a false negative: "
            "two finite numbers, neither negative and not both 0."
        )
    false_positive, false_negative = costs
    thresholds, cells = ranking.at_events
    return float(thresholds[(false_positive * cells.fp + false_negative * cells.fn).argmin()])


def _ranking_scores(ranking: Ranking) -> dict[str, float]:
    events, others = ranking.events, ranking.others
    if not events.total:
        return {"AUC": np.nan, "average_precision": 0.0}
    thresholds, cells = ranking.at_events
    shares = np.diff(cells.fn) / events.total
    # An event outranks the non-events below it, and half of those tied with it.
    outranked = shares @ (cells.tn + others.up_to(thresholds))[:-1] / 2
    return {
        "AUC": outranked / others.total if others.total else np.nan,
        "average_precision": float(shares @ FORMULAS["PPV"](cells)[:-1]),
    }


def _probability_scores(ranking: Ranking) -> dict[str, float]:
    events, others = ranking.events, ranking.others
    eps = np.finfo(float).eps
    log_likelihood = events.sum(np.log(np.maximum(events.p, eps)))
    log_likelihood += others.sum(np.log1p(-np.minimum(others.p, 1 - eps)))
    squares = events.sum((1 - events.p) ** 2) + others.sum(others.p**2)
    return {"log_loss": abs(log_likelihood) / ranking.total, "brier": squares / ranking.total}
