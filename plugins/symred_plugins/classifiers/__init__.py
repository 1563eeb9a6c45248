"""Ways to notice that a forecast has left its chart."""
