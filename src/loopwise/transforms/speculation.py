"""Derivatives of loops over long arrays, for a first try at a call in which all is finite.

A derivative multiplies by `scale`, whose tests for zeros cost more than the product. They matter
only where a zero meets infinity or NaN, and there a plain product is NaN. So a value that is made
from plain products, by ops that pass NaN on, is either exact or NaN. Such a loop runs without the
tests, and its results are checked. If one is NaN, the call runs again as it was written.

A `trace` that needs some number from outside the loop to be zero is dropped in the same way.
"""

from collections.abc import Iterator, Sequence

from loopwise import ir, ops
from loopwise.ir import Function, Message, Op, Region, Value
from loopwise.ir.dataflow import Dataflow, Edges, through_regions
from loopwise.ops import unbounded
from loopwise.transforms.rewrite import Rewriter
from loopwise.transforms.simplify import simplify
from loopwise.transforms.sizes import is_small


class Surprise(Exception):
    """What a speculative function took for granted does not hold for some example."""


_SURPRISE = Message("surprise", lambda values: Surprise(), None, is_refusal=True)
"""As a refusal, no mask hides it."""

_PASSING = (
    *(ops.add, ops.subtract, ops.negative, ops.multiply, ops.fma, ops.scale, ops.trace, ops.select),
    *(ops.view, ops.update, ops.reshape, ops.gather),
    *(unbounded.read, unbounded.write, unbounded.sum_, unbounded.extent),
)
"""Each element that these give is NaN, or is what it would be had no operand become NaN."""


def speculative(function: Function) -> Function | None:
    """None if no loop would gain, or if Python would hear from both tries."""
    if ops.scale not in function.primitives or {ops.notify, ops.foreign} & function.primitives:
        return None
    loops = dict(_candidates(function.body))
    return simplify(_Speculator(loops).function(function)) if loops else None


def _candidates(region: Region) -> Iterator[tuple[Op, set[Value]]]:
    """The outermost loops that suit, each with its values that may have become NaN."""
    for op in region.ops:
        if ir.is_loop(op) and (doubtful := _doubtful(op)):
            yield op, doubtful
        else:
            for nested in op.regions:
                yield from _candidates(nested)


def _is_long_scaling(op: Op) -> bool:
    return op.primitive is ops.scale and not is_small(op.results[0].shape)


def _edges(op: Op) -> Edges:
    if op.regions:
        return through_regions(op)
    return [(op.operands, [x for x in op.results if x.dtype.kind == "f"])]


def _passes_nan(op: Op) -> bool:
    is_sum = op.primitive in (ops.reduce, ops.scatter) and op.attrs["combine"] is ops.add
    return is_sum or op.primitive in _PASSING or op.primitive in (ops.cond, ops.while_)


def _doubtful(loop: Op) -> set[Value]:
    """Empty unless it has scalings, whose results reach nothing that could hide a NaN."""
    code = [*loop.inner_ops()]
    seeds = [op.results[0] for op in code if _is_long_scaling(op)]
    if not seeds:
        return set()
    doubtful = Dataflow(Region.of([loop]), _edges).reached(seeds)
    users = (op for op in code if not doubtful.isdisjoint(op.operands))
    return doubtful if all(map(_passes_nan, users)) else set()


def _gates(loop: Op) -> Iterator[Value]:
    """The conditions from outside the loop without which its traces are nothing."""
    traces = (op for op in loop.inner_ops() if op.primitive is ops.trace)
    return (x for op in traces for x in ops.trace.gates(op) if not loop.regions[0].owns(x))


class _Speculator(Rewriter):
    def __init__(self, loops: dict[Op, set[Value]]) -> None:
        super().__init__()
        self.loops = loops
        self.doubtful = {x for values in loops.values() for x in values}

    def op(self, op: Op) -> Sequence[Value]:
        if op in self.loops:
            return self.loop(op)
        if op.primitive is ops.scale and op.results[0] in self.doubtful:
            return [ops.fma(*self.values(op.operands), 0)]  # Like `scale`, it gives +0 for a zero.
        return super().op(op)

    def loop(self, op: Op) -> Sequence[Value]:
        gates = {x: self.value(x) for x in _gates(op)}
        for gate, copy in gates.items():
            ops.check(ops.invert(copy), _SURPRISE)
            self.copies[gate] = ir.constant(False)
        results = super().op(op)
        self.copies |= gates
        for result, copy in zip(op.results, results, strict=True):
            if result in self.doubtful:
                _require_no_nan(copy)
        return results


def _require_no_nan(x: Value) -> None:
    if unbounded.is_unbounded(x):
        x = unbounded.read(x, 0, (unbounded.extent(x),))
    total = ops.sum_all(x)
    ops.check(ops.equal(total, total), _SURPRISE)
