"""Binary regression with a power link."""

from functools import cached_property
from typing import Any, Self

from plinkglm.design import caller_namespace, read_arrays, read_formula
from plinkglm.estimation.maximum import Maximum
from plinkglm.estimation.newton import Optimum
from plinkglm.likelihoods.binary import BinaryLikelihood
from plinkglm.links import get_link
from plinkglm.models.binary import BinaryModel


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
    freq_weights : array_like, optional
        How many times each row occurred.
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

    def __init__(
        self,
        endog: Any,
        exog: Any,
        link: Any = "power_logit",
        *,
        event: Any = None,
        offset: Any = None,
        freq_weights: Any = None,
        missing: str = "drop",
    ) -> None:
        link = get_link(link)
        inputs = read_arrays(
            endog,
            exog,
            binary=True,
            event=event,
            offset=offset,
            freq_weights=freq_weights,
            missing=missing,
        )
        self._setup(inputs, link=link)

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        link: Any = "power_logit",
        *,
        event: Any = None,
        offset: Any = None,
        freq_weights: Any = None,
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
            subset=subset,
            missing=missing,
            namespace=caller_namespace(eval_env, 1),
        )
        return cls._from_inputs(inputs, link=link)

    def _build_likelihood(self) -> BinaryLikelihood:
        return BinaryLikelihood.build(self.link.family, self.link.alpha, self.inputs.rows)

    @property
    def _plain(self) -> BinaryLikelihood:
        return self.likelihood

    @cached_property
    def _literal(self) -> BinaryLikelihood:
        return self.likelihood.under(anchored=False)

    def _maximize(self, logit: Optimum, bounds: tuple[float, float]) -> Maximum:
        if self.link.name == "logit" and self.likelihood is self._plain and logit.converged:
            return Maximum(logit)
        return super()._maximize(logit, bounds)
