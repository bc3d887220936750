"""Effective doses: the values of a variable at which the mean reaches given levels.

The curve is sampled over the data's range and far beyond it, and each crossing is then solved for.
An interval holds the doses around a crossing at which the mean's own interval still holds the
level, as Fieller's does; an estimated alpha enters through its profile. So the interval follows a
change from ``x`` to ``log(x)``, and is open only where the data do not bound the dose.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import optimize, stats

from plinkglm.arguments import check_level, listing
from plinkglm.arrays import Array
from plinkglm.estimation.quantities import Quantity, mean_of
from plinkglm.exceptions import InputError
from plinkglm.likelihoods.surfaces import surface_of
from plinkglm.models.margins.covariates import as_rows
from plinkglm.models.margins.variables import Variables

if TYPE_CHECKING:
    from plinkglm.models.results.fitted import Fitted

#: The curve is sampled at so many quantiles of the data, and at as many even steps.
_POINTS = 49
#: Beyond the data it is sampled at these multiples of their range, and towards zero at these
#: fractions of the nearest value.
_BEYOND = 2.0 ** np.r_[-5:4, 4:16:2, 16, 24, 32, 64, 128, 256, 512]
_TOWARDS_ZERO = 2.0 ** -np.r_[1:4, 4:16:4, 16, 32, 64, 128, 256, 512]
#: The search ends where a design column is this many times its largest value in the data.
_FARTHEST = 1e12
_ONE_DEVIATION = 2 * stats.norm.sf(1)


@np.errstate(all="ignore")
def effective_doses(
    fit: Fitted, variable: str | None, levels: Any, atexog: Any, bounds: Any, alpha: float
) -> pd.DataFrame:
    """Tabulate the crossings of each level. See `Fitted.effective_dose`."""
    check_level(alpha)
    binary = fit.model.inputs.schema.response.binary
    values = np.ravel(levels)
    lowest, highest = (0, 1) if binary else (-np.inf, np.inf)
    if values.dtype.kind not in "iuf" or not all(lowest < value < highest for value in values):
        rule = "probabilities between 0 and 1, such as 0.5 for the ED50" if binary else "numbers"
        raise InputError(f"levels must be {rule}, but it is {levels!r}.")
    curve = _Curve(fit, variable, atexog, bounds)
    rows = [(level, *row) for level in values.tolist() for row in curve.doses(level, alpha)]
    columns = ["level", "dose", "se", "lower", "upper", "note"]
    return pd.DataFrame(rows, columns=columns).set_index("level")


class _Curve:
    """A fit's mean along one variable, with the others held."""

    def __init__(self, fit: Fitted, variable: str | None, atexog: Any, bounds: Any) -> None:
        self.fit, self.bounded, inputs = fit, bounds is not None, fit.model.inputs
        known = Variables(inputs, surface_of(fit.model.regression, False).routes, atexog)
        self.variable = _dose_variable(known, variable)
        self.held = known.held("mean")
        observed = known.training.variables[self.variable]
        self.observed = float(observed.min()), float(observed.max())
        # Any row of a design will do where the mean does not depend on it.
        self.designs = {name: getattr(inputs.rows, name)[:1] for name in inputs.schema.specs}
        self.designs |= {name: self.held.design(name) for name in self.held.specs}
        self.limits = {
            name: _FARTHEST * np.abs(known.training.design(name, places)).max()
            for name, spec in self.held.specs.items()
            if (places := spec.columns_of(self.variable))
        }
        grid = _grid(observed, bounds)
        means = self.mean(grid)
        if np.isnan(means).all():
            for name in self.held.specs:
                self.held.finite_design(name)
            raise InputError(f"The mean has no value for {self.variable} in bounds={bounds!r}.")
        self.grid, self.means = grid[~np.isnan(means)], means[~np.isnan(means)]
        self._add_turning_points()
        self._bands: dict[float, Array] = {}

    def _evaluate(self, doses: Array, answer: Callable[[Quantity], Any], shape: Any = ()) -> Array:
        """Answer a question about the mean at each dose; NaN where the formula has no value."""
        designs = {name: np.repeat(row, len(doses), axis=0) for name, row in self.designs.items()}
        for position, dose in enumerate(doses):
            moved = self.held.given({self.variable: np.array([dose])})
            for name, limit in self.limits.items():
                places = moved.specs[name].columns_of(self.variable)
                (row,) = moved.design(name, places)
                designs[name][position, places] = np.where(np.abs(row) <= limit, row, np.nan)
        defined = np.isfinite(np.hstack(list(designs.values()))).all(axis=1)
        out = np.full((*shape, len(doses)), np.nan)
        if defined.any():
            rows = as_rows(designs).take(defined)
            out[..., defined] = answer(mean_of(self.fit.model.regression, rows))
        return out

    def mean(self, doses: Array) -> Array:
        """Return the curve. A posterior's is its median, which a monotone map carries over."""
        return self._evaluate(doses, lambda mean: np.median(mean.values(self.fit._thetas), axis=0))

    def band(self, doses: Array, alpha: float) -> Array:
        """Return the ends of the curve's interval, ``(2, n)``."""
        return self._evaluate(doses, lambda mean: self.fit._far_interval(mean, alpha), [2])

    def _add_turning_points(self) -> None:
        """Sample each peak and trough, lest a level that only they reach be missed."""
        steps, noise = np.diff(self.means), 1e-9 * np.abs(self.means[1:])
        signs = np.sign(steps) * (np.abs(steps) > noise)
        turns, grid = np.flatnonzero(signs[:-1] * signs[1:] < 0), self.grid
        found = np.array([self._turning_point(grid[i], grid[i + 2], signs[i]) for i in turns])
        if len(found):
            self.grid, order = np.unique(np.append(self.grid, found), return_index=True)
            self.means = np.append(self.means, self.mean(found))[order]

    def _turning_point(self, start: float, end: float, sign: float) -> float:
        width = end - start
        best = optimize.minimize_scalar(
            lambda u: -sign * self.mean(np.array([start + u * width]))[0],
            bounds=(0, 1),
            options={"xatol": 1e-4},
        )
        return start + best.x * width

    def doses(self, level: float, alpha: float) -> list[tuple[Any, ...]]:
        """Return each crossing's dose, error, interval and note, or why there is none."""
        above, grid = self.means >= level, self.grid
        cells = np.flatnonzero(above[:-1] != above[1:])
        if not len(cells):
            where = f"for {self.variable} from {grid[0]:.4g} to {grid[-1]:.4g} " * self.bounded
            reach = (
                f"at least {self.means.min():.4g}"
                if above[0]
                else f"at most {self.means.max():.4g}"
            )
            return [(np.nan, np.nan, np.nan, np.nan, f"never reached: {where}the mean is {reach}")]
        found = np.array([_solve(lambda x: self.mean(x) - level, *grid[c : c + 2]) for c in cells])
        low, high = self.observed
        distance = np.maximum(np.maximum(low - found, found - high), 0.0)
        # What a polynomial does far from the data is no dose, unless the user looks there.
        keep = self.bounded | (distance == distance.min())
        rows = []
        for cell, dose, outside in zip(cells[keep], found[keep], distance[keep] > 0, strict=True):
            error, jumps = self._error(dose, level, *grid[cell : cell + 2])
            notes = ["falling" if above[cell] else "rising"]
            notes += ["by a jump"] * jumps + ["outside the data"] * bool(outside)
            rows.append((dose, error, *self._interval(dose, level, alpha), ", ".join(notes)))
        return rows

    def _error(self, dose: float, level: float, start: float, end: float) -> tuple[float, bool]:
        """Return the dose's standard error, and whether the curve only jumps past the level."""
        width = abs(dose) if _spans_orders(start, end) else end - start
        step = max(1e-3 * width, 4 * np.spacing(abs(dose)))
        around = dose + step * np.array([-2, -1, 1, 2])
        means = self.mean(around)
        near, far = ((means[-i - 1] - means[i]) / (around[-i - 1] - around[i]) for i in (1, 0))
        if abs(near) > 1.5 * abs(far):
            return np.nan, True
        if len(self.fit._thetas) > 1:  # A ratio's posterior may have no variance.
            lower, upper = self._interval(dose, level, _ONE_DEVIATION)
            return (upper - lower) / 2, False
        (error,) = self._evaluate(np.array([dose]), lambda mean: self.fit._infer(mean, 0.05).se)
        return error / abs(near + (near - far) / 3), False

    def _interval(self, dose: float, level: float, alpha: float) -> list[float]:
        def excluded(band: Array) -> Array:
            return np.maximum(band[0] - level, level - band[1])

        if alpha not in self._bands:
            self._bands[alpha] = self.band(self.grid, alpha)
        outside, ends = excluded(self._bands[alpha]), []
        if np.isnan(outside).all():
            return [np.nan, np.nan]
        for side in (-1, 1):
            ahead = np.flatnonzero(side * (self.grid - dose) > 0)[::side]
            path, stops = np.append(dose, self.grid[ahead]), np.flatnonzero(outside[ahead] > 0)
            if len(stops):
                ends.append(_solve(lambda x: excluded(self.band(x, alpha)), *path[stops[0] :][:2]))
            else:
                ends.append(side * np.inf)
        return ends


def _solve(function: Callable[[Array], Array], start: float, end: float) -> float:
    """Find where a function changes sign. If it does not, a jump at ``start`` has passed it."""
    if not np.prod(np.sign(function(np.array([start, end])))) <= 0:
        return start

    def dose(u: float) -> float:
        if _spans_orders(start, end):
            return np.sign(start) * abs(start) ** (1 - u) * abs(end) ** u
        return start * (1 - u) + end * u

    return dose(optimize.brentq(lambda u: function(np.array([dose(u)]))[0], 0, 1, xtol=1e-12))


def _spans_orders(start: float, end: float) -> bool:
    """Tell whether a bracket is better searched on the log scale."""
    small, large = sorted([abs(start), abs(end)])
    return bool(np.sign(start) == np.sign(end) and large > 8 * small)


def _dose_variable(known: Variables, variable: str | None) -> str:
    numbers = [name for name in known.names if name not in known.training.factors]
    free = [name for name in numbers if name not in known.settings]
    if variable is None and len(free) == 1:
        return free[0]
    if variable is not None:
        known.check(variable, "variable", known.names)
    if variable is None or variable not in free:
        raise InputError(
            f"variable must name the dose, a number that atexog does not set, but it is "
            f"{variable!r}. The choices are {listing(free) or 'none'}."
        )
    return variable


def _grid(observed: Array, bounds: Any) -> Array:
    low, high = float(observed.min()), float(observed.max())
    sample, reach = observed[:: len(observed) // 4096 + 1], (high - low or 1.0) * _BEYOND
    parts = [np.quantile(sample, np.linspace(0, 1, _POINTS)), np.linspace(low, high, _POINTS)]
    parts += [low - reach, high + reach, np.clip(0.0, low, high) * _TOWARDS_ZERO]
    if bounds is None:
        return np.unique(np.concatenate(parts))
    ends = np.asarray(bounds)
    if ends.shape != (2,) or ends.dtype.kind not in "iuf" or not ends[0] < ends[1]:
        raise InputError(f"bounds must be two numbers in rising order, but it is {bounds!r}.")
    if np.isfinite(ends).all():
        parts.append(np.linspace(ends[0], ends[1], _POINTS))
    return np.unique(np.clip(np.concatenate(parts), *ends))
