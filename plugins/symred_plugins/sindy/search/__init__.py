"""The search for coordinates in which the equations are sparse."""
