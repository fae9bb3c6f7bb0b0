"""The primitives that exist for differentiation: tapes, traces, and markers that redirect it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from loopwise import ir
from loopwise.errors import Location, UnsupportedError
from loopwise.ir import (
    INDEX,
    Bounds,
    Computed,
    Dim,
    DType,
    Effect,
    Function,
    Op,
    Primitive,
    Shape,
    Sweep,
    Type,
    Value,
)
from loopwise.ops.control import call
from loopwise.ops.elementwise import (
    Elementwise,
    add,
    bitwise_and,
    equal,
    invert,
    is_number,
    multiply,
    select,
    subtract,
)
from loopwise.ops.shapes import as_dim, as_value


class Bookkeeping(Primitive):
    """One that only derivatives use."""


class Tape(Bookkeeping):
    """An empty stack that grows as needed. Each example has its own.

    Lanes push and pop together, whenever any of them does. So the pops must mirror the pushes, gang
    by gang: under the same tests, and in loops that count down from an `upper_bound`.
    """

    def __call__(self, dtype: DType) -> Value:
        return ir.current().emit(self, [], dtype=dtype)[0]

    def infer(self, op: Op) -> Sequence[Type]:
        return [Type(op.attrs["dtype"], (ir.MAX_LENGTH,))]

    def effect(self, op: Op) -> Effect:
        return Effect.READS


class Push(Bookkeeping):
    def __call__(self, tape: Value, value: Value) -> None:
        ir.current().emit(self, [tape, value])

    def infer(self, op: Op) -> Sequence[Type]:
        self.require(op.operands[0].dtype == op.operands[1].dtype, "a value of the tape's dtype")
        return []

    def effect(self, op: Op) -> Effect:
        return Effect.WRITES


class Pop(Bookkeeping):
    def __call__(self, tape: Value, shape: Shape = ()) -> Value:
        return ir.current().emit(self, [tape, *map(as_value, shape)])[0]

    def infer(self, op: Op) -> Sequence[Type]:
        return [Type(op.operands[0].dtype, tuple(map(as_dim, op.operands[1:])))]

    def effect(self, op: Op) -> Effect:
        return Effect.WRITES


class UpperBound(Bookkeeping):
    """An integer no less than the operand. In lanes, their greatest, which is uniform.

    It is of the trips of a loop that is reversed, unless it is marked `of_room`.
    """

    def __call__(self, count: Dim, **marks: bool) -> Dim:
        return count if isinstance(count, int) else ir.current().emit(self, [count], (), **marks)[0]

    def infer(self, op: Op) -> Sequence[Type]:
        return [Type(INDEX)]

    def effect(self, op: Op) -> Effect:
        return Effect.READS

    def simplify(self, op: Op) -> Sequence[Value] | None:
        return None if op.operands[0].const is None else op.operands

    def bounds(self, op: Op) -> Bounds | None:
        return op.operands[0].bounds


class StopGradient(Computed):
    def __call__(self, x: Value) -> Value:
        return ir.current().emit(self, [x])[0]

    def infer(self, op: Op) -> Sequence[Type]:
        return [op.operands[0].type]

    def evaluate(self, op: Op, *operands: Any) -> Sequence[Any]:
        return operands

    def differentiable(self, op: Op) -> bool:
        return False


class Trace(Elementwise):
    """Where a flag holds, a tangent times a slope that is all but zero. Elsewhere zero.

    The product never underflows, so that it can still meet an infinite slope and give infinity.
    """

    @staticmethod
    def size(dtype: DType) -> float:
        return float(np.finfo(dtype).tiny ** (5 / 6))

    def expand(self, x: Value, flag: Value) -> Value:
        """The same, from other ops."""
        counts = bitwise_and(flag, invert(equal(x, 0)))
        return select(counts, add(multiply(x, 0), self.size(x.dtype)), 0)

    def gates(self, op: Op) -> list[Value]:
        """Single flags, each of which has to hold for any element's flag to."""
        both = op.operands[1].made_by(bitwise_and)
        return [x for x in both.operands if not x.shape] if both else []

    def data(self, op: Op) -> Sequence[Value]:
        return op.operands[:1]

    def linear_in(self, op: Op) -> Sequence[int]:
        return (0,)

    def transpose(self, op: Op, cotangent: Value, sweep: Sweep) -> None:
        sweep.add(op.operands[0], self(cotangent, sweep.primal(op.operands[1])))


class Redirection(Bookkeeping):
    """An op that concerns one `level` of differentiation, which removes it."""

    def __call__(self, operands: Sequence[Value], level: object) -> Sequence[Value]:
        return ir.current().emit(self, operands, level=level) if operands else []

    def effect(self, op: Op) -> Effect:
        return Effect.READS


class Detach(Redirection):
    """Gives its operands with no tangents, and then zeros that have their tangents."""

    def infer(self, op: Op) -> Sequence[Type]:
        return [operand.type for operand in op.operands] * 2


class Attach(Redirection):
    """Gives the first half of its operands, with the tangents of the second half."""

    def infer(self, op: Op) -> Sequence[Type]:
        return [operand.type for operand in op.operands[: len(op.operands) // 2]]


class Sample(Redirection):
    """Gives the tangent of its operand in one fixed direction, as an ordinary number."""

    def infer(self, op: Op) -> Sequence[Type]:
        return [op.operands[0].type]


class Missing(Bookkeeping):
    """A slope that does not exist. It is an error unless it turns out to be dead code."""

    def __call__(self, dtype: DType, what: str) -> Value:
        return ir.current().emit(self, [], dtype=dtype, what=what)[0]

    def infer(self, op: Op) -> Sequence[Type]:
        return [Type(op.attrs["dtype"])]

    def found_in(self, op: Op) -> Op | None:
        """`op` if it is one; or else one in the subroutine that it calls, at any depth."""
        if op.primitive is not call:
            return op if op.primitive is self else None
        function: Function = op.attrs["callee"].function
        inner = map(self.found_in, function.body.walk())
        return function.derive(self, lambda: next(filter(None, inner), None))

    def refusal(self, op: Op, location: Location | None) -> UnsupportedError:
        return UnsupportedError(
            f"{op.attrs['what']} has no derivative.",
            "Give it one with lw.custom_jvp, or hold it constant with lw.stop_gradient.",
            location,
        )


class Verdict(ir.Message):
    """The message of a check that only refuses a derivative. No later op relies on such a check.

    So where reverse mode runs code twice, it is made the second time, and the first run may die.
    """


def is_verdict(op: Op) -> bool:
    return isinstance(op.attrs.get("message"), Verdict)


tape = Tape("tape")
push = Push("push")
pop = Pop("pop")
upper_bound = UpperBound("upper_bound")
stop_gradient = StopGradient("stop_gradient")
detach = Detach("detach")
attach = Attach("attach")
sample = Sample("sample")
missing = Missing("missing")
trace = Trace(
    "trace",
    "f",
    lambda x, flag: np.where(flag & (x != 0), x * 0 + Trace.size(x.dtype), 0),
    identities=lambda x, flag: 0 if is_number(x, 0) or is_number(flag, False) else None,
    cost=4,
)


def with_slopes_of(x: Value, carrier: Value) -> Value:
    """The bits of `x`, with the derivatives of `carrier` wherever that is finite."""
    zero = subtract(stop_gradient(carrier), carrier)
    return select(equal(zero, 0), subtract(stop_gradient(x), zero), x)
