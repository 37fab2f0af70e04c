"""jaxfit beside TensorLy and pyttb, in one run. Run `python -m experiments.speed`."""
