"""The points of the ROC, precision-recall, threshold and calibration curves."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from statsmodels.stats.proportion import proportion_confint

from plinkglm.arguments import one_or_several, read_count
from plinkglm.metrics.confusion import FORMULAS, METRICS, metric_name
from plinkglm.metrics.ranking import Ranking


def threshold_curve(
    y: ArrayLike,
    p: ArrayLike,
    metrics: str | Iterable[str] = METRICS,
    *,
    weights: ArrayLike | None = None,
) -> pd.DataFrame:
    """Return metrics at every distinct probability, taken as the threshold.

    Parameters
    ----------
    y, p, weights : array_like
        As in `classification_metrics`.
    metrics : str or iterable of str
        Names from `METRICS`.

    Returns
    -------
    DataFrame
        ``threshold``, increasing, and a column per metric.

    Examples
    --------
    >>> threshold_curve([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.7], "ACC")["ACC"].tolist()
    [0.5, 0.75, 0.5, 0.75]
    """
    names = map(metric_name, one_or_several(metrics))
    thresholds, cells = Ranking(y, p, weights).at_every_threshold()
    columns = {name: FORMULAS[name](cells) for name in names}
    return pd.DataFrame({"threshold": thresholds, **columns}).iloc[:-1]


def roc_curve(y: ArrayLike, p: ArrayLike, *, weights: ArrayLike | None = None) -> pd.DataFrame:
    """Return the true positive rate against the false positive rate, from (0, 0) to (1, 1).

    Parameters
    ----------
    y, p, weights : array_like
        As in `classification_metrics`.

    Returns
    -------
    DataFrame
        ``threshold``, decreasing from ``inf``, ``FPR`` and ``TPR``.

    Examples
    --------
    >>> roc_curve([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.7])["TPR"].tolist()
    [0.0, 0.5, 0.5, 1.0, 1.0]
    """
    ranking = Ranking(y, p, weights)
    ranking.require_both_outcomes("A ROC curve")
    thresholds, cells = ranking.at_every_threshold()
    rates = {"FPR": cells.fp / ranking.others.total, "TPR": cells.tp / ranking.events.total}
    return pd.DataFrame({"threshold": thresholds, **rates}).iloc[::-1].reset_index(drop=True)


def precision_recall_curve(
    y: ArrayLike, p: ArrayLike, *, weights: ArrayLike | None = None
) -> pd.DataFrame:
    """Return precision (``PPV``) and recall (``TPR``) at every distinct probability.

    Parameters
    ----------
    y, p, weights : array_like
        As in `classification_metrics`.

    Returns
    -------
    DataFrame
        ``threshold``, increasing, ``precision`` and ``recall``.

    Examples
    --------
    >>> precision_recall_curve([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.7])["recall"].tolist()
    [1.0, 1.0, 0.5, 0.5]
    """
    curve = threshold_curve(y, p, ["PPV", "TPR"], weights=weights)
    return curve.rename(columns={"PPV": "precision", "TPR": "recall"})


def calibration_curve(
    y: ArrayLike, p: ArrayLike, bins: int = 10, *, weights: ArrayLike | None = None
) -> pd.DataFrame:
    """Compare the event rate with the mean prediction, in bins of about equal weight.

    Bins of equal width would put nearly all predictions of a rare event into the first.

    Parameters
    ----------
    y, p, weights : array_like
        As in `classification_metrics`.
    bins : int
        The number of bins. Equal probabilities share a bin, so there may be fewer.

    Returns
    -------
    DataFrame
        Per bin: the mean ``predicted`` probability, the ``observed`` rate, its 95% Wilson
        interval ``lower`` and ``upper``, and the ``count`` of rows. Weights count as rows.

    Examples
    --------
    >>> calibration_curve([0, 0, 0, 1], [0.1, 0.3, 0.5, 0.7], bins=2)["observed"].tolist()
    [0.0, 0.5]
    """
    bins = read_count(bins, "bins")
    ranking = Ranking(y, p, weights)
    thresholds, cells = ranking.at_every_threshold()
    events, below = np.diff(cells.fn), cells.fn + cells.tn
    count = np.diff(below)
    totals = pd.DataFrame({"count": count, "events": events, "expected": count * thresholds[:-1]})
    totals = totals.groupby(np.minimum(below[:-1] * bins // ranking.total, bins - 1)).sum()
    count, events, expected = totals.to_numpy().T
    events = np.minimum(events, count)  # Differences of summed weights carry rounding error.
    lower, upper = proportion_confint(events, count, method="wilson")
    rates = {"predicted": expected / count, "observed": events / count}
    return pd.DataFrame({**rates, "lower": lower, "upper": upper, "count": count})
