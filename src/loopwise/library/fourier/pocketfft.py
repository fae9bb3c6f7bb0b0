"""NumPy's own transforms along the first axis, for arrays that are too large to gain from lanes.

Only the complex one can be differentiated.
"""

import numpy as np

from loopwise.library.arrays.axes import is_short
from loopwise.library.intrinsics import Array, DType, is_hosted
from loopwise.library.routines import blank, call

MOST_IN_LANES = 4096
"""Elements, in all the transforms of one call."""


def suits(x: Array) -> bool:
    return not is_short(x.size, MOST_IN_LANES) and x.size > MOST_IN_LANES and is_hosted()


def _along_first(name: str, x: Array, length: int, dtype: DType) -> Array:
    """All rows go in one call, since each call makes its tables anew."""
    moved = np.swapaxes(x, 0, -1)
    rows = np.atleast_2d(moved) if x.ndim <= 2 else moved.reshape(-1, len(x))
    (y,) = call("fft", name, rows, np.ones(len(rows)), blank((len(rows), length), dtype))
    return np.swapaxes(y.reshape((*moved.shape[:-1], length)), 0, -1).copy()


def transform(x: Array) -> Array:
    return _along_first("fft", x, len(x), complex)


def half_spectrum(x: Array) -> Array:
    if len(x) % 2:
        return _along_first("rfft_n_odd", x, len(x) // 2 + 1, complex)
    return _along_first("rfft_n_even", x, len(x) // 2 + 1, complex)


def real_signal(half: Array, n: int) -> Array:
    return _along_first("irfft", np.conjugate(half), n, float)
