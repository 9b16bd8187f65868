"""The density overlay of the 3D view."""
