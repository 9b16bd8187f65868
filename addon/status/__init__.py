"""Whether the captures and the bake that a scene stores are up to date."""
