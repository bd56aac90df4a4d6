"""What a claim is about: a model, an activation source, a dictionary or a system."""
