"""The result of maximising a likelihood."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.base.model import LikelihoodModelResults

from plinkglm.arrays import Array
from plinkglm.diagnostics.influence import Influence, influence
from plinkglm.estimation.inference import covariance, delta_interval, profile_interval
from plinkglm.estimation.maximum import Maximum
from plinkglm.exceptions import ConvergenceWarning
from plinkglm.models.pictures import Pictures
from plinkglm.models.quantities import Estimate, Quantity, check_level
from plinkglm.models.summary import Fact, Section, Summary

if TYPE_CHECKING:
    from plinkglm.models.base import Model
    from plinkglm.models.posterior import Posterior


class Results(Pictures, LikelihoodModelResults):
    """A fitted model, with statsmodels' vocabulary.

    Attributes
    ----------
    params, bse, tvalues, pvalues : Series or ndarray
        Labelled unless the model came from bare arrays. Standard errors come from the observed
        information of all parameters together.
    llf : float
        The log likelihood, with every constant.
    converged : bool
        Whether the optimiser reached a maximum.
    method : str
        What was maximised.
    """

    def __init__(
        self,
        model: Model,
        maximum: Maximum,
        *,
        method: str = "Maximum likelihood",
        llf: float | None = None,
        priors: tuple[Fact, ...] = (),
    ) -> None:
        self._maximum, self.method, self._priors = maximum, method, priors
        self._llf = maximum.optimum.value if llf is None else llf
        self.model = model
        LikelihoodModelResults.__init__(
            self, model, self._label(model.regression.to_params(self._thetas)[0])
        )
        self.df_model, self.df_resid = model.df_model, model.df_resid
        self.cov_type, self.cov_kwds = "nonrobust", {}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.model!r}: llf={self.llf:.6g}>"

    @property
    def _thetas(self) -> Array:
        return self._maximum.optimum.theta[None]

    @property
    def _held(self) -> list[int]:
        """The coordinates at a bound. They have no standard error, and others' condition on them."""
        profile = self._maximum.profile
        return [profile.index] if profile and self._maximum.holds_alpha else []

    @cached_property
    def _cov_theta(self) -> Array:
        """The covariance of the working coordinates, zero for those that are held."""
        return covariance(self._maximum.optimum.hessian, self._held)

    @property
    def converged(self) -> bool:
        return self._maximum.optimum.converged

    @property
    def mle_retvals(self) -> dict[str, Any]:
        """The optimiser's record of its last climb."""
        return {"converged": self.converged, "iterations": self._maximum.optimum.iterations}

    @property
    def llf(self) -> float:
        return float(self._llf)

    @property
    def aic(self) -> float:
        """``-2 llf + 2 k``, where ``k`` counts an estimated alpha even at a bound."""
        return -2 * self.llf + 2 * len(self.params)

    @property
    def bic(self) -> float:
        """``-2 llf + k log N``, where ``N`` counts trials and frequency weights."""
        return float(-2 * self.llf + np.log(self.model.n_units) * len(self.params))

    @cached_property
    def _cov(self) -> Array:
        jacobian = self.model.regression.jacobian(self._thetas)[0]
        cov = jacobian @ self._cov_theta @ jacobian.T
        cov[self._held], cov[:, self._held] = np.nan, np.nan
        return cov

    def cov_params(
        self,
        r_matrix: Any = None,
        column: Any = None,
        scale: float | None = None,
        cov_p: Any = None,
        other: Any = None,
    ) -> Any:
        """Return the covariance of the parameters, or of the combinations ``r_matrix @ params``."""
        cov = self._cov * (scale or 1.0) if cov_p is None else np.asarray(cov_p)
        if r_matrix is None:
            if column is None:
                return self._label(cov, self.model.param_names)
            return super().cov_params(column=column, cov_p=cov)
        # A parameter without a standard error spoils only the combinations that use it.
        unknown = np.isnan(np.diag(cov))
        left, right = np.asarray(r_matrix), np.asarray(r_matrix if other is None else other)
        spoilt = np.logical_or.outer(*(side[..., unknown].any(axis=-1) for side in (left, right)))
        return np.where(spoilt, np.nan, left @ np.nan_to_num(cov) @ right.T)

    @property
    def normalized_cov_params(self) -> Any:
        return self.cov_params()

    @normalized_cov_params.setter
    def normalized_cov_params(self, _: None) -> None:
        """statsmodels' constructor assigns it; here it follows from the fit."""

    @property
    def bse(self) -> Any:
        return self._label(np.sqrt(np.diag(self._cov)))

    @property
    def tvalues(self) -> Any:
        return self.params / self.bse

    @property
    def pvalues(self) -> Any:
        return self._label(2 * stats.norm.sf(np.abs(self.tvalues)))

    def conf_int(self, alpha: float = 0.05) -> Any:
        """Return the ``1 - alpha`` Wald interval of each parameter, as two columns."""
        check_level(alpha)
        return self._label(self._intervals(alpha))

    def _intervals(self, alpha: float) -> Array:
        margin = stats.norm.isf(alpha / 2) * np.asarray(self.bse)
        return np.column_stack([self.params - margin, self.params + margin])

    def _unlabelled(self) -> Results:
        """Return a view with bare parameters, which statsmodels' tests expect."""
        view = object.__new__(type(self))
        vars(view).update(vars(self), params=np.asarray(self.params))
        return view

    def t_test(self, *args: Any, **kwargs: Any) -> Any:
        """Test linear constraints one by one, such as ``"x = 0"``, as statsmodels does."""
        return LikelihoodModelResults.t_test(self._unlabelled(), *args, **kwargs)

    def _infer(self, quantity: Quantity, alpha: float) -> Estimate:
        expansion, z = quantity.expand(self._thetas[0]), stats.norm.isf(alpha / 2)
        value = expansion.transform(expansion.center)
        profile = self._maximum.profile
        if profile is None or not self._maximum.holds_alpha:
            return Estimate(value, *delta_interval(expansion, self._cov_theta, z))
        return Estimate(value, *profile_interval(quantity.expand, profile, z))

    def _covariance(self, quantity: Quantity) -> Array:
        jacobian = quantity.expand(self._thetas[0]).jacobian
        return jacobian @ self._cov_theta @ jacobian.T

    def get_influence(self) -> Influence:
        """Return each row's leverage, studentised residual, Cook's distance and DFBETAS.

        They allow for an estimated alpha, unless it is at a bound.
        """
        inputs, bse = self.model.inputs, pd.Series(self.bse, self.model.param_names)
        return influence(self._draws, inputs.rows, self._held, bse, inputs.index)

    def refine(self, *args: Any, **kwargs: Any) -> Posterior:
        """Sample the posterior of the same model. This is ``model.fit_bayes(...)``."""
        return self.model.fit_bayes(*args, **kwargs)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return each parameter's estimate, standard error, z, p-value and interval."""
        columns = [self.params, self.bse, self.tvalues, self.pvalues, self.conf_int(alpha)]
        names = ["coef", "std err", "z", "P>|z|", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
        return pd.DataFrame(np.column_stack(columns), self.model.param_names, names)

    def summary(self, alpha: float = 0.05) -> Summary:
        """Summarise the fit, with intervals of level ``1 - alpha``."""
        notes = self.model._notes()
        notes += [f"Prior of {what}: {prior}." for what, prior in self._priors]
        notes += [message for message, _ in self._doubts()]
        title = f"{type(self.model).__name__} Results"
        return Summary(title, self._facts(), self._sections(alpha), notes)

    def _facts(self) -> list[Fact]:
        """Return the entries at the head of the summary."""
        return [
            *self.model._facts(),
            ("Method", self.method),
            ("Covariance Type", self.cov_type),
            ("Converged", str(self.converged)),
            ("Log-Likelihood", f"{self.llf:.3f}"),
            ("AIC", f"{self.aic:.3f}"),
            ("BIC", f"{self.bic:.3f}"),
        ]

    def _sections(self, alpha: float) -> list[Section]:
        """Return the tables of the summary."""
        table = self.summary_frame(alpha)
        table["z"] = ["" if np.isnan(z) else f"{z:.3f}" for z in table["z"]]
        table["P>|z|"] = ["" if np.isnan(p) else f"{p:.3f}" for p in table["P>|z|"]]
        return self.model._parameter_sections(table)

    def _doubts(self) -> list[tuple[str, type[Warning]]]:
        """Return what a user must know of this fit, for its warnings and its summary."""
        if not self.converged:
            message = (
                f"The optimiser stopped after {self.mle_retvals['iterations']} steps without "
                "reaching a maximum, so these estimates are not reliable. Simplify the model, or "
                "use fit_regularized() or fit_bayes()."
            )
        elif np.isnan(self._cov_theta).any():
            message = (
                "The likelihood is flat in some direction at its maximum, so there are no "
                "standard errors. Simplify the model, or use fit_regularized() or fit_bayes()."
            )
        else:
            return []
        return [(message, ConvergenceWarning)]
