"""Pareto-smoothed importance sampling for leave-one-out, for many units at once.

Leaving out a unit weighs each draw by the inverse of its likelihood. The largest weights are
replaced by the quantiles of a generalised Pareto distribution fitted to them (Vehtari, Simpson,
Gelman, Yao and Gabry 2024). ArviZ does the same one unit at a time, which costs more than sampling.
"""

import numpy as np
from scipy import special

from plinkglm.arrays import Array

#: Above this shape the weights are too uneven for their average to be trusted.
UNRELIABLE_K = 0.7
#: Weights whose logs differ by less than this have no tail to smooth. For a near-certain outcome
#: the shape of such differences is often above 0.7, and means nothing.
_FLAT = 0.02


@np.errstate(all="ignore")
def leave_one_out(loglike: Array) -> tuple[Array, Array]:
    """Return each unit's log predictive density without that unit, and its Pareto k.

    ``loglike`` is ``(units, draws)``, with at least 25 draws. k is 0 where the largest weights are
    as good as equal, and infinite where ties leave too few of them to fit.
    """
    draws = loglike.shape[1]
    size = int(min(3 * np.sqrt(draws), draws / 5))
    # Only the values matter: outside the tail, weight times likelihood is one constant.
    ordered = np.partition(loglike, size, axis=1)
    worst = ordered[:, :size].min(axis=1, keepdims=True)
    log_weights = np.subtract(worst, ordered, out=ordered)
    heavy = np.flatnonzero(log_weights[:, size] < -_FLAT)
    log_tail = np.sort(log_weights[heavy, : size + 1], axis=1)
    weights = np.exp(log_weights, out=log_weights)

    pareto_k, log_total = np.zeros(len(loglike)), np.full(len(loglike), np.log(draws))
    if heavy.size:
        smoothed, pareto_k[heavy] = _smooth(np.exp(log_tail))
        weights[heavy, :size] = smoothed
        log_gain = np.where(smoothed > 0, np.log(smoothed) - log_tail[:, 1:], 0.0)
        peak = np.maximum(log_gain.max(axis=1), 0.0)
        total = np.exp(log_gain - peak[:, None]).sum(axis=1) + (draws - size) * np.exp(-peak)
        log_total[heavy] = peak + np.log(total)
    return worst[:, 0] + log_total - np.log(weights.sum(axis=1)), pareto_k


def _smooth(tail: Array) -> tuple[Array, Array]:
    """Smooth increasing weights that end at 1. The first column is the cutoff, and is dropped."""
    cutoff, tail = tail[:, :1], tail[:, 1:]
    shape, scale = _fit_pareto(tail - cutoff)
    exponential = -np.log1p(-(np.arange(tail.shape[1]) + 0.5) / tail.shape[1])
    quantiles = cutoff + scale * np.expm1(shape * exponential) / shape
    fitted = np.isfinite(shape)
    return np.where(fitted, np.minimum(quantiles, 1.0), tail), np.where(fitted, shape, np.inf)[:, 0]


def _fit_pareto(excess: Array) -> tuple[Array, Array]:
    """Return the shape and scale of Zhang and Stephens (2009) for each increasing row."""
    size = excess.shape[1]
    nodes = 30 + int(np.sqrt(size))
    steps = np.sqrt(nodes / (np.arange(nodes) + 0.5)) - 1
    # A grid of shape / scale, on which the shape can be profiled out.
    ratios = steps / (3 * excess[:, int(size / 4 + 0.5) - 1, None]) - 1 / excess[:, -1:]
    terms = ratios[:, :, None] * excess[:, None, :]
    shapes = np.log1p(terms, out=terms).mean(axis=2)
    posterior = special.softmax(size * (np.log(ratios / shapes) - shapes), axis=1)
    ratio = (posterior * ratios).sum(axis=1, keepdims=True)
    shape = np.log1p(ratio * excess).mean(axis=1, keepdims=True)
    # A prior worth ten weights pulls the shape towards 1/2.
    return (size * shape + 5) / (size + 10), shape / ratio
