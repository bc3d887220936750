"""Likelihood ratios of a fit: against a nested fit, and against the model without covariates."""

from __future__ import annotations

from abc import abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import special

from plinkglm.arguments import check_choice
from plinkglm.arrays import Array
from plinkglm.exceptions import InputError
from plinkglm.models.inference.nesting import added_variances, restrictions

if TYPE_CHECKING:
    from plinkglm.models.base import Model
    from plinkglm.models.inference.covariance import Robust

#: A larger model whose likelihood is lower by more than this has missed its maximum.
_SHORTFALL = 0.01
_SHORT_KINDS = {"cs": "cox-snell", "lr": "cox-snell", "mcf": "mcfadden"}


class LikelihoodRatioTest(NamedTuple):
    """A likelihood-ratio statistic, its p-value and its degrees of freedom."""

    statistic: float
    pvalue: float
    df: int

    @classmethod
    def between(cls, larger: float, smaller: float, design_effects: Array) -> LikelihoodRatioTest:
        """Compare the maximised log likelihoods of a model and of one nested in it.

        There is a design effect for each restriction, and all are 1 in an ordinary fit. Otherwise
        the p-value is from the scaled chi-squared law with the ratio's mean and variance.
        """
        mean, df = design_effects.mean(), len(design_effects)
        statistic = max(2 * float(larger - smaller), 0.0) / mean
        unevenness = np.mean((design_effects / mean) ** 2)
        pvalue = special.chdtrc(df / unevenness, statistic / unevenness)
        return cls(float(statistic), float(pvalue), df)

    def _at_zero_variance(self) -> LikelihoodRatioTest:
        """Allow for a variance on the edge of its range: half the time it costs no freedom."""
        if self.statistic < 1e-6:
            return self._replace(statistic=0.0, pvalue=1.0)
        fewer = special.chdtrc(self.df - 1, self.statistic) if self.df > 1 else 0.0
        return self._replace(pvalue=(self.pvalue + float(fewer)) / 2)


class RatioTests:
    """Likelihood-ratio tests and pseudo-R-squared.

    Under sampling weights or a robust covariance a ratio is not chi-squared. Statistics are then
    divided by the mean design effect, and p-values have Rao and Scott's second-order correction.
    """

    model: Model
    method: str
    _robust: Robust | None

    @property
    @abstractmethod
    def llf(self) -> float: ...

    @property
    @abstractmethod
    def converged(self) -> bool: ...

    def _design_effects(self, directions: Array) -> Array:
        """Return how much the covariance exceeds the nominal one along some directions."""
        if self._robust is None:
            return np.ones(len(directions))
        sandwiches = filter(None, (self._robust.sandwich, self._robust.expected))
        return max((sandwich.design_effects(directions) for sandwich in sandwiches), key=np.sum)

    def _ratio(self, larger: float, smaller: float, directions: Array) -> LikelihoodRatioTest:
        """Test the restriction of some ``directions``, given both maximised log likelihoods."""
        return LikelihoodRatioTest.between(larger, smaller, self._design_effects(directions))

    def compare_lr_test(self, restricted: Any) -> LikelihoodRatioTest:
        """Test a nested fit against this one, by ``2 * (llf - restricted.llf)``.

        The restricted fit may lack terms, scale terms or random effects, or have a fixed alpha.
        Where it lacks one random effect, whose variance of zero is on a boundary, the p-value is
        from the even mixture of two chi-squared laws; where it lacks more, it is conservative.

        Returns
        -------
        LikelihoodRatioTest
            A named tuple of ``statistic``, ``pvalue`` and ``df``.

        Raises
        ------
        InputError
            If the fits have different data, are not nested, or are not maxima of the likelihood.

        Examples
        --------
        >>> import plinkglm as plg
        >>> beetles, formula = plg.datasets.load_beetles(), "killed + survived ~ logdose"
        >>> power = plg.PowerLinkGLM.from_formula(formula, beetles, "power_logit").fit()
        >>> logit = plg.PowerLinkGLM.from_formula(formula, beetles, "logit").fit()
        >>> print(f"{power.compare_lr_test(logit).statistic:.2f}")
        7.97
        """
        if not isinstance(restricted, RatioTests):
            raise InputError(
                f"restricted must be what a plinkglm model's fit() returns, but it is a "
                f"{type(restricted).__name__}. For a plain logit, use link='logit'."
            )
        directions = restrictions(self.model, restricted.model)
        larger, smaller = self._comparable(restricted)
        if not (self.converged and restricted.converged) or larger < smaller - _SHORTFALL:
            raise InputError(
                f"The log likelihoods, {larger:.3f} and {smaller:.3f}, are not both maxima. Check "
                "that each fit converged, and that alpha_bounds covers the restricted fit's alpha."
            )
        test = self._ratio(larger, smaller, directions)
        on_edge = added_variances(self.model, restricted.model) == 1
        return test._at_zero_variance() if on_edge else test

    def _comparable(self, restricted: Any) -> tuple[float, float]:
        """Return the two maximised values whose difference is the test."""
        for fit in (self, restricted):
            if not fit._is_maximum:
                raise InputError(
                    f"A likelihood-ratio test needs two maximum likelihood fits, but the method "
                    f"of one is {fit.method!r}. Refit with plain fit(), or use wald_test()."
                )
        return self.llf, restricted.llf

    @property
    def _is_maximum(self) -> bool:
        return self.method == "Maximum likelihood"

    @cached_property
    def llnull(self) -> float:
        """The log likelihood with an intercept and any offset, and nothing else.

        An estimated alpha is 1 there, and a dispersion is constant.
        """
        return self.model._null_loglike()

    @property
    def llr(self) -> float:
        """``2 * (llf - llnull)``."""
        return 2 * (self.llf - self.llnull)

    @property
    def llr_pvalue(self) -> float:
        """The p-value of `llr`; NaN without an intercept, or if the fit is not a maximum.

        Every parameter that the null model lacks is a degree of freedom. With an estimated alpha
        or random effects, that errs on the safe side.
        """
        regression = self.model.regression
        tested = np.ones(regression.size, dtype=bool)
        for block in regression.blocks:
            if block.role in ("coef", "dispersion") and block.whitening is not None:
                if block.whitening.constant is None:
                    return np.nan
                tested[block.span.start + block.whitening.constant] = False
        if not (self._is_maximum and tested.any()):
            return np.nan
        return self._ratio(self.llf, self.llnull, np.eye(len(tested))[tested]).pvalue

    def pseudo_rsquared(self, kind: str = "cox-snell") -> float:
        """Return a pseudo-R-squared. Counts of events give the same value as single trials.

        Parameters
        ----------
        kind : str
            ``"cox-snell"`` or ``"cs"`` is ``1 - exp(-llr / N)``, with ``N`` as in ``bic``. The
            rest need a binary response: ``"mcfadden"`` or ``"mcf"``, ``1 - llf / llnull``;
            ``"mcfadden-adjusted"``, which takes 1 off ``llf`` for each parameter;
            ``"nagelkerke"``, Cox and Snell's over its largest value; ``"tjur"``, the mean
            probability of the events less that of the non-events; and ``"efron"``, the share of
            the squared error that the probabilities remove.
        """
        kinds, name = self._rsquared_kinds(), str(kind).lower().replace("_", "-")
        check_choice(name := _SHORT_KINDS.get(name, name), "kind", kinds)
        return float(kinds[name]())

    def _rsquared_kinds(self) -> dict[str, Any]:
        return {"cox-snell": lambda: -np.expm1(-self.llr / self.model.n_units)}
