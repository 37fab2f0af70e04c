"""How often CP fits of real data have no optimum."""
