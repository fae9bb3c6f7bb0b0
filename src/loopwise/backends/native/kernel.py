"""The functions that the runtime runs: one for each `launch`, and one for the rest.

Each is `i1 kernel(worker, context, tile)`, and gives whether it was cut short. It runs the tile's
examples a gang at a time; for an empty tile, it finishes those that wait in its queues. `context`
holds, a word each, the values that it uses from outside. The word before its code is the number of
heap slots that it needs.

    choose ──▶ fresh ──▶ gang ──▶ choose            These blocks are known by name. The kernel
      │  └─▶ a queue ─┐   ▲ └───▶ failed ─┐         returns at `done`, or cut short at `exit`.
      ▼               ▼   │               ▼
     done             admit ◀──────── restart
"""

from collections.abc import Sequence

from loopwise.backends.llvm.emitter import Rule, Unit
from loopwise.backends.llvm.streaming import unread_results
from loopwise.backends.llvm.target import Target
from loopwise.backends.llvm.text import I1, I64, PTR, Operand
from loopwise.backends.native import emitter
from loopwise.backends.native.emitter import Gang, NativeEmitter, Role, Shared
from loopwise.backends.native.heap import Heap
from loopwise.backends.native.runtime.layout import Tile, Worker
from loopwise.backends.native.scheduling import Consecutive, Queued
from loopwise.backends.native.worker import WORKER, field
from loopwise.ir import Function, Op, Region, Rules, Value
from loopwise.ops import gangs
from loopwise.transforms import work
from loopwise.transforms.variance import Variance
from loopwise.transforms.width import GANG_BYTES

ENTRY = "loopwise_main"

CONTEXT, TILE = Operand(PTR, "%context"), Operand(PTR, "%tile")


def emit(lowered: Function, target: Target) -> Shared:
    """A module whose function `ENTRY` runs `lowered`."""
    unit = Unit(target.attributes, is_hosted=True)
    shared = Shared(target, unit, _define_launched, unread_results(lowered.body))
    Kernel(shared, lowered.body, lowered.body.params, Role(), None).define(f"@{ENTRY}")
    return shared


def _define_launched(op: Op, captured: Sequence[Value], outer: NativeEmitter) -> list[str]:
    """Both kernels of a launch run on one worker, so their heap slots differ."""
    names, heap = [f"@pfor{next(outer.unit.module.symbols)}" for _ in op.regions], None
    for body, width, name in zip(op.regions, (op.attrs["width"], 1), names, strict=False):
        kernel = Kernel(outer.shared, body, captured, Role(width, op.attrs["examples"]), heap)
        kernel.loop, heap = outer.loop, kernel.heap
        kernel.alone = names[-1] if name is not names[-1] and not gangs.stops(body) else None
        kernel.define(name, "internal ")
    return names


class Kernel(NativeEmitter):
    def __init__(
        self,
        shared: Shared,
        body: Region,
        captured: Sequence[Value],
        role: Role,
        first: Heap | None,
    ) -> None:
        """Its heap slots come after those of `first`."""
        self.indices = [x for x in body.params if x not in captured]
        """The example's, unless this is the code outside any launch."""
        seeds = {self.indices[0]: 1} if role.width > 1 else {}
        super().__init__(shared, Variance(body, seeds), role, first)
        self.rules = RULES
        self.body = body
        self.alone: str | None = None
        """The kernel that finishes the tile if a gang's buffer would be too large for the cache."""
        w = self.w
        for k, value in enumerate(captured):
            self.operands[value] = w.read_word(w.offset(CONTEXT, I64, k), self.kind(value))
        self.scheduler = Consecutive(w, self.lanes, self.words)
        if self.lanes and gangs.stops(body):
            is_empty = w.binary("icmp sge", self.tile(Tile.next), self.tile(Tile.end))
            self.scheduler = Queued(self.heap, self.unit, shared.target, body, is_empty)

    def tile(self, member: object) -> Operand:
        return self.w.load(I64, field(self.w, TILE, member))

    def define(self, name: str, linkage: str = "") -> None:
        w = self.w
        w.jump("choose")
        self.choose_gang()
        self.run_gang()
        self.restart_gang()
        if "crowded" in w.targets:
            w.begin("crowded")
            w.store(w.load(I64, self.scheduler.first), field(w, TILE, Tile.next))
            self.before_return()
            is_cut = w.let(I1, f"call i1 {self.alone}({WORKER}, {CONTEXT}, {TILE})")
            w.do(f"ret {is_cut}")
        for label, cut_short in (("done", False), ("exit", True)):
            w.begin(label)
            self.before_return()
            w.do(f"ret {I1.constant(cut_short)}")
        prefix = f"prefix i64 {next(self.heap.numbers)}"
        params = f"{WORKER}, {CONTEXT}, {TILE}"
        w.finish(f"define {linkage}i1 {name}({params}) {self.unit.attributes} {prefix}")

    def allocate(self, op: Op, shape: Sequence[Operand]) -> Operand:
        if not self.alone or all(size.const is not None for size in op.operands):
            return super().allocate(op, shape)
        w, count = self.w, self.heap.count(shape)
        most = 2 * GANG_BYTES // self.buffers.element_bytes(op.results[0])
        w.leave_if(w.binary("icmp sgt", count, most), "crowded")
        return self.heap.buffer(op, count)

    def choose_gang(self) -> None:
        """Lanes that wait if they fill a gang, or else the tile's next examples."""
        w, width = self.w, self.role.width
        w.begin("choose")
        self.scheduler.resume()
        first, end = self.tile(Tile.next), self.tile(Tile.end)
        w.branch(w.binary("icmp slt", first, end), "fresh", "done")
        w.begin("fresh")
        w.store(w.binary("add", first, width), field(w, TILE, Tile.next))
        w.store(I64.constant(0), field(w, WORKER, Worker.age))
        count = w.intrinsic("umin", w.binary("sub", end, first), I64.constant(width))
        self.scheduler.start(first, count)
        w.jump("gang")

    def run_gang(self) -> None:
        w, scheduler = self.w, self.scheduler
        w.begin("gang")
        self.gang = Gang(scheduler.present, scheduler.examples(), *scheduler.roll)
        self.buffers.consecutive = scheduler.is_consecutive()
        index, first = self.gang.examples, w.load(I64, scheduler.first)
        if self.lanes:
            self.mask = scheduler.lanes_present()
        for param in self.indices:
            self.operands[param], self.buffers.firsts[param] = index, first
        self.spend(work.fuel(self.body))
        with self.diverged(self.mask, "choose"):
            self.region(self.body)
        w.jump("choose")

    def restart_gang(self) -> None:
        """From the top, without the lanes that failed and those above the ceiling."""
        w = self.w
        if self.failures:
            self.note_failures()
        w.begin("restart")
        self.scheduler.restart()
        w.jump("admit")
        w.begin("admit")
        ceiling = w.splat(self.tile(Tile.ceiling), self.lanes)
        left = self.drop(w.binary("icmp sge", self.scheduler.examples(), ceiling))
        w.branch(w.binary("icmp ne", left, 0), "gang", "choose")

    def after(self, op: Op, ended: Sequence[Value]) -> None:
        super().after(op, ended)
        if isinstance(self.scheduler, Queued) and any(map(gangs.stops, op.regions)):
            self.narrow(self.scheduler.lanes_present())

    def at_stop(self, op: Op, operands: Sequence[Operand]) -> Sequence[Operand] | None:
        assert isinstance(self.scheduler, Queued)
        kinds = [*map(self.kind, op.results)]
        results = self.scheduler.emit(op, operands, kinds, self.mask, self.gang.examples)
        if op.primitive is gangs.wait:  # The active lanes leave the gang, and any others go on.
            self.drop(self.mask)
            self.unwind()
        return results


RULES = Rules[Rule[Kernel]]("machine code", {gangs.GangOp: Kernel.at_stop}, beyond=emitter.RULES)
