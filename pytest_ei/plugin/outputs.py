"""Writes the views of the record that a run was asked for."""
