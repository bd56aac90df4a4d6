"""Keeps results and activations between runs."""
