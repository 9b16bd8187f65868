"""General-purpose code that does not import bpy."""
