"""Baselines, and their power and reverse power distributions."""

from plinkglm.distributions.continuous import (
    PowerDistribution,
    power_cauchy,
    power_gumbel,
    power_laplace,
    power_logistic,
    power_normal,
    power_reverse_gumbel,
    reverse_power_cauchy,
    reverse_power_gumbel,
    reverse_power_laplace,
    reverse_power_logistic,
    reverse_power_normal,
    reverse_power_reverse_gumbel,
)
from plinkglm.distributions.octiles import octile_measures
from plinkglm.distributions.power import PowerFamily

__all__ = [
    "PowerDistribution",
    "PowerFamily",
    "octile_measures",
    "power_cauchy",
    "power_gumbel",
    "power_laplace",
    "power_logistic",
    "power_normal",
    "power_reverse_gumbel",
    "reverse_power_cauchy",
    "reverse_power_gumbel",
    "reverse_power_laplace",
    "reverse_power_logistic",
    "reverse_power_normal",
    "reverse_power_reverse_gumbel",
]
