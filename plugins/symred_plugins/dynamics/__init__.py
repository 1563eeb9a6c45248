"""Laws of motion for the latents."""
