"""The double GLM: a Gaussian, gamma or inverse Gaussian response with two linear predictors."""
