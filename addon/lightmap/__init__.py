"""Bake, display and export lightmaps. The entry point is `bake.py`.

Texel arrays in this package have the bottom row first, so that [row, column] is [v, u].
"""
