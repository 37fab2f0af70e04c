"""Smooth modes: a factor written as B Θ, where B holds cubic B-splines at the mode's labels."""
