"""Simulated envelopes with a simultaneous band and a p-value.

A normal plot of quantile residuals sees the shape of a count's or a measurement's distribution.
On 0/1 data it is nearly blind, because each residual is mostly its own random number. A wrong link
shows there as a run of residuals of one sign along the fitted values, which their running sum
reveals (Su and Wei 1991; Lin, Wei and Ying 2002).

A fit pulls its residuals towards zero. Simulated ones that were not pulled likewise would give a
band too wide to flag anything, so both envelopes repeat the estimation on every simulation.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from plinkglm import plots
from plinkglm.arguments import check_coverage
from plinkglm.arrays import Array, Rows
from plinkglm.bayes.pointwise import Draws
from plinkglm.diagnostics.residuals import observations, quantile_residuals, written_out
from plinkglm.diagnostics.tangent import mean_slopes, tangent
from plinkglm.estimation.newton import ROUGH, maximize
from plinkglm.estimation.sandwich import Dependence
from plinkglm.exceptions import InputError
from plinkglm.likelihoods.outcomes import BinomialOutcomes
from plinkglm.likelihoods.protocol import Likelihood

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The most points at which a curve is compared with its simulations.
_POINTS = 200
#: The default number of simulations keeps simulations x rows near this.
_AFFORDABLE = 30_000_000
_FEWEST, _USUAL, _MOST = 199, 999, 100_000
#: The normal envelope refits up to this many rows. On more, it takes the parameters as known.
_REFIT_ROWS = 5_000
#: A refit starts from the estimate, so it needs few steps, and keeps log alpha this near to it.
_REFIT_STEPS, _REFIT_LOG_ALPHA = 10, 2.0
#: No part of a running sum's band is narrower than this share of the widest. Otherwise a single
#: improbable outcome at either end would decide the test.
_NARROWEST = 0.25


@dataclass(frozen=True, eq=False, repr=False)
class Envelope:
    """A curve of residuals, and the band that the model's own simulations stay wholly inside.

    Attributes
    ----------
    frame : DataFrame
        ``observed``, ``expected``, ``lower`` and ``upper``, indexed by the horizontal axis.
    pvalue : float
        The share of curves, the observed one included, that stray at least as far as it does.
    level : float
        The chance that a curve from the model stays inside the band at every point.
    label : str
        What the curve shows.
    """

    frame: pd.DataFrame
    pvalue: float
    level: float
    label: str

    @property
    def outside(self) -> bool:
        """Whether the curve leaves the band, which is when ``pvalue <= 1 - level``."""
        return self.pvalue <= 1 - self.level + 1e-12

    def __repr__(self) -> str:
        where = "leaves" if self.outside else "stays inside"
        return (
            f"<Envelope: the curve {where} the {100 * self.level:g}% band, p = {self.pvalue:.3g}>"
        )

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the curve in its band."""
        title = f"Simulated envelope, p = {self.pvalue:.3g}"
        return plots.envelope(self.frame, self.level, ylabel=self.label, title=title, ax=ax)


@dataclass(frozen=True)
class Options:
    """How to simulate an envelope."""

    #: The coordinates at a bound, which a refit leaves there.
    held: list[int]
    level: float
    simulations: int | None
    rng: np.random.Generator

    def count(self, affordable: int) -> int:
        """Check the options, and return the number of simulations."""
        level, asked = self.level, self.simulations
        check_coverage(level, most=1 - 1 / _MOST)
        needed = max(int(np.ceil(1 / (1 - self.level) - 1e-9)) - 1, 2)
        if asked is None:
            return max(min(affordable, _USUAL), _FEWEST, needed)
        if not isinstance(asked, int | np.integer) or not needed <= asked <= _MOST:
            raise InputError(
                f"simulations must be a whole number from {needed} to {_MOST:,} for a band of "
                f"level {level:g}, but it is {asked!r}."
            )
        return asked


def cumulative_envelope(
    point: Draws,
    rows: Rows,
    along: pd.Series | None,
    options: Options,
    dependence: Dependence | None = None,
) -> Envelope:
    """Sum the residuals in the order of the fitted values, or ``along`` a variable.

    To first order a refit projects the residuals off the `tangent`. The observed residuals are
    projected too, so ``point`` may be any good estimate. With a ``dependence`` the sample need
    not follow the model, so its own residuals set the spread.
    """
    units = observations(rows) if rows.groups is None else rows.groups[observations(rows)]
    along = None if along is None else along.iloc[observations(rows)]
    rows, rng = written_out(rows), options.rng
    simulations = options.count(_AFFORDABLE // len(rows))
    outcomes = point.outcomes(rows)
    mean, variance, sizes, weights = (
        outcomes.mean[0],
        outcomes.variance[0],
        rows.sizes,
        rows.weights,
    )
    binary = isinstance(outcomes, BinomialOutcomes)
    name = "Fitted probability" if binary else "Fitted mean"
    name, position = (name, mean) if along is None else (str(along.name), along.to_numpy())
    worth = weights * (sizes * np.sqrt(variance) if binary else 1.0)
    edges = _edges(position, worth**2)
    bins = np.searchsorted(edges, position)

    def running(pearson: Array) -> Array:
        return np.bincount(bins, worth * pearson).cumsum()

    basis = tangent(mean_slopes(point, rows), weights, options.held).basis
    absorbed = np.array([running(column) for column in basis.T]).reshape(-1, len(edges))
    per_sd = np.divide(1, np.sqrt(variance), out=np.zeros_like(mean), where=variance > 0)
    projector = np.ascontiguousarray(basis.T * (weights * per_sd))
    per_error = weights * (sizes if binary else per_sd)

    def curve(error: Array) -> Array:
        return np.bincount(bins, per_error * error).cumsum() - (projector @ error) @ absorbed

    error = outcomes.observed - mean

    def simulate() -> Array:
        if dependence is None:
            return outcomes.simulate(rng)[0] / sizes - mean
        return error * dependence.multipliers(units, rng)

    curves = np.array([curve(error), *(curve(simulate()) for _ in range(simulations))])
    spread = np.sqrt(np.mean(curves**2, axis=0))
    if spread.max() <= 1e-6 * np.linalg.norm(worth):
        raise InputError(
            f"The model fits the total at every value of {name!r} exactly, so a running sum has "
            "nothing to check. Use kind='quantile', or sum along a covariate with more values."
        )
    label = "Excess events, summed" if binary else "Pearson residuals, summed"
    spread = np.maximum(spread, _NARROWEST * spread.max())
    index = pd.Index(edges, name=name)
    return _band(curves, np.zeros(len(edges)), spread, index, options.level, label)


def quantile_envelope(point: Draws, likelihood: Likelihood, options: Options) -> Envelope:
    """Compare the ordered quantile residuals with those of responses simulated at ``point``."""
    require_random_sample(likelihood.rows, "A normal envelope")
    rows, rng = written_out(likelihood.rows), options.rng
    outcomes = point.outcomes(rows)
    ranks = _ranks(len(rows))
    single_trials = isinstance(outcomes, BinomialOutcomes) and rows.sizes.max() == 1
    if single_trials or point.effects is not None or len(rows) > _REFIT_ROWS:
        # With known parameters, simulated residuals are standard normal whatever the model.
        simulations = options.count(_USUAL)
        observed = np.sort(quantile_residuals(point, rows, rng))[ranks]
        gaps = np.diff(ranks, prepend=-1, append=len(rows))
        sums = rng.standard_gamma(gaps, (simulations, len(gaps))).cumsum(axis=1)
        simulated = special.ndtri(sums[:, :-1] / sums[:, -1:])
    else:
        simulations = options.count(_FEWEST)
        ordered = _refitted_residuals(point, likelihood, rows, options.held, rng)
        observed = ordered(rows.response)[ranks]
        responses = (outcomes.simulate(rng)[0] for _ in range(simulations))
        simulated = np.array([ordered(response)[ranks] for response in responses])
    index = pd.Index(special.ndtri((ranks + 0.625) / (len(rows) + 0.25)), name="Normal quantile")
    curves = np.vstack([observed, simulated])
    low, center, high = np.quantile(curves, [0.1, 0.5, 0.9], axis=0)
    spread = np.maximum(high - low, 1e-12)
    return _band(curves, center, spread, index, options.level, "Quantile residual")


def require_random_sample(rows: Rows, what: str) -> None:
    """Refuse sampling weights, under which the sample's responses need not follow the model."""
    if rows.sampling_weights is not None:
        raise InputError(
            f"{what} simulates the sample from the model, but with sampling_weights the model "
            "describes the population. Use envelope(kind='cumulative'), which allows for them."
        )


def _refitted_residuals(
    point: Draws, likelihood: Likelihood, rows: Rows, held: list[int], rng: np.random.Generator
) -> Callable[[Array], Array]:
    """Return the map from a response to its ordered residuals at its own maximum likelihood."""
    start, bounds = point.thetas[0], {}
    if (position := point.regression.profiled) is not None:
        reach = 0.0 if position in held else _REFIT_LOG_ALPHA
        bounds[position] = start[position] - reach, start[position] + reach

    def ordered(response: Array) -> Array:
        sample = replace(rows, endog=response.astype(float))
        best = maximize(
            likelihood.on(sample), start, bounds, tolerance=ROUGH, max_iterations=_REFIT_STEPS
        )
        return np.sort(quantile_residuals(replace(point, thetas=best.theta[None]), sample, rng))

    return ordered


def _edges(position: Array, variance: Array) -> Array:
    """Return the upper ends of the bins: half spaced by variance, and half by rows."""
    distinct, code = np.unique(position, return_inverse=True)
    if len(distinct) <= _POINTS:
        return distinct
    gathered = np.bincount(code, variance).cumsum()
    shares = np.linspace(0, 1, _POINTS // 2)
    by_rows = np.rint(shares * (len(distinct) - 1)).astype(np.intp)
    return distinct[np.union1d(by_rows, np.searchsorted(gathered, shares * gathered[-1]))]


def _ranks(size: int) -> Array:
    """Return positions among ``size`` ordered values, all of them in the tails."""
    if size <= _POINTS:
        return np.arange(size)
    reach = special.ndtri(1 - 0.5 / size)
    return np.unique((special.ndtr(np.linspace(-reach, reach, _POINTS)) * size).astype(np.intp))


def _band(
    curves: Array, center: Array, spread: Array, index: pd.Index, level: float, label: str
) -> Envelope:
    """Widen ``center +- spread`` until it holds that share of the curves from end to end.

    The first curve is the observed one. It must have had the same part as the others in setting
    the centre and the spread, or it would stray further by chance alone.
    """
    distances = (np.abs(curves - center) / spread).max(axis=1)
    stray, strays = distances[0], np.sort(distances[1:])
    # Discrete responses tie, up to rounding.
    pvalue = (1 + np.count_nonzero(strays >= stray * (1 - 1e-9))) / (1 + len(strays))
    reach = spread * strays[-int((1 - level) * (1 + len(strays)) + 1e-9)] * (1 + 1e-9)
    columns = {"observed": curves[0], "expected": center}
    frame = pd.DataFrame({**columns, "lower": center - reach, "upper": center + reach}, index)
    return Envelope(frame, float(pvalue), level, label)
