"""Planar mirrors, live or captured."""
