"""Solutions followed along a parameter, and the bifurcations at which they change."""
