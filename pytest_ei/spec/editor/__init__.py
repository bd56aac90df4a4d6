"""The JSON Schema and the hints by which an editor completes a claim."""
