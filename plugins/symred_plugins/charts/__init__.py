"""Ways to factor a symmetry out."""
