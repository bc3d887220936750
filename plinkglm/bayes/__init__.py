"""Priors, the sampler and the information criteria."""
