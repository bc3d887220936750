"""What the models with a power link share: the checks before a fit, and the search over alpha."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from plinkglm.arguments import conjoined
from plinkglm.arrays import Array
from plinkglm.distributions.baselines import Gumbel
from plinkglm.estimation.firth import MAX_ROUNDS, reduce_bias
from plinkglm.estimation.maximum import Maximum, find_maximum, warm_start
from plinkglm.estimation.newton import Optimum, maximize, newton_step
from plinkglm.estimation.separation import proves_overlap, separating_columns
from plinkglm.exceptions import IdentificationError, InputError, PerfectSeparationError
from plinkglm.likelihoods.anchor import representable_alphas
from plinkglm.likelihoods.binary import BinaryLikelihood
from plinkglm.likelihoods.outcomes import BinomialOutcomes
from plinkglm.likelihoods.patterns import count_patterns
from plinkglm.links import PowerLink
from plinkglm.models.base import Model, reported
from plinkglm.models.binary.results import FIRTH, BinaryResults
from plinkglm.models.fitting import check_maxiter, read_start, run_fit, steered
from plinkglm.models.results.summary import Fact

#: The share of its log likelihood that a logit may leave unclaimed, if it is only a start.
_LOOSE = 5e-3
#: The range of alpha that a fit searches by default.
ALPHA_BOUNDS = (1e-3, 1e3)


class BinaryModel(Model):
    """A model of binomial counts whose link is a `PowerLink`."""

    link: PowerLink
    _results_class: type[BinaryResults] = BinaryResults

    @property
    @abstractmethod
    def _plain(self) -> BinaryLikelihood:
        """The likelihood of the coefficients alone, with no scale terms or random effects."""

    def _extra_names(self) -> list[str]:
        return ["log_alpha"] if self.link.alpha is None else []

    def _facts(self) -> list[Fact]:
        response, *counts = super()._facts()
        link = self.link.name
        if self.link.alpha is not None and not self.link.is_plain:
            link += f", alpha = {self.link.alpha:.4g}"
        events = ("Events / trials", f"{self.n_events:.10g} / {self.n_units:.10g}")
        return [response, ("Event", str(self.inputs.schema.event)), ("Link", link), *counts, events]

    @cached_property
    def n_events(self) -> float:
        """The number of events, counting frequency weights."""
        rows = self.inputs.rows
        return float(np.sum(rows.response * rows.repeats))

    @abstractmethod
    def _logit_scale(self, thetas: Array) -> Array:
        """Return the coefficients on the logit scale, for each vector."""

    def _null_likelihood(self) -> BinaryLikelihood:
        rows = self.inputs.rows
        rows = replace(
            rows, exog=np.ones((len(rows), 1)), exog_scale=None, exog_re=None, groups=None
        )
        return BinaryLikelihood.build(self.link.family, self.link.alpha or 1.0, rows)

    def _null_loglike(self) -> float:
        rows = self.inputs.rows
        if rows.offset is not None:
            return super()._null_loglike()
        # Under any link, an intercept alone gives every row the overall rate.
        totals = np.array([counts.sum() for counts in rows.weighted_outcomes])
        return float(
            rows.weights @ BinomialOutcomes(rows, *np.log(totals / totals.sum())).loglike()
        )

    def fit(
        self,
        start_params: Any = None,
        *,
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        penalty: str | None = None,
        alpha_bounds: tuple[float, float] = ALPHA_BOUNDS,
        maxiter: int | None = None,
        **options: Any,
    ) -> Any:
        """Find the global maximum of the likelihood.

        Parameters
        ----------
        start_params : array_like, optional
            One more start for the search, which needs none. The coefficients alone will do.
        cov_type : {"nonrobust", "HC0", "HC1", "robust", "cluster", "HAC", "bootstrap"}, optional
            By default the inverse information, or ``"HC0"`` if there are sampling weights.
        cov_kwds : dict, optional
            Such as ``{"groups": "firm"}``. See `Results.get_robustcov_results`.
        penalty : {"firth"}, optional
            Firth's bias reduction, at a fixed alpha. It is finite under separation.
        alpha_bounds : (float, float)
            The range in which alpha is sought. For the Cauchy links the lower end is raised to
            where the coefficients stay below about 1e8.
        maxiter : int, optional
            Below statsmodels' default of 35, the fit stops unconverged if one climb from the
            start needs more Newton steps than this.
        **options
            ``use_t`` and ``disp``, as in statsmodels. Its ``method`` and tolerances are accepted,
            and all lead to the same maximum.

        Returns
        -------
        BinaryResults

        Raises
        ------
        PerfectSeparationError
            If some terms predict the outcome without error.
        IdentificationError
            If columns are redundant, or the design cannot tell alpha from the coefficients.

        Warns
        -----
        BoundaryWarning
            If the likelihood is highest at a bound of alpha.
        """
        recipe: dict[str, Any] = {"penalty": penalty, "alpha_bounds": alpha_bounds}
        recipe |= {"start_params": start_params, "maxiter": maxiter}
        return reported(run_fit(self, recipe, cov_type, cov_kwds, options))

    def _estimate(
        self,
        penalty: str | None = None,
        alpha_bounds: tuple[float, float] = ALPHA_BOUNDS,
        start_params: Any = None,
        maxiter: int | None = None,
    ) -> Any:
        bounds = self._log_alpha_bounds(alpha_bounds)
        self._check_redundancy()
        if penalty is not None:
            return self._fit_firth(penalty, start_params, maxiter)
        logit = self._fit_logit()
        if self.link.alpha is None and (reason := self._why_alpha_is_unidentified()):
            raise IdentificationError(
                f"alpha is not identified: {reason} Fix alpha, as in get_link(name, alpha=1), or "
                "use fit_regularized() or fit_bayes()."
            )
        found = steered(self, lambda: self._maximize(logit, bounds), start_params, maxiter, bounds)
        return self._results_class(self, found)

    def _fit_firth(self, penalty: str, start_params: Any, maxiter: int | None) -> BinaryResults:
        if str(penalty).lower() != "firth":
            raise InputError(
                f"penalty must be 'firth' or None, but it is {penalty!r}. For shrinkage by a "
                "prior, use fit_regularized()."
            )
        if self.inputs.rows.sampling_weights is not None:
            raise InputError(
                "Firth's adjustment does not remove the bias of a fit with sampling_weights. "
                "Leave out the penalty, or pass weights that count identical rows as freq_weights."
            )
        if self.likelihood is not self._plain:
            raise InputError(
                "penalty='firth' is not implemented for scale terms or random effects. "
                "fit_regularized() and fit_bayes() are finite for those."
            )
        if self.link.alpha is None:
            raise InputError(
                f"penalty='firth' needs a fixed alpha, but {self.link!r} estimates it. Use a link "
                f"such as 'logit' or {self.link.with_alpha(2)!r}, or use fit_regularized()."
            )
        start, rounds = read_start(self, start_params), check_maxiter(maxiter, MAX_ROUNDS)
        optimum = reduce_bias(self._plain, self.link.alpha, start, rounds)
        return self._results_class(self, Maximum(optimum), method=FIRTH)

    def _maximize(self, logit: Optimum, bounds: tuple[float, float]) -> Maximum:
        """Search for the maximum, given the plain logit's, which is close for any link."""
        starts = np.array([self.likelihood.start()] * 3)
        starts[:2, : len(logit.theta)] = logit.theta, logit.theta / 2
        # One outlier, which the logit takes in its stride, can be impossible under thin tails.
        values = self.likelihood.loglike(starts)
        if not np.isfinite(values.max()):
            raise InputError(
                f"The likelihood of {self.link!r} overflows on these data. "
                "Use an alpha closer to 1, and check that any offset is on the link's scale."
            )
        return find_maximum(self.likelihood, starts[values.argmax()], bounds)

    def _log_alpha_bounds(self, alpha_bounds: Any) -> tuple[float, float]:
        ends = np.asarray(alpha_bounds, dtype=float)
        if ends.shape != (2,) or not 0 < ends[0] < ends[1] < np.inf:
            raise InputError(
                f"alpha_bounds must be two finite, positive numbers in rising order, but it is "
                f"{alpha_bounds!r}. To fix alpha, give it to the link: get_link(name, alpha=2)."
            )
        if self.link.alpha is not None:
            return math.log(ends[0]), math.log(ends[1])
        limits = representable_alphas(self.link.family, self._plain.regression.rate)
        lower, upper = np.log(np.clip(ends, *limits)).tolist()
        if lower == upper:
            raise InputError(
                f"alpha_bounds is {alpha_bounds!r}, but on these data the {self.link.name} link "
                f"can be computed only for alpha from {limits[0]:.3g} to {limits[1]:.3g}."
            )
        return lower, upper

    def _fit_logit(self) -> Optimum:
        """Fit the plain logit, and refuse data that are separated."""
        logit = self._plain.as_logit()
        whitening, start = logit.regression.whitening, logit.discriminant()
        if self.link.name == "logit":
            start = warm_start(logit, start)
        else:
            # Other links need only a start and the proof, which a loose fit mostly gives.
            start = warm_start(logit, start, _LOOSE)
            loose = maximize(logit, start, tolerance=_LOOSE, max_iterations=25)
            if proves_overlap(loose, logit.whitened_runs(), logit.longest_row):
                return replace(loose, theta=loose.theta + newton_step(loose.score, loose.hessian))
            start = loose.theta
        optimum = maximize(logit, start, max_iterations=25)
        if not proves_overlap(optimum, logit.whitened_runs(), logit.longest_row):
            shares = whitening.matrix * whitening.scale[:, None]
            if np.count_nonzero(whitening.ones) == 1:
                shares[whitening.constant] = 0.0
            columns = separating_columns(logit.whitened_runs(), shares)
            if columns is not None:
                names = [self.param_names[column] for column in columns or [0]]
                remedy = "These fits are finite: {}fit_regularized() and fit_bayes().".format(
                    "fit(penalty='firth') at a fixed alpha, " * (self.likelihood is self._plain)
                )
                if self.inputs.rows.sampling_weights is not None:
                    remedy = "Drop the term, or merge its rare levels."
                raise PerfectSeparationError(
                    f"The data are separated by {conjoined(names)}: some outcomes are predicted "
                    f"without error, so the maximum likelihood estimates are infinite. {remedy}"
                )
        return optimum

    @property
    def identifies_alpha(self) -> bool:
        """Whether the link leaves alpha free, and the design can tell it from the coefficients."""
        return self.link.alpha is None and self._why_alpha_is_unidentified() is None

    def _why_alpha_is_unidentified(self) -> str | None:
        whitening, others = self._plain.regression.whitening, self.regression.size - 1
        if isinstance(self.link.family.baseline, Gumbel) and whitening.constant is not None:
            return (
                f"in the {self.link.name} link it only shifts the linear predictor, as the "
                "intercept does."
            )
        if (patterns := count_patterns(self._plain.distinct_rows, others)) <= others:
            return (
                f"the data have {patterns} distinct covariate pattern{'s' * (patterns > 1)}, "
                "which the other parameters fit exactly at every alpha. Add a covariate with more "
                "values."
            )
        return None
