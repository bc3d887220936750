"""Log likelihoods of many vectors at once, on one lattice that all groups share.

Small groups need no lattice of their own: one that covers the distribution of the effects and is
fine enough for the largest group serves them all. No mode is then sought, each covariate pattern
is evaluated once however many groups hold it, and one matrix product sums patterns to groups.
The error is still estimated, for every vector.
"""

import numpy as np
from scipy import sparse

from plinkglm.arrays import BLOCK, Array, blocks
from plinkglm.distributions import power
from plinkglm.distributions.baselines import LOG_SQRT_2PI, Baseline
from plinkglm.likelihoods.mixed.groups import Groups
from plinkglm.likelihoods.mixed.lattice import (
    Lattice,
    decay,
    lattice,
    normal_radius,
    normal_spacing,
)

#: The information in one trial about a predictor on the logit scale, at about its highest.
_INFORMATION = 0.2
#: A lattice may cost this many times the first of those that the groups would get on their own.
_AFFORDABLE = 8
#: The most patterns times nodes to hold for one vector.
_LARGEST = 2**23


class SharedLattice:
    """Computes total log likelihoods to within ``tolerance``, where it can do so cheaply."""

    def __init__(self, groups: Groups, tolerance: float) -> None:
        self._groups, self._tolerance = groups, tolerance
        layout, q = groups.layout, groups.design.shape[1]
        _, first, pattern = np.unique(groups.keys, return_index=True, return_inverse=True)
        order = np.argsort(first)  # This keeps the sides apart.
        pattern, first = np.argsort(order)[pattern], first[order]
        self._columns = np.hstack([groups.features[first], groups.design[first]])
        split = int(np.searchsorted(first, layout.sides[1].start))
        self._tiles = (power.log_cdf, 0, split), (power.log_sf, split, len(first))
        counts = sparse.csr_array(
            (groups.counts, (layout.owner, pattern)), (len(groups), len(first))
        )
        self._counts = counts.toarray() if counts.nnz > 0.1 * np.prod(counts.shape) else counts

        each = tolerance / groups.weights.sum()
        self._spacing, self._radius = normal_spacing(each), normal_radius(q, each / 300)
        products = groups.design[:, :, None] * groups.design[:, None, :]
        by_group = layout.adder(groups.counts[:, None]) @ products.reshape(-1, q * q)
        self._largest = by_group[by_group[:, :: q + 1].argmax(axis=0)].reshape(q, q, q)
        self._typical = by_group.sum(axis=0).reshape(q, q) / groups.counts.sum()
        cost = len(first) + len(groups) + counts.nnz / 8
        own = _AFFORDABLE * counts.nnz * len(lattice(q, self._spacing, self._radius))
        self._most_nodes = min(own / cost, _LARGEST / len(first))

    def loglike(
        self, baseline: Baseline, loadings: Array, factors: Array, unit: Array, alpha: Array
    ) -> Array:
        """Return each vector's log likelihood without its constant, or NaN to pass it on.

        The argument of a cell is ``features @ loadings + unit * design @ factors @ u``.
        """
        q = factors.shape[1]
        information = np.einsum("mij,gik,mkj->mgj", factors, self._largest, factors).max(
            axis=(1, 2)
        )
        # Each level has about 1.4 times the nodes of the last.
        levels = np.round(q * np.log2(1 + _INFORMATION * information))
        steepness = np.abs(unit) * np.sqrt(
            np.einsum("mij,ik,mkj->m", factors, self._typical, factors)
        )
        out, fewest = np.full(len(alpha), np.nan), len(lattice(q, self._spacing, self._radius))
        for level in range(int(2 * np.log2(self._most_nodes / fewest)) + 1):
            pending = np.flatnonzero((levels <= level) & np.isnan(out))
            if not len(pending):
                continue
            rule = lattice(q, self._spacing / 2 ** (level / 2 / q), self._radius)
            for part in blocks(len(pending), 16 * BLOCK // len(self._groups)):
                some = pending[part]
                slopes = unit[some, None, None] * factors[some]
                sums = self._sums(baseline, rule, loadings[some], slopes, alpha[some])
                ratio = decay(baseline, alpha[some], rule.spacing * steepness[some])
                error = self._groups.weights @ sum(rule.errors(sums, ratio))
                totals = self._groups.weights @ np.log(sums[0])
                # Sums near underflow have lost their digits.
                valid = (error <= self._tolerance) & (sums[0].min(axis=0) > 1e-250)
                out[some] = np.where(valid, totals, np.nan)
        return out

    def _sums(
        self, baseline: Baseline, rule: Lattice, loadings: Array, slopes: Array, alpha: Array
    ) -> Array:
        """Return each group's integrand summed against the probes, ``(probes, groups, vectors)``."""
        points, q = rule.grid[1:], len(rule.grid) - 1
        log_weights = q * (np.log(rule.spacing) - LOG_SQRT_2PI) - 0.5 * (points**2).sum(axis=0)
        probes = rule.probes.T * np.exp(log_weights)
        sums = np.empty((len(probes), len(self._groups), len(alpha)))
        for vectors in blocks(len(alpha), 4 * BLOCK // (len(rule) * max(self._counts.shape))):
            coefficients = np.vstack(
                [
                    np.repeat(loadings[vectors].T, len(rule), axis=1),
                    (slopes[vectors].transpose(1, 0, 2) @ points).reshape(q, -1),
                ]
            )
            powers = np.repeat(alpha[vectors], len(rule))
            terms = np.empty((len(self._columns), len(powers)))
            for formula, start, stop in self._tiles:
                for tile in blocks(stop - start, BLOCK // len(powers)):
                    z = self._columns[start:stop][tile] @ coefficients
                    # A product with a dense matrix would turn an infinity into NaN.
                    np.maximum(formula(baseline, z, powers), -1e9, out=terms[start:stop][tile])
            values = self._counts @ terms
            # The exponential is many times slower where it underflows.
            np.exp(np.maximum(values, -690.0, out=values), out=values)
            sums[:, :, vectors] = (probes @ values.reshape(-1, len(rule)).T).reshape(
                len(probes), len(self._groups), -1
            )
        return sums
