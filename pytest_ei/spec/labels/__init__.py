"""A suite of published labels, and its recorded baseline."""
