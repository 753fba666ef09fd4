"""The hpo-worker daemon."""
