"""Runs one share of the claims."""
