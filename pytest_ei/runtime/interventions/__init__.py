"""Carries out interventions on a target's parts, and draws their controls."""
