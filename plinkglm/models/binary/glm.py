"""Binary regression with a power link."""

from functools import cached_property
from typing import Any, Self
from weakref import WeakValueDictionary

from plinkglm.arrays import Array, Rows
from plinkglm.design import caller_namespace, read_arrays, read_formula
from plinkglm.estimation.maximum import Maximum
from plinkglm.estimation.newton import Optimum
from plinkglm.likelihoods.binary import BinaryLikelihood
from plinkglm.likelihoods.binary_regression import BinaryRegression
from plinkglm.likelihoods.heteroskedastic import HeteroskedasticLikelihood
from plinkglm.likelihoods.patterns import merge_binary_rows
from plinkglm.likelihoods.protocol import Regression
from plinkglm.links import get_link
from plinkglm.models.binary.base import BinaryModel
from plinkglm.models.binary.scale_checks import (
    check_enough_patterns,
    check_scale_estimate,
    check_scale_varies,
)
from plinkglm.models.binary.scale_results import ScaledResults
from plinkglm.models.keywords import advises

#: A formula's design is already a copy of the data. If it has more cells than this (100 MB), only
#: some share of it is held in whitened form too, so that a fit needs less than twice its memory.
_LARGE_DESIGN, _HELD = 12_500_000, 0.55
#: With more columns than this, whitening rows again would nearly double the time of a fit.
_NARROW = 32
#: A likelihood that is in use on each set of rows. Other links borrow its merged, whitened data.
_PREPARED: WeakValueDictionary[Rows, BinaryLikelihood] = WeakValueDictionary()


class PowerLinkGLM(BinaryModel):
    """Binomial regression whose link has a shape parameter, ``P(event) = F(x @ beta; alpha)``.

    ``F`` is ``G(eta) ** alpha`` for a power link and ``1 - G(-eta) ** alpha`` for a reverse power
    link, where ``G`` is the cdf behind a plain link such as the logit.

    Parameters
    ----------
    endog : array_like
        One outcome per row (0/1, bool or yes/no), or two columns of events and non-events.
    exog : array_like
        The design, ``(n, p)``. As in statsmodels, no constant is added.
    link : str or link
        A name such as ``"power_logit"``, ``"scobit"`` or ``"probit"``, a code such as ``"PC"``,
        or a link object. ``plinkglm.links.PowerLogit(alpha=2)`` fixes alpha.
    event : optional
        The value of the response that is the event, where that is not obvious.
    offset : array_like, optional
        Added to the linear predictor.
    exog_scale : array_like, optional
        The design ``z`` of a scale submodel, without a constant. The linear predictor is then
        divided by ``exp(z @ gamma)``, and the entries of ``gamma`` are named ``scale_<column>``.
    freq_weights : array_like, optional
        How many times each row occurred.
    sampling_weights : array_like, optional
        Inverse probabilities of selection, on any scale, as when non-events were down-sampled.
        The fit then describes the population, and has sandwich standard errors.
    missing : {"drop", "raise"}
        What to do about rows with a missing value.

    Examples
    --------
    >>> import plinkglm as plg
    >>> beetles = plg.datasets.load_beetles()
    >>> fit = plg.PowerLinkGLM.from_formula("killed + survived ~ logdose", beetles).fit()
    >>> print(f"{fit.alpha:.3f}")
    0.279

    References
    ----------
    de la Cruz Huayanay, A. (2023). *Modelos alternativos para classificação em dados
    desbalanceados*. PhD thesis, USP and UFSCar.
    """

    likelihood: BinaryLikelihood
    regression: BinaryRegression

    @advises
    def __init__(
        self,
        endog: Any,
        exog: Any,
        link: Any = "power_logit",
        *,
        event: Any = None,
        exog_scale: Any = None,
        offset: Any = None,
        freq_weights: Any = None,
        sampling_weights: Any = None,
        missing: str = "drop",
    ) -> None:
        link = get_link(link)
        inputs = read_arrays(
            endog,
            exog,
            binary=True,
            event=event,
            exog_scale=exog_scale,
            offset=offset,
            freq_weights=freq_weights,
            sampling_weights=sampling_weights,
            missing=missing,
        )
        self._setup(inputs, link=link)

    @classmethod
    @advises
    def from_formula(
        cls,
        formula: str,
        data: Any,
        link: Any = "power_logit",
        *,
        event: Any = None,
        offset: Any = None,
        freq_weights: Any = None,
        sampling_weights: Any = None,
        scale_formula: str | None = None,
        subset: Any = None,
        missing: str = "drop",
        eval_env: Any = 0,
    ) -> Self:
        """Build the model from a formula such as ``"y ~ x + C(g)"`` or ``"hits + misses ~ x"``.

        Per-row arguments take a column name or an array. The class describes the others.

        Parameters
        ----------
        formula : str
        data : DataFrame
        scale_formula : str, optional
            The terms of the log of the latent error's scale, such as ``"~ z + C(g)"``.
        subset : array_like, optional
            A mask, or the labels of the rows to use.
        eval_env : int or mapping
            Where the formula's own functions are found: so many callers up, or in a mapping.
        """
        link = get_link(link)
        inputs = read_formula(
            formula,
            data,
            binary=True,
            event=event,
            offset=offset,
            freq_weights=freq_weights,
            sampling_weights=sampling_weights,
            scale_formula=scale_formula,
            subset=subset,
            missing=missing,
            namespace=caller_namespace(eval_env, 2),
        )
        return cls._from_inputs(inputs, link=link)

    def _build_likelihood(self) -> BinaryLikelihood:
        rows = self.inputs.rows
        if rows.exog_scale is None:
            family, alpha = self.link.family, self.link.alpha
            if (prepared := _PREPARED.get(rows)) is not None:
                return prepared.under(family=family, fixed_alpha=alpha)
            is_large = rows.exog.size > _LARGE_DESIGN and rows.exog.shape[1] <= _NARROW
            is_tight = is_large and self.formula is not None
            likelihood = BinaryLikelihood.build(family, alpha, rows, _HELD if is_tight else 1.0)
            _PREPARED[rows] = likelihood  # Another thread may have put its own link here meanwhile.
            return likelihood
        scaled = HeteroskedasticLikelihood.build(self.link.family, self.link.alpha, rows)
        check_scale_varies(scaled, [*self.inputs.schema.mean.names, *self._extra_names()])
        return scaled

    def _likelihood_in(self, regression: Any, rows: Rows) -> BinaryLikelihood:
        kind = BinaryLikelihood if rows.exog_scale is None else HeteroskedasticLikelihood
        return kind(regression, rows, merge_binary_rows(rows))

    def _name_parameters(self, regression: Regression) -> None:
        super()._name_parameters(regression)
        if self.inputs.schema.scale is not None:
            self._results_class = ScaledResults

    def _extra_names(self) -> list[str]:
        spec = self.inputs.schema.scale
        return [f"scale_{name}" for name in (spec.names if spec else [])] + super()._extra_names()

    @property
    def _plain(self) -> BinaryLikelihood:
        likelihood = self.likelihood
        return likelihood.plain if isinstance(likelihood, HeteroskedasticLikelihood) else likelihood

    def _logit_scale(self, thetas: Array) -> Array:
        return self.regression.logit_scale(thetas)

    @cached_property
    def _literal(self) -> BinaryLikelihood:
        return self.likelihood.under(anchored=False)

    def _maximize(self, logit: Optimum, bounds: tuple[float, float]) -> Maximum:
        if self.link.name == "logit" and self.likelihood is self._plain and logit.converged:
            return Maximum(logit)
        if not isinstance(self.likelihood, HeteroskedasticLikelihood):
            return super()._maximize(logit, bounds)
        check_enough_patterns(self.likelihood)
        maximum = super()._maximize(logit, bounds)
        check_scale_estimate(self.likelihood, maximum, self.param_names)
        return maximum
