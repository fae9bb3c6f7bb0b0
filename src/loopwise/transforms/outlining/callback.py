"""The op that replaces an outlined `pfor`: Python reads arrays, and fills others, in place.

Unlike `foreign`, it takes arrays of run-time shape and copies none.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from loopwise import ir, ops
from loopwise.ir import Effect, Op, Private, Type, Value
from loopwise.transforms.lower import rules
from loopwise.transforms.lower.arrays import Array
from loopwise.transforms.lower.program import Lowering
from loopwise.transforms.lower.sending import Filler, filled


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
    inputs, types = operands[: op.attrs["inputs"]], [*map(lowering.type, op.results)]
    return filled("callback", op.attrs["fill"], op.location, inputs, types)
