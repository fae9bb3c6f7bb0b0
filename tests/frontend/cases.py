"""Decorators that turn a plain function into a test of it against the plain loop."""

import numpy as np

from tests.oracle import assert_same, assert_same_error

INTS = np.array([3, 0, 7, -2, 1, 12, 5, -9, 2, 4, 6, -1, 9, 8, 11, 10, -4, 15, 1])
FLOATS = np.array([1.5, 0, -2.5, 0.5, 7, -0.75, 3.25, 2.5, -4, 1, 9, -1, 0.25, 6, 2, -3, 4, 8, 5])
VECTORS = np.random.default_rng(0).integers(-8, 9, (len(INTS), 6)) / 2
"""Halves, so that sums are exact in any order."""
MATRICES = np.random.default_rng(1).integers(-8, 9, (len(INTS), 3, 4)) / 2
INDICES = np.random.default_rng(2).integers(-6, 6, (len(INTS), 4))


def agrees(*args, rtol=0):
    """Test that the function gives the plain loop's values on `args`."""
    return lambda fn: lambda: assert_same(fn, *args, rtol=rtol)


def fails_alike(*args):
    """Test that the function raises the plain loop's exception on `args`."""
    return lambda fn: lambda: assert_same_error(fn, *args)
