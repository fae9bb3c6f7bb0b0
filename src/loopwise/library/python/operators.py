"""The functions of `operator` that loop or call. The front end has those that are one operator."""

import operator
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.python.messages import message_of
from loopwise.library.registry import implements

_ARRAY_CONCATENATION = message_of(operator.concat, np.zeros(1), np.zeros(1))


def _follow(x: object, path: str) -> Any:
    for name in path.split("."):
        x = getattr(x, name)
    return x


@implements("operator.attrgetter")
def attrgetter(path: str, /, *others: str) -> Callable[[object], Any]:
    def get(x: object, /) -> Any:
        return tuple([_follow(x, each) for each in (path, *others)]) if others else _follow(x, path)

    return get


@implements("operator.methodcaller")
def methodcaller(name: str, /, *args: object, **kwargs: object) -> Callable[[object], Any]:
    return lambda x, /: getattr(x, name)(*args, **kwargs)


@implements("operator.call")
def call(function: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
    return function(*args, **kwargs)


if sys.version_info >= (3, 14):
    implements("operator.is_none")(lambda x, /: x is None)
    implements("operator.is_not_none")(lambda x, /: x is not None)


def _require_sequences(a: object, b: object) -> None:
    if isinstance(a, np.ndarray):
        raise TypeError(_ARRAY_CONCATENATION)
    if isinstance(a, (int, float, complex, dict, set)) and not isinstance(a, np.generic):
        raise TypeError(f"'{type(a).__name__}' object can't be concatenated")
    if not hasattr(a, "__len__") or isinstance(b, (np.ndarray, np.generic)):
        raise UnsupportedError("`operator.concat` can be compiled only for sequences.", "Use `+`.")


@implements("operator.concat")
def concat(a: Any, b: Any, /) -> Any:
    _require_sequences(a, b)
    return a + b


@implements("operator.iconcat")
def iconcat(a: Any, b: Any, /) -> Any:
    if isinstance(a, list):
        a.extend(b)
        return a
    _require_sequences(a, b)
    a += b
    return a


@implements("operator.countOf")
def count_of(items: Iterable[Any], wanted: Any, /) -> int:
    return sum(1 for item in items if item == wanted)


@implements("operator.indexOf")
def index_of(items: Iterable[Any], wanted: Any, /) -> int:
    for position, item in enumerate(items):
        if item == wanted:
            return position
    raise ValueError("sequence.index(x): x not in sequence")


@implements("operator.length_hint")
def length_hint(x: Any, default: int = 0, /) -> int:
    if hasattr(x, "__len__") and not (isinstance(x, np.ndarray) and x.ndim == 0):
        return len(x)
    if hasattr(x, "__next__") or hasattr(x, "__length_hint__"):
        raise UnsupportedError(
            "`operator.length_hint` cannot be compiled for an iterator, or for an object that "
            "only estimates its length.",
            "Take the length of what the items come from.",
        )
    return operator.index(default)
