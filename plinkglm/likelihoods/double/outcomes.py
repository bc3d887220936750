"""The distribution of a continuous response, given each row's mean and dispersion."""

from functools import cached_property

import numpy as np

from plinkglm.arrays import Array, Rows
from plinkglm.likelihoods.double.families import Family
from plinkglm.likelihoods.double.links import Values
from plinkglm.likelihoods.outcomes import Outcomes, Units


class DoubleOutcomes(Outcomes):
    """Responses with variance ``dispersion * V(mean) / var_weights``."""

    def __init__(self, family: Family, rows: Rows, mean: Array, dispersion: Array) -> None:
        self.family, self.rows, self._mean, self.dispersion = family, rows, mean, dispersion

    @property
    def mean(self) -> Array:
        return self._mean

    @cached_property
    def precision(self) -> Array:
        """The prior weight over the dispersion."""
        return (1.0 if self.rows.var_weights is None else self.rows.var_weights) / self.dispersion

    @property
    def variance(self) -> Array:
        return self.family.variance(self.mean) / self.precision

    @np.errstate(all="ignore")
    def loglike(self) -> Array:
        normalizer = self.family.normalizer(np.log(self.precision), self.precision)[0]
        out = normalizer - self.deviance() / 2 + self.family.log_base(self.rows.response)
        return np.where(np.isnan(out), -np.inf, out)

    @np.errstate(all="ignore")
    def deviance(self) -> Array:
        half = self.family.half_deviance(self.rows.response, self.mean)
        return 2 * self.precision * np.maximum(half, 0.0)

    @np.errstate(all="ignore")
    def cdf(self) -> tuple[Array, Array]:
        return self.family.tails(self.rows.response, self.mean, self.precision)

    @np.errstate(all="ignore")
    def quantile(self, score: Values) -> Array:
        """Return each row's quantile at a standard normal score."""
        return self.family.quantile(score, self.mean, self.precision)

    @np.errstate(all="ignore")
    def simulate(self, rng: np.random.Generator) -> Array:
        return self.family.simulate(self.mean, self.precision, rng)

    def units(self) -> Units:
        average = (values.mean(axis=0, keepdims=True) for values in (self.mean, self.dispersion))
        plug_in = DoubleOutcomes(self.family, self.rows, *average).loglike()[0]
        return Units(self.loglike(), self.rows.weights, plug_in, np.arange(len(self.rows)))
