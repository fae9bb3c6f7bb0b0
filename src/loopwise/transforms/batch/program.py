"""Batching the `pfor` ops of a function, a chunk of examples at a time."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence

from loopwise import ir, ops
from loopwise.ir import Callee, Function, Op, Region, Value
from loopwise.ops import derivatives, dims
from loopwise.transforms.batch.control import Batch, Unbatchable, batched_form
from loopwise.transforms.batch.cost import likely_size
from loopwise.transforms.batch.rules import Varying
from loopwise.transforms.rewrite import Rewriter
from loopwise.transforms.simplify import simplify
from loopwise.transforms.variance import Variance

CHUNKS = ((2**18, 2**14), (2**19, 512), (2**24, 4))
"""Bytes that a chunk's largest array may take, each to reach so many examples. Small chunks stay in
cache, but BLAS repays packing a shared matrix only for a chunk that is larger than the matrix."""


def batch(function: Function, chosen: Callable[[Op], bool], threads: int) -> Function:
    """Batch each outermost `pfor` that is `chosen`. Gives `function` itself if there is none.

    A function that prints is left alone, since a batch would change the order.
    """
    every = list(function.body.walk())
    wanted = any(op.primitive is ops.pfor and chosen(op) for op in every)
    if not wanted or ops.notify in function.primitives:
        return function
    batcher = _Batcher(chosen, threads)
    inner = {
        x for op in every if op.primitive is ops.pfor and chosen(op) for x in op.regions[0].walk()
    }
    batched = batcher.function(simplify(_InnerBatcher(inner).function(function, {})), {})
    return simplify(batched) if batcher.changed else function


class _InnerBatcher(Rewriter):
    """Batches first the nested `pfor` ops that never diverge, so that what they share is done once.

    One that diverges would leave ragged arrays for the batch around it, and is merged with that.
    """

    def __init__(self, nested: set[Op]) -> None:
        super().__init__()
        self.nested = nested

    def op(self, op: Op) -> Sequence[Value]:
        if op.primitive is ops.pfor and op in self.nested and op.operands[0].bounds[0] > 0:
            (body,), count = op.regions, ops.as_dim(self.value(op.operands[0]))
            variance = Variance(body, {body.params[0]: None})
            if not variance.diverges():
                with contextlib.suppress(Unbatchable), ir.current().tentatively():
                    examples = Batch(variance, count, self.value)
                    examples.known[body.params[0]] = Varying(ops.iota(count), start=0)
                    return [*map(examples.run(body).stacked, body.results)]
        return super().op(op)


class _Batcher(Rewriter):
    def __init__(self, chosen: Callable[[Op], bool], threads: int) -> None:
        super().__init__()
        self.chosen = chosen
        self.threads = threads
        self.changed = False

    def op(self, op: Op) -> Sequence[Value]:
        if op.primitive is not ops.pfor:
            return super().op(op)
        if self.chosen(op) and not op.attrs["masked"]:
            with contextlib.suppress(Unbatchable), ir.current().tentatively():
                results, self.changed = self.in_chunks(op), True
                return results
        untouched = Rewriter()
        untouched.copies = self.copies
        return untouched.op(op)

    def in_chunks(self, op: Op) -> Sequence[Value]:
        (body,), total = op.regions, ops.as_dim(self.value(op.operands[0]))
        variance = Variance(body, {body.params[0]: None})

        def chunk(first: Value, count: Value) -> Sequence[Value]:
            can_fail = any(inner.primitive is ops.check for inner in body.reach())
            examples = Batch(variance, count, self.value, count if can_fail else None)
            examples.known[body.params[0]] = Varying(ops.add(ops.iota(count), first), start=first)
            return [*map(examples.run(body).stacked, body.results)]

        share = dims.floor_divide(dims.add(total, self.threads - 1), self.threads)
        return ops.chunked(total, dims.minimum(dims.maximum(share, 1), _chunk(body)), chunk)


def _chunk(body: Region) -> int:
    size = _largest(body)
    factors = (x for op in body.reach() if op.primitive is ops.matmul for x in op.operands)
    matrix = max((x.dtype.itemsize * likely_size(x.shape) for x in factors), default=0)
    return max(1, 2 * matrix // size, *(min(room // size, examples) for room, examples in CHUNKS))


def _largest(region: Region) -> int:
    """The bytes of the largest array, for one example."""
    sizes = [1]
    for op in region.ops:
        for x in () if op.primitive is derivatives.tape else op.results:
            sizes.append(x.dtype.itemsize * likely_size(x.shape))
        copies = likely_size((ops.as_dim(op.operands[0]),)) if op.primitive is ops.pfor else 1
        sizes += (copies * _largest(nested) for nested in op.regions)
        if callee := op.callee:
            sizes.append(callee.derive(_largest, functools.partial(_largest, callee.body)))
    return max(sizes)


def batch_callee(callee: Callee) -> Function:
    """The callee as a function of a count, which is not zero, and of vectors of that length."""
    function = callee.function

    def make() -> Function:
        variance = Variance(function.body, dict.fromkeys(function.body.params))
        return batched_form(function, variance, stack_all=True)

    return function.derive(batch, make)
