"""Banded systems, in time and memory that grow only linearly with their length.

Both eliminations are Martin and Wilkinson's (1965 and 1967). The matrix is held a row of the band
to a row, with zeros after its end, so that every step is like every other.
"""

from typing import Any

import numpy as np
from scipy.linalg import LinAlgError

from loopwise.library.arrays.axes import conjugated
from loopwise.library.arrays.operands import cast
from loopwise.library.intrinsics import Array, DType, static
from loopwise.library.linalg.elimination import exchange, pivot_size
from loopwise.library.linalg.matrices import span
from loopwise.library.registry import implements
from loopwise.library.scipy.linalg.arguments import (
    checked,
    lapack_dtype,
    require_intact,
    require_single,
)


def _padded(b: Array, rows: int, dtype: DType) -> Array:
    x = np.zeros((len(b) + rows, *b.shape[1:]), dtype)
    x[: len(b)] = b
    return x


def _back_substitute(rows: Array, x: Array, n: int) -> None:
    """Each of `rows` starts on the diagonal."""
    width = rows.shape[1]
    for k in range(n - 1, -1, -1):
        for j in span(1, width, width - 1):
            x[k] -= rows[k, j] * x[k + j]
        x[k] /= rows[k, 0]


@implements("scipy.linalg.solve_banded")
def solve_banded(
    l_and_u: Any,
    ab: Array,
    b: Array,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    require_intact("solve_banded", overwrite_ab=overwrite_ab, overwrite_b=overwrite_b)
    ab, b = checked(ab, check_finite), checked(b, check_finite)
    require_single("solve_banded", ab, b)
    below, above = static(l_and_u[0]), static(l_and_u[1])
    n, width = ab.shape[-1], below + above + 1
    if n != len(b):
        raise ValueError("shapes of ab and b are not compatible.")
    if width != len(ab):
        raise ValueError(
            "invalid values for the number of lower and upper diagonals: "
            f"l+u+1 ({width}) does not equal ab.shape[0] ({len(ab)})"
        )
    dtype = np.result_type(*[x.dtype if x.dtype.kind in "fc" else np.float64 for x in (ab, b)])
    x = _padded(b, width, np.result_type(dtype, np.float64))
    rows = np.zeros((n + below, width), np.result_type(ab.dtype, np.float64))
    for i in range(n):  # Each row starts at its first element, and moves left as that is cleared.
        for j in span(0, width, width - 1):
            column = max(i - below, 0) + j
            if column < n and column <= i + above:
                rows[i, j] = ab[above + i - column, column]
    for k in range(n):
        pivot, largest = 0, pivot_size(rows[k, 0])
        for i in span(1, below + 1, below):
            candidate = pivot_size(rows[k + i, 0])
            if candidate > largest:
                pivot, largest = i, candidate
        if largest == 0:
            raise LinAlgError("singular matrix")
        for i in span(1, below + 1, below):
            exchange(rows, k, k + i, pivot == i)
            exchange(x, k, k + i, pivot == i)
        for i in span(1, below + 1, below):
            factor = rows[k + i, 0] / rows[k, 0]
            rows[k + i, :-1], rows[k + i, -1] = rows[k + i, 1:] - factor * rows[k, 1:], 0
            x[k + i] -= factor * x[k]
    _back_substitute(rows, x, n)
    return cast(x[:n], dtype)


@implements("scipy.linalg.solveh_banded")
def solveh_banded(
    ab: Array,
    b: Array,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    lower: bool = False,
    check_finite: bool = True,
) -> Array:
    require_intact("solveh_banded", overwrite_ab=overwrite_ab, overwrite_b=overwrite_b)
    ab, b = checked(ab, check_finite), checked(b, check_finite)
    require_single("solveh_banded", ab, b)
    (width, n), dtype = ab.shape, lapack_dtype(ab, b)
    if n != len(b):
        raise ValueError("shapes of ab and b are not compatible.")
    x = _padded(b, width, np.result_type(dtype, np.float64))
    rows = np.zeros((n + width, width), np.result_type(ab.dtype, np.float64))
    for j in span(0, width, width - 1):
        band = conjugated(ab[j, : max(n - j, 0)]) if lower else ab[width - 1 - j, j:]
        rows[: len(band), j] = band
    for k in range(n):
        rows[k, 0] = pivot = rows[k, 0].real
        if pivot <= 0:
            raise LinAlgError(f"{k + 1}th leading minor not positive definite")
        for i in span(1, width, width - 1):
            factor = conjugated(rows[k, i]) / pivot
            rows[k + i, : width - i] -= factor * rows[k, i:]
            x[k + i] -= factor * x[k]
    _back_substitute(rows, x, n)
    return cast(x[:n], dtype)
