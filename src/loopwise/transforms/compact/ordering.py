"""Full gangs under reverse mode, where lanes cannot move: they share their tapes.

A *pilot*, the body without its derivatives, runs first and counts each example's trips. It has no
tapes, so it can be compacted. The whole body then runs on the examples in order of their counts.
The pilot keeps every check, so failures still come in the plain loop's order. It runs on a sample
first, and goes on only if the sample's lanes would be poorly used.
"""

from collections.abc import Sequence
from functools import partial

from loopwise import ir, ops
from loopwise.ir import FLOAT, INDEX, Dim, Function, Op, Region, Type, Value
from loopwise.ops import derivatives, dims, gangs, memory
from loopwise.transforms.lower.loops import in_threads, launch
from loopwise.transforms.rewrite import Replacer, Rewriter, beside
from loopwise.transforms.simplify import prune, remove_dead_code
from loopwise.transforms.variance import Variance

SAMPLE_GANGS, SAMPLE_LANES = 8, 16
LEAST_EXAMPLES = 2048
POOR_USE = 0.6
"""Below this share of active lanes, what is saved pays for the pilot."""
BLOCK = 4096
"""Examples are sorted within blocks, so that their rows stay near each other."""
CLASSES = 256
CLASS_BITS = 3
"""A trip count's class is its exponent as a float, and this many bits of its fraction."""


def order_by_trips(lowered: Function) -> Function:
    chosen = {op for op in lowered.body.ops if _gains(op)}
    return remove_dead_code(_Orderer(chosen).function(lowered)) if chosen else lowered


def _bounds_trips(op: Op) -> bool:
    return op.primitive is derivatives.upper_bound and "of_room" not in op.attrs


def _counts(region: Region) -> list[Value]:
    """The trips of the outermost reversed loops."""
    own = [op.operands[0] for op in region.ops if _bounds_trips(op)]
    return own + [count for op in region.ops for count in _inner_counts(op)]


def _inner_counts(op: Op) -> list[Value]:
    """Those in a branch, or in a loop that takes a whole derivative in each trip."""
    if op.primitive is ops.while_:
        body = op.regions[1]
        return _counts(body) if any(x.primitive is derivatives.tape for x in body.walk()) else []
    return [count for branch in op.regions for count in _counts(branch)]


def _gains(op: Op) -> bool:
    if op.primitive is not memory.launch or not op.attrs["lanes"]:
        return False
    (body,) = op.regions
    if op.operands[0].bounds[1] < LEAST_EXAMPLES or not (counts := _counts(body)):
        return False
    if Variance(body, {body.params[0]: 1}).varying.isdisjoint(counts):
        return False
    with beside(body) as pilot:
        pilot.results = [_Pilot(body, {}).trips(pilot.add_param(Type(INDEX)))]
    prune(pilot)
    return not any(x.primitive in (derivatives.tape, memory.send) for x in pilot.reach())


class _Pilot(Rewriter):
    def __init__(self, body: Region, outer: dict[Value, Value]) -> None:
        super().__init__(outer)
        self.body = body

    def trips(self, index: Value) -> Value:
        self.copies[self.body.params[0]] = index
        return self.counting(self.body)[-1]

    def counting(self, region: Region) -> list[Value]:
        """The results, and then the trips of the loops that are reversed here."""
        trips = ops.as_value(0)
        for op in region.ops:
            ir.current().location = op.location
            if _bounds_trips(op):
                trips = ops.add(trips, self.value(op.operands[0]))
            results = self.through(op) if (holds := _inner_counts(op)) else self.op(op)
            self.copies.update(zip(op.results, results, strict=False))
            trips = ops.add(trips, results[-1]) if holds else trips
        return [*self.values(region.results), trips]

    def through(self, op: Op) -> Sequence[Value]:
        """As `counting`, for a branch or a loop."""
        if op.primitive is ops.cond:
            sides = (partial(self.counting, side) for side in op.regions)
            return ops.branch(self.value(op.operands[0]), *sides)

        def step(region: Region, *state: Value) -> Sequence[Value]:
            self.bind(region.params, state[:-1])
            *results, trips = self.counting(region)
            return [*results, ops.add(state[-1], trips)]

        test, body = (partial(step, region) for region in op.regions)
        return ops.loop([*self.values(op.operands), ops.as_value(0)], test, body)

    def op(self, op: Op) -> Sequence[Value]:
        is_store = op.primitive in (memory.store, memory.store_run)
        stores_result = is_store and not self.body.owns(op.operands[0])
        return [] if stores_result or op.primitive is gangs.observe else super().op(op)


class _Reordered(Rewriter):
    """Runs example `order[index]` where `in_order` holds. Otherwise accesses stay contiguous."""

    def __init__(self, outer: dict[Value, Value], in_order: Value, order: Value) -> None:
        super().__init__(outer)
        self.in_order, self.order = in_order, order

    def run(self, body: Region, index: Value) -> None:
        self.original, self.index, order = body.params[0], index, self.order
        (example,) = ops.branch(self.in_order, lambda: [memory.load(order, index)], lambda: [index])
        example.known_bounds = index.known_bounds
        self.apply(body, [example])

    def op(self, op: Op) -> Sequence[Value]:
        if op.primitive not in (memory.load, memory.store) or op.operands[1] is not self.original:
            return super().op(op)
        buffer, example, *rest = self.values(op.operands)
        return ops.branch(
            self.in_order,
            lambda: ir.current().emit(op.primitive, [buffer, example, *rest]),
            lambda: ir.current().emit(op.primitive, [buffer, self.index, *rest]),
        )


class _Orderer(Replacer):
    def replace(self, op: Op) -> Sequence[Value]:
        (body,), count = op.regions, self.value(op.operands[0])
        trips, order = (memory.allocate(INDEX, (count,)) for _ in range(2))

        def pilot(index: Value) -> None:
            memory.store(trips, index, _Pilot(body, self.copies).trips(index))

        def phase(number: Value, examples: list[Value]) -> Sequence[Value]:
            """The sample, and then all examples or none. A loop, so that there is one pilot."""
            launch(examples[0], pilot, **op.attrs)
            return [ops.select(_is_poor(trips), count, 0)]

        def whole(index: Value) -> None:
            _Reordered(self.copies, ops.less(0, piloted), order).run(body, index)

        (piloted,) = ops.branch(
            ops.less(count, LEAST_EXAMPLES),
            lambda: [ops.as_value(0)],
            lambda: ops.counted_loop(2, [ops.as_value(SAMPLE_GANGS * SAMPLE_LANES)], phase),
        )
        blocks = dims.ceiling_divide(piloted, BLOCK)
        in_threads(blocks, lambda block: _sort(trips, order, block, count))
        launch(count, whole, **op.attrs)
        return []


def _is_poor(trips: Value) -> Value:
    """Whether the sample uses its lanes poorly."""
    zero = ir.constant(0.0)

    def gang(number: Value, sums: list[Value]) -> Sequence[Value]:
        def lane(k: Value, state: list[Value]) -> Sequence[Value]:
            count = ops.cast(memory.load(trips, dims.dot([number], [SAMPLE_LANES], k)), zero.dtype)
            return ops.add(state[0], count), ops.maximum(state[1], count)

        used, most = ops.counted_loop(SAMPLE_LANES, [sums[0], zero], lane)
        return used, ops.add(sums[1], most)

    used, run = ops.counted_loop(SAMPLE_GANGS, [zero, zero], gang)
    return ops.less(used, ops.multiply(run, POOR_USE * SAMPLE_LANES))


def _sort(trips: Value, order: Value, block: Dim, count: Value) -> None:
    """A counting sort of one block's examples, the longest first."""
    first = dims.multiply(block, BLOCK)
    size = dims.minimum(dims.subtract(count, first), BLOCK)
    places = memory.allocate(INDEX, (CLASSES,))

    def advance(k: Value) -> Value:
        """The next place for the class of example `k`, which its count's leading bits give."""
        bits = ops.bitcast(ops.cast(memory.load(trips, dims.add(first, k)), FLOAT), to=INDEX)
        level = dims.subtract(ops.right_shift(bits, 52 - CLASS_BITS), 1023 << CLASS_BITS)
        rank = dims.subtract(CLASSES - 1, dims.minimum(dims.maximum(level, 0), CLASSES - 1))
        memory.store(places, rank, ops.add(place := memory.load(places, rank), 1))
        return place

    def accumulate(rank: Value, start: list[Value]) -> Sequence[Value]:
        following = ops.add(start[0], memory.load(places, rank))
        memory.store(places, rank, start[0])
        return [following]

    ops.repeat(CLASSES, lambda rank: memory.store(places, rank, ops.as_value(0)))
    ops.repeat(size, advance)
    ops.counted_loop(CLASSES, [ops.as_value(first)], accumulate)
    ops.repeat(size, lambda k: memory.store(order, advance(k), ops.add(ops.as_value(first), k)))
