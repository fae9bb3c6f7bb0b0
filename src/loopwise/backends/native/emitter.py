"""Native code that may poll, fail, allocate and launch: a kernel, or a function that it calls.

Examples are pure until they store their results, so a failed check needs no mask of its own: the
gang stops, the runtime notes the failure, and the gang starts again without the failed lanes.

Code leaves by `restart` for that, or when a poll abandons the active lanes. It leaves by `exit` if
memory ran out or Python raised.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from dataclasses import field as default
from typing import NamedTuple

from loopwise.backends.llvm import emitter
from loopwise.backends.llvm.emitter import Emitter, Rule, Unit
from loopwise.backends.llvm.sites import Site, Sites
from loopwise.backends.llvm.streaming import Streaming
from loopwise.backends.llvm.target import Target
from loopwise.backends.llvm.text import I1, I64, PTR, VOID, Kind, Operand
from loopwise.backends.llvm.trips import Trips
from loopwise.backends.native import blas, routines, statistics
from loopwise.backends.native.heap import Heap
from loopwise.backends.native.runtime.layout import Worker
from loopwise.backends.native.worker import WORKER, field
from loopwise.errors import Location
from loopwise.ir import Op, Rules, Value
from loopwise.ops import derivatives, gangs, memory
from loopwise.transforms import work
from loopwise.transforms.variance import Variance
from loopwise.transforms.vectorize.alone import few
from loopwise.transforms.vectorize.counting import counting


@dataclass
class Shared:
    """By all the code of one module."""

    target: Target
    unit: Unit
    define_kernels: Callable[[Op, Sequence[Value], NativeEmitter], list[str]]
    """For a launch, the values that it uses and the code around it. Gives the kernels' names."""
    unread_results: Collection[Value]
    sites: Sites = default(default_factory=Sites)
    blas: set[str] = default(default_factory=set)
    routines: set[routines.Overload] = default(default_factory=set)


class Role(NamedTuple):
    """What a kernel is for. Its subroutines have the same role."""

    width: int = 1
    of_examples: bool = False


class Gang(NamedTuple):
    present: Operand
    """Where the bits of its lanes are kept."""
    examples: Operand
    roll: Operand
    """Where the runtime's scouts find its examples, and after them any that wait."""
    roll_length: Operand


class _Failure(NamedTuple):
    site: Operand
    word_count: Operand
    lanes: Operand
    is_refusal: Operand


class NativeEmitter(Emitter):
    EXITS = "restart", "exit"

    def __init__(self, shared: Shared, variance: Variance, role: Role, outer: Heap | None) -> None:
        """It takes its heap slots after those of `outer`."""
        super().__init__(shared.unit, role.width if role.width > 1 else 0, variance)
        self.shared = shared
        self.role = role
        self.rules = RULES
        self.buffers.masks_are_free = shared.target.lanes == 8
        sends = (op for op in variance.body.walk() if isinstance(op.primitive, memory.Send))
        outputs = (op for op in variance.body.ops if "output" in op.attrs)
        words = max((len(op.operands) for op in (*sends, *outputs)), default=0)
        self.words = self.w.stack(f"[{max(words, 1) * role.width} x i64]", 64)
        self.fuel, self.lasting_fuel = self.w.stack("i64"), field(self.w, WORKER, Worker.fuel)
        self.w.store(self.w.load(I64, self.lasting_fuel), self.fuel)
        obstacles = self.w.load(I64, field(self.w, WORKER, Worker.obstacles))
        self.buffers.streaming = Streaming(shared.unread_results, obstacles)
        self.heap: Heap = Heap(self, outer)
        self.gang = Gang(*map(self.w.fresh, (PTR, Kind("i64", self.lanes), PTR, I64)))
        self.failures: dict[str, _Failure] = {}
        """For each block that fails."""
        self.loop: Location | None = None
        """Of the innermost loop around the code being written, for Ctrl-C to name."""

    def operand(self, value: Value, like: Value | None = None) -> Operand:
        if value in self.heap.growables:
            return self.heap.start_of(value)
        return super().operand(value, like)

    def after(self, op: Op, ended: Sequence[Value]) -> None:
        for buffer in ended:
            self.heap.release(buffer)

    def allocate(self, op: Op, shape: Sequence[Operand]) -> Operand:
        if "output" not in op.attrs:
            return self.heap.buffer(op, self.heap.count(shape))
        w, settings = self.w, ("zeros" in op.attrs, op.results[0].dtype.itemsize)
        w.write_words(self.words, shape)
        arguments = I64.constant(op.attrs["output"]), self.words, *map(I64.constant, settings)
        start = w.call(PTR, "loopwise_result", WORKER, *arguments)
        w.leave_if(w.let(I1, f"icmp eq {start}, null"), "exit")
        return start

    # Subroutines

    def context(self) -> list[Operand]:
        return [WORKER, *self.gang]

    def for_subroutine(self, variance: Variance) -> NativeEmitter:
        return NativeEmitter(self.shared, variance, self.role, self.heap)

    def subroutine_body(self) -> None:
        if (fuel := work.fuel(self.variance.body)) >= work.SHORT_LOOP_FUEL:  # Callers count less.
            self.spend(fuel)
        super().subroutine_body()
        if self.failures:
            self.w.jump(end := self.w.label("end"))
            self.note_failures()
            self.w.begin(end)

    def before_return(self) -> None:
        self.w.store(self.w.load(I64, self.fuel), self.lasting_fuel)

    @contextlib.contextmanager
    def fuel_handed_over(self) -> Iterator[None]:
        self.before_return()
        yield
        self.w.store(self.w.load(I64, self.lasting_fuel), self.fuel)

    # Failures and messages

    def fail(self, op: Op, operands: Sequence[Operand]) -> None:
        w, site = self.w, self.shared.sites.add(Site.of(op))
        w.write_words(self.words, operands, self.lanes)
        refuses = I64.constant(op.attrs["message"].is_refusal)
        self.failures[w.block] = _Failure(site, I64.constant(len(operands)), self.mask, refuses)
        w.jump("failed")
        w.begin(w.label("unreached"))

    def note_failures(self) -> None:
        """The block `failed`, which tells the runtime of the lowest failing example."""
        w = self.w
        w.begin("failed")
        columns = zip(*self.failures.values(), strict=True)
        site, count, failed, refuses = (w.phi(*zip(x, self.failures, strict=True)) for x in columns)
        example = self.lowest(failed)
        same = w.binary("icmp eq", self.gang.examples, w.splat(example, self.lanes))
        lane = w.intrinsic("cttz", w.bits(w.binary("and", failed, same)), I1.constant(False))
        words, spacing = w.offset(self.words, I64, lane), I64.constant(self.role.width)
        w.call(VOID, "loopwise_fail", WORKER, site, example, words, count, spacing, refuses)
        self.drop(failed)
        w.jump("restart")

    def drop(self, lanes: Operand) -> Operand:
        """Take lanes out of the gang. Gives the bits of those that are left."""
        w = self.w
        left = w.binary("and", w.load(I64, self.gang.present), w.binary("xor", w.bits(lanes), -1))
        w.store(left, self.gang.present)
        return left

    def lowest(self, mask: Operand) -> Operand:
        """The lowest example in these lanes."""
        if not self.lanes:
            return self.gang.examples
        examples = self.w.select(mask, self.gang.examples, self.gang.examples.kind.constant(-1))
        return self.w.reduce("umin", examples)

    def send(self, op: Op, operands: Sequence[Operand]) -> None:
        w, site = self.w, self.shared.sites.add(Site.of(op))
        w.write_words(self.words, operands, self.lanes)
        is_heard = w.call(I1, "loopwise_send", WORKER, site, self.words)
        w.leave_if(w.invert(is_heard), "exit")

    # Polling

    def while_(self, op: Op, operands: Sequence[Operand]) -> Sequence[Operand]:
        outer, self.loop = self.loop, op.location
        is_wide = "width" in op.attrs and counting(op)  # Folding may have changed its form.
        results = Trips(self, op).run(operands) if is_wide else super().while_(op, operands)
        self.loop = outer
        return results

    def back_edge(self, op: Op, lanes: int) -> None:
        if work.is_long(op):
            self.spend(sum(map(work.fuel, op.regions)), lanes)

    def spend(self, fuel: int | Operand, lanes: int = 0) -> None:
        """Count work, and let the runtime in each time that a measure of it is done."""
        w = self.w
        vectors = max((lanes or self.lanes) // self.shared.target.lanes, 1)
        cost = fuel if isinstance(fuel, Operand) else (fuel + 2) * vectors
        left = w.binary("sub", w.load(I64, self.fuel), cost)
        w.store(left, self.fuel)
        with w.rarely(w.binary("icmp slt", left, 0)):
            self.poll()

    def poll(self) -> None:
        w, role, gang = self.w, self.role, self.gang
        site = self.shared.sites.add(Site(self.loop, role.of_examples))
        running = self.lowest(self.mask)
        w.store(gang.examples, gang.roll)
        refill = w.call(I64, "loopwise_poll", WORKER, site, running, gang.roll, gang.roll_length)
        w.store(refill, self.fuel)
        w.leave_if(w.binary("icmp eq", refill, 0), "restart")

    # Work on many elements

    def gemm(self, op: Op, operands: Sequence[Operand]) -> None:
        w, (rows, inner, columns) = self.w, operands[-3:]
        # Paid beforehand, so that helpers start now.
        self.spend(w.binary("lshr", w.binary("mul", w.binary("mul", rows, inner), columns), 3))
        self.shared.blas.add(blas.emit_gemm(w, op, operands))

    def call_routine(self, op: Op, operands: Sequence[Operand]) -> None:
        self.spend(self.greatest(routines.work(self.w, op, operands)))
        self.shared.routines.add(routines.Overload.of(op))
        routines.emit(self.buffers, op, operands, self.mask)

    def launch(self, op: Op, operands: Sequence[Operand]) -> None:
        w, captured = self.w, [*dict.fromkeys(x for y in op.regions for x in y.free_values())]
        kernels = self.shared.define_kernels(op, captured, self)
        context = w.stack(f"[{max(len(captured), 1)} x i64]")
        w.write_words(context, [self.operand(value) for value in captured])
        gang, alone = (Operand(PTR, name) for name in [*kernels, "null"][:2])
        settings = op.attrs["width"], few(op), not memory.sends(op.regions[0]), op.attrs["masked"]
        arguments = gang, alone, context, operands[0], *map(I64.constant, settings)
        with self.fuel_handed_over():
            is_cut = w.call(I1, "loopwise_launch", WORKER, *arguments)
        w.leave_if(is_cut, "exit")


RULES = Rules[Rule[NativeEmitter]](
    "machine code",
    {
        memory.fail: NativeEmitter.fail,
        memory.send: NativeEmitter.send,
        memory.launch: NativeEmitter.launch,
        memory.gemm: NativeEmitter.gemm,
        memory.call_routine: NativeEmitter.call_routine,
        memory.growable: lambda self, op, x: [self.heap.growable(op.results[0])],
        memory.room: lambda self, op, x: [self.heap.room_of(op.operands[0])],
        memory.reserve: lambda self, op, x: self.heap.reserve(op.operands[0], x[1]),
        derivatives.tape: lambda self, op, x: [self.heap.tape(op.results[0])],
        derivatives.push: lambda self, op, x: self.heap.push(op.operands[0], *x),
        derivatives.pop: lambda self, op, x: [
            self.heap.pop(op.operands[0], x[0], self.kind(op.results[0]))
        ],
        memory.push_block: lambda self, op, x: [self.heap.push_block(op.operands[0], *x)],
        memory.pop_block: lambda self, op, x: [self.heap.pop_block(op.operands[0], *x)],
        gangs.observe: statistics.emit_observation,
    },
    beyond=emitter.RULES,
)
