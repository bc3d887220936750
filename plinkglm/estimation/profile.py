"""The profile likelihood of ``log alpha``: the maximum over all else, at each value of it.

The profile often has several local maxima, or rises all the way to a bound, so one climb from
``alpha = 1`` is not enough. `Profile.walk` visits the whole range, starting each climb from its
neighbour, and `Profile.peaks` says where a joint climb is worth making.
"""

from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import optimize

from plinkglm.arrays import Array
from plinkglm.estimation.newton import (
    EXACT,
    ROUGH,
    Bounds,
    Optimum,
    maximize,
    newton_step,
    resolution_of,
)
from plinkglm.estimation.restarts import GAIN, Landscape, escape

#: The walk's step in log alpha. Slopes at the nodes reveal a peak that lies between two of them.
STEP = 0.7
#: Peaks whose rough height is this far below the best maximum cannot overtake it.
OUTCLASSED = 2.0
#: Nodes this far below the best are not worth restarting.
_CONTENDING = 15.0
#: Cusps can hide this much of a gain from Newton's promise.
_BEYOND_CUSPS = 50.0
#: An unfinished climb this close to an interval's deviance may be on the wrong side of it.
_IN_DOUBT = 0.5
#: Above this log alpha a link is close to its limit, so one restart serves for all of that range.
_NEAR_LIMIT = 2.0
#: A spike is high enough to put a broader maximum outside the 95% interval, and yet holds less
#: than a twentieth of its likelihood. Both are differences of logs.
_SPIKE_HEIGHT, _SPIKE_SHARE = 1.92, 3.0


def cubic_rise(first: Optimum, second: Optimum, index: int, share: Array | float) -> Array:
    """Return the height above one point of a profile, at a share of the way to another.

    It is the cubic through both heights and slopes; by the envelope theorem a slope is a score.
    """
    step, rise = second.theta[index] - first.theta[index], second.value - first.value
    bulge = [step * point.score[index] - rise for point in (first, second)]
    return share * (rise + (1 - share) * ((1 - share) * bulge[0] - share * bulge[1]))


class Profile:
    """The conditional maxima found so far, and the means to find more.

    Parameters
    ----------
    landscape
        The log likelihood, or any other objective.
    index
        The position of ``log alpha`` in its argument.
    bounds
        The range of ``log alpha``.
    others
        The ranges of any other coordinates that have one.
    """

    def __init__(
        self,
        landscape: Landscape,
        index: int,
        bounds: tuple[float, float],
        others: Bounds | None = None,
    ) -> None:
        self.landscape, self.index, self.bounds = landscape, index, bounds
        self.others = others or {}
        self.points: dict[float, Optimum] = {}

    @property
    def best(self) -> Optimum:
        """The highest point so far."""
        return max(self.points.values(), key=lambda point: point.value)

    @cached_property
    def spike(self) -> float:
        """How far the best point rises above the broadest maximum if it is a spike, or else 0.

        A heavy-tailed link with a small alpha is nearly a step, which can cut off a few rows that
        share an outcome by chance. That gains far more than the chi-squared law allows, but only
        in a tiny region of the coefficients. Laplace's approximation of the likelihood's integral
        over them tells such a maximum from one that the data support.
        """
        if self.landscape.unimodal:
            return 0.0
        best, broad = self.best, max(self.points.values(), key=self._log_integral)
        height = best.value - broad.value
        is_narrow = self._log_integral(broad) > self._log_integral(best) + _SPIKE_SHARE
        return float(height) if height > _SPIKE_HEIGHT and is_narrow else 0.0

    def _log_integral(self, point: Optimum) -> float:
        rest = np.arange(len(point.theta)) != self.index
        try:
            root = np.linalg.cholesky(-point.hessian[rest][:, rest])
        except np.linalg.LinAlgError:
            return -np.inf
        return float(np.fmax(point.value - np.log(np.diag(root)).sum(), -np.inf))

    @property
    def top(self) -> float:
        """The height from which deviances are measured: the maximum, less any `spike`."""
        return self.best.value - self.spike

    def add(self, point: Optimum) -> Optimum:
        """Record a conditional maximum, and return the best one known at its alpha."""
        log_alpha = float(point.theta[self.index])
        known = self.points.get(log_alpha)
        if known is None or point.value > known.value - 1e-12 * abs(known.value):
            self.points[log_alpha] = point
        return self.points[log_alpha]

    def holding(self, log_alpha: float) -> Bounds:
        """Return the bounds of a climb at one alpha."""
        return {**self.others, self.index: (log_alpha, log_alpha)}

    def climb(
        self, log_alpha: float, start: Array, tolerance: float = ROUGH, to_beat: float = -np.inf
    ) -> Optimum:
        """Maximise at one alpha from a given start."""
        # Among the cusps of a heavy-tailed link, a climb that is still going is only crawling.
        steps = 300 if self.landscape.unimodal or tolerance < ROUGH else 50
        limits: dict = {"tolerance": tolerance, "to_beat": to_beat, "max_iterations": steps}
        return self.add(maximize(self.landscape, start, self.holding(log_alpha), **limits))

    def at(self, log_alpha: float) -> Optimum:
        """Return the conditional maximum at one alpha, starting from the nearest known ones."""
        if log_alpha in self.points and self.points[log_alpha].converged:
            return self.points[log_alpha]
        # An exact point does not depend on which points were asked for before it.
        tolerance = EXACT if self.landscape.unimodal else ROUGH
        nearest = sorted(self.points, key=lambda known: abs(known - log_alpha))
        for known in nearest[: 1 if self.landscape.unimodal else 2]:
            self.climb(log_alpha, self._extrapolate(self.points[known], log_alpha), tolerance)
        return self.points[log_alpha]

    def _extrapolate(self, point: Optimum, log_alpha: float) -> Array:
        """Follow the tangent of the path of maxima, as far as that helps."""
        rest = np.arange(len(point.theta)) != self.index
        pull = point.hessian[rest, self.index] * (log_alpha - point.theta[self.index])
        starts = np.tile(point.theta, (3, 1))
        starts[:, self.index] = log_alpha
        if np.isfinite(point.value):
            step = newton_step(point.score[rest] + pull, point.hessian[rest][:, rest], 10.0)
            starts[:, rest] += np.outer([1.0, 0.0, 0.5], step)
        values = self.landscape.loglike(starts)
        if not np.isfinite(values.max()):
            return starts[1] * ~rest
        return starts[values.argmax()]

    def grid(self, step: float = STEP) -> list[float]:
        """Return nodes from bound to bound, with ``alpha = 1`` among them if it is in range."""
        lower, upper = self.bounds
        middle = min(max(0.0, lower), upper)
        halves = [
            np.linspace(middle, end, int(np.ceil(abs(end - middle) / step)) + 1)
            for end in self.bounds
        ]
        return np.unique(np.concatenate(halves)).tolist()

    def walk(self, start: Array) -> None:
        """Visit the whole range, outwards from ``alpha = 1``."""
        unimodal = self.landscape.unimodal
        nodes = self.grid(STEP if unimodal else STEP / 2)
        middle = min(nodes, key=abs)
        self.climb(middle, start)
        self._restart(middle)
        split = nodes.index(middle)
        for path in (nodes[split:], nodes[split::-1]):
            for previous, node in pairwise(path):
                # An integral over random effects smooths the cusps that mislead Newton's promise.
                smooth = unimodal or resolution_of(self.landscape) > 0
                to_beat = self.best.value - (0.0 if smooth else _BEYOND_CUSPS)
                self.climb(node, self._extrapolate(self.points[previous], node), to_beat=to_beat)
        if not unimodal:
            self._search_other_branches(nodes)

    def _restart(self, node: float) -> bool:
        """Try restarts at one node, and say whether they found a higher maximum."""
        point = self.points[node]
        return self.add(escape(self.landscape, point, self.holding(node))) is not point

    def _search_other_branches(self, nodes: list[float]) -> None:
        """Restart where it can matter, and follow each better branch for as long as it is one."""
        gain = max(GAIN, resolution_of(self.landscape))
        by_height = sorted(nodes, key=lambda node: -self.points[node].value)
        # Branches multiply as alpha falls, so the lowest nodes are tried more densely.
        spaced = [node for node in (*nodes[:6:2], *nodes[6::4]) if node < _NEAR_LIMIT]
        limit = [nodes[-1]] if by_height[0] < _NEAR_LIMIT else []
        for node in dict.fromkeys([by_height[0], *spaced, *limit]):
            if self.points[node].value < self.best.value - _CONTENDING or not self._restart(node):
                continue
            split = nodes.index(node)
            for path in (nodes[split:], nodes[split::-1]):
                for previous, following in pairwise(path):
                    known = self.points[following].value
                    start = self._extrapolate(self.points[previous], following)
                    if self.climb(following, start).value <= known + gain:
                        break

    def peaks(self) -> list[tuple[float, Array, tuple[float, float]]]:
        """Return the likely height, a start and a bracket for each local maximum, highest first."""
        nodes = sorted(self.points)
        points = [self.points[node] for node in nodes]
        heights = np.array([point.value for point in points])
        found = []
        for i, point in enumerate(points):
            left, right = max(i - 1, 0), min(i + 1, len(nodes) - 1)
            if np.isfinite(point.value) and point.value >= heights[left : right + 1].max():
                found.append((point.value, point.theta, (nodes[left], nodes[right])))
        share = np.linspace(0, 1, 9)
        for (a, first), (b, second) in pairwise(zip(nodes, points, strict=True)):
            if not (first.converged and second.converged):
                continue
            rise, cubic = second.value - first.value, cubic_rise(first, second, self.index, share)
            if cubic.max() > max(rise, 0.0) + GAIN / 100:
                start = first.theta + share[cubic.argmax()] * (second.theta - first.theta)
                found.append((first.value + cubic.max(), start, (a, b)))
        return sorted(found, key=lambda peak: -peak[0])

    def interval(self, deviance: float) -> tuple[float, float]:
        """Return the outermost values of ``log alpha`` whose deviance is at most ``deviance``.

        An end that the data do not close is the bound itself.
        """
        for bound in set(self.bounds) - set(self.points):
            self.at(bound)
        top = self.top

        def excess(log_alpha: float) -> float:
            # The root of the deviance is close to linear, so the search takes few steps.
            point = self.points.get(log_alpha) or self.at(log_alpha)
            if not point.converged and abs(2 * (top - point.value) - deviance) < _IN_DOUBT:
                point = self.at(log_alpha)
            return float(np.sqrt(np.clip(2 * (top - point.value), 0, 1e12)) - np.sqrt(deviance))

        ends = []
        for nodes in (sorted(self.points), sorted(self.points, reverse=True)):
            inside = next(i for i, node in enumerate(nodes) if excess(node) <= 1e-7)
            if inside == 0 or excess(nodes[inside]) > -1e-7:
                ends.append(nodes[inside])
            else:
                ends.append(optimize.brentq(excess, nodes[inside - 1], nodes[inside], xtol=1e-7))
        return ends[0], ends[1]

    def within(self, deviance: float) -> list[Optimum]:
        """Return conditional maxima that cover `interval`, its ends and the best point included."""
        lower, upper = self.interval(deviance)
        count = max(int(np.ceil((upper - lower) / (STEP / 2))), 6)
        return [self.best, *map(self.at, np.linspace(lower, upper, count + 1).tolist())]
