"""Sorting, with NaNs last.

A row of short, constant length goes through Batcher's merge-exchange network (Knuth, TAOCP vol. 3,
algorithm 5.2.2M): every lane touches the same positions, so there are no gathers. Any other row
gets NumPy's own sort or, off a CPU, a bottom-up merge sort. Partitioning sorts, which is one of the
orders that NumPy allows. Of a very long row, it sorts only a part.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from loopwise.library.arrays.axes import (
    axis_last,
    each_index,
    flat,
    is_long,
    is_short,
    with_axis,
    with_some_axis,
)
from loopwise.library.intrinsics import Array, Scalar, derivative_order, is_hosted, stop_gradient
from loopwise.library.registry import implements, keeps_types, require_defaults
from loopwise.library.routines import Written, call
from loopwise.library.ties import share_runs, shares_in_order, ties_in

LONGEST_UNROLLED = 12
LONGEST_NETWORK = 256
SHORT_ROW, FEW_ELEMENTS = 32, 128
"""A network is faster than NumPy's sort for a few such rows, and in such small arrays."""
LONGEST_SORTED_WHOLE, SAMPLED = 4096, 32
"""Selection from a longer row starts with a sample of one element in so many."""


def precedes(a: Array, b: Array) -> Array:
    """Whether `a` sorts strictly before `b`."""
    if a.dtype.kind == "c" or b.dtype.kind == "c":
        a_nans, b_nans = _nan_class(a), _nan_class(b)
        by_imag = ~precedes(b.real, a.real) & precedes(a.imag, b.imag)
        return (a_nans < b_nans) | (a_nans == b_nans) & (precedes(a.real, b.real) | by_imag)
    return ~(a >= b) & (a == a)


def _nan_class(z: Array) -> Array:
    return 2 * np.isnan(z.real) + np.isnan(z.imag)


def _comparators(length: int) -> Iterator[tuple[int, int]]:
    """The pairs of positions to put in order, one after another."""
    top = 1
    while 2 * top < length:
        top *= 2
    stride = top
    while stride > 0:
        limit, phase, distance = top, 0, stride
        while distance > 0:
            for i in range(length - distance):
                if i & stride == phase:
                    yield i, i + distance
            limit, phase, distance = limit // 2, stride, limit - stride
        stride //= 2


_UNROLLED = tuple(tuple(_comparators(length)) for length in range(LONGEST_UNROLLED + 1))


def _network(keys: Array, order: Array = None) -> None:
    """Sort `keys` in place. `order` moves with them, and breaks ties."""
    length = len(keys)
    for i, j in _UNROLLED[length] if length <= LONGEST_UNROLLED else _comparators(length):
        a, b = keys[i], keys[j]
        swap = precedes(b, a)
        if order is not None:
            p, q = order[i], order[j]
            swap = swap | ~precedes(a, b) & (q < p)
            order[i], order[j] = q if swap else p, p if swap else q
        keys[i], keys[j] = b if swap else a, a if swap else b


def _merge_order(keys: Array) -> Array:
    """The permutation that sorts `keys`."""
    length = len(keys)
    order = np.arange(length)
    width = 1
    while width < length:
        runs = order.copy()
        for start in range(0, length - width, 2 * width):
            middle, end = start + width, min(start + 2 * width, length)
            i, j = start, middle
            for k in range(start, end):
                left, right = runs[i], runs[min(j, end - 1)]
                take_right = (i == middle) | (j < end) & precedes(keys[right], keys[left])
                order[k] = right if take_right else left
                i, j = i if take_right else i + 1, j + 1 if take_right else j
        width *= 2
    return order


def _suits_numpy(rows: Array) -> bool:
    longest = LONGEST_UNROLLED if is_long(rows.size) else SHORT_ROW
    is_small = is_short(rows.shape[-1], longest) or is_short(rows.size, FEW_ELEMENTS)
    return not is_small and is_hosted()


def _numpys_order(keys: Array, stable: bool) -> Array:
    """Higher derivatives need all sorts to break ties alike."""
    arguments = stop_gradient(keys), Written(np.arange(len(keys)))
    if stable or derivative_order() > 1:
        return call("sorts", "stable_argsort", *arguments)[0]
    return call("sorts", "argsort", *arguments)[0]


def _sort_as_numpy(row: Array, keep_ties: bool) -> None:
    if derivative_order() and row.dtype.kind in "fc":
        row[:] = row[_numpys_order(row, keep_ties)]
    elif keep_ties:
        (row[:],) = call("sorts", "stable_sort", Written(row))
    else:
        (row[:],) = call("sorts", "sort", Written(row))


def _is_stable(kind: str | None, stable: Any) -> bool:
    """NumPy reads only the first letter of `kind`."""
    if kind is None:
        return bool(stable)
    if stable is not None:
        raise ValueError("`kind` and `stable` parameters can't be provided at the same time.")
    if not kind.lower().startswith(("q", "h", "m", "s")):
        raise ValueError(f"sort kind must be one of 'quick', 'heap', or 'stable' (got '{kind}')")
    return kind.lower().startswith(("m", "s"))


@implements("numpy.ndarray.sort")
def sort_in_place(
    a: Array, axis: int = -1, kind: Any = None, order: Any = None, *, stable: Any = None
) -> None:
    require_defaults("sort", order=order is None)
    rows = axis_last(*with_axis(a, int(axis)))
    # Only zeros of both signs and NaNs can tie and still be told apart.
    keep_ties = _is_stable(kind, stable) and rows.dtype.kind in "fc"
    for index in each_index(rows.shape[:-1]):
        row = rows[index]
        if _suits_numpy(rows):
            _sort_as_numpy(row, keep_ties)
        elif is_short(len(row), LONGEST_NETWORK):
            _network(row, np.arange(len(row)) if keep_ties else None)
        else:
            row[:] = row[_merge_order(row)]
        if shares_in_order():
            row[:] = share_runs(row.copy())


@implements("numpy.sort")
def sort(
    a: Array, axis: int | None = -1, kind: Any = None, order: Any = None, *, stable: Any = None
) -> Array:
    a, axis = with_axis(a, axis)
    result = a.copy()
    sort_in_place(result, axis, kind, order, stable=stable)
    return result


@implements("numpy.argsort")
def argsort(
    a: Array, axis: int | None = -1, kind: Any = None, order: Any = None, *, stable: Any = None
) -> Array:
    require_defaults("argsort", order=order is None)
    a, axis = with_some_axis(a, axis)
    result, keep_ties = np.empty(a.shape, np.intp), _is_stable(kind, stable)
    rows, orders = axis_last(a, axis), axis_last(result, axis)
    for index in each_index(rows.shape[:-1]):
        if _suits_numpy(rows):
            orders[index] = _numpys_order(rows[index], keep_ties)
        elif is_short(rows.shape[-1], LONGEST_NETWORK):
            orders[index] = np.arange(rows.shape[-1])
            _network(rows[index].copy(), orders[index])
        else:
            orders[index] = _merge_order(rows[index])
    if derivative_order() and a.dtype.kind == "f":
        ranked = np.take_along_axis(rows, orders, -1)
        return result + ties_in(ranked[..., 1:], ranked[..., :-1], np.True_)
    return result


@implements("numpy.lexsort")
@keeps_types
def lexsort(keys: Any, axis: int = -1) -> Array:
    if np.ndim(keys[0]) == 0:
        return np.intp(0)
    order = argsort(keys[0], axis, stable=True)
    for key in keys[1:]:
        if np.shape(key) != order.shape:
            raise ValueError("all keys need to be the same shape")
        key = np.take_along_axis(np.asarray(key), order, axis)
        order = np.take_along_axis(order, argsort(key, axis, stable=True), axis)
    return order


def _pivots(keys: Array, k: int) -> tuple[Scalar, Scalar]:
    """Two keys of a sample, which cut the row in three.

    Only the part that has rank `k` need then be sorted. That is nearly always the middle one, which
    is small (Floyd and Rivest 1975).
    """
    sample = np.sort(keys[::SAMPLED])
    guess, margin = k // SAMPLED, int(1.5 * np.sqrt(len(sample)))
    return sample[max(guess - margin, 0)], sample[min(guess + margin, len(sample) - 1)]


def _part_with(k: int, front: int, back: int, n: int) -> tuple[int, int]:
    return (0, front) if k < front else (back, n) if k >= back else (front, back)


def _move_forward(keys: Array, stop: int, is_chosen: Callable[[Scalar], Any]) -> int:
    """Swap the chosen among `keys[:stop]` to the front, with no branch, and count them."""
    count = 0
    for i in range(stop):
        key = keys[i]
        keys[i], keys[count] = keys[count], key
        count += int(is_chosen(key))
    return count


def _select(keys: Array, k: int) -> None:
    """Partition `keys` in place."""
    low, high = _pivots(keys, k)
    back = _move_forward(keys, len(keys), lambda key: ~precedes(high, key))
    front = _move_forward(keys, back, lambda key: precedes(key, low))
    start, stop = _part_with(k, front, back, len(keys))
    keys[start:stop].sort()


def _selection_order(keys: Array, k: int) -> Array:
    """A permutation that partitions `keys`. To swap indices along with them would be slower."""
    n, (low, high) = len(keys), _pivots(keys, k)
    is_below, is_above = precedes(keys, low), precedes(high, keys)
    order, front, back = np.empty(n, np.intp), np.sum(is_below), n - np.sum(is_above)
    order[:front], order[back:] = np.flatnonzero(is_below), np.flatnonzero(is_above)
    order[front:back] = np.flatnonzero(~(is_below | is_above))
    start, stop = _part_with(k, front, back, n)
    part = order[start:stop].copy()
    order[start:stop] = part[np.argsort(keys[part])]
    return order


def _suits_selection(length: int, kth: Array) -> bool:
    is_plain = np.ndim(kth) == 0 and not derivative_order()
    return is_plain and is_long(length, LONGEST_SORTED_WHOLE) and is_hosted()


def _partition_in_place(a: Array, kth: Array, axis: int) -> None:
    rows = axis_last(*with_axis(a, int(axis)))
    if _suits_selection(rows.shape[-1], kth):
        for index in each_index(rows.shape[:-1]):
            _select(rows[index], int(kth) % rows.shape[-1])
    else:
        sort_in_place(rows)


def _partition(a: Array, kth: Array, axis: int | None) -> Array:
    a, axis = with_axis(a, axis)
    result = a.copy()
    _partition_in_place(result, kth, axis)
    return result


def _argpartition(a: Array, kth: Array, axis: int | None) -> Array:
    a, axis = with_some_axis(a, axis)
    if not _suits_selection(a.shape[axis], kth):
        return argsort(a, axis)
    result = np.empty(a.shape, np.intp)
    rows, orders = axis_last(a, axis), axis_last(result, axis)
    for index in each_index(rows.shape[:-1]):
        orders[index] = _selection_order(rows[index], int(kth) % a.shape[axis])
    return result


def _partitioning(arrange: Any) -> Any:
    def partition(
        a: Array, kth: Array, axis: int | None = -1, kind: str = "introselect", order: Any = None
    ) -> Array:
        require_defaults("partition", order=order is None)
        if kind != "introselect":
            raise ValueError(f"select kind must be 'introselect' (got '{kind}')")
        length = axis_last(*with_some_axis(a, axis)).shape[-1]
        if np.ndim(kth) > 1:
            raise ValueError("object too deep for desired array")
        if flat(kth).dtype.kind == "b":
            raise ValueError("Booleans unacceptable as partition index")
        if flat(kth).dtype.kind not in "iu":
            raise TypeError("Partition index must be integer")
        for k in flat(kth):
            if length > 0 and (k < -length or k >= length):
                raise ValueError(f"kth(={k + length if k < 0 else k}) out of bounds ({length})")
        return arrange(a, kth, axis)

    return partition


implements("numpy.partition")(_partitioning(_partition))
implements("numpy.argpartition")(_partitioning(_argpartition))
implements("numpy.ndarray.partition")(_partitioning(_partition_in_place))
