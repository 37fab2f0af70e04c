"""Data with named, labelled modes: what readers return, and what fits accept."""
