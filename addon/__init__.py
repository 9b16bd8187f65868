"""The library API and the command-line interface."""
