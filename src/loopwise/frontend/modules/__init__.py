"""What the front end knows of particular modules: of Python's own, and of Numba."""
