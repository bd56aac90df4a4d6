"""Forward passes under edits, and the metrics that are read from them."""
