"""The containers with which TensorFlow takes values from nested control flow to its gradient.

An optional holds a few unlike components, at positions that are constants. A shelf is a list of
lists or of optionals.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np

from loopwise import frontend, ops
from loopwise.errors import UnsupportedError
from loopwise.graph.nodes import Node
from loopwise.graph.raising import forms
from loopwise.graph.raising.capacity import Capacities, unknown
from loopwise.graph.raising.forms import Components, Snapshot
from loopwise.graph.raising.natives import native, value_of
from loopwise.graph.raising.storage import TracedStorage, new_slot
from loopwise.graph.values import Opaque
from loopwise.ir import Value


class Shelf(TracedStorage):
    @native
    def read(self, index: Any, shape: Any) -> Any:
        def row(rows: Value) -> Value:
            if self._counts:
                return ops.fill(unknown(rows.dtype), rows.shape[1:])
            return ops.row(rows, frontend.as_dim(index))

        if self.contents.inner() is None:
            frontend.fail(ValueError("an element of dtype variant was never written"))
        return stand_in(forms.map_parts(row, self.contents.rows), self._capacities)

    @native
    def write(self, index: Any, value: Any) -> None:
        position, element = frontend.as_dim(index), held(value)
        if isinstance(element, Value):
            self.refuse()
        self._make_room(ops.as_value(position))
        contents = self.contents.holding(element)
        given, new = (
            forms.parts(forms.widened(element, contents.inner())),
            forms.parts(contents.rows),
        )
        for name, rows in () if self._counts else new.items():
            part = forms.refit(given[name], rows.shape[1:], "An element")
            new[name] = ops.with_row(rows, position, part)
        self._change(rows=forms.with_parts(contents.rows, new))

    def _include(self, position: Value, size: Value | None = None) -> None:
        frontend.require(ops.less(position, self.contents.size), _misuse)

    @native
    def refuse(self, *args: Any) -> NoReturn:
        raise _misuse()

    gather = scatter = zeros_like = __add__ = _extend = refuse  # type: ignore[assignment]


def _misuse() -> UnsupportedError:
    return UnsupportedError("A list of lists can only be used one element at a time.")


class TracedOptional:
    """What the operations see in place of an `operations.storage.Storage`."""

    def __init__(self, capacities: Capacities, components: Components) -> None:
        self.components = components
        self._capacities = capacities

    @property
    def size(self) -> Any:
        return frontend.length(ops.as_dim(self.components.size))

    @native
    def read(self, index: int, shape: Any) -> Any:
        return stand_in(self.components.items[index], self._capacities)

    @native
    def write(self, index: int, value: Any) -> None:
        self.components = Components(ops.as_value(index + 1), (*self.components.items, held(value)))

    @native
    def zeros_like(self) -> TracedOptional:
        def zeros(x: Any) -> Any:
            if isinstance(x, Value):
                return ops.zeros(x.type)
            return held(stand_in(x, self._capacities).zeros_like())

        return self._with(map(zeros, self.components.items))

    @native
    def __add__(self, other: TracedOptional) -> TracedOptional:
        def add(a: Any, b: Any) -> Any:
            if isinstance(a, Value):
                return ops.add(a, b)
            return held(stand_in(a, self._capacities) + stand_in(b, self._capacities))

        if len(self.components.items) != len(other.components.items):
            raise UnsupportedError("It adds optionals of unlike components.")
        return self._with(map(add, self.components.items, other.components.items))

    def _with(self, items: Iterable[Any]) -> TracedOptional:
        return TracedOptional(self._capacities, Components(self.components.size, tuple(items)))


@native
def create(
    capacities: Capacities, origin: Node, birth: int, size: Any, dtype: Any, *details: Any
) -> TracedStorage | TracedOptional:
    """With its first three arguments bound, this serves the operations as their `storage`."""
    if origin.op.startswith("Optional"):
        return TracedOptional(capacities, Components(ops.as_value(0), ()))
    if dtype is not Opaque.variant and not isinstance(dtype, np.dtype):
        raise UnsupportedError(f"Its elements have dtype {dtype.name}.")
    slot = new_slot(capacities, origin, birth, size, dtype, *details)
    return (Shelf if dtype is Opaque.variant else TracedStorage)(capacities, slot)


def held(x: Any) -> Value | Snapshot | Components:
    """An array, a list or an optional that an operation has made, as a value."""
    if isinstance(x, TracedStorage):
        return x.contents
    return x.components if isinstance(x, TracedOptional) else value_of(x)


def stand_in(x: Any, capacities: Capacities) -> Any:
    """The inverse of `held`. Handles and strings stand for themselves."""
    if isinstance(x, Snapshot):
        return (Shelf if x.dtype is Opaque.variant else TracedStorage)(capacities, frontend.Slot(x))
    if isinstance(x, Components):
        return TracedOptional(capacities, x)
    return frontend.result(x) if isinstance(x, Value) else x
