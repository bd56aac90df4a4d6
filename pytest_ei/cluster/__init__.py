"""Runs shards on other processes and machines, and joins their records."""
