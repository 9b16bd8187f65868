"""Cubemaps of a scene: six 90° views from a point or a probe."""
