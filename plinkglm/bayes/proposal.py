"""Learn a proposal that covers the posterior, with as few evaluations as it takes.

An independence sampler lingers wherever the posterior is far denser than the proposal, so what
counts is the largest importance weights and not the average fit. The proposal starts from Laplace's
method, and is corrected, patched or refitted only as far as the weights of its draws demand.
"""

import numpy as np

from plinkglm.arrays import Array
from plinkglm.bayes.laplace import laplace_mixture
from plinkglm.bayes.mixture import Mixture, WeightedDraws
from plinkglm.bayes.target import Unbounded
from plinkglm.bayes.tempering import temper

#: Beyond this many parameters a population cannot outline a posterior's shape.
_MAX_FREE_FORM = 16
#: Importance efficiencies: one that needs no second look, and one that Laplace's method can keep.
_GOOD, _FAIR = 0.8, 0.3
#: Below this one, the pilot draws say little of where the posterior is.
_LOST = 0.02
#: Up to this many distinct rows, a search of the whole space costs little.
_FEW_ROWS = 1000
#: A log posterior this close to 0 rests on a few dozen events, and any one can make a mode.
_WEAK = 200.0


class Proposal:
    """A mixture that imitates the posterior, and the weighted draws that it has learnt from."""

    def __init__(self, target: Unbounded, rng: np.random.Generator) -> None:
        self.target, self.rng = target, rng
        self._roles = {block.role for block in target.likelihood.regression.blocks}
        self._rows = len(target.likelihood.distinct_rows)
        #: About how many rows' work one evaluation is. A clock would make runs irreproducible.
        self.cost = 100 + self._rows * (30 if "cov_re" in self._roles else 1)
        self.is_cheap = self.cost <= _FEW_ROWS
        self._population = int(np.clip(1e6 // self.cost, 400, 2000))
        self.can_refit = target.size <= _MAX_FREE_FORM
        self.core = laplace_mixture(target)
        self.samples: list[WeightedDraws] = []
        #: Kish's effective share of the latest draws.
        self.efficiency = 0.0
        #: Whether mass has turned up away from the modes that the climbs found.
        self.is_rugged = False
        self._tail_share = 0.06
        self._adjust()
        if self.can_refit and self._may_hide_modes():
            self._explore()
        if self.efficiency < _GOOD or self.is_rugged:
            self._improve()

    @property
    def mixture(self) -> Mixture:
        """The core, with a share of heavy tails that bounds the weights where it is wrong."""
        center, root = self.core.center_and_root()
        share = self._tail_share
        parts = [(1 - share, self.core), (share, Mixture.single(center, 1.2 * root, 3.0))]
        return Mixture.blend(*parts, *[(0.25, self._wide())] * self.is_rugged)

    def _wide(self) -> Mixture:
        """Return a spread like the default prior's, at two scales, and another around the core."""
        center, root = self.core.center_and_root()
        origin, identity = np.zeros(len(center)), np.eye(len(center))
        narrow = np.where(np.arange(len(center)) == self.target.profiled, 1.0, 0.4)
        return Mixture.blend(
            (0.35, Mixture.single(origin, 2 * identity, 3.0)),
            (0.35, Mixture.single(origin, narrow * identity, 3.0)),
            (0.3, Mixture.single(center, 2.5 * root, 2.0)),
        )

    def _draw(self, count: int) -> WeightedDraws:
        draws = weighted_draws(self.target, self.mixture, count, self.rng)
        self.samples.append(draws)
        self.efficiency = draws.efficiency
        return draws

    def _adjust(self) -> None:
        """Correct the bias of Laplace's method, for as long as that pays."""
        count, before = 300 + 15 * self.target.size, 0.0
        for _ in range(4):
            draws = self._draw(count)
            self.core = self.core.adjusted(draws, self.mixture.logpdf(draws.points))
            if self.efficiency > _GOOD or (self.efficiency < 2 * before and draws.ess > 50):
                break
            count, before = min(2 * count, 2000), self.efficiency

    def _may_hide_modes(self) -> bool:
        """Say whether the posterior can have mass that neither climbs nor pilot draws reveal."""
        # With few rows, a dispersion can shrink onto any of several groups that the mean fits well.
        # With more, poor pilot draws suggest that the climb has followed one towards zero.
        is_overfitted = "dispersion" in self._roles and (
            self._rows < 10 * self.target.size or self.efficiency < _FAIR
        )
        if is_overfitted or self.target.prior.rivals or self.efficiency < _LOST:
            return True
        is_weak = self.samples[-1].log_posterior.max() > -_WEAK
        return not self.target.likelihood.unimodal and (
            self.is_cheap or is_weak or self.efficiency < _FAIR
        )

    def _explore(self) -> None:
        """Look for mass that no climb has found, and refit if there is any."""
        population = temper(self.target, self._wide(), self._population, self.rng)
        # The pilot draws set the typical ratio, even if the whole population is somewhere else.
        ratio = self._density_ratio(population, self.samples[-1])
        if self.efficiency < _FAIR or (ratio > 15).mean() > 0.001:
            found = Mixture.fit(population, 8, self.rng)
            self.core, self.is_rugged = Mixture.blend((0.7, found), (0.3, self.core)), True
            self.samples = []
            self._draw(4 * self._population)

    def learn(self, samples: list[WeightedDraws], efficiency: float) -> None:
        """Improve the mixture after a run with it, whose proposals had this efficiency."""
        self.samples += samples
        self.efficiency = efficiency
        self._improve()

    def _improve(self) -> None:
        self._tail_share = 0.1
        if self.can_refit and (self.is_rugged or self.efficiency < _FAIR):
            self._refit()
        self._patch()

    def _refit(self) -> None:
        """Replace most of the core by a mixture of any shape."""
        # Gradients are of little use in a dispersion's funnel, so there persistence pays.
        persists = "dispersion" in self._roles and self._rows <= 5 * _FEW_ROWS
        for attempt in range(20 if persists else 6):
            pool, before = WeightedDraws.pool(self.samples), self.efficiency
            if attempt and before < _LOST:
                # A few heavy draws move the mixture only a little, and tempering goes all the way.
                pool = temper(self.target, self.mixture, self._population, self.rng)
            fitted = Mixture.fit(pool, 12, self.rng)
            self.core = Mixture.blend((0.8, fitted), (0.2, self.core)).pruned(28)
            self._draw(int(np.clip(2e6 / self.cost, 2000, 8000)))
            has_stalled = attempt > 1 and self.efficiency < 1.2 * before
            if self.efficiency > _FAIR or (has_stalled and not persists):
                break

    def _patch(self) -> None:
        """Add components where the weights are largest, and so a chain would linger."""
        pool = WeightedDraws.pool(self.samples).reduced(6000, self.rng)
        for _ in range(2):
            excess = np.clip(self._density_ratio(pool, pool) - 1.3, 1e-9, 50)
            neglected = pool.reweighted(pool.weights * excess)
            if self.can_refit:
                patch = Mixture.fit(neglected, 4, self.rng)
            else:
                patch = self.core.pruned(12).adjusted(
                    neglected, pool.log_posterior - pool.log_weights
                )
            self.core = Mixture.blend((0.8, self.core), (0.2, patch))
        # A lone heavy point is all that shows of some region, and too little to fit a shape to.
        ratio = self._density_ratio(pool, pool)
        worst = np.argsort(ratio)[-6:]
        if (worst := worst[ratio[worst] > 6]).size:
            kernels = self.core.recentered(pool.points[worst], np.log(ratio[worst]))
            self.core = Mixture.blend((1.0, self.core), (0.02 * len(worst), kernels))

    def _density_ratio(self, draws: WeightedDraws, reference: WeightedDraws) -> Array:
        """Return the posterior's density over the mixture's, relative to a reference's median."""
        mixture, typical = self.mixture, reference.take(reference.resample(101, self.rng))
        level = np.median(typical.log_posterior - mixture.logpdf(typical.points))
        return np.exp(np.minimum(draws.log_posterior - mixture.logpdf(draws.points) - level, 50.0))


def weighted_draws(
    target: Unbounded, mixture: Mixture, count: int, rng: np.random.Generator
) -> WeightedDraws:
    """Draw from a mixture, and weight the draws to the posterior."""
    points = mixture.sample(count, rng)
    log_posterior = target.loglike(points)
    return WeightedDraws(points, log_posterior, log_posterior - mixture.logpdf(points))
