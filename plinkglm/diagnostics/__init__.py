"""Residuals, envelopes, predictive checks and influence, for any model and either kind of fit."""

from plinkglm.diagnostics.envelopes import Envelope
from plinkglm.diagnostics.influence import Influence, PosteriorInfluence
from plinkglm.diagnostics.predictive import PredictiveCheck

__all__ = ["Envelope", "Influence", "PosteriorInfluence", "PredictiveCheck"]
