"""What consumes, searches or transforms any iterable, lazily where Python is lazy.

Of `itertools`, only the parts that look at their items are here. The front end has the rest.
"""

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from loopwise.library.collections import comparing, moving, sets, sorting
from loopwise.library.intrinsics import (
    derivative_order,
    growing,
    is_real,
    is_static,
    stepwise,
    with_slopes_of,
)
from loopwise.library.python.math_sequences import two_sum
from loopwise.library.python.messages import message_of, missing_item
from loopwise.library.registry import implements
from loopwise.library.ties import share_runs, shares_in_order, ties_between

_MISSING = object()
_COMPENSATED, _ALL_COMPENSATED = sys.version_info >= (3, 12), sys.version_info >= (3, 14)
_HAS_STRICT_MAP = sys.version_info >= (3, 14)
_REALS = bool, int, float
_NOT_IN_LIST = missing_item(list[Any]().index)
_STRING_SUM = message_of(sum, (), "")
_BAD_START = message_of(itertools.islice, (), -1, 0)
_BAD_STOP = message_of(itertools.islice, (), -1)
_BAD_STEP = message_of(itertools.islice, (), 0, 0, 0)
_SWAPPED = 8
"""Up to this many items are sorted without a loop."""


@implements("builtins.sum")
def sum_(iterable: Iterable[Any], /, start: Any = 0) -> Any:
    """Since 3.12, Python keeps what each sum of its own floats rounds off (Neumaier 1974).

    Since 3.14 it does so for the ints among them, and for complex numbers. It puts that back at
    the end, or when an item of another type comes.
    """
    if isinstance(start, str):
        raise TypeError(_STRING_SUM)
    total, lost, lost_imag = start, 0.0, 0.0
    for item in iterable:
        if not _COMPENSATED:
            total = total + item
        elif _ALL_COMPENSATED and _joins_complex(item) and type(total) is complex:
            lost += two_sum(total.real, float(item.real))[1]
            lost_imag += two_sum(total.imag, float(item.imag))[1]
            total = total + item
        elif type(item) in _REALS and type(total) in _REALS:
            before, total = total, total + item
            if type(total) is float and (_ALL_COMPENSATED or type(item) is float):
                error = two_sum(float(before), float(item))[1]
                lost += error if type(before) is float else 0.0
        else:
            total, lost, lost_imag = _restored(total, lost, lost_imag) + item, 0.0, 0.0
    return _restored(total, lost, lost_imag) if _COMPENSATED else total


def _joins_complex(item: Any) -> bool:
    return type(item) is complex or isinstance(item, int | float)


def _restored(total: Any, lost: float, lost_imag: float) -> Any:
    if _ALL_COMPENSATED and type(total) is complex:
        return complex(_with_lost(total.real, lost), _with_lost(total.imag, lost_imag))
    return _with_lost(total, lost) if type(total) is float else total


def _with_lost(total: float, lost: float) -> float:
    return total + lost if lost != 0 and np.isfinite(lost) else total


@implements("builtins.any")
def any_(iterable: Iterable[Any], /) -> bool:
    for item in iterable:  # noqa: SIM110
        if item:
            return True
    return False


@implements("builtins.all")
def all_(iterable: Iterable[Any], /) -> bool:
    for item in iterable:  # noqa: SIM110
        if not item:
            return False
    return True


@implements("builtins.map")
def map_(
    function: Callable[..., Any], /, *iterables: Iterable[Any], strict: Any = _MISSING
) -> Iterator[Any]:
    if strict is not _MISSING and not _HAS_STRICT_MAP:
        raise TypeError("map() takes no keyword arguments")
    if len(iterables) == 1:
        return _mapped(function, iterables[0])
    if strict is _MISSING or (is_static(strict) and not strict):
        rows: Any = zip(*iterables)  # noqa: B905
    else:
        first, *others = (stepwise(iter(x)) for x in iterables)
        rows = zipped(resumed(first), tuple(others), strict, "map")
    return _mapped(lambda row: function(*row), rows)


def _mapped(function: Callable[[Any], Any], iterable: Iterable[Any]) -> Iterator[Any]:
    for item in iterable:
        try:
            result = function(item)
        except StopIteration:  # It passes for the end of the `map`.
            return
        yield result


def begin(items: Any) -> Any:
    """As `iter`, but where it can, in plain values, which may differ between paths."""
    if type(items) is range:
        return [0, len(items), items.start, items.step]
    return [0, items] if type(items) in (tuple, list, np.ndarray) else stepwise(iter(items))


def advance(place: Any, default: Any) -> Any:
    """As `next`, for what `begin` gave."""
    if not isinstance(place, list):
        return next(place, default)
    k, is_range = place[0], len(place) == 4
    if k >= (place[1] if is_range else len(place[1])):
        return default
    place[0] = k + 1
    return place[2] + k * place[3] if is_range else place[1][k]


def resumed(iterator: Iterator[Any]) -> Iterator[Any]:
    while True:
        if (item := next(iterator, _MISSING)) is _MISSING:
            return
        yield item


def unpacked(iterator: Iterator[Any], count: int) -> tuple[Any, ...]:
    """For an assignment to `count` targets."""
    items: tuple[Any, ...] = ()
    for k in range(count):
        if (item := next(iterator, _MISSING)) is _MISSING:
            raise ValueError(f"not enough values to unpack (expected {count}, got {k})")
        items += (item,)
    if next(iterator, _MISSING) is not _MISSING:
        raise ValueError(f"too many values to unpack (expected {count})")
    return items


def starred(items: Sequence[Any], before: int, after: int) -> tuple[Any, ...]:
    """For an assignment to a starred target, with so many on its two sides."""
    if len(items) < before + after:
        wanted = f"expected at least {before + after}, got {len(items)}"
        raise ValueError(f"not enough values to unpack ({wanted})")
    end = len(items) - after
    found: tuple[Any, ...] = ()
    for k in range(before):
        found += (items[k],)
    found += (list(items[before:end]),)
    for k in range(after):
        found += (items[end + k],)
    return found


def enumerated(iterator: Iterator[Any], number: int) -> Iterator[Any]:
    for item in iterator:
        yield number, item
        number += 1


def zipped(
    first: Iterator[Any], others: Sequence[Iterator[Any]], strict: bool, name: str = "zip"
) -> Iterator[Any]:
    for item in first:
        row: tuple[Any, ...] = (item,)
        for k, other in enumerate(others):
            if (item := next(other, _MISSING)) is _MISSING:
                if strict:
                    raise ValueError(_unequal(name, "shorter", k))
                return
            row += (item,)
        yield row
    for k, other in enumerate(others if strict else ()):
        if next(other, _MISSING) is not _MISSING:
            raise ValueError(_unequal(name, "longer", k))


def _unequal(name: str, how: str, k: int) -> str:
    return f"{name}() argument {k + 2} is {how} than argument{f's 1-{k + 1}' if k else ' 1'}"


def in_pairs(iterator: Iterator[Any]) -> Iterator[Any]:
    last = _MISSING
    for item in iterator:
        if last is not _MISSING:
            yield last, item
        last = item


@implements("builtins.filter")
def filter_(function: Callable[[Any], Any] | None, iterable: Iterable[Any], /) -> Iterator[Any]:
    for item in iterable:
        if item if function is None else function(item):
            yield item


@implements("builtins.sorted")
def sorted_(
    iterable: Any, /, *, key: Callable[[Any], Any] | None = None, reverse: bool = False
) -> list[Any]:
    iterable = sets.in_any_order(iterable) if key is None else iterable
    reverse = sorting.is_reversed(reverse)
    length = len(iterable) if hasattr(iterable, "__len__") else None
    if length is not None and is_static(length) and length <= _SWAPPED:
        return _sorted_by_swaps(list(iterable), key, reverse)
    if key is None and _is_real_row(iterable) and is_static(length):
        ordered = np.sort(iterable[::-1] if reverse else iterable, stable=True)
        sorting.require(ordered[-1] == ordered[-1])  # A NaN would be last.
        return list(ordered[::-1] if reverse else ordered)
    items = growing(iterable)
    sorting.sort(items, key, reverse)
    return sorting.fixed(items, length)


def _is_real_row(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.ndim == 1 and x.dtype.kind != "c"


def _sorted_by_swaps(items: list[Any], key: Any, reverse: bool) -> list[Any]:
    """A stable sort of a few items, by swaps of neighbours at constant positions."""
    pairs = [(item if key is None else key(item), item) for item in items]
    for end in tuple(range(1, len(pairs))):
        for k in tuple(range(end, 0, -1)):
            first, second = pairs[k - 1], pairs[k]
            swap = first[0] < second[0] if reverse else second[0] < first[0]
            if derivative_order() and (key is not None or not is_real(first[0])):
                swap = swap != (ties_between(first[0], second[0]) != 0)
            pairs[k - 1], pairs[k] = (second, first) if swap else (first, second)
    if len(pairs) > 2:
        sorting.require_ranked(pairs[::-1] if reverse else pairs, sorting.first)
    items = [pair[1] for pair in pairs]
    if shares_in_order() and key is None and all_([is_real(x) for x in items]):
        shared = share_runs(np.array(items, np.float64))
        return [with_slopes_of(x, shared[k], np.True_) for k, x in enumerate(items)]
    return items


@implements("functools.reduce")
def reduce(function: Callable[[Any, Any], Any], iterable: Any, /, initial: Any = _MISSING) -> Any:
    result = initial
    for item in iterable:
        result = item if result is _MISSING else function(result, item)
    if result is _MISSING:
        raise TypeError("reduce() of empty iterable with no initial value")
    return result


implements("collections.abc.Sequence.__contains__")(comparing.has)
implements("builtins.list.count", "builtins.tuple.count")(comparing.occurrences)


@implements("builtins.list.index", "builtins.tuple.index")
def index(items: Sequence[Any], wanted: Any, start: int = 0, stop: int = sys.maxsize, /) -> int:
    start, stop = moving.clamped(start, len(items)), moving.clamped(stop, len(items))
    for position, item in enumerate(items):
        if start <= position < stop and comparing.same(item, wanted):
            return position
    if isinstance(items, tuple):
        raise ValueError("tuple.index(x): x not in tuple")
    raise ValueError(_NOT_IN_LIST.format(wanted))


@implements("itertools.accumulate")
def accumulate(
    iterable: Iterable[Any], func: Callable[[Any, Any], Any] | None = None, *, initial: Any = None
) -> Iterator[Any]:
    total = _MISSING if initial is None else initial
    if initial is not None:
        yield initial
    for item in iterable:
        total = item if total is _MISSING else total + item if func is None else func(total, item)
        yield total


@implements("itertools.takewhile")
def takewhile(predicate: Callable[[Any], Any], iterable: Iterable[Any], /) -> Iterator[Any]:
    for item in iterable:
        if not predicate(item):
            return
        yield item


@implements("itertools.dropwhile")
def dropwhile(predicate: Callable[[Any], Any], iterable: Iterable[Any], /) -> Iterator[Any]:
    dropping = True
    for item in iterable:
        dropping = dropping and bool(predicate(item))
        if not dropping:
            yield item


@implements("itertools.starmap")
def starmap(function: Callable[..., Any], iterable: Iterable[Any], /) -> Iterator[Any]:
    for items in iterable:
        yield function(*items)


@implements("itertools.chain")
def chain(*iterables: Iterable[Any]) -> Iterator[Any]:
    return flattened(iterables)


@implements("itertools.chain.from_iterable")
def flattened(iterables: Iterable[Iterable[Any]], /) -> Iterator[Any]:
    for iterable in iterables:
        yield from iterable


@implements("itertools.islice")
def islice(iterable: Iterable[Any], /, *bounds: Any) -> Iterator[Any]:
    start, stop, step = (0, bounds[0], 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    start, step = start or 0, 1 if step is None else step
    if stop is not None and stop == -1:
        raise ValueError(_BAD_STOP)
    if start < 0 or (stop is not None and stop < 0):
        raise ValueError(_BAD_START)
    if step < 1:
        raise ValueError(_BAD_STEP)
    end = None if stop is None else max(start, stop)  # What is skipped is consumed in any case.
    if end is not None and end <= 0:
        return
    if hasattr(iterable, "__len__"):
        for position, item in enumerate(iterable):
            if position >= start and (position - start) % step == 0:
                yield item
            if end is not None and position + 1 >= end:
                return
    else:  # `enumerate` is faster over a sequence, but one of an iterator cannot be resumed.
        position = 0
        for item in iterable:
            if position >= start and (position - start) % step == 0:
                yield item
            position += 1  # noqa: SIM113
            if end is not None and position >= end:
                return


@implements("numpy.vectorize.__call__")
def vectorized(function: Callable[..., Any], dtype: Any, /, *args: Any) -> Any:
    """NumPy hands the function Python numbers, and takes the dtype from the first result."""
    arrays = np.broadcast_arrays(*args)
    columns = [array.ravel() for array in arrays]
    if dtype is None:
        if arrays[0].size == 0:
            raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
        dtype = np.asarray(function(*[column[0].item() for column in columns])).dtype
    results = np.array(
        [function(*[column[k].item() for column in columns]) for k in range(arrays[0].size)], dtype
    )
    return results.reshape(arrays[0].shape)
