"""Scratch scenes, frame ranges and image sequences for the features that render."""
