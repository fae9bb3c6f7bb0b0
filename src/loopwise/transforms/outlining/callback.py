"""The op that replaces an outlined `pfor`: Python reads arrays, and fills others, in place.

Unlike `foreign`, it takes arrays of run-time shape and copies none.
"""

import itertools
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from loopwise import ir, ops
from loopwise.ir import Effect, Message, Op, Private, Type, Value
from loopwise.ops import memory
from loopwise.transforms.lower import rules
from loopwise.transforms.lower.arrays import Array, Stored
from loopwise.transforms.lower.program import Lowering

Filler: TypeAlias = Callable[[Sequence[Any], Sequence[Any]], None]
"""From the inputs, it fills the outputs. Their memory is only lent, until it returns."""


class Callback(Private):
    """The operands are the inputs, and then an undefined array like each result."""

    def __call__(
        self, fill: Filler, inputs: Sequence[Value], outputs: Sequence[Type]
    ) -> Sequence[Value]:
        operands = [*inputs, *map(ops.undefined, outputs)]
        return ir.current().emit(self, operands, fill=fill, inputs=len(inputs))

    def infer(self, op: Op) -> Sequence[Type]:
        return [blank.type for blank in op.operands[op.attrs["inputs"] :]]

    def effect(self, op: Op) -> Effect:
        return Effect.ACTS

    def evaluate(self, op: Op, *operands: Any) -> Sequence[Any]:
        count = op.attrs["inputs"]
        outputs = [np.empty_like(blank) for blank in operands[count:]]
        op.attrs["fill"]([np.asarray(x) for x in operands[:count]], outputs)
        return outputs


callback = Callback("callback")


@rules.rule(callback)
def _lower(lowering: Lowering, op: Op, operands: Sequence[Array]) -> Sequence[Array]:
    fill, count = op.attrs["fill"], op.attrs["inputs"]
    inputs = [x if isinstance(x, Stored) else x.copy() for x in operands[:count]]
    outputs = [Stored.allocate(*lowering.type(result)) for result in op.results]
    layouts = [(x.dtype, len(x.shape)) for x in inputs + outputs]

    def lend(words: Iterator[int]) -> None:
        arrays = [_array_at(words, *layout) for layout in layouts]
        fill(arrays[:count], arrays[count:])

    def deliver(words: Sequence[Any]) -> None:
        try:
            lend(map(int, words))
        except BaseException as error:
            traceback.clear_frames(error.__traceback__)  # A debugger would read freed memory.
            raise

    places = ((x.buffer, x.offset, *x.shape, *x.strides) for x in inputs + outputs)
    words = [ops.as_value(part) for place in places for part in place]
    memory.send(Message("callback", deliver, op.location), words)
    return outputs


def _array_at(words: Iterator[int], dtype: ir.DType, rank: int) -> Any:
    address = next(words) + next(words) * dtype.itemsize
    shape = tuple(itertools.islice(words, rank))
    strides = tuple(step * dtype.itemsize for step in itertools.islice(words, rank))
    return rules.array_at(address, Type(dtype, shape), strides)
