"""Finds directions, heads, groups and modes by rules, on the discovery split."""
