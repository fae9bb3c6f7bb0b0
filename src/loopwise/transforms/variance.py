"""Which values of a `pfor` body are *uniform* across its lanes or batch, and which are *varying*.

A value varies if it is computed from one that does, or if lanes can reach it by different paths.
Lanes that have left a loop keep a copy of their results while the state runs on without them, so a
counter stays uniform inside a loop that each lane leaves at its own time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping

from loopwise import ir, ops
from loopwise.ir import INDEX, Computed, Op, Private, Region, Rules, Structured, Value
from loopwise.ops import derivatives, gangs, memory


class Variance:
    def __init__(self, body: Region, seeds: Mapping[Value, int | None]) -> None:
        """`seeds` are the varying parameters, each with its stride if it has one."""
        self.body = body
        self.varying: set[Value] = set(seeds)
        self.strides = {value: stride for value, stride in seeds.items() if stride is not None}
        """For integers that go up by a constant from each lane to the next, that constant."""
        self.divergence: dict[Region, Region] = {}
        """For each region, the outermost one around it that runs with the same lanes."""
        size = -1
        while size != len(self.varying):
            size = len(self.varying)
            self._region(body, body)
        for op in body.walk() if self.strides else ():
            if op.results and op.results[0] in self.varying and (stride := self._stride(op)):
                self.strides[op.results[0]] = stride

    def __contains__(self, value: Value) -> bool:
        return value in self.varying

    def is_ragged(self, array: Value) -> bool:
        """Whether its shape varies."""
        return not self.varying.isdisjoint(array.shape)

    def in_callee(self, op: Op) -> Variance:
        """That of the function which `op` calls."""
        function = op.callee
        assert function
        pairs = zip(function.body.params, op.operands, strict=True)
        seeds = {param: None for param, operand in pairs if operand in self}
        return function.derive((Variance, *seeds), lambda: Variance(function.body, seeds))

    def reach(self) -> Iterator[tuple[Op, Variance]]:
        """Each op of the body and of the functions that it calls, with the variance there."""
        found = [self]
        for variance in found:
            for op in variance.body.walk():
                yield op, variance
                if op.callee and (inner := variance.in_callee(op)) not in found:
                    found.append(inner)

    def diverges(self) -> bool:
        """Whether lanes ever part."""
        inner = {variance for _, variance in self.reach()}
        return any(same is not x.body for x in inner for same in x.divergence.values())

    def has_divergent_loop(self) -> bool:
        loops = ((op, variance) for op, variance in self.reach() if ir.is_loop(op))
        return any(not variance.varying.isdisjoint(ir.controls(op)) for op, variance in loops)

    def _region(self, region: Region, same_lanes: Region) -> None:
        self.divergence[region] = same_lanes
        for op in region.ops:
            RULES[op](self, op, same_lanes)

    def _spread(self, sources: Iterable[Value], targets: Iterable[Value]) -> None:
        if not self.varying.isdisjoint(sources):
            self.varying.update(targets)

    def _by_operands(self, op: Op, same_lanes: Region) -> None:
        self._spread(op.operands, op.results)

    def _structured(self, op: Op, same_lanes: Region) -> None:
        if ir.structure(op).stacks:
            self._region(op.regions[0], same_lanes)
            self._spread(op.free_values(), op.results)
            return
        flows, controls = ir.flows(op), ir.controls(op)
        for flow in flows:
            self._spread(flow.entries, flow.params)
        for region in op.regions:
            self._region(region, same_lanes if self.varying.isdisjoint(controls) else region)
            for flow in flows:
                self._spread(flow.yields, flow.params)
        for flow in flows:
            self._spread((*flow.sources, *controls), [flow.result])

    def _write(self, buffer: Value, op: Op, same_lanes: Region) -> None:
        """A buffer of the body's own varies if lanes may not all write the same to it."""
        if buffer.op and buffer.region in self.divergence:
            self._spread(op.operands, [buffer])
            if self.divergence[buffer.region] is not same_lanes:
                self.varying.add(buffer)

    def _routine(self, op: Op, same_lanes: Region) -> None:
        for buffer in memory.call_routine.written(op):
            self._write(buffer, op, same_lanes)

    def _block(self, op: Op, same_lanes: Region) -> None:
        """A tape's blocks are laid out as it is."""
        both = op.operands[0], op.results[0]
        self._spread(both, both)

    def _call(self, op: Op, same_lanes: Region) -> None:
        for position in op.attrs.get("lent", ()):
            self._write(op.operands[position], op, same_lanes)
        inner = self.in_callee(op)
        pairs = zip(op.results, inner.body.results, strict=True)
        self.varying.update(result for result, returned in pairs if returned in inner)

    def _stride(self, op: Op) -> int | None:
        is_linear = op.primitive in (ops.add, ops.subtract, ops.multiply)
        if not is_linear or op.results[0].dtype != INDEX:
            return None
        a, b = (self.strides.get(x) if x in self else 0 for x in op.operands)
        if a is None or b is None:
            return None
        if op.primitive is ops.multiply:
            factors = [int(x.const) for x in op.operands if x.const is not None]
            return (a + b) * factors[0] if factors else None
        return a + b if op.primitive is ops.add else a - b


RULES = Rules[Callable[[Variance, Op, Region], None]]("lanes")
RULES.of(Computed, Private, ops.undefined, ops.Reporting, ops.persist)(Variance._by_operands)
RULES.of(derivatives.Bookkeeping, gangs.GangOp, memory.gemm, memory.Send)(Variance._by_operands)
RULES.of(memory.load, memory.load_run, memory.store_run, memory.within)(Variance._by_operands)
RULES.of(Structured)(Variance._structured)
RULES.of(memory.call_routine)(Variance._routine)
RULES.of(memory.TapeBlock)(Variance._block)
RULES.of(ops.apply, memory.invoke)(Variance._call)
RULES.of(memory.store)(lambda self, op, same_lanes: self._write(op.operands[0], op, same_lanes))
RULES.of(derivatives.push, gangs.stow)(lambda v, op, _: v._spread(op.operands, op.operands[:1]))
RULES.of(gangs.shelf)(lambda self, op, _: self.varying.update(op.results * op.attrs["varying"]))
RULES.of(memory.allocate, memory.growable, memory.reserve, memory.room)(lambda self, op, _: None)
RULES.of(memory.launch, memory.seldom, derivatives.upper_bound)(lambda self, op, _: None)
