"""Dead-code removal, and the copy that lets the builder fold, share and hoist what is left."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeVar

from loopwise import ops
from loopwise.ir import Effect, Function, Op, Region, Value
from loopwise.transforms.induction import bound_loop_state
from loopwise.transforms.rewrite import Rewriter

T = TypeVar("T")


def simplify(function: Function, fixed: Mapping[Value, Value] | None = None) -> Function:
    """An optimized copy, without the parameters in `fixed` (see `Rewriter.function`)."""
    bound_loop_state(function := remove_dead_code(function))
    return remove_dead_code(Rewriter().function(function, fixed or {}))


def remove_dead_code(function: Function) -> Function:
    prune(function.body)
    return Function(function.name, function.body)


def prune(region: Region) -> None:
    """Drop, in place, the ops, results and loop state that no result or effect depends on."""
    _Marks(region).sweep(region)


class _Marks:
    def __init__(self, body: Region) -> None:
        self.values: set[Value] = set()
        self.ops: set[Op] = set()
        self.pending = list(body.results)
        self.owners: dict[Op, Op] = {}
        """For each nested op, the op whose region it is in."""
        self.writers: dict[Value, list[Op]] = {}
        self.slots: dict[Value, tuple[Op, int]] = {}
        """For the values that a `while` carries, the loop and the position in its state."""
        for op in body.walk():
            for region in op.regions:
                self.owners.update(dict.fromkeys(region.ops, op))
                if op.primitive is ops.while_:
                    self.slots.update((param, (op, k)) for k, param in enumerate(region.params))
            if op.effect == Effect.WRITES and not op.regions:
                self.writers.setdefault(target := op.operands[0], []).append(op)
                if target.region and target.region.depth < body.depth:
                    self.keep(op)
            elif op.effect == Effect.ACTS and not op.regions:
                self.keep(op)
                self.pending += op.results
        while self.pending:
            value = self.pending.pop()
            if value not in self.values and value.region and value.region.depth >= body.depth:
                self.values.add(value)
                self.trace(value)

    def keep(self, op: Op) -> None:
        if op not in self.ops:
            self.ops.add(op)
            self.pending += op.regions[0].results[:1] if op.primitive is ops.while_ else op.operands
            if op in self.owners:
                self.keep(self.owners[op])

    def trace(self, value: Value) -> None:
        """Mark what a live value is computed from."""
        self.pending += (size for size in value.shape if isinstance(size, Value))
        for writer in self.writers.get(value, ()):
            self.keep(writer)
        if value in self.slots:
            loop, k = self.slots[value]
            self.pending.append(loop.results[k])
        elif op := value.op:
            self.keep(op)
            if op.primitive is ops.while_:
                k, (test, body) = op.results.index(value), op.regions
                self.pending += [op.operands[k], test.results[k + 1], body.results[k]]
            elif op.regions:
                k = op.results.index(value)
                self.pending += (region.results[k] for region in op.regions)

    def sweep(self, region: Region) -> None:
        region.ops = [op for op in region.ops if op in self.ops]
        region.shared = {}
        for op in region.ops:
            if not op.regions:
                continue
            live = [result in self.values for result in op.results]
            op.results = tuple(_where(live, op.results))
            if op.primitive is ops.while_:
                op.operands = tuple(_where(live, op.operands))
            for nested in op.regions:
                extra = len(nested.results) - len(live)
                nested.results = _where([True] * extra + live, nested.results)
                if op.primitive is ops.while_:
                    nested.params = _where(live, nested.params)
                self.sweep(nested)


def _where(flags: Sequence[bool], items: Sequence[T]) -> list[T]:
    return [item for flag, item in zip(flags, items, strict=True) if flag]
