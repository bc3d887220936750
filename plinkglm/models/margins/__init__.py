"""Marginal effects and effective doses, in the variables of a formula."""
