"""Gates 1, 2, 3 and 7, which judge what a claim declares."""
