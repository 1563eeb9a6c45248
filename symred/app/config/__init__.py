"""From a preset or a file, with overrides, to a complete and checked `Config`."""
