"""Pictures of predicted probabilities against 0/1 outcomes.

``y``, ``p`` and ``weights`` are as in `plinkglm.metrics.classification_metrics`. To compare
models, call a function once for each with the same ``ax`` and its own ``label``.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from plinkglm import metrics as scores
from plinkglm.arrays import Array
from plinkglm.plots import canvas
from plinkglm.plots.canvas import REFERENCE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Marks the lines that stand for a model, so that the next one gets another style.
_MODEL = "plinkglm-model"
#: So many bins that each distinct probability has its own.
_UNLIMITED = 10**9


def calibration(
    y: ArrayLike,
    p: ArrayLike,
    bins: int = 10,
    *,
    weights: ArrayLike | None = None,
    label: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Draw the event rate, with its 95% interval, against the mean prediction in each bin.

    Half of the bins are spread by rows, and half by the variance of the outcome, so that rare
    events are not all in the last.

    Examples
    --------
    >>> calibration([0, 0, 1, 1], [0.1, 0.4, 0.5, 0.9], bins=2).get_title()
    'Calibration'
    """
    scores.calibration_curve(y, p, bins, weights=weights)  # For its checks of the input.
    p = np.asarray(p, dtype=float).ravel()
    pooled = canvas.Bins(p, weights, bins, probability=p)
    means = np.nan_to_num(pooled.mean(p)).clip(0, 1)[pooled.code]
    curve = scores.calibration_curve(y, means, bins=_UNLIMITED, weights=weights)
    ax = canvas.axes(ax, "Predicted probability", "Observed rate", "Calibration")
    x = curve["predicted"].to_numpy()
    ax.plot([0, x.max()], [0, x.max()], **REFERENCE)
    color = _add_model(ax, x, curve["observed"].to_numpy(), label, "upper left", marker="o", ms=4)
    ax.vlines(x, curve["lower"], curve["upper"], color=color, linewidth=1)
    return ax


def roc(
    y: ArrayLike,
    p: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    label: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Draw the ROC curve, with the area under it in the legend.

    Examples
    --------
    >>> roc([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.7]).get_legend().get_texts()[0].get_text()
    'AUC 0.750'
    """
    curve = scores.roc_curve(y, p, weights=weights)
    ax = canvas.axes(ax, "False positive rate", "True positive rate", "ROC curve")
    false, true = curve["FPR"].to_numpy(), curve["TPR"].to_numpy()
    ax.plot([0, 1], [0, 1], **REFERENCE)
    _add_model(ax, false, true, f"{label} AUC {np.trapezoid(true, false):.3f}", "lower right")
    return ax


def precision_recall(
    y: ArrayLike,
    p: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    label: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Draw precision against recall, above the event rate, with the average precision (AP).

    Examples
    --------
    >>> precision_recall([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.7]).get_xlabel()
    'Recall'
    """
    curve = scores.precision_recall_curve(y, p, weights=weights)
    ax = canvas.axes(ax, "Recall", "Precision", "Precision and recall")
    recall, precision = np.append(curve["recall"], 0.0), curve["precision"].to_numpy()
    ax.axhline(precision[0], **REFERENCE)
    label = f"{label} AP {-np.diff(recall) @ precision:.3f}"
    _add_model(ax, recall, np.append(precision, precision[-1]), label, "best", ds="steps-post")
    ax.set_ylim(-0.03, 1.03)
    return ax


def thresholds(
    y: ArrayLike,
    p: ArrayLike,
    metrics: str | Iterable[str] = ("KAPPA", "F1", "TPR", "TNR"),
    *,
    weights: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw classification metrics against the threshold.

    Examples
    --------
    >>> thresholds([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.7], ["MCC", "GM"]).get_xlabel()
    'Threshold'
    """
    curves = scores.threshold_curve(y, p, metrics, weights=weights).set_index("threshold")
    ax = canvas.lines(canvas.axes(ax, "Threshold", "Metric"), curves)
    for line in ax.lines[-curves.shape[1] :]:
        line.set_drawstyle("steps-pre")
    return ax


def _add_model(ax: Axes, x: Array, y: Array, label: str, corner: str, **options: Any) -> str:
    """Draw one more model's curve, list it in the legend, and return its colour."""
    earlier = [line for line in ax.lines if line.get_gid() == _MODEL]
    style = next(itertools.islice(canvas.line_styles(), len(earlier), None))
    shown = canvas.visible(x, y)
    drawn = ax.plot(x[shown], y[shown], gid=_MODEL, **style, **options)[0]
    drawn.set_label(label.strip())
    if named := [line for line in [*earlier, drawn] if line.get_label()]:
        canvas.legend(ax, named, [line.get_label() for line in named], corner=corner)
    return style["color"]
