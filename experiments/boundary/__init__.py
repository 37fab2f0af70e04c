"""The penalty study: bounded fits to small tensors that have no best fit."""
