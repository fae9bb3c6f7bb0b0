"""Factors that are used for many right-hand sides, and that never raise: a step fails instead.

As in `linalg/elimination.py`, rows are exchanged by selects, so that lanes need no gathers.
"""

from typing import NamedTuple

import numpy as np

from loopwise.library.arrays.operands import squared_modulus
from loopwise.library.intrinsics import Array, Scalar, make_complex
from loopwise.library.linalg.elimination import find_pivot
from loopwise.library.linalg.matrices import span


class Factors(NamedTuple):
    triangles: Array
    """With the reciprocals of the pivots on the diagonal."""
    pivots: Array

    def solve(self, b: Array) -> Array:
        a, x, n = self.triangles, b.copy(), len(b)
        for k in span(0, n - 1, n):
            for i in span(k + 1, n, n):
                x[k], x[i] = (x[i], x[k]) if self.pivots[k] == i else (x[k], x[i])
            for i in span(k + 1, n, n):
                x[i] -= a[i, k] * x[k]
        for step in span(0, n, n):
            k = n - 1 - step
            x[k] *= a[k, k]
            for i in span(0, k, n):
                x[i] -= a[i, k] * x[k]
        return x


def _reciprocal(x: Scalar) -> Scalar:
    if x.dtype.kind != "c":
        return 1 / x
    shrink = 1 / squared_modulus(x)
    return make_complex(x.real * shrink, -x.imag * shrink)


def factor(matrix: Array) -> Factors:
    a, n = matrix.copy(), len(matrix)
    pivots = np.zeros(n, np.int64)
    for k in span(0, n, n):
        pivots[k] = pivot = find_pivot(a, k)[0]
        for i in span(k + 1, n, n):
            if pivot == i:
                a[k, k:], a[i, k:] = a[i, k:].copy(), a[k, k:].copy()
        a[k, k] = _reciprocal(a[k, k])
        for i in span(k + 1, n, n):
            a[i, k] *= a[k, k]
            if a[i, k] != 0:  # Jacobians of any size are mostly zeros.
                a[i, k + 1 :] -= a[i, k] * a[k, k + 1 :]
    return Factors(a, pivots)
