"""Priors on the covariance of random effects, as densities of its Cholesky factor ``L``.

The coordinates are the entries of ``L`` (see `likelihoods.mixed.covariance`), whose diagonal a
prior keeps positive. With ``q`` correlated effects, the covariance's Jacobian in ``L`` is
``prod(L[i, i] ** (q - i))``, and in the deviations and correlations it is ``prod(sd ** q)``.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy import stats

from plinkglm.arrays import Array
from plinkglm.bayes.densities import Density, StudentT, as_density
from plinkglm.bayes.terms import Raw, Term, Units
from plinkglm.exceptions import InputError
from plinkglm.likelihoods.mixed.regression import MixedRegression

_HALF_T = StudentT(3, 0.0, 2.5)
_LKJ = 2.0
_FROZEN_INVERSE_WISHART = type(stats.invwishart(1, 1.0))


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
_NAMED = {
    "pareto": PowerLaw("Pareto(1, 0.001) on 1 / variance", -0.998, 0.0, (0.0, 1.0)),
    "inverse_gamma": PowerLaw(
        "inverse-gamma(0.001, 0.001) on the variance", -1.002, 0.001, (0.0, np.inf)
    ),
    "log_uniform": PowerLaw(
        "Uniform(-10, 10) on the log variance", -1.0, 0.0, (np.exp(-5.0), np.exp(5.0))
    ),
}


class _Walled(Raw):
    """A prior on a deviation that no coordinate can stand for, so that its edges are no bounds."""

    @property
    def bounds(self) -> Mapping[int, tuple[float, float]]:
        return {}


class _FactorTerm(Term):
    """A term that keeps the diagonal of ``L`` positive."""

    def __init__(self, regression: MixedRegression) -> None:
        self.regression, self.covariance = regression, regression.covariance
        self.diagonal = regression.span.start + np.arange(self.covariance.dimension)

    @property
    def bounds(self) -> Mapping[int, tuple[float, float]]:
        return dict.fromkeys(self.diagonal.tolist(), (0.0, np.inf))

    def _diagonal_powers(self, thetas: Array, offset: float | None) -> tuple[Array, Array]:
        """Return the log of ``prod(L[i, i] ** (offset - i))``, or 0, and its gradient."""
        diagonal, gradients = thetas[:, self.diagonal], np.zeros(thetas.shape)
        values = np.where((diagonal >= 0).all(axis=1), 0.0, -np.inf)
        if offset is not None:
            powers = offset - np.arange(len(self.diagonal))
            values += np.log(diagonal) @ powers
            gradients[:, self.diagonal] = powers / diagonal
        return values, gradients


class _Separated(_FactorTerm):
    """LKJ on the correlations, and the default prior on the deviations marked ``by_default``."""

    def __init__(self, regression: MixedRegression, by_default: Array) -> None:
        super().__init__(regression)
        self._by_default = by_default

    def gradient(self, thetas: Array) -> tuple[Array, Array]:
        covariance, span, q = self.covariance, self.regression.span, len(self.diagonal)
        # The determinant of the correlations is that of L @ L.T over the product of the variances.
        power = q + 2 * (_LKJ - 1) if covariance.correlated else None
        values, gradients = self._diagonal_powers(thetas, power)
        sd = covariance.parameters(thetas[:, span])[:, :q]
        logpdf, slopes, _ = _HALF_T.derivatives(sd * covariance.spread)
        values += logpdf @ self._by_default
        slopes *= covariance.spread * self._by_default
        if power is not None:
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
        values, gradients = self._diagonal_powers(thetas, -self._df - 1)
        log_unit, by_unit = self.regression.log_unit(thetas)
        factor = self.covariance.factor(thetas[:, span])
        factor[~np.isfinite(values)] = np.eye(q)
        inverse = np.linalg.inv(factor)
        half = inverse @ self._root / np.exp(log_unit)[:, None, None]
        trace = (half**2).sum(axis=(1, 2))
        gradients[:, span] += (inverse.mT @ half @ half.mT)[:, *self.covariance.entries]
        gradients += by_unit * (trace - self._df * q)[:, None]
        return values - self._df * q * log_unit - trace / 2, gradients


def variance_terms(
    sd: Any, cov_re: Any, thesis: bool, regression: MixedRegression, names: list[str]
) -> tuple[list[Term], list[tuple[str, str]]]:
    """Return the terms that the ``sd`` and ``cov_re`` of a `Priors` ask for, and their words."""
    covariance, q = regression.covariance, regression.covariance.dimension
    if sd is not None and cov_re is not None:
        raise InputError("Priors has both sd and cov_re, which describe the same thing. Give one.")
    if isinstance(cov_re, str) and cov_re == "inverse_wishart":
        cov_re = stats.invwishart(q + 1, np.eye(q))
    if isinstance(cov_re, _FROZEN_INVERSE_WISHART):
        if cov_re.dim != q or (q > 1 and not covariance.correlated):
            raise InputError(
                f"An inverse-Wishart prior of dimension {cov_re.dim} needs as many correlated "
                f"effects, but the model has {names[regression.span]}. Match its scale matrix to "
                "them or, for independent effects, use cov_re='inverse_gamma'."
            )
        law = f"inverse-Wishart({cov_re.df:g}, {np.round(cov_re.scale, 6).tolist()})"
        return [_InverseWishart(regression, cov_re.df, cov_re.scale)], [("cov_re", law)]

    sd_names = names[regression.span][:q]
    densities = list(_densities(sd, cov_re, covariance.intercept if thesis else None, sd_names))
    by_default = np.array([density is None for density in densities], dtype=float)
    terms: list[Term] = [_Separated(regression, by_default)]
    words = []
    for effect, (name, density) in enumerate(zip(sd_names, densities, strict=True)):
        if density is None:
            words.append((f"{name}, standardized", f"half-{_HALF_T.label}"))
            continue
        kind = Raw if covariance.is_proportional(effect) else _Walled
        terms.append(kind(np.array([regression.span.start + effect]), density, regression))
        words.append((name, density.label))
    if len(terms) > 1:
        terms.append(Units(regression, len(terms) - 1))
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
