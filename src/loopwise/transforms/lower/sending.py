"""Arrays for Python, to which a kernel can send only words: their elements, or their addresses."""

import dataclasses
import itertools
import traceback
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from loopwise import ir, ops
from loopwise.errors import Location
from loopwise.ir import DType, Message, Type, Value
from loopwise.ops import memory
from loopwise.ops.parts import part_count, part_dtype, split
from loopwise.transforms.lower.arrays import Array, Stored

Filler: TypeAlias = Callable[[Sequence[Any], Sequence[Any]], None]
"""From the inputs, it fills the outputs. Their memory is only lent, until it returns."""


def packed(message: Message, sent: Sequence[Array]) -> tuple[Message, list[Value]]:
    """The arrays as real scalars, and a message that puts them back together."""
    types = [Type(array.dtype, array.shape) for array in sent]
    parts = [part for array in sent for x in array.scalars().elements for part in split(x)]

    def deliver(received: Sequence[Any]) -> Any:
        values, start = [], 0
        for dtype, shape in types:
            count = (ir.static_size(shape) or 0) * part_count(dtype)
            flat = np.array(received[start : start + count], part_dtype(dtype))
            values.append(flat.view(dtype).reshape(np.array(shape, int))[()])
            start += count
        return message.deliver(values)

    return dataclasses.replace(message, deliver=deliver), parts


def filled(
    summary: str,
    fill: Filler,
    location: Location | None,
    inputs: Sequence[Array],
    types: Sequence[Type],
) -> list[Stored]:
    """New arrays of these types, which Python fills in place."""
    arrays = [x if isinstance(x, Stored) else x.copy() for x in inputs]
    arrays += (Stored.allocate(*type) for type in types)
    count, layouts = len(inputs), [(x.dtype, len(x.shape)) for x in arrays]

    def lend(words: Iterator[int]) -> None:
        views = [_array_at(words, *layout) for layout in layouts]
        fill(views[:count], views[count:])

    def deliver(words: Sequence[Any]) -> None:
        try:
            lend(map(int, words))
        except BaseException as error:
            traceback.clear_frames(error.__traceback__)  # A debugger would read freed memory.
            raise

    places = ((x.buffer, x.offset, *x.shape, *x.strides) for x in arrays)
    memory.send(Message(summary, deliver, location), [ops.as_value(y) for x in places for y in x])
    return arrays[count:]


def _array_at(words: Iterator[int], dtype: DType, rank: int) -> Any:
    """NumPy's view of a kernel's memory."""
    address = next(words) + next(words) * dtype.itemsize
    shape = tuple(itertools.islice(words, rank))
    strides = tuple(step * dtype.itemsize for step in itertools.islice(words, rank))
    layout = {"shape": shape, "strides": strides, "typestr": dtype.str}
    interface = {"data": (address, False), "version": 3, **layout}
    return np.asarray(SimpleNamespace(__array_interface__=interface))
