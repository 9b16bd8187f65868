"""Generic Blender utilities that depend on no feature."""
