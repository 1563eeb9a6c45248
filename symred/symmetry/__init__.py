"""Symmetry groups, and how they act on states. Public."""
