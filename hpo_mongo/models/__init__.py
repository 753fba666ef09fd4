"""Surrogate models and acquisition functions: arrays in, arrays out."""
