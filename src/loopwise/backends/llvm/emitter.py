"""One example's code, run by a gang of lanes.

A uniform value is an LLVM scalar and a varying one a vector. Where lanes disagree on a branch, each
side runs under a mask, and is skipped if the mask is empty; so some lane is always active, and
uniform work is always work that the plain loop does too. With one lane nothing varies, and the same
emitter writes scalar code.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from loopwise import ops
from loopwise.backends.llvm import arithmetic
from loopwise.backends.llvm.buffers import Buffers
from loopwise.backends.llvm.text import (
    I1,
    I64,
    PTR,
    Kind,
    Module,
    Operand,
    Writer,
    element_type,
    memory_type,
)
from loopwise.errors import InternalError
from loopwise.ir import Callee, Op, Region, Value
from loopwise.ops import derivatives, memory
from loopwise.transforms.variance import Variance
from loopwise.transforms.work import is_rare


class Emitter:
    """Emits regions that need nothing from the run-time system. `Kernel` adds the rest."""

    def __init__(self, unit: Unit, lanes: int, variance: Variance) -> None:
        self.unit = unit
        self.lanes = lanes
        """The length of a vector, or 0 for scalar code."""
        self.variance = variance
        self.w = Writer(unit.module)
        self.buffers = Buffers(self.w, lanes, variance)
        self.operands: dict[Value, Operand] = {}
        self.used: set[Value] = set()
        """By the ops and results of the regions begun so far."""
        self.mask = I1.constant(True)
        self.escapes: list[tuple[str, list[str]]] = []
        """For each construct that has a mask: where to go if it is emptied, and who went there."""

    def kind(self, value: Value) -> Kind:
        if value.shape:
            return PTR
        return Kind(element_type(value.dtype), self.lanes if value in self.variance else 0)

    def operand(self, value: Value, like: Value | None = None) -> Operand:
        """`value`, as a vector if `like` is one."""
        if value.region:
            operand = self.operands[value]
        else:
            operand = (
                self.unit.table(value) if value.shape else self.kind(value).constant(value.const)
            )
        return self.w.splat(operand, self.lanes) if like and like in self.variance else operand

    def widened(self, values: Sequence[Value], like: Sequence[Value]) -> list[Operand]:
        return [self.operand(value, other) for value, other in zip(values, like, strict=True)]

    @contextlib.contextmanager
    def masked(self, mask: Operand) -> Iterator[None]:
        previous, self.mask = self.mask, mask
        yield
        self.mask = previous

    @contextlib.contextmanager
    def diverged(self, mask: Operand, escape: str) -> Iterator[list[str]]:
        """Under a mask of its own. Gives the blocks from which `unwind` jumped to `escape`."""
        self.escapes.append((escape, []))
        with self.masked(mask):
            yield self.escapes[-1][1]
        self.escapes.pop()

    def unwind(self, test: Operand | None = None) -> None:
        """Skip to where other lanes go on, since no lane here is active (if `test` holds)."""
        label, sources = self.escapes[-1]
        sources.append(self.w.block)
        self.w.leave_if(test or I1.constant(True), label)

    def narrow(self, remaining: Operand) -> None:
        self.mask = self.w.binary("and", self.mask, remaining)
        self.unwind(self.w.binary("xor", self.w.any(self.mask), 1))

    def region(self, region: Region) -> None:
        last_uses = {x: op for op in region.ops for x in op.free_values() if x.region is region}
        self.used.update(last_uses, region.results)
        ending: dict[Op, list[Value]] = {}
        for value, op in last_uses.items():
            if value.shape:
                ending.setdefault(op, []).append(value)
        for op in region.ops:
            self.operands.update(zip(op.results, self.op(op, region), strict=True))
            self.after(op, ending.get(op, ()))

    def after(self, op: Op, ended: Sequence[Value]) -> None:
        """Runs after each op, with the buffers that it was the last to use."""

    def op(self, op: Op, region: Region) -> Sequence[Operand]:
        primitive = op.primitive
        if isinstance(primitive, ops.Elementwise):
            operands = [self.operand(value, op.results[0]) for value in op.operands]
            if op.results[0] in self.variance.strides:
                firsts = [self.buffers.firsts.get(x) or self.operand(x) for x in op.operands]
                self.buffers.firsts[op.results[0]] = arithmetic.instruction(self.w, op, firsts)
            return [arithmetic.instruction(self.w, op, operands)]
        if primitive is ops.cond:
            return self.divergent_cond(op) if op.operands[0] in self.variance else self.cond(op)
        if primitive is ops.while_:
            return self.while_(op)
        operands = [self.operand(value) for value in op.operands]
        if primitive is memory.load:
            return [self.buffers.load(op, *operands, mask=self.mask)]
        if primitive is memory.store:
            self.buffers.store(op, region, *operands, mask=self.mask)
            return []
        if primitive is memory.load_run:
            return self.buffers.load_run(op, *operands, mask=self.mask)
        if primitive is memory.store_run:
            self.buffers.store_run(op, *operands, mask=self.mask)
            return []
        if primitive is memory.allocate and (buffer := self.buffers.on_stack(op)):
            return [buffer]
        if primitive is memory.within:
            return [self.w.offset(operands[0], memory_type(op.results[0].dtype), operands[1])]
        if primitive is derivatives.upper_bound:
            return [self.greatest(operands[0])]
        if primitive is ops.call:
            return self.call(op, operands)
        return self.runtime_op(op, operands)

    def greatest(self, count: Operand) -> Operand:
        """Of the active lanes' counts."""
        if not count.kind.lanes:
            return count
        count = self.w.select(self.mask, count, count.kind.constant(0))
        return self.w.call(I64, f"llvm.vector.reduce.smax.{count.kind.suffix}", count)

    def runtime_op(self, op: Op, operands: Sequence[Operand]) -> Sequence[Operand]:
        raise InternalError(f"`{op.primitive}` cannot be used in a library subroutine")

    def back_edge(self, op: Op) -> None:
        """Runs at the end of each trip."""

    def call(self, op: Op, operands: Sequence[Operand]) -> Sequence[Operand]:
        kinds = [self.kind(result) for result in op.results]
        arguments = [*operands, self.mask] if kinds[0].lanes else operands
        name = self.unit.subroutine(op.attrs["callee"], [x.kind for x in operands])
        record = _record(kinds)
        results = self.w.let(
            record, f"call fastcc {record} {name}({', '.join(map(str, arguments))})"
        )
        return [self.w.let(kind, f"extractvalue {results}, {k}") for k, kind in enumerate(kinds)]

    def cond(self, op: Op) -> Sequence[Operand]:
        w = self.w
        labels, join = [w.label("then"), w.label("else")], w.label("join")
        test = self.operand(op.operands[0])
        if is_rare(op.regions[1]):
            w.branch(w.binary("xor", test, 1), labels[1], labels[0], rarely=True)
        else:
            w.branch(test, labels[0], labels[1], rarely=is_rare(op.regions[0]))
        ends = []
        for label, branch in zip(labels, op.regions, strict=True):
            w.begin(label)
            with self.masked(self.mask):
                self.region(branch)
            ends.append([(x, w.block) for x in self.widened(branch.results, op.results)])
            w.jump(join)
        w.begin(join)
        return [w.phi(*incoming) for incoming in zip(*ends, strict=True)]

    def divergent_cond(self, op: Op) -> Sequence[Operand]:
        """Each side blends its results into those so far, so a skipped side costs nothing."""
        w, test = self.w, self.operand(op.operands[0])
        results: list[Operand] = []
        for branch in sorted(op.regions, key=lambda branch: bool(branch.ops)):
            taken = test if branch is op.regions[0] else w.binary("xor", test, 1)
            if not branch.ops:
                results = self.blend(taken, self.widened(branch.results, op.results), results)
                continue
            mask = w.binary("and", self.mask, taken)
            label, join, skipped = w.label("branch"), w.label("join"), w.block
            w.branch(w.any(mask), label, join, rarely=is_rare(branch))
            w.begin(label)
            with self.diverged(mask, join) as emptied:
                self.region(branch)
            blended = self.blend(taken, self.widened(branch.results, op.results), results)
            end = w.block
            w.jump(join)
            w.begin(join)
            earlier = results or [x.kind.constant(0) for x in blended]
            results = [
                w.phi((x, end), *((y, block) for block in (skipped, *emptied)))
                for x, y in zip(blended, earlier, strict=True)
            ]
        return results

    def blend(self, mask: Operand, new: list[Operand], old: Sequence[Operand]) -> list[Operand]:
        return [self.w.select(mask, *pair) for pair in zip(new, old, strict=True)] if old else new

    def while_(self, op: Op) -> Sequence[Operand]:
        """A lane that leaves a divergent loop keeps its results in one of two ways.

        State that varies anyway is frozen. Other state runs on, beside a copy for each lane.
        """
        w, (test, body) = self.w, op.regions
        divergent = test.results[0] in self.variance
        kept = [k for k, result in enumerate(op.results) if divergent and result in self.used]
        untouched = (k for k in kept if test.results[k + 1] is test.params[k])
        frozen = [k for k in untouched if test.params[k] in self.variance]
        copied = [k for k in kept if k not in frozen]
        head, trip, done = w.label("head"), w.label("trip"), w.label("done")
        entering = self.widened(op.operands, test.params)
        if divergent:
            entering += [self.mask, *(self.kind(op.results[k]).constant(0) for k in copied)]
        before = w.block
        w.jump(head)

        w.begin(head)
        phis = [w.open_phi(operand.kind) for operand in entering]
        carried = [phi.value for phi in phis]
        state = carried[: len(op.results)]
        self.operands.update(zip(test.params, state, strict=True))
        active, *earlier = carried[len(state) :] or [self.mask]
        with self.diverged(active, done) as emptied_in_test:
            self.region(test)
            active = self.mask
        proceed, results = self.operand(test.results[0]), self.widened(test.results[1:], op.results)
        copies = self.blend(active, [results[k] for k in copied], earlier)
        if divergent:
            active = w.binary("and", active, proceed)
            proceed = w.any(active)
        leaving = w.block
        w.branch(proceed, trip, done)

        w.begin(trip)
        self.operands.update(zip(body.params, map(self.operand, test.results[1:]), strict=True))
        with self.diverged(active, done) as emptied_in_body:
            self.region(body)
            returning = self.widened(body.results, test.params)
            for k in frozen:
                returning[k] = w.select(self.mask, returning[k], state[k])
            returning += [self.mask, *copies] if divergent else []
            self.back_edge(op)
        for phi, first, later in zip(phis, entering, returning, strict=True):
            phi.close((first, before), (later, w.block))
        w.jump(head)

        w.begin(done)
        for k, new, old in zip(copied, copies, earlier, strict=True):
            ends = [(new, block) for block in (leaving, *emptied_in_body)]
            results[k] = w.phi(*ends, *((old, block) for block in emptied_in_test))
        return results


def _record(kinds: Sequence[Kind]) -> Kind:
    return Kind(f"{{{', '.join(map(str, kinds))}}}")


class Unit:
    """The module being written, with the tables and subroutines that its functions share."""

    def __init__(self, attributes: str) -> None:
        self.module = Module()
        self.attributes = attributes
        self._tables: dict[Value, Operand] = {}
        self._subroutines: dict[tuple[Callee, tuple[Kind, ...]], str] = {}

    def table(self, value: Value) -> Operand:
        if value not in self._tables:
            self._tables[value] = self.module.table(value.const)
        return self._tables[value]

    def subroutine(self, callee: Callee, kinds: Sequence[Kind]) -> str:
        """The name of `callee` compiled for these arguments. If any varies, a mask follows."""
        key = callee, tuple(kinds)
        if key not in self._subroutines:
            self._subroutines[key] = f"@subroutine{next(self.module.symbols)}"
            self._define(self._subroutines[key], callee.function.body, kinds)
        return self._subroutines[key]

    def _define(self, name: str, body: Region, kinds: Sequence[Kind]) -> None:
        lanes = max((kind.lanes for kind in kinds), default=0)
        seeds = {param: None for param, kind in zip(body.params, kinds, strict=True) if kind.lanes}
        emitter = Emitter(self, lanes, Variance(body, seeds))
        w = emitter.w
        params = [w.fresh(kind) for kind in kinds]
        emitter.operands.update(zip(body.params, params, strict=True))
        if lanes:
            emitter.mask = w.fresh(Kind("i1", lanes))
            params.append(emitter.mask)
        emitter.region(body)
        results = [w.splat(emitter.operand(result), lanes) for result in body.results]
        record = Operand(_record([result.kind for result in results]), "poison")
        for k, result in enumerate(results):
            record = w.let(record.kind, f"insertvalue {record}, {result}, {k}")
        w.do(f"ret {record}")
        signature = f"{record.kind} {name}({', '.join(map(str, params))})"
        w.finish(f"define internal fastcc {signature} noinline {self.attributes}")
