"""Meshes with emission textures: where they emit, and how Cycles samples them during a bake."""
