"""The posterior mode in the working coordinates."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from plinkglm.arrays import Array
from plinkglm.bayes.densities import StudentT
from plinkglm.bayes.target import Boxed, Chart
from plinkglm.bayes.terms import LogPrior, Marginals
from plinkglm.estimation.newton import ROUGH, Bounds, Optimum, maximize
from plinkglm.estimation.profile import OUTCLASSED, Profile
from plinkglm.estimation.restarts import escape
from plinkglm.exceptions import InputError
from plinkglm.likelihoods.protocol import Likelihood

#: The walk over an unbounded prior covers this much of log alpha, on each side of 0.
_REACH = 7.0


def posterior_mode(likelihood: Likelihood, prior: LogPrior) -> Optimum:
    """Return the highest point of the log posterior, which may lie on the edge of its support."""
    box = Boxed(likelihood, prior)
    bounds, index = box.closed_bounds(), likelihood.regression.profiled
    found = []
    for start in starting_points(box):
        if index is None:
            found.append(escape(box, maximize(box, start, bounds, tolerance=ROUGH), bounds))
        else:
            found += _climb_peaks(box, start, index, bounds)
    best = maximize(box, max(found, key=lambda optimum: optimum.value).theta, bounds)
    theta = box.chart.to_thetas(best.theta[None])[0]
    return replace(best, theta=theta, **box.posterior.derivatives(theta)._asdict())


def starting_points(box: Boxed) -> list[Array]:
    """Return a start inside the box, and more where the prior and the data may each have a mode."""
    likelihood, prior = box.posterior.likelihood, box.posterior.prior
    thetas = [likelihood.start()]
    if prior.rivals:
        chart, loose = Chart(prior.rivals), StudentT(3, 0.0, 2.5)
        centered = chart.from_thetas(thetas[0][None])
        for term in prior.rivals:
            centered[:, term.positions] = term.density.median
        terms = [term for term in prior.terms if term not in prior.rivals]
        terms += [Marginals(term.positions, loose) for term in prior.rivals]
        relaxed = Boxed(likelihood, replace(prior, terms=terms))
        free = maximize(
            relaxed, relaxed.interior(thetas[0]), relaxed.closed_bounds(), tolerance=1e-6
        )
        thetas += [chart.to_thetas(centered)[0], relaxed.chart.to_thetas(free.theta[None])[0]]
    starts = np.array([box.interior(theta) for theta in thetas])
    possible = np.isfinite(box.loglike(starts))
    if not possible.any():
        laws = "; ".join(f"{what} ~ {law}" for what, law in prior.description)
        raise InputError(
            f"No parameters were found that both the data and the priors allow ({laws}). "
            "Use priors with a wider support."
        )
    return list(starts[possible])


def _climb_peaks(box: Boxed, start: Array, index: int, bounds: Bounds) -> Iterator[Optimum]:
    """Walk the prior's range of log alpha, and climb jointly from each contending peak."""
    lower, upper = bounds.get(index, (-np.inf, np.inf))
    walked = max(lower, min(upper, 0.0) - _REACH), min(upper, max(lower, 0.0) + _REACH)
    profile = Profile(box, index, walked, bounds)
    profile.walk(start)
    yield profile.best
    for height, theta, _ in profile.peaks():
        if height > profile.best.value - OUTCLASSED:
            optimum = maximize(box, theta, bounds, tolerance=ROUGH)
            yield escape(box, optimum, bounds)
