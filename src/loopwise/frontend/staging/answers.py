"""What a callback must answer: the structure, dtypes and shapes of its `like`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from loopwise import nests
from loopwise.frontend.objects import numbers, protocol
from loopwise.frontend.objects.arrays import Array
from loopwise.frontend.trace import containers
from loopwise.frontend.trace.model import type_of
from loopwise.ir import DType, Value


class Leaf(NamedTuple):
    dtype: DType
    shape: tuple[int, ...]
    is_array: bool
    is_weak: bool
    """Whether it is one of Python's own numbers."""

    def checked(self, x: object, name: str) -> Any:
        """One of Python's numbers also serves for a wider one, as `0` does for `0.0`."""
        found = np.asarray(x)
        if found.dtype != self.dtype and not self._holds(x):
            what = found.dtype if found.dtype.kind in "biufc" else type(x).__name__
            raise TypeError(f"the callback {name} gave {what}, where like has {self.dtype}")
        if found.shape != self.shape:
            raise ValueError(
                f"the callback {name} gave shape {found.shape}, where like has {self.shape}"
            )
        return found.astype(self.dtype)[()]

    def _holds(self, x: Any) -> bool:
        is_narrower = type(x) in numbers.WEAK_DTYPES and np.can_cast(
            np.asarray(x).dtype, self.dtype
        )
        return is_narrower and (self.dtype.type(x).item() == x or x != x)


class Nest(NamedTuple):
    layout: nests.Layout
    parts: tuple[Expected, ...]


Expected: TypeAlias = Leaf | Nest | None


def expected(like: Any) -> Expected:
    """A type or a dtype in `like` stands for a number."""
    if like is None:
        return None
    if parts := nests.nest_contents(like):
        return Nest(parts.layout, tuple(map(expected, parts.items)))
    if isinstance(like, type | np.dtype):
        is_weak = isinstance(like, type) and like in numbers.WEAK_DTYPES
        return Leaf(numbers.supported(np.dtype(like), "`like`"), (), False, is_weak)
    if isinstance(like, np.ndarray):
        return Leaf(numbers.supported(like.dtype, "`like`"), like.shape, True, False)
    if not numbers.is_numeric(like):
        raise TypeError(f"like must hold numbers, arrays or dtypes, not {type_of(like).__name__}")
    if isinstance(like, Array):
        shape = protocol.specialize(numbers.as_tuple(like.dims), "The shape of a callback's result")
        return Leaf(like.dtype, shape, True, False)
    return Leaf(numbers.dtype_of(like), (), False, numbers.is_weak(like))


def leaves(wanted: Expected) -> list[Leaf]:
    if isinstance(wanted, Nest):
        return [leaf for part in wanted.parts for leaf in leaves(part)]
    return [wanted] if wanted else []


def flattened(wanted: Expected, x: object, name: str) -> Iterator[Any]:
    """The leaves of what the callback `name` has given."""
    if isinstance(wanted, Leaf):
        yield wanted.checked(x, name)
    elif isinstance(wanted, Nest):
        keys: Any = wanted.layout.keys
        if isinstance(x, dict) and issubclass(wanted.layout.kind, dict) and {*x} == {*keys}:
            x = {key: x[key] for key in keys}
        if not (parts := nests.nest_contents(x)) or parts.layout.keys != keys:
            raise TypeError(f"the callback {name} gave {x!r:.80}, which is not nested as like is")
        for part, item in zip(wanted.parts, parts.items, strict=True):
            yield from flattened(part, item, name)
    elif x is not None:
        raise TypeError(f"the callback {name} gave {type(x).__name__}, where like has None")


def built(wanted: Expected, values: Iterator[Value]) -> object:
    """The answer, as the program sees it."""
    if isinstance(wanted, Nest):
        return containers.build(wanted.layout, [built(part, values) for part in wanted.parts])
    if wanted is None:
        return None
    value = next(values)
    return Array.of(value) if wanted.is_array else numbers.number(value, wanted.is_weak)
