"""The result, and its words."""
