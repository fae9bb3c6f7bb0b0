"""Dead-code removal, and the copy that lets the builder fold, share and hoist what is left."""

from collections.abc import Mapping

from loopwise import ir, ops
from loopwise.ir import Effect, Function, Op, Region, Value
from loopwise.ir.structured import Flow
from loopwise.ops import memory
from loopwise.transforms.induction import bound_loop_state
from loopwise.transforms.rewrite import Rewriter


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
        self.flows: dict[Value, tuple[Op, Flow]] = {}
        """For the results of ops with regions, and the parameters that carry them."""
        for op in body.walk():
            for region in op.regions:
                self.owners.update(dict.fromkeys(region.ops, op))
            for flow in ir.flows(op) if op.regions else ():
                self.flows.update(dict.fromkeys(flow.holders, (op, flow)))
            if op.effect == Effect.WRITES and not op.regions:
                for target in op.primitive.written(op):
                    self.writers.setdefault(target, []).append(op)
                    if target.region and target.region.depth < body.depth:
                        self.keep(op)
            elif not op.regions and ops.must_run(op):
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
            self.pending += ir.controls(op) if op.regions else op.operands
            if op in self.owners:
                self.keep(self.owners[op])

    def trace(self, value: Value) -> None:
        """Mark what a live value is computed from."""
        self.pending += (size for size in value.shape if isinstance(size, Value))
        for writer in self.writers.get(value, ()):
            self.keep(writer)
            self.pending += writer.results if writer.primitive is memory.push_block else ()
        if value in self.flows:
            op, flow = self.flows[value]
            self.keep(op)
            self.pending += flow.result, *flow.sources
        elif value.op:
            self.keep(value.op)

    def sweep(self, region: Region) -> None:
        region.ops = [op for op in region.ops if op in self.ops]
        region.shared = {}
        for op in region.ops:
            if op.regions:
                ir.structure(op).retain(op, [result in self.values for result in op.results])
            for nested in op.regions:
                self.sweep(nested)
