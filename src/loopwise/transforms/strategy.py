"""Which strategy suits a `pfor`. The number of examples plays no part, so it changes no bit.

Lanes make every op several times cheaper, but a gang's arrays are interleaved: mapped rows have to
be gathered, large ones leave the cache, and BLAS cannot take them. With a thread to each example,
whole-array work is as fast as it can be, and scalar work is not vectorized at all. So the two are
estimated for the body as a whole, each op weighted by the trips of the loops around it.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from loopwise import ir, ops
from loopwise.ir import Function, Op, Region, Value
from loopwise.ops import derivatives
from loopwise.ops.routines import run_routine
from loopwise.ops.unbounded import Unbounded, is_unbounded
from loopwise.transforms.rewrite import Replacer
from loopwise.transforms.sizes import likely_size
from loopwise.transforms.variance import Variance

SHARED_MATRIX = 512
"""Products with a shared matrix of this many elements belong in BLAS."""
LONG_ARRAY = 64
"""Examples with only shorter arrays run in lanes, whatever the estimate."""
MODEST_TRIPS = 64
"""Assumed for a loop with no count."""

LANES = 8
"""The estimates are in scalar instructions for one example, and a vector holds this many."""
STARTUP = 8
"""Of a loop over one example's array."""
GATHER = 0.75
"""For each element of a mapped row that moves into a lane, or out of it."""
CACHED = 1024
"""Past this many elements, a gang's arrays leave the nearer caches,"""
UNCACHED = 3
"""and its work on them is this many times slower."""
BLAS_SPEED = 4
"""Against loops in lanes."""


class Preference(NamedTuple):
    strategy: str
    reason: str


def preference(pfor: Op, *, may_batch: bool = True) -> Preference:
    (body,) = pfor.regions
    variance = Variance(body, {body.params[0]: None})
    every = [*variance.reach()]
    is_regular = not any(is_unbounded(x) or v.is_ragged(x) for op, v in every for x in op.results)
    can_batch = may_batch and is_regular
    if can_batch and any(_has_shared_matrix(op, v) for op, v in every):
        return Preference("batch", "its products with a shared matrix become one for the batch")
    moved = (likely_size(x.shape) for x in body.results if x.made_by(ops.view))
    has_routine = any(op.primitive is run_routine for op, _ in every)
    if max([0, *moved, *(_size(op, v) for op, v in every)]) < LONG_ARRAY and not has_routine:
        return Preference("lanes", "an example's arrays are short")
    costs = [*_costs(body, variance, 1), *(_moving(x, variance) for x in body.results)]
    if sum(cost.in_lanes - cost.alone for cost in costs) <= 0:
        return Preference("lanes", "an example does more on single numbers than on whole arrays")
    reason = "an example works on arrays that are long enough to fill the lanes alone"
    has_inner_examples = any(op.primitive is ops.pfor for op, _ in every)
    return Preference("batch" if can_batch and has_inner_examples else "threads", reason)


def give_threads(function: Function, chosen: Callable[[Op], bool]) -> Function:
    """Mark, in a copy, each outermost `pfor` that is to have a thread for each example."""
    marked = {op for op in _outermost(function.body) if chosen(op)}
    return _Marker(marked).function(function) if marked else function


class _Marker(Replacer):
    def replace(self, op: Op) -> Sequence[Value]:
        regions, operands = [*map(self.region, op.regions)], self.values(op.operands)
        return ir.current().emit(ops.pfor, operands, regions, **op.attrs, threads=True)


def _outermost(region: Region) -> Iterator[Op]:
    for op in region.ops:
        if op.primitive is ops.pfor:
            yield op
        elif op.primitive is not ops.chunked:
            yield from (inner for nested in op.regions for inner in _outermost(nested))


def _has_shared_matrix(op: Op, variance: Variance) -> bool:
    shared = [likely_size(x.shape) for x in op.operands if x not in variance]
    return op.primitive is ops.matmul and len(shared) == 1 and shared[0] >= SHARED_MATRIX


class _Cost(NamedTuple):
    in_lanes: float
    alone: float

    def times(self, count: float) -> "_Cost":
        return _Cost(self.in_lanes * count, self.alone * count)


def _size(op: Op, variance: Variance) -> int:
    """The elements that an op goes through. An array whose length varies is taken to be short."""
    if op.regions or op.callee or op.primitive in (ops.view, ops.reshape, ops.undefined):
        return 1
    touches_part = op.primitive in (ops.update, ops.scatter, ops.gather)
    arrays = op.operands[1:] if touches_part else op.operands
    arrays = (*arrays, *op.results) if isinstance(op.primitive, Unbounded) else arrays
    regular = (x for x in arrays if not variance.is_ragged(x) and not is_unbounded(x))
    shapes = [x.shape for x in regular if not x.made_by(derivatives.tape)]
    return max(map(likely_size, shapes), default=1)


def _moving(x: Value, variance: Variance) -> _Cost:
    """Of a row between a mapped array and an example."""
    size = 0 if variance.is_ragged(x) or is_unbounded(x) else likely_size(x.shape)
    return _Cost(GATHER * size, size / LANES)


def _costs(region: Region, variance: Variance, trips: float) -> Iterator[_Cost]:
    for op in region.ops:
        if callee := op.callee:
            inner = variance.in_callee(op)
            yield callee.derive((_costs, inner), functools.partial(_total, inner)).times(trips)
        elif op.regions:
            for nested in op.regions:
                yield from _costs(nested, variance, trips * _trips(op))
        else:
            yield _cost(op, variance).times(trips)


def _total(variance: Variance) -> _Cost:
    costs = [*_costs(variance.body, variance, 1)]
    return _Cost(sum(x.in_lanes for x in costs), sum(x.alone for x in costs))


def _trips(op: Op) -> float:
    if op.primitive is ops.cond:
        return 0.5
    most = op.attrs.get("max_trips", ir.MAX_LENGTH) if ir.is_loop(op) else op.operands[0].bounds[1]
    return int(most if most < ir.MAX_LENGTH // 2 else MODEST_TRIPS)


def _cost(op: Op, variance: Variance) -> _Cost:
    primitive, size = op.primitive, _size(op, variance)
    if primitive is ops.view and op.results[0] in variance and op.operands[0] not in variance:
        return _moving(op.results[0], variance)
    if primitive is run_routine:  # The same code, but on copies, and a gang takes one thread.
        return _Cost(UNCACHED * size, 0)
    work = size * (primitive.cost(op) if primitive is ops.call or size == 1 else 1)
    if primitive is ops.reduce and size == 1:  # Its own cost is for the longest that it could be.
        work = min(work, LONG_ARRAY)
    if primitive is ops.matmul:
        work = likely_size(op.operands[0].shape + op.results[0].shape[-1:])
    in_lanes = min(work, 2**40) / LANES + (UNCACHED * size / LANES if size > CACHED else 0)
    if size <= LANES * 2:
        return _Cost(in_lanes, work)
    return _Cost(in_lanes, STARTUP + work / LANES / (BLAS_SPEED if primitive is ops.matmul else 1))
