"""The convolution and the correlation of two vectors, by sums."""

import numpy as np

from loopwise.library.arrays.axes import conjugated, is_long
from loopwise.library.arrays.shapes import with_rank
from loopwise.library.intrinsics import Array, is_static
from loopwise.library.registry import implements, require_defaults

LONGEST_BY_TAPS, TAPS_AT_ONCE = 128, 8
"""A convolution of longer vectors takes several taps in each pass."""


def _slide(a: Array, taps: Array, y: Array) -> None:
    """Set `y` to the products of `taps` with each window of `a`."""

    def terms(first: int, count: int) -> Array:
        total = taps[first] * a[first : first + len(y)]
        for k in tuple(range(1, count)):
            total = total + taps[first + k] * a[first + k : first + k + len(y)]
        return total

    leading = (len(taps) - 1) % TAPS_AT_ONCE + 1
    y[:] = terms(0, leading)
    for first in range(leading, len(taps), TAPS_AT_ONCE):
        y += terms(first, TAPS_AT_ONCE)


def _long_convolution(a: Array, v: Array, start: int, count: int) -> Array:
    """Only `count` elements from `start`. Each is a dot product near the ends, or if few."""
    (a, v), y = (a, v) if len(a) >= len(v) else (v, a), np.empty(count, np.result_type(a, v))
    taps, first, inner = v[::-1].copy(), len(v) - 1 - start, len(a) - len(v) + 1
    slid = inner if inner >= min(len(v), LONGEST_BY_TAPS) else 0
    if slid:
        _slide(a, taps, y[first : first + slid])
    for k in range(count - slid):
        position = k if k < first else k + slid
        shift = position - first
        low, high = max(shift, 0), min(shift + len(v), len(a))
        y[position] = a[low:high] @ taps[low - shift : high - shift]
    return y


def _convolution(a: Array, v: Array, mode: str, late: bool = False) -> Array:
    """`late` rounds the centre of "same" upward."""
    require_defaults("np.convolve", mode=isinstance(mode, str))
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"mode must be one of 'valid', 'same', or 'full' (got '{mode}')")
    if a.ndim != 1 or v.ndim != 1:
        raise ValueError("object too deep for desired array")
    if len(a) == 0 or len(v) == 0:
        raise ValueError("v cannot be empty" if len(a) else "a cannot be empty")
    shorter, longer = min(len(a), len(v)), max(len(a), len(v))
    start, count = 0, longer + shorter - 1
    if mode == "same":
        start, count = shorter // 2 if late else (shorter - 1) // 2, longer
    elif mode == "valid":
        start, count = shorter - 1, longer - shorter + 1
    if is_static(shorter) and is_long(longer, LONGEST_BY_TAPS):
        return _long_convolution(a, v, start, count)
    full = np.zeros(len(a) + len(v) - 1, np.result_type(a, v))
    for k in range(len(v)):
        full[k : k + len(a)] += v[k] * a
    return full if mode == "full" else full[start : start + count]


@implements("numpy.convolve")
def convolve(a: Array, v: Array, mode: str = "full") -> Array:
    return _convolution(with_rank(a, 1), with_rank(v, 1), mode)


@implements("numpy.correlate")
def correlate(a: Array, v: Array, mode: str = "valid") -> Array:
    a, v = np.asarray(a), np.asarray(v)
    if a.ndim == 0 or v.ndim == 0:
        raise ValueError("object of too small depth for desired array")
    return _convolution(a, conjugated(v[::-1]), mode, late=len(v) > len(a))
