"""Ways to declare a symmetry."""
