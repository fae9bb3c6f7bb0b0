"""Cutting very long runs of scalar code into functions.

LLVM's simplifier and register allocator take time quadratic in the branches of one function. A call
for each thousand ops costs nothing at run time, and makes that time linear. Loops and arrays stay
where they are, so no fusion or compaction is lost.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from loopwise import ops
from loopwise.ir import Function, Op, Region, Value
from loopwise.transforms.rewrite import Rewriter

PIECE = 1024
"""Ops. Only runs of more than two pieces are cut."""


def cut_long_runs(function: Function) -> Function:
    regions = [function.body]
    for op in function.body.reach():
        regions += [op.callee.body] if op.callee else op.regions
    if any(len(region.ops) > 2 * PIECE for region in regions):
        return _Cutter().function(function)
    return function


def _is_plain(op: Op) -> bool:
    if op.primitive is ops.cond:
        inner = (each for region in op.regions for each in region.ops)
        return not any(x.shape for x in op.results) and all(map(_is_plain, inner))
    is_simple = isinstance(op.primitive, ops.Elementwise) or op.primitive in (ops.check, ops.call)
    return is_simple and not any(x.shape for x in (*op.operands, *op.results))


def _pieces(region: Region) -> Iterator[Sequence[Op]]:
    """All its ops, in order: those to be moved in groups, and the others one by one."""
    for is_plain, group in itertools.groupby(region.ops, _is_plain):
        run = [*group]
        size = PIECE if is_plain and len(run) > 2 * PIECE else 1
        yield from (run[start : start + size] for start in range(0, len(run), size))


def _function(piece: Sequence[Op], inputs: Iterable[Value], outputs: list[Value]) -> Function:
    copier, part = Rewriter(), Region(None)
    part.ops, part.results = [*piece], outputs
    return copier.define("piece", inputs, lambda: copier.inline(part))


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
            outputs = [x for op in piece for x in op.results if x in needed]
            self.bind(outputs, ops.apply(_function(piece, given, outputs), self.values(given)))
        return self.values(region.results)
