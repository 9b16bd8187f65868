"""Cubemap geometry, layouts and filters. No module here imports bpy."""
