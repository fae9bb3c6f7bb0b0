"""The generators of NumPy and of Python, with their own streams."""
