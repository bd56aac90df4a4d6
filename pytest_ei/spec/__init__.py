"""Claims, items, models and label suites as frozen data. No torch."""
