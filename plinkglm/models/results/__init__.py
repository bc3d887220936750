"""What every fit and every posterior offers: predictions, checks and summaries."""
