"""Interventions and what they will do, for gate 5."""
