"""Links for a mean or a dispersion, as plain data.

statsmodels' links clip their arguments, and its inverse links return numbers where there is no
valid mean. These return NaN there, so that a likelihood can tell that a step has gone too far.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from statsmodels.genmod.families import links as sm_links

from plinkglm.arrays import Array
from plinkglm.exceptions import InputError

#: One number per element, or one for them all.
Values: TypeAlias = Array | float


class Link(ABC):
    """A monotone map from a value, which is a mean or a dispersion, to a linear predictor."""

    @property
    @abstractmethod
    def side(self) -> float:
        """The sign that the predictor must have, or 0 if it is free."""

    @abstractmethod
    def describe(self, symbol: str) -> str:
        """Write the link as a formula in ``symbol``."""

    @abstractmethod
    def __call__(self, value: Array) -> Array:
        """Return the predictor."""

    @abstractmethod
    def inverse(self, eta: Array) -> Array:
        """Return the value, or NaN where the predictor is out of range."""

    @abstractmethod
    def slope(self, eta: Array, value: Array) -> Values:
        """Return the derivative of the value in the predictor."""

    @abstractmethod
    def bend(self, eta: Array) -> Values:
        """Return the derivative of the log of `slope`."""

    def log_inverse(self, eta: Array) -> Array:
        """Return the log of the value."""
        return np.log(self.inverse(eta))

    def log_slope(self, eta: Array) -> Values:
        """Return the derivative of `log_inverse`."""
        value = self.inverse(eta)
        return self.slope(eta, value) / value

    @np.errstate(all="ignore")
    def limit(self, eta: Array) -> Array:
        """Return `inverse`, continued by its limit past the end of the predictor's range."""
        return self.inverse(np.where(self.side * eta < 0, self.side * np.finfo(float).tiny, eta))


@dataclass(frozen=True)
class Logarithm(Link):
    """``eta = factor * log(value)``."""

    factor: float = 1.0

    @property
    def side(self) -> float:
        return 0.0

    def describe(self, symbol: str) -> str:
        return f"log({Monomial(self.factor).describe(symbol)})"

    def __call__(self, value: Array) -> Array:
        return self.factor * np.log(value)

    def inverse(self, eta: Array) -> Array:
        return np.exp(self.log_inverse(eta))

    def slope(self, eta: Array, value: Array) -> Values:
        return value if self.factor == 1 else value / self.factor

    def bend(self, eta: Array) -> Values:
        return 1 / self.factor

    def log_inverse(self, eta: Array) -> Array:
        return eta if self.factor == 1 else eta * (1 / self.factor)

    def log_slope(self, eta: Array) -> Values:
        return 1 / self.factor


@dataclass(frozen=True)
class Monomial(Link):
    """``eta = value ** power``, for values of one ``sign``; the identity may have 0, for any."""

    power: float
    sign: float = 1.0

    @property
    def side(self) -> float:
        return self.sign

    def describe(self, symbol: str) -> str:
        size = abs(self.power)
        text = {1.0: symbol, 0.5: f"sqrt({symbol})"}.get(size, f"{symbol}^{size:g}")
        return text if self.power > 0 else f"1/{text}"

    def __call__(self, value: Array) -> Array:
        return self._on_side(value) ** self.power

    def inverse(self, eta: Array) -> Array:
        return self._on_side(eta) ** (1 / self.power)

    def _on_side(self, values: Array) -> Array:
        if self.sign == 0 or (self.sign > 0 and values.min(initial=1.0) > 0):
            return values
        return np.where(self.sign * values > 0, values, np.nan)

    def slope(self, eta: Array, value: Array) -> Values:
        return 1.0 if self.power == 1 else value / (self.power * eta)

    def bend(self, eta: Array) -> Values:
        return 0.0 if self.power == 1 else (1 / self.power - 1) / eta

    def log_inverse(self, eta: Array) -> Array:
        return np.log(self._on_side(eta)) * (1 / self.power)

    def log_slope(self, eta: Array) -> Values:
        return (1 / self.power) / eta


@dataclass(frozen=True)
class Borrowed(Link):
    """Any other statsmodels link: the name of one that takes no argument, or else the object."""

    source: str | sm_links.Link
    positive: bool

    @property
    def _link(self) -> sm_links.Link:
        return getattr(sm_links, self.source)() if isinstance(self.source, str) else self.source

    @property
    def side(self) -> float:
        bounded = isinstance(self._link, sm_links.NegativeBinomial | sm_links.LogC)
        return -1.0 if bounded and self.positive else 0.0

    def describe(self, symbol: str) -> str:
        return f"{type(self._link).__name__.lower()}({symbol})"

    def __call__(self, value: Array) -> Array:
        eta = self._link(value)
        # A value that the link has clipped does not come back.
        return np.where(np.isclose(self.inverse(eta), value, rtol=1e-6, atol=0), eta, np.nan)

    def inverse(self, eta: Array) -> Array:
        value = self._link.inverse(eta)
        return np.where(value > 0, value, np.nan) if self.positive else value

    def slope(self, eta: Array, value: Array) -> Values:
        return self._link.inverse_deriv(eta)

    def bend(self, eta: Array) -> Values:
        return self._link.inverse_deriv2(eta) / self._link.inverse_deriv(eta)


DISPERSION_LINKS: dict[str, Link] = {
    "log": Logarithm(),
    "identity": Monomial(1.0),
    "precision": Monomial(-1.0),
    "log_precision": Logarithm(-1.0),
    "sigma": Monomial(0.5),
    "log_sigma": Logarithm(0.5),
    "inverse_sigma": Monomial(-0.5),
}
_NAMED = ("Logit", "Probit", "Cauchy", "CLogLog", "LogLog", "LogC")


def from_statsmodels(link: sm_links.Link, positive: bool) -> Link:
    """Translate a statsmodels link, for values that must be ``positive`` or need not be."""
    name = type(link).__name__
    if type(link) is getattr(sm_links, name, None):
        if isinstance(link, sm_links.Log):
            return Logarithm()
        if isinstance(link, sm_links.Power):
            if link.power == 0:
                raise InputError("The link Power(0) is constant. Use Log(), which is its limit.")
            return Monomial(float(link.power), float(positive or link.power != 1))
        if name in _NAMED:
            return Borrowed(name, positive)
    return Borrowed(link, positive)


def normalized(name: object) -> str:
    """Return a name in lower case, with underscores between its words."""
    return "_".join(str(name).lower().replace("-", " ").split())


def get_dispersion_link(link: str | sm_links.Link) -> Link:
    """Return the dispersion link that a name or a statsmodels link stands for."""
    if isinstance(link, sm_links.Link):
        return from_statsmodels(link, positive=True)
    key = normalized(link)
    if key not in DISPERSION_LINKS:
        raise InputError(
            f"dispersion_link={link!r} is not known. Pass an instance of a statsmodels link, such "
            f"as links.Log(), or one of {', '.join(map(repr, DISPERSION_LINKS))}."
        )
    return DISPERSION_LINKS[key]
