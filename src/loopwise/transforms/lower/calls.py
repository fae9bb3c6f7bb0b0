"""Lowering a call of a function, and the function once for all calls that pass it alike.

Small arrays go in and out as scalars. A large one is passed as a buffer with its strides. The
caller lends the buffers for large results; where a result is an argument with some elements
replaced, that is one buffer, so a function can write one element in O(1).
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

from loopwise import ir, ops
from loopwise.ir import INDEX, Function, Op, Type, Value
from loopwise.ops import dims, memory
from loopwise.ops.parts import part_dtype
from loopwise.transforms.lower import loops
from loopwise.transforms.lower.arrays import Array, Scalars, Stored, write_all
from loopwise.transforms.lower.lifetimes import updated_in_place
from loopwise.transforms.simplify import remove_dead_code
from loopwise.transforms.sizes import is_small

if TYPE_CHECKING:
    from loopwise.transforms.lower.program import Lowering

Strides: TypeAlias = tuple[int | None, ...]
"""Of an array that is only read. None for one that is passed."""


def lower_call(outer: Lowering, op: Op, operands: Sequence[Array]) -> Sequence[Array]:
    function: Function = op.attrs["function"]
    body, updated = function.body, updated_in_place(function)
    given, lent, layouts = list[Value](), list[int](), list[Strides]()
    places: dict[int, Stored] = {}

    def lend(result: int, place: Stored) -> None:
        places[result] = place
        lent.append(len(given))
        given.append(place.buffer)

    for k, (param, x) in enumerate(zip(body.params, operands, strict=True)):
        if is_small(param.shape):
            given += x.parts(param.shape)
        elif k in updated:
            place = outer.owned(op, x)
            others = (y for j, y in enumerate(operands) if j != k)
            is_read = place and any(place.identity in y.reads for y in others)
            lend(updated[k], place if place and place.fills_buffer and not is_read else x.copy())
        else:
            stored = x if isinstance(x, Stored) else x.copy()
            layouts.append(tuple(by if isinstance(by, int) else None for by in stored.strides))
            varying = (by for by in stored.strides if isinstance(by, Value))
            given += stored.buffer, ops.as_value(stored.offset), *varying
    for k, result in enumerate(body.results):
        if not is_small(result.shape) and k not in places:
            lend(k, Stored.allocate(*outer.type(op.results[k])))
    key = lower_call, loops.level(), outer.vector_bytes, tuple(layouts)
    lowered = function.derive(key, lambda: _lowered(outer, function, layouts))
    parts = iter(memory.invoke(lowered, given, lent=tuple(lent)))
    return [places.get(k) or Scalars.from_parts(x.type, parts) for k, x in enumerate(body.results)]


def _lowered(outer: Lowering, function: Function, layouts: Sequence[Strides]) -> Function:
    body, updated, strides = function.body, updated_in_place(function), iter(layouts)
    with ir.Builder().active() as builder:
        inner = type(outer)(body, vector_bytes=outer.vector_bytes)
        root, places = builder.root, dict[int, Stored]()

        def buffer(like: Value) -> Value:
            return root.add_param(memory.buffer_type(part_dtype(like.dtype)))

        def borrow(result: int) -> Stored:
            dtype, shape = inner.type(body.results[result])
            own = memory.within(buffer(body.results[result]), 0)
            places[result] = Stored(dtype, shape, own, dims.row_major_strides(shape), whole=True)
            return places[result]

        for k, param in enumerate(body.params):
            if is_small(param.shape):
                inner.arrays[param] = inner.settle(param, inner.scalar_parameters(param))
            elif k in updated:
                inner.arrays[param] = borrow(updated[k])
            else:
                data, offset = buffer(param), root.add_param(Type(INDEX))
                steps = (root.add_param(Type(INDEX)) if by is None else by for by in next(strides))
                inner.arrays[param] = Stored(*inner.type(param), data, tuple(steps), offset)
        for k, result in enumerate(body.results):
            if not is_small(result.shape) and k not in places:
                borrow(k)
        arrays = inner.region(body)
        for k, result in enumerate(body.results):
            root.results += [] if k in places else arrays[k].parts(result.shape)
        write_all([(place, arrays[k]) for k, place in places.items()])
    return remove_dead_code(Function(function.name, root))
