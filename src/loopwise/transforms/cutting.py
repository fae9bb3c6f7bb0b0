"""Cutting very long runs of code into functions.

LLVM's simplifier and register allocator take time quadratic in the branches of one function. A call
for each thousand scalar ops costs nothing at run time, and makes that time linear. Loops stay where
they are, so no compaction is lost. So do arrays, except outside all loops and branches: there the
layers of a deep network each become loops, and a call among them costs a copy of what it gives.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from loopwise import ir, ops
from loopwise.ir import Computed, Function, Op, Region, Value
from loopwise.ops.unbounded import is_unbounded
from loopwise.transforms.rewrite import Rewriter

PIECE = 1024
"""Scalar ops. Only runs of more than two pieces are cut."""
ARRAY_OP = 16
"""How many of those an op on arrays counts as."""
_FREE = ops.view, ops.undefined


def cut_long_runs(function: Function) -> Function:
    regions = [function.body]
    for op in function.body.reach():
        regions += [op.callee.body] if op.callee else op.regions
    if any(sum(map(_size, region.ops)) > 2 * PIECE for region in regions):
        return _Cutter().function(function)
    return function


def _is_whole_array_op(op: Op) -> bool:
    values = *op.operands, *op.results
    computes = isinstance(op.primitive, Computed) or op.primitive is ops.undefined
    is_outermost = any(x.region and not x.region.parent for x in op.results)
    is_static = all(ir.static_size(x.shape) is not None and not is_unbounded(x) for x in values)
    return computes and is_outermost and is_static and any(x.shape for x in values)


def _size(op: Op) -> int:
    return ARRAY_OP if _is_whole_array_op(op) and op.primitive not in _FREE else 1


def _is_plain(op: Op) -> bool:
    if op.primitive is ops.cond:
        inner = (each for region in op.regions for each in region.ops)
        return not any(x.shape for x in op.results) and all(map(_is_plain, inner))
    is_simple = isinstance(op.primitive, ops.Elementwise) or op.primitive in (ops.check, ops.call)
    return is_simple and not any(x.shape for x in (*op.operands, *op.results))


def _pieces(region: Region) -> Iterator[Sequence[Op]]:
    """All its ops, in order: those to be moved in groups, and the others one by one."""
    runs = itertools.groupby(region.ops, lambda op: _is_plain(op) or _is_whole_array_op(op))
    for may_move, group in runs:
        run = [*group]
        most = PIECE if may_move and sum(map(_size, run)) > 2 * PIECE else 1
        piece, size = list[Op](), 0
        for op in run:
            piece.append(op)
            size += _size(op)
            if size >= most or op is run[-1]:
                yield piece
                piece, size = [], 0


def _function(piece: Sequence[Op], inputs: Iterable[Value], outputs: list[Value]) -> Function:
    copier, part = Rewriter(), Region(None)
    part.ops, part.results = [*piece], outputs
    return copier.define("piece", inputs, lambda: copier.inline(part))


def _views_to_repeat(piece: Sequence[Op], needed: set[ir.Dim]) -> list[Op]:
    """A view may be far larger than its array. So the caller makes it, and `needed` grows."""
    views = []
    for op in reversed(piece):
        if op.primitive in _FREE and op.results[0] in needed:
            views.append(op)
            needed.update(op.operands)
    return views[::-1]


class _Cutter(Rewriter):
    descends = True

    def inline(self, region: Region) -> list[Value]:
        pieces = [*_pieces(region)]
        inputs = [{x: None for op in piece for x in op.free_values()} for piece in pieces]
        for piece, used in zip(pieces, inputs, strict=True):
            for result in (x for op in piece for x in op.results):
                used.pop(result, None)
        arrays = (x for op in region.walk() for x in op.results)
        needed = {*region.results, *itertools.chain(*inputs, *(x.shape for x in arrays))}
        for piece, given in zip(pieces, inputs, strict=True):
            if len(piece) == 1:
                self.copy(piece)
                continue
            views = _views_to_repeat(piece, needed)
            outputs = [x for op in piece if op not in views for x in op.results if x in needed]
            self.bind(outputs, ops.apply(_function(piece, given, outputs), self.values(given)))
            self.copy(views)
        return self.values(region.results)
