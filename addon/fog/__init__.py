"""Fog over a whole scene, and fog volumes."""
