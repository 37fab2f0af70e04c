"""The studies and the benchmark, one folder each. They use the public API only."""
