"""Observations, for gate 4."""
