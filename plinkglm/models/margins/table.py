"""Marginal effects by variable, with statsmodels' interface."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from plinkglm import plots
from plinkglm.arguments import check_level, one_or_several, read_choice
from plinkglm.arrays import BLOCK, Array
from plinkglm.design.columns import level_text
from plinkglm.estimation.quantities import Estimate, Quantity, differenced
from plinkglm.exceptions import IdentificationError, InputError
from plinkglm.likelihoods.protocol import Expansion
from plinkglm.likelihoods.surfaces import surface_of
from plinkglm.models.margins.effects import Effects, RowEffects
from plinkglm.models.margins.steps import Steps
from plinkglm.models.margins.variables import Variables
from plinkglm.models.results.summary import Section, Summary, interval_headings

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from plinkglm.models.results.fitted import Fitted

_AT = ("overall", "mean", "median", "zero", "all")
_METHODS = {"dydx": "dy/dx", "eyex": "d(lny)/d(lnx)", "dyex": "dy/d(lnx)", "eydx": "d(lny)/dx"}
#: As statsmodels spells them, so that code written for its tables runs unchanged.
_COLUMNS = ["Std. Err.", "z", "Pr(>|z|)", "Conf. Int. Low", "Cont. Int. Hi."]
_HEADINGS = {method: pd.Index([label, *_COLUMNS]) for method, label in _METHODS.items()}


class Margins:
    """Marginal effects, as ``get_margeff`` returns them.

    Attributes
    ----------
    names : list of str
        A name for each number, and one for each level of a factor but its reference.
    margeff, margeff_se, tvalues, pvalues : ndarray
        An entry per name or, with ``at="all"``, a row of them per observation. A posterior gives
        means and standard deviations, and as ``pvalues`` twice the probability of the rarer sign.
    margeff_cov : ndarray
        The covariance of the effects.
    params, bse : Series
        ``margeff`` and ``margeff_se`` by name. statsmodels' ``summary_col`` tabulates them.
    """

    def __init__(
        self,
        fit: Fitted,
        at: str,
        method: str,
        atexog: Any,
        dummy: bool,
        count: bool,
        variables: str | Sequence[str] | None,
    ) -> None:
        at = read_choice(at, "at", _AT, "Give values of variables as atexog={'x': 1}.")
        method = read_choice(method, "method", _METHODS)
        self.results: Any = fit
        self.margeff_options = {"at": at, "method": method}
        surface = surface_of(fit.model.regression, log=method.startswith("ey"))
        self._variables = known = Variables(fit.model.inputs, surface.routes, atexog)
        chosen = known.names if variables is None else [*dict.fromkeys(one_or_several(variables))]
        for name in chosen:
            known.check(name, "variables", known.names)
        if not chosen:
            raise InputError("There is no variable whose effect to compute. Add one to the model.")
        effects = [known.effect(name, dummy, count) for name in chosen]
        self.names = [name for effect in effects for name in effect.names]
        observed = at in ("overall", "all")
        rows, settings = (known.training, known.settings) if observed else (known.held(at), {})
        self._effects = Effects(surface, rows, settings, effects, relative=method.endswith("ex"))
        self._by_row = at == "all"
        self._steps = self._refuse_step()
        self._estimates: dict[float, Estimate] = {}
        if self._by_row:
            self.margeff = self._over_rows(lambda block: block.each(fit._thetas).mean(axis=0))
        else:
            self.margeff = self._estimate(0.05).value

    def _refuse_step(self) -> Steps | None:
        """Check a maximum whose link can act as a step, and return the check."""
        model = self.results.model
        if self._sampled or not hasattr(model, "link") or model.link.family.baseline.log_concave:
            return None
        steps = Steps(model.regression, self._variables.training, model.inputs.rows.weighted_trials)
        if steps.found_at(self.results._thetas[0]):
            raise IdentificationError(
                f"This fit has no marginal effects: at alpha = {self.results.alpha:.4g} its "
                f"{model.link.name} curve is a step between a few rows, whose slopes say nothing "
                "of the others. Use model.fit_bayes().get_margeff(), which averages over the "
                "curves that fit, or a link with lighter tails, such as 'power_logit'."
            )
        return steps

    def __repr__(self) -> str:
        if self._by_row:
            return repr(pd.DataFrame(self.margeff, self.results.model.inputs.index, self.names))
        return self.summary().as_text()

    def _repr_html_(self) -> str | None:
        return None if self._by_row else self.summary().as_html()

    @property
    def _quantity(self) -> Quantity:
        return Quantity(self._effects.values, self._expand)

    def _expand(self, theta: Array) -> Expansion:
        """Linearise the effects. At a step they are NaN, which alpha's profile passes over."""
        expansion = self._effects.expand(theta)
        checked = np.array_equal(theta, self.results._thetas[0])
        if self._steps and not checked and self._steps.found_at(theta):
            return expansion._replace(center=np.full_like(expansion.center, np.nan))
        return expansion

    @property
    def _sampled(self) -> bool:
        return len(self.results._thetas) > 1

    def _over_rows(self, compute: Any, vectors: int = 1) -> Array:
        """Join what ``compute`` gives for each block, with rows and names as the last axes."""
        vectors = max(vectors, len(self.results._thetas))
        size = max(64 * BLOCK // (vectors * len(self.names)), 16)
        joined = np.concatenate([compute(block) for block in self._effects.blocks(size)], axis=-1)
        return joined.reshape(*joined.shape[:-1], -1, len(self.names))

    def _estimate(self, alpha: float) -> Estimate:
        check_level(alpha)
        fit = self.results

        def by_row(block: RowEffects) -> Array:
            return np.array(fit._infer(differenced(block.each), alpha))

        if alpha not in self._estimates:
            self._estimates[alpha] = (
                Estimate(*self._over_rows(by_row, 2 * fit.model.regression.size))
                if self._by_row
                else fit._infer(self._quantity, alpha)
            )
        return self._estimates[alpha]

    @property
    def _is_cornered(self) -> bool:
        is_averaged_maximum = not (self._sampled or self._by_row)
        return is_averaged_maximum and self._effects.surface.has_corner(self.results._thetas[0])

    @property
    def margeff_se(self) -> Array:
        estimate, fit = self._estimate(0.05), self.results
        if not self._is_cornered:
            return estimate.se
        # At a corner the effects jump as rows cross it, which only alpha's profile shows.
        return np.maximum(estimate.se, (estimate.upper - estimate.lower) / 2 / fit._critical(0.05))

    @property
    def params(self) -> pd.Series:
        self._require_averages("params")
        return pd.Series(self.margeff, self.names)

    @property
    def bse(self) -> pd.Series:
        self._require_averages("bse")
        return pd.Series(self.margeff_se, self.names)

    @property
    def model(self) -> SimpleNamespace:
        """The names of the response and of the effects, where ``summary_col`` looks for them."""
        return SimpleNamespace(endog_names=self.results.model.endog_names, exog_names=self.names)

    @cached_property
    def margeff_cov(self) -> Array:
        self._require_averages("margeff_cov")
        cov = self.results._covariance(self._quantity)
        own = np.sqrt(np.abs(cov.diagonal()))
        widening = np.divide(self.margeff_se, own, out=np.ones(len(own)), where=own > 0)
        return cov * np.outer(widening, widening)

    @property
    def tvalues(self) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.margeff / self.margeff_se

    @cached_property
    def pvalues(self) -> Array:
        thetas = self.results._thetas
        if not self._sampled:
            return 2 * self.results._reference.sf(np.abs(self.tvalues))
        if self._by_row:
            return self._over_rows(lambda block: _tail_probability(block.each(thetas)))
        return _tail_probability(self._effects.values(thetas))

    def conf_int(self, alpha: float = 0.05) -> Array:
        """Return the ends of each ``1 - alpha`` confidence or credible interval, on a last axis."""
        return np.stack(self._estimate(alpha)[2:], axis=-1)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return a row per name, in statsmodels' columns; with ``at="all"``, per row and name."""
        columns = [self.margeff, self.margeff_se, self.tvalues, self.pvalues]
        table = np.stack([*columns, *self._estimate(alpha)[2:]], axis=-1).reshape(-1, 6)
        index = pd.Index(self.names)
        if self._by_row:
            rows = self.results.model.inputs.index.to_flat_index()
            index = pd.MultiIndex.from_product([rows, index])
        return pd.DataFrame(table, index, _HEADINGS[self.margeff_options["method"]].copy())

    def plot(self, alpha: float = 0.05, *, ax: Axes | None = None) -> Axes:
        """Draw each effect with its ``1 - alpha`` interval, and return the Axes."""
        self._require_averages("plot()")
        table = np.column_stack([self.margeff, self.conf_int(alpha)])
        label = f"{_METHODS[self.margeff_options['method']]} and {100 * (1 - alpha):g}% interval"
        frame = pd.DataFrame(table, self.names, ["estimate", "lower", "upper"])
        return plots.forest(frame, label, ax=ax)

    def summary(self, alpha: float = 0.05) -> Summary:
        """Summarise the effects, with intervals of level ``1 - alpha``."""
        self._require_averages("summary()")
        model, table = self.results.model, self.summary_frame(alpha)
        error = "sd" if self._sampled else "std err"
        table.columns = [table.columns[0], error, "z", "P>|z|", *interval_headings(alpha)]
        if self._sampled:
            table = table.drop(columns=["z", "P>|z|"])
        facts = [
            ("Dep. Variable", model.endog_names),
            ("No. Observations", str(model.nobs)),
            *((name.capitalize(), value) for name, value in self.margeff_options.items()),
        ]
        title = f"{type(model).__name__} {'Posterior ' * self._sampled}Marginal Effects"
        return Summary(title, facts, [Section("", table)], self._notes())

    def _notes(self) -> list[str]:
        known, notes = self._variables, []
        if known.settings:
            values = (f"{name} = {level_text(value[0])}" for name, value in known.settings.items())
            notes.append(f"Evaluated at {', '.join(values)}.")
        what = "log of the mean" if self._effects.surface.log else "mean"
        for variable, kind, _, levels, *_ in self._effects.effects:
            if kind == "levels":
                notes.append(f"{variable}: the change in the {what} from {level_text(levels[0])}.")
            elif kind == "count":
                notes.append(
                    f"{variable}: half the change in the {what} from one less to one more."
                )
            elif jumps := known.jumps(variable):
                notes.append(f"{variable}: the slope between the jumps of {', '.join(jumps)}.")
        if "exog_re" in known.specs:
            notes.append("The effects are population-averaged: random effects are integrated out.")
        if getattr(self.results, "alpha_at_bound", False):
            errors = "match their width" if self._is_cornered else "are conditional on it"
            notes.append(
                "alpha is at a bound. The intervals allow for it, through its profile; the errors "
                f"and p-values {errors}."
            )
        return notes

    def _require_averages(self, what: str) -> None:
        if self._by_row:
            raise InputError(
                f"{what} needs one effect per variable, but at='all' gives one per row. Use "
                "margeff, margeff_se or summary_frame(), or at='overall'."
            )


def _tail_probability(draws: Array) -> Array:
    return np.minimum(2 * np.minimum((draws <= 0).mean(axis=0), (draws >= 0).mean(axis=0)), 1.0)
