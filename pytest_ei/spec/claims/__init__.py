"""A claim and its parts, and the bases of its checks and targets."""
