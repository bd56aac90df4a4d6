"""Calibrates the instrument on worlds whose answers are known."""
