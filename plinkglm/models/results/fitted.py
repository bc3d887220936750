"""What a maximum likelihood fit and a posterior have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from plinkglm.arguments import check_level, read_count
from plinkglm.arrays import BLOCK, Array, Index, Rows, blocks
from plinkglm.design import NewRows
from plinkglm.estimation.quantities import Estimate, Quantity
from plinkglm.models.margins.doses import effective_doses
from plinkglm.models.margins.table import Margins
from plinkglm.models.results.prediction import Prediction
from plinkglm.models.results.summary import Summary
from plinkglm.models.saving import Saved
from plinkglm.parallel import Seed

if TYPE_CHECKING:
    from plinkglm.models.base import Model


class Fitted(Saved, ABC):
    """A model with estimates: one vector of working coordinates, or many draws of it."""

    model: Model

    @property
    @abstractmethod
    def _thetas(self) -> Array:
        """The estimate or the draws, ``(m, k)``."""

    @property
    def _effects(self) -> Array | None:
        """The latent effects that go with each of `_thetas`, if the model has any."""
        return None

    @abstractmethod
    def _infer(self, quantity: Quantity, alpha: float) -> Estimate:
        """Estimate a quantity, with an interval at the significance level ``alpha``."""

    @abstractmethod
    def _covariance(self, quantity: Quantity) -> Array:
        """Return the covariance of a quantity whose expansion is on its own scale."""

    def _infer_prediction(self, quantity: Quantity, alpha: float) -> Estimate:
        """Estimate single predictions, which can lie in a tail of the link."""
        return self._infer(quantity, alpha)

    def _far_interval(self, quantity: Quantity, alpha: float) -> tuple[Array, Array]:
        """Return the ends of an interval that also holds far from the data, at a higher cost."""
        return self._infer(quantity, alpha)[2:]

    @abstractmethod
    def summary(self, alpha: float = 0.05) -> Summary:
        """Summarise the fit, with intervals of level ``1 - alpha``."""

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    @property
    def nobs(self) -> int:
        """The number of rows in the fit."""
        return self.model.nobs

    def _label(self, values: Array, columns: list[Any] | None = None) -> Any:
        """Name the parameters along the first axis, unless the model came from bare arrays."""
        if not self.model.inputs.schema.pandas:
            return values
        index = self.model._param_index.copy()
        return (
            pd.Series(values, index) if values.ndim == 1 else pd.DataFrame(values, index, columns)
        )

    def _row_blocks(self, rows: Rows) -> list[slice]:
        """Cut rows so that no draws-by-rows matrix grows with the data."""
        return list(blocks(len(rows), min(BLOCK // 2, max(8 * BLOCK // len(self._thetas), 16))))

    def _predictand(self, rows: Rows, which: str, **options: Any) -> Quantity:
        return self.model._predictand(rows, which, self._effects, **options)

    def predict(self, exog: Any = None, *, which: str = "mean", **options: Any) -> Any:
        """Predict for new rows, or for the training rows.

        Parameters
        ----------
        exog : DataFrame or array_like, optional
            The data's own columns for a formula model, and otherwise a design matrix.
        which : {"mean", "linear"}
            The mean, which for a binary model is the probability of an event, or the linear
            predictor. A posterior gives its posterior mean.
        **options
            Per-row arrays that the model was also given as arrays, such as ``offset``.

        Returns
        -------
        Series or ndarray
            One value per row, NaN where a needed value is missing.
        """
        new, options = self.model._new_rows(exog, options)
        values = np.empty(len(new.rows))
        for block in self._row_blocks(new.rows):
            quantity = self._predictand(new.rows.take(block), which, **options)
            values[block] = quantity.values(self._thetas).mean(axis=0)
        return by_row(values, new)

    def get_prediction(
        self, exog: Any = None, *, which: str = "mean", **options: Any
    ) -> Prediction:
        """Predict with standard errors and intervals, which allow for an estimated alpha.

        The arguments are those of `predict`.
        """
        new, options = self.model._new_rows(exog, options)
        positions = np.flatnonzero(new.complete)

        def estimate(alpha: float) -> Estimate:
            check_level(alpha)
            table = np.full((4, len(new.complete)), np.nan)
            for block in self._row_blocks(new.rows):
                quantity = self._predictand(new.rows.take(block), which, **options)
                table[:, positions[block]] = self._infer_prediction(quantity, alpha)
            return Estimate(*table)

        return Prediction(estimate, new.index)

    def get_margeff(
        self,
        at: str = "overall",
        method: str = "dydx",
        atexog: Any = None,
        dummy: bool = False,
        count: bool = False,
        *,
        variables: str | Sequence[str] | None = None,
    ) -> Margins:
        """Return each variable's effect on the mean, through all the terms that it enters.

        A number's effect is ``d mean / dx``. A factor's is the change in the mean from its
        reference to each other level. Errors allow for an estimated alpha, and random effects are
        integrated out.

        Parameters
        ----------
        at : {"overall", "mean", "median", "zero", "all"}
            Average the rows' effects, counting weights and trials; or evaluate them at the
            variables' means, medians or zero, with factors at their shares, their most common
            level or their reference; or keep the effects of every row.
        method : {"dydx", "eyex", "dyex", "eydx"}
            ``ey`` takes the log of the mean, and ``ex`` the log of each number that has a slope.
        atexog : mapping, optional
            Values at which to hold some variables, as in ``{"age": 40, "sex": "f"}``.
        dummy : bool
            For a number that is only 0 or 1, give the change from 0 to 1.
        count : bool
            For other whole numbers from 0, give half the change from ``x - 1`` to ``x + 1``.
        variables : str or list of str, optional
            The variables whose effects are wanted; by default, all.

        Returns
        -------
        Margins

        Examples
        --------
        >>> import plinkglm as plg
        >>> beetles = plg.datasets.load_beetles()
        >>> fit = plg.PowerLinkGLM.from_formula("killed + survived ~ logdose", beetles).fit()
        >>> effects = fit.get_margeff()
        >>> effects.names, effects.margeff.round(2)
        (['logdose'], array([4.09]))
        """
        return Margins(self, at, method, atexog, dummy, count, variables)

    def effective_dose(
        self,
        variable: str | None = None,
        levels: float | Sequence[float] = 0.5,
        *,
        atexog: Any = None,
        bounds: tuple[float, float] | None = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Return the values ``x`` of a variable that solve ``mean(x) = level``, with intervals.

        Parameters
        ----------
        variable : str, optional
            The dose, as the data name it. It may be left out if the model has one number.
        levels : float or list of float
            Probabilities, or values of a continuous response's mean.
        atexog : mapping, optional
            Values of other variables. The rest are at their means, and factors at their shares.
        bounds : (float, float), optional
            Where to look. By default all crossings within the data's range are reported or, if
            there is none, the nearest one outside it.
        alpha : float
            The intervals have level ``1 - alpha``.

        Returns
        -------
        DataFrame
            A row per crossing, indexed by level: ``dose``, ``se``, ``lower``, ``upper`` and a
            ``note`` such as "rising". A level that is never reached has NaN, and a note that says
            how far the mean goes. An end that the data do not bound is infinite.

        Examples
        --------
        >>> import plinkglm as plg
        >>> beetles = plg.datasets.load_beetles()
        >>> fit = plg.PowerLinkGLM.from_formula("killed + survived ~ logdose", beetles).fit()
        >>> fit.effective_dose("logdose", [0.5, 0.9])["dose"].round(2).tolist()
        [1.78, 1.83]
        """
        return effective_doses(self, variable, levels, atexog, bounds, alpha)

    @cached_property
    def fittedvalues(self) -> Any:
        """The fitted mean of each training row; for a binary model, its probability."""
        return self.predict()

    def simulate(
        self, exog: Any = None, *, size: int | None = None, rng: Seed = None, **options: Any
    ) -> Any:
        """Draw responses from the fit: for a binary model, counts of events.

        Parameters
        ----------
        exog, **options
            The rows, as in `predict`. New binomial rows have one trial unless ``trials`` is given.
        size : int, optional
            The number of replicates. Each one from a posterior uses another of its draws.
        rng : int or Generator, optional

        Returns
        -------
        Series, DataFrame or ndarray
            One value per row or, with ``size``, one column per replicate.
        """
        rng = np.random.default_rng(rng)
        chosen = rng.integers(len(self._thetas), size=replicates(size))
        new, options = self.model._new_rows(exog, options)
        effects = self._effects

        def draw(some: Index) -> Array:
            given = None if effects is None else effects[chosen[some]]
            return self.model._simulate(self._thetas[chosen[some]], new.rows, given, rng, **options)

        draws = np.vstack(
            [draw(some) for some in blocks(len(chosen), 8 * BLOCK // (len(new.rows) + 1))]
        )
        return by_row(draws[0] if size is None else draws.T, new)


def replicates(size: int | None) -> int:
    """Return the number of replicates that ``size`` asks for."""
    return 1 if size is None else read_count(size, "size")


def by_row(values: Array, new: NewRows) -> Any:
    """Spread the values of the complete rows over all rows, with their labels if they have any."""
    if not new.complete.all():
        spread = np.full((len(new.complete), *values.shape[1:]), np.nan)
        spread[new.complete] = values
        values = spread
    if new.index is None:
        return values
    return (pd.Series if values.ndim == 1 else pd.DataFrame)(values, new.index)
