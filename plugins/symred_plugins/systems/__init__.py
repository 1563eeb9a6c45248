"""Sources of trajectories, each with its presets."""
