"""`dict`, `defaultdict` and `OrderedDict`."""

import collections
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, Self

from loopwise.library.collections import comparing, moving, views
from loopwise.library.collections.table import NOTHING, Table, code_of
from loopwise.library.intrinsics import growing, item_at, put_at, refuse_unless
from loopwise.library.registry import implements

_ABSENT = object()


class Dict(Table):
    original: ClassVar[type] = dict
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, source: Any = (), /, **named: Any) -> None:
        Table.__init__(self)
        Dict.update(self, source, **named)

    def _parts(self) -> tuple[Any, ...]:
        return (growing(self.items()),)

    @staticmethod
    def _real(*parts: Any) -> Any:
        return dict(parts[0])

    def _like(self, source: Any) -> "Dict":
        """A dict of the same class and settings."""
        return Dict(source)

    @staticmethod
    def fromkeys(iterable: Iterable[Any], value: Any = None, /) -> "Dict":
        return Dict((key, value) for key in moving.rolled(iterable))

    # One key

    def __contains__(self, key: Any) -> bool:
        return self._find(key, code_of(key)) >= 0

    def __getitem__(self, key: Any) -> Any:
        entry = self._find(key, code_of(key))
        return item_at(self._values, entry) if entry >= 0 else self._missing(key)

    def _missing(self, key: Any) -> Any:
        raise KeyError(key)

    def get(self, key: Any, default: Any = None, /) -> Any:
        entry = self._find(key, code_of(key))
        return item_at(self._values, entry) if entry >= 0 else default

    def __setitem__(self, key: Any, value: Any) -> None:
        code = code_of(key)
        if (entry := self._find(key, code)) >= 0:
            put_at(self._values, entry, value)
        else:
            self._add(key, code, value)

    def setdefault(self, key: Any, default: Any = None, /) -> Any:
        code = code_of(key)
        if (entry := self._find(key, code)) >= 0:
            return item_at(self._values, entry)
        self._add(key, code, default)
        return default

    def __delitem__(self, key: Any) -> None:
        if (entry := self._find(key, code_of(key))) < 0:
            raise KeyError(key)
        self._remove(entry)

    def pop(self, key: Any, default: Any = _ABSENT, /) -> Any:
        if (entry := self._find(key, code_of(key))) >= 0:
            return self._remove(entry)[1]
        if default is _ABSENT:
            raise self._key_error(key)
        return default

    def _key_error(self, key: Any) -> KeyError:
        """For a key that was to be popped or moved."""
        return KeyError(key)

    def popitem(self) -> tuple[Any, Any]:
        if self._size == 0:
            raise KeyError("popitem(): dictionary is empty")
        return self._remove(self._last)

    # All keys

    def keys(self) -> views.Keys:
        return views.Keys(self)

    def values(self) -> views.Values:
        return views.Values(self)

    def items(self) -> views.Items:
        return views.Items(self)

    def __iter__(self) -> Iterator[Any]:
        return (item_at(self._keys, entry) for entry in self._entries())

    def __reversed__(self) -> Iterator[Any]:
        return (item_at(self._keys, entry) for entry in self._entries(backwards=True))

    def update(self, source: Any = (), /, **named: Any) -> None:
        for pair in pairs_of(source):
            refuse_unless(
                hasattr(pair, "__len__") and len(pair) == 2,
                "A dict is given an item that is not a pair.",
                "Give it tuples of a key and a value.",
            )
            key, value = pair
            self[key] = value
        for key, value in pairs_of(named):
            self[key] = value

    def copy(self) -> "Dict":
        return self._like(self)

    def __copy__(self) -> "Dict":
        return self.copy()

    def __or__(self, other: Any) -> Any:
        return self._like(self).__ior__(other) if isinstance(other, DICTS) else NotImplemented

    def __ror__(self, other: Any) -> Any:
        return self._like(other).__ior__(self) if isinstance(other, DICTS) else NotImplemented

    def __ior__(self, other: Any) -> Self:
        Dict.update(self, other)
        return self

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, DICTS):
            return NotImplemented
        return len(self) == len(other) and all(pair in self.items() for pair in pairs_of(other))


DICTS = (Dict, dict)


def pairs_of(source: Any) -> Any:
    """What `dict(source)` would take."""
    if isinstance(source, Dict):
        return source.items()
    if isinstance(source, dict):
        return moving.rolled(list(source.items()))
    if hasattr(source, "keys"):
        return ((key, source[key]) for key in source.keys())  # noqa: SIM118
    return moving.rolled(source)


class DefaultDict(Dict):
    original = collections.defaultdict

    def __init__(
        self, factory: Callable[[], Any] | None = None, source: Any = (), /, **named: Any
    ) -> None:
        if factory is not None and not callable(factory):
            raise TypeError("first argument must be callable or None")
        self._factory = factory
        Dict.__init__(self, source, **named)

    def _parts(self) -> tuple[Any, ...]:
        return self._factory, growing(self.items())

    @staticmethod
    def _real(*parts: Any) -> Any:
        return collections.defaultdict(*parts)

    def _like(self, source: Any) -> Dict:
        return DefaultDict(self._factory, source)

    @property
    def default_factory(self) -> Callable[[], Any] | None:
        return self._factory

    def _missing(self, key: Any) -> Any:
        if self._factory is None:
            raise KeyError(key)
        self[key] = value = self._factory()
        return value


class OrderedDict(Dict):
    original = collections.OrderedDict

    @staticmethod
    def _real(*parts: Any) -> Any:
        return collections.OrderedDict(parts[0])

    def _like(self, source: Any) -> Dict:
        return OrderedDict(source)

    @staticmethod
    def fromkeys(iterable: Iterable[Any], value: Any = None) -> Dict:
        return OrderedDict((key, value) for key in moving.rolled(iterable))

    def popitem(self, last: bool = True) -> tuple[Any, Any]:
        if self._size == 0:
            raise KeyError("dictionary is empty")
        return self._remove(self._last if last else self._first)

    def move_to_end(self, key: Any, last: bool = True) -> None:
        if (entry := self._find(key, code_of(key))) < 0:
            raise self._key_error(key)
        if entry != (self._last if last else self._first):
            self._take_out(entry)
            earlier, later = (self._last, NOTHING) if last else (NOTHING, self._first)
            self._put_between(earlier, entry, later)

    def _key_error(self, key: Any) -> KeyError:
        """Python takes the key for the whole list of the error's arguments."""
        return KeyError(*(() if key is None else key if isinstance(key, tuple) else (key,)))

    def _require_unchanged(self, size: int, changes: int, is_done: bool) -> None:
        if self._changes != changes and not is_done:
            raise RuntimeError("OrderedDict mutated during iteration")

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, (OrderedDict, collections.OrderedDict)):
            return Dict.__eq__(self, other)
        return Dict.__eq__(self, other) and comparing.equal(growing(self), growing(other))


@implements("collections.defaultdict")
def defaultdict(*args: Any, **named: Any) -> DefaultDict:
    return DefaultDict(*args, **named)


@implements("collections.OrderedDict")
def ordered_dict(source: Any = (), /, **named: Any) -> OrderedDict:
    return OrderedDict(source, **named)
