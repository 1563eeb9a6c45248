"""Laws as tables that compiled loops evaluate, so that no law needs a compilation of its own."""
