"""A search space compiled from its graph."""
