"""Checklist rules."""
