"""What is minimised: the model, the observations, the loss and the constraints."""
