"""The probability of an event, averaged over the random effects.

Whatever their dimension, the effects add one normal variable to a row's argument. So the average
is the likelihood of a group with a single trial, and the same quadrature computes it.
"""

from typing import NamedTuple

import numpy as np

from plinkglm.arrays import BLOCK, Array, blocks
from plinkglm.distributions import power
from plinkglm.distributions.baselines import LOG_2, LOG_SQRT_2PI, Baseline, minus_log1mexp
from plinkglm.likelihoods.mixed.integrands import Integrands, Layout
from plinkglm.likelihoods.mixed.lattice import decay, lattice, normal_radius, normal_spacing, strip
from plinkglm.likelihoods.mixed.quadrature import Tolerance, integrate
from plinkglm.likelihoods.mixed.scores import Scores

#: Each rung has 1.4 times the nodes. Beyond this one, a rule for each row costs less.
_HIGHEST_RUNG = 10


class _Rows(NamedTuple):
    """The averages to take of ``G**alpha`` or, on the ``second`` side, of its complement."""

    baseline: Baseline
    second: bool
    z: Array
    sd: Array
    alpha: Array
    slopes: bool


@np.errstate(all="ignore")
def average(
    baseline: Baseline, z: Array, sd: Array, alpha: Array, tolerance: float, slopes: bool = False
) -> tuple[Array, Array, Array]:
    """Return the logs of the mean of ``G(z + sd * u)**alpha`` and of its complement.

    The arguments are vectors. With ``slopes``, the last result holds the derivatives of the log
    odds in ``z``, in ``sd`` and in ``log alpha``, ``(n, 3)``.
    """
    # Integrate the smaller of the two, from which the other follows without loss.
    second = power.log_cdf(baseline, z, alpha) > -LOG_2
    own, scores = np.empty(len(z)), np.empty((len(z), 3 * slopes))
    for side, is_second in ((~second, False), (second, True)):
        rows = _Rows(baseline, is_second, z[side], sd[side], alpha[side], slopes)
        found = _on_common_lattices(rows, tolerance)
        left = np.flatnonzero(np.isnan(found[:, 0]))
        for block in blocks(len(left), BLOCK):
            found[left[block]] = _one_by_one(rows, left[block], tolerance)
        own[side], scores[side] = found[:, 0], np.nan_to_num(found[:, 1:])
    other = -minus_log1mexp(-np.minimum(own, 0.0))
    scores *= (np.where(second, -1.0, 1.0) / np.exp(other))[:, None]
    return np.where(second, other, own), np.where(second, own, other), scores


def _on_common_lattices(rows: _Rows, tolerance: float) -> Array:
    """Return the log averages and any scores, without finding modes; NaN where that falls short."""
    baseline, second, z, sd, alpha, slopes = rows
    out, widest = np.full((len(z), 1 + 3 * slopes), np.nan), normal_spacing(tolerance)
    needed = -2 * np.pi * strip(baseline, alpha) / np.log(tolerance) / np.abs(sd)
    rungs = np.ceil(2 * np.log2(1.1 * np.hypot(1, widest / needed)))
    for rung in np.unique(rungs[rungs <= _HIGHEST_RUNG]):
        spacing, alike = widest / 2 ** (rung / 2), np.flatnonzero(rungs == rung)
        rule = lattice((spacing,), normal_radius(1, tolerance) + 2)
        probes = rule.probes.T * spacing * np.exp(-0.5 * rule.grid[1] ** 2 - LOG_SQRT_2PI)
        for block in blocks(len(alike), 2 * BLOCK // len(rule)):
            some = alike[block]
            arguments = baseline, rule.grid.T @ np.array([z[some], sd[some]]), alpha[some]
            if slopes:
                terms = (power.log_sf_terms if second else power.log_cdf_terms)(*arguments, 1)
            logs = (
                terms.value if slopes else (power.log_sf if second else power.log_cdf)(*arguments)
            )
            values = np.exp(np.maximum(logs, -690.0))
            sums = probes @ values
            found = [np.log(sums[0])]
            if slopes:
                found += [*(probes[0] * rule.grid) @ (values * terms.z) / sums[0]]
                found += [probes[0] @ (values * terms.a) / sums[0]]
            ratio = decay(baseline, alpha[some], spacing * np.abs(sd[some]))
            valid = (sum(rule.errors(sums, ratio)) <= tolerance) & (sums[0] > 1e-250)
            out[some] = np.where(valid & np.isfinite(sum(found)), found, np.nan).T
    return out


def _one_by_one(rows: _Rows, some: Array, tolerance: float) -> Array:
    """Return the same for some of the rows, each by a rule of its own."""
    count = len(some)
    integrands = Integrands(
        rows.baseline,
        Layout(np.outer([not rows.second, rows.second], np.ones(count, dtype=np.intp))),
        rows.alpha[some],
        rows.z[some],
        rows.sd[some, None],
        counts=np.ones(count),
        source=np.zeros(count, dtype=np.intp),
    )
    logs, sums = np.empty(count), Scores(integrands, np.ones((1, 2)), np.arange(2))
    for patch in integrate(integrands, Tolerance(tolerance, tolerance), np.zeros((count, 1))):
        logs[patch.items] = patch.log_integral
        if rows.slopes:
            sums.add(patch)
    return np.column_stack([logs, sums.scores[:, : 3 * rows.slopes]])
