"""Batch processing: scene discovery, isolated worker processes and incremental builds."""
