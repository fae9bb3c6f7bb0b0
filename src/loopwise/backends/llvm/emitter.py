"""One example's code, run by a gang of lanes.

A uniform value is an LLVM scalar and a varying one a vector. Where lanes disagree on a branch, each
side runs under a mask, and is skipped if the mask is empty; so some lane is always active, and
uniform work is always work that the plain loop does too. With one lane nothing varies, and the same
emitter writes scalar code.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from loopwise import ops
from loopwise.backends.llvm import arithmetic, ufuncs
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
from loopwise.errors import InternalError, UnsupportedError
from loopwise.ir import Computed, Op, Private, Region, Rules, Value
from loopwise.ops import derivatives, gangs, memory
from loopwise.transforms.variance import Variance
from loopwise.transforms.work import is_rare

E = TypeVar("E")

SUBROUTINE_STACK = 2**12
"""Bytes of buffers. Calls nest, and a helper thread's stack is not large."""


class Emitter:
    """Emits code that needs nothing from a run-time system. Each back end adds the rest."""

    EXITS: tuple[str, ...] = ()
    """The blocks by which code leaves early. A subroutine tells its caller which."""

    def __init__(
        self, unit: Unit, lanes: int, variance: Variance, writer: Writer | None = None
    ) -> None:
        self.unit = unit
        self.lanes = lanes
        """The length of a vector, or 0 for scalar code."""
        self.variance = variance
        self.w: Writer = writer or Writer(unit.module)
        self.buffers: Buffers = Buffers(self.w, lanes, variance)
        self.rules: Rules[Any] = RULES
        self.operands: dict[Value, Operand] = {}
        self.used: set[Value] = set()
        """By the ops and results of the regions begun so far."""
        self.inside: Region = variance.body
        """The region being emitted."""
        self.mask: Operand = I1.constant(True)
        self.escapes: list[tuple[str, list[str]]] = []
        """For each construct that has a mask: where to go if it is emptied, and who went there."""
        self.subroutines: dict[Hashable, Subroutine] = {}
        """Those that share this code's context."""

    def kind(self, value: Value) -> Kind:
        if value.shape:
            return PTR
        return Kind(element_type(value.dtype), self.lanes if value in self.variance else 0)

    def operand(self, value: Value, like: Value | None = None) -> Operand:
        """`value`, as a vector if `like` is one."""
        if value.region:
            operand = self.operands[value]
        elif value.shape:
            operand = self.unit.table(value)
        else:
            operand = self.kind(value).constant(value.const)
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
        self.unwind(self.w.invert(self.w.any(self.mask)))

    def region(self, region: Region) -> None:
        last_uses = {x: op for op in region.ops for x in op.free_values() if x.region is region}
        self.used.update(last_uses, region.results)
        ending: dict[Op, list[Value]] = {}
        for value, op in last_uses.items():
            if value.shape:
                ending.setdefault(op, []).append(value)
        for op in region.ops:
            self.inside = region
            self.operands.update(zip(op.results, self.emit(op), strict=True))
            self.after(op, ending.get(op, ()))

    def emit(self, op: Op) -> Sequence[Operand]:
        return self.rules[op](self, op, [*map(self.operand, op.operands)]) or ()

    def after(self, op: Op, ended: Sequence[Value]) -> None:
        """Runs after each op, with the buffers that it was the last to use."""

    def elementwise(self, op: Op, operands: Sequence[Operand]) -> Sequence[Operand]:
        result = op.results[0]
        if result in self.variance.strides:
            firsts = [
                self.buffers.firsts.get(x, y) for x, y in zip(op.operands, operands, strict=True)
            ]
            self.buffers.firsts[result] = arithmetic.instruction(self.w, op, firsts)
        return [arithmetic.instruction(self.w, op, [self.operand(x, result) for x in op.operands])]

    def allocate(self, op: Op, shape: Sequence[Operand]) -> Operand:
        """A buffer that does not fit on the stack."""
        raise InternalError("a library subroutine cannot have a large array")

    def greatest(self, count: Operand) -> Operand:
        """Of the active lanes' counts."""
        return self.w.greatest(count, self.mask) if count.kind.lanes else count

    def back_edge(self, op: Op, lanes: int) -> None:
        """Runs at the end of each trip."""

    # Subroutines

    def context(self) -> list[Operand]:
        """What a subroutine is given besides its arguments. In one, these are its parameters."""
        return []

    def for_subroutine(self, variance: Variance) -> Emitter:
        return Emitter(self.unit, self.lanes, variance)

    def before_return(self) -> None:
        """Runs ahead of each way out of the function."""

    @contextlib.contextmanager
    def fuel_handed_over(self) -> Iterator[None]:
        """Around a call of code that may poll."""
        yield

    def call(self, op: Op, operands: Sequence[Operand]) -> Sequence[Operand]:
        """A library function needs no context, so all the code of a module shares it."""
        body, lanes = op.attrs["callee"].function.body, self.kind(op.results[0]).lanes
        pairs = zip(body.params, operands, strict=True)
        seeds = {param: None for param, x in pairs if x.kind.lanes}
        if (key := (body, lanes, *seeds)) not in self.unit.subroutines:
            callee = Emitter(self.unit, lanes, Variance(body, seeds))
            self.unit.subroutines[key] = callee.define_subroutine([*map(self.kind, op.results)])
        return self.enter(self.unit.subroutines[key], [*operands, *[self.mask] * bool(lanes)])

    def ufunc_loop(self, op: Op, operands: Sequence[Operand]) -> Sequence[Operand]:
        if self.unit.ufunc_loops is None:
            raise UnsupportedError(
                f"`{op.attrs['ufunc'].__name__}` is computed by SciPy's own code, on the CPU only.",
                'Use backend="native".',
                op.location,
            )
        self.unit.ufunc_loops.add(loop := ufuncs.Loop(op.attrs["ufunc"], ops.ufunc_loop.codes(op)))
        given = [self.operand(x, op.results[0]) for x in op.operands]
        mask = self.mask if op.results[0] in self.variance else I1.constant(True)
        return ufuncs.emit(self.w, loop, given, mask)

    def invoke(self, op: Op, operands: Sequence[Operand]) -> Sequence[Operand]:
        if (variance := self.variance.in_callee(op)) not in self.subroutines:
            callee = self.for_subroutine(variance)
            callee.subroutines, callee.buffers.stack_left = self.subroutines, SUBROUTINE_STACK
            self.subroutines[variance] = callee.define_subroutine([*map(self.kind, op.results)])
        arguments = [*self.context(), *operands, *[self.mask] * bool(self.lanes)]
        return self.enter(self.subroutines[variance], arguments)

    def enter(self, subroutine: Subroutine, arguments: Sequence[Operand]) -> Sequence[Operand]:
        w, (name, kinds, exits) = self.w, subroutine
        record = _record(kinds)
        with self.fuel_handed_over() if exits else contextlib.nullcontext():
            given = w.let(record, f"call fastcc {record} {name}({', '.join(map(str, arguments))})")
        results = [w.let(kind, f"extractvalue {given}, {k}") for k, kind in enumerate(kinds)]
        for number, label in enumerate(exits, 1):
            w.leave_if(w.binary("icmp eq", results[-1], number), label)
        return results[: len(results) - bool(exits)]

    def subroutine_body(self) -> None:
        self.region(self.variance.body)

    def define_subroutine(self, kinds: Sequence[Kind]) -> Subroutine:
        """The body that `variance` is for, with results of these kinds."""
        w, body, context = self.w, self.variance.body, self.context()
        params = [w.fresh(self.kind(param)) for param in body.params]
        self.operands.update(zip(body.params, params, strict=True))
        if self.lanes:
            params.append(mask := w.fresh(Kind("i1", self.lanes)))
            self.mask = mask
        self.subroutine_body()
        exits = [label for label in self.EXITS if label in w.targets]
        results = [
            w.splat(self.operand(x), y.lanes) for x, y in zip(body.results, kinds, strict=True)
        ]
        kinds = [*kinds, *[I64] * bool(exits)]
        for number, label in enumerate([None, *exits]):
            if label:
                w.begin(label)
                results = [Operand(x.kind, "poison") for x in results]
            self.before_return()
            record = Operand(_record(kinds), "poison")
            for k, result in enumerate([*results, I64.constant(number)][: len(kinds)]):
                record = w.let(record.kind, f"insertvalue {record}, {result}, {k}")
            w.do(f"ret {record}")
        name = f"@subroutine{next(self.unit.module.symbols)}"
        signature = f"{_record(kinds)} {name}({', '.join(map(str, (*context, *params)))})"
        w.finish(f"define internal fastcc {signature} noinline {self.unit.attributes}")
        return Subroutine(name, kinds, exits)

    # Control flow

    def cond(self, op: Op, operands: Sequence[Operand]) -> Sequence[Operand]:
        if op.operands[0] in self.variance:
            return self.divergent_cond(op)
        w = self.w
        labels, join = [w.label("then"), w.label("else")], w.label("join")
        (test,) = operands
        if is_rare(op.regions[1]):
            w.branch(w.invert(test), labels[1], labels[0], rarely=True)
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
            taken = test if branch is op.regions[0] else w.invert(test)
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

    def while_(self, op: Op, operands: Sequence[Operand]) -> Sequence[Operand]:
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
        self.operands.update(
            zip(body.params, self.widened(test.results[1:], body.params), strict=True)
        )
        with self.diverged(active, done) as emptied_in_body:
            self.region(body)
            returning = self.widened(body.results, test.params)
            for k in frozen:
                returning[k] = w.select(self.mask, returning[k], state[k])
            returning += [self.mask, *copies] if divergent else []
            self.back_edge(op, self.lanes)
        for phi, first, later in zip(phis, entering, returning, strict=True):
            phi.close((first, before), (later, w.block))
        w.jump(head)

        w.begin(done)
        for k, new, old in zip(copied, copies, earlier, strict=True):
            ends = [(new, block) for block in (leaving, *emptied_in_body)]
            results[k] = w.phi(*ends, *((old, block) for block in emptied_in_test))
        return results


Rule: TypeAlias = Callable[[E, Op, Sequence[Operand]], Sequence[Operand] | None]

RULES = Rules[Rule[Emitter]](
    "a library subroutine",
    {
        ops.Elementwise: Emitter.elementwise,
        ops.cond: Emitter.cond,
        ops.while_: lambda self, op, x: self.while_(op, x),
        ops.persist: lambda self, op, x: (),
        memory.seldom: lambda self, op, x: (),
        ops.call: Emitter.call,
        ops.ufunc_loop: Emitter.ufunc_loop,
        memory.invoke: lambda self, op, x: self.invoke(op, x),
        memory.load: lambda self, op, x: [self.buffers.load(op, *x, mask=self.mask)],
        memory.store: lambda self, op, x: self.buffers.store(op, self.inside, *x, mask=self.mask),
        memory.load_run: lambda self, op, x: self.buffers.load_run(op, *x, mask=self.mask),
        memory.store_run: lambda self, op, x: self.buffers.store_run(op, *x, mask=self.mask),
        memory.allocate: lambda self, op, x: [self.buffers.on_stack(op) or self.allocate(op, x)],
        memory.within: lambda self, op, x: [
            self.w.offset(x[0], memory_type(op.results[0].dtype), x[1])
        ],
        derivatives.upper_bound: lambda self, op, x: [self.greatest(x[0])],
    },
    excludes=(
        *(Computed, Private, ops.undefined, ops.Reporting, ops.apply, ops.pfor, ops.chunked),
        *(derivatives.Bookkeeping, memory.Send, memory.launch, memory.gemm, gangs.GangOp),
        *(memory.growable, memory.reserve, memory.room, memory.call_routine, memory.TapeBlock),
    ),
)
"""Lowering removes the first group that is excluded. The others need a run-time system."""


class Subroutine(NamedTuple):
    name: str
    kinds: Sequence[Kind]
    """Of its results. If it has `exits`, the last is which one it took, from 1."""
    exits: Sequence[str]


def _record(kinds: Sequence[Kind]) -> Kind:
    return Kind(f"{{{', '.join(map(str, kinds))}}}")


class Unit:
    """The module being written, with the tables and subroutines that its functions share."""

    def __init__(self, attributes: str, *, is_hosted: bool) -> None:
        """`is_hosted` says that the code will run in this process."""
        self.ufunc_loops: set[ufuncs.Loop] | None = set() if is_hosted else None
        self.module = Module()
        self.attributes = attributes
        self._tables: dict[Value, Operand] = {}
        self.subroutines: dict[Hashable, Subroutine] = {}

    def table(self, value: Value) -> Operand:
        if value not in self._tables:
            self._tables[value] = self.module.table(value.const)
        return self._tables[value]
