"""Refuse the mixed models whose likelihood has no unique, finite maximum."""

import numpy as np

from plinkglm.arguments import conjoined
from plinkglm.estimation.newton import Optimum
from plinkglm.exceptions import IdentificationError, PerfectSeparationError
from plinkglm.likelihoods.mixed.likelihood import MixedLikelihood

_REMEDY = "fit_regularized() or fit_bayes(), whose priors settle it"


def check_covariance_is_identified(likelihood: MixedLikelihood, names: list[str]) -> None:
    """Require that each entry of the covariance shows in the dependence of some pair of trials."""
    groups, regression = likelihood.groups, likelihood.regression
    q, names = regression.covariance.dimension, names[regression.span]
    if groups.trials.max() <= 1:
        raise IdentificationError(
            f"Every group has a single trial, so {conjoined(names)} cannot be told from the link's "
            f"own noise. Check the grouping factor, or use PowerLinkGLM, or {_REMEDY}."
        )
    # The predictors of two trials have covariance z1 @ S @ z2. Its square, summed over the pairs
    # within groups, is a quadratic form in S, which must be positive.
    products = (groups.design[:, :, None] * groups.design[:, None, :]).reshape(-1, q * q)
    totals = groups.design_squares.reshape(-1, q * q)
    every = (totals.T @ totals).reshape(q, q, q, q).transpose(0, 2, 1, 3).reshape(q * q, q * q)
    with_itself = (products.T * np.minimum(groups.counts, groups.counts**2)) @ products
    units = regression.covariance.factor(np.eye(len(names)))
    units = (units + units.mT).reshape(len(names), -1)
    sizes = np.linalg.eigvalsh(units @ (every - with_itself) @ units.T)
    if sizes[0] <= 1e-13 * sizes[-1]:
        raise IdentificationError(
            f"The data cannot tell {conjoined(names)} apart: some random term repeats the others, "
            f"or does not vary within groups. Drop it, or make the effects independent with ||, "
            f"or use {_REMEDY}."
        )
    if regression.covariance.intercept is not None and not groups.layout.sizes.all(axis=0).any():
        raise _infinite(names, "no group has both outcomes")


def check_variance_is_finite(
    likelihood: MixedLikelihood, optimum: Optimum, names: list[str]
) -> None:
    """Require that the likelihood falls when the whole predictor is made steeper."""
    regression = likelihood.regression
    if np.abs(optimum.theta[regression.span]).max() > 3:
        steeper = np.where(np.arange(regression.size) == regression.profiled, 1, 4) * optimum.theta
        if likelihood.loglike(steeper[None])[0] > optimum.value - 2 * likelihood.tolerance:
            raise _infinite(names[regression.span], "each group's outcomes are separated")


def _infinite(names: list[str], reason: str) -> PerfectSeparationError:
    return PerfectSeparationError(
        f"The likelihood has no maximum in {conjoined(names)}: {reason}, so it rises for as long "
        f"as the variance does. Use {_REMEDY}."
    )
