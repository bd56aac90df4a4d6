"""Gate 6: the predictions hold again when one thing about the set-up is changed."""
