"""What the three models share: the likelihood in users' parameters, and the ways to fit it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
from statsmodels.base.model import LikelihoodModel

from plinkglm.arguments import check_choice, conjoined
from plinkglm.arrays import Array, Rows
from plinkglm.bayes.priors import Priors, build_prior
from plinkglm.bayes.regularized import mode_with_profile
from plinkglm.bayes.sampler import sample_posterior
from plinkglm.bayes.terms import LogPrior
from plinkglm.design import Inputs, NewRows
from plinkglm.design.schema import Schema
from plinkglm.estimation.maximum import find_maximum
from plinkglm.estimation.quantities import Quantity, differenced, mean_of
from plinkglm.exceptions import IdentificationError, InputError, warn
from plinkglm.likelihoods.protocol import Likelihood, Regression
from plinkglm.models.keywords import advises, refuse_unknown
from plinkglm.models.results.checks import repeatable
from plinkglm.models.results.estimate import Results
from plinkglm.models.results.fitted import by_row, replicates
from plinkglm.models.results.posterior import Posterior
from plinkglm.models.results.summary import Fact, Section
from plinkglm.models.saving import Pickled
from plinkglm.models.saving.models import register
from plinkglm.parallel import Seed
from plinkglm.threads import blas_threads_for

AnyFit = TypeVar("AnyFit", Results, Posterior)

#: The options of ``predict`` and ``simulate`` that describe the rows, not what to compute.
_ROW_OPTIONS = {"offset", "exog_scale", "exog_re", "groups", "var_weights", "trials", "transform"}


class Model(Pickled, LikelihoodModel, ABC):
    """A statsmodels likelihood model on checked inputs.

    A subclass reads its arguments into `Inputs`, calls `_setup`, and provides the likelihood.
    """

    _results_class: type[Results] = Results
    _posterior_class: type[Posterior] = Posterior
    #: The model's own options of ``predict`` and ``simulate``.
    _prediction_options: tuple[str, ...] = ()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        register(cls)

    def _setup(self, inputs: Inputs, **options: Any) -> None:
        """Adopt the inputs. ``options``, such as the link, become attributes."""
        if (survey := inputs.rows.sampling_weights) is not None:
            # Only their ratios mean anything, so nothing may depend on their scale.
            survey = survey / np.average(survey, weights=inputs.rows.freq_weights)
            inputs = replace(inputs, rows=replace(inputs.rows, sampling_weights=survey))
        rows = inputs.rows
        self._adopt(inputs, rows, options)
        with blas_threads_for(*rows.exog.shape):
            self.likelihood = self._build_likelihood()
        self._name_parameters(self.likelihood.regression)
        self.nobs, self.n_units = len(rows), float(rows.repeats @ rows.sizes)
        self.df_resid = float(rows.repeats.sum()) - len(self.param_names)

    def _adopt(self, inputs: Inputs, rows: Rows, options: dict[str, Any]) -> None:
        self.inputs, self._options = inputs, options
        self.__dict__.update(options)
        LikelihoodModel.__init__(self, rows.endog, rows.exog, hasconst=False)
        self.formula, self.offset = inputs.schema.formula, rows.offset

    def _name_parameters(self, regression: Regression) -> None:
        self.regression, schema = regression, self.inputs.schema
        self.param_names = [*schema.mean.names, *self._extra_names()]
        self.data.ynames, self.data.xnames = schema.endog_name, self.param_names
        self.k_extra = len(self.param_names) - len(schema.mean.names)
        whitening = self.regression.blocks[0].whitening
        self.k_constant = int(whitening is not None and whitening.constant is not None)
        self.df_model = len(schema.mean.names) - self.k_constant

    @cached_property
    def likelihood(self) -> Likelihood:
        """The likelihood of the training rows. A loaded model prepares it when first asked."""
        return self._likelihood_in(self.regression, self.inputs.rows)

    @cached_property
    def _param_index(self) -> pd.Index:
        """`param_names` as labels, which take pandas far longer to build than to copy."""
        return pd.Index(self.param_names)

    @classmethod
    def _from_inputs(cls, inputs: Inputs, **options: Any) -> Self:
        model = cls.__new__(cls)
        model._setup(inputs, **options)
        return model

    def _with(self, inputs: Inputs | None = None, **options: Any) -> Self:
        """Return the same model on other inputs, or with other options."""
        return self._from_inputs(inputs or self.inputs, **self._options | options)

    def __repr__(self) -> str:
        about = repr(self.formula) if self.formula else f"{self.nobs} rows"
        options = "".join(f", {name}={value!r}" for name, value in self._options.items())
        return f"{type(self).__name__}({about}{options})"

    @abstractmethod
    def _build_likelihood(self) -> Likelihood:
        """Return the likelihood of the training rows."""

    @abstractmethod
    def _likelihood_in(self, regression: Any, rows: Rows) -> Likelihood:
        """Return the likelihood of some rows in given working coordinates."""

    @abstractmethod
    def _null_likelihood(self) -> Likelihood:
        """Return the likelihood with an intercept and any offset, and nothing else."""

    def _null_loglike(self) -> float:
        null = self._null_likelihood()
        return float(find_maximum(null, null.start(), (0.0, 0.0)).optimum.value)

    @abstractmethod
    def _estimate(self, *args: Any, **recipe: Any) -> Any:
        """Return what ``fit`` does, but without its warnings and with the plain covariance."""

    @abstractmethod
    def _extra_names(self) -> list[str]:
        """Name the parameters that follow the coefficients."""

    def _facts(self) -> list[Fact]:
        """Return what the head of a summary says of the model and its data."""
        facts = [("Dep. Variable", self.endog_names), ("No. Observations", str(self.nobs))]
        if "sampling_weights" in self.inputs.schema.arguments:
            name = self.inputs.schema.arguments.get("sampling_weights")
            facts.append(("Sampling weights", name or "given"))
        if self.inputs.n_dropped:
            facts.append(("Dropped (missing)", str(self.inputs.n_dropped)))
        if self.inputs.n_empty:
            facts.append(("Dropped (weight 0)", str(self.inputs.n_empty)))
        return facts

    def _notes(self) -> list[str]:
        """Return what the foot of a summary says of the model."""
        return []

    def _parameter_sections(self, table: pd.DataFrame) -> list[Section]:
        """Lay out a table with a row per parameter for a summary."""
        return [Section("", table)]

    def _check_redundancy(self) -> None:
        """Refuse a design in which some column follows from the others."""
        for block in self.regression.blocks:
            if block.whitening is not None and (columns := block.whitening.redundant_columns()):
                names = [self.param_names[block.span][column] for column in columns]
                raise IdentificationError(
                    f"The design is redundant: {conjoined(names)} "
                    + ("are linearly dependent" if len(names) > 1 else "never varies")
                    + ", so the coefficients have no unique estimate. Drop a column, or use "
                    "fit_regularized() or fit_bayes(), whose priors settle them."
                )

    @cached_property
    def _literal(self) -> Likelihood:
        """The likelihood in coordinates that can represent any parameters that a user gives."""
        return self.likelihood

    @property
    def _sampled(self) -> Likelihood:
        """The likelihood that the sampler evaluates."""
        return self.likelihood

    def _theta(self, params: Any) -> Array:
        if isinstance(params, pd.Series) and set(params.index) == set(self.param_names):
            params = params[self.param_names]
        params = np.asarray(params, dtype=float)
        if params.shape != (len(self.param_names),):
            raise InputError(
                f"params must hold {len(self.param_names)} values, for "
                f"{conjoined(self.param_names)}, but its shape is {params.shape}."
            )
        return self._literal.regression.from_params(params[None])[0]

    def _by_params(self, theta: Array) -> Array:
        """Return the matrix that turns a gradient in ``theta`` into one in the parameters."""
        return np.linalg.inv(self._literal.regression.jacobian(theta[None])[0])

    def loglike(self, params: Any) -> float:
        """Return the log likelihood, with every constant."""
        return float(self._literal.loglike(self._theta(params)[None])[0])

    def loglikeobs(self, params: Any) -> Array:
        """Return the weighted log likelihood of each row or, in a mixed model, of each group."""
        return self._literal.loglikeobs(self._theta(params))

    def score(self, params: Any) -> Array:
        """Return the gradient of `loglike`."""
        theta = self._theta(params)
        return self._literal.gradient(theta[None])[1][0] @ self._by_params(theta)

    def score_obs(self, params: Any) -> Array:
        """Return the gradient of each entry of `loglikeobs`."""
        theta = self._theta(params)
        return self._literal.score_obs(theta) @ self._by_params(theta)

    def hessian(self, params: Any) -> Array:
        """Return the second derivatives of `loglike`."""
        theta = self._theta(params)
        _, score, hessian = self._literal.derivatives(theta)
        inverse = self._by_params(theta)
        bend = self._literal.regression.curvature(theta, score @ inverse)
        return inverse.T @ (hessian - bend) @ inverse

    def information(self, params: Any) -> Array:
        """Return the observed information, which is minus `hessian`."""
        return -self.hessian(params)

    def _new_rows(
        self, exog: Any, options: dict[str, Any], schema: Schema | None = None
    ) -> tuple[NewRows, dict[str, Any]]:
        """Read the rows to predict, and return the options that are not about them."""
        per_row = {name: value for name, value in options.items() if name in _ROW_OPTIONS}
        rest = {name: value for name, value in options.items() if name not in _ROW_OPTIONS}
        refuse_unknown(rest, [*self._prediction_options, *sorted(_ROW_OPTIONS)], "This prediction")
        inputs = self.inputs
        if exog is not None:
            need_groups = rest.get("level") != "marginal"
            return (schema or inputs.schema).new_rows(
                exog, need_groups=need_groups, **per_row
            ), rest
        if given := [name for name in per_row if name != "transform" and per_row[name] is not None]:
            raise InputError(f"{given[0]} describes new rows, so pass those rows as well.")
        index = inputs.index if inputs.schema.pandas else None
        return NewRows(inputs.rows, np.ones(len(inputs.rows), dtype=bool), index), rest

    def _predictand(
        self, rows: Rows, which: str, effects: Array | None, regression: Regression | None = None
    ) -> Quantity:
        """Return what ``predict(which=...)`` asks for, as a function of the coordinates."""
        regression = regression or self.regression
        if which == "linear":
            return differenced(lambda thetas: regression.linear(thetas, rows))
        check_choice(which, "which", ("mean", "linear"))
        return mean_of(regression, rows, effects)

    def _simulate(
        self,
        thetas: Array,
        rows: Rows,
        effects: Array | None,
        rng: np.random.Generator,
        regression: Regression | None = None,
    ) -> Array:
        """Draw one response per vector and row."""
        return (regression or self.regression).outcomes(thetas, rows, effects).simulate(rng)

    def predict(self, params: Any, exog: Any = None, *, which: str = "mean", **options: Any) -> Any:
        """Predict at given parameters. The other arguments are those of a result's ``predict``."""
        new, options = self._new_rows(exog, options)
        quantity = self._predictand(new.rows, which, None, self._literal.regression, **options)
        return by_row(quantity.values(self._theta(params)[None])[0], new)

    def simulate(
        self,
        params: Any,
        exog: Any = None,
        *,
        size: int | None = None,
        rng: Seed = None,
        **options: Any,
    ) -> Any:
        """Draw responses at given parameters, like a result's ``simulate``."""
        new, options = self._new_rows(exog, options)
        thetas, rng = (
            np.tile(self._theta(params), (replicates(size), 1)),
            np.random.default_rng(rng),
        )
        draws = self._simulate(thetas, new.rows, None, rng, self._literal.regression, **options)
        return by_row(draws[0] if size is None else draws.T, new)

    def _prior(self, priors: Priors | str | None) -> LogPrior:
        if self.inputs.rows.sampling_weights is not None:
            raise InputError(
                "A prior cannot be combined with sampling_weights: the weighted likelihood does "
                "not say how much the sample knows, so the posterior's spread would be wrong. Use "
                "fit(), or pass weights that count identical rows as freq_weights."
            )
        return build_prior(priors, self.regression, self.param_names, self.inputs.rows.exog_re)

    def _penalty(self, priors: Priors | str | None) -> LogPrior:
        """Return the prior as a density in the coordinates in which a mode is sought."""
        return self._prior(priors)

    @advises
    @repeatable
    def fit_regularized(self, priors: Priors | str | None = None) -> Any:
        """Return the posterior mode in the working coordinates, as a fit with standard errors.

        It is finite under separation and with redundant columns, and about as quick as ``fit``.

        Parameters
        ----------
        priors : Priors or "huayanay2023", optional
            As in `fit_bayes`.
        """
        prior = self._penalty(priors)
        with blas_threads_for(*self.inputs.rows.exog.shape):
            maximum = mode_with_profile(self.likelihood, prior)
            llf = self.likelihood.loglike(maximum.optimum.theta[None])[0]
        about = {"method": "Posterior mode", "llf": llf, "priors": tuple(prior.description)}
        return reported(self._results_class(self, maximum, **about))

    @advises
    @repeatable
    def fit_bayes(
        self,
        priors: Priors | str | None = None,
        ess: int = 2000,
        rng: Seed = None,
        progress: bool | None = None,
        max_draws: int | None = None,
    ) -> Posterior:
        """Sample the posterior with emcee, until it has converged.

        Parameters
        ----------
        priors : Priors or "huayanay2023", optional
            By default, weakly informative priors that do not depend on the covariates' units.
        ess : int
            The bulk and tail effective sample size that every parameter must reach, with an R-hat
            of at most 1.01.
        rng : int or Generator, optional
            Makes the draws, and all that follows from them, reproducible.
        progress : bool, optional
            By default a bar appears only on long runs.
        max_draws : int, optional
            A cap on the run. One that reaches it warns, and has ``converged`` False.

        Returns
        -------
        Posterior
        """
        rng, prior = np.random.default_rng(rng), self._prior(priors)
        samples = sample_posterior(
            self._sampled, prior, ess=ess, rng=rng, progress=progress, max_draws=max_draws
        )
        about = tuple(prior.description), prior.log_alpha_support, int(rng.integers(2**63))
        return reported(self._posterior_class(self, samples, *about))


def reported(fit: AnyFit) -> AnyFit:
    """Warn of whatever the fit's summary has doubts about."""
    for message, category in fit._doubts():
        warn(message, category)
    return fit
