"""What a law is made of: terms, the candidates among them, and the ties of a symmetry."""
