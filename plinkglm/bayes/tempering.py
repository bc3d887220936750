"""Find every region of a posterior, by cooling a population that starts far wider than it.

Climbs and importance samples stay near the modes that they know. Sequential Monte Carlo along
``wide**(1 - b) * posterior**b`` does not need to know any (Del Moral, Doucet and Jasra 2006).
"""

import numpy as np

from plinkglm.arrays import Array
from plinkglm.bayes.mixture import Mixture, WeightedDraws
from plinkglm.bayes.target import Unbounded

_MAX_STAGES, _MOVES = 60, 6
#: The fractions of what is left of ``b`` from which each stage chooses.
_ADVANCES = 0.7 ** np.arange(80)


def temper(target: Unbounded, wide: Mixture, count: int, rng: np.random.Generator) -> WeightedDraws:
    """Return ``count`` points that are roughly a sample of the posterior."""
    points = wide.sample(count, rng)
    state = np.column_stack([points, target.loglike(points), wide.logpdf(points)])
    power = 0.0
    for _ in range(_MAX_STAGES):
        draws, advance = _cool(state, 1 - power)
        power += advance
        state = state[draws.resample(count, rng)]
        for _ in range(_MOVES):
            _shake(target, wide, state, power, rng)
        if power >= 1 - 1e-12:
            break
    return WeightedDraws(state[:, :-2], state[:, -2], np.zeros(count))


def _cool(state: Array, remaining: float) -> tuple[WeightedDraws, float]:
    """Return the weights of the largest advance in ``b`` that keeps half of the population."""
    excess = state[:, -2] - state[:, -1]
    for advance in remaining * _ADVANCES:
        draws = WeightedDraws(state[:, :-2], state[:, -2], advance * excess)
        if draws.ess >= np.isfinite(excess).sum() / 2:
            break
    return draws, advance


@np.errstate(invalid="ignore")
def _shake(
    target: Unbounded, wide: Mixture, state: Array, power: float, rng: np.random.Generator
) -> None:
    """Move each point by a multiple of the gap between two others, on scales large and small."""
    points, count = state[:, :-2], len(state)
    first, second = rng.integers(count, size=(2, count))
    lengths = np.exp(rng.uniform(-2.5, 0.5, (count, 1))) * 1.7 / np.sqrt(target.size)
    trial = points + lengths * (points[first] - points[second])
    proposed = np.column_stack([trial, target.loglike(trial), wide.logpdf(trial)])
    gain = proposed[:, -2:] - state[:, -2:]
    accepted = power * gain[:, 0] + (1 - power) * gain[:, 1] > -rng.standard_exponential(count)
    state[accepted] = proposed[accepted]
