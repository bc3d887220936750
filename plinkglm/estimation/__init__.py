"""Maximum likelihood for any `Likelihood`: Newton steps, and the profile over alpha."""
