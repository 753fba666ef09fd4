"""Optimizers, which propose points from a history, and the adapter to hyperopt's protocol."""
