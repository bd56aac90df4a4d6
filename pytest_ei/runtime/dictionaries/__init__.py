"""Sparse dictionaries: loading them, and training small ones."""
