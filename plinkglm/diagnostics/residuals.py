"""Response, Pearson, deviance and randomised quantile residuals.

Each takes `Draws`: a single estimate, or a posterior over which it averages. A row with a
frequency weight stands for that many observations, and its residual is that of any one of them.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from plinkglm.arrays import Array, Rows, log_mean_exp
from plinkglm.bayes.pointwise import Draws
from plinkglm.exceptions import InputError
from plinkglm.likelihoods.outcomes import BinomialOutcomes, Outcomes

#: Frequency weights may be written out as this many observations.
MOST_OBSERVATIONS = 20_000_000


class Residuals(NamedTuple):
    """The fitted mean of each row, and three measures of its distance from the response."""

    fitted: Array
    response: Array
    pearson: Array
    deviance: Array


def residuals(draws: Draws, rows: Rows) -> Residuals:
    """Return the residuals of each row.

    Over a posterior, the Pearson residual uses the predictive variance of one trial or value, and
    the deviance residual is the signed root of the mean deviance (Spiegelhalter et al. 2002).
    """

    def summarize(outcomes: Outcomes) -> Array:
        mean = outcomes.mean
        fitted = mean.mean(axis=0)
        variance = outcomes.variance.mean(axis=0) + mean.var(axis=0) / outcomes.rows.sizes
        deviance = outcomes.deviance().mean(axis=0)
        return np.array([fitted, outcomes.observed - fitted, variance, deviance])

    fitted, error, variance, deviance = draws.per_row(rows, summarize)
    return Residuals(fitted, error, standardize(error, variance), np.sign(error) * deviance**0.5)


@np.errstate(divide="ignore", invalid="ignore")
def standardize(error: Array, variance: Array) -> Array:
    """Divide by the standard deviation, so that a certain outcome that happened gets 0."""
    return np.where(error == 0, 0.0, error / np.sqrt(variance))


def observations(rows: Rows) -> Array:
    """Return the position of each row, as many times as its frequency weight says."""
    if rows.freq_weights is None:
        return np.arange(len(rows))
    copies = np.rint(rows.freq_weights)
    if not np.allclose(copies, rows.freq_weights, rtol=1e-9):
        found = rows.freq_weights[np.abs(copies - rows.freq_weights).argmax()]
        raise InputError(
            f"This check repeats each row freq_weights times, but one weight is {found:g}. "
            "Use whole numbers, or pass survey weights as sampling_weights."
        )
    if copies.sum() > max(MOST_OBSERVATIONS, len(rows)):
        raise InputError(
            f"freq_weights add up to {copies.sum():,.0f} observations, and this check handles "
            f"{MOST_OBSERVATIONS:,}. Give a binary response as counts of events and non-events."
        )
    return np.repeat(np.arange(len(rows)), copies.astype(np.intp))


def written_out(rows: Rows) -> Rows:
    """Return the rows with their frequency weights replaced by repeats."""
    if rows.freq_weights is None:
        return rows
    return replace(rows.take(observations(rows)), freq_weights=None)


def quantile_residuals(draws: Draws, rows: Rows, rng: np.random.Generator) -> Array:
    """Return ``ndtri(u)`` for each of the `observations` (Dunn and Smyth 1996).

    ``u`` is uniform between the predictive cdf just below the response and at it. The nearer tail
    is used, on the log scale, so an outcome of probability 1e-300 still gets a finite residual.
    """
    below, at, above, far = draws.per_row(rows, _log_tails)[:, observations(rows)]
    share = rng.uniform(np.finfo(float).tiny, 1.0, len(at))
    lower = np.logaddexp(below, at + np.log(share))
    upper = np.logaddexp(above, at + np.log1p(-share))
    scores = special.ndtri_exp(np.minimum(lower, upper)) * np.where(lower < upper, 1.0, -1.0)
    # Past 38 standard deviations a continuous tail underflows, and the deviance gives its size.
    return np.where(np.isinf(scores), np.copysign(far, scores), scores)


@np.errstate(divide="ignore")
def _log_tails(outcomes: Outcomes) -> Array:
    """Return the log probabilities below, at and above the response, and the root deviance."""
    below, above = (np.log(tail.mean(axis=0)) for tail in outcomes.cdf())
    at, far = np.full_like(below, -np.inf), np.full_like(below, np.inf)
    if isinstance(outcomes, BinomialOutcomes):
        at = log_mean_exp(outcomes.loglike(), axis=0)
    elif np.isinf(below + above).any():
        far = np.sqrt(outcomes.deviance().min(axis=0))
    return np.array([below, at, above, far])
