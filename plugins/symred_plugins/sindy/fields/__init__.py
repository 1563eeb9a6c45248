"""Sparse equations of fields: one law that every point of a periodic grid obeys."""
