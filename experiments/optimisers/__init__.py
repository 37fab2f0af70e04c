"""Every optimiser of optax under `optim.units`, and two fits that epsilon stalls."""
