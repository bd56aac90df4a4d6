"""Reads and removes the features of a label suite over a corpus."""
