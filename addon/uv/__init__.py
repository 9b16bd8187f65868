"""Lightmap UVs and texel allocation."""
