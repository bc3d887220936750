"""Effective sample sizes and R-hat, as defined by Vehtari et al. (2021)."""

from typing import NamedTuple

from arviz_stats.base import array_stats

from plinkglm.arrays import Array


class Mixing(NamedTuple):
    """Each field has an entry for each parameter."""

    ess_bulk: Array
    ess_tail: Array
    rhat: Array


def measure_mixing(draws: Array) -> Mixing:
    """Return the diagnostics of ``(chains, draws, k)`` draws."""
    axes = {"chain_axis": 0, "draw_axis": 1}
    return Mixing(
        array_stats.ess(draws, method="bulk", **axes),
        array_stats.ess(draws, method="tail", prob=(0.05, 0.95), **axes),
        array_stats.rhat(draws, **axes),
    )
