"""What lowering must know about an array before it meets the array's uses."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from loopwise import ir, ops
from loopwise.ir import Function, Op, Region, Value
from loopwise.ir.dataflow import Dataflow, Edges, summary, through_regions
from loopwise.ops import derivatives, unbounded
from loopwise.transforms.sizes import is_small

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
        self._scan(body, set())
        indexed = [op.operands[0] for op in self.live_after if _computes_index(op)]
        self.addressed = Dataflow(body, _same_array).reached(indexed) if indexed else set()
        """The arrays that are indexed at run time, in this state or an earlier or later one."""
        self.block_tapes = {op.operands[0] for op in self.live_after if _tapes_large_array(op)}
        """The tapes that hold large arrays."""
        self.padded = _worth_padding(body, self.live_after)
        """The arrays whose rows are to be equally far apart in all lanes."""
        products = (op for op in self.live_after if op.primitive is ops.matmul)
        self.repeated_factors = {
            op.operands[1] for op in products if not self.used_once(op.operands[1])
        }
        """The right factors of matrix products that may be used many times."""

    def used_once(self, value: Value) -> bool:
        """Whether there is one use, and it runs no more often than the definition."""
        region: Region | None = self._users[value][0] if len(self._users[value]) == 1 else None
        while region and region is not value.region and not region.repeats:
            region = region.parent
        return region is value.region

    def is_only_yielded(self, value: Value) -> bool:
        """By a branch or a trip."""
        home = value.region
        assert home
        return home.parent is not None and self._users[value] == [home] and value in home.results

    def _scan(self, region: Region, live_out: set[Value]) -> set[Value]:
        """The arrays that are live on entry to `region`."""
        live = live_out | self._use(region.results, region)
        for op in reversed(region.ops):
            live.difference_update(op.results)
            if op.regions and op.regions[0].repeats:
                live |= _arrays(value for nested in op.regions for value in nested.free_values())
            self.live_after[op] = frozenset(live)
            operands = self._use(op.operands, region)
            for victim in _arrays(operand for operand, _ in _updates(op)):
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


def _tapes_large_array(op: Op) -> bool:
    moves = op.primitive in (derivatives.push, derivatives.pop)
    return moves and not is_small((op.results or op.operands)[-1].shape)


def _computes_index(op: Op) -> bool:
    """Whether `op` indexes, by a run-time value, an array that is too large for selects."""
    writes = op.primitive in (ops.update, ops.scatter)
    if not writes and op.primitive not in (ops.view, ops.gather):
        return False
    computed = any(index.const is None for index in op.operands[1 + writes :])
    return computed and (ir.static_size(op.operands[0].shape) or 0) > SELECTED_SIZE


def _worth_padding(body: Region, every: Collection[Op]) -> set[Value]:
    """All states of the arrays that are written in parts, and whose rows have run-time lengths.

    One that is reshaped or passed to a function must have no gaps.
    """
    updated = (op.operands[0] for op in every if op.primitive is ops.update)
    ragged = [x for x in updated if ir.static_size(x.shape[1:]) is None]
    if not ragged:
        return set()
    graph = Dataflow(body, _same_array)
    dense = (x for op in every if op.primitive is ops.reshape or op.callee for x in op.operands)
    return graph.reached(ragged) - graph.reached(dense)


def _updates(op: Op) -> list[tuple[Value, Value]]:
    """Each operand that `op` may overwrite, and the result that is its later state."""
    if op.primitive in (ops.update, ops.scatter, unbounded.write, unbounded.sum_):
        return [(op.operands[0], op.results[0])]
    if op.callee:
        return [(op.operands[k], op.results[j]) for k, j in updated_in_place(op.callee).items()]
    return [*zip(op.operands, op.results, strict=True)] if ir.is_loop(op) else []


def _later_states(op: Op) -> Edges:
    return through_regions(op) if op.regions else (([x], [y]) for x, y in _updates(op))


def _same_array(op: Op) -> Edges:
    flows = ir.flows(op) if op.regions and not ir.structure(op).stacks else []
    groups = [flow.holders + flow.yields for flow in flows] or _updates(op)
    return ((states, states) for states in map(_arrays, groups))


def updated_in_place(function: Function) -> dict[int, int]:
    """For the position of a large parameter, that of a result which is a later state of it."""

    def pair() -> dict[int, int]:
        body, pairs = function.body, dict[int, int]()
        for k, reached in enumerate(summary(function, _later_states)):
            like = (j for j in reached if body.results[j].type == body.params[k].type)
            free = [j for j in like if j not in pairs.values()]
            if free and not is_small(body.params[k].shape):
                pairs[k] = free[0]
        return pairs

    return function.derive(updated_in_place, pair)
