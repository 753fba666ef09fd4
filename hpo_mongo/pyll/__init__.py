"""Lazy expression graphs."""
