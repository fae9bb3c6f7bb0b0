"""The functions that the runtime runs: one for each `launch`, and one for the rest.

Each is `i1 kernel(worker, context, tile)`, and gives whether it was cut short. It runs the tile's
examples a gang at a time; for an empty tile, it finishes those that wait in its queues. `context`
holds, a word each, the values that it uses from outside. The word before its code is the number of
heap slots that it needs.

Examples are pure until they store their results, so a failed check needs no mask of its own: the
gang stops, the runtime notes the failure, and the gang starts again without the failed lanes.

    choose ──▶ fresh ──▶ gang ──▶ choose            These blocks are known by name. The kernel
      │  └─▶ a queue ─┐   ▲ └───▶ failed ─┐         returns at `done`, or at `exit` if memory ran
      ▼               ▼   │               ▼         out or Python raised. A poll that abandons the
     done             admit ◀──────── restart       active lanes goes to `restart`.
"""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

from loopwise import ops
from loopwise.backends.llvm.emitter import Emitter, Unit
from loopwise.backends.llvm.sites import Site, Sites
from loopwise.backends.llvm.target import Target
from loopwise.backends.llvm.text import I1, I64, PTR, VOID, Kind, Operand, Writer
from loopwise.backends.native import blas, statistics
from loopwise.backends.native.heap import Heap
from loopwise.backends.native.queues import Queues
from loopwise.backends.native.runtime.layout import Tile, Worker
from loopwise.backends.native.width import gang_width
from loopwise.backends.native.worker import WORKER, field
from loopwise.errors import Location
from loopwise.ir import Function, Op, Region, Value
from loopwise.ops import derivatives, gangs, memory
from loopwise.transforms import work
from loopwise.transforms.compact import compact, order_by_trips
from loopwise.transforms.variance import Variance

ENTRY = "loopwise_main"

CONTEXT, TILE = Operand(PTR, "%context"), Operand(PTR, "%tile")


class Program:
    """The LLVM IR of a lowered function, and what its sites mean."""

    def __init__(self, function: Function, target: Target) -> None:
        self.target = target
        self.unit = Unit(target.attributes)
        self.sites = Sites()
        self.blas: set[str] = set()
        self.compacted: set[Location | None] = set()
        """The loops that have a stop."""
        body = order_by_trips(function).body
        Kernel(self, body, body.params, lanes=1).define(f"@{ENTRY}")
        self.text = str(self.unit.module)


class Kernel(Emitter):
    def __init__(
        self,
        program: Program,
        body: Region,
        captured: Sequence[Value],
        lanes: int,
        host: Kernel | None = None,
        *,
        of_examples: bool = False,
    ) -> None:
        """A kernel with a `host` is called by that one directly, as part of one of its examples."""
        self.index = body.params[0] if body.parent else None
        seeds = {self.index: 1} if self.index and lanes > 1 else {}
        super().__init__(program.unit, lanes if lanes > 1 else 0, Variance(body, seeds))
        self.buffers.masks_are_free = program.target.lanes == 8
        self.program = program
        self.body = body
        self.captured = captured
        self.host = host
        self.width = lanes
        self.of_examples = of_examples
        sends = (op for op in body.walk() if isinstance(op.primitive, memory.Send))
        outputs = (op for op in body.ops if "output" in op.attrs)
        words = max((len(op.operands) for op in (*sends, *outputs)), default=0)
        self.words = self.w.stack(f"[{max(words, 1) * lanes} x i64]", 64)
        self.fuel, self.first, self.present = (self.w.stack("i64") for _ in range(3))
        self.lasting_fuel = field(self.w, WORKER, Worker.fuel)
        self.heap: Heap = Heap(self, host.heap if host else None)
        self.queues: Queues | None = None
        self.failures: dict[str, tuple[Operand, Operand, Operand]] = {}
        """For each block that fails: its site, its number of words, and its lanes."""
        self.examples = I64.constant(0)
        self.loop: Location | None = None
        """Of the innermost loop around the code being written, for Ctrl-C to name."""

    def tile(self, member: Any) -> Operand:
        return self.w.load(I64, field(self.w, TILE, member))

    def define(self, name: str) -> None:
        w = self.w
        for k, value in enumerate(self.captured):
            self.operands[value] = w.read_word(w.offset(CONTEXT, I64, k), self.kind(value))
        w.store(w.load(I64, self.lasting_fuel), self.fuel)
        if gangs.stops(self.body):
            is_empty = w.binary("icmp sge", self.tile(Tile.next), self.tile(Tile.end))
            self.queues = Queues(self, is_empty)
        w.jump("choose")
        self.choose_gang()
        self.run_gang()
        self.restart_gang()
        for label, cut_short in (("done", False), ("exit", True)):
            w.begin(label)
            w.store(w.load(I64, self.fuel), self.lasting_fuel)
            w.do(f"ret {I1.constant(cut_short)}")
        linkage = "internal " if self.index else ""
        prefix = f"prefix i64 {0 if self.host else next(self.heap.numbers)}"
        params = f"{WORKER}, {CONTEXT}, {TILE}"
        w.finish(f"define {linkage}i1 {name}({params}) {self.unit.attributes} {prefix}")

    # Gangs

    def choose_gang(self) -> None:
        """Lanes that wait if they fill a gang, or else the tile's next examples."""
        w = self.w
        w.begin("choose")
        if self.queues:
            least = w.select(self.queues.draining, I64.constant(1), I64.constant(self.width))
            self.queues.resume(least)
        first, end = self.tile(Tile.next), self.tile(Tile.end)
        w.branch(w.binary("icmp slt", first, end), "fresh", "done")
        w.begin("fresh")
        w.store(w.binary("add", first, self.width), field(w, TILE, Tile.next))
        w.store(first, self.first)
        if not self.host:
            w.store(I64.constant(0), field(w, WORKER, Worker.age))
        if self.queues:
            self.queues.begin(self.counting_from(first), consecutive=True)
        if self.has_rows:
            end = self.operand(self.captured[-1])
            first = w.binary("urem", first, self.padded(end, w))
        left = w.intrinsic("umin", w.binary("sub", end, first), I64.constant(self.width))
        w.store(w.lowest_bits(left), self.present)
        w.jump("gang")

    @property
    def has_rows(self) -> bool:
        return bool(self.index) and len(self.body.params) == 2

    def padded(self, length: Operand, w: Writer) -> Operand:
        """A row's length, in whole gangs."""
        return w.binary("and", w.binary("add", length, self.width - 1), -self.width)

    def counting_from(self, first: Operand) -> Operand:
        w = self.w
        if not self.lanes:
            return first
        return w.binary("add", w.splat(first, self.lanes), w.lane_numbers(self.lanes))

    def gang_examples(self) -> Operand:
        if self.queues:
            return self.w.load(Kind("i64", self.lanes), self.queues.examples, 64)
        return self.counting_from(self.w.load(I64, self.first))

    def present_lanes(self) -> Operand:
        return self.w.mask(self.w.load(I64, self.present), self.lanes)

    def run_gang(self) -> None:
        w = self.w
        w.begin("gang")
        self.examples, first = self.gang_examples(), w.load(I64, self.first)
        if self.lanes:
            self.mask = self.present_lanes()
        if self.queues:
            self.buffers.consecutive = w.load(I1, self.queues.consecutive, 1)
        if self.has_rows:
            length = self.padded(self.operand(self.captured[-1]), w)
            self.operands[self.body.params[1]] = w.binary("udiv", first, length)
            first = w.binary("urem", first, length)
        if self.index:
            self.operands[self.index] = (
                self.counting_from(first) if self.has_rows else self.examples
            )
            self.buffers.firsts[self.index] = first
        self.spend(work.fuel(self.body))
        with self.diverged(self.mask, "choose"):
            self.region(self.body)
        w.jump("choose")

    def restart_gang(self) -> None:
        """From the top, without the lanes that failed and those above the ceiling."""
        w = self.w
        if self.failures:
            w.begin("failed")
            columns = zip(*self.failures.values(), strict=True)
            site, count, failed = (w.phi(*zip(x, self.failures, strict=True)) for x in columns)
            example = self.lowest(failed)
            same = w.binary("icmp eq", self.examples, w.splat(example, self.lanes))
            lane = w.intrinsic("cttz", w.bits(w.binary("and", failed, same)), I1.constant(False))
            words = w.offset(self.words, I64, lane)
            w.call(VOID, "loopwise_fail", WORKER, site, example, words, count)
            self.drop(failed)
            w.jump("restart")
        w.begin("restart")
        if self.queues:
            w.store(I64.constant(0), self.queues.sought)
        w.jump("admit")
        w.begin("admit")
        ceiling = w.splat(self.tile(Tile.ceiling), self.lanes)
        left = self.drop(w.binary("icmp sge", self.gang_examples(), ceiling))
        w.branch(w.binary("icmp ne", left, 0), "gang", "choose")

    def drop(self, lanes: Operand) -> Operand:
        """Take lanes out of the gang. Gives the bits of those that are left."""
        w = self.w
        left = w.binary("and", w.load(I64, self.present), w.binary("xor", w.bits(lanes), -1))
        w.store(left, self.present)
        return left

    def dismiss(self) -> None:
        """The active lanes leave the gang, and any others go on."""
        self.drop(self.mask)
        self.unwind()

    def lowest(self, mask: Operand) -> Operand:
        """The lowest example in these lanes."""
        if not self.lanes:
            return self.examples
        examples = self.w.select(mask, self.examples, self.examples.kind.constant(-1))
        return self.w.call(I64, f"llvm.vector.reduce.umin.{examples.kind.suffix}", examples)

    def after(self, op: Op, ended: Sequence[Value]) -> None:
        for buffer in ended:
            self.heap.release(buffer)
        if self.queues and any(map(gangs.stops, op.regions)):
            self.narrow(self.present_lanes())

    # Polling

    def while_(self, op: Op) -> Sequence[Operand]:
        outer, self.loop = self.loop, op.location
        results = super().while_(op)
        self.loop = outer
        return results

    def back_edge(self, op: Op) -> None:
        if work.is_long(op):
            self.spend(sum(map(work.fuel, op.regions)))

    def spend(self, fuel: int | Operand) -> None:
        """Count work, and let the runtime in each time that a measure of it is done."""
        w = self.w
        vectors = max(self.width // self.program.target.lanes, 1)
        cost = fuel if isinstance(fuel, Operand) else (fuel + 2) * vectors
        left = w.binary("sub", w.load(I64, self.fuel), cost)
        w.store(left, self.fuel)
        with w.rarely(w.binary("icmp slt", left, 0)):
            self.poll()

    def poll(self) -> None:
        w, site = self.w, self.program.sites.add(Site(self.loop, self.of_examples))
        running = I64.constant(0) if self.host else self.lowest(self.mask)
        waiting, count = self.queues.roll if self.queues else (self.words, self.width)
        w.store(self.examples, waiting)
        refill = w.call(I64, "loopwise_poll", WORKER, site, running, waiting, I64.constant(count))
        w.store(refill, self.fuel)
        w.leave_if(w.binary("icmp eq", refill, 0), "exit" if self.host else "restart")

    # Ops

    def runtime_op(self, op: Op, operands: Sequence[Operand]) -> Sequence[Operand]:
        w = self.w
        if op.primitive is memory.launch:
            self.launch(op, operands)
        elif op.primitive is memory.gemm:
            rows, inner, columns = operands[-3:]  # Paid beforehand, so that helpers start now.
            self.spend(w.binary("lshr", w.binary("mul", w.binary("mul", rows, inner), columns), 3))
            self.program.blas.add(blas.emit_gemm(w, op, operands))
        elif op.primitive is derivatives.push:
            self.heap.push(op.operands[0], *operands)
        elif op.primitive is derivatives.pop:
            return [self.heap.pop(op.operands[0], operands[0], self.kind(op.results[0]))]
        elif op.primitive is derivatives.tape:
            return [self.heap.tape(op.results[0])]
        elif op.primitive is memory.allocate and "output" not in op.attrs:
            return [self.heap.buffer(op, operands)]
        elif op.primitive is memory.allocate or isinstance(op.primitive, memory.Send):
            return self.to_python(op, operands)
        elif op.primitive is gangs.observe:
            statistics.emit_observation(self, op.attrs["series"], operands[0])
        else:
            assert self.queues
            return self.queues.op(op, operands)
        return []

    def to_python(self, op: Op, operands: Sequence[Operand]) -> Sequence[Operand]:
        """A failure, a message, or the request for an output."""
        w = self.w
        w.write_words(self.words, operands, self.lanes)
        site = self.program.sites.add(Site.of(op))
        if op.primitive is memory.fail:
            self.failures[w.block] = site, I64.constant(len(operands)), self.mask
            w.jump("failed")
            w.begin(w.label("unreached"))
            return []
        answer = w.call(PTR, "loopwise_send", WORKER, site, self.words)
        w.leave_if(w.let(I1, f"icmp eq {answer}, null"), "exit")
        return [answer] if op.results else []

    def launch(self, op: Op, counts: Sequence[Operand]) -> None:
        w, (body,), target = self.w, op.regions, self.program.target
        captured = [*body.free_values(), *op.operands[: len(counts) - 1]]
        in_order = any(inner.primitive is memory.send for inner in body.walk())
        lanes = gang_width(op, target) if op.attrs["lanes"] and not in_order else 1
        of_examples = op.attrs["lanes"] and len(counts) == 1
        host = self if self.index else None
        if of_examples and lanes > 1 and not host:
            body = compact(body, lanes, target.move_cost)
            loops = (x for x in body.walk() if x.primitive is ops.while_)
            self.program.compacted.update(x.location for x in loops if gangs.stops(x.regions[1]))
        name = f"@pfor{next(self.unit.module.symbols)}"
        kernel = Kernel(self.program, body, captured, lanes, host, of_examples=of_examples)
        kernel.loop = self.loop
        kernel.define(name)
        context = w.stack(f"[{max(len(captured), 1)} x i64]")
        w.write_words(context, [self.operand(value) for value in captured])
        count = counts[0]
        if kernel.has_rows:
            count = w.binary("mul", kernel.padded(count, w), counts[1])
        if host:  # The threads are in use, so this worker does it all.
            tile = w.stack(f"[{ctypes.sizeof(Tile)} x i8]")
            w.store(I64.constant(0), field(w, tile, Tile.next))
            w.store(count, field(w, tile, Tile.end))
            w.store(count, field(w, tile, Tile.ceiling))
            w.store(w.load(I64, self.fuel), self.lasting_fuel)
            cut = w.let(I1, f"call i1 {name}({WORKER}, {context}, {tile})")
            w.store(w.load(I64, self.lasting_fuel), self.fuel)
        else:
            options = I64.constant(lanes), *map(I1.constant, (not in_order, op.attrs["masked"]))
            cut = w.call(
                I1, "loopwise_launch", WORKER, Operand(PTR, name), context, count, *options
            )
        w.leave_if(cut, "exit")
