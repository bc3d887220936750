"""What the optimiser, the sampler and the diagnostics may ask of a model.

Everything here is in *working coordinates* ``theta``: a reparametrisation in which covariates are
whitened and coefficients keep their meaning as alpha moves. ``theta`` is one vector of shape
``(k,)``; ``thetas`` is a batch of shape ``(m, k)``.

A `Regression` holds no data. It maps ``theta`` to the parameters that users see and to the
distribution of any rows, so it is all that prediction needs. A `Likelihood` joins one to the
training rows.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from plinkglm.arrays import Array, Rows
from plinkglm.likelihoods.outcomes import Outcomes
from plinkglm.likelihoods.whitening import Whitening


class Derivatives(NamedTuple):
    """A function's value, gradient ``(k,)`` and Hessian ``(k, k)`` at one point."""

    value: float
    score: Array
    hessian: Array


def finite_gradients(values: Array, gradients: Array) -> tuple[Array, Array]:
    """Give each vector whose value or gradient overflowed a value of ``-inf`` and no gradient."""
    valid = np.isfinite(values + gradients.sum(axis=1))
    return np.where(valid, values, -np.inf), np.where(valid[:, None], gradients, 0.0)


def _unchanged(values: Array) -> Array:
    return values


class Expansion(NamedTuple):
    """Some ``r`` quantities, linearised in ``theta`` on a scale where they are close to normal."""

    #: The quantities on that scale, ``(r,)``.
    center: Array
    #: The derivatives of `center` in ``theta``, ``(r, k)``.
    jacobian: Array
    #: The monotone map from that scale to the quantities themselves, and its slope at `center`.
    transform: Callable[[Array], Array] = _unchanged
    slope: Array | float = 1.0
    #: The variance of `center` given ``theta``, which predicted random effects leave.
    latent_variance: Array | float = 0.0


@dataclass(frozen=True)
class Block:
    """A run of coordinates that play one role, which is what a prior needs to know."""

    role: Literal["coef", "scale", "dispersion", "log_alpha", "cov_re"]
    span: slice
    #: How the block's design was standardised, if it has one.
    whitening: Whitening | None = None


class Regression(ABC):
    """The map from working coordinates to parameters and to the distribution of a response."""

    #: The roles of the coordinates, in order. Parameters come in the same order.
    blocks: tuple[Block, ...]

    @property
    def size(self) -> int:
        """The number of parameters."""
        return self.blocks[-1].span.stop

    @cached_property
    def profiled(self) -> int | None:
        """The position of ``log alpha``, the same in ``theta`` and in the parameters, if free."""
        return next((block.span.start for block in self.blocks if block.role == "log_alpha"), None)

    def unanchored(self) -> Regression:
        """Return the regression in coordinates that can represent any parameters."""
        return self

    @abstractmethod
    def to_params(self, thetas: Array) -> Array:
        """Return the parameters that users see, ``(m, k)``."""

    @abstractmethod
    def from_params(self, params: Array) -> Array:
        """Invert `to_params`, for a batch."""

    @abstractmethod
    def jacobian(self, thetas: Array) -> Array:
        """Return ``d params[i] / d theta[j]``, ``(m, k, k)``."""

    @abstractmethod
    def curvature(self, theta: Array, weights: Array) -> Array:
        """Return the Hessian in ``theta`` of ``weights @ params``."""

    @abstractmethod
    def log_unit(self, thetas: Array) -> tuple[Array, Array]:
        """Return the log of the factor between a whitened coefficient and its coordinate.

        A prior on a raw coefficient needs it once as a Jacobian. The second array is its
        gradient, ``(m, k)``.
        """

    @abstractmethod
    def linear(self, thetas: Array, rows: Rows) -> Array:
        """Return the linear predictor, offset included, ``(m, n)``."""

    @abstractmethod
    def outcomes(self, thetas: Array, rows: Rows, effects: Array | None = None) -> Outcomes:
        """Return each row's distribution under each vector, given any latent ``effects``."""

    @abstractmethod
    def expand_mean(self, theta: Array, rows: Rows) -> Expansion:
        """Linearise each row's mean (for a binary response, its probability) around ``theta``."""


class Likelihood(ABC):
    """The log likelihood of a `Regression` on some rows, with every constant.

    Where it cannot be evaluated it is ``-inf``, never NaN, and it emits no floating-point warning.
    """

    regression: Regression
    rows: Rows
    #: False if there can be several local maxima at one alpha.
    unimodal = True
    #: True for a `sketch` that keeps every row, and so ranks distant maxima rightly.
    ranks_maxima = False
    #: Smaller gains cannot be told from the error of a numerical integral.
    resolution = 0.0

    @abstractmethod
    def start(self) -> Array:
        """Return a vector with a finite likelihood from which to climb."""

    @abstractmethod
    def loglike(self, thetas: Array) -> Array:
        """Return the log likelihood of each vector, ``(m,)``."""

    @abstractmethod
    def gradient(self, thetas: Array) -> tuple[Array, Array]:
        """Return the log likelihoods ``(m,)`` and their gradients ``(m, k)``."""

    @abstractmethod
    def derivatives(self, theta: Array) -> Derivatives:
        """Return the log likelihood of one vector with its gradient and Hessian."""

    @abstractmethod
    def score_obs(self, theta: Array) -> Array:
        """Return the gradient of each entry of `loglikeobs`."""

    @abstractmethod
    def on(self, rows: Rows) -> Likelihood:
        """Return the likelihood of other rows, in the same coordinates."""

    def loglikeobs(self, theta: Array) -> Array:
        """Return the weighted term of each independent unit: a row, or a group of rows."""
        return self.rows.weights * self.regression.outcomes(theta[None], self.rows).loglike()[0]

    @property
    def distinct_rows(self) -> Rows:
        """Rows with the same likelihood, but with repeats merged, in an order set by the data."""
        return self.rows

    def single_loglike(self, thetas: Array) -> Array | None:
        """Return `loglike` by single-precision arithmetic, unchecked, if that is faster."""
        return None

    def draw_effects(self, thetas: Array, rng: np.random.Generator) -> Array | None:
        """Draw any latent effects given the data and each vector, ``(m, groups, q)``."""
        return None

    def sketch(self, theta: Array) -> Likelihood | None:
        """Return a far cheaper approximation that is good near ``theta``, if the data are large."""
        return None

    def blurred(self) -> Likelihood | None:
        """Return a version with every row but an error of about 1, if that is far cheaper."""
        return None

    def trimmed(self, theta: Array) -> Iterator[Likelihood]:
        """Yield versions without the rows most likely to hold ``theta`` in a poor local maximum."""
        return iter(())
