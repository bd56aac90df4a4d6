"""What a claim is about: a causal language model or an activation source, and its loading."""
