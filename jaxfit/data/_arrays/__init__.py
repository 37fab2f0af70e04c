"""Readers for formats that store arrays as such."""
