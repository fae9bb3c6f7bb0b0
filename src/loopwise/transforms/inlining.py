"""Making functions of regions, and putting functions back where they are called.

A function is inlined if its extra copies would be small, so a helper that is short, or is called
once, costs nothing at run time. The others are compiled once.
"""

import collections
from collections.abc import Iterable, Sequence

from loopwise import ir, ops
from loopwise.errors import Location
from loopwise.ir import BOOL, INDEX, Function, Op, Region, Value
from loopwise.ops import derivatives, unbounded
from loopwise.transforms.rewrite import Rewriter
from loopwise.transforms.simplify import prune, remove_dead_code, simplify
from loopwise.transforms.sizes import SMALL

TRIVIAL_WEIGHT = 24
COPIED_WEIGHT = 2000
"""What the copies of one function may weigh together, beyond the first."""


def weight(code: Iterable[Op]) -> int:
    """Roughly the scalar operations that lowering makes of some ops, with every call inlined."""
    total = 0
    for op in (op for op in code if op.primitive is not ops.persist):
        if op.callee:
            total += weight_of(op.callee)
            continue
        moved = op.operands[1:2] if op.primitive in (ops.update, unbounded.write) else op.results
        size = max((min(ir.static_size(x.shape) or SMALL, SMALL) for x in moved), default=1)
        total += size * (8 if op.primitive is ops.call else 1)
        total += sum(weight(region.ops) for region in op.regions)
    return total


def weight_of(function: Function) -> int:
    return function.derive(weight, lambda: weight(function.body.ops))


def outer_values(region: Region) -> list[Value]:
    """All that a region takes from outside, with the lengths that only its types name."""
    used = _with_lengths(region, region.free_values())
    return [x for x in dict.fromkeys(used) if x.region and not region.owns(x)]


def _with_lengths(region: Region, values: list[Value]) -> list[Value]:
    """The lengths in the types of `values` and of all that `region` defines, and then `values`."""
    typed = [*values, *region.params]
    for op in region.walk():
        typed += *op.results, *(x for nested in op.regions for x in nested.params)
    return ir.lengths(typed) + values


def outline(name: str, region: Region) -> tuple[Function, list[Value]]:
    """A region as a function, and its arguments: the parameters and outer values in use."""
    prune(region)
    operands = [x for op in region.ops for x in op.free_values()]
    used, copier = set(_with_lengths(region, operands + region.results)), Rewriter()
    given = [*(x for x in region.params if x in used), *outer_values(region)]
    given.sort(key=lambda x: bool(x.shape))  # Lengths come before the types that name them.
    return simplify(copier.define(name, given, lambda: copier.inline(region))), given


def call(function: Function, operands: Sequence[Value]) -> Sequence[Value]:
    """Emit a call; or the body, if that is trivial or has to be seen from outside."""
    has_pfor = ops.pfor in function.primitives  # It is launched, batched or sent by its caller.
    is_trivial = weight_of(function) <= TRIVIAL_WEIGHT and ops.while_ not in function.primitives
    if is_trivial or has_pfor or _may_lack_a_slope(function):
        return expand(function, operands)
    results, copier = ops.apply(function, operands), Rewriter()
    copier.bind(function.body.params, operands)
    for op in function.derive(_index_arithmetic, lambda: _index_arithmetic(function.body)):
        copier.bind(op.results, copier.op(op))
    return [copier.copies.get(x, y) for x, y in zip(function.body.results, results, strict=True)]


def expand(function: Function, operands: Sequence[Value]) -> Sequence[Value]:
    """Emit the body in place of a call. The calls in it stay calls."""
    return _Inliner(collections.Counter(), -1).expand(function, operands)


def _index_arithmetic(body: Region) -> list[Op]:
    """The ops that make integer results from the parameters in a few steps.

    A caller repeats them, since it can use an integer as a length only if it knows what that is.
    """
    needs: dict[Value, set[Op]] = {x: set() for x in body.params}
    for op in body.ops:
        known = all(x in needs or not x.region for x in op.operands)
        if known and isinstance(op.primitive, ops.Elementwise) and not op.results[0].shape:
            chain = {op}.union(*(needs.get(x, ()) for x in op.operands))
            if op.results[0].dtype.kind in "biu" and len(chain) <= TRIVIAL_WEIGHT:
                needs[op.results[0]] = chain
    wanted = {op for x in body.results for op in needs.get(x, ())}
    return [op for op in body.ops if op in wanted]


def _may_lack_a_slope(function: Function) -> bool:
    """That is an error unless the slope is dead code, which only the caller can tell."""
    found = map(derivatives.missing.found_in, function.body.reach())
    return function.derive(_may_lack_a_slope, lambda: any(found))


def inline_calls(function: Function, budget: float = COPIED_WEIGHT) -> Function:
    """Gives `function` itself if it calls nothing."""
    uses = _uses(function.body)
    return remove_dead_code(_Inliner(uses, budget).function(function)) if uses else function


def with_calls_inlined(region: Region) -> Region:
    """The same for a region that stands in the present one."""
    if uses := _uses(region):
        prune(region := _Inliner(uses, COPIED_WEIGHT).region(region))
    return region


def _uses(region: Region) -> collections.Counter[Function]:
    return collections.Counter(op.callee for op in region.reach() if op.callee)


class _Inliner(Rewriter):
    def __init__(self, uses: collections.Counter[Function], budget: float) -> None:
        super().__init__()
        self.uses = uses
        self.budget = budget
        self.call_site: Location | None = None
        self.kept: dict[object, Function] = {}

    def locate(self, op: Op) -> Location | None:
        return Location.under(op.location, self.call_site)

    def op(self, op: Op) -> Sequence[Value]:
        if not (function := op.callee) or function not in self.uses:
            return super().op(op)
        operands = self.values(op.operands)
        if (self.uses[function] - 1) * weight_of(function) <= self.budget:
            return self.expand(function, operands)
        # Lengths and flags may have become constants since the function was traced.
        given = dict(zip(function.body.params, operands, strict=True))
        scalars = (x for x in given if x.type in ((INDEX, ()), (BOOL, ())))
        fixed = {x: given[x] for x in scalars if given[x].const is not None}
        if (key := (function, *fixed.items())) not in self.kept:
            inner = _Inliner(self.uses, self.budget)
            inner.kept = self.kept
            self.kept[key] = remove_dead_code(inner.function(function, fixed))
        return ops.apply(self.kept[key], [given[x] for x in given if x not in fixed])

    def expand(self, function: Function, operands: Sequence[Value]) -> list[Value]:
        builder = ir.current()
        outer, self.call_site = self.call_site, builder.location
        results = self.apply(function.body, operands)
        builder.location, self.call_site = self.call_site, outer
        return results
