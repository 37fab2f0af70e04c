"""Newton's method, which also proves that a point is a minimum."""
