"""Trials as CSV and JSON Lines, in both directions."""
