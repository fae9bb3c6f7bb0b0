"""`reduce` and `at` for the ufuncs that are not primitives: one element after another."""

import numpy as np

from loopwise.library.intrinsics import Array, Scalar


def fold(ufunc: np.ufunc, rows: Array, *initial: Scalar) -> Array:
    """Reduce the last axis, from the left."""
    total = np.full(rows.shape[:-1], initial[0])[()] if initial else rows[..., 0][()]
    for k in range(0 if initial else 1, rows.shape[-1]):
        total = ufunc(total, rows[..., k])
    return total


def apply_at(ufunc: np.ufunc, array: Array, positions: Array, *others: Array) -> None:
    """`ufunc.at`, given the row-major position of each selected element."""
    flat = array.flatten()
    operands = [np.broadcast_to(other, np.shape(positions)).ravel() for other in others]
    for k, position in enumerate(np.ravel(positions)):
        result = ufunc(flat[position], *[operand[k] for operand in operands])
        flat[position] = result.astype(array.dtype)
    array[...] = flat.reshape(array.shape)
