"""Which values of a `pfor` body are *uniform* across its lanes or batch, and which are *varying*.

A value varies if it is computed from one that does, or if lanes can reach it by different paths.
Lanes that have left a loop keep a copy of their results while the state runs on without them, so a
counter stays uniform inside a loop that each lane leaves at its own time.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from loopwise import ops
from loopwise.ir import INDEX, Op, Region, Value
from loopwise.ops import derivatives, gangs, memory


class Variance:
    def __init__(self, body: Region, seeds: Mapping[Value, int | None]) -> None:
        """`seeds` are the varying parameters, each with its stride if it has one."""
        self.varying: set[Value] = set(seeds)
        self.strides = {value: stride for value, stride in seeds.items() if stride is not None}
        """For integers that go up by a constant from each lane to the next, that constant."""
        self.divergence: dict[Region, Region] = {}
        """For each region, the outermost one around it that runs with the same lanes."""
        size = -1
        while size != len(self.varying):
            size = len(self.varying)
            self._region(body, body)
        for op in body.walk():
            if op.results and op.results[0] in self.varying and (stride := self._stride(op)):
                self.strides[op.results[0]] = stride

    def __contains__(self, value: Value) -> bool:
        return value in self.varying

    def is_private(self, buffer: Value) -> bool:
        return buffer.region in self.divergence and buffer.op is not None

    def _spread(self, sources: Iterable[Value], targets: Iterable[Value]) -> None:
        if not self.varying.isdisjoint(sources):
            self.varying.update(targets)

    def _region(self, region: Region, same_lanes: Region) -> None:
        self.divergence[region] = same_lanes
        for op in region.ops:
            if op.primitive is ops.cond:
                (test,) = op.operands
                for branch in op.regions:
                    self._region(branch, branch if test in self else same_lanes)
                    for result, value in zip(op.results, branch.results, strict=True):
                        self._spread([test, value], [result])
            elif op.primitive is ops.while_:
                self._loop(op, same_lanes)
            elif op.regions:
                self._region(op.regions[0], same_lanes)
                self._spread(op.free_values(), op.results)
            elif op.primitive is memory.store:
                buffer = op.operands[0]
                if buffer.region and self.is_private(buffer):
                    self._spread(op.operands, [buffer])
                    if self.divergence[buffer.region] is not same_lanes:
                        self.varying.add(buffer)
            elif op.primitive in (derivatives.push, gangs.stow):
                self._spread(op.operands[1:], op.operands[:1])
            elif op.primitive is gangs.shelf and op.attrs["varying"]:
                self.varying.update(op.results)
            elif op.primitive not in (memory.allocate, derivatives.upper_bound):
                self._spread(op.operands, op.results)

    def _loop(self, op: Op, same_lanes: Region) -> None:
        test, body = op.regions
        proceed, *forwarded = test.results
        for param, *sources in zip(test.params, op.operands, body.results, strict=True):
            self._spread(sources, [param])
        self._region(test, test if proceed in self else same_lanes)
        for value, before, param, result in zip(
            forwarded, test.params, body.params, op.results, strict=True
        ):
            self._spread([value, before], [param, before])
            self._spread([param, proceed], [result])
        self._region(body, body if proceed in self else same_lanes)

    def _stride(self, op: Op) -> int | None:
        if (
            op.primitive not in (ops.add, ops.subtract, ops.multiply)
            or op.results[0].dtype != INDEX
        ):
            return None
        a, b = (self.strides.get(x) if x in self else 0 for x in op.operands)
        if a is None or b is None:
            return None
        if op.primitive is ops.multiply:
            factors = [int(x.const) for x in op.operands if x.const is not None]
            return (a + b) * factors[0] if factors else None
        return a + b if op.primitive is ops.add else a - b
