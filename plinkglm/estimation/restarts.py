"""Leave a poor local maximum, for likelihoods that are not concave.

A heavy-tailed link can give up on a few badly fitted rows and fit the others more sharply. Each
set of abandoned rows is another local maximum. So the restarts here steepen or flatten the fit,
or climb without the likely outliers first.
"""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from plinkglm.arrays import Array
from plinkglm.estimation.newton import ROUGH, Bounds, Objective, Optimum, maximize, resolution_of

_STEEPENING = (0.3, 3.0, 10.0)
_MAX_ROUNDS = 6
#: A gain in log likelihood above this is another maximum, not a more exact climb.
GAIN = 1e-5


class Landscape(Objective, Protocol):
    """An objective that can help in the search for its highest maximum. See `Likelihood`."""

    @property
    def unimodal(self) -> bool: ...

    def trimmed(self, theta: Array) -> Iterator[Objective]: ...


def escape(landscape: Landscape, optimum: Optimum, bounds: Bounds | None = None) -> Optimum:
    """Return the highest maximum that restarts around ``optimum`` reach, which may be itself."""
    for _ in range(0 if landscape.unimodal else _MAX_ROUNDS):
        # An integral over random effects smooths out the maxima of very steep fits.
        factors = _STEEPENING[1:2] if resolution_of(landscape) else _STEEPENING
        starts = [optimum.theta * factor for factor in factors]
        for trimmed in landscape.trimmed(optimum.theta):
            climb = maximize(trimmed, optimum.theta, bounds, tolerance=1e-3, max_iterations=5)
            starts.append(climb.theta)
        # On many rows, trimming a few seldom moves the start at all.
        distinct = {start.tobytes(): start for start in starts}
        if optimum.converged:
            distinct.pop(optimum.theta.tobytes(), None)
        found = [optimum]
        for start in distinct.values():
            if np.isfinite(start).all():
                limits: dict = {"tolerance": 1e-7, "max_iterations": 30, "known": found}
                found.append(maximize(landscape, start, bounds, **limits))
        best = max(found, key=lambda rival: rival.value)
        if best.value <= optimum.value + max(GAIN, resolution_of(landscape)):
            break
        optimum = maximize(landscape, best.theta, bounds, tolerance=ROUGH, max_iterations=30)
    return optimum
