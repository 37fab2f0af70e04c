"""The check of a model that another tool fitted."""
