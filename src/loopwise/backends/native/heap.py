"""Memory from the heap: buffers that are large, of run-time size or growable, and tapes.

Each has a `Slot` of the worker's, which keeps its memory from gang to gang.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from loopwise.backends.llvm.emitter import Emitter
from loopwise.backends.llvm.text import I1, I64, PTR, Kind, Operand, memory_type
from loopwise.backends.native.runtime.layout import Slot, Worker
from loopwise.backends.native.worker import WORKER, field
from loopwise.ir import Op, Value
from loopwise.ops import memory


class _Growable(NamedTuple):
    slot: Operand
    start: Operand
    """Where the address of its elements is kept, which changes as it grows."""
    room: Operand
    """Where their number is kept."""


def _has_plain_uses(buffer: Value) -> bool:
    """Whether only loads and stores in the code that made it use it."""
    assert buffer.region
    return not any(
        buffer in (op.free_values() if op.primitive is memory.launch else op.operands)
        for op in buffer.region.walk()
        if op.primitive not in (memory.load, memory.store)
    )


class Heap:
    """When memory runs out, the code goes to the kernel's block `exit`."""

    def __init__(self, emitter: Emitter, shared_with: Heap | None) -> None:
        self.emitter = emitter
        self.w = emitter.w
        self.slots = field(self.w, WORKER, Worker.slots)
        self.numbers: Iterator[int] = shared_with.numbers if shared_with else itertools.count()
        self.taken: dict[Value, int] = {}
        self.free: list[int] = []
        self.heights: dict[Value, Operand] = {}
        """For each tape, where its height in bytes is kept."""
        self.growables: dict[Value, _Growable] = {}

    def _slot(self, number: int) -> Operand:
        return self.w.offset(self.slots, "i8", number * ctypes.sizeof(Slot))

    def release(self, buffer: Value) -> None:
        if buffer in self.taken:
            self.free.append(self.taken.pop(buffer))
        if mark := self.emitter.buffers.marks.pop(buffer, None):
            w, dirty = self.w, self.w.offset(self.emitter.operand(buffer), I64, -1)
            count, each = w.binary("add", w.load(I64, mark), 1), self.each(buffer)
            w.store(w.intrinsic("smin", w.binary("mul", count, each), w.load(I64, dirty)), dirty)

    def each(self, buffer: Value) -> Operand:
        return I64.constant(self.emitter.buffers.element_bytes(buffer))

    def count(self, shape: Sequence[Operand]) -> Operand:
        """The most elements that an active lane has."""
        lanes = max((size.kind.lanes for size in shape), default=0)
        sizes = [self.w.splat(size, lanes) for size in shape] or [I64.constant(1)]
        return self.emitter.greatest(functools.reduce(self._saturating_product, sizes))

    def buffer(self, op: Op, count: Operand) -> Operand:
        """Of zeros, only those that were written need clearing, if the stores can be followed."""
        (buffer,), is_zeros = op.results, "zeros" in op.attrs
        number = self.taken[buffer] = self.free.pop() if self.free else next(self.numbers)
        if is_zeros and _has_plain_uses(buffer):
            mark = self.emitter.buffers.marks[buffer] = self.w.stack("i64")
            self.w.store(I64.constant(-1), mark)
        return self._reserve(number, count, self.each(buffer), is_zeros)

    def _saturating_product(self, a: Operand, b: Operand) -> Operand:
        """A count that wrapped around would reserve too little, where this one fails."""
        return self.w.intrinsic("smul.fix.sat", a, b, Kind("i32").constant(0))

    def counter(self) -> Operand:
        """The address of a word that starts as zero, and keeps its value from tile to tile."""
        return field(self.w, self._slot(next(self.numbers)), Slot.length)

    def lasting(self, size: int) -> Operand:
        """That many bytes, which keep their contents from tile to tile."""
        return self._reserve(next(self.numbers), I64.constant(size), I64.constant(1))

    def _reserve(self, number: int, count: Operand, each: Operand, zeros: bool = False) -> Operand:
        w, slot = self.w, self._slot(number)
        with self.emitter.fuel_handed_over() if zeros else contextlib.nullcontext():
            buffer = w.call(PTR, "loopwise_reserve", WORKER, slot, count, each, I64.constant(zeros))
        w.leave_if(w.let(I1, f"icmp eq {buffer}, null"), "exit")
        return buffer

    # The lanes of a growable buffer are interleaved, so all have the room that any has asked for.

    def growable(self, buffer: Value) -> Operand:
        w, slot = self.w, self._slot(next(self.numbers))
        self.growables[buffer] = _Growable(slot, w.stack("ptr"), w.stack("i64"))
        self._measure(buffer)
        return slot

    def _measure(self, buffer: Value) -> None:
        w, (slot, start, room) = self.w, self.growables[buffer]
        capacity = w.load(I64, field(w, slot, Slot.capacity))
        w.store(w.load(PTR, field(w, slot, Slot.memory)), start)
        w.store(w.binary("udiv", capacity, self.emitter.buffers.element_bytes(buffer)), room)

    def start_of(self, buffer: Value) -> Operand:
        return self.w.load(PTR, self.growables[buffer].start)

    def room_of(self, buffer: Value) -> Operand:
        return self.w.load(I64, self.growables[buffer].room)

    def reserve(self, buffer: Value, count: Operand) -> None:
        w, slot, lanes = self.w, self.growables[buffer].slot, count.kind.lanes
        is_short = w.binary("icmp sgt", count, w.splat(self.room_of(buffer), lanes))
        with w.rarely(w.any(w.binary("and", is_short, self.emitter.mask)) if lanes else is_short):
            most, each = self.emitter.greatest(count), self.emitter.buffers.element_bytes(buffer)
            grown = w.call(I1, "loopwise_extend", WORKER, slot, most, I64.constant(each))
            w.leave_if(w.invert(grown), "exit")
            self._measure(buffer)

    # A tape holds whole vectors, pushed for active and inactive lanes alike.

    def tape(self, tape: Value) -> Operand:
        self.heights[tape] = self.w.stack("i64")
        self.w.store(I64.constant(0), self.heights[tape])
        return self._slot(next(self.numbers))

    def _entry(self, tape: Value) -> Kind:
        lanes = self.emitter.lanes if tape in self.emitter.variance else 0
        return Kind(memory_type(tape.dtype), lanes)

    def _address(self, slot: Operand, height: Operand) -> Operand:
        return self.w.offset(self.w.load(PTR, field(self.w, slot, Slot.memory)), "i8", height)

    def push_block(self, tape: Value, slot: Operand, count: Operand) -> Operand:
        w, height = self.w, self.w.load(I64, self.heights[tape])
        higher = w.binary("add", height, w.binary("mul", count, self.each(tape)))
        with w.rarely(w.binary("icmp ugt", higher, w.load(I64, field(w, slot, Slot.capacity)))):
            grown = w.call(I1, "loopwise_grow", WORKER, slot, higher)
            w.leave_if(w.invert(grown), "exit")
        w.store(higher, self.heights[tape])
        return self._address(slot, height)

    def pop_block(self, tape: Value, slot: Operand, count: Operand) -> Operand:
        w, size = self.w, self.w.binary("mul", count, self.each(tape))
        height = w.binary("sub", w.load(I64, self.heights[tape]), size)
        w.store(height, self.heights[tape])
        return self._address(slot, height)

    def push(self, tape: Value, slot: Operand, value: Operand) -> None:
        w, kind = self.w, self._entry(tape)
        value = w.convert("zext", w.splat(value, kind.lanes), kind)
        w.store(value, self.push_block(tape, slot, I64.constant(1)), 1)

    def pop(self, tape: Value, slot: Operand, result: Kind) -> Operand:
        address = self.pop_block(tape, slot, I64.constant(1))
        return self.w.convert("trunc", self.w.load(self._entry(tape), address, 1), result)
