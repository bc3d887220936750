"""Approximate a posterior by local normal distributions along its ridge in ``log alpha``.

The posterior is curved and far from normal in ``log alpha``, but close to normal at each value of
it. Gaussian windows of width ``w``, spaced ``h`` apart, add up to a constant, so the posterior is a
sum of its products with them. Each product is narrow in ``log alpha``, and Laplace's method turns
it into one component of a mixture, for little more than one Hessian.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from plinkglm.arrays import Array
from plinkglm.bayes.mixture import Mixture, regular_root
from plinkglm.bayes.mode import starting_points
from plinkglm.bayes.target import Unbounded
from plinkglm.estimation.newton import Objective
from plinkglm.likelihoods.protocol import Derivatives

#: ``w / h``: the windows' sum then ripples by 2%.
_OVERLAP = 0.5
#: Parts this many log units below the highest need no component.
_NEGLIGIBLE = 9.0
#: A climb ends once Newton's step is shorter than one standard deviation, and takes it unseen.
_CLOSE = 1.0
#: A node this far from its forecast, in squared standard deviations, is too far from the last.
_SURPRISING = 6.0
_SHORTER = 0.4 ** np.arange(1.0, 13.0).reshape(3, 4)
_MAX_STEP, _MAX_NODES = 0.8, 60
#: How far the walk goes: in normal scores of a bounded prior, and otherwise in log alpha.
_BOUNDED_REACH, _REACH = 3.0, 7.0


class Node(NamedTuple):
    """A local normal approximation, with the log of its mass."""

    log_mass: float
    mean: Array
    root: Array
    #: The squared distance, in standard deviations, from where the climb began.
    surprise: float


class Windowed:
    """An objective times a Gaussian window on one coordinate."""

    def __init__(self, objective: Objective, index: int, center: float, width: float) -> None:
        self.objective, self.index, self.center, self.width = objective, index, center, width

    def loglike(self, points: Array) -> Array:
        gaps = (points[:, self.index] - self.center) / self.width
        return self.objective.loglike(points) - gaps**2 / 2

    def derivatives(self, point: Array) -> Derivatives:
        value, score, hessian = self.objective.derivatives(point)
        gap = (point[self.index] - self.center) / self.width
        score[self.index] -= gap / self.width
        hessian[self.index, self.index] -= self.width**-2
        return Derivatives(value - gap**2 / 2, score, hessian)


def laplace_mixture(target: Unbounded) -> Mixture:
    """Return a mixture that follows the ridge through each mode that the climbs find."""
    index, nodes = target.profiled, []
    for mode in _modes(target):
        if index is None:
            nodes.append(mode)
        elif not _is_covered(mode.mean, nodes):
            nodes += _walk(target, index, mode)
    log_mass = np.array([node.log_mass for node in nodes])
    kept = np.flatnonzero(log_mass >= log_mass.max() - _NEGLIGIBLE)
    # Laplace's masses are rough, and it is safer to propose too much of a minor part.
    weights = special.softmax(0.9 * log_mass[kept])
    means, roots = (np.array([nodes[i][field] for i in kept]) for field in (1, 2))
    return Mixture(weights, means, roots, np.full(len(kept), 20.0 + 4 * target.size))


def _modes(target: Unbounded) -> list[Node]:
    """Return the distinct local modes that matter, highest first."""
    starts = [target.from_box(start) for start in starting_points(target.box)]
    found = [_climb(target, start, _CLOSE / 4, 100) for start in starts]
    for position in target.spiked:
        is_moved = np.arange(target.size) == position
        moved = [np.where(is_moved, 0.0, start) for start in starts]
        found += [_climb(target, start, _CLOSE / 4, 100) for start in moved]
        starts += moved
    if not target.likelihood.unimodal:
        best = max(found, key=lambda node: node.log_mass)
        for trimmed in target.likelihood.trimmed(target.to_thetas(best.mean[None])[0]):
            start = _climb(Unbounded(trimmed, target.prior), best.mean, _CLOSE, 3).mean
            if not _is_covered(start, found):
                found.append(_climb(target, start, _CLOSE, 12))
    modes: list[Node] = []
    for node in sorted(found, key=lambda node: -node.log_mass):
        contends = not modes or node.log_mass > modes[0].log_mass - _NEGLIGIBLE
        if contends and not _is_covered(node.mean, modes):
            modes.append(node)
    return modes


def _is_covered(point: Array, nodes: list[Node]) -> bool:
    return any(np.linalg.norm(np.linalg.solve(node.root, point - node.mean)) < 2 for node in nodes)


def _climb(objective: Objective, start: Array, close: float, limit: int) -> Node:
    """Approximate the objective around the maximum that is uphill from ``start``."""
    point, here, path = start, objective.derivatives(start), []
    if not np.isfinite(here.value):
        return Node(-np.inf, start, np.eye(len(start)), np.inf)
    for _ in range(limit):
        root = regular_root(here.hessian, inverse=True)
        pull = here.score @ root
        step, promise = root @ pull, pull @ pull
        if promise <= close:
            return _local(here.value + promise / 2, point + step, root, start)
        path.append((here.value, point, root))
        ahead = _advance(objective, point, here, step)
        # At the foot of a funnel, rounding can put a point's derivatives out of range.
        if ahead is None or not np.isfinite(ahead[1].value):
            break
        point, here = ahead
    # Where a dispersion can reach zero, the density rises without end down a funnel that holds
    # no mass. A proposal from its depths would trap the search, so go back to its mouth.
    last, *passed = (_local(*place, start) for place in [(here.value, point, root), *path])
    floor = max(node.log_mass for node in passed) - 2 * _NEGLIGIBLE
    return next(node for node in (last, *passed) if not node.log_mass < floor)


def _local(value: float, point: Array, root: Array, start: Array) -> Node:
    gap = np.linalg.solve(root, point - start)
    return Node(value + np.linalg.slogdet(root).logabsdet, point, root, float(gap @ gap))


def _advance(
    objective: Objective, point: Array, here: Derivatives, step: Array
) -> tuple[Array, Derivatives] | None:
    """Take as much of a step as goes uphill."""
    step = step * min(1.0, (4 + 2 * np.abs(point).max()) / np.abs(step).max())
    there = objective.derivatives(point + step)
    if there.value > here.value:
        return point + step, there
    for lengths in _SHORTER:
        trials = point + lengths[:, None] * step
        values = objective.loglike(trials)
        if values.max() > here.value:
            return trials[values.argmax()], objective.derivatives(trials[values.argmax()])
    return None


def _walk(target: Unbounded, index: int, mode: Node) -> list[Node]:
    """Return nodes across the range of ``log alpha``, closest where the mass is."""
    spacing = float(np.clip(1.3 * np.linalg.norm(mode.root[index]), 1e-6, _MAX_STEP))
    first = _node(target, index, mode.mean, mode.mean[index], spacing)
    nodes = [first]
    for direction in (-1, 1):
        path = _walk_one_way(target, index, first, direction * spacing, nodes)
        nodes += path
        if not target.likelihood.unimodal and path:
            # The ridge can fold. A walk then drops onto another branch, which runs back too.
            floor = max(node.log_mass for node in nodes) - 2 * _NEGLIGIBLE
            fold = max(path, key=lambda node: node.surprise * (node.log_mass > floor))
            if fold.surprise > _SURPRISING and fold.log_mass > floor:
                nodes += _walk_one_way(target, index, fold, -direction * spacing, nodes, True)
    return nodes


def _node(target: Unbounded, index: int, start: Array, center: float, spacing: float) -> Node:
    return _climb(Windowed(target, index, center, _OVERLAP * abs(spacing)), start, _CLOSE, 12)


def _walk_one_way(
    target: Unbounded,
    index: int,
    node: Node,
    step: float,
    known: list[Node],
    is_return: bool = False,
) -> list[Node]:
    is_bounded = np.isfinite([target.box.lower[index], target.box.upper[index]]).all()
    reach = _BOUNDED_REACH if is_bounded else _REACH
    center, peak, nodes = node.mean[index], max(other.log_mass for other in known), []
    shortest = abs(step) / 20
    for _ in range(_MAX_NODES):
        matters = node.log_mass > peak - _NEGLIGIBLE + 2
        if not matters and (center + step / 2) * np.sign(step) > reach:
            break
        # The regression of the other coordinates on this one is the tangent of the ridge.
        tangent = node.root @ node.root[index] / (node.root[index] @ node.root[index])
        ahead = _node(target, index, node.mean + step * tangent, center + step, step)
        is_too_far = ahead.surprise > _SURPRISING and max(node.log_mass, ahead.log_mass) > peak - 5
        if is_too_far and abs(step) > shortest:
            step /= 2
            continue
        if not np.isfinite(ahead.log_mass) or (is_return and _is_covered(ahead.mean, known)):
            break
        falls = ahead.log_mass < min(node.log_mass, peak - _NEGLIGIBLE + 2)
        node, center, peak = ahead, center + step, max(peak, ahead.log_mass)
        nodes.append(node)
        if falls:
            step = np.sign(step) * min(2.5 * abs(step), 1.5)
        elif node.surprise < 1:
            step = np.sign(step) * min(1.2 * abs(step), _MAX_STEP)
    return nodes
