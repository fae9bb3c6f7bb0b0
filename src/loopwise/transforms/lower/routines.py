"""Lowering a call of a routine, which takes dense arrays and overwrites some."""

from collections.abc import Sequence

import numpy as np

from loopwise import ops
from loopwise.ir import Dim, Op, Shape
from loopwise.ops import dims, memory, routines
from loopwise.ops.parts import part_count, part_dtype
from loopwise.transforms.lower import loops
from loopwise.transforms.lower.arrays import Array, Stored


def lower_routine(op: Op, operands: Sequence[Array]) -> Sequence[Array]:
    routine: routines.Routine = op.attrs["routine"]
    leading = operands[0].shape[: routines.run_routine.leading(op)]
    letters = [Stored.constant(np.array(ord(letter), np.uint8)) for letter in routine.options]

    def place(position: int, x: Array) -> Array:
        if position not in routine.written:
            return x
        return Stored.allocate(x.dtype, x.shape) if routine.ufunc else x.copy()

    places = [place(k, x) for k, x in enumerate(operands)]

    def task(number: Dim) -> None:
        index = dims.unravel(number, leading) if leading else ()
        arrays = [_dense(x, index) for x in places]
        spans = [_span(x) for x in (*letters, *arrays)]
        codes = "".join(x.dtype.char for x in arrays)
        memory.call_routine(routine, codes, spans, _sizes(routine, arrays))

    loops.in_threads(dims.product(leading), task)
    return [places[k] for k in routine.written]


def _dense(x: Array, index: Sequence[Dim]) -> Stored:
    """The part at `index`, in row-major order."""
    for position in index:
        x = x.view(ops.Window.row(x.shape, position))
    return x.reshaped(x.shape) if isinstance(x, Stored) and x.is_dense() else x.copy()


def _span(x: Stored) -> memory.Span:
    parts = part_count(x.dtype)
    count = dims.product((*x.shape, parts))
    needs_room = loops.in_lanes() and count != 1
    room = memory.allocate(part_dtype(x.dtype), (count,)) if needs_room else x.buffer
    return memory.Span(x.buffer, dims.multiply(x.offset, parts), count, room)


def _sizes(routine: routines.Routine, arrays: Sequence[Stored]) -> Shape:
    """A sort's length. For a ufunc, the lengths and then the strides that its loop takes."""
    if not routine.ufunc:
        return arrays[0].shape if routine.family == "sorts" else ()
    cores = routine.cores
    outer = len(arrays[0].shape) - len(cores[0])
    axes = (zip(core, x.shape[outer:], strict=True) for core, x in zip(cores, arrays, strict=True))
    lengths = {name: length for pairs in axes for name, length in pairs}
    strides = [[dims.multiply(by, x.dtype.itemsize) for by in x.strides] for x in arrays]
    return (
        arrays[0].shape[0] if outer else 1,
        *lengths.values(),
        *(x[0] if outer else 0 for x in strides),
        *(by for x in strides for by in x[outer:]),
    )
