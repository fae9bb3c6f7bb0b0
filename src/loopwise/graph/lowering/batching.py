"""Each `pfor` as ops on whole arrays: one batch, as an engine has its own threads.

A branch that is safe to run for every example becomes a `select`, which keeps shapes static. Other
branches partition the batch, and loops shrink it, as the batch transform has them do.
"""

import contextlib
from collections.abc import Sequence

from loopwise import ir, ops
from loopwise.ir import Dim, Effect, Function, Op, Region, Type, Value
from loopwise.ops.control import inline
from loopwise.ops.unbounded import Unbounded, is_unbounded
from loopwise.transforms.batch import Batch, Unbatchable, Varying
from loopwise.transforms.rewrite import Rewriter
from loopwise.transforms.simplify import remove_dead_code
from loopwise.transforms.variance import Variance


def batch_all(function: Function) -> Function:
    if not any(op.primitive is ops.pfor for op in function.body.walk()):
        return function
    return remove_dead_code(_Batcher().function(function, {}))


class Speculator(Rewriter):
    """Copies ops, and runs both sides of a branch where neither can fail or loop."""

    def op(self, op: Op) -> Sequence[Value]:
        if op.primitive is not ops.cond or (test := self.value(op.operands[0])).const is not None:
            return super().op(op)
        then, otherwise = map(self.region, op.regions)
        pairs = list(zip(then.results, otherwise.results, strict=True))
        inner = (*then.ops, *otherwise.ops)
        safe = all(x.effect == Effect.PURE and x.primitive is not ops.matmul for x in inner)
        if not safe or any(a.shape != b.shape or is_unbounded(a) for a, b in pairs):
            return ops.cond(test, then, otherwise)
        inline(then)
        inline(otherwise)
        return [ops.select(test, a, b) for a, b in pairs]


class _Batcher(Speculator):
    def __init__(self) -> None:
        super().__init__()
        self.depth = 0

    def op(self, op: Op) -> Sequence[Value]:
        if op.primitive is not ops.pfor:
            return super().op(op) if self.depth else Rewriter.op(self, op)
        self.depth += 1
        count, body = ops.as_dim(self.value(op.operands[0])), self.region(op.regions[0])
        self.depth -= 1
        return in_batch(count, body, nested=self.depth > 0)


def in_batch(count: Dim, body: Region, *, nested: bool = False) -> Sequence[Value]:
    """Emit a `pfor`, batched if it can be. One that diverges is left for the batch around it."""
    (index,) = body.params
    variance = Variance(body, {index: None})

    def run() -> Sequence[Value]:
        examples = Batch(variance, count, lambda outer: outer)
        examples.known[index] = Varying(ops.iota(count), start=0)
        return [*map(examples.run(body).stacked, body.results)]

    def nothing() -> Sequence[Value]:
        return [ops.undefined(Type(x.dtype, (count, *x.shape))) for x in body.results]

    grows = any(isinstance(op.primitive, Unbounded) for op in body.walk())
    if not grows and not (nested and variance.diverges()):
        with contextlib.suppress(Unbatchable), ir.current().tentatively():
            if count != 0 and all(_suits_no_examples(op, variance) for op in body.ops):
                return run()
            return ops.branch(ops.less(0, ops.as_value(count)), run, nothing)
    return ops.pfor(count, body)


def _suits_no_examples(op: Op, variance: Variance) -> bool:
    """Whether the op's batched form is harmless in an empty batch."""
    sizes = (size for x in op.results for size in x.shape if isinstance(size, Value))
    if op.regions or any(size in variance for size in sizes):
        return False
    return op.effect == Effect.PURE or any(x in variance for x in op.results or op.operands[:1])
