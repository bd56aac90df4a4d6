"""Splits a run into shards, and runs them in other processes and on other machines."""

MOST_SHARDS = 10_000
