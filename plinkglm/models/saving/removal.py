"""What stands in for the training rows, and for the profile of alpha, once the rows are gone."""

from __future__ import annotations

import copy
from collections import deque
from itertools import pairwise
from typing import Any

import numpy as np

from plinkglm.arrays import Array
from plinkglm.design.inputs import Inputs
from plinkglm.estimation.newton import Optimum
from plinkglm.estimation.profile import STEP, Profile, cubic_rise
from plinkglm.estimation.restarts import escape
from plinkglm.exceptions import InputError

#: A gap between nodes is split until, at its middle, interpolation misses the log likelihood by
#: less than the first of these, and the coordinates by less than the second, in standard errors.
#: The middle is kept too, so the final error is several times smaller.
_HEIGHT, _POSITION = 1e-4, 4e-3
#: A heavy-tailed link's profile has cusps, at which splitting would never end.
_NARROWEST, _MOST_SPLITS = 2e-3, 150


def needs_rows(what: str = "This") -> InputError:
    """Describe a request that only the training rows can answer."""
    return InputError(
        f"{what} needs the training rows, which remove_data() has dropped. Parameters, summaries "
        "and predictions for new data still work; for the rest, use a fit that has its data."
    )


class Removed:
    """An object of which only the given attributes are left."""

    def __init__(self, **kept: Any) -> None:
        vars(self).update(kept)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise needs_rows()

    def __repr__(self) -> str:
        return "<removed with the training rows>"


class RemovedInputs(Removed, Inputs):
    """A model's inputs, of which the schema and the numbers of dropped rows are left."""


class FrozenProfile(Profile):
    """A profile that is known at some nodes, and interpolated between those within ``span``.

    Parameters
    ----------
    index, bounds, spike
        As in `Profile`.
    table : dict
        For each node, in rising order: ``theta``, ``value``, its ``slope`` in ``log alpha``, and,
        unless it is None, the ``covariance`` of ``theta`` given alpha. ``best`` is the position of
        the maximum, and ``span`` the range of ``log alpha`` in which the nodes are dense.
    """

    def __init__(
        self, index: int, bounds: tuple[float, float], spike: float, table: dict[str, Any]
    ) -> None:
        super().__init__(Removed(unimodal=True), index, bounds)
        self.table, self._nodes = table, table["theta"][:, index]
        self.spike = spike
        columns = self._nodes.tolist(), table["theta"], table["value"], table["slope"]
        self.points = {node: self._point(*rest) for node, *rest in zip(*columns, strict=True)}

    def _point(self, theta: Array, value: float, slope: float) -> Optimum:
        score = slope * (np.arange(len(theta)) == self.index)
        return Optimum(theta, float(value), score, np.empty((0, 0)), True, 0)

    @property
    def best(self) -> Optimum:
        return self.points[self._nodes[self.table["best"]]]

    def grid(self, step: float = STEP) -> list[float]:
        return list(self.points)

    def at(self, log_alpha: float) -> Optimum:
        if log_alpha in self.points:
            return self.points[log_alpha]
        lower, upper = self.table["span"]
        if not lower <= log_alpha <= upper:
            ends = "{:.3g} to {:.3g}".format(*np.exp([lower, upper]))
            raise needs_rows(f"The profile at alpha = {np.exp(log_alpha):.3g}, outside {ends},")
        place, share = self._locate(log_alpha)
        left, right = (self.points[node] for node in self._nodes[place : place + 2])
        theta, value = _between(left, right, self.index, share)
        theta[self.index] = log_alpha
        return self._point(theta, min(value, self.best.value), np.nan)

    def covariance(self, point: Optimum) -> Array:
        """Return the covariance of the coordinates, given alpha, at a point of the profile."""
        place, share = self._locate(point.theta[self.index])
        pairs = zip((1 - share, share), self.table["covariance"][place : place + 2], strict=True)
        return np.sum([weight * matrix for weight, matrix in pairs if weight], axis=0)

    def _locate(self, log_alpha: float) -> tuple[int, float]:
        """Return the node on the left, and the share of the way to the next one."""
        place = int(np.clip(np.searchsorted(self._nodes, log_alpha) - 1, 0, len(self._nodes) - 2))
        left, right = self._nodes[place : place + 2]
        return place, (log_alpha - left) / (right - left)


def _between(left: Optimum, right: Optimum, index: int, share: float) -> tuple[Array, float]:
    """Interpolate the coordinates by a line, and the height by the cubic through both slopes."""
    theta = left.theta + share * (right.theta - left.theta)
    return theta, left.value + float(cubic_rise(left, right, index, share))


def freeze(fit: Any, profile: Profile) -> dict[str, Any]:
    """Tabulate a fit's profile for `FrozenProfile`, as far as its 99.99% interval reaches."""
    index, inflation = profile.index, fit._inflation(profile.index)
    follows = fit._predicts_along_profile
    if follows:
        profile.within(fit._critical(0.05) ** 2 * inflation)
    best = profile.best
    profile = copy.copy(profile)  # Other results can share it.
    profile.points = dict(profile.points)
    if profile.bounds[0] < 0 < profile.bounds[1]:
        profile.add(escape(profile.landscape, profile.at(0.0), profile.holding(0.0)))
    for node in list(profile.points):
        profile.at(node)  # The search left those unfinished that could not win.
    span = profile.interval(fit._critical(1e-4) ** 2 * np.nan_to_num(inflation, nan=1.0))
    _refine(profile, span, follows)

    points = sorted((profile.points | {float(best.theta[index]): best}).items())
    covariances = None
    if follows:
        held, covariances = (
            sorted({*fit._held, index}),
            np.zeros((len(points), *best.hessian.shape)),
        )
        for place, (node, point) in enumerate(points):
            if span[0] <= node <= span[1]:
                covariances[place] = fit._cov_at(point, held)
    return {
        "theta": np.array([point.theta for _, point in points]),
        "value": np.minimum([point.value for _, point in points], best.value),
        "slope": np.array([point.score[index] for _, point in points]),
        "covariance": covariances,
        "best": [point for _, point in points].index(best),
        "span": list(span),
    }


def _refine(profile: Profile, span: tuple[float, float], follows: bool) -> None:
    """Add nodes within ``span`` until it can be interpolated."""
    index, noise = profile.index, 3 * getattr(profile.landscape, "resolution", 0.0)
    gaps = deque(pairwise(node for node in sorted(profile.points) if span[0] <= node <= span[1]))
    splits = 0
    while gaps and splits < _MOST_SPLITS:
        left, right = gaps.popleft()
        if right - left < _NARROWEST * min(span[1] - span[0], 10.0):
            continue
        splits, middle = splits + 1, (left + right) / 2
        theta, value = _between(profile.points[left], profile.points[right], index, 0.5)
        point = profile.at(middle)
        miss = point.theta - theta
        strays = follows and abs(miss @ point.hessian @ miss) > _POSITION**2 + noise
        if strays or abs(point.value - value) > _HEIGHT + noise:
            gaps += [(left, middle), (middle, right)]
