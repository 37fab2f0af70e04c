"""Entries that run off to infinity under a loss that levels off, with nothing cancelling."""
