"""The distribution of a response, row by row, under a batch of parameter vectors."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from plinkglm.arrays import Array, Rows, log_mean_exp


class Units(NamedTuple):
    """The units that information criteria count: one Bernoulli trial, or one continuous value."""

    #: The log likelihood of one such unit under each vector, ``(m, u)``.
    loglike: Array
    #: How many identical units each column stands for, ``(u,)``.
    count: Array  # type: ignore[assignment]
    #: The log likelihood at the mean, over the vectors, of the fitted mean and dispersion.
    plug_in: Array
    #: The row that each column comes from.
    row: Array


class Outcomes(ABC):
    """The distributions of ``n`` rows under ``m`` vectors. Results are ``(m, n)``, unweighted."""

    rows: Rows

    @property
    @abstractmethod
    def mean(self) -> Array:
        """The fitted mean. For a binary response it is the probability, whatever the trials."""

    @property
    @abstractmethod
    def variance(self) -> Array:
        """The variance of `observed`."""

    @property
    def observed(self) -> Array:
        """The response on the scale of `mean`, ``(n,)``."""
        return self.rows.response / self.rows.sizes

    @abstractmethod
    def loglike(self) -> Array:
        """Return the log probability, or density, of each row's response."""

    @abstractmethod
    def deviance(self) -> Array:
        """Return twice the log likelihood ratio of a perfect fit of each row's mean."""

    @abstractmethod
    def cdf(self) -> tuple[Array, Array]:
        """Return the probabilities of a response below the observed one, and of one above it."""

    @abstractmethod
    def simulate(self, rng: np.random.Generator) -> Array:
        """Draw responses; for a binary model, counts of events."""

    @abstractmethod
    def units(self) -> Units:
        """Split the rows into the units of the information criteria."""


def log_binomial_coefficient(trials: Array, events: Array) -> Array:
    """Return the log of ``trials`` choose ``events``."""
    return -np.log1p(trials) - special.betaln(events + 1, trials - events + 1)


def _times(count: Array, log_probability: Array) -> Array:
    """Multiply, so that an impossible outcome that did not happen costs nothing."""
    return count * np.where(count > 0, log_probability, 0.0)


class BinomialOutcomes(Outcomes):
    """Binomial counts, given the log probabilities of an event and of none."""

    def __init__(self, rows: Rows, log_event: Array, log_nonevent: Array) -> None:
        self.rows, self.log_event, self.log_nonevent = rows, log_event, log_nonevent

    @property
    def mean(self) -> Array:
        return np.exp(self.log_event)

    @property
    def variance(self) -> Array:
        return np.exp(self.log_event + self.log_nonevent) / self.rows.sizes

    def _kernel(self) -> Array:
        events, trials = self.rows.response, self.rows.sizes
        return _times(events, self.log_event) + _times(trials - events, self.log_nonevent)

    def loglike(self) -> Array:
        if self.rows.trials is None:
            return np.where(self.rows.response > 0, self.log_event, self.log_nonevent)
        return self._kernel() + log_binomial_coefficient(self.rows.trials, self.rows.response)

    def deviance(self) -> Array:
        share = self.observed
        perfect = -self.rows.sizes * (special.entr(share) + special.entr(1 - share))
        return np.maximum(2 * (perfect - self._kernel()), 0.0)

    def cdf(self) -> tuple[Array, Array]:
        events, trials = self.rows.response, self.rows.sizes
        event, nonevent = self.mean, np.exp(self.log_nonevent)
        if self.rows.trials is None:
            return events * nonevent, (1 - events) * event
        below = stats.binom.sf(trials - events, trials, nonevent)
        return below, stats.binom.sf(events, trials, event)

    def simulate(self, rng: np.random.Generator) -> Array:
        if self.rows.trials is None:
            return (rng.random(self.log_event.shape) < self.mean).astype(np.int64)
        return rng.binomial(np.rint(self.rows.trials).astype(np.int64), self.mean)

    def units(self) -> Units:
        counts = self.rows.weighted_outcomes
        happened, failed = np.flatnonzero(counts[0]), np.flatnonzero(counts[1])
        loglike = np.hstack([self.log_event[:, happened], self.log_nonevent[:, failed]])
        return Units(
            loglike=loglike,
            count=np.concatenate([counts[0][happened], counts[1][failed]]),
            plug_in=log_mean_exp(loglike, axis=0),
            row=np.concatenate([happened, failed]),
        )
