"""The functions that `runtime.ll` runs: one for each `launch`, and one for the rest.

Each is `i1 kernel(worker, context, begin, end)`, and gives whether it was cut short. It runs the
indices in that range a gang at a time. `context` holds, a word each, the values that it uses from
outside. The word before its code is the number of heap slots that it needs.

Examples are pure until they store their results, so a failed check needs no mask of its own: the
gang stops, the runtime notes the failure, and the gang starts again without the failed lanes.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from loopwise.backends.llvm.emitter import Emitter, Unit
from loopwise.backends.llvm.text import I1, I64, PTR, Kind, Operand, Writer
from loopwise.backends.native import blas, gangs
from loopwise.backends.native.heap import WORKER, Heap
from loopwise.backends.native.target import Target
from loopwise.ir import INDEX, DType, Function, Op, Region, Value
from loopwise.ops import Message, derivatives, memory
from loopwise.transforms.variance import Variance

ENTRY = "loopwise_main"

CONTEXT = Operand(PTR, "%context")
BEGIN, END = Operand(I64, "%begin"), Operand(I64, "%end")


@dataclass
class Site:
    """A place where native code hands words to Python."""

    dtypes: Sequence[DType]
    message: Message | None = None
    output: int | None = None


class Program:
    """The LLVM IR of a lowered function, and what its sites mean."""

    def __init__(self, function: Function, target: Target) -> None:
        self.target = target
        self.unit = Unit(target.attributes)
        self.sites: list[Site] = []
        self.blas: set[str] = set()
        Kernel(self, function.body, function.body.params, lanes=1).define(f"@{ENTRY}")
        self.text = str(self.unit.module)

    def site(self, site: Site) -> Operand:
        self.sites.append(site)
        return I64.constant(len(self.sites) - 1)


class Kernel(Emitter):
    def __init__(
        self,
        program: Program,
        body: Region,
        captured: Sequence[Value],
        lanes: int,
        host: Kernel | None = None,
    ) -> None:
        """A kernel with a `host` is called by that one directly, as part of one of its examples."""
        self.index = body.params[0] if body.parent else None
        seeds = {self.index: 1} if self.index and lanes > 1 else {}
        super().__init__(program.unit, lanes if lanes > 1 else 0, Variance(body, seeds))
        self.program = program
        self.body = body
        self.captured = captured
        self.host = host
        self.width = lanes
        sends = (op for op in body.walk() if isinstance(op.primitive, memory.Send))
        outputs = (op for op in body.ops if "output" in op.attrs)
        words = max((len(op.operands) for op in (*sends, *outputs)), default=0)
        self.words = self.w.stack(f"[{max(words, 1) * lanes} x i64]", 64)
        self.fuel = self.w.stack("i64")
        self.heap: Heap = Heap(self, host.heap if host else None)
        self.failures: dict[str, tuple[Operand, Operand, Operand]] = {}
        """For each block that fails: its site, its number of words, and its lanes."""
        self.base = BEGIN

    def define(self, name: str) -> None:
        w = self.w
        for k, value in enumerate(self.captured):
            self.operands[value] = self.from_word(w.offset(CONTEXT, I64, k), self.kind(value))
        w.store(w.load(I64, WORKER), self.fuel)
        before = w.block
        w.branch(w.binary("icmp slt", BEGIN, END), "gang", "done")

        w.begin("gang")
        base, skip = w.open_phi(I64), w.open_phi(I64)
        self.base = base.value
        w.branch(self.select_lanes(skip.value), "run", "next")
        w.begin("run")
        self.region(self.body)
        self.spend(gangs.fuel(self.body))
        w.jump("next")
        w.begin("next")
        following = w.binary("add", self.base, self.width)
        w.branch(w.binary("icmp slt", following, END), "gang", "done")

        bases = [(BEGIN, before), (following, "next")]
        skips = [(I64.constant(0), before), (I64.constant(0), "next")]
        if self.failures:
            w.begin("failed")
            columns = zip(*self.failures.values(), strict=True)
            details = [w.phi(*zip(column, self.failures, strict=True)) for column in columns]
            dropped = w.call(I64, "loopwise_fail", WORKER, self.base, self.words, *details)
            bases.append((self.base, "failed"))
            skips.append((w.binary("or", skip.value, dropped), "failed"))
            w.jump("gang")
        base.close(*bases)
        skip.close(*skips)

        for label, cut_short in (("done", False), ("exit", True)):
            w.begin(label)
            w.store(w.load(I64, self.fuel), WORKER)
            w.do(f"ret {I1.constant(cut_short)}")
        linkage = "internal " if self.index else ""
        params = f"{WORKER}, {CONTEXT}, {BEGIN}, {END}"
        prefix = f"prefix i64 {0 if self.host else next(self.heap.numbers)}"
        w.finish(f"define {linkage}i1 {name}({params}) {self.unit.attributes} {prefix}")

    def padded(self, length: Operand, w: Writer) -> Operand:
        """A row's length, in whole gangs."""
        return w.binary("and", w.binary("add", length, self.width - 1), -self.width)

    def select_lanes(self, skip: Operand) -> Operand:
        """Set the mask and indices of the gang at `self.base`. Gives whether any lane is left."""
        w, index, end = self.w, self.base, END
        if self.index and len(self.body.params) == 2:
            end = self.operand(self.captured[-1])
            self.operands[self.body.params[1]] = w.binary("udiv", index, self.padded(end, w))
            index = w.binary("urem", index, self.padded(end, w))
        left = w.intrinsic("umin", w.binary("sub", end, index), I64.constant(self.width))
        present = w.binary("lshr", I64.constant(-1), w.binary("sub", I64.constant(64), left))
        bits = w.binary("and", present, w.binary("xor", skip, -1))
        if self.index:
            self.operands[self.index] = self.buffers.firsts[self.index] = index
        if self.index and self.lanes:
            packed = w.convert("trunc", bits, Kind(f"i{self.lanes}"))
            self.mask = w.convert("bitcast", packed, Kind("i1", self.lanes))
            numbers = w.lane_numbers(self.lanes)
            self.operands[self.index] = w.binary("add", w.splat(index, self.lanes), numbers)
        return w.binary("icmp ne", bits, 0)

    # A word is eight bytes, with a narrower value at its start.

    def from_word(self, address: Operand, kind: Kind) -> Operand:
        stored = Kind("i8") if kind == I1 else kind
        value = self.w.let(stored, f"load {stored}, {address}, align 8, !invariant.load !1")
        return self.w.convert("trunc", value, kind)

    def to_word(self, value: Operand) -> Operand:
        if value.kind == PTR:
            return value
        integer = {"double": "i64", "float": "i32"}.get(value.kind.element, value.kind.element)
        value = self.w.convert("bitcast", value, value.kind.of(integer))
        return self.w.convert("zext", value, value.kind.of("i64"))

    def write_words(self, address: Operand, values: Sequence[Operand], lanes: int = 0) -> None:
        for k, value in enumerate(values):
            word = self.to_word(self.w.splat(value, lanes))
            self.w.store(word, self.w.offset(address, I64, k * (lanes or 1)))

    def region(self, region: Region) -> None:
        """As for any emitter, but a buffer's memory serves another after its last use."""
        last_uses = {
            x: op for op in region.ops for x in op.free_values() if x.shape and x.region is region
        }
        ending: dict[Op, list[Value]] = {}
        for buffer, op in last_uses.items():
            ending.setdefault(op, []).append(buffer)
        for op in region.ops:
            self.operands.update(zip(op.results, self.op(op, region), strict=True))
            for buffer in ending.get(op, ()):
                self.heap.release(buffer)

    # Polling

    def back_edge(self, op: Op) -> None:
        if gangs.is_long(op):
            self.spend(sum(map(gangs.fuel, op.regions)))

    def spend(self, fuel: int | Operand) -> None:
        """Count work, and let the runtime in each time that a measure of it is done."""
        w = self.w
        vectors = max(self.width // self.program.target.lanes, 1)
        cost = fuel if isinstance(fuel, Operand) else (fuel + 2) * vectors
        left = w.binary("sub", w.load(I64, self.fuel), cost)
        w.store(left, self.fuel)
        poll, rest = w.label("poll"), w.label("rest")
        w.branch(w.binary("icmp slt", left, 0), poll, rest, rarely=True)
        w.begin(poll)
        place = map(I64.constant, (0, 1)) if self.host else (self.base, w.bits(self.mask))
        refill = w.call(I64, "loopwise_poll", WORKER, *place)
        w.store(refill, self.fuel)
        w.branch(w.binary("icmp eq", refill, 0), "exit", rest, rarely=True)
        w.begin(rest)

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
        else:
            return self.to_python(op, operands)
        return []

    def to_python(self, op: Op, operands: Sequence[Operand]) -> Sequence[Operand]:
        """A failure, a message, or the request for an output."""
        w = self.w
        self.write_words(self.words, operands, self.lanes)
        dtypes = [INDEX if value.shape else value.dtype for value in op.operands]
        message, output = op.attrs.get("message"), op.attrs.get("output")
        site = self.program.site(Site(dtypes, message, output))
        if op.primitive is memory.fail:
            self.failures[w.block] = site, I64.constant(len(operands)), w.bits(self.mask)
            w.jump("failed")
            w.begin(w.label("unreached"))
            return []
        answer = w.call(PTR, "loopwise_send", WORKER, site, self.words)
        w.leave_if(w.let(I1, f"icmp eq {answer}, null"), "exit")
        return [answer] if op.results else []

    def launch(self, op: Op, counts: Sequence[Operand]) -> None:
        w, (body,) = self.w, op.regions
        captured = [*body.free_values(), *op.operands[: len(counts) - 1]]
        in_order = any(inner.primitive is memory.send for inner in body.walk())
        lanes = gangs.width(op, self.program.target) if op.attrs["lanes"] and not in_order else 1
        name, nested = f"@pfor{next(self.unit.module.symbols)}", self.index is not None
        kernel = Kernel(self.program, body, captured, lanes, self if nested else None)
        kernel.define(name)
        context = w.stack(f"[{max(len(captured), 1)} x i64]")
        self.write_words(context, [self.operand(value) for value in captured])
        count = (
            counts[0]
            if len(counts) == 1
            else w.binary("mul", kernel.padded(counts[0], w), counts[1])
        )
        if nested:  # The threads are in use, so this worker does it all.
            w.store(w.load(I64, self.fuel), WORKER)
            cut = w.let(I1, f"call i1 {name}({WORKER}, {context}, {I64.constant(0)}, {count})")
            w.store(w.load(I64, WORKER), self.fuel)
        else:
            options = (
                I64.constant(lanes),
                I1.constant(not in_order),
                I1.constant(op.attrs["masked"]),
            )
            cut = w.call(
                I1, "loopwise_launch", WORKER, Operand(PTR, name), context, count, *options
            )
        w.leave_if(cut, "exit")
