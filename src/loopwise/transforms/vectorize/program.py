"""Choosing the loops whose trips go to lanes, and rewriting them."""

import functools
from collections.abc import Iterator, Sequence

from loopwise import ir, ops
from loopwise.ir import Function, Op, Region, Value
from loopwise.ops import memory
from loopwise.transforms.rewrite import Rewriter, beside
from loopwise.transforms.simplify import remove_dead_code
from loopwise.transforms.variance import Variance
from loopwise.transforms.vectorize.carrying import carry, recurrences
from loopwise.transforms.vectorize.counting import Counting, counting
from loopwise.transforms.vectorize.independence import Dependent, Independence
from loopwise.transforms.width import Vectors, lanes_for, vector_lanes
from loopwise.transforms.work import likely_trips, trip_work

LANES = 8
"""Estimates and reductions take a vector to hold this many, so all processors get the same bits."""
LIGHT = 24
"""The work of a trip that gets four vectors."""
STARTUP = 12
"""The work of masks before a loop and of combining after it."""
ORDERED = 2 * LANES
"""The work of adding a vector's terms in order."""
SCATTERED = 18
"""The work by which a scatter exceeds a gather."""

_IN_LANES = ops.cond, ops.while_, ops.persist, ops.call, ops.ufunc_loop, memory.load, memory.store


def vectorize(lowered: Function, target: Vectors) -> Function:
    def make() -> Function:
        if not any(_has_choices(op) for op in _scalar_ops(lowered.body)):
            return lowered
        return remove_dead_code(_Vectorizer(target).function(lowered))

    return lowered.derive((vectorize, target), make)


def _scalar_regions(op: Op) -> Sequence[Region]:
    is_wide = op.primitive is memory.launch and op.attrs["width"] > 1
    return op.regions[1:] if is_wide else op.regions


def _scalar_ops(region: Region) -> Iterator[Op]:
    for op in region.ops:
        yield op
        for nested in _scalar_regions(op):
            yield from _scalar_ops(nested)


def _has_choices(op: Op) -> bool:
    if op.callee:
        return ops.while_ in op.callee.primitives
    return op.primitive is ops.while_ and bool(counting(op) or recurrences(op))


class _Vectorizer(Rewriter):
    def __init__(self, target: Vectors) -> None:
        super().__init__()
        self.target = target
        self.cost = functools.cache(self._cost)
        self.chosen: dict[Op, tuple[Counting, int]] = {}

    def _cost(self, op: Op) -> float:
        """The least work of an op. Notes a loop in `chosen` if lanes make it so."""
        inner = sum(self.cost(x) for region in op.regions for x in region.ops)
        if op.primitive is not ops.while_:
            return inner + op.primitive.cost(op)
        trips = likely_trips(op)
        scalar: float = trips * inner
        if not (found := counting(op)) or not (trial := _tried(found)):
            return scalar
        vector: float = STARTUP + -(-trips // LANES) * _vector_work(trial)
        if vector < scalar or "tile" in op.attrs:
            self.chosen[op] = found, self.width(trial)
        return 1 if "tile" in op.attrs else min(vector, scalar)

    def op(self, op: Op) -> Sequence[Value]:
        if op.callee:
            attrs = op.attrs | {"function": vectorize(op.callee, self.target)}
            return ir.current().emit(op.primitive, self.values(op.operands), (), **attrs)
        if op.primitive is memory.launch:
            scalar = _scalar_regions(op)
            regions = [(self if x in scalar else self.verbatim()).region(x) for x in op.regions]
            return ir.current().emit(op.primitive, self.values(op.operands), regions, **op.attrs)
        if op.primitive is ops.while_ and self.cost(op) and op in self.chosen:
            return self.in_lanes(*self.chosen[op])
        if op.primitive is ops.while_ and (found := recurrences(op)):
            return carry(op, found, self.copies)
        return super().op(op)

    def in_lanes(self, found: Counting, width: int) -> Sequence[Value]:
        loop, init, limit = found.loop, self.values(found.loop.operands), self.value(found.limit)
        independence = Independence(loop)
        is_safe = independence.test(self.copies, init[0], ops.subtract(limit, 1), width)
        assumed = self.copies | independence.assumed
        return ops.branch(
            is_safe,
            lambda: _copy(loop, assumed, init, width=width),
            lambda: _copy(loop, self.copies, init),
        )

    def width(self, trial: Counting) -> int:
        """Trips overlap in the processor anyway, so several vectors only save counting."""
        loop, body = trial.loop, trial.loop.regions[1]
        work = trip_work(trial.loop, trial.variance())
        vectors = 4 if work <= LIGHT else 2 if work <= 4 * LIGHT else 1
        if "combine" in loop.attrs:
            width = LANES * vectors
        elif any(map(ir.is_loop, body.walk())):
            width = loop.attrs.get("tile") or lanes_for(body, self.target)
        else:
            width = vector_lanes(body, self.target) * vectors
        while width > LANES and width >= 2 * loop.attrs.get("max_trips", width):
            width //= 2
        return width


def _vector_work(trial: Counting) -> float:
    """Of one vector of trips."""
    variance, ordered = trial.variance(), sum(x.step is not None for x in trial.accumulators)
    scatters = sum(_scatters(op, variance) for op in trial.loop.regions[1].ops)
    return trip_work(trial.loop, variance) + ORDERED * ordered + SCATTERED * scatters


def _scatters(op: Op, variance: Variance) -> int:
    if op.primitive is memory.store:
        return op.operands[1] in variance and variance.strides.get(op.operands[1]) not in (1, 2)
    inner = sum(_scatters(x, variance) for region in op.regions for x in region.ops)
    return inner * (likely_trips(op) if ir.is_loop(op) else 1)


class _Assuming(Rewriter):
    """Leaves out the ops whose results have copies from the start."""

    def __init__(self, copies: dict[Value, Value]) -> None:
        super().__init__(copies)
        self.given = copies

    def op(self, op: Op) -> Sequence[Value]:
        if op.primitive in (ops.less, ops.less_equal) and op.results[0] in self.given:
            return [self.given[op.results[0]]]
        return super().op(op)


def _copy(
    loop: Op, copies: dict[Value, Value], init: Sequence[Value], **marks: int
) -> Sequence[Value]:
    regions = [*map(_Assuming(copies).region, loop.regions)]
    ir.current().location = loop.location
    return ir.current().emit(ops.while_, init, regions, **loop.attrs, **marks)


def _tried(found: Counting) -> Counting | None:
    """The loop as it would be in lanes, if it can run there."""
    loop, body = found.loop, found.loop.regions[1]
    if not all(map(_suits_lanes, body.walk())):
        return None
    try:
        assumed, trial = Independence(loop).assumed, found
    except Dependent:
        return None
    if assumed:
        with beside(body) as scratch:
            _copy(loop, assumed, loop.operands)
        trial = found._replace(loop=scratch.ops[-1])
    variance, body = trial.variance(), trial.loop.regions[1]
    stores = (op for op in body.walk() if op.primitive is memory.store)
    apart = all(op.operands[1] in variance or op.operands[0] in variance for op in stores)
    return trial if apart and not any(op.primitive is memory.fail for op in body.walk()) else None


def _suits_lanes(op: Op) -> bool:
    """Checks may still be shown not to fail."""
    return isinstance(op.primitive, ops.Elementwise) or op.primitive in (*_IN_LANES, memory.fail)
