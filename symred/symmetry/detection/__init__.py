"""Whether a map is a symmetry of the dynamics that some data shows."""
