"""Power-link regression for imbalanced binary outcomes."""

from plinkglm import datasets, distributions, links, metrics, plots, studies
from plinkglm._version import __version__
from plinkglm.bayes.priors import Priors
from plinkglm.exceptions import (
    BoundaryWarning,
    ConvergenceWarning,
    IdentificationError,
    InfluenceWarning,
    InputError,
    PerfectSeparationError,
)
from plinkglm.links import octile_kurtosis, octile_skewness, wasserstein
from plinkglm.models.binary.glm import PowerLinkGLM
from plinkglm.models.double.model import DoubleGLM
from plinkglm.models.mixed.model import PowerLinkGLMM
from plinkglm.models.saving import load
from plinkglm.selection import compare, compare_links, stepwise

__all__ = [
    "BoundaryWarning",
    "ConvergenceWarning",
    "DoubleGLM",
    "IdentificationError",
    "InfluenceWarning",
    "InputError",
    "PerfectSeparationError",
    "PowerLinkGLM",
    "PowerLinkGLMM",
    "Priors",
    "__version__",
    "compare",
    "compare_links",
    "datasets",
    "distributions",
    "links",
    "load",
    "metrics",
    "octile_kurtosis",
    "octile_skewness",
    "plots",
    "stepwise",
    "studies",
    "wasserstein",
]
