"""Hand-derived stand-ins for autodiff under least squares, which `checks/` holds against it."""
