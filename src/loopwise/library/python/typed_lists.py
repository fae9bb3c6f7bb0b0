"""A `numba.typed.List` of a declared type of number, to which it casts all that it is given."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

from loopwise.errors import UnsupportedError
from loopwise.library.intrinsics import Scalar


def _refuse(what: str) -> NoReturn:
    raise UnsupportedError(
        f"{what} cannot be compiled for a list from `List.empty_list`.", "Start from `List()`."
    )


class TypedList:
    def __init__(self, cast: Callable[[Scalar], Scalar]) -> None:
        self._cast = cast
        self._items: list[Scalar] = []

    def __getattr__(self, name: str) -> Any:
        if name not in ("clear", "pop", "reverse", "sort"):
            _refuse(f"`{name}`")
        return getattr(self._items, name)

    def __eq__(self, other: object) -> NoReturn:
        _refuse("A comparison")

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Scalar]:
        return iter(self._items)

    def __contains__(self, item: Scalar) -> bool:
        return self._cast(item) in self._items

    def __getitem__(self, key: int | slice) -> Any:
        if not isinstance(key, slice):
            return self._items[key]
        part = TypedList(self._cast)
        part.extend(self._items[key])
        return part

    def __setitem__(self, key: int | slice, item: Scalar) -> None:
        if isinstance(key, slice):
            _refuse("Assigning a slice")
        self._items[key] = self._cast(item)

    def __delitem__(self, key: int | slice) -> None:
        del self._items[key]

    def append(self, item: Scalar) -> None:
        self._items.append(self._cast(item))

    def insert(self, position: int, item: Scalar) -> None:
        self._items.insert(position, self._cast(item))

    def extend(self, items: Iterable[Scalar]) -> None:
        for item in items:
            self.append(item)
