"""Grids of spherical-harmonic light probes, which light the objects that have no lightmap."""
