"""Compiled functions as differentiable operations of PyTorch and JAX.

Both frameworks ask the same of a foreign operation: its value, its derivative in each mode, and a
version for batches. `Operation` has all four, and the last three are operations again. So each
framework needs one primitive, whose rules apply that same primitive, and they nest to any depth.
"""
