"""Binary regression with a scale submodel: its results, and the checks around its fit."""

from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd
from scipy import stats

from plinkglm.arguments import check_level, conjoined
from plinkglm.estimation.inference import delta_variance
from plinkglm.estimation.maximum import Maximum, find_maximum
from plinkglm.exceptions import IdentificationError, InputError
from plinkglm.likelihoods.heteroskedastic import (
    HeteroskedasticLikelihood,
    HeteroskedasticRegression,
)
from plinkglm.likelihoods.patterns import count_patterns
from plinkglm.models.binary_results import BinaryResults
from plinkglm.models.shape import LikelihoodRatioTest
from plinkglm.models.summary import Fact, Section

#: A scale term with a standard error of this, per standard deviation, is not estimated at all.
_UNKNOWN = 300.0
#: Coefficients of ``exp`` of this size have variances that overflow.
_OVERFLOW = 300.0
#: A standard error of ``mean(z) @ gamma`` above this visibly inflates those of the coefficients.
_FAR_ORIGIN = 0.25
_PRIORS = "or use fit_regularized() or fit_bayes(), whose priors keep the scale finite."


class ScaledResults(BinaryResults):
    """A fitted `PowerLinkGLM` with a scale submodel. See `BinaryResults` for the rest."""

    @property
    def _regression(self) -> HeteroskedasticRegression:
        return cast(HeteroskedasticRegression, self.model.regression)

    @property
    def _likelihood(self) -> HeteroskedasticLikelihood:
        return cast(HeteroskedasticLikelihood, self.model.likelihood)

    def test_constant_scale(self) -> LikelihoodRatioTest:
        """Test by likelihood ratio that all scale terms are zero, refitting all else."""
        if self._priors:
            raise InputError("This test compares maximum likelihoods, so call it on model.fit().")
        directions = np.eye(len(self.params))[self._regression.span]
        return self._ratio(self.llf, self._constant_scale_llf, directions)

    @cached_property
    def _constant_scale_llf(self) -> float:
        plain, profile = self._likelihood.plain, self._maximum.profile
        bounds = profile.bounds if profile else (0.0, 0.0)
        return find_maximum(plain, plain.start(), bounds).optimum.value

    def at_average_scale(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the coefficients over ``exp(mean(z) @ gamma)``, with errors and intervals.

        ``params`` describe rows whose scale terms are all 0. If those lie far from the data, as
        the year 0 does, the coefficients and their errors are huge. These describe an average row.
        """
        check_level(alpha)
        regression, theta = self._regression, self._thetas[0]
        width, size = regression.span.start, np.exp(regression.log_average_scale(theta))
        values = np.asarray(self.params)[:width] / size
        slopes = regression.jacobian(self._thetas)[0, :width] / size
        slopes -= np.outer(values, regression.origin)
        errors = np.sqrt(delta_variance(slopes, self._cov_theta))
        z, margin = values / errors, stats.norm.isf(alpha / 2) * errors
        columns = [values, errors, z, 2 * stats.norm.sf(abs(z)), values - margin, values + margin]
        layout = self.summary_frame(alpha)
        return pd.DataFrame(np.column_stack(columns), layout.index[:width], layout.columns)

    def _facts(self) -> list[Fact]:
        if self._priors:
            return super()._facts()
        test = self.test_constant_scale()
        return [*super()._facts(), ("LR test of constant scale", f"p = {test.pvalue:.3g}")]

    def _sections(self, alpha: float) -> list[Section]:
        sections, origin = super()._sections(alpha), self._regression.origin
        if origin @ self._cov_theta @ origin > _FAR_ORIGIN**2:
            table = self.at_average_scale(alpha)
            table[["z", "P>|z|"]] = table[["z", "P>|z|"]].map("{:.3f}".format)
            sections.insert(1, Section("At the average scale", table))
        return sections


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
