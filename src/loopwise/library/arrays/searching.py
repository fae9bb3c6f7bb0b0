"""Look-ups in sorted data, and what is built on them: interpolation, sets and histograms.

A short table is searched by counting, with no gathers. A long one is bisected in a number of steps
that depends only on its length, so lanes stay together.
"""

from typing import Any

import numpy as np

from loopwise.library.arrays.axes import flat, is_long, is_short
from loopwise.library.arrays.operands import as_vector, cast, inexact, require_cast
from loopwise.library.arrays.sorting import precedes
from loopwise.library.intrinsics import (
    Array,
    Scalar,
    derivative_order,
    held_constant,
    make_complex,
    refuse_unless,
    with_slopes_of,
)
from loopwise.library.registry import implements, require_defaults

COMPARED_IN_PAIRS = 128
"""`isin` sorts if both of its arrays are longer than this."""
LONGEST_COUNTED = 32
"""A longer table is bisected."""
SPARSEST_TABLE = 8
"""`isin` looks integers up in a table, if that has no more entries than this for each element."""


@implements("numpy.searchsorted")
def searchsorted(a: Array, v: Array, side: str = "left", sorter: Array = None) -> Array:
    if side not in ("left", "right"):
        raise ValueError(f"search side must be 'left' or 'right' (got '{side}')")
    a, v = as_vector(a), np.asarray(v)
    if sorter is not None:
        if len(sorter) != len(a):
            raise ValueError("sorter.size must equal a.size")
        a = a[np.asarray(sorter)]

    def is_passed(entry: Array, value: Array) -> Array:
        return precedes(entry, value) if side == "left" else ~precedes(value, entry)

    if is_short(len(a), LONGEST_COUNTED):
        return np.add.reduce(is_passed(a, v[..., None]), axis=-1, dtype=np.intp)
    position = np.full(v.shape, 0, np.intp)[()]
    candidates = len(a) + 1
    while candidates > 1:
        half = candidates // 2
        position = position + half * is_passed(a[position + (half - 1)], v)
        candidates -= half
    return position


@implements("numpy.digitize")
def digitize(x: Array, bins: Array, right: bool = False) -> Array:
    if np.iscomplexobj(x):
        raise TypeError("x may not be complex")
    bins, side = as_vector(bins), "left" if right else "right"
    require_cast(bins, np.float64)
    if np.all(bins[:-1] <= bins[1:]) or _ascends(bins):
        return searchsorted(bins, x, side)
    return len(bins) - searchsorted(bins[::-1], x, side)


def _ascends(bins: Array) -> Any:
    """For bins that are not all equal. As in a sort, a NaN counts as the largest."""
    earlier, later = bins[:-1], bins[1:]
    rises = np.any(earlier < later)
    if rises and np.any(earlier > later):
        raise ValueError("bins must be monotonically increasing or decreasing")
    refuse_unless(
        not np.any(precedes(later, earlier) if rises else precedes(earlier, later)),
        "A NaN leaves these bins out of order, so the result of `np.digitize` is arbitrary.",
        "Drop it first: bins[~np.isnan(bins)].",
    )
    return rises


@implements("numpy.interp")
def interp(
    x: Array, xp: Array, fp: Array, left: Scalar = None, right: Scalar = None, period: Scalar = None
) -> Array:
    if np.iscomplexobj(x) or np.iscomplexobj(xp):
        require_cast(np.asarray(x if np.iscomplexobj(x) else xp), np.float64)
    x, xp, fp = np.asarray(x, np.float64), cast(as_vector(xp), np.float64), as_vector(fp)
    fp = cast(fp, np.result_type(fp.dtype, np.float64))
    if len(xp) != len(fp):
        raise ValueError("fp and xp are not of the same length.")
    if len(xp) == 0:
        raise ValueError("array of sample points is empty")
    if period is not None:
        x, xp, fp = _one_period(x, xp, fp, abs(period))
        left = right = None
    start = searchsorted(xp[1:], x, "right")
    end = np.minimum(start + 1, len(xp) - 1)
    x0, x1, y0, y1 = xp[start], xp[end], fp[start], fp[end]
    slope = (y1 - y0) / (x1 - x0)
    y = slope * (x - x0) + y0
    # An infinite sample spoils the line from one end, or, between equal ones, from both.
    y = np.where(y == y, y, np.where((y0 == y1) & (x == x), y0, slope * (x - x1) + y1))
    y = np.where((x == x0) | (len(xp) == 1), y0, y)
    if derivative_order():
        y = _bent_at_knots(y, x - x0, xp, fp, start)
    y = np.where(x < xp[0], fp[0] if left is None else left, y)
    return np.where(x > xp[-1], fp[-1] if right is None else right, y)[()]


def _bent_at_knots(y: Array, offset: Array, xp: Array, fp: Array, knot: Array) -> Array:
    """`y`, which has the mean slope of the two lines that meet wherever `offset` is zero."""

    def slope_to(other: Array) -> Array:
        width = xp[other] - xp[knot]
        return (fp[other] - fp[knot]) / np.where(width == 0, 1, width)

    before, after = slope_to(np.maximum(knot - 1, 0)), slope_to(np.minimum(knot + 1, len(xp) - 1))
    bent = fp[knot] + (after + before) / 2 * offset + (after - before) / 2 * np.abs(offset)
    if y.dtype.kind != "c":
        return with_slopes_of(y, bent, offset == 0)
    real = with_slopes_of(y.real, bent.real, offset == 0)
    return make_complex(real, with_slopes_of(y.imag, bent.imag, offset == 0))


def _one_period(x: Array, xp: Array, fp: Array, period: Scalar) -> tuple[Array, Array, Array]:
    """The data folded into one period, and extended by a sample at each end."""
    if period == 0:
        raise ValueError("period must be a non-zero value")
    order = np.argsort(xp % period)
    xp, fp = xp[order] % period, fp[order]
    xp = np.concatenate((xp[-1:] - period, xp, xp[:1] + period))
    return x % period, xp, np.concatenate((fp[-1:], fp, fp[:1]))


@implements("numpy.unique")
def unique(
    ar: Array,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    require_defaults("np.unique", axis=axis is None)
    values = flat(ar)
    order: Array = (
        np.argsort(values, stable=return_index) if return_index or return_inverse else None
    )
    values = np.sort(values) if order is None else values[order]
    is_first = np.ones(len(values), bool)
    is_first[1:] = values[1:] != values[:-1]
    if equal_nan:
        is_first[1:] &= values[:-1] == values[:-1]
    starts = np.flatnonzero(is_first)
    results: tuple[Array, ...] = (values[starts],)
    if return_index:
        results += (order[starts],)
    if return_inverse:
        inverse = np.empty(len(values), np.intp)
        inverse[order] = np.cumsum(is_first) - 1
        results += (inverse if np.ndim(ar) == 1 else inverse.reshape(np.shape(ar)),)
    if return_counts:
        results += (np.append(starts[1:], len(values))[: len(starts)] - starts,)
    return results if len(results) > 1 else results[0]


def _is_among(element: Array, tests: Array) -> Array:
    if tests.dtype.kind == "i":
        low, high = np.int64(np.min(tests)), np.int64(np.max(tests))
        if 0 <= high - low <= SPARSEST_TABLE * (element.size + len(tests)):
            table = np.zeros(high - low + 2, bool)
            table[tests - low] = True
            return table[np.where((low <= element) & (element <= high), element - low, -1)]
    ordered = np.sort(tests)
    return ordered[np.minimum(np.searchsorted(ordered, element), len(ordered) - 1)] == element


def _require_table(element: Array, tests: Array) -> None:
    if element.dtype.kind not in "biu" or tests.dtype.kind not in "biu":
        raise ValueError("The 'table' method is only supported for boolean or integer arrays.")
    if tests.dtype.kind == "i" and len(tests) > 0 and np.ptp(tests) < 0:  # It has overflowed.
        raise RuntimeError("With kind='table', the range of the values must fit in their dtype.")


@implements("numpy.isin")
def isin(
    element: Array,
    test_elements: Array,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: Any = None,
) -> Array:
    element, tests = np.asarray(element), flat(test_elements)
    if kind not in (None, "sort", "table"):
        raise ValueError(f"Invalid kind: '{kind}'. Please use None, 'sort' or 'table'.")
    if kind == "table":
        _require_table(element, tests)
    kinds = element.dtype.kind + tests.dtype.kind
    if kinds in ("ii", "uu", "ff") and min(element.size, len(tests)) > COMPARED_IN_PAIRS:
        found = held_constant(_is_among, element, tests)
    else:
        found = np.any(element[..., None] == tests, axis=-1)
    return np.asarray(found != invert)


@implements("numpy.union1d")
def union1d(ar1: Array, ar2: Array) -> Array:
    return unique(np.concatenate((flat(ar1), flat(ar2))))


@implements("numpy.intersect1d")
def intersect1d(
    ar1: Array, ar2: Array, assume_unique: bool = False, return_indices: bool = False
) -> Array:
    require_defaults("np.intersect1d", return_indices=not return_indices)
    values, others = flat(ar1) if assume_unique else unique(ar1), flat(ar2)
    if assume_unique or (is_long(np.size(ar1)) and is_long(len(others))):
        both = np.sort(np.concatenate((values, others if assume_unique else unique(others))))
        return both[:-1][both[1:] == both[:-1]]
    return cast(values[isin(values, others)], np.result_type(values, others))


@implements("numpy.setdiff1d")
def setdiff1d(ar1: Array, ar2: Array, assume_unique: bool = False) -> Array:
    values = flat(ar1) if assume_unique else unique(ar1)
    return values[isin(values, ar2, invert=True)]


@implements("numpy.bincount")
def bincount(x: Array, /, weights: Array = None, minlength: int = 0) -> Array:
    x = as_vector(x)
    if x.dtype.kind != "u":
        require_cast(x, np.intp)
    if weights is not None:
        require_cast(as_vector(weights), np.float64)
    if np.any(x < 0):
        raise ValueError("'list' argument must have no negative elements")
    if weights is not None and len(weights) != len(x):
        raise ValueError("The weights and list don't have the same length.")
    if minlength < 0:
        raise ValueError("'minlength' must not be negative")
    x = x.astype(np.intp)
    length = max(int(np.max(x, initial=-1)) + 1, minlength)
    counts = np.zeros(length, np.intp if weights is None else np.float64)
    np.add.at(counts, x, 1 if weights is None else weights)
    return counts


@implements("numpy.histogram_bin_edges")
def histogram_bin_edges(a: Array, bins: Any = 10, range: Any = None, weights: Array = None) -> Any:
    require_defaults("np.histogram", bins=not isinstance(bins, str))
    if np.ndim(bins) == 1:
        edges = np.asarray(bins)
        if np.any(edges[:-1] > edges[1:]):
            raise ValueError("`bins` must increase monotonically, when an array")
        return edges
    if bins < 1:
        raise ValueError("`bins` must be positive, when an integer")
    a = inexact(a)
    if range is not None:
        low, high = range
    else:
        low, high = (np.min(a), np.max(a)) if a.size else (a.dtype.type(0), a.dtype.type(1))
    if low > high:
        raise ValueError("max must be larger than min in range parameter.")
    if not (np.isfinite(low) and np.isfinite(high)):
        source = "autodetected" if range is None else "supplied"
        raise ValueError(f"{source} range of [{low}, {high}] is not finite")
    margin = 0.5 if low == high else 0.0
    edges = np.linspace(low - margin, high + margin, bins + 1, dtype=np.result_type(low, high, a))
    if np.any(edges[:-1] >= edges[1:]):
        raise ValueError(f"Too many bins for data range. Cannot create {bins} finite-sized bins.")
    return edges


def _among_even_edges(edges: Array, a: Array) -> Array:
    """As `np.searchsorted` from the right. Rounding leaves a guess at most one bin out."""
    last = len(edges) - 1
    guess = (a - np.float64(edges[0])) / (np.float64(edges[-1]) - edges[0]) * last
    below = np.where(guess > 0, np.minimum(guess, last - 1), 0).astype(np.intp)
    return below + (a >= edges[below]) + (a >= edges[below + 1])


@implements("numpy.histogram")
def histogram(
    a: Array, bins: Any = 10, range: Any = None, density: Any = None, weights: Array = None
) -> tuple[Array, Array]:
    if weights is not None and np.shape(weights) != np.shape(a):
        raise ValueError("weights should have the same shape as a.")
    a, weights = flat(a), np.intp(1) if weights is None else flat(weights)
    edges = histogram_bin_edges(a, bins, range)
    # Slots at both ends catch what is out of range. The last bin includes its right edge.
    slots = np.zeros(len(edges) + 1, weights.dtype)
    is_even = np.ndim(bins) == 0 and is_long(len(a))
    passed = _among_even_edges(edges, a) if is_even else searchsorted(edges, a, "right")
    chosen = np.where(a == edges[-1], len(edges) - 1, passed)
    np.add.at(slots, chosen, weights)
    counts = slots[1:-1]
    return counts / np.diff(edges).astype(np.float64) / np.sum(counts) if density else counts, edges
