"""How much each row, or each group, moves a fit.

A row with a frequency weight stands for that many observations, and its measures are those of any
one of them, as if the rows were written out.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from plinkglm import plots
from plinkglm.arrays import Array, Rows, log_mean_exp
from plinkglm.bayes.pointwise import Draws
from plinkglm.bayes.psis import leave_one_out
from plinkglm.diagnostics.residuals import standardize
from plinkglm.diagnostics.tangent import effect_slopes, mean_slopes, tangent
from plinkglm.likelihoods.mixed.regression import MixedRegression, random_parts

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Influence:
    """Leverage and one-step deletion measures of an estimate, named as in statsmodels.

    With ``r`` the Pearson residual, ``h`` the leverage and ``k`` the number of parameters that
    move the mean, alpha among them, Cook's distance is ``r**2 h / (k (1 - h)**2)``. Leverage comes
    from the expected information, as in R, so it lies in [0, 1] under every link.

    In a mixed model the leverage includes a row's pull on its own group's effects, while Cook's
    distance and ``dfbetas`` concern the other parameters, at the fitted covariance of the effects.

    Attributes
    ----------
    hat_matrix_diag : Series
        The leverage ``h``.
    resid_studentized : Series
        ``r / sqrt(1 - h)``. It is NaN for a row that has a parameter to itself.
    d_params, dfbetas : DataFrame
        The estimates minus those without the row, and the same in standard errors.
    k_vars : int
        ``k``.
    """

    _labels: pd.Index
    _leverage: Array
    _studentized: Array
    _cooks: Array
    #: Each row's step in the tangent basis is its row of the basis times its pull.
    _basis: Array
    _pull: Array
    #: How each parameter that moves does so along the basis, and its standard error.
    _moves: Array
    _errors: Mapping[str, float]

    @property
    def k_vars(self) -> int:
        return self._basis.shape[1]

    @cached_property
    def hat_matrix_diag(self) -> pd.Series:
        return pd.Series(self._leverage, self._labels, name="hat_diag")

    @cached_property
    def resid_studentized(self) -> pd.Series:
        return pd.Series(self._studentized, self._labels, name="standard_resid")

    @cached_property
    def d_params(self) -> pd.DataFrame:
        changes = (self._basis @ self._moves.T) * self._pull[:, None]
        return pd.DataFrame(changes, self._labels, list(self._errors), copy=False)

    @cached_property
    def dfbetas(self) -> pd.DataFrame:
        return self.d_params / np.array(list(self._errors.values()))

    @property
    def cooks_distance(self) -> tuple[pd.Series, Array]:
        """Cook's distance, and the upper tail of its F reference distribution."""
        tail = special.fdtrc(self.k_vars, len(self._cooks) - self.k_vars, self._cooks)
        return pd.Series(self._cooks, self._labels, name="cooks_d"), tail

    def summary_frame(self) -> pd.DataFrame:
        """Return the columns ``dfb_*``, ``cooks_d``, ``standard_resid``, ``hat_diag`` and so on."""
        leverage, studentized = self._leverage, self._studentized
        return self.dfbetas.add_prefix("dfb_").assign(
            cooks_d=self._cooks,
            standard_resid=studentized,
            hat_diag=leverage,
            dffits_internal=standardize(studentized * np.sqrt(leverage), 1 - leverage),
        )

    def largest(self, count: int = 5) -> pd.DataFrame:
        """Return the rows of `summary_frame` with the largest Cook's distance."""
        return self.summary_frame().nlargest(count, "cooks_d")

    def __repr__(self) -> str:
        return f"The most influential rows:\n{self.largest()!r}"

    def plot(self, labelled: int = 5, ax: Axes | None = None) -> Axes:
        """Draw Cook's distance by row, and label the largest."""
        distance = pd.Series(self._cooks, self._labels, name="Cook's distance")
        return plots.influence(distance, labelled, ax=ax)

    def plot_leverage(self, labelled: int = 5, ax: Axes | None = None) -> Axes:
        """Draw studentised residuals against leverage, and label the most influential rows."""
        return plots.leverage(self.summary_frame(), labelled, ax=ax)


@dataclass(frozen=True, eq=False, repr=False)
class PosteriorInfluence:
    """How far the posterior moves without each row.

    With ``l`` a row's log likelihood under the draws, ``cpo = 1 / mean(exp(-l))`` is its density
    given the other rows, and ``kl = mean(l) - log(cpo)`` is the Kullback-Leibler divergence from
    the posterior to the one without it.

    Attributes
    ----------
    cpo, kl : Series
    pareto_k : Series
        Above 0.7 the draws miss the posterior without the row, and ``kl`` is likely too small.
    """

    cpo: pd.Series
    kl: pd.Series
    pareto_k: pd.Series

    @property
    def calibration(self) -> pd.Series:
        """The bias of a coin that is as far from a fair one: ``(1 + sqrt(1 - exp(-2 kl))) / 2``."""
        return ((1 + np.sqrt(-np.expm1(-2 * self.kl))) / 2).rename("calibration")

    def summary_frame(self) -> pd.DataFrame:
        """Return ``cpo``, ``kl``, ``calibration`` and ``pareto_k``."""
        columns = self.cpo, self.kl, self.calibration, self.pareto_k
        return pd.DataFrame({column.name: column.to_numpy() for column in columns}, self.kl.index)

    def largest(self, count: int = 5) -> pd.DataFrame:
        """Return the rows of `summary_frame` with the largest divergence."""
        return self.summary_frame().nlargest(count, "kl")

    def __repr__(self) -> str:
        return f"The most influential rows:\n{self.largest()!r}"

    def plot(self, labelled: int = 5, ax: Axes | None = None) -> Axes:
        """Draw the divergence by row, and label the largest."""
        return plots.influence(self.kl.rename("Kullback-Leibler divergence"), labelled, ax=ax)


def influence(
    point: Draws, rows: Rows, held: list[int], errors: Mapping[str, float], labels: pd.Index
) -> Influence:
    """Measure each row at an estimate, whose ``held`` coordinates are at a bound."""
    survey, weights = 1.0, rows.repeats
    if rows.sampling_weights is not None:  # They have no natural scale.
        survey = rows.sampling_weights / np.average(rows.sampling_weights, weights=weights)
        weights = weights * survey
    slopes, regression = mean_slopes(point, rows), point.regression
    reported, by_effects, penalty = np.ones(regression.size, dtype=bool), 0.0, 0.0
    if isinstance(regression, MixedRegression):
        reported[regression.span] = False
        of_effects = effect_slopes(point, rows, regression.root(point.thetas)[0])
        slopes, by_effects, penalty = _absorb(slopes, of_effects, weights, random_parts(rows)[1])
    basis, steps = tangent(slopes, weights, held, penalty)
    own = survey * np.einsum("ij,ij->i", basis, basis)
    leverage = np.minimum(own + survey * by_effects, 1.0)

    free = np.where(leverage < 1 - 1e-9, 1 - leverage, np.nan)
    outcomes = point.outcomes(rows)
    pearson = standardize(outcomes.observed - outcomes.mean[0], outcomes.variance[0] / survey)
    pull = pearson / free
    moves = regression.jacobian(point.thetas)[0] @ steps
    moved = reported & moves.any(axis=1)
    return Influence(
        labels,
        leverage,
        pearson / np.sqrt(free),
        pull**2 * own / basis.shape[1],
        basis,
        pull * np.sqrt(survey),
        moves[moved],
        dict(compress(errors.items(), moved)),
    )


def _absorb(fixed: Array, random: Array, weights: Array, groups: Array) -> tuple[Any, Any, Any]:
    """Solve Henderson's equations for each group's standard normal effects.

    Return the part of the ``fixed`` slopes that the effects do not take up, each row's leverage
    on its own group's effects, and the information that their distribution adds.
    """
    size, weighted = random.shape[1], (weights[:, None] * random)[:, :, None]
    sums = np.zeros((groups.max() + 1, size, size + fixed.shape[1]))
    np.add.at(sums, groups, weighted * np.hstack([random, fixed])[:, None, :])
    covariance = np.linalg.inv(sums[:, :, :size] + np.eye(size))
    taken = covariance @ sums[:, :, size:]
    return (
        fixed - np.einsum("nq,nqk->nk", random, taken[groups]),
        np.einsum("nq,nqr,nr->n", random, covariance[groups], random),
        np.einsum("gqj,gqk->jk", taken, taken),
    )


def posterior_influence(draws: Draws, rows: Rows, labels: pd.Index) -> PosteriorInfluence:
    """Measure each row over the draws, given any random effects."""

    def summarize(loglike: Array) -> Array:
        log_cpo = -log_mean_exp(-loglike, axis=0)
        divergence = np.maximum(loglike.mean(axis=0) - log_cpo, 0.0)
        return np.array([np.exp(log_cpo), divergence, leave_one_out(loglike.T.copy())[1]])

    measures = draws.per_row(rows, lambda outcomes: summarize(outcomes.loglike()))
    names = "cpo", "kl", "pareto_k"
    return PosteriorInfluence(
        *(
            pd.Series(values, labels, name=name)
            for name, values in zip(names, measures, strict=True)
        )
    )


@np.errstate(divide="ignore", invalid="ignore")
def deletion_table(full: ArrayLike, reduced: ArrayLike, bse: ArrayLike) -> pd.DataFrame:
    """Set estimates beside those without some rows, with the change in per cent and in errors."""
    full, reduced, bse = np.asarray(full), np.asarray(reduced), np.asarray(bse)
    changes = {"change_percent": 100 * (reduced - full) / np.abs(full)}
    changes["change_se"] = (reduced - full) / bse
    return pd.DataFrame({"estimate": full, "without": reduced, **changes})
