"""Models that other tools fitted, from the files in which they save them."""
