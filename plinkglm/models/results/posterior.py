"""The posterior of any model: its draws, and what follows from them."""

from __future__ import annotations

import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from plinkglm.arguments import check_level
from plinkglm.arrays import Array
from plinkglm.bayes.criteria import Criteria, draws_needed, information_criteria
from plinkglm.bayes.psis import UNRELIABLE_K
from plinkglm.bayes.sampler import Samples
from plinkglm.diagnostics.influence import PosteriorInfluence, posterior_influence
from plinkglm.estimation.quantities import Estimate, Quantity, equal_tailed
from plinkglm.exceptions import ConvergenceWarning, InfluenceWarning, InputError, warn
from plinkglm.links import PowerLink
from plinkglm.models.results.export import to_arviz
from plinkglm.models.results.pictures import PosteriorPictures
from plinkglm.models.results.shape import shape_measures, shape_table
from plinkglm.models.results.summary import Fact, Section, Summary, interval_headings
from plinkglm.models.saving.models import has_rows
from plinkglm.models.saving.removal import needs_rows
from plinkglm.parallel import Seed

if TYPE_CHECKING:
    from plinkglm.models.base import Model

#: Alpha leans on an edge if the outer twentieth of its prior's range holds this much of it,
#: which is half of what a posterior as flat as the prior would put there.
_LEANING = 0.025


class Posterior(PosteriorPictures):
    """Draws from a posterior, as ``fit_bayes`` and ``refine`` return them.

    Attributes
    ----------
    params, bse : Series or ndarray
        Posterior means and standard deviations.
    priors : dict
        Each prior, in words.
    """

    def __init__(
        self,
        model: Model,
        samples: Samples,
        priors: tuple[Fact, ...],
        log_alpha_support: tuple[float, float] | None,
        seed: int,
    ) -> None:
        self.model, self._samples, self.priors = model, samples, dict(priors)
        self._log_alpha_support, self._seed = log_alpha_support, seed
        self._criteria_by_unit: dict[str | None, Criteria] = {}

    def __repr__(self) -> str:
        return f"<Posterior of {self.model!r}: {len(self._thetas)} draws>"

    @property
    def _thetas(self) -> Array:
        return self._samples.thetas.reshape(-1, self.model.regression.size)

    @cached_property
    def _effects(self) -> Array | None:
        return self.model.likelihood.draw_effects(self._thetas, np.random.default_rng(self._seed))

    @cached_property
    def draws(self) -> pd.DataFrame:
        """The draws, indexed by chain and draw: a column per parameter, and ``alpha``."""
        chains, length, _ = self._samples.thetas.shape
        index = pd.MultiIndex.from_product([range(chains), range(length)], names=["chain", "draw"])
        regression = self.model.regression
        draws = pd.DataFrame(regression.to_params(self._thetas), index, self.model.param_names)
        if regression.profiled is not None:
            draws["alpha"] = np.exp(draws.iloc[:, regression.profiled])
        return draws

    @property
    def _param_draws(self) -> Array:
        return self.draws.to_numpy()[:, : self.model.regression.size]

    @property
    def params(self) -> Any:
        return self._label(self._param_draws.mean(axis=0))

    @property
    def bse(self) -> Any:
        return self._label(self._param_draws.std(axis=0, ddof=1))

    def cov_params(self) -> Any:
        """Return the posterior covariance of the parameters."""
        return self._label(np.atleast_2d(np.cov(self._param_draws.T)), self.model.param_names)

    def conf_int(self, alpha: float = 0.05, hpd: bool = False) -> Any:
        """Return each parameter's ``1 - alpha`` credible interval, equal-tailed or shortest."""
        check_level(alpha)
        return self._label((_shortest if hpd else equal_tailed)(self._param_draws, alpha).T)

    @property
    def converged(self) -> bool:
        """Whether every parameter reached the effective sample size, with R-hat at most 1.01."""
        return self._samples.converged

    @property
    def diagnostics(self) -> pd.DataFrame:
        """Each parameter's bulk and tail effective sample size, and rank-normalised R-hat."""
        samples = self._samples
        columns = {
            "ess_bulk": samples.ess_bulk,
            "ess_tail": samples.ess_tail,
            "r_hat": samples.rhat,
        }
        return pd.DataFrame(columns, self.model.param_names)

    def _infer(self, quantity: Quantity, alpha: float) -> Estimate:
        values = quantity.values(self._thetas)
        return Estimate(
            values.mean(axis=0), values.std(axis=0, ddof=1), *equal_tailed(values, alpha)
        )

    def _covariance(self, quantity: Quantity) -> Array:
        return np.atleast_2d(np.cov(quantity.values(self._thetas), rowvar=False))

    def shape_diagnostics(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return alpha and the link's octile skewness and kurtosis, with credible intervals.

        The estimates are posterior medians, since the Cauchy's kurtosis is extremely skewed.
        """
        check_level(alpha)
        link = getattr(self.model, "link", None)
        if not isinstance(link, PowerLink):
            raise InputError(f"{type(self.model).__name__} has no power link to diagnose.")
        alphas = self.draws["alpha"].to_numpy() if link.alpha is None else np.array([link.alpha])
        measures = shape_measures(link.family, alphas)
        return shape_table(*(measures.quantile(q) for q in (0.5, alpha / 2, 1 - alpha / 2)))

    def _criteria(self, unit: str | None = None) -> Criteria:
        if unit not in self._criteria_by_unit:
            effects = None if unit == "group" else self._effects
            criteria = information_criteria(self.model.likelihood, self._thetas, effects, unit)
            self._criteria_by_unit[unit] = criteria
        return self._criteria_by_unit[unit]

    def pointwise_criteria(self, unit: str | None = None) -> Criteria:
        """Return `criteria` as ``table``, with each unit's ``elpd`` and ``pareto_k``.

        An entry stands for ``count`` identical units, from the row or the group at ``source``.
        """
        if not has_rows(self.model):
            raise needs_rows("pointwise_criteria()")
        return copy.deepcopy(self._criteria(unit))

    def criteria(self, unit: str | None = None) -> pd.Series:
        """Return DIC, WAIC, PSIS-LOO, EAIC, EBIC and IC, on the deviance scale: lower is better.

        Parameters
        ----------
        unit : {None, "group"}
            What is predicted. By default it is one trial or one continuous value, given any
            random effects. ``"group"`` integrates those out and predicts a whole new group.

        Warns
        -----
        InfluenceWarning
            If some unit's Pareto k is above 0.7, which makes LOO unreliable.
        """
        table = self._criteria(unit).table.copy()
        if (worst := table["max_pareto_k"]) > UNRELIABLE_K:
            warn(
                f"LOO is unreliable: the largest Pareto k is {worst:.2f}, above {UNRELIABLE_K}. "
                "pointwise_criteria() shows which units are so influential, and "
                "compare(fits, cv=10) refits without them instead.",
                InfluenceWarning,
            )
        return table

    def get_influence(self) -> PosteriorInfluence:
        """Return each row's CPO, Kullback-Leibler influence and its calibration.

        In a mixed model the posterior that a row moves includes the random effects.
        """
        inputs, draws = self.model.inputs, self._draws
        draws = draws.thinned(draws_needed(draws, inputs.rows))
        return posterior_influence(draws, inputs.rows, inputs.index)

    def to_arviz(
        self,
        unit: str | None = None,
        *,
        draws: int | None = None,
        pointwise: bool = True,
        rng: Seed = None,
    ) -> Any:
        """Export the draws, the pointwise log likelihood, replicated responses and the data.

        Parameters
        ----------
        unit : {None, "row", "group"}
            What ArviZ's ``loo`` leaves out. By default it is one trial or one continuous value, as
            in `criteria`, so counts and frequency weights are written out. ``"row"`` keeps each
            row whole, and ``"group"`` integrates the random effects out.
        draws : int, optional
            Thin all chains to about this many draws in total.
        pointwise : bool
            If false, export the parameters and any random effects alone. Otherwise draws times
            observations may not exceed 250 million.
        rng : int or Generator, optional
            For the replicated responses. By default they follow from the posterior's own seed.

        Returns
        -------
        xarray.DataTree
            With the groups ``posterior``, ``log_likelihood``, ``posterior_predictive``,
            ``observed_data`` and any ``random_effects``. ArviZ 0.23 refuses a DataTree, so under
            that version the same groups come as an ``InferenceData``.
        """
        return to_arviz(self, unit, draws, pointwise, rng)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the mean, deviation, median, both intervals and diagnostics of each column."""
        check_level(alpha)
        draws = self.draws.to_numpy()
        table = pd.DataFrame(index=self.draws.columns)
        table["mean"], table["sd"] = draws.mean(axis=0), draws.std(axis=0, ddof=1)
        table["median"] = np.median(draws, axis=0)
        table["lower"], table["upper"] = equal_tailed(draws, alpha)
        table["hpd_lower"], table["hpd_upper"] = _shortest(draws, alpha)
        return table.join(self.diagnostics)

    def summary(self, alpha: float = 0.05) -> Summary:
        """Summarise the posterior, with equal-tailed and HPD intervals of level ``1 - alpha``."""
        frame, ends = self.summary_frame(alpha), interval_headings(alpha)
        table = frame[["mean", "sd", "lower", "upper", "hpd_lower", "hpd_upper"]]
        table = table.set_axis(["mean", "sd", *ends, "[HPD", "HPD]"], axis=1)
        ess = np.minimum(frame["ess_bulk"], frame["ess_tail"])
        table["ESS"] = ess.map("{:.0f}".format, na_action="ignore")
        table["R-hat"] = frame["r_hat"].map("{:.3f}".format, na_action="ignore")
        sections = self.model._parameter_sections(table)
        if self.model.regression.profiled is not None:
            shape = self.shape_diagnostics(alpha).set_axis(["median", *ends], axis=1)
            sections.append(Section("Link shape", shape))
        chains, length, _ = self._samples.thetas.shape
        facts = [
            *self.model._facts(),
            ("Method", f"emcee, {self._samples.move}"),
            ("Chains x draws", f"{chains} x {length}"),
            ("Converged", str(self.converged)),
            ("Smallest ESS", f"{ess.min():.0f}"),
            ("Largest R-hat", f"{frame['r_hat'].max():.3f}"),
        ]
        notes = self.model._notes()
        notes += [f"Prior of {what}: {prior}." for what, prior in self.priors.items()]
        notes += self._edge_notes() + [message for message, _ in self._doubts()]
        return Summary(f"{type(self.model).__name__} Posterior", facts, sections, notes)

    def _edge_notes(self) -> list[str]:
        """Say where the prior's range, and not the data, ends alpha's posterior."""
        index, support = self.model.regression.profiled, self._log_alpha_support
        if index is None or support is None:
            return []
        log_alpha = self._thetas[:, index]
        width = np.ptp(support) if np.isfinite(support).all() else np.ptp(log_alpha)
        edges = {
            side: f"{np.exp(edge):.3g}"
            for side, edge in zip(("lower", "upper"), support, strict=True)
            if np.mean(np.abs(log_alpha - edge) < width / 20) > _LEANING
        }
        note = (
            f"The posterior of alpha leans on the {' edge and the '.join(edges)} edge of its "
            f"prior, {' and '.join(edges.values())}: the prior, not the data, ends it there. To "
            "see what depends on that, widen it with Priors(log_alpha=...)."
        )
        return [note] if edges else []

    def _doubts(self) -> list[tuple[str, type[Warning]]]:
        """Return what a user must know of this run, for its warnings and its summary."""
        if self.converged:
            return []
        table = self.diagnostics
        message = (
            "The sampler stopped at its cap and has not converged: the smallest effective sample "
            f"size is {table[['ess_bulk', 'ess_tail']].min().min():.0f} and the largest R-hat is "
            f"{table['r_hat'].max():.3f}. Raise max_draws, or simplify the model."
        )
        return [(message, ConvergenceWarning)]


def _shortest(draws: Array, alpha: float) -> Array:
    from arviz_stats.base import array_stats  # Slow to import where ArviZ is installed.

    return array_stats.hdi(draws, 1 - alpha, axis=0).T
