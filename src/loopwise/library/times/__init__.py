"""Dates and durations: NumPy's, pandas' and Python's, as counts of a unit."""
