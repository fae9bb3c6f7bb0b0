"""Laying the arrays that the examples of a `pfor` make end to end, when their sizes differ.

A first run has found the sizes. The examples then run again in classes, each for sizes up to twice
those of the last, and are stacked at that width. So padding at most doubles the work, a gang's
examples are about equally long, and no transform or back end has anything new to know.
"""

import functools
from collections.abc import Callable, Sequence

from loopwise import ir, ops
from loopwise.ir import Type, Value
from loopwise.ops import Window, dims
from loopwise.transforms.repeating import Again

NARROWEST = 8
"""The width of the first class."""


def concatenated(
    again: Again,
    arrays: Sequence[Value],
    offsets: Sequence[Value],
    sizes: Sequence[Value],
    blank: Callable[[Type], Value],
) -> Sequence[Value]:
    """For each of the `arrays` of a body, the elements from all examples.

    Each has `offsets` at which to put them, and `sizes` that are zero for an example to skip.
    `blank` gives what is in the places that no example fills.
    """
    largest = functools.reduce(ops.maximum, sizes)
    most = ops.reduce(largest, ops.as_value(0), ops.maximum, 1)

    def one_class(low: Value, *flats: Value) -> Sequence[Value]:
        width = ops.minimum(ops.maximum(ops.multiply(low, 2), NARROWEST), most)
        width.known_bounds = 0, ir.MAX_LENGTH
        fits = ops.bitwise_and(ops.less(low, largest), ops.less_equal(largest, width))
        members = ops.true_positions(fits)

        def example(k: Value) -> Sequence[Value]:
            index = ops.row(members, k)
            index.known_bounds = again.body.params[0].known_bounds
            return [_padded(x, width) for x in again.run(index, arrays)]

        stacks = ops.stack(members.shape[0], example)

        def place(k: Value, flats: list[Value]) -> Sequence[Value]:
            index, placed = ops.row(members, k), []
            for flat, stack, starts, counts in zip(flats, stacks, offsets, sizes, strict=True):
                size = dims.maximum(ops.row(counts, index), 0)
                row = ops.view(stack, Window((k, 0), (size,), ((0, 1),)))
                placed.append(
                    ops.update(flat, Window.block((ops.row(starts, index),), (size,)), row)
                )
            return placed

        return width, *ops.counted_loop(members.shape[0], flats, place)

    totals = (dims.maximum(ops.row(x, dims.subtract(x.shape[0], 1)), 0) for x in offsets)
    flats = [blank(Type(x.dtype, (total,))) for x, total in zip(arrays, totals, strict=True)]
    start = [ops.as_value(0), *flats]
    return ops.loop(start, lambda low, *rest: (ops.less(low, most), low, *rest), one_class)[1:]


def _padded(x: Value, width: Value) -> Value:
    flat = ops.reshape(x, (dims.product(x.shape),))
    return ops.update(ops.undefined(Type(x.dtype, (width,))), Window.whole(flat.shape), flat)
