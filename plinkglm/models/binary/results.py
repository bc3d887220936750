"""Maximum likelihood results of a model with a power link."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import stats

from plinkglm.arguments import check_level
from plinkglm.arrays import Array
from plinkglm.diagnostics.tangent import mean_slopes
from plinkglm.estimation.profile import Profile
from plinkglm.estimation.restarts import escape
from plinkglm.estimation.sandwich import Sandwich
from plinkglm.exceptions import BoundaryWarning, InputError, PerfectSeparationError
from plinkglm.likelihoods.outcomes import log_binomial_coefficient
from plinkglm.links import PowerLink
from plinkglm.models.inference.ratios import LikelihoodRatioTest
from plinkglm.models.results.estimate import Results
from plinkglm.models.results.shape import AlphaProfile, shape_measures, shape_table
from plinkglm.models.results.summary import Fact, Section, interval_headings

if TYPE_CHECKING:
    from plinkglm.models.binary.base import BinaryModel

FIRTH = "Firth's bias reduction"
_LIMITS = {"log": "log", "logc": "complementary log"}


class BinaryResults(Results):
    """A fitted power-link model. See `Results` for what all fits offer."""

    model: BinaryModel

    @property
    def alpha(self) -> float:
        """The power of the link, estimated or fixed."""
        index = self.model.regression.profiled
        return (
            self.model.link.fixed_alpha if index is None else float(np.exp(self._thetas[0, index]))
        )

    @property
    def alpha_at_bound(self) -> bool:
        """Whether the likelihood is highest at an end of the range of alpha.

        The fit is then that of a limiting link. Its likelihood, predictions and marginal effects
        are as good as any, but its raw coefficients depend on where the bound lies. A Cauchy
        link can be a step there, and ``get_margeff`` then refuses it.
        """
        return bool(self._maximum.bound_side)

    @property
    def link(self) -> PowerLink:
        """The link at the fitted alpha."""
        return self.model.link.with_alpha(self.alpha)

    @property
    def logit_scale_params(self) -> Any:
        """The coefficients of the logit with the same probability and slope at the event rate.

        Unlike ``params``, they can be compared across links and across values of alpha.
        """
        values = self.model._logit_scale(self._thetas)[0]
        if not self.model.inputs.schema.pandas:
            return values
        return pd.Series(values, self.model.param_names[: len(values)])

    @property
    def _profile(self) -> Profile:
        if self._maximum.profile is None:
            raise InputError(
                f"This fit did not estimate alpha: its link is {self.model.link!r}. "
                "Fit a power link without a value for alpha, such as link='power_logit'."
            )
        return self._maximum.profile

    def profile_alpha(self) -> AlphaProfile:
        """Return the profile likelihood of alpha, with ``conf_int()`` and ``plot()``."""
        return AlphaProfile(self._profile, self._inflation(self._profile.index))

    def test_alpha(self, value: float = 1.0) -> LikelihoodRatioTest:
        """Test ``alpha = value`` by likelihood ratio. At 1 that is a test of the plain link."""
        profile, node = self._profile, float(np.log(self.model.link.with_alpha(value).fixed_alpha))
        if not profile.bounds[0] - 1e-9 <= node <= profile.bounds[1] + 1e-9:
            raise InputError(
                f"value is {value:g}, outside the range of alpha that the fit searched, "
                "{:.3g} to {:.3g}. Refit with wider alpha_bounds.".format(*np.exp(profile.bounds))
            )
        null = profile.at(float(np.clip(node, *profile.bounds)))
        null = escape(profile.landscape, null, profile.holding(node))
        direction = np.eye(len(self.params))[[profile.index]]
        return self._ratio(self._maximum.optimum.value - profile.spike, null.value, direction)

    def shape_diagnostics(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return alpha and the link's octile skewness and kurtosis, with profile intervals.

        Returns
        -------
        DataFrame
            Rows ``alpha``, ``skewness`` and ``kurtosis``; columns ``estimate``, ``lower`` and
            ``upper``. An open end of alpha's interval is 0 or ``inf``; the other rows then reach
            as far as its bound.
        """
        check_level(alpha)
        ends = span = np.full(2, self.alpha)
        if self._maximum.profile is not None:
            profile = self.profile_alpha()
            ends = profile.conf_int(alpha)
            span = np.clip(ends, *profile.bounds)
        # Kurtosis is not monotone in alpha, so its extremes can lie inside the interval.
        measures = shape_measures(
            self.link.family, np.append(self.alpha, np.geomspace(span[0], span[1], 201))
        )
        table = shape_table(measures.iloc[0], measures.min(), measures.max())
        table.loc["alpha", ["lower", "upper"]] = ends
        return table

    @property
    def _trials(self) -> tuple[Array, Array, Array]:
        """The fitted probability of each row, and its weighted numbers of non-events and events."""
        events, nonevents = self.model.inputs.rows.weighted_outcomes
        return np.asarray(self.fittedvalues), nonevents, events

    def pred_table(self, threshold: float = 0.5) -> Array:
        """Count the trials by outcome (rows: 0, 1) and by prediction (columns: 0, 1).

        An event is predicted where the fitted probability exceeds ``threshold``.
        """
        if not 0 <= threshold <= 1:
            raise InputError(f"threshold must be a probability, but it is {threshold!r}.")
        probability, *counts = self._trials
        return np.array([np.bincount(probability > threshold, count, 2) for count in counts])

    def get_distribution(self, exog: Any = None, **options: Any) -> Any:
        """Return the frozen Bernoulli law of one trial in each row. Arguments are `predict`'s."""
        return stats.bernoulli(np.asarray(self.predict(exog, **options)))

    @property
    def resid_dev(self) -> Any:
        """`resid_deviance`, under the name that statsmodels' ``Logit`` gives it."""
        return self.resid_deviance

    @property
    def resid_generalized(self) -> Any:
        """The slope of each row's log likelihood in its predictor: for a logit, ``y - p``."""
        rows, family = self.model.inputs.rows, self.link.family
        at = np.asarray(self.predict(which="linear")), self.alpha
        slopes, log_density = np.zeros(len(rows)), family.logpdf(*at)
        sides = (rows.response, family.logcdf(*at)), (rows.response - rows.sizes, family.logsf(*at))
        for count, log_probability in sides:
            seen = count != 0
            slopes[seen] += count[seen] * np.exp(log_density[seen] - log_probability[seen])
        return self._per_row(slopes)

    @cached_property
    def _log_binomial_coefficient(self) -> float:
        rows = self.model.inputs.rows
        if rows.trials is None:
            return 0.0
        return float(rows.weights @ log_binomial_coefficient(rows.trials, rows.response))

    @property
    def _kernels(self) -> tuple[float, float]:
        """``llf`` and ``llnull`` without the binomial coefficient, as single trials have them."""
        constant = self._log_binomial_coefficient
        return self.llf - constant, self.llnull - constant

    @property
    def prsquared(self) -> float:
        """McFadden's pseudo-R-squared. See `pseudo_rsquared` for others."""
        fitted, null = self._kernels
        return 1 - fitted / null

    def _rsquared_kinds(self) -> dict[str, Any]:
        kinds, (fitted, null) = super()._rsquared_kinds(), self._kernels

        def tjur() -> float:
            probability, nonevents, events = self._trials
            return float(probability @ (events / events.sum() - nonevents / nonevents.sum()))

        def efron() -> float:
            probability, nonevents, events = self._trials
            error = nonevents @ probability**2 + events @ (1 - probability) ** 2
            return float(1 - error * (1 / events.sum() + 1 / nonevents.sum()))

        return kinds | {
            "mcfadden": lambda: self.prsquared,
            "mcfadden-adjusted": lambda: 1 - (fitted - self._complexity) / null,
            "nagelkerke": lambda: kinds["cox-snell"]() / -np.expm1(2 * null / self.model.n_units),
            "tjur": tjur,
            "efron": efron,
        }

    def _expected_sandwich(self) -> Sandwich | None:
        # After down-sampling, alpha rests on the few non-events of high probability that were
        # kept. Most samples hold too few of them, and their scores understate the variance.
        rows = self.model.inputs.rows
        if rows.sampling_weights is None or rows.trials is not None:
            return None
        by_outcome = [rows.sampling_weights[rows.response == outcome] for outcome in (0, 1)]
        if any(np.ptp(weights) > 1e-9 * weights[0] for weights in by_outcome):
            return None
        # Non-events carry the share p of a row's information, and events the rest.
        p, slopes = np.asarray(self.fittedvalues), mean_slopes(self._draws, rows)
        own = by_outcome[0][0] * p + by_outcome[1][0] * (1 - p)
        weighted = slopes.T * rows.weights
        return Sandwich((weighted * own) @ slopes, weighted @ slopes)

    def _check_robust(self) -> None:
        if self.method != FIRTH:
            return
        try:
            self.model._fit_logit()
        except PerfectSeparationError:
            raise InputError(
                f"cov_type={self.cov_type!r} would be far too small on these data: they are "
                "separated, so the rows that decide some estimate have almost no residual. Use "
                "the default errors of the Firth fit."
            ) from None

    def _intervals(self, alpha: float) -> Array:
        intervals = super()._intervals(alpha)
        if self._maximum.holds_alpha:
            with np.errstate(divide="ignore"):
                intervals[self._profile.index] = np.log(self.profile_alpha().conf_int(alpha))
        return intervals

    def _facts(self) -> list[Fact]:
        facts, profile = super()._facts(), self._maximum.profile
        facts += [("LL-Null", f"{self.llnull:.3f}"), ("Pseudo R-squ.", f"{self.prsquared:.4f}")]
        if not np.isnan(pvalue := self.llr_pvalue):
            facts.append(("LLR p-value", f"{pvalue:.3g}"))
        if profile is not None and profile.bounds[0] < 0 < profile.bounds[1]:
            facts.append(("LR test of alpha = 1", f"p = {self.test_alpha().pvalue:.3g}"))
        return facts

    def _sections(self, alpha: float) -> list[Section]:
        sections = super()._sections(alpha)
        if self._maximum.profile is None:
            return sections
        if self.alpha_at_bound:
            values = np.asarray(self.logit_scale_params)
            sections[0].frame.insert(
                0, "logit scale", pd.Series(values, self.model.param_names[: len(values)])
            )
        shape = self.shape_diagnostics(alpha)
        shape.columns = ["estimate", *interval_headings(alpha)]
        return [*sections, Section("Link shape (profile intervals)", shape)]

    def _doubts(self) -> list[tuple[str, type[Warning]]]:
        profile = self._maximum.profile
        if profile is None or not profile.spike:
            return super()._doubts() + self._bound_doubts()
        message = (
            f"The maximum, at alpha = {self.alpha:.4g}, is a narrow spike: the link acts as a step "
            "that cuts off a few rows, as it can by chance. Alpha's interval and test discount "
            f"it, but llf may be {profile.spike:.1f} too high, and the estimates poor. "
            "Use fit_bayes(), or a link with lighter tails."
        )
        return [*super()._doubts(), (message, BoundaryWarning), *self._bound_doubts()]

    def _bound_doubts(self) -> list[tuple[str, type[Warning]]]:
        if not self.alpha_at_bound:
            flat = f"These data say nothing of alpha, so the fit holds it at {self.alpha:.4g}."
            return [(flat, BoundaryWarning)] * self._maximum.is_flat
        upper = self._maximum.bound_side > 0
        side = "upper" if upper else "lower"
        if self._priors:
            message = f"alpha is at the {side} edge of its prior, {self.alpha:.4g}."
        else:
            message = f"alpha has no interior maximum and is at its {side} bound, {self.alpha:.4g}."
            limit = self.model.link.limit(upper)
            if limit and abs(np.log10(self.alpha)) > 1.99 and (self.alpha > 1) == upper:
                message += f" The fit is that of the {_LIMITS.get(limit, limit)} link, its limit."
        errors = " and their errors" if self._replicates is None else ""
        message += f" The coefficients{errors} are conditional on this alpha"
        if upper or self.model.link.family.baseline.log_concave:
            message += "; logit_scale_params, predictions and marginal effects are easier to read."
        else:
            message += (
                ". The curve can be a step between a few rows, which has no marginal effects. "
                "Use fit_bayes(), or a link with lighter tails."
            )
        return [(message, BoundaryWarning)]
