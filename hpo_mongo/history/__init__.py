"""Trials as columns, and the one ranking over them."""
