"""The samples, and what can be said of them before there is a law."""
