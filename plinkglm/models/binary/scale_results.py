"""The results of a binary regression with a scale submodel."""

from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd

from plinkglm.arguments import check_level
from plinkglm.estimation.inference import delta_variance
from plinkglm.estimation.maximum import find_maximum
from plinkglm.exceptions import InputError
from plinkglm.likelihoods.heteroskedastic import (
    HeteroskedasticLikelihood,
    HeteroskedasticRegression,
)
from plinkglm.models.binary.results import BinaryResults
from plinkglm.models.inference.ratios import LikelihoodRatioTest
from plinkglm.models.results.summary import Fact, Section

#: A standard error of ``mean(z) @ gamma`` above this visibly inflates those of the coefficients.
_FAR_ORIGIN = 0.25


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
        z, margin = values / errors, self._critical(alpha) * errors
        columns = [
            values,
            errors,
            z,
            2 * self._reference.sf(abs(z)),
            values - margin,
            values + margin,
        ]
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
            sections.insert(1, Section("At the average scale", self.at_average_scale(alpha)))
        return sections
