"""The priors that users choose, and how they become a log prior on the working coordinates."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from plinkglm.arguments import suggestion
from plinkglm.arrays import Array
from plinkglm.bayes.densities import (
    Density,
    Normal,
    PenalizedComplexity,
    StudentT,
    Uniform,
    as_density,
)
from plinkglm.bayes.terms import LogPrior, Marginals, Raw, Rotated, Term, Units
from plinkglm.bayes.variance_priors import variance_terms
from plinkglm.exceptions import InputError
from plinkglm.likelihoods.mixed.regression import MixedRegression
from plinkglm.likelihoods.protocol import Block, Regression
from plinkglm.likelihoods.whitening import Whitening

THESIS = "huayanay2023"
_BASES = ("default", THESIS)
#: What a summary calls each kind of coefficient, and the scale of its default Student-t prior.
_COEFFICIENTS = {
    "coef": ("coefficients", 2.5),
    "scale": ("scale coefficients", 1.0),
    "dispersion": ("dispersion coefficients", 2.5),
}

#: A term, with what it is a prior on and the name of its distribution.
Described: TypeAlias = tuple[Term, str, str]


@dataclass(frozen=True, kw_only=True)
class Priors:
    """Changes to a model's priors. Whatever is not named keeps the prior that ``base`` gives it.

    Distributions are frozen continuous SciPy distributions, of any support.

    Parameters
    ----------
    standardized : distribution, optional
        The prior of each standardised coefficient: those of the centred and decorrelated columns,
        the intercept included, on the logit scale. The default is Student-t(3, 0, 2.5).
    coef : mapping or distribution, optional
        Priors on coefficients as they appear in ``params``, by name. The other columns are
        standardised among themselves. One distribution applies to every coefficient of the mean.
    log_alpha : distribution, optional
        The prior of ``log(alpha)``, where the link estimates it. The default is Uniform(-2, 2).
    sd : distribution or mapping, optional
        The prior of each standard deviation of the random effects, or of some by their names in
        ``params``, cut off at zero. The default is half-Student-t(3, 0, 2.5) on the logit scale.
    cov_re : distribution, mapping or str, optional
        The same for the variances; or ``scipy.stats.invwishart(df, scale)`` for the whole matrix;
        or ``"pareto"``, ``"inverse_gamma"``, ``"log_uniform"`` or ``"inverse_wishart"``.
    base : {"default", "huayanay2023"}
        The priors to start from. The second are those of de la Cruz Huayanay (2023), with
        Normal(0, 100) on each coefficient.

    Examples
    --------
    >>> from scipy import stats
    >>> positive_dose = Priors(coef={"dose": stats.halfnorm(scale=5)})
    >>> wider_alpha = Priors(base="huayanay2023", log_alpha=stats.uniform(-4, 8))
    """

    standardized: Any = None
    coef: Any = None
    log_alpha: Any = None
    sd: Any = None
    cov_re: Any = None
    base: str = "default"

    def __post_init__(self) -> None:
        if self.base not in _BASES:
            raise InputError(
                f"There are no priors called {self.base!r}. Choose from {_BASES}, "
                "or describe your own with Priors(...)."
            )
        given = {"standardized": self.standardized, "log_alpha": self.log_alpha}
        if isinstance(self.coef, Mapping):
            for name, distribution in self.coef.items():
                as_density(distribution, f"coef[{name!r}]")
        elif self.coef is not None and self.standardized is not None:
            raise InputError(
                "One distribution for coef leaves no coefficient to standardized. "
                "Give only one of them, or give coef as {name: distribution}."
            )
        else:
            given["coef"] = self.coef
        for argument, distribution in given.items():
            if distribution is not None:
                as_density(distribution, argument)

    @staticmethod
    def penalized_complexity(rate: float = 1.0) -> Any:
        """Return a prior for ``log_alpha`` that shrinks alpha towards 1, the baseline link.

        The distance from the baseline, ``d = sqrt(2 (log(alpha) - 1 + 1 / alpha))``, is
        exponential with this ``rate``, and alpha is as likely to be below 1 as above it.

        Examples
        --------
        >>> prior = Priors.penalized_complexity(rate=2)
        >>> print(np.exp(prior.ppf([0.05, 0.5, 0.95])).round(2))
        [0.38 1.   4.14]
        >>> priors = Priors(log_alpha=prior)
        """
        if not 0 < rate < np.inf:
            raise InputError(f"rate must be a positive number, but it is {rate!r}.")
        return PenalizedComplexity(name="penalized_complexity")(rate)


def build_prior(
    priors: Priors | str | None,
    regression: Regression,
    names: list[str],
    random_design: Array | None = None,
) -> LogPrior:
    """Return the log prior of a regression whose parameters have these ``names``.

    A mixed model must also give the design of its random effects.
    """
    priors = _as_priors(priors)
    _check_names(priors, regression, names)
    parts: list[Described] = []
    log_alpha_support = None
    for block in regression.blocks:
        if block.role in _COEFFICIENTS:
            parts += _coefficient_terms(priors, regression, block, names)
        elif block.role == "log_alpha":
            density: Density = Uniform(-2.0, 2.0)
            if priors.log_alpha is not None:
                density = as_density(priors.log_alpha, "log_alpha")
            log_alpha_support = density.support
            term = Marginals(np.array([block.span.start]), density)
            parts.append((term, "log_alpha", density.label))
    terms = [term for term, _, _ in parts]
    rivals = [
        term
        for term in terms
        if isinstance(term, Marginals)
        and not isinstance(term.density, Normal | Uniform)
        and regression.profiled not in term.positions
        and (isinstance(term, Raw) or priors.standardized is not None)
    ]
    raw = [position for term in terms if isinstance(term, Raw) for position in term.positions]
    if units := raw_units(regression, raw):
        terms.append(Units(regression, units))
    description = [(what, law) for _, what, law in parts]
    if isinstance(regression, MixedRegression):
        given = priors.sd, priors.cov_re, priors.base == THESIS
        more, words = variance_terms(*given, regression, names, np.asarray(random_design))
        terms, description = terms + more, description + words
    return LogPrior(terms, description, log_alpha_support, rivals)


def raw_units(regression: Regression, positions: list[int]) -> int:
    """Count the parameters at ``positions`` that carry the regression's `log_unit`."""
    spans = [block.span for block in regression.blocks if block.role in ("coef", "cov_re")]
    return sum(span.start <= position < span.stop for span in spans for position in positions)


def _as_priors(priors: Priors | str | None) -> Priors:
    if priors is None:
        return Priors()
    if isinstance(priors, str):
        return Priors(base=priors.lower())
    if not isinstance(priors, Priors):
        raise InputError(
            f"priors must be None, {THESIS!r} or a Priors object, but it is {priors!r}. "
            "For priors on named coefficients, use Priors(coef={name: distribution})."
        )
    return priors


def _check_names(priors: Priors, regression: Regression, names: list[str]) -> None:
    """Refuse priors on parameters that the model does not have."""
    if all(block.role != "cov_re" for block in regression.blocks):
        for argument in ("sd", "cov_re"):
            if getattr(priors, argument) is not None:
                raise InputError(
                    f"Priors({argument}=...) is for random effects, and this model has none. "
                    "Leave it out."
                )
    blocks = [block for block in regression.blocks if block.role in _COEFFICIENTS]
    known = [name for block in blocks for name in names[block.span]]
    for name in priors.coef if isinstance(priors.coef, Mapping) else ():
        if name not in known:
            advice = suggestion(name, known)
            if name in ("alpha", "log_alpha"):
                advice = " For alpha, use Priors(log_alpha=...)."
            raise InputError(
                f"Priors(coef=...) names {name!r}, but the coefficients are {known}.{advice}"
            )


def _coefficient_terms(
    priors: Priors, regression: Regression, block: Block, names: list[str]
) -> Iterator[Described]:
    """Yield the priors on named coefficients, and then one for the rest of the block."""
    positions, is_mean = np.arange(regression.size)[block.span], block.role == "coef"
    named = priors.coef if isinstance(priors.coef, Mapping) else {}
    rest = np.array([name not in named for name in names[block.span]], dtype=bool)
    for position in positions[~rest]:
        density = as_density(named[names[position]], "coef")
        yield Raw(np.array([position]), density, regression), names[position], density.label
    if not rest.any():
        return
    what = ("" if rest.all() else "other ") + _COEFFICIENTS[block.role][0]
    if is_mean and (common := _common_raw_density(priors)):
        yield Raw(positions[rest], common, regression), what, common.label
        return
    density = _standardized_density(priors, regression, block, rest)
    term = Marginals(positions[rest], density)
    if not rest.all() and block.whitening is not None:
        matrix = np.zeros((rest.sum(), regression.size))
        matrix[:, block.span] = _whiten_among(block.whitening, rest)
        term = Rotated(positions[rest], density, matrix)
    yield term, f"{what}, standardized", density.label


def _common_raw_density(priors: Priors) -> Density | None:
    """Return the prior that all unnamed coefficients of the mean share on their raw scale."""
    if priors.coef is not None and not isinstance(priors.coef, Mapping):
        return as_density(priors.coef, "coef")
    return Normal(0.0, 100.0) if priors.base == THESIS and priors.standardized is None else None


def _standardized_density(
    priors: Priors, regression: Regression, block: Block, columns: Array
) -> Density:
    if block.role == "coef" and priors.standardized is not None:
        return as_density(priors.standardized, "standardized")
    scale, whitening = _COEFFICIENTS[block.role][1], block.whitening
    is_binary_model = all(other.role != "dispersion" for other in regression.blocks)
    if (
        block.role == "coef"
        and is_binary_model
        and whitening
        and whitening.is_binary[columns].any()
    ):
        # A rare level has a small sd, and would otherwise be allowed dozens of logits.
        scales = np.where(whitening.is_binary, 5 * whitening.scale, scale)
        density = StudentT(3, 0.0, scales[columns])
        density.label = f"Student-t(3, 0, {scale:g}); scale 5 sd for 0/1 columns"
        return density
    return StudentT(3, 0.0, scale)


def _whiten_among(whitening: Whitening, columns: Array) -> Array:
    """Return the map from a block's coordinates to those of ``columns`` whitened on their own."""
    root, redundant = np.linalg.inv(whitening.inverse_root), whitening.redundant
    # A factor of the correlation matrix, with the condition number of its root.
    factor = (root - redundant @ (redundant.T @ root))[:, columns]
    _, spread, directions = np.linalg.svd(factor, full_matrices=False)
    if redundant.size:
        spread[spread < 1e-6] = 1.0
    return (directions.T * spread) @ directions @ whitening.inverse_root[columns]
