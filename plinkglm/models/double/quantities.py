"""What a double GLM can predict, as functions of its coordinates."""

from typing import Any

import numpy as np
from scipy import special

from plinkglm.arguments import check_choice
from plinkglm.arrays import Array, Rows
from plinkglm.estimation.quantities import Quantity
from plinkglm.exceptions import BoundaryWarning, InputError, warn
from plinkglm.likelihoods.double.regression import DoubleRegression
from plinkglm.likelihoods.protocol import Expansion


def check_quantile(which: str, q: float | None) -> None:
    """Refuse a quantile without its level, and a level without a quantile."""
    if (which == "quantile") != (q is not None) or not (q is None or _is_probability(q)):
        raise InputError(
            "A quantile needs which='quantile' and one number q between 0 and 1, but which is "
            f"{which!r} and q is {q!r}. For several at once, use predict_quantiles()."
        )


def of_response(own: DoubleRegression, rows: Rows, which: str, q: float | None) -> Quantity:
    """Return the rows' mean, dispersion, variance or ``q`` quantile."""
    score = 0.0 if q is None else float(special.ndtri(q))
    quantities = {
        "mean": Quantity(
            lambda thetas: own.means(thetas, rows), lambda theta: own.expand_mean(theta, rows)
        ),
        "dispersion": Quantity(
            lambda thetas: own.outcomes(thetas, rows).dispersion,
            lambda theta: own.expand_dispersion(theta, rows),
        ),
        "variance": Quantity(
            lambda thetas: own.outcomes(thetas, rows).variance,
            lambda theta: own.expand_variance(theta, rows),
        ),
        "quantile": Quantity(
            lambda thetas: own.outcomes(thetas, rows).quantile(score),
            lambda theta: own.expand_quantile(theta, rows, score),
        ),
    }
    check_choice(which, "which", [*quantities, "linear"])
    return _checked(quantities[which])


def _is_probability(q: Any) -> bool:
    return isinstance(q, float | np.floating) and 0 < float(q) < 1


def _checked(quantity: Quantity) -> Quantity:
    """Add a warning for rows at which a linear predictor leaves the range of its link."""

    def check(values: Array) -> Array:
        if np.isnan(values).any():
            warn(
                "Some rows lie so far from the training data that their mean or dispersion is "
                "outside the range of its link, so they are predicted as NaN. Log links have no "
                "such limit.",
                BoundaryWarning,
            )
        return values

    def expand(theta: Array) -> Expansion:
        expansion = quantity.expand(theta)
        check(expansion.center)
        return expansion

    return Quantity(lambda thetas: check(quantity.values(thetas)), expand)
