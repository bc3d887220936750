"""Classification metrics, exact best thresholds and curves, for predicted probabilities."""

from plinkglm.metrics.confusion import METRICS
from plinkglm.metrics.curves import (
    calibration_curve,
    precision_recall_curve,
    roc_curve,
    threshold_curve,
)
from plinkglm.metrics.scores import (
    best_threshold,
    classification_metrics,
    confusion_matrix,
    imbalance,
)

__all__ = [
    "METRICS",
    "best_threshold",
    "calibration_curve",
    "classification_metrics",
    "confusion_matrix",
    "imbalance",
    "precision_recall_curve",
    "roc_curve",
    "threshold_curve",
]
