"""Lists of numbers or of like arrays that are kept as one array, so their length may vary.

They come from comprehensions and slices, and can be read but not changed.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from loopwise import ir, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.interpreter import loops
from loopwise.frontend.numpy import promotion, shapes
from loopwise.frontend.objects import iteration, subscripts, values
from loopwise.frontend.objects.values import Array, Cell, Link, Scalar, StandIn
from loopwise.frontend.trace import containers, state
from loopwise.frontend.trace.state import DEAD, LimitError, Slot
from loopwise.ir import Dim, Type, Value
from loopwise.ops import Window, dims


@dataclass(eq=False)
class Rows(StandIn):
    array: Array
    weak: bool
    kind: type = list

    def item(self, position: Dim) -> Any:
        row = subscripts.element_or_view(self.array, Window.row(self.array.dims, position))
        return values.number(promotion.as_value(row), weak=True) if self.weak else row

    @staticmethod
    def of(numbers: Any) -> Rows:
        array = promotion.as_array(list(numbers), values.result_type(numbers))
        return Rows(
            array, all(map(values.is_weak, numbers)), list if isinstance(numbers, list) else tuple
        )


def as_container(x: Any) -> Any:
    """Rows as a real list or tuple, which is refused unless their number is known."""
    return containers.track(x.kind(iteration.as_list(x))) if isinstance(x, Rows) else x


def comprehension(items: iteration.Stream, most: Dim | None, only_read: bool) -> Any:
    """The list of `items`, of which there are at most `most`. `only_read`: it is used at once."""
    if most is None:
        return iteration.as_list(items)
    trace = state.current()
    most = trace.captures.settle(most)
    short = isinstance(most, int) and most <= iteration.UNROLLED_LIST
    ways: list[Callable[[Any], Any]] = [iteration.as_list, functools.partial(_collect, most=most)]
    first, second = ways[::-1] if only_read and not short else ways
    try:
        with trace.tentatively():
            return first(items)
    except UnsupportedError as refusal:
        if not isinstance(refusal, LimitError) or not refusal.final:
            with contextlib.suppress(UnsupportedError), trace.tentatively():
                return second(items)
        raise


def _collect(items: iteration.Stream, most: Dim) -> Rows:
    store, count, outer, weak = Slot(DEAD), Slot(0), state.current().builder.region, True
    since, shared = state.now(), dict[Cell, None]()
    unlike = UnsupportedError(
        "A list whose length depends on the data can hold only numbers, or arrays of one shape.",
        "Allocate the largest size first and keep a count.",
    )

    def append(item: Any) -> None:
        nonlocal weak
        if not isinstance(item, Array) and not values.is_number(item):
            raise unlike
        if isinstance(item, Array) and item.cell.birth < since:
            shared[item.cell] = None
        row, weak = promotion.as_value(item), weak and values.is_weak(item)
        array = (
            ops.undefined(Type(row.dtype, (most, *row.shape)))
            if store.value is DEAD
            else store.value
        )
        if shapes.of(Array.of(array))[1:] != shapes.of(item) or not all(
            outer.sees(x.region) for x in row.shape if isinstance(x, Value)
        ):
            raise unlike
        dtype, position = np.result_type(array.dtype, row.dtype), shapes.as_dim(count.value)
        store.set(
            ops.update(
                ops.cast(array, dtype), Window.row(array.shape, position), ops.cast(row, dtype)
            )
        )
        count.set(Scalar(ops.as_value(dims.add(position, 1))))

    loops.for_each(items, append)
    if store.value is DEAD:
        raise unlike
    length = items.length or dims.minimum(dims.maximum(shapes.as_dim(count.value), 0), most)
    filled = ops.view(store.value, Window.whole((length, *store.value.shape[1:])))
    array = Array.of(filled)
    # The real list holds views of these, so a write to either spoils the other.
    for cell in shared:
        array.cell.links[cell] = cell.links[array.cell] = Link(ir.constant(True), False)
    return Rows(array, weak)
