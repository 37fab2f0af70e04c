"""Independent references, and their comparison with jaxfit. Run `python -m checks`."""
