"""What Python users hold in their hands. All of it works in memory, with no config and no files."""
