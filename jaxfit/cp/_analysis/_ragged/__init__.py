"""What the analysis does differently for PARAFAC2."""
