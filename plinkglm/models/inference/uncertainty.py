"""The standard errors and intervals of an estimate, under whichever covariance it has."""

from __future__ import annotations

from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from plinkglm.arguments import check_level
from plinkglm.arrays import Array
from plinkglm.estimation.inference import (
    covariance,
    delta_interval,
    information_root,
    profile_interval,
)
from plinkglm.estimation.maximum import Maximum
from plinkglm.estimation.newton import Optimum
from plinkglm.estimation.profile import Profile
from plinkglm.estimation.quantities import Estimate, Quantity
from plinkglm.estimation.sandwich import sandwich_root
from plinkglm.models.inference.covariance import Robust, sample_root
from plinkglm.models.inference.hypotheses import WaldTests
from plinkglm.models.inference.ratios import RatioTests
from plinkglm.models.results.pictures import Pictures
from plinkglm.models.saving.removal import FrozenProfile

#: A standard error of log alpha over which predictions are still close to linear in it.
_KNOWN_WELL = 0.2


class _Reference(NamedTuple):
    """Student's t, or the normal if ``df`` is None. SciPy's own objects take far longer to call."""

    df: float | None

    def sf(self, statistic: Array) -> Array:
        return special.ndtr(-statistic) if self.df is None else special.stdtr(self.df, -statistic)

    def isf(self, tail: float) -> float:
        return -(special.ndtri(tail) if self.df is None else special.stdtrit(self.df, tail))


class Uncertainty(WaldTests, RatioTests, Pictures):
    """Turns the information, a sandwich or bootstrap samples into errors and intervals."""

    _maximum: Maximum
    _robust: Robust | None = None

    @property
    def _held(self) -> list[int]:
        """The coordinates at a bound. They have no error, and the others' condition on them."""
        profile = self._maximum.profile
        return [profile.index] if profile and self._maximum.holds_alpha else []

    @cached_property
    def _cov_theta(self) -> Array:
        """The covariance of the working coordinates, zero for those that are held."""
        if self._robust is None:
            return covariance(self._maximum.optimum.hessian, self._held)
        return self._robust.root @ self._robust.root.T

    @property
    def _without_error(self) -> list[int]:
        """The parameters that are on an edge of their range."""
        return self._held

    @property
    def _replicates(self) -> Array | None:
        return None if self._robust is None else self._robust.replicates

    def _inflation(self, index: int) -> float:
        """Return the design effect of one coordinate."""
        return float(self._design_effects(np.eye(len(self.params))[[index]])[0])

    def _critical(self, alpha: float) -> float:
        """Return the number of standard errors to each side of a ``1 - alpha`` interval."""
        return float(self._reference.isf(alpha / 2))

    @property
    def _reference(self) -> _Reference:
        return _Reference(self.df_resid_inference if self.use_t else None)

    @cached_property
    def _root(self) -> Array:
        if self._replicates is not None:
            root = sample_root(np.nan_to_num(self._replicates))
        else:
            hessian, robust = self._maximum.optimum.hessian, self._robust
            own = information_root(hessian, self._held) if robust is None else robust.root
            root = self.model.regression.jacobian(self._thetas)[0] @ own
        root[self._without_error] = np.nan
        return root

    @cached_property
    def _cov(self) -> Array:
        return self._root @ self._root.T

    @property
    def _errors(self) -> Array:
        return np.sqrt(self._cov.diagonal())

    @property
    def _statistics(self) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(self.params) / self._errors

    @property
    def bse(self) -> Any:
        return self._label(self._errors)

    @property
    def tvalues(self) -> Any:
        return self._label(self._statistics)

    @property
    def pvalues(self) -> Any:
        return self._label(2 * self._reference.sf(np.abs(self._statistics)))

    def conf_int(self, alpha: float = 0.05) -> Any:
        """Return the ``1 - alpha`` interval of each parameter, as two columns.

        They are Wald intervals or, after a bootstrap, percentiles.
        """
        return self._label(self._limits(alpha))

    def _limits(self, alpha: float) -> Array:
        check_level(alpha)
        if self._replicates is not None:
            return _percentiles(self._replicates, alpha).T
        return self._intervals(alpha)

    def _intervals(self, alpha: float) -> Array:
        z = self._critical(alpha)
        return np.asarray(self.params)[:, None] + self._errors[:, None] * [-z, z]

    def _infer(self, quantity: Quantity, alpha: float) -> Estimate:
        if (draws := self._bootstrapped(quantity)) is not None:
            value = quantity.values(self._thetas)[0]
            return Estimate(value, draws.std(axis=0, ddof=1), *_percentiles(draws, alpha))
        expansion, z = quantity.expand(self._thetas[0]), self._critical(alpha)
        value = expansion.transform(expansion.center)
        profile = self._maximum.profile
        if profile is None or not self._maximum.holds_alpha:
            return Estimate(value, *delta_interval(expansion, self._cov_theta, z))
        return Estimate(value, *self._along_profile(quantity, profile, z))

    def _along_profile(
        self, quantity: Quantity, profile: Profile, z: float
    ) -> tuple[Array, Array, Array]:
        held, inflation = sorted({*self._held, profile.index}), self._inflation(profile.index)
        cov_at = partial(self._cov_at, held=held)
        return profile_interval(quantity.expand, profile, z, cov_at, inflation)

    @property
    def _predicts_along_profile(self) -> bool:
        """In a tail the delta method covers too seldom, unless alpha is known well."""
        profile = self._maximum.profile
        if profile is None or self._replicates is not None:
            return False
        variance = self._cov_theta[profile.index, profile.index]
        return self._maximum.holds_alpha or bool(variance > _KNOWN_WELL**2)

    def _infer_prediction(self, quantity: Quantity, alpha: float) -> Estimate:
        estimate = self._infer(quantity, alpha)
        if self._maximum.holds_alpha or not self._predicts_along_profile:
            return estimate
        return Estimate(estimate.value, estimate.se, *self._far_interval(quantity, alpha))

    def _far_interval(self, quantity: Quantity, alpha: float) -> tuple[Array, Array]:
        # Far from the data a prediction is nowhere near linear in log alpha.
        profile = self._maximum.profile
        if profile is None or self._replicates is not None:
            return super()._far_interval(quantity, alpha)
        return self._along_profile(quantity, profile, self._critical(alpha))[1:]

    def _bootstrapped(self, quantity: Quantity) -> Array | None:
        """Return a quantity in each bootstrap sample, if those hold all of its uncertainty."""
        if self._robust is None or self._robust.thetas is None:
            return None
        # What is unknown of a group's own effect does not show in the parameters' spread.
        if self._effects is not None and np.any(quantity.expand(self._thetas[0]).latent_variance):
            return None
        return quantity.values(self._robust.thetas)

    def _covariance(self, quantity: Quantity) -> Array:
        if (draws := self._bootstrapped(quantity)) is not None:
            return np.atleast_2d(np.cov(draws, rowvar=False))
        jacobian = quantity.expand(self._thetas[0]).jacobian
        return jacobian @ self._cov_theta @ jacobian.T

    @cached_property
    def _profile_covariances(self) -> dict[bytes, Array]:
        return {}

    def _cov_at(self, point: Optimum, held: list[int]) -> Array:
        """Return the covariance, given alpha, at a point of its profile."""
        if isinstance(profile := self._maximum.profile, FrozenProfile):
            return profile.covariance(point)
        if self._dependence is None:
            return covariance(point.hessian, held)
        if (key := point.theta.tobytes()) not in self._profile_covariances:
            meat = self._dependence.meat(self.model.likelihood.score_obs(point.theta))
            root, _ = sandwich_root(point.hessian, meat, held)
            self._profile_covariances[key] = root @ root.T
        return self._profile_covariances[key]


def _percentiles(draws: Array, alpha: float) -> Array:
    return np.quantile(np.nan_to_num(draws), [alpha / 2, 1 - alpha / 2], axis=0, method="weibull")
