"""Hand-derived and standard-library references. None imports what it checks."""
