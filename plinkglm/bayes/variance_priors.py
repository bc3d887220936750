"""Priors on the covariance of random effects, as densities of its Cholesky factor ``L``.

The coordinates are the entries of ``L`` (see `likelihoods.mixed.covariance`), whose diagonal a
prior keeps positive. A prior is a density of that diagonal and of the other entries' ratios to it.
With ``q`` correlated effects, the covariance's Jacobian in those is ``prod(L[i, i] ** q)``, and in
the deviations and correlations it is ``prod(sd ** q)``.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats

from plinkglm.arrays import Array
from plinkglm.bayes.densities import Density, Normal, StudentT, as_density
from plinkglm.bayes.stretches import Deviation, HeavyTailed, Spike, Stretch
from plinkglm.bayes.terms import Derived, Raw, Term, Units
from plinkglm.exceptions import InputError
from plinkglm.likelihoods.mixed.regression import MixedRegression

_HALF_T = StudentT(3, 0.0, 2.5)
_LKJ = 2.0
_FLAT = Normal(0.0, 1e150)
FROZEN_INVERSE_WISHART = type(stats.invwishart(1, 1.0))


class PowerLaw(Density):
    """The density ``sd ** power * exp(-rate / sd**2)`` on an interval."""

    def __init__(self, label: str, power: float, rate: float, support: tuple[float, float]) -> None:
        self.label, self._power, self._rate, self.support = label, power, rate, support

    def logpdf(self, x: Array) -> Array:
        inside = (x > 0) & (x >= self.support[0]) & (x <= self.support[1])
        return np.where(inside, self._power * np.log(x) - self._rate / x**2, -np.inf)

    def derivatives(self, x: Array) -> tuple[Array, Array, Array]:
        pull = 2 * self._rate / x**2
        return self.logpdf(x), (self._power + pull) / x, -(self._power + 3 * pull) / x**2


class Pareto(Density):
    """The density of a deviation whose precision is Pareto(1, 0.001), so its cdf is ``sd**0.002``.

    A quarter of that mass is below the smallest float. No data can tell deviations below the
    spike's floor from 0, so all the mass there is spread evenly.
    """

    label, support, spike = "Pareto(1, 0.001) on 1 / variance", (0.0, 1.0), Spike(0.002, 1e-8)

    def logpdf(self, x: Array) -> Array:
        power, floor = self.spike.power, self.spike.floor
        values = (power - 1) * np.log(np.maximum(x, floor)) - (x < floor) * np.log(power)
        return np.where((x > 0) & (x <= 1), values, -np.inf)

    def derivatives(self, x: Array) -> tuple[Array, Array, Array]:
        slope = (self.spike.power - 1) / x * (x >= self.spike.floor)
        return self.logpdf(x), slope, -slope / x


class OfPower(Density):
    """The density of a positive ``sd`` whose first or second power has a given one."""

    def __init__(self, density: Density, power: int) -> None:
        self._density, self._power = density, power
        self.label = density.label + " on the variance" * (power == 2)
        lower, upper = (max(end, 0.0) ** (1 / power) for end in density.support)
        if lower == upper:
            raise InputError(f"The prior {density.label} allows no positive variance.")
        self.support = lower, upper

    def logpdf(self, x: Array) -> Array:
        jacobian = np.log(x) if self._power == 2 else 0.0
        return np.where(x >= 0, self._density.logpdf(x**self._power) + jacobian, -np.inf)

    def derivatives(self, x: Array) -> tuple[Array, Array, Array]:
        _, slope, bend = self._density.derivatives(x**self._power)
        if self._power == 2:
            slope, bend = 2 * x * slope + 1 / x, 2 * slope + 4 * x**2 * bend - 1 / x**2
        return self.logpdf(x), slope, bend


#: The priors on one variance that de la Cruz Huayanay (2023) compares.
_NAMED: dict[str, Density] = {
    "pareto": Pareto(),
    "inverse_gamma": PowerLaw(
        "inverse-gamma(0.001, 0.001) on the variance", -1.002, 0.001, (0.0, np.inf)
    ),
    "log_uniform": PowerLaw(
        "Uniform(-10, 10) on the log variance", -1.0, 0.0, (np.exp(-5.0), np.exp(5.0))
    ),
}


class _Spiked(Raw):
    """The `Pareto` prior on a deviation, in a coordinate where it is standard normal."""

    @property
    def stretches(self) -> Mapping[int, Stretch]:
        return dict.fromkeys(self.positions.tolist(), Pareto.spike)


class _Walled(Raw):
    """A prior on a deviation that no coordinate can stand for, so that its edges are no bounds."""

    @property
    def bounds(self) -> Mapping[int, tuple[float, float]]:
        return {}


class _Ratios(Derived):
    """Makes ``L[i, j] / L[i, i]`` the coordinates in which the prior is a density.

    The entries of a row shrink together with its deviation, which makes a funnel. Their ratios do
    not.
    """

    is_chart = True

    def __init__(self, regression: MixedRegression) -> None:
        start, q = regression.span.start, regression.covariance.dimension
        self.positions = np.arange(start + q, regression.span.stop)
        self._diagonal = start + regression.covariance.entries[0][q:]
        self.density = _FLAT

    @property
    def stretches(self) -> Mapping[int, Stretch]:
        return dict.fromkeys(self.positions.tolist(), HeavyTailed())

    def quantities(self, thetas: Array) -> Array:
        return thetas[:, self.positions] / thetas[:, self._diagonal]

    def jacobian(self, thetas: Array) -> Array:
        count, diagonal = len(self.positions), thetas[:, self._diagonal]
        out = np.zeros((len(thetas), count, thetas.shape[1]))
        out[:, np.arange(count), self.positions] = 1 / diagonal
        out[:, np.arange(count), self._diagonal] = -self.quantities(thetas) / diagonal
        return out

    def curvature(self, theta: Array, weights: Array) -> Array:
        half, cross = np.zeros((len(theta), len(theta))), -weights / theta[self._diagonal] ** 2
        half[self.positions, self._diagonal] = cross
        np.add.at(half, (self._diagonal,) * 2, -cross * self.quantities(theta[None])[0])
        return half + half.T


class _FactorTerm(Term):
    """A term that keeps the diagonal of ``L`` positive."""

    def __init__(self, regression: MixedRegression) -> None:
        self.regression, self.covariance = regression, regression.covariance
        self.diagonal = regression.span.start + np.arange(self.covariance.dimension)

    @property
    def bounds(self) -> Mapping[int, tuple[float, float]]:
        return dict.fromkeys(self.diagonal.tolist(), (0.0, np.inf))

    def _diagonal_power(self, thetas: Array, power: float) -> tuple[Array, Array]:
        """Return the log of ``prod(L[i, i] ** power)``, and its gradient."""
        diagonal, gradients = thetas[:, self.diagonal], np.zeros(thetas.shape)
        gradients[:, self.diagonal] = power / diagonal
        return np.where(diagonal > 0, power * np.log(diagonal), -np.inf).sum(axis=1), gradients


class LogDiagonal(_FactorTerm):
    """The Jacobian that makes a prior a density of the logs of the diagonal.

    A posterior mode is sought in those coordinates, where it is never at a zero variance.
    """

    def gradient(self, thetas: Array) -> tuple[Array, Array]:
        return self._diagonal_power(thetas, 1.0)


class _Separated(_FactorTerm):
    """LKJ on the correlations, and the default prior on the deviations marked ``by_default``."""

    def __init__(self, regression: MixedRegression, by_default: Array, origin: Array) -> None:
        """The priors are those of the effects at the ``origin``, a row of their design."""
        super().__init__(regression)
        self._by_default, covariance = by_default, self.covariance
        if origin.any():
            move = np.eye(len(origin))
            move[covariance.intercept] += origin
            self.covariance = replace(covariance, basis=move @ covariance.basis)

    @property
    def stretches(self) -> Mapping[int, Stretch]:
        return dict.fromkeys(self.diagonal[self._by_default > 0].tolist(), Deviation(0.5))

    def gradient(self, thetas: Array) -> tuple[Array, Array]:
        covariance, span, q = self.covariance, self.regression.span, len(self.diagonal)
        # The determinant of the correlations is that of L @ L.T over the product of the variances.
        power = q + 2 * (_LKJ - 1) if covariance.correlated else 0.0
        values, gradients = self._diagonal_power(thetas, power)
        sd = covariance.parameters(thetas[:, span])[:, :q]
        logpdf, slopes, _ = _HALF_T.derivatives(sd * covariance.spread)
        values += logpdf @ self._by_default
        slopes *= covariance.spread * self._by_default
        values -= power * np.log(sd).sum(axis=1)
        slopes -= power / sd
        gradients[:, span] += (slopes[:, None] @ covariance.jacobian(thetas[:, span])[:, :q])[:, 0]
        return values, gradients


class _InverseWishart(_FactorTerm):
    """The inverse-Wishart distribution of the covariance, on the scale of the predictor."""

    def __init__(self, regression: MixedRegression, df: float, scale: Array) -> None:
        super().__init__(regression)
        self._df = df
        self._root = np.linalg.solve(self.covariance.basis, np.linalg.cholesky(scale))

    def gradient(self, thetas: Array) -> tuple[Array, Array]:
        span, q = self.regression.span, len(self.diagonal)
        values, gradients = self._diagonal_power(thetas, -self._df - 1)
        log_unit, by_unit = self.regression.log_unit(thetas)
        factor = self.covariance.factor(thetas[:, span])
        factor[~np.isfinite(values)] = np.eye(q)
        inverse = np.linalg.inv(factor)
        half = inverse @ self._root / np.exp(log_unit)[:, None, None]
        trace = (half**2).sum(axis=(1, 2))
        gradients[:, span] += (inverse.mT @ half @ half.mT)[:, *self.covariance.entries]
        gradients += by_unit * (trace - self._df * q)[:, None]
        return values - self._df * q * log_unit - trace / 2, gradients


def _nearest_to_zero(regression: MixedRegression, design: Array) -> Array:
    """Return the value nearest to 0 within each slope's range, in units of the constant.

    At a year 0, far from the data, any real spread of the slopes needs a huge spread of intercepts
    and a correlation of -1, so the default priors would erase it.
    """
    covariance = regression.covariance
    if not covariance.correlated or covariance.intercept is None:
        return np.zeros(covariance.dimension)
    origin = np.clip(0.0, design.min(axis=0), design.max(axis=0))
    origin[covariance.intercept] = 0.0
    return origin / design[0, covariance.intercept]


def variance_terms(
    sd: Any, cov_re: Any, thesis: bool, regression: MixedRegression, names: list[str], design: Array
) -> tuple[list[Term], list[tuple[str, str]]]:
    """Return the terms that the ``sd`` and ``cov_re`` of a `Priors` ask for, and their words."""
    covariance, q = regression.covariance, regression.covariance.dimension
    if sd is not None and cov_re is not None:
        raise InputError("Priors has both sd and cov_re, which describe the same thing. Give one.")
    terms: list[Term] = [_Ratios(regression)] if covariance.correlated else []
    if isinstance(cov_re, str) and cov_re == "inverse_wishart":
        cov_re = stats.invwishart(q + 1, np.eye(q))
    if isinstance(cov_re, FROZEN_INVERSE_WISHART):
        if cov_re.dim != q or (q > 1 and not covariance.correlated):
            raise InputError(
                f"An inverse-Wishart prior of dimension {cov_re.dim} needs as many correlated "
                f"effects, but the model has {names[regression.span]}. Match its scale matrix to "
                "them or, for independent effects, use cov_re='inverse_gamma'."
            )
        law = f"inverse-Wishart({cov_re.df:g}, {np.round(cov_re.scale, 6).tolist()})"
        return [*terms, _InverseWishart(regression, cov_re.df, cov_re.scale)], [("cov_re", law)]

    sd_names = names[regression.span][:q]
    densities = list(_densities(sd, cov_re, covariance.intercept if thesis else None, sd_names))
    by_default = np.array([density is None for density in densities], dtype=float)
    origin = _nearest_to_zero(regression, design) * by_default.all()
    terms.append(_Separated(regression, by_default, origin))
    words = []
    for effect, (name, density) in enumerate(zip(sd_names, densities, strict=True)):
        if density is None:
            is_moved = effect == covariance.intercept and origin.any()
            where = " at the slopes' values nearest to 0" * bool(is_moved)
            words.append((f"{name}{where}, standardized", f"half-{_HALF_T.label}"))
            continue
        kind = _Spiked if isinstance(density, Pareto) else Raw
        kind = kind if covariance.is_proportional(effect) else _Walled
        terms.append(kind(np.array([regression.span.start + effect]), density, regression))
        words.append((name, density.label))
    if raw := int(q - by_default.sum()):
        terms.append(Units(regression, raw))
    return terms, words + [("correlations", f"LKJ({_LKJ:g})")] * covariance.correlated


def _densities(
    sd: Any, cov_re: Any, capped: int | None, names: list[str]
) -> Iterator[Density | None]:
    """Yield the prior of each raw deviation, or None where it keeps the default.

    Unless it is given another, the effect at ``capped`` has the thesis' Pareto prior.
    """
    argument, given, power = ("sd", sd, 1) if cov_re is None else ("cov_re", cov_re, 2)
    by_name = given if isinstance(given, Mapping) else dict.fromkeys(names, given)
    if unknown := [name for name in by_name if name not in names]:
        raise InputError(
            f"Priors({argument}=...) names {unknown[0]!r}, but the deviations are {names}."
        )
    for effect, name in enumerate(names):
        prior = by_name.get(name)
        if prior is None:
            yield _NAMED["pareto"] if effect == capped else None
        elif not isinstance(prior, str):
            yield OfPower(as_density(prior, argument), power)
        elif prior in _NAMED:
            yield _NAMED[prior]
        else:
            raise InputError(
                f"Priors({argument}=...) is {prior!r}. The priors with names are {list(_NAMED)} "
                "and, for cov_re, 'inverse_wishart'. Any frozen SciPy distribution will do too."
            )
