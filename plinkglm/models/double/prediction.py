"""Quantiles and prediction intervals of a double GLM, from an estimate or from a posterior."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from plinkglm.arguments import check_level
from plinkglm.arrays import Array, Rows
from plinkglm.estimation.quantities import equal_tailed
from plinkglm.exceptions import InputError, warn
from plinkglm.models.results.fitted import Fitted
from plinkglm.models.results.posterior import Posterior
from plinkglm.models.results.prediction import Prediction

if TYPE_CHECKING:
    from plinkglm.models.double.model import DoubleGLM

#: A posterior's prediction interval comes from at least this many responses per row.
_REPLICATES = 20_000


class ResponsePrediction(Prediction):
    """Predicted means, with intervals for the mean and for a new response."""

    def __init__(self, means: Prediction, interval: Callable[[float], Array] | str) -> None:
        """Take the response's interval by level, or the reason why the rows do not give one."""
        super().__init__(means._estimate, means.row_labels)
        self._interval = interval

    def conf_int(self, alpha: float = 0.05, obs: bool = False) -> Array:
        """Return the ``1 - alpha`` interval of the mean or, with ``obs``, of a new response."""
        if not obs:
            return super().conf_int(alpha)
        if isinstance(self._interval, str):
            raise InputError(self._interval)
        return self._interval(alpha)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the means and both intervals, under the names that statsmodels' OLS uses."""
        if isinstance(self._interval, str):
            warn(f"obs_ci_lower and obs_ci_upper are left out. {self._interval}", UserWarning)
            return super().summary_frame(alpha)
        lower, upper = self._interval(alpha).T
        return super().summary_frame(alpha).assign(obs_ci_lower=lower, obs_ci_upper=upper)


class DoubleFitted(Fitted):
    """What an estimate and a posterior of a `DoubleGLM` both offer."""

    model: DoubleGLM

    @abstractmethod
    def _response_interval(self, rows: Rows, alpha: float) -> Array:
        """Return the ends of each row's prediction interval, ``(2, n)``."""

    @cached_property
    def fitted_dispersion(self) -> Any:
        """The dispersion ``phi`` of each training row."""
        return self.predict(which="dispersion")

    def predict(self, exog: Any = None, *, which: str = "mean", **options: Any) -> Any:
        """Predict for new rows, or for the training rows.

        Parameters
        ----------
        exog : DataFrame or array_like, optional
            The data's own columns for a formula model, and otherwise the design of the mean.
        which : {"mean", "linear", "dispersion", "variance", "quantile"}
            The first two need none of the dispersion's covariates. A quantile needs its level,
            such as ``q=0.9``. A posterior gives the posterior mean of each.
        **options
            Per-row arrays that the model was also given as arrays: ``exog_scale``, ``offset``
            and ``var_weights``. Only a variance, a quantile or a response needs the last.

        Returns
        -------
        Series or ndarray
            One value per row, NaN where a needed value is missing.
        """
        return super().predict(exog, which=which, needed_for=which, **options)

    def predict_quantiles(
        self, exog: Any = None, q: Sequence[float] | float = (0.05, 0.5, 0.95), **options: Any
    ) -> pd.DataFrame:
        """Predict quantiles of the response: a row per input row and a column per level ``q``.

        For one quantile with its interval, use ``get_prediction(which="quantile", q=...)``.
        """
        levels = np.ravel(q).tolist()
        columns = [self.predict(exog, which="quantile", q=level, **options) for level in levels]
        index = getattr(columns[0], "index", None)
        return pd.DataFrame(np.column_stack(columns), index, levels)

    def get_prediction(self, exog: Any = None, *, which: str = "mean", **options: Any) -> Any:
        """Predict with standard errors and intervals.

        Parameters
        ----------
        exog, **options
            The rows, as in `predict`.
        which : {"mean", "linear", "dispersion", "variance", "quantile"}
            As in `predict`.

        Returns
        -------
        Prediction
            For the mean, its ``summary_frame()`` adds ``obs_ci_lower`` and ``obs_ci_upper``: an
            interval for a new response, which allows for the uncertainty of both submodels.
        """
        prediction = super().get_prediction(exog, which=which, needed_for=which, **options)
        if which != "mean":
            return prediction
        try:
            new, _ = self.model._new_rows(exog, options)
        except InputError as error:
            return ResponsePrediction(prediction, str(error))
        positions = np.flatnonzero(new.complete)

        def interval(alpha: float) -> Array:
            check_level(alpha)
            ends = np.full((len(new.complete), 2), np.nan)
            for block in self._row_blocks(new.rows):
                ends[positions[block]] = self._response_interval(new.rows.take(block), alpha).T
            return ends

        return ResponsePrediction(prediction, interval)


class DoublePosterior(DoubleFitted, Posterior):
    """The posterior of a `DoubleGLM`. See `Posterior` for what all posteriors offer."""

    def _response_interval(self, rows: Rows, alpha: float) -> Array:
        outcomes = self.model.regression.outcomes(self._thetas, rows)
        rng, repeats = np.random.default_rng(self._seed), -(-_REPLICATES // len(self._thetas))
        responses = np.vstack([outcomes.simulate(rng) for _ in range(repeats)])
        return equal_tailed(responses, alpha)
