"""What to do with a fit: price its remedies, judge its rank and its slices, and use its model."""
