"""Learn a proposal that covers the posterior, with as few evaluations as it takes."""

import numpy as np

from plinkglm.bayes.laplace import laplace_mixture
from plinkglm.bayes.mixture import Draws, Mixture
from plinkglm.bayes.target import Unbounded
from plinkglm.bayes.tempering import temper

#: Beyond this many parameters a population cannot outline a posterior's shape.
_MAX_FREE_FORM = 16
#: Importance efficiencies: one that needs no second look, and one that Laplace's method can keep.
_GOOD, _FAIR = 0.5, 0.3
#: Up to this many distinct rows, a search of the whole space costs little.
_FEW_ROWS = 1000


class Proposal:
    """A mixture that imitates the posterior, and the weighted draws that it has learnt from."""

    def __init__(self, target: Unbounded, rng: np.random.Generator) -> None:
        self.target, self.rng = target, rng
        self.core = laplace_mixture(target)
        self.samples: list[Draws] = []
        self.efficiency = 0.0
        self.is_free_form = False
        likelihood = target.likelihood
        has_groups = any(block.role == "cov_re" for block in likelihood.regression.blocks)
        self._rows = len(likelihood.distinct_rows) * (30 if has_groups else 1)
        self._adjust()
        if self.can_refit:
            may_hide_modes = not likelihood.unimodal or bool(target.prior.rivals)
            if may_hide_modes and (self._rows <= _FEW_ROWS or self.efficiency < _FAIR):
                self._explore()
            elif self.efficiency < _FAIR:
                self.refit()

    @property
    def can_refit(self) -> bool:
        return self.target.size <= _MAX_FREE_FORM

    @property
    def mixture(self) -> Mixture:
        """The core, with a share of heavy tails that bounds the weights where it is wrong."""
        center, root = self.core.center_and_root()
        tails = Mixture.single(center, 1.2 * root, 3.0)
        if not self.is_free_form:
            return Mixture.blend((0.94, self.core), (0.06, tails))
        far = Mixture.single(center, 2 * root, 1.5)
        return Mixture.blend((0.85, self.core), (0.08, tails), (0.07, far))

    def _draw(self, count: int) -> Draws:
        draws = weighted_draws(self.target, self.mixture, count, self.rng)
        self.samples.append(draws)
        self.efficiency = draws.efficiency
        return draws

    def _adjust(self) -> None:
        """Correct the bias of Laplace's method, for as long as that pays."""
        count, before = 300 + 15 * self.target.size, 0.0
        for _ in range(4):
            log_proposal = self.mixture.logpdf((draws := self._draw(count)).points)
            self.core = self.core.adjusted(draws, log_proposal)
            if self.efficiency > _GOOD or (self.efficiency < 1.3 * before and draws.ess > 50):
                break
            count, before = min(2 * count, 2000), self.efficiency

    def _explore(self) -> None:
        """Look for mass that no climb has found, and refit if there is any."""
        center, root = self.core.center_and_root()
        # The default prior's scale, around both the origin and the known mode.
        vague = Mixture.single(np.zeros(len(center)), 2.5 * np.eye(len(center)), 3.0)
        wide = Mixture.blend((0.6, vague), (0.4, Mixture.single(center, 5 * root, 2.0)))
        count = int(np.clip(1e6 // self._rows, 400, 2000))
        population = temper(self.target, wide, count, self.rng)
        log_weights = population.log_posterior - self.mixture.logpdf(population.points)
        typical = np.median(np.concatenate([log_weights, self.samples[-1].log_weights]))
        if self.efficiency < _FAIR or (log_weights > typical + 3).mean() > 0.002:
            found = Mixture.fit(population, 8, 5.0, self.rng)
            self.core, self.is_free_form = Mixture.blend((0.7, found), (0.3, self.core)), True
            self.samples = []
            self._draw(4 * count)
            self.refit()

    def refit(self) -> None:
        """Replace the core by a mixture of any shape, fitted to all the draws so far."""
        self.is_free_form, size = True, self.target.size
        for attempt in range(6):
            pool, before = Draws.pool(self.samples), self.efficiency
            components = int(np.clip(pool.ess / (20 + 10 * size), 1, 12))
            fitted = Mixture.fit(pool, components, 5.0, self.rng)
            self.core = Mixture.blend((0.85, fitted), (0.15, self.core))
            self._draw(int(np.clip(1000 / before, 2000, 8000)))
            if self.efficiency > _FAIR or (attempt > 1 and self.efficiency < 1.2 * before):
                break


def weighted_draws(
    target: Unbounded, mixture: Mixture, count: int, rng: np.random.Generator
) -> Draws:
    """Draw from a mixture, and weight the draws to the posterior."""
    points = mixture.sample(count, rng)
    log_posterior = target.loglike(points)
    return Draws(points, log_posterior, log_posterior - mixture.logpdf(points))
