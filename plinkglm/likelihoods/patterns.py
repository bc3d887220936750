"""Find rows with the same covariates, so that a likelihood visits each pattern once."""

from dataclasses import replace

import numpy as np

from plinkglm.arrays import Array, Rows
from plinkglm.likelihoods.whitening import row_blocks

#: Larger data are merged only if a sample of this size shows that it pays.
_SAMPLE = 16_384


def pattern_keys(rows: Rows) -> Array:
    """Hash all that sets a row's distribution to 64 bits. Equal rows get equal keys."""
    parts = [rows.exog, rows.offset, rows.exog_scale, rows.exog_re, rows.groups]
    keys = np.empty(len(rows), dtype=np.uint64)
    for block in row_blocks(rows.exog):
        values = np.column_stack([part[block] for part in parts if part is not None])
        bits = (values + 0.0).view(np.uint64)  # Adding zero turns -0.0 into 0.0.
        bits += np.arange(1, bits.shape[1] + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        # The SplitMix64 finaliser: round numbers differ only in a few high bits.
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            bits ^= bits >> np.uint64(shift)
            bits *= np.uint64(factor)
        keys[block] = bits.sum(axis=1)
    return keys


def count_patterns(rows: Rows, enough: int) -> int:
    """Count the distinct rows, stopping early once there are more than ``enough``."""
    count = len(np.unique(pattern_keys(rows.take(slice(4 * enough)))))
    return count if count > enough else len(np.unique(pattern_keys(rows)))


def merge_binary_rows(rows: Rows) -> Rows:
    """Return one row of weighted counts per pattern, or ``rows`` if few of many are repeats.

    The order depends on the patterns alone. So counts, weighted rows and single trials, in any
    order, lead to the same arithmetic.
    """
    if len(rows) > _SAMPLE:
        sample = np.random.default_rng(0).choice(len(rows), _SAMPLE // 2, replace=False)
        if len(np.unique(pattern_keys(rows.take(sample)))) > 0.97 * len(sample):
            return rows
    _, first, pattern = np.unique(pattern_keys(rows), return_index=True, return_inverse=True)
    events, nonevents = (np.bincount(pattern, counts) for counts in rows.weighted_outcomes)
    merged, trials = rows.take(first), events + nonevents
    return replace(merged, endog=events, trials=trials, freq_weights=None, sampling_weights=None)
