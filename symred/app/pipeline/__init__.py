"""From a checked config to a run folder, through cached stages."""
