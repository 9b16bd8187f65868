"""Shaders that bake and display lightmaps."""
