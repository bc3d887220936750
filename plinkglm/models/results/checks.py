"""Residuals, envelopes, predictive checks and case deletion, for either kind of fit."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np
import pandas as pd

from plinkglm.arguments import check_choice, listing
from plinkglm.arrays import Array
from plinkglm.bayes.pointwise import Draws
from plinkglm.diagnostics import envelopes, predictive, residuals
from plinkglm.diagnostics.envelopes import Envelope
from plinkglm.diagnostics.influence import deletion_table
from plinkglm.diagnostics.predictive import PredictiveCheck, Statistics
from plinkglm.estimation.sandwich import Dependence
from plinkglm.exceptions import InputError
from plinkglm.models.results.fitted import Fitted
from plinkglm.parallel import Seed

Arguments = ParamSpec("Arguments")
Fit = TypeVar("Fit")

#: Residuals average over draws until draws x rows reaches this, and over at least 200 of them.
_AFFORDABLE, _FEWEST_DRAWS = 10_000_000, 200
#: Options of a fit that leave its estimates as they are, and may be tied to its rows.
_NOT_REPEATED = {"self", "cov_type", "cov_kwds", "rng"}


def repeatable(method: Callable[Arguments, Fit]) -> Callable[Arguments, Fit]:
    """Have a fitting method note its options on the result, for `Checks.case_deletion`."""
    signature = inspect.signature(method)

    @wraps(method)
    def fit(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Fit:
        result: Any = method(*args, **kwargs)
        given = signature.bind(*args, **kwargs).arguments
        options = {name: value for name, value in given.items() if name not in _NOT_REPEATED}
        result._recipe = method.__name__, options
        return result

    return fit


class Checks(Fitted):
    """What can be asked of any fit to see whether it describes its data."""

    params: Any
    bse: Any
    #: The model's method that made this fit, and its options.
    _recipe: tuple[str, dict[str, Any]]
    #: What a robust covariance allows for.
    _dependence: Dependence | None = None

    @property
    def _held(self) -> list[int]:
        """The coordinates that a bound holds."""
        return []

    @property
    def _draws(self) -> Draws:
        return Draws(self.model.regression, self._thetas, self._effects)

    @property
    def _binary(self) -> bool:
        return self.model.inputs.schema.response.binary

    @cached_property
    def _center(self) -> Array:
        """One vector that fits well, ``(1, k)``. The mean of a curved posterior may not."""
        if len(self._thetas) == 1:
            return self._thetas
        some = Draws(self.model.regression, self._thetas).thinned(32).thetas
        candidates = np.vstack([self._thetas.mean(axis=0), some])
        return candidates[[self.model.likelihood.loglike(candidates).argmax()]]

    def _given_effects(self, thetas: Array, rng: np.random.Generator) -> Draws:
        """Add a draw of any random effects, given which the data follow the model exactly.

        Predicted effects would not do: they follow the data, and make the residuals too small.
        """
        return Draws(self.model.regression, thetas, self.model.likelihood.draw_effects(thetas, rng))

    @property
    def _residual_draws(self) -> Draws:
        return self._draws.thinned(max(_AFFORDABLE // self.nobs, _FEWEST_DRAWS))

    @cached_property
    def _residuals(self) -> residuals.Residuals:
        return residuals.residuals(self._residual_draws, self.model.inputs.rows)

    def _per_row(self, values: Array, positions: Array | slice = slice(None)) -> Any:
        inputs = self.model.inputs
        return pd.Series(values, inputs.index[positions]) if inputs.schema.pandas else values.copy()

    @property
    def resid_response(self) -> Any:
        """The response minus its fitted mean. Counts of events are taken as proportions."""
        rows = self.model.inputs.rows
        return rows.response / rows.sizes - self.fittedvalues

    @property
    def resid_pearson(self) -> Any:
        """`resid_response` over the response's fitted standard deviation."""
        return self._per_row(self._residuals.pearson)

    @property
    def resid_deviance(self) -> Any:
        """The signed root of each row's deviance or, for a posterior, of its mean deviance."""
        return self._per_row(self._residuals.deviance)

    def quantile_residuals(self, rng: Seed = None) -> Any:
        """Return randomised quantile residuals, which are standard normal if the model is right.

        Each is ``ndtri(u)``, with ``u`` uniform between the predictive cdf just below the response
        and at it. A mixed model's are given one draw of its random effects.

        Returns
        -------
        Series or ndarray
            One value per observation: a row with a frequency weight appears that many times.

        Examples
        --------
        >>> import plinkglm as plg
        >>> beetles = plg.datasets.load_beetles()
        >>> fit = plg.PowerLinkGLM.from_formula("killed + survived ~ logdose", beetles).fit()
        >>> bool(fit.quantile_residuals(rng=1).abs().max() < 2)
        True
        """
        values = self._quantile_residuals(np.random.default_rng(rng))[0]
        return self._per_row(values, residuals.observations(self.model.inputs.rows))

    def _quantile_residuals(self, rng: np.random.Generator) -> tuple[Array, Draws]:
        """Return the residuals, and the draws under which they are standard normal."""
        rows = self.model.inputs.rows
        mixed = rows.groups is not None
        draws = self._given_effects(self._center, rng) if mixed else self._residual_draws
        return residuals.quantile_residuals(draws, rows, rng), draws

    def envelope(
        self,
        kind: str | None = None,
        *,
        along: str | None = None,
        level: float = 0.95,
        simulations: int | None = None,
        rng: Seed = None,
    ) -> Envelope:
        """Compare the residuals with those of responses simulated from the fit.

        Parameters
        ----------
        kind : {"cumulative", "quantile"}, optional
            ``"cumulative"``, the default for a binary or clustered fit, is the running sum of the
            residuals along the fitted values. It checks the link, and allows for ``cov_type``.
            ``"quantile"`` is a normal plot of the quantile residuals, and checks the distribution
            of counts or of a continuous response.
        along : str, optional
            A variable or design column to sum along instead, to check the form of its effect.
        level : float
            The chance that a right model's curve stays inside the band from end to end.
        simulations : int, optional
            By default 999, and as few as 199 where each is costly.
        rng : int or Generator, optional

        Returns
        -------
        Envelope
            With ``pvalue``, ``outside``, ``frame`` and ``plot()``.

        Examples
        --------
        >>> import plinkglm as plg
        >>> beetles = plg.datasets.load_beetles()
        >>> for link in ["logit", "cloglog"]:
        ...     model = plg.PowerLinkGLM.from_formula("killed + survived ~ logdose", beetles, link)
        ...     print(link, model.fit().envelope(rng=1).outside)
        logit True
        cloglog False
        """
        is_correlated = self._dependence is not None and self._dependence.is_correlated
        if kind is None:
            is_summed = self._binary or along is not None or is_correlated
            kind = "cumulative" if is_summed else "quantile"
        check_choice(kind, "kind", ("cumulative", "quantile"))
        if kind == "quantile" and along is not None:
            raise InputError(f"along={along!r} orders a running sum, so use kind='cumulative'.")
        if kind == "quantile" and is_correlated:
            raise InputError(
                "A normal envelope simulates independent rows, but this fit's cov_type lets them "
                "be correlated. Use envelope(kind='cumulative'), which allows for that."
            )
        likelihood, rng = self.model.likelihood, np.random.default_rng(rng)
        point, rows = self._given_effects(self._center, rng), likelihood.rows
        options = envelopes.Options(self._held, level, simulations, rng)
        if kind == "quantile":
            return envelopes.quantile_envelope(point, likelihood, options)
        dependence = self._dependence
        if rows.sampling_weights is not None:
            dependence = dependence or Dependence(rows.repeats, rows.sampling_weights)
        elif not is_correlated and self._binary and rows.sizes.max() == 1:
            # Independent single trials cannot have another variance than the model's.
            dependence = None
        if along is None and dependence is None and rows.groups is None:
            rows = likelihood.distinct_rows
        variable = None if along is None else self._variable(along)
        return envelopes.cumulative_envelope(point, rows, variable, options, dependence)

    def _variable(self, name: str) -> pd.Series:
        """Return a numeric variable of the formula, or a column of the design."""
        inputs = self.model.inputs
        design = pd.DataFrame(inputs.rows.exog, columns=inputs.schema.mean.names, copy=False)
        known = dict(design.items())
        if inputs.frame is not None:
            known |= dict(inputs.frame.select_dtypes(["number", "bool"]).items())
        if not isinstance(name, str) or name not in known:
            raise InputError(
                f"Expected the name of a numeric variable or design column, but found {name!r}. "
                f"The model has {listing(list(known))}."
            )
        return pd.Series(known[name].to_numpy(dtype=float), name=name)

    def predictive_check(
        self,
        statistic: Statistics = ("mean", "std"),
        *,
        replications: int | None = None,
        rng: Seed = None,
    ) -> PredictiveCheck:
        """Compare statistics of the response with those of responses replicated from the fit.

        A posterior uses another draw for each replicate, and a maximum likelihood fit its
        estimate. A mixed model replicates the same groups, with effects drawn given the data.

        Parameters
        ----------
        statistic : callable or str, or a list or dict of these
            A function from the response, as an array with an entry per observation, to a number;
            or ``"mean"``, ``"std"``, ``"median"``, ``"min"``, ``"max"`` or ``"zeros"``, the share
            of zeros. A binomial response is its count of events.
        replications : int, optional
            By default 1,000, and as few as 200 on large data.
        rng : int or Generator, optional

        Returns
        -------
        PredictiveCheck
            With ``pvalues``, ``summary_frame()`` and ``plot()``.

        Examples
        --------
        >>> import plinkglm as plg
        >>> beetles = plg.datasets.load_beetles()
        >>> fit = plg.PowerLinkGLM.from_formula("killed + survived ~ logdose", beetles).fit()
        >>> fit.predictive_check({"lowest dose": lambda y: y[0]}, rng=1).observed.to_dict()
        {'lowest dose': 6.0}
        """
        rows, rng = self.model.inputs.rows, np.random.default_rng(rng)
        count = predictive.replication_count(replications, rows)
        thetas = self._thetas[np.arange(count) * len(self._thetas) // count]
        return predictive.predictive_check(self._given_effects(thetas, rng), rows, statistic, rng)

    def case_deletion(self, rows: Any, *, each: bool = False, rng: Seed = None) -> pd.DataFrame:
        """Fit again in the same way without some rows, and say how each estimate changes.

        Parameters
        ----------
        rows : label, list of labels or mask
            Labels from the data's index, as ``get_influence().largest().index`` gives them. For
            bare arrays they are positions. A row goes with all its trials and its weight.
        each : bool
            Also delete each label alone. The result's index then begins with what was deleted.
        rng : int or Generator, optional
            For a posterior, which is sampled again.

        Returns
        -------
        DataFrame
            Per parameter: the ``estimate``, the same ``without`` the rows, and the change as
            ``change_percent`` of its size and as ``change_se``, in its standard errors.

        Examples
        --------
        >>> import plinkglm as plg
        >>> beetles = plg.datasets.load_beetles()
        >>> model = plg.PowerLinkGLM.from_formula("killed + survived ~ logdose", beetles, "logit")
        >>> model.fit().case_deletion(0)["change_percent"].round(1).to_dict()
        {'Intercept': -8.1, 'logdose': 8.0}
        """
        index, names = self.model.inputs.index, self.model.param_names
        chosen, (method, options) = _choose(index, rows), self._recipe
        if method == "fit_bayes":
            options = options | {"rng": np.random.default_rng(rng)}

        def without(deleted: Array) -> pd.DataFrame:
            model = self.model._with(self.model.inputs.take(np.flatnonzero(~deleted)))
            return deletion_table(self.params, getattr(model, method)(**options).params, self.bse)

        if not each:
            return without(chosen).set_axis(names)
        sets = {str(label): index.isin([label]) for label in index[chosen].unique()}
        if len(sets) > 1:
            sets["all of these"] = chosen
        tables = {name: without(deleted).set_axis(names) for name, deleted in sets.items()}
        return pd.concat(tables, names=["deleted", "parameter"])


def _choose(index: pd.Index, rows: Any) -> Array:
    """Turn labels or a mask into a mask of some of the rows."""
    single = not pd.api.types.is_list_like(rows) or (isinstance(rows, tuple) and index.nlevels > 1)
    labels = pd.Index([rows] if single else list(rows))
    if labels.dtype == bool:
        if isinstance(rows, pd.Series) and not rows.index.equals(index):
            labels = pd.Index(rows.loc[index])
        if len(labels) != len(index):
            raise InputError(f"rows is a mask of {len(labels)} rows, but the fit has {len(index)}.")
        chosen = labels.to_numpy()
    elif len(unknown := labels[~labels.isin(index)]):
        raise InputError(
            f"rows must be labels of rows in the fit, such as {index[:1].tolist()[0]!r}, but "
            f"{unknown.tolist()[0]!r} is not. For positions, pass data.index[positions]."
        )
    else:
        chosen = index.isin(labels)
    if chosen.all() or not chosen.any():
        raise InputError(f"rows selects {chosen.sum()} of {len(index)} rows. Choose a few of them.")
    return chosen
