"""Sample a posterior with emcee until it has converged, with nothing for the user to tune.

A `Proposal` learns the posterior's shape. The independence move then needs about two evaluations
of the likelihood per effective draw, and where it cannot keep up the Hamiltonian move takes over.
The draws that are returned all come from one run of one frozen move.
"""

from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import emcee
import numpy as np
from tqdm import tqdm

from plinkglm.arrays import Array, blocks
from plinkglm.bayes.convergence import measure_mixing
from plinkglm.bayes.mixture import WeightedDraws
from plinkglm.bayes.moves import HamiltonianMove, IndependenceMove
from plinkglm.bayes.proposal import Proposal
from plinkglm.bayes.target import Unbounded
from plinkglm.bayes.terms import LogPrior
from plinkglm.exceptions import InputError
from plinkglm.likelihoods.protocol import Likelihood
from plinkglm.parallel import Seed, progress_bar
from plinkglm.threads import blas_threads_for

MAX_RHAT = 1.01
MAX_ESS = 1_000_000
#: The default cap, and the most draws that are stored, per effective draw asked for.
_CAP, _STORED = 50, 5
_MIN_STEPS = 100
#: R-hat falls to 1.01 only once each chain is worth about this many draws.
_CHAIN_ESS = 125
#: Above this efficiency half as many will do, and emcee's cost per step is shared more widely.
_NEARLY_EXACT = 0.84


@dataclass(frozen=True, eq=False)
class Samples:
    """Posterior draws, and diagnostics of the parameters that users see, each ``(k,)``."""

    #: In the working coordinates, ``(chains, draws, k)``.
    thetas: Array
    ess_bulk: Array
    ess_tail: Array
    rhat: Array
    converged: bool
    #: ``"independence"`` or ``"hamiltonian"``.
    move: str
    acceptance: float


def sample_posterior(
    likelihood: Likelihood,
    prior: LogPrior,
    *,
    ess: float = 2000,
    rng: Seed = None,
    progress: bool | None = None,
    max_draws: int | None = None,
) -> Samples:
    """Sample until each parameter has a bulk and tail ESS of ``ess`` and R-hat of at most 1.01.

    A run gives up, with ``converged`` false, once its chains have together made ``max_draws``
    draws, counted before thinning. The default is 50 times ``ess``, or 20,000 if that is more.
    Trial runs, which only teach the proposal, are not counted.
    """
    _check_count("ess", ess, 1, MAX_ESS)
    if max_draws is None:
        max_draws = int(_CAP * max(ess, 400))
    _check_count("max_draws", max_draws, 32, np.inf)
    generator, target = np.random.default_rng(rng), Unbounded(likelihood, prior)
    threads = blas_threads_for(max_draws, target.size)
    with threads, progress_bar(None, "Sampling", progress) as bar:
        proposal, goal = Proposal(target, generator), _Goal(ess, max_draws)
        samples = _sample_independently(proposal, goal, bar)
        return samples or _warm_up_hamiltonian(proposal, goal, bar).converge(goal)


class _Goal(NamedTuple):
    ess: float
    max_draws: float

    def walkers(self, length: int) -> int:
        """Return how many chains can each have this effective length."""
        return int(np.clip(min(self) // length, 4, 64))


def _sample_independently(proposal: Proposal, goal: _Goal, bar: tqdm) -> Samples | None:
    """Run the independence move, or return None once gradients look the cheaper way."""
    ess = max(goal.ess, 800)
    # What a Hamiltonian run would cost, in evaluations: some 15 gradients per effective draw, and
    # more on rough ground, each as dear as two evaluations and its call as dear as 1,500 rows.
    budget = ess * (50 if proposal.is_rugged else 15) * (2 + 1500 / proposal.cost)
    # Where they cost little, extra proposals are insurance against a part that is still unseen.
    effort = 4 if proposal.is_rugged and proposal.is_cheap else 1
    for attempts_left in reversed(range(3 if proposal.can_refit else 2)):
        # In many dimensions a pilot sees too few of the large weights, and flatters the mixture.
        if 4 * ess > budget * proposal.efficiency ** (1 if proposal.can_refit else 2):
            break
        tries = round(1.1 * effort / proposal.efficiency)
        move = IndependenceMove(proposal.target, proposal.mixture, tries, proposal.rng)
        length = _CHAIN_ESS // 2 if proposal.efficiency > _NEARLY_EXACT else _CHAIN_ESS
        run = _Run(move, proposal, goal.walkers(length), bar)
        # A slow run has at least found what the mixture lacks, and a fresh one can be quicker.
        samples = run.converge(goal, 6 * ess if attempts_left else max(6 * ess, budget / tries))
        if samples.converged or (goal.max_draws <= 6 * ess and run.is_capped):
            return samples
        proposal.learn(move.batches, move.importance_ess / move.proposed)
        budget, effort = budget - move.proposed / 2, max(effort, 2)
    return None


def _check_count(argument: str, value: float, least: float, most: float) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= value <= most:
        limits = f"from {least} to {most:,}" if most < np.inf else f"of at least {least}"
        raise InputError(f"{argument} must be a number {limits}, but it is {value!r}.")


class _Ensemble(emcee.EnsembleSampler):
    #: The moves bring their own generator, and copying emcee's at each step takes half of its time.
    random_state = None


class _Run:
    """One emcee sampler, whose walkers start by importance resampling and so need no burn-in."""

    def __init__(
        self, move: IndependenceMove | HamiltonianMove, proposal: Proposal, walkers: int, bar: tqdm
    ) -> None:
        self.move, self.target, self.walkers, self.bar = move, proposal.target, walkers, bar
        self.is_capped = False
        pool = WeightedDraws.pool(proposal.samples)
        # Gumbel noise picks without replacement: one heavy point must not start every chain.
        keys = pool.log_weights + proposal.rng.gumbel(size=len(pool.points))
        start = pool.take(np.argsort(keys)[-walkers:])
        self.state = emcee.State(start.points, log_prob=start.log_posterior)
        # A walker's evaluations at a time: enough to share overheads, few enough to move the bar.
        self._batch = min(20_000, 4 * 10**8 // proposal.cost) // walkers
        self._sampler = _Ensemble(
            self.walkers, self.target.size, self.target.loglike, moves=move, vectorize=True
        )

    def advance(self, steps: int, tune: bool = False) -> Array:
        """Take some steps, and return the walkers' positions ``(steps, walkers, k)``."""
        chains = np.empty((steps, *self.state.coords.shape))
        self.bar.total = self.bar.n + steps * self.walkers
        for batch in blocks(steps, self._batch // self.move.tries):
            self.move.prepare(self.state, batch.stop - batch.start)
            states = self._sampler.sample(
                self.state,
                iterations=batch.stop - batch.start,
                tune=tune,
                store=False,
                skip_initial_state_check=True,
            )
            for step, state in enumerate(states, batch.start):
                chains[step] = state.coords
            self.state = state
            self.bar.update((batch.stop - batch.start) * self.walkers)
        return chains

    def converge(self, goal: _Goal, patience: float = np.inf) -> Samples:
        """Run to convergence, to the cap, or until more than ``patience`` draws look due."""
        kept, thin = np.empty((0, *self.state.coords.shape)), 1
        steps = max(int(1.8 * goal.ess / self.walkers), _MIN_STEPS)
        max_steps = int(goal.max_draws // self.walkers)
        most_kept = max(_STORED * goal.ess / self.walkers, 5 * _MIN_STEPS)
        while True:
            steps = min(steps, max_steps)
            if steps / thin > most_kept:
                kept, thin = kept[len(kept) % 2 + 1 :: 2], 2 * thin
            more = self.advance((steps // thin - len(kept)) * thin)
            kept = np.concatenate([kept, more[thin - 1 :: thin]])
            samples, shortfall = self._assess(kept, goal.ess)
            self.is_capped = steps == max_steps
            if samples.converged or self.is_capped or steps * self.walkers * shortfall > patience:
                return samples
            steps = int(steps * np.clip(1.1 * shortfall, 1.15, 2.0))

    def _assess(self, chains: Array, ess: float) -> tuple[Samples, float]:
        """Return the samples, and about how many times longer the run has to be."""
        shape = chains.shape[1], chains.shape[0], chains.shape[2]
        thetas = self.target.to_thetas(chains.transpose(1, 0, 2).reshape(-1, shape[2]))
        mixing = measure_mixing(self.target.likelihood.regression.to_params(thetas).reshape(shape))
        # A chain shows a point of great weight only in the steps that are left after it.
        least = min(np.minimum(mixing.ess_bulk, mixing.ess_tail).min(), self.move.importance_ess)
        shortfall = np.maximum(ess / least, (mixing.rhat.max() - 1) / (MAX_RHAT - 1))
        acceptance = self.move.accepted / self.move.proposed
        converged = bool(least >= ess and mixing.rhat.max() <= MAX_RHAT)
        samples = Samples(thetas.reshape(shape), *mixing, converged, self.move.name, acceptance)
        return samples, float(np.nan_to_num(shortfall, nan=1e3))


def _warm_up_hamiltonian(proposal: Proposal, goal: _Goal, bar: tqdm) -> _Run:
    jumps = IndependenceMove(proposal.target, proposal.mixture, 1, proposal.rng)
    move = HamiltonianMove(jumps, *proposal.core.center_and_root())
    run = _Run(move, proposal, goal.walkers(_CHAIN_ESS), bar)
    run.advance(10, tune=True)
    for steps in (20, 30):
        move.reshape(run.advance(steps, tune=True))
    run.advance(15, tune=True)
    move.proposed = move.accepted = 0
    if proposal.can_refit:
        # Where a spike or a funnel forces short leaps, the mixture may be what crosses into it.
        jumps.tries = move.leaps**2 // 10 + 1
    return run
