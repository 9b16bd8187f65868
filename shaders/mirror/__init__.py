"""Planar mirror shaders."""
