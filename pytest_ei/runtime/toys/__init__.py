"""Small models whose mechanisms are planted, for the self-test and the rotation lab."""
