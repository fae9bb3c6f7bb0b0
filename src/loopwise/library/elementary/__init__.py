"""The loops of NumPy's ufuncs, real, integer and complex, built from arithmetic alone."""
