"""Binary regression with a power link and random effects for one grouping factor."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from plinkglm.arguments import check_choice, conjoined
from plinkglm.arrays import Array, Rows
from plinkglm.bayes.priors import Priors
from plinkglm.bayes.terms import LogPrior
from plinkglm.bayes.variance_priors import LogDiagonal
from plinkglm.design import caller_namespace, read_arrays, read_formula
from plinkglm.estimation.maximum import Maximum
from plinkglm.estimation.newton import Optimum
from plinkglm.estimation.quantities import Quantity, differenced
from plinkglm.exceptions import InputError
from plinkglm.likelihoods.binary import BinaryLikelihood
from plinkglm.likelihoods.mixed.covariance import Covariance
from plinkglm.likelihoods.mixed.laplace import LaplaceLikelihood
from plinkglm.likelihoods.mixed.likelihood import ROUGH_TOLERANCE, MixedLikelihood
from plinkglm.likelihoods.mixed.quadrature import MAX_DIMENSION
from plinkglm.likelihoods.mixed.regression import MixedRegression, random_parts
from plinkglm.likelihoods.protocol import Regression
from plinkglm.links import get_link
from plinkglm.models.binary.base import BinaryModel
from plinkglm.models.keywords import advises
from plinkglm.models.mixed.checks import check_covariance_is_identified, check_variance_is_finite
from plinkglm.models.mixed.results import MixedPosterior, MixedResults
from plinkglm.models.results.summary import Fact, Section

_INTEGRATIONS = {"quadrature": MixedLikelihood, "laplace": LaplaceLikelihood}


class PowerLinkGLMM(BinaryModel):
    """A `PowerLinkGLM` with random effects, for longitudinal and clustered binary data.

    Row ``j`` of group ``i`` has ``P(event) = F(x[i, j] @ beta + z[i, j] @ b[i]; alpha)``, where
    the ``b[i]`` are independent and normal with mean zero. The likelihood integrates them out.

    Parameters
    ----------
    endog, exog, link, event, offset, missing
        As in `PowerLinkGLM`.
    groups : array_like
        Each row's group.
    exog_re : array_like, optional
        The design ``z``, with up to four columns. By default it is an intercept.
    correlated : bool
        Whether the correlations of the effects are estimated, or zero.
    freq_weights : array_like, optional
        How many times each row occurred within its group.
    integration : {"quadrature", "laplace"}
        Quadrature refines itself until the log likelihood is within 0.001, or 0.01 with three or
        more effects. Laplace's approximation is lme4's default, and can be off by several units.

    Examples
    --------
    >>> import plinkglm as plg
    >>> toenail = plg.datasets.load_toenail()
    >>> formula = "severe ~ treatment * time + (1 | patient)"
    >>> fit = plg.PowerLinkGLMM.from_formula(formula, toenail, link="logit").fit()
    >>> print(f"{fit.llf:.2f} {fit.params['sd(patient)']:.2f}")
    -625.40 4.01

    References
    ----------
    de la Cruz Huayanay, A. (2023). *Modelos alternativos para classificação em dados
    desbalanceados*, chapter 4. PhD thesis, USP and UFSCar.
    """

    likelihood: MixedLikelihood
    regression: MixedRegression
    integration: str
    _results_class, _posterior_class = MixedResults, MixedPosterior
    _prediction_options = ("level", "conditional")

    @advises
    def __init__(
        self,
        endog: Any,
        exog: Any,
        groups: Any,
        exog_re: Any = None,
        link: Any = "power_logit",
        *,
        correlated: bool = True,
        event: Any = None,
        offset: Any = None,
        freq_weights: Any = None,
        integration: str = "quadrature",
        missing: str = "drop",
    ) -> None:
        link = get_link(link)
        if groups is None:
            raise InputError("groups is None, but a mixed model needs each row's group.")
        per_row = {"groups": groups, "offset": offset, "freq_weights": freq_weights}
        inputs = read_arrays(
            endog, exog, binary=True, event=event, exog_re=exog_re, missing=missing, **per_row
        )
        inputs = replace(inputs, schema=replace(inputs.schema, correlated=correlated))
        self._setup(inputs, link=link, integration=integration)

    @classmethod
    @advises
    def from_formula(
        cls,
        formula: str,
        data: Any,
        link: Any = "power_logit",
        *,
        groups: Any = None,
        re_formula: str | None = None,
        event: Any = None,
        offset: Any = None,
        freq_weights: Any = None,
        integration: str = "quadrature",
        subset: Any = None,
        missing: str = "drop",
        eval_env: Any = 0,
    ) -> Self:
        """Build the model from a formula such as ``"y ~ x + (1 + x | g)"``.

        The other arguments are those of the class and of `PowerLinkGLM.from_formula`.

        Parameters
        ----------
        formula : str
            With lme4's terms for one grouping factor: ``(1 | g)``, ``(1 + x | g)``,
            ``(0 + x | g)``, or ``(1 + x || g)`` for independent effects.
        groups, re_formula : optional
            The groups and the random terms, as statsmodels' ``MixedLM`` takes them, for a formula
            without bars.
        """
        link = get_link(link)
        per_row = {"groups": groups, "offset": offset, "freq_weights": freq_weights}
        inputs = read_formula(
            formula,
            data,
            binary=True,
            random=True,
            re_formula=re_formula,
            namespace=caller_namespace(eval_env, 2),
            event=event,
            subset=subset,
            missing=missing,
            **per_row,
        )
        return cls._from_inputs(inputs, link=link, integration=integration)

    @cached_property
    def _plain(self) -> BinaryLikelihood:
        return BinaryLikelihood.build(self.link.family, self.link.alpha, self.inputs.rows)

    def _build_likelihood(self) -> MixedLikelihood:
        check_choice(self.integration, "integration", _INTEGRATIONS)
        if len(names := self.exog_re_names) > MAX_DIMENSION:
            raise InputError(
                f"Each group has {len(names)} random effects, {conjoined(names)}, but quadrature "
                f"is limited to {MAX_DIMENSION} dimensions. Keep the terms that vary most by group."
            )
        return self._likelihood_of(self.inputs.rows)

    def _likelihood_of(self, rows: Rows) -> MixedLikelihood:
        """Return the likelihood of the training rows, with any design of random effects."""
        schema, trials = self.inputs.schema, rows.weighted_trials
        covariance = Covariance.for_design(random_parts(rows)[0], trials, schema.correlated)
        regression = MixedRegression(self._plain.regression, covariance, len(schema.group_levels))
        return self._likelihood_in(regression, rows)

    def _likelihood_in(self, regression: MixedRegression, rows: Rows) -> MixedLikelihood:
        return _INTEGRATIONS[self.integration](regression, rows, self._tolerance(regression))

    @staticmethod
    def _tolerance(regression: MixedRegression) -> float:
        """Return the error in the log likelihood that the quadrature aims for."""
        return 1e-3 if regression.covariance.dimension < 3 else 1e-2

    def _logit_scale(self, thetas: Array) -> Array:
        return self.regression.fixed.logit_scale(thetas)

    @cached_property
    def _literal(self) -> MixedLikelihood:
        return self.likelihood.unanchored()

    @property
    def _sampled(self) -> MixedLikelihood:
        return MixedLikelihood(self.regression, self.inputs.rows, ROUGH_TOLERANCE)

    @property
    def _centered(self) -> MixedLikelihood:
        """The likelihood whose effects are those of `MixedRegression.centered`."""
        if not self.regression.covariance.is_whitened:
            return self.likelihood
        return self._likelihood_in(*self.regression.centered(self.inputs.rows))

    def _penalty(self, priors: Priors | str | None) -> LogPrior:
        prior = self._prior(priors)
        # First, because a later term's bounds replace an earlier one's.
        return replace(prior, terms=[LogDiagonal(self.regression), *prior.terms])

    @property
    def exog_re_names(self) -> list[str]:
        """The names of a group's random effects."""
        return self.inputs.schema.specs["exog_re"].names

    @property
    def group_labels(self) -> pd.Index:
        """The groups, in the order of ``random_effects`` and of `loglikeobs`."""
        return pd.Index(self.inputs.schema.group_levels, name=self.inputs.schema.group_name)

    @property
    def n_groups(self) -> int:
        """The number of groups."""
        return self.regression.n_groups

    def _extra_names(self) -> list[str]:
        group, names = self.inputs.schema.group_name, self.exog_re_names
        covariance = self.regression.covariance
        deviations = [
            f"sd({group})" if effect == covariance.intercept else f"sd({group}:{name})"
            for effect, name in enumerate(names)
        ]
        pairs = zip(*covariance.entries, strict=True)
        correlations = [f"cor({group}:{names[j]},{names[i]})" for i, j in pairs if i != j]
        return super()._extra_names() + deviations + correlations

    def _facts(self) -> list[Fact]:
        return [*super()._facts(), ("No. Groups", str(self.n_groups))]

    def _parameter_sections(self, table: pd.DataFrame) -> list[Section]:
        span = self.regression.span
        random = table.iloc[span].drop(columns=["z", "P>|z|", "t", "P>|t|"], errors="ignore")
        random = random.rename(columns={"coef": "estimate"})
        return [Section("", table.drop(table.index[span])), Section("Random effects", random)]

    def _check_redundancy(self) -> None:
        super()._check_redundancy()
        check_covariance_is_identified(self.likelihood, self.param_names)

    def _maximize(self, logit: Optimum, bounds: tuple[float, float]) -> Maximum:
        maximum = super()._maximize(logit, bounds)
        check_variance_is_finite(self.likelihood, maximum.optimum, self.param_names)
        return maximum

    def _predictand(
        self,
        rows: Rows,
        which: str,
        effects: Array | None,
        regression: Regression | None = None,
        level: str | None = None,
    ) -> Quantity:
        """Condition on the ``effects``, if there are any and ``level`` is not marginal."""
        if level is not None:
            check_choice(level, "level", ("conditional", "marginal"))
        if effects is None and level == "conditional":
            raise InputError(
                "Parameters alone give marginal predictions. For level='conditional', predict "
                "from a fit, which has each group's effects."
            )
        if effects is None or level == "marginal":
            return super()._predictand(rows, which, None, regression)
        if which != "linear":
            return super()._predictand(rows, which, effects)
        added = self.regression.random_linear(rows, effects)
        return differenced(lambda thetas: self.regression.linear(thetas, rows) + added)

    def _simulate(
        self,
        thetas: Array,
        rows: Rows,
        effects: Array | None,
        rng: np.random.Generator,
        regression: Regression | None = None,
        conditional: bool = False,
    ) -> Array:
        """Draw new effects for every group or, if ``conditional``, only for unknown ones."""
        if conditional and effects is None:
            raise InputError("conditional=True needs each group's effects: simulate from a fit.")
        mixed = regression if isinstance(regression, MixedRegression) else self.regression
        return mixed.simulate(thetas, rows, effects if conditional else None, rng)
