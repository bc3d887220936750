"""Regression for the mean and the dispersion of a continuous response."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import linalg, special
from statsmodels.genmod import families as sm_families

from plinkglm.arguments import check_choice, conjoined
from plinkglm.arrays import Array, Rows
from plinkglm.bayes.priors import Priors
from plinkglm.bayes.terms import LogPrior
from plinkglm.design import NewRows, caller_namespace, read_arrays, read_formula
from plinkglm.design.schema import Schema
from plinkglm.estimation.double_search import Climb, search, search_restricted
from plinkglm.estimation.maximum import Maximum
from plinkglm.estimation.newton import Optimum
from plinkglm.estimation.quantities import Quantity
from plinkglm.exceptions import BoundaryWarning, IdentificationError, InputError, warn
from plinkglm.likelihoods.double import families, links
from plinkglm.likelihoods.double.likelihood import DoubleLikelihood
from plinkglm.likelihoods.double.regression import DoubleRegression
from plinkglm.likelihoods.double.restricted import restricted_information
from plinkglm.likelihoods.double.submodels import lone_rows
from plinkglm.likelihoods.protocol import Expansion, Regression
from plinkglm.models.base import Model, reported
from plinkglm.models.double.prediction import DoublePosterior
from plinkglm.models.double.results import DoubleResults
from plinkglm.models.fitting import run_fit, steered
from plinkglm.models.keywords import advises
from plinkglm.models.results.summary import Fact, Section

#: Each family's class in statsmodels, and its default link.
_FAMILIES = {
    "gaussian": (sm_families.Gaussian, "identity"),
    "gamma": (sm_families.Gamma, "log"),
    "inverse_gaussian": (sm_families.InverseGaussian, "log"),
}
_MEAN_LINKS = {
    "log": sm_families.links.Log,
    "identity": sm_families.links.Identity,
    "inverse": sm_families.links.InversePower,
    "inverse_squared": sm_families.links.InverseSquared,
    "sqrt": sm_families.links.Sqrt,
}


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
        options = _read_options(family, link, dispersion_link)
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
        options = _read_options(family, link, dispersion_link)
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
        self._check_lone_rows(likelihood, reml)
        found = (search_restricted if reml else search)(likelihood)
        if found.edge:
            raise IdentificationError(self._explain(found, reml))
        return found.optimum

    def _check_lone_rows(self, likelihood: DoubleLikelihood, reml: bool) -> None:
        """Refuse rows whose dispersion is theirs alone, since the mean can pass through them."""
        of_mean, of_dispersion = lone_rows(likelihood)
        if of_mean.all():
            raise IdentificationError(
                "The mean has as many coefficients as there are distinct rows, so it fits "
                "them exactly and the likelihood is unbounded. Drop terms from the mean."
            )
        if (lone := np.flatnonzero(of_dispersion & (of_mean | (not reml)))).size:
            raise IdentificationError(
                f"The likelihood is unbounded: {self._rows(lone)} a dispersion parameter that no "
                "different row shares, and it falls to zero where the mean fits exactly. Merge a "
                "level of one row with another, drop the row, or simplify dispersion_formula."
            )

    def _rows(self, positions: Array) -> str:
        labels = conjoined(self.inputs.index[positions].tolist())
        return f"rows {labels} have" if len(positions) > 1 else f"row {labels} has"

    def _explain(self, found: Climb, reml: bool) -> str:
        if found.edge == "mean":
            link = self.mean_link.describe("mu")
            return (
                f"The likelihood has no maximum with valid means under the link {link}: it rises "
                f"until {self._rows(found.rows)} a mean at the edge of that link's range. Use "
                "another link for the mean, or transform the covariates that are extreme there."
            )
        remedy = "Use a simpler dispersion_formula"
        if self.dispersion_link.side:
            remedy += ", or dispersion_link='log'"
        verdict = "restricted likelihood has no maximum" if reml else "likelihood is unbounded"
        return (
            f"The {verdict}: it rises until {self._rows(found.rows)} an exact fit and a "
            f"dispersion of zero, and no start led to a regular maximum. {remedy}."
        )

    def _prior(self, priors: Priors | str | None) -> LogPrior:
        # Priors hold a precision, but no other scale of a dispersion that is bound for zero.
        link = self.dispersion_link
        held = isinstance(link, links.Monomial) and link.power < 0
        if not held and not self.regression.mean.whitening.redundant.size:
            self._check_lone_rows(self.likelihood, reml=False)
        return super()._prior(priors)

    def _new_rows(
        self, exog: Any, options: dict[str, Any], schema: Schema | None = None
    ) -> tuple[NewRows, dict[str, Any]]:
        options = dict(options)
        if options.pop("mean_only", False) and exog is not None:
            schema, options["exog_scale"] = replace(self.inputs.schema, scale=None), None
        return super()._new_rows(exog, options, schema)

    def _predictand(
        self,
        rows: Rows,
        which: str,
        effects: Array | None,
        regression: Regression | None = None,
        q: float | None = None,
    ) -> Quantity:
        own = self.regression
        if (which == "quantile") != (q is not None) or not (q is None or _is_probability(q)):
            raise InputError(
                "A quantile needs which='quantile' and one number q between 0 and 1, but which is "
                f"{which!r} and q is {q!r}. For several at once, use predict_quantiles()."
            )
        if which == "linear":
            return super()._predictand(rows, which, effects, regression)
        score = 0.0 if q is None else float(special.ndtri(q))
        quantities = {
            "mean": Quantity(
                lambda thetas: own.means(thetas, rows), lambda theta: own.expand_mean(theta, rows)
            ),
            "dispersion": Quantity(
                lambda thetas: own.outcomes(thetas, rows).dispersion,
                lambda theta: own.expand_dispersion(theta, rows),
            ),
            "variance": Quantity(
                lambda thetas: own.outcomes(thetas, rows).variance,
                lambda theta: own.expand_variance(theta, rows),
            ),
            "quantile": Quantity(
                lambda thetas: own.outcomes(thetas, rows).quantile(score),
                lambda theta: own.expand_quantile(theta, rows, score),
            ),
        }
        check_choice(which, "which", [*quantities, "linear"])
        return _checked(quantities[which])


def _is_probability(q: Any) -> bool:
    return isinstance(q, float | np.floating) and 0 < float(q) < 1


def _checked(quantity: Quantity) -> Quantity:
    """Add a warning for rows at which a linear predictor leaves the range of its link."""

    def check(values: Array) -> Array:
        if np.isnan(values).any():
            warn(
                "Some rows lie so far from the training data that their mean or dispersion is "
                "outside the range of its link, so they are predicted as NaN. Log links have no "
                "such limit.",
                BoundaryWarning,
            )
        return values

    def expand(theta: Array) -> Expansion:
        expansion = quantity.expand(theta)
        check(expansion.center)
        return expansion

    return Quantity(lambda thetas: check(quantity.values(thetas)), expand)


def _read_options(family: Any, link: Any, dispersion_link: Any) -> dict[str, Any]:
    """Translate the user's family and links into plain data."""
    for name, own in families.FAMILIES.items():
        theirs, default = _FAMILIES[name]
        if isinstance(family, theirs) or links.normalized(family) == name:
            link = getattr(family, "link", default) if link is None else link
            if not isinstance(link, sm_families.links.Link):
                if links.normalized(link) not in _MEAN_LINKS:
                    raise InputError(
                        f"link={link!r} is not known. Pass an instance of a statsmodels link, or "
                        f"one of {conjoined(list(_MEAN_LINKS))}."
                    )
                link = _MEAN_LINKS[links.normalized(link)]()
            return {
                "family": own,
                "mean_link": links.from_statsmodels(link, own.positive),
                "dispersion_link": links.get_dispersion_link(dispersion_link),
            }
    shown = type(family).__name__ if isinstance(family, sm_families.Family) else repr(family)
    raise InputError(
        f"family must be one of {conjoined(list(_FAMILIES))}, or an instance of one of those "
        f"statsmodels families, such as Gamma(), but it is {shown}. For a lognormal, model "
        "np.log(y) as 'gaussian'; for a binary response, use PowerLinkGLM with scale_formula."
    )
