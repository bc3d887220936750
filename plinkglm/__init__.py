"""Power-link regression for imbalanced binary outcomes."""
