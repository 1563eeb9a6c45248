"""Ways to cut the states into fundamental domains."""
