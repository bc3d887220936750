"""Baselines, and their power and reverse power distributions."""
