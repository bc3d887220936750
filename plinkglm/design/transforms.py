"""patsy's stateful transforms, each split into learning plain data and applying it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import patsy
from scipy import interpolate

from plinkglm.arrays import Array


class Transform(NamedTuple):
    """``learn`` takes the arguments in the formula and returns the keywords of ``apply``."""

    learn: Callable[..., dict[str, Any]]
    apply: Callable[..., Array]
    #: How many leading arguments hold data; None is all of them.
    n_data: int | None = 1

    def __call__(
        self, args: tuple[Any, ...], keywords: dict[str, Any], state: dict[str, Any] | None
    ) -> tuple[Array, dict[str, Any]]:
        """Return the values and the state, which is learnt if it is None."""
        if any(hasattr(values, "dt") for values in args):  # As floats, their unit would vary.
            raise ValueError("it needs numbers, not dates. Use .dt.year or .dt.days, for example.")
        data = [np.asarray(values, dtype=float) for values in args[: self.n_data]]
        # One NaN from an inner transform must not spoil the centre or the knots of all rows.
        totals = sum(values if values.ndim == 1 else values.sum(axis=1) for values in data)
        finite = np.isfinite(totals)
        if np.isinf(totals).any():
            raise ValueError("its argument is infinite in some rows. Correct or drop them.")
        if not finite.all():
            data = [values[finite] for values in data]
        if state is None:
            state = self.learn(*data, *args[len(data) :], **keywords)
        result = self.apply(*data, **state) if finite.any() else np.empty(0)
        if finite.all():
            return result, state
        padded = np.full((len(finite), *result.shape[1:]), np.nan)
        padded[finite] = result
        return padded, state


def _learn_center(x: Array) -> dict[str, Any]:
    return {"centre": x.mean(axis=0), "scale": 1.0}


def _learn_standardize(
    x: Array, center: bool = True, rescale: bool = True, ddof: int = 0
) -> dict[str, Any]:
    if rescale and np.any(np.ptp(x, axis=0) == 0):
        raise ValueError("its argument is constant. Remove the term.")
    return {
        "centre": x.mean(axis=0) if center else 0.0,
        "scale": x.std(axis=0, ddof=ddof) if rescale else 1.0,
    }


def _shift(x: Array, centre: Array, scale: Array) -> Array:
    return (x - centre) / scale


def _trained(function: Any, *args: Any, **keywords: Any) -> Any:
    transform = function.__patsy_stateful_transform__()
    transform.memorize_chunk(*args, **keywords)
    transform.memorize_finish()
    return transform


def _learn_bs(
    x: Array,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    include_intercept: bool = False,
    *bounds: float,
    **named_bounds: float,
) -> dict[str, Any]:
    spline = _trained(patsy.bs, x, df, knots, degree, include_intercept, *bounds, **named_bounds)
    return {"knots": spline._all_knots, "degree": int(degree), "first": int(not include_intercept)}


def _bs(x: Array, knots: Array, degree: int, first: int) -> Array:
    """Evaluate B-splines. Beyond the outer knots the end pieces continue, as they do in R."""
    units = np.eye(len(knots) - degree - 1)[first:]
    return np.array([interpolate.splev(x.ravel(), (knots, unit, degree)) for unit in units]).T


def _cubic(function: Any) -> Transform:
    def learn(*args: Any, **keywords: Any) -> dict[str, Any]:
        spline = _trained(function, *args, **keywords)
        knots = spline._all_knots
        return {
            "knots": knots[1:-1],
            "lower_bound": knots[0],
            "upper_bound": knots[-1],
            "constraints": spline._constraints,
        }

    return Transform(learn, function)


def _learn_te(*bases: Array, constraints: Any = None) -> dict[str, Any]:
    return {"constraints": _trained(patsy.te, *bases, constraints=constraints)._constraints}


#: Keyed by the identity of patsy's function, under whatever name the formula calls it.
TRANSFORMS = {
    id(patsy.center): Transform(_learn_center, _shift),
    id(patsy.standardize): Transform(_learn_standardize, _shift),
    id(patsy.bs): Transform(_learn_bs, _bs),
    id(patsy.cr): _cubic(patsy.cr),
    id(patsy.cc): _cubic(patsy.cc),
    id(patsy.te): Transform(_learn_te, patsy.te, n_data=None),
}
