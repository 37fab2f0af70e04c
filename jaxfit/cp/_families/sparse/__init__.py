"""CP on a list of non-zeros, which is never made dense."""
