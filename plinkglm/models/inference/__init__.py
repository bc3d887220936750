"""An estimate's covariance, intervals and tests."""
