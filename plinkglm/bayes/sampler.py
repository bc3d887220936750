"""Sample a posterior with emcee until it has converged, with nothing for the user to tune."""

from dataclasses import dataclass
from numbers import Real

import emcee
import numpy as np
from tqdm import tqdm

from plinkglm.arrays import Array, blocks
from plinkglm.bayes.convergence import measure_mixing
from plinkglm.bayes.mixture import Draws
from plinkglm.bayes.moves import HamiltonianMove, IndependenceMove
from plinkglm.bayes.proposal import Proposal
from plinkglm.bayes.target import Unbounded
from plinkglm.bayes.terms import LogPrior
from plinkglm.exceptions import InputError
from plinkglm.likelihoods.protocol import Likelihood
from plinkglm.parallel import Seed, progress_bar

MAX_RHAT = 1.01
MAX_ESS = 1_000_000
#: Below this importance efficiency, gradients are the cheaper way to an effective draw.
_HOPELESS = 0.04
#: The default cap, and the most draws that are stored, per effective draw asked for.
_CAP, _STORED = 50, 5
_MIN_STEPS, _REFITS = 100, 2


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
    """
    _check_count("ess", ess, 1, MAX_ESS)
    if max_draws is None:
        max_draws = int(_CAP * max(ess, 400))
    _check_count("max_draws", max_draws, 32, np.inf)
    generator, target = np.random.default_rng(rng), Unbounded(likelihood, prior)
    walkers = int(np.clip(min(ess, max_draws) // 125, 4, 64))
    max_steps = int(max_draws // walkers)
    with progress_bar(None, "Sampling", progress) as bar:
        proposal = Proposal(target, generator)
        # A short run would hide a mixture's faults, and leaves a longer one within the cap.
        for attempt in range(_REFITS + 1):
            if proposal.efficiency < _HOPELESS:
                break
            tries = max(int(0.8 / proposal.efficiency), 1)
            move = IndependenceMove(target, proposal.mixture, tries, generator)
            run = _Run(move, _start(proposal, walkers), bar)
            patience = max(int(6 * ess / walkers), 12 * _MIN_STEPS)
            samples = run.converge(ess, max_steps, patience)
            if samples.converged or max_steps <= patience:
                return samples
            proposal.samples += move.batches
            proposal.efficiency = move.importance_ess / move.proposed
            if attempt == _REFITS or not proposal.can_refit:
                break
            proposal.refit()
        return _warm_up_hamiltonian(proposal, walkers, bar).converge(ess, max_steps, np.inf)


def _check_count(argument: str, value: float, least: float, most: float) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= value <= most:
        limits = f"from {least} to {most:,}" if most < np.inf else f"of at least {least}"
        raise InputError(f"{argument} must be a number {limits}, but it is {value!r}.")


def _start(proposal: Proposal, walkers: int) -> emcee.State:
    """Place the walkers by importance resampling, so that they need no burn-in."""
    pool = Draws.pool(proposal.samples)
    # Gumbel noise picks without replacement: one heavy point must not start every chain.
    chosen = np.argsort(pool.log_weights + proposal.rng.gumbel(size=len(pool.points)))[-walkers:]
    return emcee.State(pool.points[chosen], log_prob=pool.log_posterior[chosen])


class _Run:
    """One emcee sampler and the draws that it has kept."""

    def __init__(
        self, move: IndependenceMove | HamiltonianMove, state: emcee.State, bar: tqdm
    ) -> None:
        self.move, self.state, self.bar, self.target = move, state, bar, move.target
        self.walkers = len(state.coords)
        self._sampler = emcee.EnsembleSampler(
            self.walkers, self.target.size, self.target.loglike, moves=move, vectorize=True
        )

    def advance(self, steps: int, tune: bool = False) -> Array:
        """Take some steps, and return the walkers' positions ``(steps, walkers, k)``."""
        chains = np.empty((steps, *self.state.coords.shape))
        self.bar.total = self.bar.n + steps * self.walkers
        for batch in blocks(steps, self.move.batch // self.walkers):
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

    def converge(self, ess: float, max_steps: int, patience: float) -> Samples:
        """Run to convergence, to ``max_steps``, or until more than ``patience`` steps look due."""
        kept = np.empty((0, *self.state.coords.shape))
        goal, thin = max(int(1.8 * ess / self.walkers), _MIN_STEPS), 1
        most_kept = max(_STORED * ess / self.walkers, 5 * _MIN_STEPS)
        while True:
            goal = min(goal, max_steps)
            while goal / thin > most_kept and len(kept) >= _MIN_STEPS:
                kept, thin = kept[::-2][::-1], 2 * thin
            more = self.advance((goal // thin - len(kept)) * thin)
            kept = np.concatenate([kept, more[thin - 1 :: thin]])
            samples, shortfall = self._assess(kept, ess)
            if samples.converged or goal == max_steps or goal * shortfall > patience:
                return samples
            goal = int(goal * np.clip(1.1 * shortfall, 1.15, 2.0))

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


def _warm_up_hamiltonian(proposal: Proposal, walkers: int, bar: tqdm) -> _Run:
    jumps = IndependenceMove(proposal.target, proposal.mixture, 1, proposal.rng)
    move = HamiltonianMove(jumps, *proposal.core.center_and_root())
    run = _Run(move, _start(proposal, walkers), bar)
    run.advance(10, tune=True)
    for steps in (20, 30):
        move.reshape(run.advance(steps, tune=True))
    run.advance(15, tune=True)
    move.proposed = move.accepted = 0
    return run
