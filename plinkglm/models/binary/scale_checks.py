"""Refuse the scale submodels whose likelihood has no unique, finite maximum."""

import numpy as np

from plinkglm.arguments import conjoined
from plinkglm.estimation.maximum import Maximum
from plinkglm.exceptions import IdentificationError, InputError
from plinkglm.likelihoods.heteroskedastic import HeteroskedasticLikelihood
from plinkglm.likelihoods.patterns import count_patterns

#: A scale term with a standard error of this, per standard deviation, is not estimated at all.
_UNKNOWN = 300.0
#: Coefficients of ``exp`` of this size have variances that overflow.
_OVERFLOW = 300.0
_PRIORS = "or use fit_regularized() or fit_bayes(), whose priors keep the scale finite."


def check_scale_varies(likelihood: HeteroskedasticLikelihood, names: list[str]) -> None:
    """Refuse a scale design that holds a constant, which would only rescale the coefficients."""
    regression = likelihood.regression
    scaling, names = regression.scaling, names[regression.span]
    slopes = scaling.redundant / scaling.scale[:, None]
    constant = np.abs(scaling.center @ slopes) > 1e-8 * np.abs(scaling.center) @ np.abs(slopes)
    if constant.any():
        involved = [names[j] for j in np.flatnonzero(slopes[:, constant].any(axis=1))]
        raise InputError(
            f"The scale submodel can have no constant, but {conjoined(involved)} "
            + ("combine to one" if len(involved) > 1 else "is the same in every row")
            + ". That only rescales the coefficients. Drop such a column, or the '0 +' before "
            "a factor."
        )


def check_enough_patterns(likelihood: HeteroskedasticLikelihood) -> None:
    """Refuse data with fewer distinct rows than coefficients and scale terms."""
    needed = likelihood.regression.span.stop
    if (patterns := count_patterns(likelihood.distinct_rows, needed)) < needed:
        raise IdentificationError(
            f"The scale is not identified: the data have {patterns} distinct covariate patterns, "
            f"too few for {needed} coefficients and scale terms. Add a covariate with more "
            f"values, drop a scale term, {_PRIORS}"
        )


def check_scale_estimate(
    likelihood: HeteroskedasticLikelihood, maximum: Maximum, names: list[str]
) -> None:
    """Refuse a fit whose scale has run off, or lies on a ridge, or cannot be written down."""
    regression, optimum = likelihood.regression, maximum.optimum
    span, end = regression.span, regression.span.stop
    # The information on the scale terms that is left once the coefficients are profiled out.
    information, first = -optimum.hessian[:end, :end], slice(span.start)
    size = np.sqrt(np.abs(np.diag(information)[first])) + 1e-150
    cross = information[first, span] / size[:, None]
    absorbed = np.linalg.lstsq(information[first, first] / np.outer(size, size), cross, rcond=1e-13)
    values, vectors = np.linalg.eigh(information[span, span] - cross.T @ absorbed[0])
    flat = values < _UNKNOWN**-2
    rows = likelihood.distinct_rows
    spread = np.ptp(regression.log_scale(optimum.theta[None], rows))
    if flat.any() or (spread > 10 and not optimum.converged):
        share = np.abs(vectors[:, flat]).max(axis=1) if flat.any() else np.abs(optimum.theta[span])
        involved = [names[span][j] for j in np.flatnonzero(share > 0.1 * share.max())]
        raise IdentificationError(
            f"The likelihood has no finite maximum in {conjoined(involved)}. Either the scale runs "
            "to zero in rows that are then predicted without error, or to infinity in rows where "
            f"the coefficients do not help, or they can undo it. Drop the term, {_PRIORS}"
        )
    if abs(average := regression.log_average_scale(optimum.theta)) > _OVERFLOW:
        scaling = regression.scaling
        farthest = np.abs(optimum.theta[span] * scaling.center / scaling.scale).argmax()
        raise InputError(
            f"The coefficients describe rows whose scale terms are 0, and {names[span][farthest]!r}"
            f" is so far from 0 that they are of size exp({average:.0f}). Wrap it in center(); "
            "without an offset, that changes no prediction."
        )
