"""Equilibria, travelling waves and relative periodic orbits: found in a model, made exact."""
