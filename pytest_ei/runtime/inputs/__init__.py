"""From rows of items to tokens, positions and batches."""
