"""How each primitive without regions becomes code for its elements."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from loopwise import ir, ops
from loopwise.ir import FLOAT, Message, Op, Private, Rules, Shape, Value
from loopwise.ops import Window, derivatives, gangs, memory, routines, unbounded
from loopwise.ops.parts import by_parts, part_dtype
from loopwise.transforms.lower import (
    arrays,
    calls,
    division,
    growing,
    large,
    loops,
    sending,
    shifts,
    tiles,
)
from loopwise.transforms.lower.arrays import Array, Lazy, Scalars, Stored, element_of
from loopwise.transforms.lower.loops import fold, for_all, for_each
from loopwise.transforms.lower.routines import lower_routine
from loopwise.transforms.sizes import is_small

if TYPE_CHECKING:
    from loopwise.transforms.lower.program import Lowering

Rule: TypeAlias = "Callable[[Lowering, Op, Sequence[Any]], Sequence[Array] | None]"
RULES = Rules[Rule]("lowering", excludes=(memory.Lowered, Private, derivatives.Redirection))
rule = RULES.of
rule(ops.apply)(calls.lower_call)
rule(unbounded.empty)(lambda lowering, op, x: [growing.Growing.empty(op.attrs["dtype"])])
rule(unbounded.extent)(lambda lowering, op, x: [Scalars.of(ops.as_value(x[0].extent))])
rule(unbounded.read)(growing.read)
rule(unbounded.write)(growing.write)
rule(unbounded.sum_)(growing.add)
rule(routines.run_routine)(lambda lowering, op, x: lower_routine(op, x))
rule(ops.notify)(lambda lowering, op, x: memory.send(*sending.packed(op.attrs["message"], x)))
rule(ops.persist)(lambda lowering, op, x: ops.persist())
rule(derivatives.stop_gradient)(lambda lowering, op, x: x)
rule(derivatives.pop)(lambda lowering, op, x: [x[0].pop(lowering.type(op.results[0]).shape)])


@rule(ops.undefined)
def _undefined(lowering: Lowering, op: Op, operands: Sequence[Array]) -> Sequence[Array]:
    type = lowering.type(op.results[0])
    if unbounded.is_unbounded(type):
        return [growing.Growing.empty(type.dtype)]
    return [arrays.Undefined(*type)]


@rule(ops.Elementwise)
def _elementwise(lowering: Lowering, op: Op, operands: Sequence[Array]) -> Sequence[Array]:
    def element(index: Shape) -> Value:
        elements = [element_of(operand, index) for operand in operands]
        if op.primitive is ops.select:
            return arrays.choose(*elements)
        if op.primitive is ops.scale:
            return _scaled(ops.multiply(*elements), *elements)
        if op.primitive is ops.trace:
            return ops.trace.expand(*elements)
        if op.primitive in (ops.floor_divide, ops.remainder) and division.suits(*elements):
            return division.by_reciprocal(op.primitive, *elements)
        return ir.current().emit(op.primitive, elements, **op.attrs)[0]

    type = lowering.type(op.results[0])
    if op.primitive is not ops.scale:
        return [Lazy(*type, element, operands)]

    def product(index: Shape) -> Value:
        return ops.multiply(*(element_of(operand, index) for operand in operands))

    result = Scaled(*type, element, operands)
    result.plain = Lazy(*type, product, operands)
    return [result]


class Scaled(Lazy):
    plain: Lazy
    """The products, without the tests for zeros."""


def _scaled(product: Value, a: Value, b: Value, otherwise: Value | float = 0) -> Value:
    """`product`, unless one of its factors is zero."""
    nonzero = ops.bitwise_and(ops.invert(ops.equal(a, 0)), ops.invert(ops.equal(b, 0)))
    return ops.select(nonzero, product, otherwise)


@rule(ops.call)
def _call(lowering: Lowering, op: Op, operands: Sequence[Array]) -> Sequence[Array]:
    def elements(index: Shape) -> Sequence[Value]:
        return lowering.call(op, [element_of(operand, index) for operand in operands])

    if not op.results[0].shape:
        return [Scalars.of(element) for element in elements(())]
    return [
        Lazy(*lowering.type(result), functools.partial(lambda k, i: elements(i)[k], k), operands)
        for k, result in enumerate(op.results)
    ]


@rule(ops.ufunc_loop)
def _ufunc_loop(lowering: Lowering, op: Op, operands: Sequence[Array]) -> Sequence[Array]:
    parts = [operand.at(()) for operand in operands]
    return [*map(Scalars.of, ir.current().emit(op.primitive, parts, **op.attrs))]


@rule(ops.iota)
def _iota(lowering: Lowering, op: Op, operands: Sequence[Array]) -> Sequence[Array]:
    dtype, shape = lowering.type(op.results[0])
    return [Lazy(dtype, shape, lambda index: ops.as_value(index[0]), costly=False)]


@rule(ops.sift)
def _sift(lowering: Lowering, op: Op, operands: Sequence[Array]) -> Sequence[Array]:
    result = Stored.allocate(*lowering.type(op.results[0]))

    def sift_row(row: Shape) -> None:
        def step(k: Shape, count: Sequence[Value]) -> Sequence[Value]:
            result.put((*row, count[0]), ops.as_value(k[0]))
            return [ops.add(count[0], ops.cast(operands[0].at(row + k), ir.INDEX))]

        fold(result.shape[-1:], [ops.as_value(0)], step)

    for_each(result.shape[:-1], sift_row)
    return [result]


def _window(base: Array, parts: Sequence[Array]) -> Window:
    return Window.parse(len(base.shape), [ops.as_dim(part.at(())) for part in parts])


def _for_random_access(x: Array) -> Array:
    """`x` in a form whose elements are cheap to read often, in any order."""
    return x.copy() if x.costly else x


@rule(ops.view)
def _view(lowering: Lowering, op: Op, operands: Sequence[Array]) -> Sequence[Array]:
    x, window = operands[0], _window(operands[0], operands[1:])
    axes = zip(window.shape, window.steps, strict=True)
    if isinstance(x, Scalars) and x.shape and not is_small(window.shape):
        x = x.copy()
    elif any(size != 1 and all(by == 0 for by in step) for size, step in axes):  # It broadcasts.
        x = _for_random_access(x)
    return [x.view(window)]


@rule(ops.update)
def _update(lowering: Lowering, op: Op, operands: Sequence[Array]) -> Sequence[Array]:
    window = _window(operands[0], operands[2:])
    if shifts.suits(op, operands[0]):
        return [shifts.added(operands[0], window, operands[1])]
    x, (values,) = lowering.overwritable(op, operands[0], operands[1:2], window.shape)

    def write(index: Shape) -> None:
        place, element = window.locate(index), element_of(values, index)
        x.put(place, by_parts(ops.add, x.at(place), element) if op.attrs["add"] else element)

    distinct = not op.attrs["add"] or window.is_injective()
    (for_all if distinct and isinstance(x, Stored) else for_each)(window.shape, write)
    return [x]


@rule(ops.reshape)
def _reshape(lowering: Lowering, op: Op, operands: Sequence[Array]) -> Sequence[Array]:
    x, shape = operands[0], lowering.type(op.results[0]).shape
    if is_small(shape) and ir.static_size(shape) == ir.static_size(x.shape):
        return [Scalars(x.dtype, shape, x.scalars().elements)]
    if isinstance(x, Stored) and x.is_dense():
        return [x.reshaped(shape)]
    window = Window.with_unit_axes(x.shape, shape)
    return [x.view(window) if window else x.copy().reshaped(shape)]


def _pointed_at(indices: Sequence[Array], index: Shape) -> Shape:
    """The element of an indexed array that element `index` of the selection comes from."""
    rank = max(len(array.shape) for array in indices)
    leading = (ops.as_dim(element_of(array, index[:rank])) for array in indices)
    return (*leading, *index[rank:])


@rule(ops.gather)
def _gather(lowering: Lowering, op: Op, operands: Sequence[Array]) -> Sequence[Array]:
    x, indices = _for_random_access(operands[0]), operands[1:]
    dtype, shape = lowering.type(op.results[0])
    sources = (x, *indices)
    return [Lazy(dtype, shape, lambda i: x.at(_pointed_at(indices, i)), sources, in_step=False)]


@rule(ops.scatter)
def _scatter(lowering: Lowering, op: Op, operands: Sequence[Array]) -> Sequence[Array]:
    selection = max((array.shape for array in operands[2:]), key=len)
    written = selection + operands[0].shape[len(operands) - 2 :]
    x, (values, *indices) = lowering.overwritable(op, operands[0], operands[1:], written)
    combine = op.attrs["combine"]

    def write(index: Shape) -> None:
        place, element = _pointed_at(indices, index), element_of(values, index)
        x.put(place, by_parts(combine, x.at(place), element) if combine else element)

    if loops.in_lanes() or isinstance(x, Scalars):
        for_each(written, write)
    elif op.attrs["distinct"]:
        for_all(written, write)
    else:
        for_each(selection, lambda i: for_all(written[len(i) :], lambda rest: write(i + rest)))
    return [x]


@rule(ops.reduce)
def _reduce(lowering: Lowering, op: Op, operands: Sequence[Array]) -> Sequence[Array]:
    (x, initial), combine = operands, op.attrs["combine"]
    dtype, shape = lowering.type(op.results[0])
    folded = x.shape[len(shape) :]
    # A long running sum in float32 would be far less accurate than NumPy's pairwise one.
    widen = combine is ops.add and dtype == np.float32 and not is_small(folded)
    wide = FLOAT if widen else dtype

    def total(terms: Array, index: Shape) -> Value:
        start = ops.cast(initial.at(()), wide)
        if shape:
            found = large.fold_all(combine, start, folded, lambda k: terms.at(index + k))
        else:
            found = large.reduced(terms, start, combine)
        return ops.cast(found, dtype)

    def element(index: Shape) -> Value:
        if combine is not ops.add or is_small(folded) or not isinstance(x, Scaled):
            return total(x, index)
        quick = total(x.plain, index)  # It is NaN if any zero had to hide something.
        return ops.branch(ops.equal(quick, quick), lambda: [quick], lambda: [total(x, index)])[0]

    return [Lazy(dtype, shape, element, [x], in_step=False, inner=folded)]


@rule(ops.matmul)
def _matmul(lowering: Lowering, op: Op, operands: Sequence[Array]) -> Sequence[Array]:
    a, b = map(_for_random_access, operands)
    dtype, shape = lowering.type(op.results[0])
    inner = a.shape[-1] if isinstance(a.shape[-1], int) else b.shape[-2]

    def element(index: Shape) -> Value:
        *batch, row, column = index

        def step(k: Shape, total: Sequence[Value]) -> Sequence[Value]:
            x, y = a.at((*batch, row, *k)), b.at((*batch, *k, column))
            if dtype.kind == "f":
                more = ops.fma(x, y, total[0])
                return [_scaled(more, x, y, total[0]) if op.attrs["scaled"] else more]
            return [ops.add(total[0], ops.multiply(x, y))]

        return fold((inner,), [arrays.zero(dtype)], step, **loops.reorderable(ops.add))[0]

    by_loops = Lazy(dtype, shape, element, [a, b], in_step=False, inner=(inner,))
    if shape == (1, 1) and loops.is_shared((inner,)) and not op.attrs["scaled"]:
        terms = Lazy(dtype, (inner,), lambda k: ops.multiply(a.at((0, *k)), b.at((*k, 0))), [a, b])
        return [Scalars(dtype, shape, [large.reduced(terms, arrays.zero(dtype), ops.add)])]
    if not large.needs_kernel(dtype, shape[-2], inner, shape[-1]):
        return [by_loops]
    if tiles.suits(dtype, inner, shape[-1]):
        result = tiles.product(a, b, shape, inner, lowering.vector_bytes)
    else:
        result = large.product(a, b, shape, inner)
    if op.attrs["scaled"]:
        large.redo_nans(result, by_loops)
    return [result]


@rule(derivatives.tape)
def _tape(lowering: Lowering, op: Op, operands: Sequence[Array]) -> Sequence[Array]:
    (dtype, shape), has_blocks = op.results[0].type, op.results[0] in lowering.lifetimes.block_tapes
    return [arrays.Tape(dtype, shape, derivatives.tape(part_dtype(dtype)), has_blocks)]


@rule(derivatives.push)
def _push(lowering: Lowering, op: Op, operands: Sequence[Any]) -> None:
    """A part of a buffer is then read from the tape, so that the buffer can be overwritten."""
    (stack, array), value = operands, op.operands[1]
    block = stack.push(array)
    is_part = isinstance(array, Stored) and not array.whole
    if block and is_part and value.region and op in value.region.ops:
        lowering.arrays[value] = block


@rule(derivatives.upper_bound)
def _upper_bound(lowering: Lowering, op: Op, operands: Sequence[Array]) -> Sequence[Array]:
    return [Scalars.of(ops.as_value(derivatives.upper_bound(ops.as_dim(operands[0].at(())))))]


@rule(gangs.observe)
def _observe(lowering: Lowering, op: Op, operands: Sequence[Array]) -> None:
    gangs.observe(operands[0].at(()), **op.attrs)


@rule(derivatives.missing)
def _missing(lowering: Lowering, op: Op, operands: Sequence[Array]) -> Sequence[Array]:
    raise derivatives.missing.refusal(op, ir.current().location)


@rule(ops.check)
def _check(lowering: Lowering, op: Op, operands: Sequence[Array]) -> None:
    failed = ops.invert(operands[0].at(()))
    ops.when(failed, lambda: memory.fail(*sending.packed(op.attrs["message"], operands[1:])))


@rule(ops.foreign)
def _foreign(lowering: Lowering, op: Op, operands: Sequence[Array]) -> Sequence[Array]:
    message: Message = op.attrs["message"]
    types = [result.type for result in op.results]
    fill = functools.partial(_answer, message)
    return sending.filled(message.summary, fill, message.location, operands, types)


def _answer(message: Message, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
    """Python gets copies, since it may keep them after the buffers are gone."""
    results = message.deliver([x.copy() for x in inputs])
    for place, result in zip(outputs, results, strict=True):
        place[...] = result
