"""`functools.cache`. A memo is keyed by value, so it cannot tell floats apart by their slopes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from loopwise.library.intrinsics import derivative_order, is_static, refuse_unless
from loopwise.library.registry import implements

_UNKNOWN = object()

FLOAT_KEYS = (
    "Under a derivative, a cached function cannot be keyed by floats that change as it recurs.",
    "Key it by integers, and compute the floats from those. Or take the cache away.",
)


def remembered(
    memo: dict[Any, Any], function: Any, is_typed: bool, args: tuple[Any, ...], named: Any
) -> Any:
    """A call through the cache. Python keys a lone `int` by itself, and so not as a float."""
    is_lone_int = len(args) == 1 and not named and type(args[0]) is int
    key = args, named, tuple(type(x) for x in args) if is_typed else is_lone_int
    if (known := memo.get(key, _UNKNOWN)) is not _UNKNOWN:
        return known
    result = memo[key] = function(*args, **dict(named))
    return result


def _may_have_slope(x: Any) -> bool:
    if isinstance(x, tuple):
        return any(_may_have_slope(item) for item in x)
    return isinstance(x, (float, complex, np.inexact)) and not is_static(x)


def _cached(function: Callable[..., Any], is_typed: bool) -> Callable[..., Any]:
    memo: dict[Any, Any] = {}

    def cached(*args: Any, **named: Any) -> Any:
        if derivative_order():
            refuse_unless(not _may_have_slope((*args, *named.values())), *FLOAT_KEYS)
        return remembered(memo, function, is_typed, args, tuple(named.items()))

    return cached


@implements("functools.cache")
def cache(function: Callable[..., Any], /) -> Callable[..., Any]:
    return _cached(function, False)


@implements("functools.lru_cache")
def lru_cache(maxsize: Any = 128, typed: bool = False) -> Callable[..., Any]:
    """Nothing is evicted."""
    if callable(maxsize):
        return _cached(maxsize, typed)
    return lambda function: _cached(function, typed)
