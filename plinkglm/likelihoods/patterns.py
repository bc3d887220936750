"""Find rows with the same covariates, so that a likelihood visits each pattern once."""

from dataclasses import replace

import numpy as np

from plinkglm.arrays import Array, Rows
from plinkglm.likelihoods.whitening import row_blocks

#: Larger data are merged only if a sample of this size shows that it pays.
_SAMPLE = 16_384
#: The constants of SplitMix64's finaliser, since round numbers differ only in a few high bits.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIXING = tuple(
    (np.uint64(shift), np.uint64(factor))
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
)


def pattern_keys(rows: Rows) -> Array:
    """Hash all that sets a row's distribution to 64 bits. Equal rows get equal keys."""
    parts = [rows.exog, rows.offset, rows.exog_scale, rows.exog_re, rows.groups]
    keys = np.empty(len(rows), dtype=np.uint64)
    for block in row_blocks(rows.exog):
        # Column by column, so that every loop is a long one.
        values = np.vstack([part[block].T for part in parts if part is not None], dtype=float)
        bits = np.add(values, 0.0, order="C").view(np.uint64)  # That turns -0.0 into 0.0.
        bits += np.arange(1, len(bits) + 1, dtype=np.uint64)[:, None] * _GOLDEN
        for shift, factor in _MIXING:
            bits ^= bits >> shift
            bits *= factor
        bits ^= bits >> np.uint64(31)
        keys[block] = bits.sum(axis=0)
    return keys


def _sorted_patterns(rows: Rows) -> tuple[Array, Array]:
    """Return the order that sorts the rows by key, and where in it each pattern starts."""
    keys = pattern_keys(rows)
    order = keys.argsort()
    keys, is_first = keys[order], np.ones(len(keys), dtype=bool)
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
    return order, is_first.nonzero()[0]


def _count(rows: Rows) -> int:
    return len(_sorted_patterns(rows)[1])


def count_patterns(rows: Rows, enough: int) -> int:
    """Count the distinct rows, stopping early once there are more than ``enough``."""
    count = _count(rows.take(slice(4 * enough)))
    return count if count > enough else _count(rows)


def merge_binary_rows(rows: Rows) -> Rows:
    """Return one row of weighted counts per pattern, or ``rows`` if few of many are repeats.

    The order depends on the patterns alone. So counts, weighted rows and single trials, in any
    order, lead to the same arithmetic.
    """
    if len(rows) > _SAMPLE:
        sample = np.random.default_rng(0).choice(len(rows), _SAMPLE // 2, replace=False)
        if _count(rows.take(sample)) > 0.97 * len(sample):
            return rows
    order, starts = _sorted_patterns(rows)
    events, nonevents = (np.add.reduceat(each[order], starts) for each in rows.weighted_outcomes)
    merged = replace(rows, endog=None, trials=None, freq_weights=None, sampling_weights=None)
    return replace(merged.take(order[starts]), endog=events, trials=events + nonevents)
