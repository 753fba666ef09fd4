"""A read-only view of experiments in the browser: live, or as one file."""
