"""Many vectors at once, on one lattice that all groups share.

Small groups need no lattice of their own: one that covers the distribution of the effects and is
fine enough for the largest group serves them all. No mode is then sought, and `conditional`
evaluates all groups together. The error is still estimated, for every vector.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from plinkglm.arrays import BLOCK, Array, blocks, evenly_spaced
from plinkglm.distributions.baselines import LOG_SQRT_2PI, Baseline
from plinkglm.likelihoods.mixed.conditional import IMPOSSIBLE, Conditional, Vectors
from plinkglm.likelihoods.mixed.draws import DRAW_TOLERANCE, pick
from plinkglm.likelihoods.mixed.groups import Groups
from plinkglm.likelihoods.mixed.lattice import (
    Lattice,
    decay,
    lattice,
    normal_radius,
    normal_spacing,
    strip,
)
from plinkglm.threads import in_shares

#: The information in a typical trial about a predictor on the logit scale.
_INFORMATION = 0.2
#: A lattice may cost this many times the first of those that the groups would get on their own.
_AFFORDABLE = 10
#: And this many more for a group with one outcome. Its integrand is wide with a sharp edge, so its
#: own lattice is refined many times.
_ONE_SIDED = 90
#: The groups' errors differ in sign, so the sum of their bounds is at least this much too high.
_CANCELLING = 4
#: The most numbers to hold for one vector.
_LARGEST = 2**23
#: Spacings come from a ladder with this ratio, so that many vectors get the same lattice.
_RUNG = 2 ** (1 / 4)
_PILOTS = 10
#: The error estimate varies with a lattice's shift, and to refuse some shifts would bias the draws.
#: So they keep the spacing that the pilots chose, unless its error is this many times too large.
_SLACK = 4
#: The numbers to hold in one step, for all of its vectors.
_BATCH = 40 * BLOCK


class _Plan(NamedTuple):
    """Some vectors and the rule to try for each. Failures raise its rungs and lengths in place."""

    vectors: Vectors
    #: The slope of ``z`` along each axis.
    steepness: Array
    #: A column for the spacing on each axis, and a last one for the radius.
    rungs: Array
    #: The number of terms of a series.
    lengths: Array
    #: Each lattice's place, in steps.
    shifts: Array
    slack: float = 1.0


class _Attempt(NamedTuple):
    """What one lattice gave for some vectors."""

    vectors: Array
    #: ``(vectors, groups)``; NaN where the lattice was not accurate enough.
    log_integrals: Array
    #: ``(nodes, vectors, groups)`` and ``(vectors, q, nodes)``.
    mass: Array
    points: Array


class SharedLattice:
    """Integrates to within ``tolerance`` of the total log likelihood, where that is cheap."""

    def __init__(self, groups: Groups, baseline: Baseline, tolerance: float) -> None:
        self._groups, self._baseline, self._tolerance = groups, baseline, tolerance
        self._conditional = Conditional(groups, baseline, tolerance / 2)
        q = groups.design.shape[1]
        each = tolerance / groups.weights.sum()
        self._spacing = normal_spacing(_CANCELLING * each)
        self._radius = normal_radius(q, each / 30)
        squares = groups.design_squares
        self._largest = squares[np.einsum("gqq->gq", squares).argmax(axis=0)]
        self._typical = squares.sum(axis=0) / groups.counts.sum()
        self._fewest = len(lattice((self._spacing,) * q, self._radius))
        multiples = _AFFORDABLE + _ONE_SIDED / (1 + groups.rarer_trials)
        self._budget = multiples @ groups.layout.totals * self._fewest

    def log_integrals(self, vectors: Vectors) -> Array:
        """Return the log integrals, ``(vectors, groups)``, or NaN to pass a vector on."""
        out = np.full((len(vectors.alpha), len(self._groups)), np.nan)

        def keep(attempt: _Attempt) -> None:
            out[attempt.vectors] = attempt.log_integrals

        self._settle(self._plan(vectors, with_pilots=len(out) >= 20 * _PILOTS), keep)
        return out

    def draw(self, vectors: Vectors, kinds: Array, rng: np.random.Generator) -> Array:
        """Draw ``u`` for groups of these kinds, ``(vectors, groups, q)``, or NaN to pass it on.

        The lattice is shifted at random, so each draw has the right distribution. But the draws of
        one vector all lie on its lattice, so they are scattered a little, to break their ties.
        """
        count, q = vectors.factors.shape[:2]
        out, axes = np.full((count, q, len(kinds)), np.nan), self._axes(vectors)[1]
        squares = self._groups.design_squares.reshape(-1, q * q)[kinds].T
        shifts, seed = rng.random((count, q)) - 0.5, rng.integers(2**63)

        def keep(attempt: _Attempt) -> None:
            some, logs, mass, points = attempt
            own = np.random.default_rng([seed, some[0]])  # Threads take batches in any order.
            columns = np.arange(len(some))[:, None] * mass.shape[2] + kinds
            nodes = pick(mass.reshape(len(mass), -1), columns, own)
            drawn = np.take_along_axis(axes[some] @ points, nodes[:, None], axis=2)
            # No link gives a trial much more information than 1, which bounds a draw's precision.
            factors = vectors.unit[some, None, None] * vectors.factors[some]
            precision = 1 + (factors @ factors.mT).reshape(-1, 1, q * q) @ squares
            drawn += (own.random(drawn.shape) - 0.5) * np.sqrt(12 * DRAW_TOLERANCE / precision)
            drawn[np.isnan(logs[:, 0])] = np.nan
            out[some] = drawn

        plan = self._plan(vectors, with_pilots=True)
        self._settle(plan._replace(shifts=shifts, slack=_SLACK), keep)
        return out.mT

    def _axes(self, vectors: Vectors) -> tuple[Array, Array]:
        """Return the principal axes of the information on ``u``, and the slope of ``z`` on each."""
        factors = np.nan_to_num(vectors.factors).clip(-1e6, 1e6)
        squares, axes = np.linalg.eigh(factors.mT @ self._typical @ factors)
        return np.abs(vectors.unit[:, None]) * np.sqrt(np.maximum(squares, 0.0)), axes

    def _plan(self, vectors: Vectors, with_pilots: bool) -> _Plan:
        """Turn the vectors so that ``u`` follows `_axes`, and guess the rule that each needs."""
        steepness, axes = self._axes(vectors)
        factors = vectors.factors @ axes
        vectors = vectors._replace(factors=factors)
        # Resolve the narrowest group, and the link.
        information = np.einsum("mij,gik,mkj->mgj", factors, self._largest, factors).max(axis=1)
        ratio = np.sqrt(1 + _INFORMATION * information)
        smooth = strip(self._baseline, vectors.alpha)[:, None]
        ratio = np.maximum(ratio, np.where(smooth > 0, self._spacing * steepness / smooth, 0.0))
        guess = np.column_stack([np.log(ratio) / np.log(_RUNG), np.zeros(len(ratio))])
        lengths, shifts = self._conditional.lengths(vectors), np.zeros(steepness.shape)
        if with_pilots:
            # A few vectors, started too coarse, show by how much this guess is off.
            pilots = evenly_spaced(len(guess), _PILOTS)
            rungs = np.maximum(np.round(guess[pilots]) - 3, 0)
            parts = steepness[pilots], rungs, lengths[pilots], shifts[pilots]
            self._settle(_Plan(vectors.take(pilots), *parts), lambda _: None)
            excess = rungs - guess[pilots]
            guess[:, :-1] += np.quantile(excess[:, :-1].min(axis=1), 0.75)
            guess[:, -1] += np.quantile(excess[:, -1], 0.75)
        return _Plan(vectors, steepness, np.maximum(np.round(guess), 0), lengths, shifts)

    def _settle(self, plan: _Plan, keep: Callable[[_Attempt], None]) -> None:
        """Refine each vector's rule until it is accurate or too large, and report each attempt."""
        pending, q = np.arange(len(plan.rungs)), plan.steepness.shape[1]

        def try_each(batches: list[tuple[Array, Lattice, float]]) -> Array:
            return np.concatenate([self._try(plan, *batch, keep) for batch in batches])

        while True:
            nodes = self._fewest * _RUNG ** (plan.rungs[pending] @ np.r_[np.ones(q), q / 2])
            direct, by_series = self._conditional.costs(nodes, plan.lengths[pending])
            lengths = np.where(by_series < direct, plan.lengths[pending], np.inf)
            is_viable = np.minimum(direct, by_series) <= self._budget
            is_viable &= self._conditional.sizes(nodes, lengths) <= _LARGEST
            if not is_viable.any():
                return
            batches = self._batches(pending[is_viable], plan.rungs, lengths[is_viable])
            pending = np.concatenate(in_shares(try_each, batches))

    def _try(
        self,
        plan: _Plan,
        some: Array,
        rule: Lattice,
        length: float,
        keep: Callable[[_Attempt], None],
    ) -> Array:
        """Integrate some of a plan's vectors on one lattice, and return those that need another."""
        vectors = plan.vectors.take(some)
        points = rule.grid[1:] + (plan.shifts[some] * rule.spacing)[:, :, None]
        values, is_accurate = self._conditional.at(vectors, points, length)
        mass, log_scale = _masses(values, rule, points)
        step = np.linalg.norm(plan.steepness[some] * rule.spacing, axis=1)
        ratio = decay(self._baseline, vectors.alpha, step)
        logs, coarse, short = self._judge(mass, rule, ratio, plan.slack)
        faults = np.column_stack([*[coarse] * len(rule.spacing), short])
        plan.rungs[some] += faults & is_accurate[:, None]
        plan.lengths[some[~is_accurate]] = np.inf
        is_poor = coarse | short | ~is_accurate
        logs[is_poor] = np.nan
        keep(_Attempt(some, logs + log_scale, mass, points))
        return some[is_poor]

    def _batches(
        self, vectors: Array, rungs: Array, lengths: Array
    ) -> Iterator[tuple[Array, Lattice, float]]:
        """Yield some of the vectors at a time, with their lattice and their longest series."""
        order = np.lexsort([lengths, *rungs[vectors].T])
        vectors, lengths = vectors[order], lengths[order]
        keys = np.column_stack([rungs[vectors], np.isinf(lengths)])
        cuts = np.flatnonzero(np.diff(keys, axis=0).any(axis=1)) + 1
        for alike, needs in zip(np.split(vectors, cuts), np.split(lengths, cuts), strict=True):
            *factors, wider = _RUNG ** rungs[alike[0]]
            spacing = tuple(self._spacing / factor for factor in factors)
            rule = lattice(spacing, self._radius * wider**0.5)
            size = self._conditional.sizes(len(rule), needs[-1])
            for part in blocks(len(alike), int(_BATCH // size)):
                yield alike[part], rule, needs[part][-1]

    def _judge(
        self, mass: Array, rule: Lattice, ratio: Array, slack: float
    ) -> tuple[Array, Array, Array]:
        """Return the logs of the sums, and whether the rule was too coarse, or too short."""
        probes = rule.probes.T.astype(mass.dtype)
        sums = (probes @ mass.reshape(len(rule), -1)).reshape(-1, *mass.shape[1:])
        errors = rule.errors(sums, ratio[:, None].astype(mass.dtype), bold=True)
        spacing, radius = (error @ self._groups.weights for error in errors)
        logs = np.log(sums[0], dtype=float)
        # A value that has overflowed leaves NaN, and no other lattice would mend that.
        logs[np.isnan(spacing + radius)] = np.nan
        return logs, spacing > slack * _CANCELLING * self._tolerance, radius > self._tolerance / 2


def _masses(values: Array, rule: Lattice, points: Array) -> tuple[Array, Array]:
    """Turn log likelihoods into integrands whose peak is 1, and return the log of their scale."""
    values -= 0.5 * np.square(points).sum(axis=1).T.astype(values.dtype)[:, :, None]
    peak = values.max(axis=0)
    values -= peak
    # Arithmetic is many times slower where it underflows.
    mass = np.exp(values.clip(-30.0, 0.0, out=values), out=values)
    peak[peak < IMPOSSIBLE / 2] = np.nan
    return mass, np.log(rule.spacing).sum() - len(rule.spacing) * LOG_SQRT_2PI + peak
