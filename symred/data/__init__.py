"""States, trajectories, and the forms in which components see them. Public."""
