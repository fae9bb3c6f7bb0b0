"""The array primitives that are not elementwise and not windows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from loopwise import ir
from loopwise.ir import INDEX, Bounds, Computed, Dim, DType, Effect, Op, Shape, Sweep, Type, Value
from loopwise.ir.core import integer_range
from loopwise.ops import dims
from loopwise.ops.control import counted_loop, index_bounds
from loopwise.ops.elementwise import (
    Elementwise,
    add,
    bitwise_and,
    divide,
    equal,
    invert,
    maximum,
    minimum,
    multiply,
    negative,
    scale,
    select,
    subtract,
)
from loopwise.ops.parts import by_parts, cast, total
from loopwise.ops.shapes import as_dim, as_value, common_shape, undefined
from loopwise.ops.windows import Window, fill, row, update, view, zeros


class _SizesAgree(Computed):
    """An op whose operands' sizes must agree. For run-time sizes, a check before it says so."""

    def effect(self, op: Op) -> Effect:
        values = op.operands
        static = all(ir.static_size(x.shape) is not None for x in values)
        known = all(x.const is not None for x in values[1:] if not x.shape)
        return Effect.PURE if static and known else Effect.GUARDED


class Iota(Computed):
    """`np.arange(length)`."""

    def __call__(self, length: Dim) -> Value:
        return ir.current().emit(self, [as_value(length)])[0]

    def infer(self, op: Op) -> Sequence[Type]:
        return [Type(INDEX, (as_dim(op.operands[0]),))]

    def evaluate(self, op: Op, *operands: Any) -> Sequence[Any]:
        return [np.arange(operands[0])]

    def bounds(self, op: Op) -> Bounds | None:
        return index_bounds(op.operands[0])


class Sift(Computed):
    """Along the last axis: the positions that are true, followed by anything."""

    def __call__(self, flags: Value) -> Value:
        return ir.current().emit(self, [flags])[0]

    def infer(self, op: Op) -> Sequence[Type]:
        return [Type(INDEX, op.operands[0].shape)]

    def cost(self, op: Op) -> float:
        return 4

    def evaluate(self, op: Op, *operands: Any) -> Sequence[Any]:
        return [np.argsort(~operands[0], kind="stable")]


class Reshape(_SizesAgree):
    """The same elements in row-major order, in another shape."""

    def __call__(self, x: Value, shape: Shape) -> Value:
        return ir.current().emit(self, [x, *map(as_value, shape)])[0]

    def infer(self, op: Op) -> Sequence[Type]:
        return [Type(op.operands[0].dtype, tuple(map(as_dim, op.operands[1:])))]

    def evaluate(self, op: Op, *operands: Any) -> Sequence[Any]:
        return [np.reshape(operands[0], operands[1:])]

    def simplify(self, op: Op) -> Sequence[Value] | None:
        x, shape = op.operands[0], self.infer(op)[0].shape
        if x.shape == shape:
            return [x]
        return [self(inner.operands[0], shape)] if (inner := x.made_by(self)) else None

    def linear_in(self, op: Op) -> Sequence[int]:
        return (0,)

    def transpose(self, op: Op, cotangent: Value, sweep: Sweep) -> None:
        sweep.add(op.operands[0], self(cotangent, sweep.shape(op.operands[0])))


class Gather(Computed):
    """`x[indices]`: int64 arrays of one shape, in bounds, index the leading axes."""

    def __call__(self, x: Value, indices: Sequence[Value]) -> Value:
        return ir.current().emit(self, [x, *indices])[0]

    def infer(self, op: Op) -> Sequence[Type]:
        x, *indices = op.operands
        self.require(all(index.dtype == INDEX for index in indices), "int64 indices")
        return [Type(x.dtype, common_shape(self, indices) + x.shape[len(indices) :])]

    def effect(self, op: Op) -> Effect:
        return Effect.GUARDED

    def evaluate(self, op: Op, *operands: Any) -> Sequence[Any]:
        return [operands[0][operands[1:]]]

    def linear_in(self, op: Op) -> Sequence[int]:
        return (0,)

    def transpose(self, op: Op, cotangent: Value, sweep: Sweep) -> None:
        x, *indices = op.operands
        sweep.add(x, scatter(sweep.take(x), [*map(sweep.primal, indices)], cotangent, add))


class Scatter(Computed):
    """An array after `x[indices] = values`, in order, or after `combine.at(x, indices, values)`."""

    def __call__(
        self,
        x: Value,
        indices: Sequence[Value],
        values: Value,
        combine: Elementwise | None = None,
        *,
        distinct: bool = False,
    ) -> Value:
        """`distinct` promises that no two indices are the same."""
        return ir.current().emit(self, [x, values, *indices], combine=combine, distinct=distinct)[0]

    def infer(self, op: Op) -> Sequence[Type]:
        x, values, *indices = op.operands
        self.require(x.dtype == values.dtype, "values of the array's dtype")
        self.require(all(index.dtype == INDEX for index in indices), "int64 indices")
        return [x.type]

    def effect(self, op: Op) -> Effect:
        return Effect.GUARDED

    def evaluate(self, op: Op, *operands: Any) -> Sequence[Any]:
        result = np.array(operands[0])
        if combine := op.attrs["combine"]:
            combine.function.at(result, operands[2:], operands[1])
        else:
            result[operands[2:]] = operands[1]
        return [result]

    def linear_in(self, op: Op) -> Sequence[int]:
        return (0, 1) if op.attrs["combine"] in (None, add, subtract) else ()

    def tangent(
        self, op: Op, operands: Sequence[Value], result: Value, tangents: Sequence[Value | None]
    ) -> Value:
        """Through the definition: one element after another."""
        x, values, *indices = operands
        combine, selection = op.attrs["combine"], gather(x, indices).shape
        grid = [fill_to(index, selection) for index in indices]
        whole_axes = range(len(selection) - len(x.shape) + len(indices), len(selection))
        grid += (fill_to(iota(selection[k]), selection, k) for k in whole_axes)
        size = dims.product(selection)
        given = [t or zeros(like.type) for t, like in zip(tangents[:2], operands, strict=False)]
        columns = [reshape(fill_to(y, selection), (size,)) for y in (values, given[1], *grid)]

        def step(k: Value, state: list[Value]) -> Sequence[Value]:
            value, change, *index = (row(y, k) for y in columns)
            place = Window(tuple(index), (), ())
            old, old_change = (view(y, place) for y in state)
            new = combine(old, value)
            slope = combine.tangent(op, [old, value], new, [old_change, change])
            return update(state[0], place, new), update(state[1], place, slope)

        return counted_loop(size, [x, given[0]], step)[1]

    def transpose(self, op: Op, cotangent: Value, sweep: Sweep) -> None:
        (x, values), indices = op.operands[:2], [*map(sweep.primal, op.operands[2:])]
        combine, received = op.attrs["combine"], gather(cotangent, indices)
        if combine is None:  # Of several writes to one place, only the last counts.
            shape = indices[0].shape
            order = reshape(iota(dims.product(shape)), shape)
            last = self(undefined(Type(INDEX, cotangent.shape[: len(indices)])), indices, order)
            received = select(
                fill_to(equal(gather(last, indices), order), received.shape), received, 0
            )
            cotangent = self(cotangent, indices, ir.constant(0, x.dtype))
        sweep.add(values, negative(received) if combine is subtract else received)
        sweep.add(x, cotangent)


class Reduce(Computed):
    """`combine` folded over the trailing `axes` axes, in any order, starting from `initial`."""

    def __call__(self, x: Value, initial: Value, combine: Elementwise, axes: int) -> Value:
        return ir.current().emit(self, [x, initial], combine=combine, axes=axes)[0]

    def identity(self, combine: Elementwise, dtype: DType) -> Value:
        if combine not in (minimum, maximum):
            return ir.constant(np.array(getattr(combine.function, "identity", 0)).astype(dtype))
        ends = (-np.inf, np.inf) if dtype.kind == "f" else integer_range(dtype)
        return ir.constant(ends[combine is minimum], dtype)

    def infer(self, op: Op) -> Sequence[Type]:
        x, initial = op.operands
        self.require(initial.type == Type(x.dtype), "a scalar of the array's dtype to start from")
        self.require(x.dtype.kind in op.attrs["combine"].kinds, "a dtype that it can combine")
        return [Type(x.dtype, x.shape[: len(x.shape) - op.attrs["axes"]])]

    def cost(self, op: Op) -> float:
        return ir.static_size(op.operands[0].shape) or ir.MAX_LENGTH

    def evaluate(self, op: Op, *operands: Any) -> Sequence[Any]:
        x, initial = operands
        axes = tuple(range(-op.attrs["axes"], 0))
        return [op.attrs["combine"].function.reduce(x, axes, x.dtype, initial=initial)]

    def linear_in(self, op: Op) -> Sequence[int]:
        return (0, 1) if op.attrs["combine"] is add else ()

    def tangent(
        self, op: Op, operands: Sequence[Value], result: Value, tangents: Sequence[Value | None]
    ) -> Value:
        (x, initial), axes = operands, op.attrs["axes"]
        change, first = (t or zeros(like.type) for t, like in zip(tangents, operands, strict=True))
        if op.attrs["combine"] is multiply:
            size = dims.product(x.shape[len(result.shape) :])
            rows = [reshape(y, (*result.shape, size)) for y in (x, change)]

            def step(k: Value, state: list[Value]) -> Sequence[Value]:
                product, moved = state
                factor, slope = (row(y, k, len(result.shape)) for y in rows)
                return multiply(product, factor), add(scale(moved, factor), scale(slope, product))

            return counted_loop(size, [fill(y, result.shape) for y in (initial, first)], step)[1]
        # The elements that tie for an extreme share its slope equally.
        ties, zero = cast(equal(x, fill_to(result, x.shape)), x.dtype), ir.constant(0, x.dtype)
        tied = cast(equal(initial, result), x.dtype)
        moved = add(self(scale(change, ties), zero, add, axes), scale(first, tied))
        return scale(moved, divide(1, add(self(ties, zero, add, axes), tied)))

    def transpose(self, op: Op, cotangent: Value, sweep: Sweep) -> None:
        sweep.add(op.operands[0], fill_to(cotangent, sweep.shape(op.operands[0])))
        sweep.add(op.operands[1], cotangent)


class Matmul(_SizesAgree):
    """The product of two stacks of real matrices with the same leading axes.

    With `scaled`, elements are multiplied as by `scale`.
    """

    def __call__(self, a: Value, b: Value, *, scaled: bool = False) -> Value:
        return ir.current().emit(self, [a, b], scaled=scaled)[0]

    def cost(self, op: Op) -> float:
        return 8 * as_value(op.operands[0].shape[-1]).bounds[1]

    def infer(self, op: Op) -> Sequence[Type]:
        a, b = op.operands
        self.require(a.dtype == b.dtype and a.dtype.kind in "iuf", "one real dtype")
        self.require(len(a.shape) == len(b.shape) >= 2, "stacks of matrices of one rank")
        return [Type(a.dtype, (*a.shape[:-1], b.shape[-1]))]

    def evaluate(self, op: Op, *operands: Any) -> Sequence[Any]:
        a, b = operands
        product = a @ b
        if op.attrs["scaled"] and np.isnan(product).any():
            return [scale.function(a[..., None], b[..., None, :, :]).sum(axis=-2)]
        return [product]

    def tangent(
        self, op: Op, operands: Sequence[Value], result: Value, tangents: Sequence[Value | None]
    ) -> Value:
        pairs = (tangents[0], operands[1]), (operands[0], tangents[1])
        return total([self(a, b, scaled=True) for a, b in pairs if a and b])

    def transpose(self, op: Op, cotangent: Value, sweep: Sweep) -> None:
        a, b = op.operands
        if not sweep.is_linear(a):
            sweep.add(b, self(swapped(sweep.primal(a)), cotangent, scaled=True))
        elif not sweep.is_linear(b):
            sweep.add(a, self(cotangent, swapped(sweep.primal(b)), scaled=True))
        else:
            super().transpose(op, cotangent, sweep)


def swapped(x: Value) -> Value:
    *batch, rows, columns = range(len(x.shape))
    return view(x, Window.transposed(x.shape, [*batch, columns, rows]))


def fill_to(x: Value, shape: Shape, first: int = 0) -> Value:
    """`x` repeated along new axes, so that its own are those of `shape` from `first` on."""
    steps = tuple(
        tuple(int(k == first + j) for j in range(len(x.shape))) for k in range(len(shape))
    )
    return view(x, Window((0,) * len(x.shape), shape, steps))


def true_positions(mask: Value) -> Value:
    """`np.flatnonzero(mask)`."""
    if mask.const is not None:
        return ir.constant(np.flatnonzero(mask.const))
    size = dims.product(mask.shape)
    flat = reshape(mask, (size,))
    count = reduce(cast(flat, INDEX), as_value(0), add, 1)
    return view(sift(flat), Window.whole((dims.minimum(dims.maximum(count, 0), size),)))


def all_true(flags: Value) -> Value:
    rank = len(flags.shape)
    return reduce(flags, ir.constant(True), bitwise_and, rank) if rank else flags


def any_true(flags: Value) -> Value:
    return invert(all_true(invert(flags)))


def sum_all(x: Value, axes: int | None = None) -> Value:
    """The sum over the last `axes` axes, or over all."""
    count = len(x.shape) if axes is None else axes
    if not count:
        return x
    return by_parts(lambda part: reduce(part, ir.constant(0, part.dtype), add, count), x)


def sum_rows(x: Value) -> Value:
    """Of partial sums. The mark keeps them from being summed in parts again."""

    def summed(part: Value) -> Value:
        operands = [part, ir.constant(0, part.dtype)]
        return ir.current().emit(reduce, operands, combine=add, axes=1, of_parts=True)[0]

    return by_parts(summed, view(x, Window.transposed(x.shape, [*range(1, len(x.shape)), 0])))


iota = Iota("iota")
sift = Sift("sift")
reshape = Reshape("reshape")
gather = Gather("gather")
scatter = Scatter("scatter")
reduce = Reduce("reduce")
matmul = Matmul("matmul")
