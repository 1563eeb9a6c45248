"""How good a model is: its scores on trajectories, and the verdict that follows from them."""
