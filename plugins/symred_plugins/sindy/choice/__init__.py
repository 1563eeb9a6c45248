"""Choosing the terms of a law, and judging whether the data singles it out."""
