"""A lowered `pfor` as a CUDA kernel. The emitter writes one example's scalar code.

A kernel takes a *record*, an *arena*, and the range of iterations to run; then a word for each
parameter of the function, and the address of each output. Threads report through the record:

    LIMIT      Iterations from here up give up. Failing or starving lowers it, and so can the host.
    STARVED    The lowest iteration that ran out of room in the arena.
    RUNNING    The lowest iteration that gave up, above the number of the site where it did.
    SITE       The site of a failed check. Its words follow the slots.
    SLOTS      For each tape and large buffer: its offset in the arena, the bytes that each thread
               has there, and the most that a starved thread wanted.

Failing threads overwrite each other's site and words, so the host runs the lowest again by itself.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from loopwise import ops
from loopwise.backends.llvm import arithmetic, emitter
from loopwise.backends.llvm.emitter import Emitter, Rule, Unit
from loopwise.backends.llvm.sites import Site, Sites
from loopwise.backends.llvm.text import I1, I64, PTR, VOID, Kind, Operand, Writer, memory_type
from loopwise.errors import UnsupportedError
from loopwise.ir import Function, Op, Region, Rules, Value
from loopwise.ops import derivatives, memory
from loopwise.transforms.lower import Convention
from loopwise.transforms.variance import Variance
from loopwise.transforms.work import is_long

LIMIT, STARVED, RUNNING, SITE, SLOTS = range(5)
OFFSET, ROOM, WANTED = range(3)
SLOT_WORDS = 3
SITE_BITS = 24

STACK_BYTES = 2**12
"""The device reserves a kernel's stack for every thread that it can hold, so this is small."""
MOST_PARAMETERS = 500
"""CUDA passes a kernel at most 4 kB."""
POLLED_TRIPS = 1024

RECORD, ARENA = Operand(PTR, "%record"), Operand(PTR, "%arena")
BEGIN, END = Operand(I64, "%begin"), Operand(I64, "%end")

with np.errstate(invalid="ignore"):
    _ABOVE, _BELOW, _UNORDERED = np.array([np.inf, -np.inf, np.nan]).astype(np.int64).tolist()


def _truncate_as_host(w: Writer, x: Operand) -> Operand:
    """Processors differ in the int64 that they give for a float that is out of its range."""
    whole = arithmetic.truncate(w, x)
    cases = ("oge", 2.0**63, _ABOVE), ("olt", -(2.0**63), _BELOW), ("uno", 0.0, _UNORDERED)
    for test, bound, result in cases:
        whole = w.select(w.binary(f"fcmp {test}", x, bound), I64.constant(result), whole)
    return whole


class Thread(Emitter):
    """Code that one of a kernel's threads runs: the kernel's body, or a function that it calls."""

    EXITS = ("done",)

    def __init__(self, unit: Unit, body: Region, kernel: Kernel) -> None:
        super().__init__(unit, 0, Variance(body, {}))
        self.rules = RULES
        self.kernel = kernel
        self.heights: dict[Value, Operand] = {}
        """For each tape, where its number of entries is kept."""
        self.iteration, self.thread = self.w.fresh(I64), self.w.fresh(I64)
        self.words, self.trips = self.w.fresh(PTR), self.w.fresh(PTR)

    def context(self) -> list[Operand]:
        return [RECORD, ARENA, BEGIN, END, self.iteration, self.thread, self.words, self.trips]

    def for_subroutine(self, variance: Variance) -> Thread:
        return Thread(self.unit, variance.body, self.kernel)

    # The record

    def field(self, number: int) -> Operand:
        return self.w.offset(RECORD, I64, number)

    def combine(self, how: str, number: int, value: Operand) -> None:
        self.w.let(I64, f"atomicrmw {how} {self.field(number)}, {value} monotonic")

    def quit(self) -> None:
        self.w.jump("done")
        self.w.begin(self.w.label("unreached"))

    def fail(self, op: Op, operands: Sequence[Operand]) -> None:
        if not self.kernel.skips_failures or op.attrs["message"].is_refusal:
            self.combine("min", LIMIT, self.iteration)
            self.w.store(self.kernel.sites.add(Site.of(op)), self.field(SITE))
            self.w.write_words(self.w.load(PTR, self.words), operands)
        self.quit()

    def back_edge(self, op: Op, lanes: int) -> None:
        if not is_long(op):
            return
        w = self.w
        trips = w.binary("add", w.load(Kind("i32"), self.trips, 4), 1)
        w.store(trips, self.trips, 4)
        with w.rarely(w.binary("icmp eq", w.binary("and", trips, POLLED_TRIPS - 1), 0)):
            limit = w.let(I64, f"load volatile i64, {self.field(LIMIT)}, align 8")
            with w.rarely(w.binary("icmp sge", self.iteration, limit)):
                place = w.binary("shl", self.iteration, SITE_BITS)
                site = self.kernel.sites.add(Site(op.location, of_examples=True))
                self.combine("min", RUNNING, w.binary("or", place, site))
                self.quit()

    # The arena

    def slot(self, value: Value, word: int) -> int:
        slots = self.kernel.slots
        return SLOTS + SLOT_WORDS * slots.setdefault(value, len(slots)) + word

    def setting(self, value: Value, word: int) -> Operand:
        return self.w.read_word(self.field(self.slot(value, word)), I64)

    def require_room(self, value: Value, size: Operand) -> None:
        with self.w.rarely(self.w.binary("icmp ugt", size, self.setting(value, ROOM))):
            self.combine("umax", self.slot(value, WANTED), size)
            self.combine("min", STARVED, self.iteration)
            self.combine("min", LIMIT, self.iteration)
            self.quit()

    def in_arena(self, value: Value, offset: Operand) -> Operand:
        return self.w.offset(ARENA, "i8", self.w.binary("add", self.setting(value, OFFSET), offset))

    def buffer(self, op: Op, shape: Sequence[Operand]) -> Operand:
        w, (buffer,) = self.w, op.results
        size = I64.constant(buffer.dtype.itemsize)
        for length in shape:
            size = w.binary("mul", size, length)
        self.require_room(buffer, size)
        start, zero = self.share_of(buffer), Kind("i8").constant(0)
        if "zeros" in op.attrs:
            w.call(VOID, "llvm.memset.p0.i64", start, zero, size, I1.constant(False))
        return start

    def share_of(self, buffer: Value) -> Operand:
        return self.in_arena(buffer, self.w.binary("mul", self.thread, self.setting(buffer, ROOM)))

    def reserve(self, buffer: Value, count: Operand) -> None:
        """A growable buffer never moves. If it is too small, the host starts again with more."""
        self.require_room(buffer, self.w.binary("mul", count, buffer.dtype.itemsize))

    def entry(self, tape: Value, height: Operand) -> Operand:
        """The threads' entries at one height are side by side, so a warp moves them together."""
        w = self.w
        threads = w.binary("sub", END, BEGIN)
        position = w.binary("add", w.binary("mul", height, threads), self.thread)
        return self.in_arena(tape, w.binary("mul", position, tape.dtype.itemsize))

    def push(self, tape: Value, value: Operand) -> None:
        w, size = self.w, tape.dtype.itemsize
        height = w.load(I64, self.heights[tape])
        w.store(higher := w.binary("add", height, 1), self.heights[tape])
        self.require_room(tape, w.binary("mul", higher, size))
        stored = w.convert("zext", value, Kind(memory_type(tape.dtype)))
        w.store(stored, self.entry(tape, height), size)

    def pop(self, tape: Value, kind: Kind) -> Operand:
        w, size = self.w, tape.dtype.itemsize
        height = w.binary("sub", w.load(I64, self.heights[tape]), 1)
        w.store(height, self.heights[tape])
        stored = w.load(Kind(memory_type(tape.dtype)), self.entry(tape, height), size)
        return w.convert("trunc", stored, kind)

    def move_block(self, op: Op, operands: Sequence[Operand]) -> Sequence[Operand]:
        """Blocks are in the thread's own share, as buffers are."""
        w, tape, (height, count) = self.w, op.operands[0], operands
        before, size = w.load(I64, height), w.binary("mul", count, tape.dtype.itemsize)
        is_push = op.primitive is memory.push_block
        w.store(after := w.binary("add" if is_push else "sub", before, size), height)
        if is_push:
            self.require_room(tape, after)
        return [w.offset(self.share_of(tape), "i8", before if is_push else after)]

    # Ops

    def convert(self, op: Op, operands: Sequence[Operand]) -> Sequence[Operand]:
        source, target = op.operands[0].dtype, op.results[0].dtype
        if source.kind == "f" and target.kind in "iu":
            return [arithmetic.to_integer(self.w, operands[0], target, _truncate_as_host)]
        return self.elementwise(op, operands)

    def allocate(self, op: Op, shape: Sequence[Operand]) -> Operand:
        output = op.attrs.get("output")
        return self.buffer(op, shape) if output is None else self.kernel.outputs[output]

    def tape(self, op: Op, operands: Sequence[Operand]) -> Sequence[Operand]:
        height = self.heights[op.results[0]] = self.w.stack("i64")
        self.w.store(I64.constant(0), height)
        return [height]

    def launch(self, op: Op, operands: Sequence[Operand]) -> None:
        self.operands[op.regions[0].params[0]] = self.iteration
        self.region(op.regions[0])

    def send(self, op: Op, operands: Sequence[Operand]) -> None:
        raise UnsupportedError(
            "An example cannot print, warn or log on the GPU, where examples run in no order.",
            'Return what you want to see, or use backend="native".',
            op.location,
        )


RULES = Rules[Rule[Thread]](
    "the GPU",
    {
        ops.convert: Thread.convert,
        memory.fail: Thread.fail,
        memory.send: Thread.send,
        memory.launch: Thread.launch,
        memory.growable: lambda self, op, x: [self.share_of(op.results[0])],
        memory.reserve: lambda self, op, x: self.reserve(op.operands[0], x[1]),
        derivatives.tape: Thread.tape,
        memory.TapeBlock: Thread.move_block,
        derivatives.push: lambda self, op, x: self.push(op.operands[0], x[1]),
        derivatives.pop: lambda self, op, x: [self.pop(op.operands[0], self.kind(op.results[0]))],
    },
    beyond=emitter.RULES,
)


class Kernel(Thread):
    """`lowered` holds one launch. With `masked`, a failing iteration just stores nothing."""

    def __init__(
        self, unit: Unit, name: str, lowered: Function, convention: Convention, *, masked: bool
    ) -> None:
        super().__init__(unit, lowered.body, self)
        self.body = lowered.body
        self.convention = convention
        self.name = name
        self.skips_failures = masked
        self.sites = Sites()
        self.buffers.stack_left = STACK_BYTES
        self.slots: dict[Value, int] = {}
        self.outputs = [self.w.fresh(PTR) for _ in convention.results]
        self.words, self.trips = self.w.stack("ptr"), self.w.stack("i32")
        self.define(self.body.params)

    @property
    def first_word(self) -> int:
        return SLOTS + SLOT_WORDS * len(self.slots)

    def define(self, params: Sequence[Value]) -> None:
        w = self.w
        if len(params) + len(self.outputs) > MOST_PARAMETERS:
            raise UnsupportedError(
                f"A pfor on the GPU takes and gives at most {MOST_PARAMETERS} separate values.",
                "Put the numbers in arrays.",
            )
        words = [w.fresh(PTR if param.shape else I64) for param in params]
        for param, word in zip(params, words, strict=True):
            self.operands[param] = word if param.shape else w.from_word(word, self.kind(param))
        block, size, within = (
            w.convert("zext", w.call(Kind("i32"), f"llvm.nvvm.read.ptx.sreg.{name}.x"), I64)
            for name in ("ctaid", "ntid", "tid")
        )
        self.thread = w.binary("add", w.binary("mul", block, size), within)
        self.iteration = w.binary("add", BEGIN, self.thread)
        w.store(Kind("i32").constant(0), self.trips, 4)
        w.branch(w.binary("icmp slt", self.iteration, END), "prepare", "done")
        w.begin("run")
        self.region(self.body)
        w.jump("done")
        w.begin("prepare")  # Written last, when the number of slots is known.
        w.store(self.field(self.first_word), self.words)
        w.jump("run")
        w.begin("done")
        w.do("ret void")
        signature = ", ".join(map(str, (RECORD, ARENA, BEGIN, END, *words, *self.outputs)))
        w.finish(f"define ptx_kernel void @{self.name}({signature}) {self.unit.attributes}")
