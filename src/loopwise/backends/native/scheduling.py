"""Which examples make up a kernel's next gang: consecutive ones, or those that wait at a stop.

Lanes wait in a worker's queues, from one gang and tile to the next. A queue is a table of words
with a column for each waiting lane. The shelves take its rows. Lanes are appended by compressing
them, and resumed from the end. The examples' indices are kept apart, on a *roll* that the runtime's
scouts read: the running gang's, and then a row for each queue.
"""

from collections.abc import Sequence

import numpy as np

from loopwise.backends.llvm.emitter import Unit
from loopwise.backends.llvm.target import Target
from loopwise.backends.llvm.text import I1, I64, PTR, Kind, Operand, Writer
from loopwise.backends.native.heap import Heap
from loopwise.ir import Op, Region, Value, constant
from loopwise.ops import gangs

_PACKINGS = constant(
    np.argsort(~np.arange(16)[:, None] >> np.arange(8) // 2 & 1, kind="stable"), np.dtype(np.int32)
)
"""For each mask of four words, the order of their halves that puts the chosen ones first."""


class Consecutive:
    """Each gang is the tile's next examples."""

    def __init__(self, w: Writer, lanes: int, scratch: Operand) -> None:
        """`scratch` has room for a word from each lane."""
        self.w = w
        self.lanes = lanes
        self.first, self.present = w.stack("i64"), w.stack("i64")
        self.roll = scratch, I64.constant(lanes or 1)

    def resume(self) -> None:
        """Go to `admit` with a gang that has waited, if there is one."""

    def start(self, first: Operand, count: Operand) -> None:
        self.w.store(first, self.first)
        self.w.store(self.w.lowest_bits(count), self.present)

    def restart(self) -> None:
        """The gang goes back to the top."""

    def counting_from(self, first: Operand) -> Operand:
        return self.w.plus_lane_numbers(first, self.lanes) if self.lanes else first

    def examples(self) -> Operand:
        return self.counting_from(self.w.load(I64, self.first))

    def is_consecutive(self) -> Operand:
        return I1.constant(True)

    def lanes_present(self) -> Operand:
        return self.w.mask(self.w.load(I64, self.present), self.lanes)


class Queued(Consecutive):
    """For a body that has stops."""

    def __init__(
        self, heap: Heap, unit: Unit, target: Target, body: Region, draining: Operand
    ) -> None:
        """`draining` is whether the worker has no more examples to start."""
        self.unit = unit
        self.target = target
        self.draining = draining
        self.stops = gangs.stops(body)
        self.lengths = {stop: heap.counter() for stop in self.stops}
        w, lanes = heap.w, heap.emitter.lanes
        self.rows: dict[Value, int] = {}
        self.height = 0
        for op in body.ops:
            if op.primitive is gangs.shelf:
                self.rows[op.results[0]] = self.height
                self.height += op.attrs["size"]
        self.row = f"[{3 * lanes} x i64]"
        """Two gangs may wait, and a vector store may reach past the last of them."""
        listed = lanes + len(self.stops) * 3 * lanes
        memory = heap.lasting(8 * (listed + len(self.stops) * self.height * 3 * lanes))
        super().__init__(w, lanes, memory)
        self.roll, self.tables = (memory, I64.constant(listed)), w.offset(memory, I64, listed)
        self.sought, self.resumed = w.stack("i64"), w.stack("ptr")
        self.members = w.stack(str(Kind("i64", self.lanes)), 64)
        self.consecutive = w.stack("i1")

    def _column(self, stop: int, column: Operand) -> Operand:
        table = self.w.offset(self.tables, self.row, (stop - 1) * self.height)
        return self.w.offset(table, I64, column)

    def _listing(self, stop: int, column: Operand) -> Operand:
        row = self.w.offset(self.roll[0], I64, self.lanes + (stop - 1) * 3 * self.lanes)
        return self.w.offset(row, I64, column)

    # Starting a gang

    def begin(self, examples: Operand, *, consecutive: bool, stop: int = 0) -> None:
        self.w.store(examples, self.members, 64)
        self.w.store(I1.constant(consecutive), self.consecutive, 1)
        self.w.store(I64.constant(stop), self.sought)

    def start(self, first: Operand, count: Operand) -> None:
        super().start(first, count)
        self.begin(self.counting_from(first), consecutive=True)

    def restart(self) -> None:
        self.w.store(I64.constant(0), self.sought)

    def examples(self) -> Operand:
        return self.w.load(Kind("i64", self.lanes), self.members, 64)

    def is_consecutive(self) -> Operand:
        return self.w.load(I1, self.consecutive, 1)

    def resume(self) -> None:
        """From the first queue that holds a whole gang, or when draining, any lanes at all."""
        w = self.w
        least = w.select(self.draining, I64.constant(1), I64.constant(self.lanes))
        for stop in self.stops:
            length, take, rest = w.load(I64, self.lengths[stop]), w.label("take"), w.label("rest")
            w.branch(w.binary("icmp uge", length, least), take, rest)
            w.begin(take)
            count = w.intrinsic("umin", length, I64.constant(self.lanes))
            left = w.binary("sub", length, count)
            w.store(left, self.lengths[stop])
            w.store(self._column(stop, left), self.resumed)
            examples = w.load(Kind("i64", self.lanes), self._listing(stop, left))
            self.begin(examples, consecutive=False, stop=stop)
            w.store(w.lowest_bits(count), self.present)
            w.jump("admit")
            w.begin(rest)

    # Ops

    def emit(
        self,
        op: Op,
        operands: Sequence[Operand],
        kinds: Sequence[Kind],
        mask: Operand,
        examples: Operand,
    ) -> Sequence[Operand]:
        """One of the ops of a stop, with results of `kinds`, for the lanes in `mask`."""
        w, primitive = self.w, op.primitive
        if primitive is gangs.shelf:
            return [I64.constant(self.rows[op.results[0]])]
        if primitive is gangs.sought:
            return [w.load(I64, self.sought)]
        if primitive is gangs.fetch:
            kind, row = kinds[0], w.binary("add", *operands)
            words = w.load(kind.of("i64"), w.offset(w.load(PTR, self.resumed), self.row, row))
            return [w.from_word(words, kind)]
        active = w.intrinsic("ctpop", w.bits(mask))
        if primitive is gangs.arrive:
            w.store(I64.constant(0), self.sought)
            return [w.binary("sub", I64.constant(self.lanes), active)]
        stop = op.attrs["stop"]
        length = w.load(I64, self.lengths[stop])
        if primitive is gangs.may_wait:
            company = w.binary("icmp uge", length, w.convert("zext", self.draining, I64))
            return [w.binary("and", company, w.binary("icmp ule", length, self.lanes))]
        if primitive is gangs.stow:
            row = w.binary("add", *operands[:2])
            self._append(w.offset(self._column(stop, length), self.row, row), operands[2], mask)
        else:
            assert primitive is gangs.wait
            self._append(self._listing(stop, length), examples, mask)
            w.store(w.binary("add", length, active), self.lengths[stop])
        return []

    def _append(self, address: Operand, value: Operand, mask: Operand) -> None:
        """Store the active lanes side by side, a hardware vector at a time."""
        w, width = self.w, min(self.target.lanes, self.lanes)
        words, bits = w.to_word(w.splat(value, self.lanes)), w.bits(mask)
        for first in range(0, self.lanes, width):
            chosen = w.binary("and", w.binary("lshr", bits, first), 2**width - 1)
            w.store(self._packed(w.shuffle(words, range(first, first + width)), chosen), address)
            address = w.offset(address, I64, w.intrinsic("ctpop", chosen))

    def _packed(self, words: Operand, chosen: Operand) -> Operand:
        """AVX2 has no instruction for this, and LLVM's substitute goes through memory."""
        w, lanes = self.w, words.kind.lanes
        if not lanes == self.target.lanes == 4:
            rest = words.kind.constant(0)
            return w.intrinsic("experimental.vector.compress", words, w.mask(chosen, lanes), rest)
        halves = Kind("i32", 8)
        order = w.load(halves, w.offset(self.unit.table(_PACKINGS), halves, chosen), 32)
        packed = w.call(halves, "llvm.x86.avx2.permd", w.convert("bitcast", words, halves), order)
        return w.convert("bitcast", packed, words.kind)
