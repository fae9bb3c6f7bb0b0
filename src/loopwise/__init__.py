"""A loop compiler for NumPy code."""
