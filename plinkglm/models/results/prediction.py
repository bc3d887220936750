"""Predictions with their uncertainty."""

from collections.abc import Callable
from functools import cache

import numpy as np
import pandas as pd

from plinkglm.arrays import Array
from plinkglm.estimation.quantities import Estimate


class Prediction:
    """What ``get_prediction`` returns: one prediction per row, with an interval.

    Attributes
    ----------
    predicted_mean, se_mean : ndarray
        The predictions and their standard errors; for a posterior, its means and deviations.
        ``predicted`` and ``se`` are the same, under the names of statsmodels' discrete models.
    """

    def __init__(self, estimate: Callable[[float], Estimate], index: pd.Index | None) -> None:
        self._estimate, self.row_labels = cache(estimate), index
        self.predicted_mean, self.se_mean, _, _ = self._estimate(0.05)
        self.predicted, self.se = self.predicted_mean, self.se_mean

    def __repr__(self) -> str:
        return repr(self.summary_frame())

    def conf_int(self, alpha: float = 0.05) -> Array:
        """Return the ends of the ``1 - alpha`` interval, as two columns."""
        return np.column_stack(self._estimate(alpha)[2:])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the predictions, their errors and their intervals as a table."""
        columns = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"]
        return pd.DataFrame(np.column_stack(self._estimate(alpha)), self.row_labels, columns)
