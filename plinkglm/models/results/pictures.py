"""The ``plot_*`` methods of fits, which gather arrays and hand them to `plinkglm.plots`."""

from __future__ import annotations

import textwrap
from abc import abstractmethod
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import stats

from plinkglm import plots
from plinkglm.arguments import check_choice, check_level, listing, one_or_several
from plinkglm.arrays import Array
from plinkglm.bayes.pointwise import Draws
from plinkglm.design.columns import clean, factorize, level_text
from plinkglm.diagnostics.residuals import observations
from plinkglm.estimation.quantities import equal_tailed
from plinkglm.exceptions import InputError
from plinkglm.likelihoods.mixed.likelihood import MixedLikelihood
from plinkglm.likelihoods.mixed.regression import random_parts
from plinkglm.models.results.checks import Checks
from plinkglm.parallel import Seed
from plinkglm.plots import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

#: A panel of traces shows at most this many parameters.
_MOST_TRACES = 24
#: Averaging over the groups is an integral for each row and draw, so a picture uses few draws.
_AVERAGED_DRAWS = 100
_INTERVAL = ["estimate", "lower", "upper"]


class Pictures(Checks):
    """The pictures of any fit. Each method takes ``ax=`` and returns the Axes."""

    conf_int: Callable[..., Any]

    @abstractmethod
    def get_influence(self) -> Any:
        """Measure how much each row moves the fit."""

    @property
    def _fitted(self) -> pd.Series:
        name = "Fitted probability" if self._binary else "Fitted mean"
        return pd.Series(self._residuals.fitted, name=name)

    @property
    def _averaged(self) -> Array:
        """The fitted values, with any random effects averaged over the groups."""
        rows = self.model.inputs.rows
        if rows.groups is None:
            return self._residuals.fitted
        draws = Draws(self.model.regression, self._thetas).thinned(_AVERAGED_DRAWS)
        return draws.per_row(rows, lambda outcomes: outcomes.mean.mean(axis=0))

    @property
    def _observed(self) -> pd.Series:
        rows, schema = self.model.inputs.rows, self.model.inputs.schema
        name = schema.response_names[0]
        if schema.response.classes:
            name += f" = {schema.event}"
        name = f"Proportion {name}" if self._binary else name
        return pd.Series(rows.response / rows.sizes, name=name)

    def _across(self, name: str) -> pd.Series:
        """Return what to put on a horizontal axis: a number, or a factor as a categorical."""
        frame, specs = self.model.inputs.frame, self.model.inputs.schema.specs.values()
        if frame is None or not isinstance(name, str) or name not in frame:
            return self._variable(name)
        column = clean(frame[name], name)
        if column.is_numeric and not any(spec.variables.get(name) for spec in specs):
            return self._variable(name)
        codes, levels = factorize(column)
        return pd.Series(pd.Categorical.from_codes(codes, [*map(level_text, levels)]), name=name)

    def plot_fit(self, x: str | None = None, *, ax: Axes | None = None) -> Axes:
        """Draw the fit over the data.

        A model of one variable gets its curve and a 95% band. With more, the fitted values are
        averaged over the same bins of ``x`` as the data, so the two should agree whatever else
        varies with ``x``. A mixed model's probabilities are averaged over the groups.

        Parameters
        ----------
        x : str, optional
            A variable; a factor has a bin for each level. By default it is the only variable, or
            else the linear predictor.
        """
        rows, schema = self.model.inputs.rows, self.model.inputs.schema
        variables = {v: levels for s in schema.specs.values() for v, levels in s.variables.items()}
        only = next(iter(variables)) if len(variables) == 1 else None
        name, fitted = x or only, pd.Series(self._averaged)
        if name is None:
            linear = self.model.regression.linear(self._center, rows)[0]
            across = pd.Series(linear, name="Linear predictor")
        else:
            across = self._across(name)
        plain = rows.offset is None and rows.groups is None and not canvas.is_factor(across)
        if name and name == only and plain and (schema.formula or rows.exog_scale is None):
            grid = pd.DataFrame({name: np.linspace(across.min(), across.max(), 100)})
            fitted = self.get_prediction(grid).summary_frame().set_axis(grid[name])
            fitted = fitted.rename(columns=lambda column: column.removeprefix("mean_ci_"))
        trials = rows.weighted_trials
        return plots.fitted_curve(across, self._observed, fitted, trials, pool=self._binary, ax=ax)

    def plot_residuals(
        self,
        kind: str = "quantile",
        x: str | None = None,
        *,
        rng: Seed = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw residuals against the fitted values, or against the variable ``x``.

        Parameters
        ----------
        kind : {"quantile", "deviance", "pearson", "response"}
        """
        rows = self.model.inputs.rows
        across = self._fitted if x is None else self._across(x)
        weights: Array | None = rows.weights
        if kind == "quantile":
            values, draws = self._quantile_residuals(np.random.default_rng(rng))
            if x is None and draws.effects is not None:
                # Against the predicted effects, a right model's residuals would have a trend.
                across = pd.Series(draws.outcomes(rows).mean[0], name=across.name)
            copies = observations(rows)
            across = across.iloc[copies]
            weights = None if rows.sampling_weights is None else rows.sampling_weights[copies]
        else:
            check_choice(kind, "kind", ("quantile", "deviance", "pearson", "response"))
            values = getattr(self._residuals, kind)
        resid = pd.Series(values, name=f"{kind.capitalize()} residual")
        return plots.residuals(across, resid, weights, ax=ax)

    def _classified(
        self, plot: Callable[..., Axes], fitted: Array | None = None, **options: Any
    ) -> Axes:
        """Call a plot of 0/1 outcomes on the training rows, with counts as weights."""
        if not self._binary:
            raise InputError(f"This plot needs a binary response, unlike {self.model!r}.")
        rows = self.model.inputs.rows
        weights = np.concatenate(rows.weighted_outcomes)
        y = np.repeat([1, 0], len(rows))
        p = np.tile(self._residuals.fitted if fitted is None else fitted, 2)
        happened = weights > 0
        return plot(y[happened], p[happened], weights=weights[happened], **options)

    def plot_calibration(self, bins: int = 10, *, label: str = "", ax: Axes | None = None) -> Axes:
        """Draw the event rate against the fitted probability, in bins of the training rows.

        A mixed model's probabilities are averaged over the groups. Predicted effects follow the
        same outcomes, and would bend a right model's curve into an S.
        """
        return self._classified(plots.calibration, self._averaged, bins=bins, label=label, ax=ax)

    def plot_roc(self, *, label: str = "", ax: Axes | None = None) -> Axes:
        """Draw the ROC curve of the training rows."""
        return self._classified(plots.roc, label=label, ax=ax)

    def plot_precision_recall(self, *, label: str = "", ax: Axes | None = None) -> Axes:
        """Draw precision against recall on the training rows."""
        return self._classified(plots.precision_recall, label=label, ax=ax)

    def plot_thresholds(
        self,
        metrics: str | Iterable[str] = ("KAPPA", "F1", "TPR", "TNR"),
        *,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw classification metrics of the training rows against the threshold."""
        return self._classified(plots.thresholds, metrics=metrics, ax=ax)

    def plot_group_profiles(
        self, x: str, *, observed: bool = False, ax: Axes | None = None
    ) -> Axes:
        """Draw each group's fitted values, or ``observed`` responses, against ``x``."""
        groups = random_parts(self._mixed.rows)[1]
        y = self._observed if observed else self._fitted
        return plots.group_profiles(self._across(x), y, groups, ax=ax)

    @property
    def _mixed(self) -> MixedLikelihood:
        if not isinstance(self.model.likelihood, MixedLikelihood):
            raise InputError(f"This plot needs a mixed model, unlike {self.model!r}.")
        return self.model.likelihood

    def _effect_intervals(self, term: int, alpha: float) -> Array:
        """Return each group's mean effect given its data, and the ends of an interval."""
        mean, covariance = self._mixed.effect_moments(self._thetas[0])
        margin = stats.norm.isf(alpha / 2) * np.sqrt(covariance[:, term, term].clip(min=0))
        return mean[:, term] + np.outer([0, -1, 1], margin)

    def plot_random_effects(
        self, term: str | None = None, alpha: float = 0.05, *, ax: Axes | None = None
    ) -> Axes:
        """Draw the groups' effects in order, with ``1 - alpha`` intervals.

        Parameters
        ----------
        term : str, optional
            A column of the random effects' design. By default it is the first.
        """
        check_level(alpha)
        present, schema = np.unique(random_parts(self._mixed.rows)[1]), self.model.inputs.schema
        names = schema.specs["exog_re"].names
        term = _select(term, names)[0]
        groups = pd.Index(schema.group_levels, name=schema.group_name)
        frame = pd.DataFrame(self._effect_intervals(names.index(term), alpha).T, groups, _INTERVAL)
        label = f"Random {term} and {100 * (1 - alpha):g}% interval"
        return plots.random_effects(frame.iloc[present], label, ax=ax)

    def _forest_intervals(self, alpha: float) -> tuple[Any, str]:
        """Return the parameters' intervals, and what to call them."""
        return self.conf_int(alpha), "Estimate and {:g}% confidence interval"

    def plot_forest(
        self, names: str | Iterable[str] | None = None, alpha: float = 0.05, ax: Axes | None = None
    ) -> Axes:
        """Draw the parameters, or those named, with ``1 - alpha`` intervals: a posterior's HPD."""
        intervals, label = self._forest_intervals(alpha)
        table = np.column_stack([self.params, intervals])
        frame = pd.DataFrame(table, self.model.param_names, _INTERVAL)
        shown = frame.loc[_select(names, self.model.param_names)]
        return plots.forest(shown, label.format(100 * (1 - alpha)), ax=ax)

    def plot_diagnostics(self, *, rng: Seed = None, fig: Figure | None = None) -> Figure:
        """Draw the usual panel, and return its Figure.

        It shows the fit over the data, quantile residuals, both envelopes, influence, and either
        calibration or, for a continuous response, a predictive check of the standard deviation.
        A check that does not apply to these data leaves its reason in its place.
        """
        rng = np.random.default_rng(rng)
        panels: list[Callable[..., Axes]] = [
            self.plot_fit,
            lambda ax: self.plot_residuals(rng=rng, ax=ax),
            lambda ax: self.get_influence().plot(ax=ax),
            lambda ax: self.envelope("cumulative", rng=rng).plot(ax),
            lambda ax: self.envelope("quantile", rng=rng).plot(ax),
            self.plot_calibration
            if self._binary
            else lambda ax: self.predictive_check("std", rng=rng).plot(ax=ax),
        ]
        fig, grid = canvas.panel(2, 3, fig)
        for draw, ax in zip(panels, grid.flat, strict=True):
            try:
                draw(ax=ax)
            except InputError as reason:
                ax.set_axis_off()
                ax.text(
                    0.5, 0.5, canvas.text(textwrap.fill(str(reason), 45)), ha="center", va="center"
                )
        return fig


class PosteriorPictures(Pictures):
    """The pictures that need draws."""

    draws: Any
    diagnostics: Any

    def _forest_intervals(self, alpha: float) -> tuple[Any, str]:
        return self.conf_int(alpha, hpd=True), "Posterior mean and {:g}% HPD interval"

    def _effect_intervals(self, term: int, alpha: float) -> Array:
        draws = np.asarray(self._effects)[:, :, term]
        return np.vstack([draws.mean(axis=0), equal_tailed(draws, alpha)])

    def plot_density(self, name: str, alpha: float = 0.05, *, ax: Axes | None = None) -> Axes:
        """Draw the density of one column of ``draws``, with its ``1 - alpha`` HPD interval."""
        check_level(alpha)
        return plots.density(self.draws[_select(name, list(self.draws))[0]], 1 - alpha, ax=ax)

    def plot_trace(
        self, names: str | Iterable[str] | None = None, *, fig: Figure | None = None
    ) -> Figure:
        """Draw each parameter's chains beside its density, and return the Figure.

        Parameters
        ----------
        names : str or list of str, optional
            Columns of ``draws``. By default the parameters or, of more than 24, those with the
            smallest effective sample sizes.
        """
        if names is None:
            ess = self.diagnostics[["ess_bulk", "ess_tail"]].min(axis=1)
            names = ess.index[ess.rank(method="first", na_option="top") <= _MOST_TRACES]
        shown = _select(names, list(self.draws))
        fig, grid = canvas.panel(len(shown), 2, fig, (4.6, 2.0))
        for name, (left, right) in zip(shown, grid, strict=True):
            plots.trace(self.draws[name], ax=left)
            plots.density(self.draws[name], ax=right)
        return fig


def _select(names: str | Iterable[str] | None, known: list[str]) -> list[str]:
    chosen = known if names is None else one_or_several(names)
    if not chosen or not set(chosen) <= set(known):
        raise InputError(f"Expected names among {listing(known)}, but found {names!r}.")
    return chosen
