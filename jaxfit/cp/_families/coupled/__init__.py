"""Coupled data: several tensors and matrices that share their samples, under one model."""
