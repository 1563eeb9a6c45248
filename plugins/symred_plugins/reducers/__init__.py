"""Ways to find latent coordinates."""
