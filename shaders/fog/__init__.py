"""Fog and fog volume shaders."""
