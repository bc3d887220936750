"""Regression for the mean and the dispersion of a continuous response."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import linalg

from plinkglm.arrays import Array, Rows
from plinkglm.bayes.priors import Priors
from plinkglm.bayes.terms import LogPrior
from plinkglm.design import NewRows, caller_namespace, read_arrays, read_formula
from plinkglm.design.schema import Schema
from plinkglm.estimation.double_search import search, search_restricted
from plinkglm.estimation.maximum import Maximum
from plinkglm.estimation.newton import Optimum
from plinkglm.estimation.quantities import Quantity
from plinkglm.exceptions import InputError
from plinkglm.likelihoods.double import families, links
from plinkglm.likelihoods.double.likelihood import DoubleLikelihood
from plinkglm.likelihoods.double.regression import DoubleRegression
from plinkglm.likelihoods.double.restricted import restricted_information
from plinkglm.likelihoods.protocol import Regression
from plinkglm.models.base import Model, reported
from plinkglm.models.double.checks import check_is_regular, check_lone_rows
from plinkglm.models.double.options import read_options
from plinkglm.models.double.prediction import DoublePosterior
from plinkglm.models.double.quantities import check_quantile, of_response
from plinkglm.models.double.results import DoubleResults
from plinkglm.models.fitting import run_fit, steered
from plinkglm.models.keywords import advises
from plinkglm.models.results.summary import Fact, Section


class DoubleGLM(Model):
    """A generalised linear model with a second linear predictor, for the dispersion.

    The response has mean ``mu`` and variance ``phi * V(mu) / var_weights``, where
    ``g(mu) = offset + x @ beta`` and ``h(phi) = z @ gamma``. ``V`` is 1 for the Gaussian family,
    ``mu**2`` for the gamma and ``mu**3`` for the inverse Gaussian. ``phi`` is what statsmodels
    calls the scale. The entries of ``gamma`` are named ``disp_<column>``.

    Parameters
    ----------
    endog : array_like
        The response; positive, unless the family is Gaussian.
    exog : array_like
        The design of the mean, ``(n, p)``. As in statsmodels, no constant is added.
    exog_scale : array_like, optional
        The design of the dispersion, ``(n, q)``, with its own constant. By default, that alone.
    family : str or statsmodels family
        ``"gaussian"`` (identity link), ``"gamma"`` or ``"inverse_gaussian"`` (both log link), or
        an instance such as ``sm.families.Gamma(sm.families.links.Identity())``.
    link : str or statsmodels link, optional
        Replaces the family's link for the mean: ``"log"``, ``"identity"``, ``"inverse"``,
        ``"inverse_squared"``, ``"sqrt"``, or any link object.
    dispersion_link : str or statsmodels link
        A link on ``phi``, or one of ``"log"``, ``"identity"``, ``"precision"`` (``1/phi``),
        ``"log_precision"``, ``"sigma"`` (``sqrt(phi)``), ``"log_sigma"`` and ``"inverse_sigma"``.
    offset : array_like, optional
        Added to the mean's linear predictor.
    var_weights : array_like, optional
        Prior weights, such as the number of values of which each response is the average.
    freq_weights : array_like, optional
        How many times each row occurred.
    sampling_weights : array_like, optional
        Inverse probabilities of selection, on any scale. Standard errors are then a sandwich.
    missing : {"drop", "raise"}
        What to do about rows with a missing value.

    Examples
    --------
    >>> import plinkglm as plg
    >>> model = plg.DoubleGLM.from_formula(
    ...     "perf ~ syct + mmin + mmax + cach",
    ...     plg.datasets.load_cpus(),
    ...     dispersion_formula="~ mmax + chmax",
    ...     family="inverse_gaussian",
    ...     dispersion_link="inverse_sigma",
    ... )
    >>> print(f"{model.fit().llf:.3f}")
    -949.385

    References
    ----------
    Smyth, G. K. (1989). Generalized linear models with varying dispersion. *Journal of the Royal
    Statistical Society B* 51, 47-60.
    """

    likelihood: DoubleLikelihood
    regression: DoubleRegression
    family: families.Family
    mean_link: links.Link
    dispersion_link: links.Link
    _results_class: type[DoubleResults] = DoubleResults
    _prediction_options = ("q",)
    _posterior_class = DoublePosterior

    @advises
    def __init__(
        self,
        endog: Any,
        exog: Any,
        exog_scale: Any = None,
        family: Any = "gaussian",
        dispersion_link: Any = "log",
        *,
        link: Any = None,
        offset: Any = None,
        var_weights: Any = None,
        freq_weights: Any = None,
        sampling_weights: Any = None,
        missing: str = "drop",
    ) -> None:
        options = read_options(family, link, dispersion_link)
        per_row = {"offset": offset, "var_weights": var_weights, "freq_weights": freq_weights}
        per_row["sampling_weights"] = sampling_weights
        inputs = read_arrays(
            endog, exog, binary=False, exog_scale=exog_scale, missing=missing, **per_row
        )
        self._setup(inputs, **options)

    @classmethod
    @advises
    def from_formula(
        cls,
        formula: str,
        data: Any,
        dispersion_formula: str = "~ 1",
        family: Any = "gaussian",
        dispersion_link: Any = "log",
        *,
        link: Any = None,
        offset: Any = None,
        var_weights: Any = None,
        freq_weights: Any = None,
        sampling_weights: Any = None,
        subset: Any = None,
        missing: str = "drop",
        eval_env: Any = 0,
    ) -> Self:
        """Build the model from a formula for the mean and one, like ``"~ z"``, for the dispersion.

        Per-row arguments take a column name or an array. The class describes the others.

        Parameters
        ----------
        formula, dispersion_formula : str
        data : DataFrame
        subset : array_like, optional
            A mask, or the labels of the rows to use.
        eval_env : int or mapping
            Where the formulas' own functions are found: so many callers up, or in a mapping.
        """
        options = read_options(family, link, dispersion_link)
        per_row = {"offset": offset, "var_weights": var_weights, "freq_weights": freq_weights}
        per_row["sampling_weights"] = sampling_weights
        inputs = read_formula(
            formula,
            data,
            binary=False,
            scale_formula=dispersion_formula,
            scale_constant=True,
            subset=subset,
            missing=missing,
            namespace=caller_namespace(eval_env, 2),
            **per_row,
        )
        return cls._from_inputs(inputs, **options)

    def _build_likelihood(self) -> DoubleLikelihood:
        y = self.inputs.rows.response
        if self.family.positive and (bad := np.flatnonzero(y <= 0)).size:
            raise InputError(
                f"The {self.family.name} family needs a positive response, but "
                f"{self.inputs.schema.endog_name} is {y[bad[0]]:g} in row "
                f"{self.inputs.index[bad[0]]} ({bad.size} of {y.size} rows are not positive). "
                "Model the positive rows with subset=, or use family='gaussian'."
            )
        return self._likelihood_of(self.inputs.rows)

    def _likelihood_of(self, rows: Rows) -> DoubleLikelihood:
        """Return the likelihood of these links on rows that may have other designs."""
        options = self.family, self.mean_link, self.dispersion_link
        return DoubleLikelihood(DoubleRegression.for_rows(*options, rows), rows)

    def _likelihood_in(self, regression: DoubleRegression, rows: Rows) -> DoubleLikelihood:
        return DoubleLikelihood(regression, rows)

    def _null_likelihood(self) -> DoubleLikelihood:
        rows = self.inputs.rows
        return self._likelihood_of(replace(rows, exog=np.ones((len(rows), 1)), exog_scale=None))

    def _extra_names(self) -> list[str]:
        spec = self.inputs.schema.scale
        return [f"disp_{name}" for name in (spec.names if spec else ["const"])]

    def __repr__(self) -> str:
        about = repr(self.formula) if self.formula else f"{self.nobs} rows"
        sides = f"{self.mean_link.describe('mu')}, {self.dispersion_link.describe('phi')}"
        return f"{type(self).__name__}({about}, {self.family.name}, {sides})"

    def _facts(self) -> list[Fact]:
        response, *counts = super()._facts()
        mean = ("Mean link", self.mean_link.describe("mu"))
        dispersion = ("Dispersion link", self.dispersion_link.describe("phi"))
        return [response, ("Family", self.family.name), mean, dispersion, *counts]

    def _parameter_sections(self, table: pd.DataFrame) -> list[Section]:
        first, second = (table.iloc[block.span] for block in self.regression.blocks)
        return [
            Section(f"Mean: {self.mean_link.describe('mu')}", first),
            Section(f"Dispersion: {self.dispersion_link.describe('phi')}", second),
        ]

    def _notes(self) -> list[str]:
        variance = "phi" + (f" * mu^{self.family.power}" if self.family.positive else "")
        weights = " / var_weights" if "var_weights" in self.inputs.schema.arguments else ""
        return [f"phi is the dispersion: Var({self.endog_names}) = {variance}{weights}."]

    def fit(
        self,
        reml: bool = False,
        *,
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        start_params: Any = None,
        maxiter: int | None = None,
        **options: Any,
    ) -> DoubleResults:
        """Maximise the likelihood. No starting values are needed.

        Where the mean could pass through a few rows while their dispersion falls to zero, the
        likelihood has no upper bound, and the estimate is its highest regular maximum.

        Parameters
        ----------
        reml : bool
            Estimate the dispersion by restricted maximum likelihood (Smyth and Verbyla 1999),
            which allows for the mean's degrees of freedom. Standard errors then come from the
            expected information.
        cov_type, cov_kwds, start_params, maxiter, **options
            As in `PowerLinkGLM.fit`.

        Returns
        -------
        DoubleResults

        Raises
        ------
        IdentificationError
            If columns are redundant, or there is no maximum with valid means and dispersions.
        """
        recipe = {"reml": reml, "start_params": start_params, "maxiter": maxiter}
        return reported(run_fit(self, recipe, cov_type, cov_kwds, options))

    def _estimate(
        self, reml: bool = False, start_params: Any = None, maxiter: int | None = None
    ) -> DoubleResults:
        self._check_redundancy()
        likelihood = self.likelihood
        if not reml:
            found = steered(
                self, lambda: Maximum(self._maximize(likelihood, False)), start_params, maxiter
            )
            return self._results_class(self, found)
        if self.inputs.rows.sampling_weights is not None:
            raise InputError("REML is not defined with sampling_weights. Use reml=False.")
        if start_params is not None or maxiter is not None:
            raise InputError("reml=True takes neither start_params nor maxiter. Leave them out.")
        optimum = self._maximize(likelihood, reml)
        theta, steps = optimum.theta, optimum.iterations
        value, score = (part[0] for part in likelihood.gradient(theta[None]))
        hessian = -linalg.block_diag(*restricted_information(likelihood, theta))
        maximum = Maximum(Optimum(theta, value, score, hessian, optimum.converged, steps))
        return self._results_class(self, maximum, optimum.value, method="REML")

    def _maximize(self, likelihood: DoubleLikelihood, reml: bool) -> Optimum:
        """Maximise this model's likelihood, or a nested one's, or say why that cannot be done."""
        check_lone_rows(likelihood, self.inputs.index, reml)
        found = (search_restricted if reml else search)(likelihood)
        check_is_regular(found, likelihood.regression, self.inputs.index, reml)
        return found.optimum

    def _prior(self, priors: Priors | str | None) -> LogPrior:
        # Priors hold a precision, but no other scale of a dispersion that is bound for zero.
        link = self.dispersion_link
        held = isinstance(link, links.Monomial) and link.power < 0
        if not held and not self.regression.mean.whitening.redundant.size:
            check_lone_rows(self.likelihood, self.inputs.index, reml=False)
        return super()._prior(priors)

    def _new_rows(
        self, exog: Any, options: dict[str, Any], schema: Schema | None = None
    ) -> tuple[NewRows, dict[str, Any]]:
        options = dict(options)
        which = options.pop("needed_for", None)
        if exog is not None and which in ("mean", "linear", "dispersion"):
            schema, options["var_weights"] = self.inputs.schema, None
            arguments = {k: v for k, v in schema.arguments.items() if k != "var_weights"}
            schema = replace(schema, arguments=arguments)
            if which != "dispersion":
                schema, options["exog_scale"] = replace(schema, scale=None), None
        return super()._new_rows(exog, options, schema)

    def _predictand(
        self,
        rows: Rows,
        which: str,
        effects: Array | None,
        regression: Regression | None = None,
        q: float | None = None,
    ) -> Quantity:
        check_quantile(which, q)
        if which == "linear":
            return super()._predictand(rows, which, effects, regression)
        return of_response(self.regression, rows, which, q)
