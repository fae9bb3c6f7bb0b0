"""What lowering must know about an array before it meets the array's uses."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from loopwise import ir, ops
from loopwise.ir import Op, Region, Value

SELECTED_SIZE = 4
"""Up to this size, a computed index is a chain of selects. Larger arrays must be in memory."""


def _arrays(values: Iterable[Value]) -> set[Value]:
    return {value for value in values if value.shape and value.region}


class Lifetimes:
    def __init__(self, body: Region) -> None:
        self.live_after: dict[Op, frozenset[Value]] = {}
        """The arrays that outlive each op. For a loop, also the outer ones that it reads."""
        self.outlives: dict[Value, set[Value]] = defaultdict(set)
        """For each array, those that could be overwritten in place were it not for this one."""
        self._users: dict[Value, list[Region]] = defaultdict(list)
        self._family: dict[Value, Value] = {}
        self._indexed: list[Value] = []
        self._scan(body, set())
        self._addressed = {self._root(value) for value in self._indexed}

    def used_once(self, value: Value) -> bool:
        """Whether there is one use, and it runs exactly as often as the definition."""
        return self._users[value] == [value.region]

    def addressed(self, value: Value) -> bool:
        """Whether this array, or an earlier or later state of it, is indexed at run time."""
        return self._root(value) in self._addressed

    def _root(self, value: Value) -> Value:
        path = []
        while value in self._family:
            path.append(value)
            value = self._family[value]
        self._family.update(dict.fromkeys(path, value))
        return value

    def _relate(self, *states: Value) -> None:
        roots = [*{self._root(value): None for value in states if value.shape and value.region}]
        self._family.update((other, roots[0]) for other in roots[1:])

    def _scan(self, region: Region, live_out: set[Value]) -> set[Value]:
        """The arrays that are live on entry to `region`."""
        live = live_out | self._use(region.results, region)
        for op in reversed(region.ops):
            live.difference_update(op.results)
            if op.regions and op.primitive is not ops.cond:
                live |= _arrays(value for nested in op.regions for value in nested.free_values())
            self.live_after[op] = frozenset(live)
            operands = self._use(op.operands, region)
            for victim in self._classify(op):
                for value in live | operands:
                    self.outlives[value].add(victim)
            entries = [self._scan(nested, live) for nested in op.regions]
            live = live.union(operands, *entries)
        return live - set(region.params)

    def _use(self, values: Iterable[Value], region: Region) -> set[Value]:
        values = list(values)
        for value in values:
            if value.shape:
                self._users[value].append(region)
        return _arrays(values)

    def _classify(self, op: Op) -> set[Value]:
        """Note how `op` relates and indexes arrays, and give those that it may overwrite."""
        primitive = op.primitive
        if primitive in (ops.view, ops.update, ops.gather, ops.scatter):
            base = op.operands[0]
            writes = primitive in (ops.update, ops.scatter)
            computed = any(index.const is None for index in op.operands[1 + writes :])
            if computed and (ir.static_size(base.shape) or 0) > SELECTED_SIZE:
                self._indexed.append(base)
            if writes:
                self._relate(base, op.results[0])
                return _arrays([base])
        elif primitive is ops.cond:
            for states in zip(op.results, *(nested.results for nested in op.regions), strict=True):
                self._relate(*states)
        elif primitive is ops.while_:
            test, body = op.regions
            lists = op.results, test.params, test.results[1:], body.params, body.results
            for states in zip(*lists, strict=True):
                self._relate(*states)
            return _arrays(op.operands)
        return set()
