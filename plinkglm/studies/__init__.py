"""Simulation studies, and refits under several priors."""

from plinkglm.studies.estimands import (
    classification,
    criteria,
    marginal_effects,
    parameters,
    shape,
)
from plinkglm.studies.running import run_study
from plinkglm.studies.sensitivity import prior_sensitivity
from plinkglm.studies.study import Study

__all__ = [
    "Study",
    "classification",
    "criteria",
    "marginal_effects",
    "parameters",
    "prior_sensitivity",
    "run_study",
    "shape",
]
