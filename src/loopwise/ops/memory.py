"""The primitives that replace arrays in a lowered function: flat buffers, loads and stores.

A buffer is a parameter or a constant, which are read-only, or the result of `allocate` or
`growable`. It lives until its region ends.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from loopwise import ir
from loopwise.ir import (
    INDEX,
    Dim,
    DType,
    Effect,
    Message,
    Op,
    Primitive,
    Region,
    Shape,
    Structured,
    Type,
    Value,
)
from loopwise.ops.control import Apply
from loopwise.ops.routines import Routine
from loopwise.ops.shapes import as_value


class Lowered(Primitive):
    """One that only a lowered function has."""


class Instruction(Lowered):
    """One with a fixed effect. The types of its results are fixed too, unless it infers them."""

    def __init__(self, name: str, effect: Effect, *results: Type) -> None:
        super().__init__(name)
        self._effect = effect
        self._results = results

    def infer(self, op: Op) -> Sequence[Type]:
        return self._results

    def effect(self, op: Op) -> Effect:
        return self._effect


def buffer_type(dtype: DType) -> Type:
    return Type(dtype, (ir.MAX_LENGTH,))


class Allocate(Lowered):
    """Room for an array of the given shape. It may be marked to start as `zeros`.

    With `output=k`, Python keeps it as result `k`.
    """

    def __call__(self, dtype: DType, shape: Shape, **marks: bool) -> Value:
        return ir.current().emit(self, [*map(as_value, shape)], (), dtype=dtype, **marks)[0]

    def infer(self, op: Op) -> Sequence[Type]:
        return [buffer_type(op.attrs["dtype"])]

    def effect(self, op: Op) -> Effect:
        return Effect.ACTS if "output" in op.attrs else Effect.READS


class Growable(Instruction):
    """A buffer with no room yet."""

    def __call__(self, dtype: DType) -> Value:
        return ir.current().emit(self, [], dtype=dtype)[0]

    def infer(self, op: Op) -> Sequence[Type]:
        return [buffer_type(op.attrs["dtype"])]


class Reserve(Instruction):
    """Give a `growable` buffer room for so many elements. It keeps those that it has."""

    def __call__(self, buffer: Value, count: Dim) -> None:
        ir.current().emit(self, [buffer, as_value(count)])

    def infer(self, op: Op) -> Sequence[Type]:
        self.require(op.operands[0].made_by(growable), "a growable buffer")
        return []


class Room(Instruction):
    """How many elements a `growable` buffer has room for. It is the same for a whole gang."""

    def __call__(self, buffer: Value) -> Value:
        return ir.current().emit(self, [buffer])[0]


class Within(Instruction):
    """The rest of a buffer from a position on, as a buffer that can be written."""

    def __call__(self, buffer: Value, position: Dim) -> Value:
        return ir.current().emit(self, [buffer, as_value(position)])[0]

    def infer(self, op: Op) -> Sequence[Type]:
        return [op.operands[0].type]


class TapeBlock(Instruction):
    """Adds so many elements to a tape, or takes them off, and gives them as a buffer.

    The count is the same in all lanes. The buffer lasts until the next block is added.
    """

    def __call__(self, tape: Value, count: Dim) -> Value:
        return ir.current().emit(self, [tape, as_value(count)])[0]

    def infer(self, op: Op) -> Sequence[Type]:
        return [buffer_type(op.operands[0].dtype)]


class Load(Lowered):
    def __call__(self, buffer: Value, position: Dim) -> Value:
        return ir.current().emit(self, [buffer, as_value(position)])[0]

    def infer(self, op: Op) -> Sequence[Type]:
        self.require(op.operands[1].type == Type(INDEX), "an int64 position")
        return [Type(op.operands[0].dtype)]

    def effect(self, op: Op) -> Effect:
        return Effect.READS if op.operands[0].op else Effect.GUARDED

    def simplify(self, op: Op) -> Sequence[Value] | None:
        table, position = (operand.const for operand in op.operands)
        if table is None or position is None or not 0 <= position < len(table):
            return None
        return [ir.constant(table[position])]


class Store(Instruction):
    def __call__(self, buffer: Value, position: Dim, value: Value) -> None:
        ir.current().emit(self, [buffer, as_value(position), value])

    def infer(self, op: Op) -> Sequence[Type]:
        buffer, _, value = op.operands
        self.require(buffer.op, "a writable buffer")
        self.require(value.type == Type(buffer.dtype), "a scalar of the buffer's dtype")
        return []


class LoadRun(Instruction):
    """Adjacent elements of a buffer that lanes share, as many as a power of two."""

    def __call__(self, buffer: Value, position: Dim, length: int) -> Sequence[Value]:
        return ir.current().emit(self, [buffer, as_value(position)], length=length)

    def infer(self, op: Op) -> Sequence[Type]:
        return [Type(op.operands[0].dtype)] * int(op.attrs["length"])


class StoreRun(Instruction):
    def __call__(self, buffer: Value, position: Dim, values: Sequence[Value]) -> None:
        ir.current().emit(self, [buffer, as_value(position), *values])


class Send(Instruction):
    """A lowered `notify`, `foreign` or failed `check`. It takes real scalars and buffers."""

    def __call__(self, message: Message, values: Sequence[Value]) -> None:
        ir.current().emit(self, values, message=message)


class Seldom(Instruction):
    """Does nothing, in a branch that few examples take."""

    def __call__(self) -> None:
        ir.current().emit(self, [])


class Launch(Lowered, Structured):
    """Runs a region, which stores its own results, for each index below a count, on all threads.

    The indices are `examples`, or else pieces of one op on a large array. With `lanes`, a thread
    runs a gang of them at once. Later passes set the gangs' `width`, and may add a second region
    that does the same for one example alone.
    """

    region_names = "each", "alone"
    stacks = True

    def __call__(
        self, count: Dim, body: Region, *, examples: bool, lanes: bool, masked: bool = False
    ) -> None:
        attrs = {"examples": examples, "lanes": lanes, "masked": masked}
        ir.current().emit(self, [as_value(count)], [body], **attrs)

    def infer(self, op: Op) -> Sequence[Type]:
        self.require(all(len(region.params) == 1 for region in op.regions), "one index")
        return []


class Invoke(Lowered, Apply):
    """A lowered `apply`. The function may write the buffers at the positions `lent`."""

    def effect(self, op: Op) -> Effect:
        return max(super().effect(op), Effect.READS)

    def can_evaluate(self, op: Op) -> bool:
        return False


class Matrix(NamedTuple):
    buffer: Value
    offset: Dim
    spacing: Dim
    """From one row to the next; or if `transposed`, from one column to the next."""
    transposed: bool


class Gemm(Instruction):
    """`c = a @ b` by BLAS, for the sizes (rows, inner, columns)."""

    def __call__(self, c: Matrix, a: Matrix, b: Matrix, sizes: Shape) -> None:
        parts = [as_value(part) for x in (c, a, b) for part in (x.buffer, x.offset, x.spacing)]
        ir.current().emit(
            self, [*parts, *map(as_value, sizes)], transposed=(a.transposed, b.transposed)
        )


class Span(NamedTuple):
    """Consecutive elements of a buffer, as values of the IR or as whatever stands for them."""

    buffer: Any
    offset: Any
    length: Any
    room: Any
    """A buffer where one lane's elements can lie apart from the others', if they have to."""


class CallRoutine(Instruction):
    """A lowered `routine`, on a span for each option and operand, and then any sizes that it takes.

    `codes` are the dtypes of the operands.
    """

    def __call__(self, routine: Routine, codes: str, spans: Sequence[Span], sizes: Shape) -> None:
        operands = [*(x for span in spans for x in span), *sizes]
        ir.current().emit(self, [*map(as_value, operands)], routine=routine, codes=codes)

    def parts(self, op: Op, operands: Sequence[Any]) -> tuple[list[Span], Sequence[Any]]:
        """The spans and the sizes."""
        routine, width = op.attrs["routine"], len(Span._fields)
        end = width * (len(routine.options) + len(routine.ranks))
        return [Span(*operands[k : k + width]) for k in range(0, end, width)], operands[end:]

    def written(self, op: Op) -> list[Value]:
        routine, (spans, _) = op.attrs["routine"], self.parts(op, op.operands)
        return [spans[len(routine.options) + k].buffer for k in routine.written]

    def cost(self, op: Op) -> float:
        return 2000


call_routine = CallRoutine("call_routine", Effect.WRITES)
launch = Launch("launch")
invoke = Invoke("invoke")
gemm = Gemm("gemm", Effect.WRITES)
allocate = Allocate("allocate")
growable = Growable("growable", Effect.READS)
room = Room("room", Effect.READS, Type(INDEX))
reserve = Reserve("reserve", Effect.WRITES)
within = Within("within", Effect.ACTS)
push_block = TapeBlock("push_block", Effect.WRITES)
pop_block = TapeBlock("pop_block", Effect.WRITES)
load = Load("load")
store = Store("store", Effect.WRITES)
load_run = LoadRun("load_run", Effect.READS)
store_run = StoreRun("store_run", Effect.WRITES)
seldom = Seldom("seldom", Effect.ACTS)
send = Send("send", Effect.ACTS)
fail = Send("fail", Effect.ACTS)


def sends(body: Region) -> bool:
    """Whether Python hears from it, so that its iterations have to run in order."""
    return any(op.primitive is send for op in body.reach())
