"""The models, and what their fits report."""
