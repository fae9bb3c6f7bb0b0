"""What lowering must know about an array before it meets the array's uses."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from loopwise import ir, ops
from loopwise.ir import Function, Op, Region, Value
from loopwise.ir.dataflow import Edges, summary, through_regions
from loopwise.transforms.lower.loops import is_small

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
            if op.regions and op.regions[0].repeats:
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
        elif op.callee:
            updated = updated_in_place(op.callee)
            for k, j in updated.items():
                self._relate(op.operands[k], op.results[j])
            return _arrays(op.operands[k] for k in updated)
        elif op.regions and not ir.structure(op).stacks:
            for flow in ir.flows(op):
                self._relate(*flow.holders, *flow.yields)
            return _arrays(x for flow in ir.flows(op) for x in flow.entries)
        return set()


def updated_in_place(function: Function) -> dict[int, int]:
    """For the position of a large parameter, that of a result which is a later state of it."""

    def later_states(op: Op) -> Edges:
        if op.callee:
            return (
                ([op.operands[k]], [op.results[j]]) for k, j in updated_in_place(op.callee).items()
            )
        if op.primitive in (ops.update, ops.scatter):
            return [(op.operands[:1], op.results)]
        return through_regions(op) if op.regions else []

    def pair() -> dict[int, int]:
        body, pairs = function.body, dict[int, int]()
        for k, reached in enumerate(summary(function, later_states)):
            like = (j for j in reached if body.results[j].type == body.params[k].type)
            free = [j for j in like if j not in pairs.values()]
            if free and not is_small(body.params[k].shape):
                pairs[k] = free[0]
        return pairs

    return function.derive(updated_in_place, pair)
