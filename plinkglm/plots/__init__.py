"""Pictures of arrays and frames. Each function takes ``ax=`` and returns the Axes.

Results' ``plot_*`` methods call these. Matplotlib, the ``plot`` extra, is imported on first use.
"""

from plinkglm.plots.checks import envelope, influence, leverage, predictive_check, residuals
from plinkglm.plots.classification import calibration, precision_recall, roc, thresholds
from plinkglm.plots.fits import fitted_curve, group_profiles, random_effects
from plinkglm.plots.posterior import density, forest, trace
from plinkglm.plots.shapes import alpha_profile, kurtosis, link_curves, link_densities, skewness

__all__ = [
    "alpha_profile",
    "calibration",
    "density",
    "envelope",
    "fitted_curve",
    "forest",
    "group_profiles",
    "influence",
    "kurtosis",
    "leverage",
    "link_curves",
    "link_densities",
    "precision_recall",
    "predictive_check",
    "random_effects",
    "residuals",
    "roc",
    "skewness",
    "thresholds",
    "trace",
]
