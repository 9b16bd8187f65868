"""Mesh and layout algorithms on arrays. No bpy."""
