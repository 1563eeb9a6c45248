"""How well a law explains the samples: by their increments, or by whole paths."""
