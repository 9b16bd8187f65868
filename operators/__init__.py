"""Operators collect arguments, call one function of `addon` and report its result."""
