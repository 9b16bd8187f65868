"""A small node builder, and one file per effect."""
