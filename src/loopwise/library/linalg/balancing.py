"""Parlett and Reinsch's balancing (1969), with the 2-norms and the order of steps of `dgebal`.

It is a similarity that rounds nothing, and it decides the order in which eigenvalues are found.
"""

import numpy as np

from loopwise.library.arrays.operands import squared_modulus
from loopwise.library.intrinsics import Array
from loopwise.library.linalg.matrices import span

WORTHWHILE = 0.95
"""A row and its column are scaled only if the sum of their norms shrinks to this part."""


def isolate(a: Array) -> tuple[Array, int, int]:
    """Permute `a` so that it is triangular outside rows and columns `low` to `high`.

    Returns where each row came from, `low` and `high`.
    """
    n = len(a)
    order, low, high = np.arange(n), 0, n - 1
    # Passes up the rows are repeated until one finds nothing, and then passes along the columns.
    searching, by_rows, found, k = bool(np.any(a == 0)), True, False, n - 1
    while searching and low < high:
        is_alone = True
        for j in range(n):
            element = a[order[k], order[j]] if by_rows else a[order[j], order[k]]
            is_alone = is_alone and (element == 0 or j == k or j < low or j > high)
        if is_alone:
            end = high if by_rows else low
            order[k], order[end] = order[end], order[k]
            low, high, found = low + (not by_rows), high - by_rows, True
        k += -1 if by_rows else 1
        if k < 0 or k > high:
            searching, by_rows, found = found or by_rows, found and by_rows, False
            k = high if by_rows else low
    if high - low < n - 1:
        a[...] = a[order[:, None], order]
    return order, low, high


def equilibrate(a: Array, low: int, high: int) -> Array:
    """Replace `a` by `a * scales / scales[:, None]`, and return those powers of two."""
    n = len(a)
    inside = (np.arange(n) >= low) & (np.arange(n) <= high)
    scales, changed = np.ones(n), True
    while changed:
        changed = False
        for k in span(0, n, n):
            column = np.sqrt(np.sum(np.where(inside, squared_modulus(a[:, k]), 0)))
            row = np.sqrt(np.sum(np.where(inside, squared_modulus(a[k]), 0)))
            factor, before = 1.0, column + row
            while inside[k] and column > 0 and row > 0 and not row / 2 <= column < 2 * row:
                step = 2.0 if column < row else 0.5
                factor, column, row = factor * step, column * step, row / step
            if column + row < WORTHWHILE * before:
                a[k] /= factor
                a[:, k] *= factor
                scales[k], changed = scales[k] * factor, True
    return scales
