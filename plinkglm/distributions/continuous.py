"""The twelve power and reverse power distributions, as SciPy distributions."""

from typing import Any

import numpy as np
from scipy import stats

from plinkglm.arrays import Array
from plinkglm.distributions import baselines
from plinkglm.distributions.power import PowerFamily


class PowerDistribution(stats.rv_continuous):
    """A power or reverse power distribution, with shape ``alpha > 0``, ``loc`` and ``scale``.

    For a baseline cdf ``G``, the power cdf is ``G(x)**alpha`` and the reverse power cdf is
    ``1 - G(-x)**alpha``. The methods are those of `scipy.stats.rv_continuous`.

    Examples
    --------
    >>> print(f"{power_logistic.cdf(0.0, alpha=2):.2f}")
    0.25
    >>> print(f"{reverse_power_normal(0.37).logcdf(-39):.2f}")
    -766.08
    """

    def __init__(self, family: PowerFamily, **options: Any) -> None:
        self.family = family
        name = f"{'reverse_' if family.reverse else ''}power_{family.baseline.name}"
        super().__init__(**{"name": name, "shapes": "alpha", **options})

    def _updated_ctor_param(self) -> dict[str, Any]:
        # Freezing builds a new instance from these.
        return {**super()._updated_ctor_param(), "family": self.family}

    def _shape_info(self) -> list[Any]:
        # `scipy.stats.fit` asks for the shape's domain; SciPy's own power normal has the same.
        (shape,) = stats.powernorm._shape_info()
        shape.name = "alpha"
        return [shape]

    def _argcheck(self, alpha: Array) -> Array:
        return (alpha > 0) & np.isfinite(alpha)

    def _pdf(self, x: Array, alpha: Array) -> Array:
        return self.family.pdf(x, alpha)

    def _logpdf(self, x: Array, alpha: Array) -> Array:
        return self.family.logpdf(x, alpha)

    def _cdf(self, x: Array, alpha: Array) -> Array:
        return self.family.cdf(x, alpha)

    def _logcdf(self, x: Array, alpha: Array) -> Array:
        return self.family.logcdf(x, alpha)

    def _sf(self, x: Array, alpha: Array) -> Array:
        return self.family.sf(x, alpha)

    def _logsf(self, x: Array, alpha: Array) -> Array:
        return self.family.logsf(x, alpha)

    def _ppf(self, p: Array, alpha: Array) -> Array:
        return self.family.ppf(p, alpha)

    def _isf(self, q: Array, alpha: Array) -> Array:
        return self.family.isf(q, alpha)

    def _rvs(self, alpha: Array, size: Any = None, random_state: Any = None) -> Array:
        return self.family.from_exponential(random_state.standard_exponential(size), alpha)

    def _munp(self, n: int, alpha: Array) -> Array:
        return np.vectorize(self._moment, otypes=[float])(n, alpha)

    def _stats(self, alpha: Array) -> tuple[Array, ...]:
        return np.vectorize(self._four_moments, otypes=[float] * 4)(alpha)

    def _four_moments(self, alpha: float) -> tuple[float, float, float, float]:
        mean = self._moment(1, alpha)
        if not np.isfinite(mean):
            return mean, abs(mean), np.nan, np.nan
        variance, third, fourth = (self._moment(order, alpha, mean) for order in (2, 3, 4))
        return mean, variance, third / variance**1.5, fourth / variance**2 - 3

    def _moment(self, order: int, alpha: float, center: float = 0.0) -> float:
        if isinstance(self.family.baseline, baselines.Cauchy):
            # One tail falls as 1 / |x| and has no moments; the other falls as |x| ** -alpha.
            defined = order % 2 == 0 or alpha > order
            return self.family.sign**order * np.inf if defined else np.nan
        # In the log of the exponential variable the integrand has the same width at any alpha.
        step = 1 / 256
        u = np.exp(np.arange(-150, 6, step))
        deviations = self.family.from_exponential(u, alpha) - center
        return float(step * (u * np.exp(-u)) @ deviations**order)


def _pair(baseline: baselines.Baseline) -> tuple[PowerDistribution, PowerDistribution]:
    return PowerDistribution(PowerFamily(baseline)), PowerDistribution(PowerFamily(baseline, True))


power_logistic, reverse_power_logistic = _pair(baselines.Logistic())
power_normal, reverse_power_normal = _pair(baselines.Normal())
power_cauchy, reverse_power_cauchy = _pair(baselines.Cauchy())
power_laplace, reverse_power_laplace = _pair(baselines.Laplace())
power_reverse_gumbel, reverse_power_reverse_gumbel = _pair(baselines.ReverseGumbel())
power_gumbel, reverse_power_gumbel = _pair(baselines.Gumbel())
