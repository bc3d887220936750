"""The statsmodels link that a family of power distributions defines."""

from collections.abc import Callable
from functools import cached_property, wraps
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from statsmodels.genmod.families.links import CDFLink

from plinkglm.arrays import Array
from plinkglm.distributions import PowerDistribution, PowerFamily
from plinkglm.exceptions import InputError

#: statsmodels squares the derivative of a link, which must not overflow.
_STEEPEST = 1e150

#: What each baseline's power link tends to, up to location and scale, as alpha goes to 0 and to
#: infinity. An exponential left tail gives the log link; the maximum of many draws is Gumbel.
_LIMITS = {
    "logistic": ("log", "loglog"),
    "normal": (None, "loglog"),
    "cauchy": (None, None),
    "laplace": ("log", "loglog"),
    "reverse_gumbel": ("log", "loglog"),
    "gumbel": ("loglog", "loglog"),
}
_MIRRORS = {"log": "logc", "loglog": "cloglog"}

_Method = Callable[[Any, ArrayLike], Array]


def _complex_step(derivative: str) -> Callable[[_Method], _Method]:
    """Extend a method to ``x + ih``, for a tiny ``h``, through the method named ``derivative``.

    statsmodels differentiates this way, for the standard errors of marginal effects among others.
    Dropping the imaginary part would make those wrong.
    """

    def decorate(method: _Method) -> _Method:
        @wraps(method)
        def extended(link: Any, x: ArrayLike, /) -> Array:
            x = np.asarray(x)
            if not np.iscomplexobj(x):
                return method(link, x)
            return method(link, x.real) + 1j * x.imag * getattr(link, derivative)(x.real)

        return extended

    return decorate


class PowerLink(CDFLink):
    """A link whose inverse is ``G(eta) ** alpha`` or, reversed, ``1 - G(-eta) ** alpha``.

    This is the base of every link in `plinkglm.links`. It is unrelated to statsmodels'
    ``links.Power``, which is ``mu ** power``.

    Parameters
    ----------
    alpha : float, optional
        A positive number fixes the power, and the link then also works in ``sm.GLM`` and
        ``sm.GEE``. ``None`` leaves it for a plinkglm model to estimate.

    Attributes
    ----------
    name, code : str
        Such as ``"power_logit"`` and ``"PL"``.
    family : PowerFamily
        The distributions that the link runs through as alpha varies.
    is_plain : bool
        Whether this is one of the six links without a power. Their ``alpha`` is 1.

    Examples
    --------
    >>> from plinkglm.links import PowerLogit
    >>> link = PowerLogit(alpha=2)
    >>> print(f"{link.inverse(0.0):.2f} {link(0.81):.4f}")
    0.25 2.1972
    """

    name: ClassVar[str]
    code: ClassVar[str]
    family: ClassVar[PowerFamily]
    is_plain: ClassVar[bool] = False

    def __init__(self, alpha: float | None = None) -> None:
        if isinstance(alpha, np.ndarray) and alpha.ndim == 0:
            alpha = alpha.item()
        if alpha is not None:
            if isinstance(alpha, bool) or not isinstance(alpha, Real) or not 0 < alpha < np.inf:
                raise InputError(
                    f"alpha must be a positive, finite number, but it is {alpha!r}. "
                    "Pass alpha=None to have it estimated."
                )
            alpha = float(alpha)
        if self.is_plain and alpha not in (None, 1.0):
            raise InputError(
                f"The {self.name} link has no power, but alpha is {alpha:g}. "
                f"Use the link 'power_{self.name}'."
            )
        self._alpha = 1.0 if self.is_plain else alpha

    def __repr__(self) -> str:
        return f"{type(self).__name__}({'' if self.is_plain else f'alpha={self.alpha!r}'})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PowerLink) and (self.name, self.alpha) == (other.name, other.alpha)

    def __hash__(self) -> int:
        return hash((self.name, self.alpha))

    def __reduce__(self) -> tuple[type[Self], tuple[float | None]]:
        return type(self), (self.alpha,)

    @property
    def alpha(self) -> float | None:
        """The power, or ``None`` if it is to be estimated."""
        return self._alpha

    @property
    def fixed_alpha(self) -> float:
        """``alpha``, for code that cannot work without a value."""
        if self.alpha is None:
            raise InputError(
                f"{self!r} has no value for alpha. Give one, as in {type(self).__name__}(alpha=2), "
                "or estimate it with PowerLinkGLM and use the link of the result."
            )
        return self.alpha

    @cached_property
    def dbn(self) -> Any:
        """The frozen SciPy distribution whose cdf is the inverse link."""
        (shift, *_), (stretch, *_) = self.family.standardization(self.fixed_alpha)
        distribution = PowerDistribution(PowerFamily(self.family.baseline, self.family.reverse))
        return distribution(self.alpha, loc=0.0 - shift / stretch, scale=1 / abs(stretch))

    def with_alpha(self, alpha: float | None) -> Self:
        """Return the same link with another power."""
        return type(self)(alpha)

    def limit(self, upper: bool) -> str | None:
        """Name the link that this one tends to as alpha goes to infinity (``upper``) or to 0.

        The limit is up to location and scale. ``"log"`` is ``log(p)``, ``"logc"`` is
        ``-log(1 - p)``, and ``None`` is a limit without a common name.
        """
        name = None if self.is_plain else _LIMITS[self.family.baseline.name][bool(upper)]
        return _MIRRORS[name] if name and self.family.reverse else name

    @_complex_step("deriv")
    def __call__(self, p: ArrayLike) -> Array:
        """Return the linear predictor at which the probability is ``p``."""
        return self.family.ppf(p, self.fixed_alpha)

    @_complex_step("inverse_deriv")
    def inverse(self, z: ArrayLike) -> Array:
        """Return the probability at the linear predictor ``z``."""
        return self.family.cdf(z, self.fixed_alpha)

    @_complex_step("inverse_deriv2")
    def inverse_deriv(self, z: ArrayLike) -> Array:
        """Return the derivative of the inverse link, which is the density."""
        return self.family.pdf(z, self.fixed_alpha)

    def inverse_deriv2(self, z: ArrayLike) -> Array:
        """Return the second derivative of the inverse link."""
        return self.family.pdf_slope(z, self.fixed_alpha)

    @_complex_step("deriv2")
    def deriv(self, p: ArrayLike) -> Array:
        """Return the derivative of the link, with ``p`` kept 2.2e-16 away from 0 and 1.

        statsmodels divides by this times ``p * (1 - p)``, and clips that ``p`` so. Clipping one
        factor alone would drop an outlier from the score. ``1 / inverse_deriv(link(p))`` is exact.
        """
        return self._slope(self(self._clean(p)))

    @np.errstate(over="ignore")
    def deriv2(self, p: ArrayLike) -> Array:
        """Return the second derivative of the link, with ``p`` clipped as in `deriv`."""
        z = self(self._clean(p))
        return -self.family.logpdf_slope(z, self.fixed_alpha) * self._slope(z) ** 2

    def _slope(self, z: Array) -> Array:
        return 1 / np.maximum(self.inverse_deriv(z), 1 / _STEEPEST)
