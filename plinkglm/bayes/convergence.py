"""Effective sample sizes and R-hat, as defined by Vehtari et al. (2021).

These are ArviZ's numbers. They are computed here, for many parameters at once and with one sort of
each, because on a small model ArviZ's loops take as long as the sampling does.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft, special

from plinkglm.arrays import BLOCK, Array, blocks

#: Up to this length, multiplying every pair of a chain's draws is faster than a Fourier transform.
_SHORT = 128


class Mixing(NamedTuple):
    """Each field has an entry for each parameter. R-hat is NaN for one that never moves."""

    ess_bulk: Array
    ess_tail: Array
    rhat: Array


@np.errstate(all="ignore")
def measure_mixing(draws: Array) -> Mixing:
    """Return the diagnostics of ``(chains, draws, k)`` draws."""
    chains, length, size = draws.shape
    half = length // 2
    count = 2 * chains * half
    # The normal score of each rank, by halves, as ties share their average rank.
    lower = special.ndtri((np.arange(2, count + 2) / 2 - 0.375) / (count + 0.25))
    scores = np.concatenate([lower, -lower[-2::-1]])
    parts = []
    for some in blocks(size, 2 * BLOCK // count):
        whole = draws[:, :, some].transpose(2, 0, 1)
        split = np.concatenate([whole[..., :half], whole[..., -half:]], axis=1)
        bulk, ordered = _normalize(split, scores)
        median = ordered[:, count // 2 - 1 : count // 2 + 1].mean(axis=1)
        folded, _ = _normalize(np.abs(split - median[:, None, None]), scores)
        if length % 2:
            ordered = np.sort(whole.reshape(len(whole), -1))
        # A value is at most a quantile if it is at most the order statistic below that.
        ends = ordered[:, (np.array([0.05, 0.95]) * (ordered.shape[1] - 1)).astype(int)].T
        ess = _ess(np.concatenate([bulk[None], split <= ends[:, :, None, None]]))
        parts.append((ess[0], ess[1:].min(axis=0), np.maximum(_rhat(bulk), _rhat(folded))))
    return Mixing(*np.hstack(parts))


def _normalize(values: Array, scores: Array) -> tuple[Array, Array]:
    """Return the normal scores of each parameter's values, and the values in order."""
    flat = values.reshape(len(values), -1)
    count = flat.shape[1]
    order = (flat.argsort() + count * np.arange(len(flat))[:, None]).ravel()
    ordered = flat.ravel()[order]
    is_first = np.append(True, ordered[1:] != ordered[:-1])
    is_first[::count] = True
    firsts = np.flatnonzero(is_first)
    ties = np.diff(firsts, append=len(order))
    out = np.empty(len(order))
    ranks = np.tile(np.arange(-1, 2 * count - 1, 2), len(flat)).take(firsts) + ties
    out[order] = np.repeat(scores.take(ranks), ties)
    return out.reshape(values.shape), ordered.reshape(flat.shape)


def _rhat(chains: Array) -> Array:
    length, within = chains.shape[-1], chains.var(axis=-1, ddof=1).mean(axis=-1)
    return np.sqrt(chains.mean(axis=-1).var(axis=-1, ddof=1) / within + 1 - 1 / length)


def _lagged_products(chains: Array) -> Array:
    """Return the sum of ``x[t] * x[t + lag]`` over each ``(chains, draws)`` matrix, by lag."""
    length = chains.shape[-1]
    if length <= _SHORT:
        # Rows that are read one entry longer than they were written turn diagonals into columns.
        products = np.zeros((*chains.shape[:-2], length + 1, 2 * length))
        np.matmul(chains.mT, chains, out=products[..., :length, :length])
        flat = products.reshape(*chains.shape[:-2], -1)[..., :-length]
        return flat.reshape(*chains.shape[:-2], length, -1)[..., :length].sum(axis=-2)
    padded = fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(chains, padded).view(float)
    power = np.einsum("...cf,...cf->...f", spectrum, spectrum)
    return fft.irfft(power[..., ::2] + power[..., 1::2], padded)[..., :length]


def _ess(chains: Array) -> Array:
    """Return the ESS of each ``(chains, draws)`` matrix, by Geyer's monotone sequence."""
    length, count = chains.shape[-1], chains.shape[-2] * chains.shape[-1]
    means = chains.mean(axis=-1)
    covariance = _lagged_products(chains - means[..., None]) / count
    total = covariance[..., :1] + means.var(axis=-1, ddof=1)[..., None]
    correlation = 1 - (covariance[..., :1] * length / (length - 1) - covariance) / total
    correlation[..., 0] = 1.0
    usable = 2 * max((length - 1) // 2, 1)
    even = correlation[..., 0:usable:2]
    pairs = even + correlation[..., 1:usable:2]
    is_summed = np.logical_and.accumulate(pairs > 0, axis=-1)
    is_summed[..., -1] = False
    # The first pair left out still gives its even lag, which matters for antithetic chains.
    last = is_summed.sum(axis=-1, keepdims=True)
    spare = np.take_along_axis(np.where(pairs >= 0, even, np.maximum(even, 0)), last, -1)[..., 0]
    time = 2 * np.minimum.accumulate(pairs, axis=-1).sum(axis=-1, where=is_summed) - 1 + spare
    return np.where(total[..., 0] > 0, count / np.maximum(time, 1 / np.log10(count)), count)
