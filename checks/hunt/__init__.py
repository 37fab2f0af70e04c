"""A seeded hunt for false verdicts, on data whose answer is known and on data that are awkward."""
