"""Hashes all that decides a claim's result, and keeps the hashes in the lock file."""
