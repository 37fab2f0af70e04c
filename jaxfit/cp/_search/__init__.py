"""From the data and many starts to the best solution that they lead to."""
