"""Reads and writes users' files: YAML, tables, paths, the hub and their own functions."""
