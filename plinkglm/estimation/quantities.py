"""Functions of the parameters that users ask about, and the answers that they get.

A `Quantity` can be evaluated at posterior draws, or linearised for the delta method. So a
prediction or a marginal effect is defined once, and either kind of fit gives it an interval.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from plinkglm.arrays import Array, Rows
from plinkglm.likelihoods.protocol import Expansion, Regression


class Quantity(NamedTuple):
    """Some ``r`` functions of the working coordinates."""

    #: From ``thetas`` of shape ``(m, k)`` to ``(m, r)``.
    values: Callable[[Array], Array]
    #: From one ``theta`` to the linearisation around it.
    expand: Callable[[Array], Expansion]


class Estimate(NamedTuple):
    """Point estimates, their standard errors or posterior deviations, and intervals."""

    value: Array
    se: Array
    lower: Array
    upper: Array


def mean_of(regression: Regression, rows: Rows, effects: Array | None = None) -> Quantity:
    """Return the rows' means, or their probabilities."""
    return Quantity(
        lambda thetas: regression.outcomes(thetas, rows, effects).mean,
        lambda theta: regression.expand_mean(theta, rows),
    )


def equal_tailed(draws: Array, alpha: float) -> Array:
    """Return the ends of each column's central ``1 - alpha`` interval, as two rows."""
    return np.quantile(draws, [alpha / 2, 1 - alpha / 2], axis=0)


def differenced(values: Callable[[Array], Array]) -> Quantity:
    """Return a quantity whose linearisation is by central differences.

    One step size serves because working coordinates have no units.
    """

    def expand(theta: Array) -> Expansion:
        step = 1e-5
        steps = step * np.eye(len(theta))
        center, *shifted = values(np.vstack([theta, theta + steps, theta - steps]))
        ahead, behind = np.split(np.array(shifted), 2)
        return Expansion(center, (ahead - behind).T / (2 * step))

    return Quantity(values, expand)
