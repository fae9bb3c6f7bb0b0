"""Batching the `pfor` ops of a function, a chunk of examples at a time."""

import contextlib
import functools
from collections.abc import Callable, Collection, Sequence

from loopwise import ir, ops
from loopwise.ir import Function, Op, Region, Value
from loopwise.ops import derivatives, dims
from loopwise.transforms.batch.control import Batch, Unbatchable
from loopwise.transforms.rewrite import Replacer, Rewriter
from loopwise.transforms.silencing import speaks
from loopwise.transforms.simplify import simplify
from loopwise.transforms.sizes import likely_size
from loopwise.transforms.variance import Variance

CHUNKS = ((2**18, 2**14), (2**19, 512), (2**24, 4))
"""Bytes that a chunk's largest array may take, each to reach so many examples. Small chunks stay in
cache, but BLAS repays packing a shared matrix only for a chunk that is larger than the matrix."""


def batch(function: Function, chosen: Callable[[Op], bool], threads: int) -> Function:
    """Batch each outermost `pfor` that is `chosen`. Gives `function` itself if there is none.

    A function that prints or calls back is left alone, since a batch would change the order.
    """
    wanted = [op for op in function.body.walk() if op.primitive is ops.pfor and chosen(op)]
    if not wanted or any(map(speaks, function.body.reach())):
        return function
    inner = (x for op in wanted for x in op.inner_ops() if x.primitive is ops.pfor)
    never_empty = {x for x in inner if x.operands[0].bounds[0] > 0}
    batcher = _Batcher(chosen, threads)
    batched = batcher.function(simplify(_InnerBatcher(never_empty).function(function)))
    return simplify(batched) if batcher.changed else function


class _InnerBatcher(Replacer):
    """Batches first the nested `pfor` ops that never diverge, so that what they share is done once.

    One that diverges would leave ragged arrays for the batch around it, and is merged with that.
    """

    def replace(self, op: Op) -> Sequence[Value]:
        (body,), count = op.regions, ops.as_dim(self.value(op.operands[0]))
        variance = Variance(body, {body.params[0]: None})
        if not variance.diverges():
            with contextlib.suppress(Unbatchable), ir.current().tentatively():
                return Batch(variance, count, self.value).examples(body, 0)
        return Rewriter.op(self, op)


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
        return self.verbatim().op(op)

    def in_chunks(self, op: Op) -> Sequence[Value]:
        (body,), total = op.regions, ops.as_dim(self.value(op.operands[0]))
        variance = Variance(body, {body.params[0]: None})

        def chunk(first: Value, count: Value) -> Sequence[Value]:
            can_fail = any(inner.primitive is ops.check for inner in body.reach())
            whole = count if can_fail else None
            return Batch(variance, count, self.value, whole).examples(body, first)

        share = dims.ceiling_divide(total, self.threads)
        return ops.chunked(total, dims.minimum(dims.maximum(share, 1), _chunk(body)), chunk)


def _chunk(body: Region) -> int:
    used = {x for op in body.ops for x in op.free_values()}
    size = _largest(body, {x for x in body.results if x.op and not x.op.regions} - used)
    factors = (x for op in body.reach() if op.primitive is ops.matmul for x in op.operands)
    matrix = max((x.dtype.itemsize * likely_size(x.shape) for x in factors), default=0)
    return max(1, 2 * matrix // size, *(min(room // size, examples) for room, examples in CHUNKS))


def _largest(region: Region, final: Collection[Value] = ()) -> int:
    """The bytes of the largest array for one example, but for results that nothing uses."""
    sizes = [1]
    for op in region.ops:
        for x in () if op.primitive is derivatives.tape else op.results:
            sizes += [x.dtype.itemsize * likely_size(x.shape)] * (x not in final)
        copies = likely_size((ops.as_dim(op.operands[0]),)) if op.primitive is ops.pfor else 1
        sizes += (copies * _largest(nested) for nested in op.regions)
        if callee := op.callee:
            sizes.append(callee.derive(_largest, functools.partial(_largest, callee.body)))
    return max(sizes)
