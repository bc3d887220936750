"""Likelihoods: arrays in, arrays out. `protocol` says what each one offers."""
