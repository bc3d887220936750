"""DIC, WAIC, leave-one-out and their relatives, from pointwise log likelihoods."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from plinkglm.arguments import check_choice
from plinkglm.arrays import Array, Rows, blocks, log_mean_exp, numbered_copies
from plinkglm.bayes.pointwise import Draws, distinct_observations
from plinkglm.bayes.psis import leave_one_out
from plinkglm.exceptions import InputError
from plinkglm.likelihoods.mixed.likelihood import ROUGH_TOLERANCE, MixedLikelihood
from plinkglm.likelihoods.mixed.regression import random_parts
from plinkglm.likelihoods.patterns import count_patterns
from plinkglm.likelihoods.protocol import Likelihood

#: The deviance has variance about 2 per parameter, and enters DIC, WAIC and LOO twice. So this
#: many draws per parameter give those a Monte Carlo error of 0.2.
_DRAWS_PER_PARAMETER = 200
_FEWEST_DRAWS = 1000
#: Small data get more draws, until draws x distinct rows reaches this.
_CHEAP = 12_000_000
#: The number of groups that are integrated together.
_GROUPS = 512
#: Pareto smoothing needs a tail of five draws.
_FEWEST_FOR_A_TAIL = 25
_UNITS = ("observation", "group")


@dataclass(frozen=True, eq=False)
class Criteria:
    """The information criteria of one fit, and the terms of its leave-one-out estimate.

    The arrays have an entry for each outcome that a row holds, in the order of the rows, or one
    for each group. They therefore line up between any two fits to the same rows.

    Attributes
    ----------
    table : Series
        ``DIC``, ``WAIC``, ``LOO``, ``EAIC``, ``EBIC``, ``IC``, ``mean_deviance``, ``p_D``,
        ``p_WAIC``, ``p_LOO``, ``LOO_se`` and ``max_pareto_k``.
    elpd, pareto_k : ndarray
        The log predictive density of one unit when it is left out, and its Pareto shape.
    count : ndarray
        How many identical units each entry stands for.
    source : ndarray
        The position of the row, or the code of the group, that each entry comes from.
    """

    table: pd.Series
    elpd: Array
    pareto_k: Array
    count: Array
    source: Array


def information_criteria(
    likelihood: Likelihood, thetas: Array, effects: Array | None = None, unit: str | None = None
) -> Criteria:
    """Compute the criteria from posterior draws, without holding a draws x rows matrix.

    With ``l`` the log likelihood of one unit under one draw, ``v`` parameters and ``N`` units:

    - ``mean_deviance`` is ``-2 sum(mean(l))``, and ``p_D`` is its excess over the deviance at the
      posterior mean of each fitted mean and dispersion;
    - DIC, IC, EAIC and EBIC add ``p_D``, ``2 p_D``, ``2 v`` and ``v log N`` to it;
    - WAIC is ``-2 sum(log mean(exp(l)) - var(l))``;
    - LOO is -2 times the Pareto-smoothed leave-one-out log predictive density.

    Parameters
    ----------
    likelihood : Likelihood
    thetas : ndarray
        Draws in working coordinates, ``(m, k)``. On large data they are thinned to as many as
        keep the Monte Carlo error near 0.2.
    effects : ndarray, optional
        A mixed model's random effects for each draw, on which the criteria then condition.
    unit : {None, "observation", "group"}
        By default a unit is one Bernoulli trial or one continuous value. ``"group"`` integrates
        the random effects out, and so judges the prediction of a new group.
    """
    check_unit(unit, isinstance(likelihood, MixedLikelihood))
    if len(thetas) < _FEWEST_FOR_A_TAIL:
        raise InputError(
            f"The criteria need at least {_FEWEST_FOR_A_TAIL} draws, but there are {len(thetas)}. "
            "Sample with a larger ess."
        )
    draws = Draws(likelihood.regression, thetas, None if unit == "group" else effects)
    draws = draws.thinned(draws_needed(draws, likelihood.rows))
    if unit == "group" and isinstance(likelihood, MixedLikelihood):
        terms, count, source = _group_terms(likelihood, draws.thetas)
    else:
        terms, count, source = _observation_terms(draws, likelihood.rows)

    elpd, pareto_k = terms[-2:]
    mean, variance, log_mean, plug_in, loo = terms[:-1] @ count
    deviance, p_d, size = -2 * mean, 2 * (plug_in - mean), likelihood.regression.size
    table = {
        "DIC": deviance + p_d,
        "WAIC": -2 * (log_mean - variance),
        "LOO": -2 * loo,
        "EAIC": deviance + 2 * size,
        "EBIC": deviance + size * np.log(count.sum()),
        "IC": deviance + 2 * p_d,
        "mean_deviance": deviance,
        "p_D": p_d,
        "p_WAIC": variance,
        "p_LOO": log_mean - loo,
        "LOO_se": _standard_error_of_sum(2 * elpd, count),
        "max_pareto_k": pareto_k.max(),
    }
    return Criteria(pd.Series(table), elpd, pareto_k, count, source)


def check_unit(unit: str | None, mixed: bool, choices: tuple[str, ...] = _UNITS) -> None:
    """Refuse a unit that is not among the choices, or groups in a model that has none."""
    if unit is not None:
        check_choice(unit, "unit", choices)
    if unit == "group" and not mixed:
        raise InputError("unit='group' needs a mixed model, with a term such as (1 | g).")


def loo_difference(first: Criteria, second: Criteria) -> tuple[float, float]:
    """Return the first fit's LOO minus the second's, and the standard error of that difference.

    The units are paired, so the error is usually far below either fit's own ``LOO_se``.
    """
    if not (np.array_equal(first.source, second.source) and np.allclose(first.count, second.count)):
        raise InputError(
            "A LOO difference pairs the units of two fits, but these do not match: "
            f"{first.count.sum():g} units in {len(first.count)} entries against "
            f"{second.count.sum():g} in {len(second.count)}. "
            "Fit both models to the same rows, in the same order, and use the same unit."
        )
    difference = 2 * (second.elpd - first.elpd)
    return float(difference @ first.count), _standard_error_of_sum(difference, first.count)


def draws_needed(draws: Draws, rows: Rows) -> int:
    """Return how many draws are enough, or cheap. Counts and single trials get the same number."""
    parameters = draws.thetas.shape[1] + (0 if draws.effects is None else draws.effects[0].size)
    affordable = _CHEAP // count_patterns(rows, enough=_CHEAP // _FEWEST_DRAWS)
    return max(_FEWEST_DRAWS, _DRAWS_PER_PARAMETER * parameters, affordable)


@np.errstate(invalid="ignore", divide="ignore")
def _standard_error_of_sum(values: Array, count: Array) -> float:
    total = count.sum()
    squares = count @ (values - count @ values / total) ** 2
    return float(np.sqrt(squares * total / (total - 1)))


def _summarize(loglike: Array, plug_in: Array | None) -> Array:
    """Reduce ``(draws, units)`` to the mean, variance, log mean, plug-in, elpd and k of each."""
    loglike = np.ascontiguousarray(loglike.T)
    mean, log_mean = loglike.mean(axis=1), log_mean_exp(loglike, axis=1)
    centered = loglike - mean[:, None]
    variance = np.vecdot(centered, centered) / (loglike.shape[1] - 1)
    plug_in = log_mean if plug_in is None else plug_in
    return np.array([mean, variance, log_mean, plug_in, *leave_one_out(loglike)])


def _observation_terms(draws: Draws, rows: Rows) -> tuple[Array, Array, Array]:
    """Return the summaries, count and row of each outcome that a row holds."""
    distinct, kind = distinct_observations(rows)
    parts = []
    for block, outcomes in draws.by_rows(distinct):
        units = outcomes.units()
        summary = _summarize(units.loglike, units.plug_in)
        by_row = np.argsort(units.row, kind="stable")
        parts.append((summary[:, by_row], units.count[by_row], units.row[by_row] + block.start))
    terms, count, owner = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))

    # Give every weighted row the entries of its kind.
    weights = rows.weights
    entries = np.bincount(owner, minlength=len(distinct))[kind] * (weights > 0)
    source, within = numbered_copies(entries)
    entry = np.searchsorted(owner, kind[source]) + within
    return terms[:, entry], count[entry] * weights[source], source


def _group_terms(likelihood: MixedLikelihood, thetas: Array) -> tuple[Array, Array, Array]:
    """Return the summaries, count and code of each group, with its effects integrated out."""
    codes, groups = np.unique(random_parts(likelihood.rows)[1], return_inverse=True)
    rows, parts = replace(likelihood.rows, groups=groups), []
    for block in blocks(len(codes), _GROUPS):
        some = rows.take((block.start <= groups) & (groups < block.stop))
        some = replace(some, groups=random_parts(some)[1] - block.start)
        regression = replace(likelihood.regression, n_groups=len(codes[block]))
        loglike = MixedLikelihood(regression, some, ROUGH_TOLERANCE).loglike_by_group(thetas)
        parts.append(_summarize(loglike, None))
    return np.hstack(parts), np.ones(len(codes)), codes
