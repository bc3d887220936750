"""Two emcee moves. Once tuned they are frozen, and each walker is an independent, exact chain.

Both hold their own random generator, as emcee's is NumPy's slower legacy one.
"""

from typing import Any

import numpy as np
from emcee import State
from emcee.moves import Move

from plinkglm.arrays import Array
from plinkglm.bayes.mixture import Mixture, WeightedDraws, regular_root, shrink_covariance
from plinkglm.bayes.proposal import weighted_draws
from plinkglm.bayes.target import Unbounded


class IndependenceMove(Move):
    """Metropolis-Hastings with proposals from a fixed mixture, ``tries`` of them in each step.

    The proposals do not depend on the walkers, so those of many steps are evaluated in one batch.
    """

    name = "independence"

    def __init__(
        self, target: Unbounded, mixture: Mixture, tries: int, rng: np.random.Generator
    ) -> None:
        self.target, self.mixture, self.tries, self.rng = target, mixture, tries, rng
        self.proposed = self.accepted = 0
        #: A digest of each batch, to learn from should the mixture prove poor.
        self.batches: list[WeightedDraws] = []
        self._log_sums = np.full(2, -np.inf)

    @property
    def importance_ess(self) -> float:
        """Kish's effective number of all the proposals so far."""
        return float(np.exp(2 * self._log_sums[0] - self._log_sums[1]))

    def draw(self, steps: int, walkers: int) -> None:
        """Draw and evaluate the proposals of the next ``steps`` steps."""
        shape = steps * self.tries, walkers
        draws = weighted_draws(self.target, self.mixture, shape[0] * shape[1], self.rng)
        self._draws, self._log_weights, self._next = draws, draws.log_weights.reshape(shape), 0
        # A proposal is accepted by any walker whose own log weight is below this.
        self._thresholds = self._log_weights + self.rng.standard_exponential(shape)
        if (top := draws.log_weights.max()) > -np.inf:
            total = top - np.log(draws.weights.max())
            self._log_sums = np.logaddexp(self._log_sums, [total, 2 * total - np.log(draws.ess)])
            self.batches.append(draws.reduced(8000, self.rng))

    def decide(self, state: State, steps: int) -> None:
        """Accept or reject the proposals of some steps, which start from ``state``."""
        rows = slice(self._next, self._next + steps * self.tries)
        current = state.log_prob - self.mixture.logpdf(state.coords)
        thresholds, self._next = self._thresholds[rows], rows.stop
        accepted = np.empty(thresholds.shape, dtype=bool)
        for threshold, offer, out in zip(
            thresholds, self._log_weights[rows], accepted, strict=True
        ):
            np.putmask(current, np.less(current, threshold, out=out), offer)
        self.proposed += accepted.size
        self.accepted += int(np.count_nonzero(accepted))
        positions = np.arange(accepted.size).reshape(accepted.shape) + rows.start * len(current)
        chosen = np.where(accepted, positions, -1).reshape(steps, self.tries, -1).max(axis=1)
        latest = np.maximum.accumulate(chosen)
        coords = np.where(latest[..., None] < 0, state.coords, self._draws.points[latest])
        log_prob = np.where(latest < 0, state.log_prob, self._draws.log_posterior[latest])
        self._path = zip(coords, log_prob, chosen >= 0, strict=True)

    def prepare(self, state: State, steps: int) -> None:
        self.draw(steps, len(state.coords))
        self.decide(state, steps)

    def propose(self, model: Any, state: State) -> tuple[State, Array]:
        state.coords, state.log_prob, moved = next(self._path)
        return state, moved


class HamiltonianMove(Move):
    """Hamiltonian Monte Carlo for all walkers at once, after an independence move.

    The leapfrog steps are taken in ``u``, where a point is ``center + root @ (c sinh(u / c))``. The
    hyperbolic sine draws heavy tails in. The independence move can cross between modes.
    """

    name = "hamiltonian"
    #: The chains do not rest on importance weights.
    importance_ess = np.inf
    _STRETCH = 3.0
    _TARGET_ACCEPTANCE = 0.8
    _MAX_LEAPS = 48

    def __init__(self, jumps: IndependenceMove, center: Array, root: Array) -> None:
        self.jumps, self.target, self.rng = jumps, jumps.target, jumps.rng
        self.center, self.root, self._inverse_root = center, root, np.linalg.inv(root)
        self.step, self.duration = len(center) ** -0.25, 1.6
        self.proposed = self.accepted = 0
        self._at, self._forces = np.full(1, np.nan), np.empty(0)

    @property
    def leaps(self) -> int:
        """The number of leapfrog steps in a move."""
        return min(int(np.ceil(self.duration / self.step)), self._MAX_LEAPS)

    @property
    def tries(self) -> int:
        """About how many evaluations a step costs."""
        return self.jumps.tries + 2 * self.leaps

    def prepare(self, state: State, steps: int) -> None:
        self.jumps.draw(steps, len(state.coords))

    def _to_u(self, points: Array) -> Array:
        z = (points - self.center) @ self._inverse_root.T
        return self._STRETCH * np.arcsinh(z / self._STRETCH)

    def _evaluate(self, u: Array) -> tuple[Array, Array, Array]:
        """Return the points, their log posterior, and the gradient of the log density of ``u``."""
        sinh, cosh = np.sinh(u / self._STRETCH), np.cosh(u / self._STRETCH)
        points = self.center + self._STRETCH * sinh @ self.root.T
        values, gradients = self.target.gradient(points)
        return points, values, gradients @ self.root * cosh + sinh / cosh / self._STRETCH

    def _energy(self, u: Array, momentum: Array, log_posterior: Array) -> Array:
        return (momentum**2 / 2 - np.log(np.cosh(u / self._STRETCH))).sum(axis=1) - log_posterior

    @np.errstate(all="ignore")
    def propose(self, model: Any, state: State) -> tuple[State, Array]:
        self.jumps.decide(state, 1)
        state, _ = self.jumps.propose(model, state)
        u = self._to_u(state.coords)
        if self._at.shape != u.shape:
            self._at, self._forces = np.full((2, *u.shape), np.nan)
        if (stale := (state.coords != self._at).any(axis=1)).any():
            self._forces[stale] = self._evaluate(u[stale])[2]
        momentum, force = self.rng.standard_normal(u.shape), self._forces
        energy = self._energy(u, momentum, state.log_prob)
        # Uneven steps break resonances, and an occasional short one gets out of a tight corner.
        step = self.step * self.rng.uniform(0.7, 1.3, (len(u), 1))
        step[self.rng.random(len(u)) < 0.1] /= 4
        for _ in range(self.leaps):
            momentum += step / 2 * force
            u = u + step * momentum
            points, values, force = self._evaluate(u)
            momentum += step / 2 * force
        gain = energy - self._energy(u, momentum, values)
        accepted = gain > -self.rng.standard_exponential(len(u))
        state.coords[accepted], state.log_prob[accepted] = points[accepted], values[accepted]
        self._forces[accepted], self._at = force[accepted], state.coords.copy()
        self.proposed += len(u)
        self.accepted += int(np.count_nonzero(accepted))
        return state, accepted

    def tune(self, state: State, accepted: Array) -> None:
        self.step *= np.exp(0.4 * (accepted.mean() - self._TARGET_ACCEPTANCE))

    def reshape(self, chains: Array) -> None:
        """Fit the metric and the duration to a warm-up run ``(steps, walkers, k)``."""
        z = (chains - self.center) @ self._inverse_root.T
        # A few far points must not set the scale of the bulk.
        z = np.clip(z, *np.quantile(z, [0.005, 0.995], axis=(0, 1)))
        shift = z.mean(axis=(0, 1))
        z -= shift
        flat = z.reshape(-1, len(shift))
        memory = ((z[1:] * z[:-1]).mean(axis=(0, 1)) / (flat.var(axis=0) + 1e-300)).max()
        excess = flat.T @ flat / len(flat) - np.eye(len(shift))
        covariance = 1.01 * np.eye(len(shift)) + shrink_covariance(excess, 2 / len(flat))
        self.center = self.center + self.root @ shift
        self.root = self.root @ regular_root(covariance)
        self._inverse_root, self._at = np.linalg.inv(self.root), np.full(1, np.nan)
        if memory > 0.6:
            self.duration *= 1.3
