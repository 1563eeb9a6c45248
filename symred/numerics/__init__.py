"""Mathematics that knows nothing of systems or models. Public: plugins build on it."""
