"""Every group's log likelihood, given effects that all groups share.

*Directly*, each covariate pattern is evaluated once at each node, however many groups hold it, and
a matrix product sums the patterns to groups. Continuous covariates leave nothing to share. But
patterns of one *class*, which have the same outcome and the same design of random effects, differ
only in their fixed part ``a``, and their log probability at a node is a smooth function of it:

    log P(a + random part) = sum over m of c[m, node] * T[m](a),

with ``T`` the Chebyshev polynomials on the range of ``a``. So *by series*, a group needs only its
sums of about ten polynomials, which serve every node. The last coefficients show the error.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from scipy import sparse

from plinkglm.arrays import BLOCK, Array, Rows, blocks
from plinkglm.distributions import power
from plinkglm.distributions.baselines import Baseline
from plinkglm.likelihoods.mixed.groups import Groups
from plinkglm.likelihoods.mixed.lattice import strip
from plinkglm.likelihoods.patterns import pattern_keys

#: Stands for the log of 0, which a product with a dense matrix would turn into NaN.
IMPOSSIBLE = -1e9
#: Single precision serves from this tolerance, and from this much for each trial.
_SINGLE, _SINGLE_PER_TRIAL = 0.01, 2e-7
#: With fewer patterns in a class than this, on average, no series is short enough to pay.
_FEWEST_IN_CLASS = 8
_LONGEST_SERIES = 100
_FORMULAS = power.log_cdf, power.log_sf


class Vectors(NamedTuple):
    """A cell's argument is ``features @ loadings + unit * design @ factors @ u``."""

    loadings: Array
    factors: Array
    unit: Array
    alpha: Array

    def take(self, index: Array | slice) -> Vectors:
        """Return some of the vectors."""
        return Vectors(*(part[index] for part in self))

    def random(self, points: Array) -> Array:
        """Turn ``u`` ``(vectors, q, nodes)`` into the factors of the design, in the same shape."""
        return self.unit[:, None, None] * self.factors @ points


class Conditional:
    """Gives log likelihoods, ``(nodes, vectors, groups)``, to within ``tolerance`` in total."""

    def __init__(self, groups: Groups, baseline: Baseline, tolerance: float) -> None:
        self._baseline, self._trials = baseline, groups.trials @ groups.weights
        self._per_trial = tolerance / self._trials
        is_rough = tolerance >= _SINGLE and self._per_trial >= _SINGLE_PER_TRIAL
        self.dtype: np.dtype = np.dtype(np.float32 if is_rough else np.float64)

        layout = groups.layout
        _, first, pattern = np.unique(groups.keys, return_index=True, return_inverse=True)
        side = (first >= layout.sides[1].start).astype(np.uint64)
        classes = side << np.uint64(63) | pattern_keys(Rows(groups.design[first])) >> np.uint64(1)
        order = np.argsort(classes, kind="stable")
        pattern, first = np.argsort(order)[pattern], first[order]
        _, self._starts, self._class_sizes = np.unique(
            classes[order], return_index=True, return_counts=True
        )
        self._split = int(len(side) - side.sum())
        self._features = groups.features[first].astype(self.dtype, order="F")
        self._design = groups.design[first]
        self.shape = len(groups), len(first)
        entries = groups.counts.astype(self.dtype), (layout.owner, pattern)
        self._counts = sparse.coo_array(entries, self.shape)

    @cached_property
    def _columns(self) -> Array:
        return np.hstack([self._features, self._design], dtype=self.dtype)

    @cached_property
    def _by_group(self) -> Array | sparse.csr_array:
        return _quickest(self._counts)

    @cached_property
    def _by_class_and_group(self) -> Array | sparse.csr_array:
        (groups, patterns), (group, pattern) = self.shape, self._counts.coords
        classes = np.searchsorted(self._starts, pattern, side="right") - 1
        entries = self._counts.data, (classes * groups + group, pattern)
        return _quickest(sparse.coo_array(entries, (len(self._starts) * groups, patterns)))

    def lengths(self, vectors: Vectors) -> Array:
        """Return how many terms each vector's series is likely to need; infinity if too many."""
        out = np.full(len(vectors.alpha), np.inf)
        if self.shape[1] >= _FEWEST_IN_CLASS * len(self._starts):
            for some in blocks(len(out), max(8 * BLOCK // self.shape[1], 8)):
                out[some] = self._fixed_parts(vectors.loadings[some])[2].max(axis=1)
            rate = np.arcsinh(1.3 * strip(self._baseline, vectors.alpha) / out)
            out = np.ceil(np.log(1 + 1 / self._per_trial) / rate) + 3
        return np.where(out <= _LONGEST_SERIES, out, np.inf)

    def costs(self, nodes: Array | int, lengths: Array) -> tuple[Array, Array]:
        """Return the work for a vector, directly and by series, in log probabilities computed."""
        (groups, patterns), cells, classes = self.shape, self._counts.nnz, len(self._starts)
        per_term = (patterns + cells) / 12 + classes * (groups / 3 + nodes * (2 + groups / 120))
        per_node = patterns + groups + cells / 8
        return np.multiply(nodes, per_node), nodes * groups + lengths * per_term

    def sizes(self, nodes: Array | int, lengths: Array) -> Array:
        """Return about how many numbers are held for a vector."""
        (groups, patterns), terms = self.shape, lengths * len(self._starts)
        by_series = np.maximum(nodes * groups + terms * (groups + 4 * nodes), 2 * patterns)
        return np.where(np.isinf(lengths), np.multiply(nodes, max(self.shape)), by_series)

    def at(self, vectors: Vectors, points: Array, length: float) -> tuple[Array, Array]:
        """Evaluate at values of ``u``, ``(vectors, q, nodes)``, and say which vectors succeeded.

        A series has at most ``length`` terms; infinity stands for the direct way.
        """
        if np.isinf(length):
            return self._directly(vectors, points), np.ones(len(points), dtype=bool)
        return self._by_series(vectors, points, int(length))

    def _directly(self, vectors: Vectors, points: Array) -> Array:
        count, q, nodes = points.shape
        random = vectors.random(points).transpose(1, 2, 0).reshape(q, -1)
        coefficients = np.vstack([np.tile(vectors.loadings.T, nodes), random], dtype=self.dtype)
        columns, alpha = self._columns, np.tile(vectors.alpha.astype(self.dtype), nodes)
        terms = np.empty((len(columns), len(alpha)), self.dtype)
        for formula, side in zip(_FORMULAS, _halves(self._split), strict=True):
            for tile in blocks(len(terms[side]), 2 * BLOCK // len(alpha)):
                values = formula(self._baseline, columns[side][tile] @ coefficients, alpha)
                values.clip(IMPOSSIBLE, 0.0, out=terms[side][tile])
        return np.ascontiguousarray(terms.T @ self._by_group.T).reshape(nodes, count, -1)

    def _by_series(self, vectors: Vectors, points: Array, length: int) -> tuple[Array, Array]:
        x, middle, radius = self._fixed_parts(vectors.loadings)
        x -= middle.repeat(self._class_sizes, axis=1)
        x /= radius.repeat(self._class_sizes, axis=1)
        series = self._series(vectors, points, middle, radius, length)
        count, _, classes, nodes = series.shape
        # Where a whole class is improbable, a node holds next to none of its groups' mass.
        sizes = np.abs(series)
        least = np.maximum(2 * sizes[:, :1] - sizes.sum(axis=1, keepdims=True), 0.0)
        sizes = (sizes / (1 + least**2)).max(axis=(2, 3))
        rounding = np.finfo(self.dtype).eps * sizes.sum(axis=1) / np.sqrt(self._trials)
        is_small = sizes[:, ::-1].cumsum(axis=1) + rounding[:, None] <= self._per_trial
        is_accurate = is_small[:, 1]
        length -= is_small.sum(axis=1).min(where=is_accurate, initial=length - 1)

        sums = np.empty((count, length, classes * self.shape[0]), self.dtype)
        for order, polynomial in zip(range(length), _polynomials(x.T.copy()), strict=False):
            sums[:, order] = (self._by_class_and_group @ polynomial).T
        kept = series[:, :length].astype(self.dtype).reshape(count, -1, nodes)
        out = np.empty((nodes, count, self.shape[0]), self.dtype)
        np.matmul(kept.mT, sums.reshape(count, -1, self.shape[0]), out=out.transpose(1, 0, 2))
        return out, is_accurate

    def _fixed_parts(self, loadings: Array) -> tuple[Array, Array, Array]:
        """Return each pattern's ``a``, and each class's middle and half range, by vector."""
        a = loadings.astype(self.dtype) @ self._features.T
        low, high = (end.reduceat(a, self._starts, axis=1) for end in (np.minimum, np.maximum))
        return a, (high + low) / 2, (high - low) / 2 + 1e-3

    def _series(
        self, vectors: Vectors, points: Array, middle: Array, radius: Array, length: int
    ) -> Array:
        """Return the Chebyshev coefficients, ``(vectors, length, classes, nodes)``."""
        abscissas, transform = _chebyshev(length)
        # Rounding must stay well below the coefficients that are dropped.
        cast = partial(np.asarray, dtype=self.dtype if self._per_trial > 1e-5 else float)
        fixed = cast(middle[:, None] + abscissas[:, None] * radius[:, None])
        z = fixed[..., None] + cast(self._design[self._starts] @ vectors.random(points))[:, None]
        alpha = cast(vectors.alpha[:, None, None, None])
        split = np.searchsorted(self._starts, self._split)
        for formula, side in zip(_FORMULAS, _halves(int(split)), strict=True):
            z[:, :, side] = formula(self._baseline, z[:, :, side], alpha)
        return (cast(transform) @ z.reshape(len(z), length, -1)).reshape(z.shape)


def _halves(split: int) -> tuple[slice, slice]:
    return slice(split), slice(split, None)


def _quickest(matrix: sparse.coo_array) -> Array | sparse.csr_array:
    """Return a matrix in the form that multiplies fastest."""
    return matrix.toarray() if matrix.nnz > 0.05 * np.prod(matrix.shape) else matrix.tocsr()


@cache
def _chebyshev(length: int) -> tuple[Array, Array]:
    """Return some points, and the matrix that turns values there into a series."""
    points = chebyshev.chebpts1(length)
    return points, np.linalg.inv(chebyshev.chebvander(points, length - 1))


def _polynomials(x: Array) -> Iterator[Array]:
    """Yield the Chebyshev polynomials in turn. Holding them all would overflow the cache."""
    before, current, twice = np.ones_like(x), x, 2 * x
    yield before
    while True:
        yield current
        before, current = current, np.subtract(twice * current, before, out=before)
