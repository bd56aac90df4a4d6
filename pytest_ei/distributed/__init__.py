"""Runs shards on other processes and machines, and joins their records."""

MOST_SHARDS = 10_000
