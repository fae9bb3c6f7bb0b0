"""What SciPy's own loops lack: derivatives, and the functions that are not ufuncs."""
