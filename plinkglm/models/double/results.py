"""The result of fitting a double GLM: its tests, and each submodel's diagnostics."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special, stats

from plinkglm.arguments import check_choice, one_or_several
from plinkglm.arrays import Array, Rows
from plinkglm.estimation.inference import delta_variance
from plinkglm.estimation.maximum import Maximum
from plinkglm.exceptions import ConvergenceWarning, InputError, warn
from plinkglm.likelihoods.double.regression import dispersion_design
from plinkglm.likelihoods.double.submodels import CaseMeasures, case_measures
from plinkglm.models.double.prediction import DoubleFitted
from plinkglm.models.inference.nesting import dropped_columns
from plinkglm.models.inference.ratios import LikelihoodRatioTest
from plinkglm.models.results.estimate import Results
from plinkglm.models.results.summary import Fact

if TYPE_CHECKING:
    from plinkglm.models.double.model import DoubleGLM

_CASE_COLUMNS = ("leverage", "resid_pearson", "resid_deviance", "resid_studentized", "displacement")


class DoubleResults(DoubleFitted, Results):
    """A fitted `DoubleGLM`. See `Results` for what all fits offer.

    Attributes
    ----------
    llf : float
        The log likelihood at the estimates, also after REML, so that it compares across models.
    llf_restricted : float or None
        What REML maximised: ``llf - log|X'WX| / 2 + p log(2 pi) / 2``.
    """

    model: DoubleGLM

    def __init__(
        self, model: DoubleGLM, maximum: Maximum, llf_restricted: float | None = None, **about: Any
    ) -> None:
        self.llf_restricted = llf_restricted
        super().__init__(model, maximum, **about)

    @property
    def reml(self) -> bool:
        """Whether the dispersion was estimated by restricted maximum likelihood."""
        return self.llf_restricted is not None

    @property
    def mean_params(self) -> Any:
        """The coefficients of the mean."""
        return self.params[self.model.regression.blocks[0].span]

    @property
    def dispersion_params(self) -> Any:
        """The coefficients of the dispersion, on the scale of its link."""
        return self.params[self.model.regression.blocks[1].span]

    @cached_property
    def _cases(self) -> dict[str, CaseMeasures]:
        mean, dispersion = case_measures(self.model.likelihood, self._thetas[0])
        return {"mean": mean, "dispersion": dispersion}

    @cached_property
    def deviance(self) -> float:
        """The mean submodel's deviance: the sum of the unit deviances over their dispersions."""
        return float(self.model.likelihood.weights @ self._cases["mean"].resid_deviance ** 2)

    @cached_property
    def dispersion_deviance(self) -> float:
        """The dispersion submodel's deviance. It is infinite if the mean fits a row exactly."""
        return float(self.model.likelihood.weights @ self._cases["dispersion"].resid_deviance ** 2)

    def submodel_influence(self, submodel: str = "mean") -> pd.DataFrame:
        """Return each row's leverage, residuals and influence in one submodel.

        Parameters
        ----------
        submodel : {"mean", "dispersion"}

        Returns
        -------
        DataFrame
            ``leverage`` (``h``), ``resid_pearson`` (``r``), ``resid_deviance``,
            ``resid_studentized`` (the deviance residual over ``sqrt(1 - h)``) and
            ``displacement``, ``h r**2 / (1 - h)**2``. The last approximates twice the fall in the
            log likelihood if that submodel's coefficients were estimated without the row.
        """
        check_choice(submodel, "submodel", ("mean", "dispersion"))
        columns = {name: getattr(self._cases[submodel], name) for name in _CASE_COLUMNS}
        return pd.DataFrame(columns, self.model.inputs.index)

    def lr_test(self, terms: str | Sequence[str]) -> LikelihoodRatioTest:
        """Test by likelihood ratio that some terms are zero, refitting both submodels without them.

        After REML, terms of the dispersion alone are tested on the restricted likelihood. That
        cannot compare two means, so any other test uses maximum likelihood.

        Parameters
        ----------
        terms : str or list of str
            Names of parameters or of whole terms, such as ``"C(g)"`` or ``"disp_C(g)"``.
        """
        known = {name: [place] for place, name in enumerate(self.model.param_names)} | self._terms
        kept = np.ones(len(self.params), dtype=bool)
        for name in one_or_several(terms):
            if name not in known:
                raise InputError(f"{name!r} is no term of the model. It has {', '.join(known)}.")
            kept[known[name]] = False
        first, second = self.model.regression.split(kept)
        if kept.all() or not (first.any() and second.any()):
            raise InputError(
                f"terms is {terms!r}, but it must name something and leave a column in each "
                "submodel. wald_test() can test any set of parameters."
            )
        rows = self.model.inputs.rows
        nested = replace(
            rows, exog=rows.exog[:, first], exog_scale=dispersion_design(rows)[:, second]
        )
        return self._against(nested)

    def test_constant_dispersion(self) -> LikelihoodRatioTest:
        """Test by likelihood ratio that all rows have one dispersion; restricted, after REML."""
        whitening = self.model.regression.dispersion.whitening
        if len(whitening) == 1 or whitening.constant is None:
            raise InputError(
                "This test needs a dispersion submodel with an intercept and a covariate, but its "
                f"columns are {', '.join(self.model._extra_names())}. Change dispersion_formula."
            )
        return self._against(replace(self.model.inputs.rows, exog_scale=None))

    def _against(self, nested: Rows) -> LikelihoodRatioTest:
        """Compare the model with the one on a part of its columns."""
        model = self.model
        reml = self.reml and nested.exog.shape == model.exog.shape
        smaller = model._maximize(model._likelihood_of(nested), reml)
        if not smaller.converged:
            warn("The smaller model did not converge, so the test overstates.", ConvergenceWarning)
        larger = self.llf_restricted if reml and self.llf_restricted else self._highest_llf
        return self._ratio(larger, smaller.value, dropped_columns(model, nested))

    def _comparable(self, restricted: Any) -> tuple[float, float]:
        values = self.llf_restricted, getattr(restricted, "llf_restricted", None)
        if values[0] is None or values[1] is None:
            return super()._comparable(restricted)
        if not np.array_equal(self.model.exog, restricted.model.exog):
            raise InputError(
                "Restricted likelihoods compare only fits with the same mean. Use reml=False."
            )
        return values[0], values[1]

    @cached_property
    def _highest_llf(self) -> float:
        return self.model.fit().llf if self.reml or self._priors else self.llf

    def test_terms(self) -> pd.DataFrame:
        """Return the Wald and the likelihood-ratio test of each term of both submodels.

        Returns
        -------
        DataFrame
            ``df``, ``wald``, ``wald_pvalue``, ``lr`` and ``lr_pvalue``. Intercepts are left out.
        """
        params, identity, table = np.asarray(self.params), np.eye(len(self.params)), {}
        for name, places in self._terms.items():
            if name.removeprefix("disp_") not in ("Intercept", "const"):
                wald, ratio = self._wald(identity[places], params[places])[0], self.lr_test(name)
                table[name] = ratio.df, wald, stats.chi2.sf(wald, ratio.df), *ratio[:2]
        columns = ["df", "wald", "wald_pvalue", "lr", "lr_pvalue"]
        return pd.DataFrame.from_dict(table, orient="index", columns=columns)

    @np.errstate(all="ignore")
    def _response_interval(self, rows: Rows, alpha: float) -> Array:
        # The mean's error is added to the variance, and the dispersion's sets the degrees of
        # freedom of a t score. After REML with a constant variance that is the interval of OLS.
        regression, theta = self.model.regression, self._thetas[0]
        of_mean, of_dispersion = (
            expand(theta, rows) for expand in (regression.expand_mean, regression.expand_dispersion)
        )
        eta_variance, log_dispersion_variance = (
            delta_variance(part.jacobian, self._cov_theta) for part in (of_mean, of_dispersion)
        )
        outcomes = regression.outcomes(self._thetas, rows)
        inflation = 1 + eta_variance * of_mean.slope**2 / outcomes.variance[0]
        score = special.stdtrit(np.maximum(2 / log_dispersion_variance, 1.0), alpha / 2)
        scores, precision = np.array([score, -score]), outcomes.precision[0] / inflation
        return regression.family.quantile(scores, outcomes.mean[0], precision)

    def _facts(self) -> list[Fact]:
        facts = super()._facts()
        if self.llf_restricted is not None:
            facts.append(("Restricted Log-Lik.", f"{self.llf_restricted:.3f}"))
        deviances = {"Mean": self.deviance, "Dispersion": self.dispersion_deviance}
        return facts + [(f"{name} deviance", f"{value:.3f}") for name, value in deviances.items()]
