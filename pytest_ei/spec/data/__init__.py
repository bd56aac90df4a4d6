"""A claim's items: where they come from, and their rows and columns."""
