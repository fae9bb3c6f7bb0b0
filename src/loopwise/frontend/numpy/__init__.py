"""The NumPy functions that emit IR. The library builds the rest from these."""
