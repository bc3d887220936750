"""What a fit and a posterior of a mixed model add: the covariance, and each group's effects."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import optimize

from plinkglm.arrays import Array, Rows, evenly_spaced
from plinkglm.estimation.maximum import Maximum, find_maximum
from plinkglm.estimation.newton import ROUGH, maximize
from plinkglm.estimation.predicted_effects import PredictedEffects
from plinkglm.estimation.quantities import Quantity
from plinkglm.exceptions import BoundaryWarning, ConvergenceWarning, InputError
from plinkglm.likelihoods.mixed.likelihood import ROUGH_TOLERANCE
from plinkglm.likelihoods.mixed.regression import random_parts
from plinkglm.likelihoods.protocol import Likelihood
from plinkglm.models.binary.results import BinaryResults
from plinkglm.models.inference.ratios import LikelihoodRatioTest
from plinkglm.models.results.fitted import Fitted
from plinkglm.models.results.posterior import Posterior
from plinkglm.models.results.summary import Fact

if TYPE_CHECKING:
    from plinkglm.models.mixed.model import PowerLinkGLMM

#: A diagonal entry of the covariance's factor is zero below this, on the logit scale.
_SINGULAR = 1e-3
#: A deviation with a larger relative error is too near zero for an interval on the log scale.
_VAGUE = 0.4
_AGAINST_THE_NULL = ("LL-Null", "Pseudo R-squ.", "LLR p-value")


class MixedFit(Fitted):
    """The attributes of statsmodels' ``MixedLMResults``, for either kind of fit."""

    model: PowerLinkGLMM
    params: Any
    bse: Any

    @property
    def _effect_moments(self) -> tuple[Array, Array]:
        """The mean and the standard deviation of each group's effects."""
        draws = np.asarray(self._effects)
        return draws.mean(axis=0, dtype=float), draws.std(axis=0, ddof=1).astype(float)

    @property
    def fe_params(self) -> Any:
        """The coefficients of the fixed effects."""
        return self.params[: len(self.model.inputs.schema.mean.names)]

    @property
    def bse_fe(self) -> Any:
        """The standard errors, or posterior deviations, of `fe_params`."""
        return self.bse[: len(self.fe_params)]

    @property
    def cov_re(self) -> pd.DataFrame:
        """The covariance matrix of a group's effects, or its posterior mean."""
        roots, names = self.model.regression.root(self._thetas), self.model.exog_re_names
        return pd.DataFrame((roots @ roots.mT).mean(axis=0), names, names)

    @property
    def random_effects(self) -> pd.DataFrame:
        """The mean of each group's effects given the data, with a row per group."""
        return self._by_group(self._effect_moments[0])

    @property
    def random_effects_sd(self) -> pd.DataFrame:
        """The deviations around `random_effects`. A fit's take its parameters as known."""
        return self._by_group(self._effect_moments[1])

    def _by_group(self, values: Array) -> pd.DataFrame:
        return pd.DataFrame(values, self.model.group_labels, self.model.exog_re_names, copy=True)


class MixedPosterior(MixedFit, Posterior):
    """The posterior of a `PowerLinkGLMM`. The groups' effects are drawn when first needed."""

    model: PowerLinkGLMM

    @property
    def random_effects_draws(self) -> pd.DataFrame:
        """The draws of the effects, with the index of ``draws`` and columns (group, effect)."""
        model, draws = self.model, np.asarray(self._effects)
        columns = pd.MultiIndex.from_product([model.group_labels, model.exog_re_names])
        return pd.DataFrame(draws.reshape(len(draws), -1), self.draws.index, columns, copy=True)

    @cached_property
    def quadrature_error(self) -> float:
        """The estimated error of the sampler's log likelihood: its mean over a few draws."""
        likelihood, thetas = self.model._sampled, self._thetas[evenly_spaced(len(self._thetas), 5)]
        return float(np.mean([likelihood.error(theta) for theta in thetas]))

    def _doubts(self) -> list[tuple[str, type[Warning]]]:
        return super()._doubts() + _inaccuracy(self.quadrature_error, ROUGH_TOLERANCE)


class MixedResults(MixedFit, BinaryResults):
    """A fitted `PowerLinkGLMM`.

    ``predict`` and ``get_prediction`` take ``level="conditional"``, the default, to use each known
    group's `random_effects`, or ``level="marginal"`` to average over the population of groups.
    ``simulate`` draws new effects for every group, unless it is given ``conditional=True``.
    """

    model: PowerLinkGLMM

    def __init__(self, model: PowerLinkGLMM, maximum: Maximum, **about: Any) -> None:
        theta, regression = maximum.optimum.theta.copy(), model.regression
        factor = regression.covariance.factor(theta[None, regression.span])[0]
        tiny = np.abs(factor) < _SINGULAR
        factor[tiny & np.diag(tiny)] = 0.0
        theta[regression.span] = factor[regression.covariance.entries]
        super().__init__(
            model, replace(maximum, optimum=replace(maximum.optimum, theta=theta)), **about
        )

    @cached_property
    def _predicted(self) -> PredictedEffects:
        return PredictedEffects.at(self.model.regression, self.model._centered, self._thetas[0])

    @property
    def _effects(self) -> Array:
        return self._predicted.moments[0][None]

    @property
    def _effect_moments(self) -> tuple[Array, Array]:
        means, covariances = self._predicted.moments
        return means, np.sqrt(np.maximum(np.einsum("gqq->gq", covariances), 0.0))

    @property
    def random_effects_cov(self) -> dict[Any, pd.DataFrame]:
        """The covariance of each group's effects given the data, by group."""
        names = self.model.exog_re_names
        pairs = zip(self.model.group_labels, self._predicted.moments[1], strict=True)
        return {group: pd.DataFrame(matrix, names, names, copy=True) for group, matrix in pairs}

    def _predictand(self, rows: Rows, which: str, **options: Any) -> Quantity:
        if options.get("level") == "marginal":
            return self.model._predictand(rows, which, None, **options)
        super()._predictand(rows.take(slice(0)), which, **options)  # This checks the arguments.
        return self._predicted.quantity(rows, which == "linear")

    @cached_property
    def quadrature_error(self) -> float:
        """An estimate of the error in ``llf``. That of Laplace's approximation is measured."""
        return self.model.likelihood.error(self._thetas[0])

    @property
    def _zeros(self) -> list[int]:
        """The coordinates of the covariance that are zero."""
        span = self.model.regression.span
        return (span.start + np.flatnonzero(self._thetas[0, span] == 0)).tolist()

    @property
    def is_singular(self) -> bool:
        """Whether a variance is zero, or some combination of the effects has no variance."""
        return bool(self._zeros)

    @property
    def _capped(self) -> list[int]:
        """The deviations that the edge of a prior holds, where the log posterior still rises."""
        span, score = self.model.regression.span, self._maximum.optimum.score
        pushed = np.abs(score[span] * self._thetas[0, span]) > 1e-2
        return (span.start + np.flatnonzero(pushed)).tolist() if self._priors else []

    @property
    def _held(self) -> list[int]:
        return super()._held + self._zeros + self._capped

    @property
    def _without_error(self) -> list[int]:
        regression = self.model.regression
        # A zero deviation and a perfect or undefined correlation are on an edge.
        random = np.asarray(self.params)[regression.span]
        is_correlation = np.arange(len(random)) >= regression.covariance.dimension
        on_edge = (random == 0) | (is_correlation & (np.abs(random) > 1 - 1e-12))
        edges = (regression.span.start + np.flatnonzero(on_edge)).tolist()
        return super()._held + self._capped + edges

    @property
    def pvalues(self) -> Any:
        """Wald p-values. A deviation has none: see `test_zero_variance`."""
        values, regression = np.array(super().pvalues), self.model.regression
        values[regression.span][: regression.covariance.dimension] = np.nan
        return self._label(values)

    @np.errstate(all="ignore")
    def _intervals(self, alpha: float) -> Array:
        intervals, regression = super()._intervals(alpha), self.model.regression
        span, q = regression.span, regression.covariance.dimension
        estimate, z = np.asarray(self.params)[span, None], self._critical(alpha)
        margin = np.outer(np.asarray(self.bse)[span], [-z, z])
        sd, correlation = estimate[:q], estimate[q:]
        intervals[span][:q] = sd * np.exp(margin[:q] / sd)
        intervals[span][q:] = np.tanh(np.arctanh(correlation) + margin[q:] / (1 - correlation**2))
        for effect in filter(regression.covariance.is_proportional, range(q)):
            index = span.start + effect
            vague = np.sqrt(self._cov_theta[index, index]) >= _VAGUE * abs(self._thetas[0, index])
            if vague and not self._priors:
                unit = regression.jacobian(self._thetas)[0, index, index]
                key = index, z * self._inflation(index) ** 0.5
                if key not in self._deviation_intervals:
                    self._deviation_intervals[key] = self._profile_deviation(*key)
                given_alpha = np.abs(unit) * self._deviation_intervals[key]
                intervals[index] = self._allow_for_alpha(index, given_alpha, z)
        return intervals

    def _allow_for_alpha(self, index: int, ends: Array, z: float) -> Array:
        """Widen a deviation's interval by the share of its log's variance that alpha causes."""
        a, sd = self.model.regression.profiled, np.asarray(self.params)[index]
        if a is None or not self._cov_theta[a, a] > 0 or np.isnan(self._cov[index, index]):
            return ends
        variance = self._cov[index, a] ** 2 / self._cov[a, a] / sd**2
        with np.errstate(divide="ignore", over="ignore"):
            return sd * np.exp([-1, 1] * np.sqrt(np.log(ends / sd) ** 2 + z**2 * variance))

    @cached_property
    def _deviation_intervals(self) -> dict[tuple[int, float], Array]:
        """What `_profile_deviation` has returned, by its arguments."""
        return {}

    def _profile_deviation(self, index: int, z: float) -> Array:
        """Return the likelihood-ratio interval of a diagonal entry's size, at the fitted alpha."""
        theta, profiled = self._thetas[0], self.model.regression.profiled
        alpha = {} if profiled is None else {profiled: (theta[profiled],) * 2}
        sign, size = np.copysign(1.0, theta[index]), abs(theta[index])

        def excess(value: float) -> float:
            bounds = alpha | {index: (sign * value,) * 2}
            best = maximize(self.model.likelihood, theta, bounds, tolerance=ROUGH).value
            return float(np.sqrt(np.clip(2 * (self.llf - best), 0.0, 1e12)) - z)

        lower = optimize.brentq(excess, 0.0, size, xtol=1e-4) if excess(0.0) > 0 else 0.0
        for outside in (2 * size + 0.5) * 4.0 ** np.arange(4):
            if excess(outside) > 0:
                return np.array([lower, optimize.brentq(excess, size, outside, xtol=1e-4)])
        return np.array([lower, np.inf])

    def test_zero_variance(self, effect: str | None = None) -> LikelihoodRatioTest:
        """Test by likelihood ratio that the random effects, or one of them, can be dropped.

        A zero variance is on the edge of its range. So with ``df`` parameters dropped, the p-value
        comes from an equal mixture of chi-squared distributions on ``df - 1`` and ``df`` degrees
        (Stram and Lee 1994). That is exact for one effect, and conservative for several at once.

        Parameters
        ----------
        effect : str, optional
            A column of `random_effects`. By default all are dropped.
        """
        model, names, profile = self.model, self.model.exog_re_names, self._maximum.profile
        if self._priors:
            raise InputError(f"This test needs a maximum from fit(), not a {self.method.lower()}.")
        if effect is not None and effect not in names:
            raise InputError(f"effect must be one of {names}, but it is {effect!r}.")
        null: Likelihood = model._plain
        if effect is not None and len(names) > 1:
            design = np.delete(random_parts(model.inputs.rows)[0], names.index(effect), axis=1)
            null = model._likelihood_of(replace(model.inputs.rows, exog_re=design))
        best = find_maximum(null, null.start(), profile.bounds if profile else (0.0, 0.0)).optimum
        df = model.regression.size - null.regression.size
        effects = self._design_effects(np.eye(model.regression.size)[model.regression.span])
        test = LikelihoodRatioTest.between(self.llf, best.value, np.full(df, effects.mean()))
        return test._at_zero_variance()

    def _facts(self) -> list[Fact]:
        label = "Laplace's error" if self.model.integration == "laplace" else "Quadrature error"
        # The null has no random effects, so it would credit the groups' spread to the covariates.
        facts = [fact for fact in super()._facts() if fact[0] not in _AGAINST_THE_NULL]
        return [*facts, (label, f"{self.quadrature_error:.2g}")]

    def _doubts(self) -> list[tuple[str, type[Warning]]]:
        doubts, tolerance = super()._doubts(), self.model._tolerance(self.model.regression)
        if self.is_singular:
            message = (
                "The fit is singular: a variance is zero, or the effects are perfectly correlated. "
                "The likelihood and predictions are right, but the data do not support all the "
                "random terms. Drop one, or use fit_bayes()."
            )
            doubts.append((message, BoundaryWarning))
        if self.model.integration == "quadrature":
            doubts += _inaccuracy(self.quadrature_error, tolerance)
        return doubts


def _inaccuracy(error: float, tolerance: float) -> list[tuple[str, type[Warning]]]:
    message = (
        f"The quadrature reached its limit with an error of about {error:.2g} in the log "
        f"likelihood, above the {tolerance:g} that it aims for. Keep alpha further from zero, or "
        "use fewer random terms."
    )
    return [(message, ConvergenceWarning)] if error > 2 * tolerance else []
