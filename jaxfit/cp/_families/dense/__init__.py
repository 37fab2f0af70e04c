"""CP on a full array, in which any entry may be missing or have its own weight."""
