"""Sparse identification of nonlinear dynamics: the dynamics `sindy` and its autoencoders."""
