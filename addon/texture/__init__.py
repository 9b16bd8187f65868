"""Texture files and pixel arrays. No module here imports bpy."""
