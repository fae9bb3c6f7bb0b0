"""Rewriting a body so that a gang can leave it at each stop, and another enter it there.

Control flow stays structured. The code before a stop, in each region around it, becomes one side of
a uniform branch, whose other side fetches the same values from their shelves.
"""

from collections.abc import Sequence
from functools import partial

from loopwise import ir, ops
from loopwise.ir import INDEX, Effect, Op, Region, Type, Value
from loopwise.ops import gangs, memory
from loopwise.transforms.compact.placement import Place, Stop, crossing, elements
from loopwise.transforms.rewrite import Rewriter, beside
from loopwise.transforms.simplify import prune


def make_resumable(body: Region, stops: Sequence[Stop]) -> Region:
    """A copy, in the same parent."""
    rewriter = _Resumer(body, stops)
    with beside(body) as copy:
        rewriter.copy_params(body.params)
        rewriter.make_shelves()
        rewriter.inline(body)
    prune(copy)
    return copy


class _Resumer(Rewriter):
    def __init__(self, body: Region, stops: Sequence[Stop]) -> None:
        super().__init__()
        self.stops = {stop.place: stop for stop in stops}
        self.numbers: dict[Place, int] = {}
        self.firsts: dict[Op, int] = {}
        """For each op that has stops inside, the lowest of their numbers."""
        self.shelves: dict[Value, Value] = {}
        self.allocated: set[Op] = set()
        """The buffers that were made early, since they outlive code that a gang may skip."""
        self.idle: dict[Region, Value] = {}
        """For a loop's body, the lane-trips that the gang has wasted in the loop."""
        self.number(body)

    def number(self, region: Region) -> None:
        for position, op in enumerate([*region.ops, None]):
            if Place(region, position) in self.stops:
                self.numbers[Place(region, position)] = len(self.numbers) + 1
            before = len(self.numbers)
            for nested in op.regions if op else ():
                self.number(nested)
            if op and len(self.numbers) > before:
                self.firsts[op] = before + 1

    def make_shelves(self) -> None:
        for value in dict.fromkeys(x for stop in self.stops.values() for x in stop.live):
            size, carried = elements(value), bool(value.shape) or value.op is None
            (self.shelves[value],) = gangs.shelf(dtype=value.dtype, size=size, varying=carried)
        # A loop is entered with one state, whether the stop is in its test or in its body.
        for test, body in (op.regions for op in self.firsts if op.primitive is ops.while_):
            for in_test, in_body in zip(test.params, body.params, strict=True):
                self.shelves[in_test] = self.shelves[in_body]

    def fetch(self, value: Value) -> Value:
        """Anything will do for a value that no stop needs."""
        if value not in self.shelves:
            return ir.constant(0, value.dtype)
        return gangs.fetch(self.shelves[value], ops.as_value(0))[0]

    def inline(self, region: Region) -> list[Value]:
        self.up_to(region, len(region.ops), stopping=True)
        return self.values(region.results)

    def up_to(self, region: Region, end: int, *, stopping: bool) -> None:
        """Copy the ops before `end`; and with `stopping`, any stop just after them.

        The last stop among them, or op with stops, sees to all that is before it.
        """
        places = range(end + stopping)
        stop = max((k for k in places if Place(region, k) in self.stops), default=-1)
        holder = max((k for k in range(end) if region.ops[k] in self.firsts), default=-1)
        if stop > holder:
            self.stop(Place(region, stop))
        elif holder >= 0:
            self.enter(Place(region, holder))
        self.copy(op for op in region.ops[max(stop, holder + 1) : end] if op not in self.allocated)

    def enter(self, place: Place) -> None:
        """Copy an op that has stops inside, and all before it."""
        op = place.region.ops[place.position]
        if op.primitive is ops.cond:
            self.skippable(place, self.firsts[op], stopping=True)
            self.bind(op.results, self.op(op))
        else:
            init = self.skippable(place, self.firsts[op], op, stopping=True)
            self.bind(op.results, self.loop(op, init))

    def skippable(
        self, place: Place, first: int, loop: Op | None = None, *, stopping: bool
    ) -> Sequence[Value]:
        """Copy the code before `place`, for a gang that seeks no stop from `first` on.

        Gives the state with which to enter `loop`.
        """
        region, kept = place.region, crossing(place)
        buffers, scalars = [x for x in kept if x.shape], [x for x in kept if not x.shape]
        init, state = (loop.operands, loop.regions[1].params) if loop else ((), ())
        for buffer in buffers:
            if buffer.op and buffer.op not in self.allocated:
                self.allocated.add(buffer.op)
                (self.copies[buffer],) = self.op(buffer.op)

        def skip() -> Sequence[Value]:
            for buffer in filter(self.shelves.__contains__, buffers):
                self.refill(buffer)
            return [*map(self.fetch, (*scalars, *state)), ops.as_value(0)]

        def run() -> Sequence[Value]:
            self.up_to(region, place.position, stopping=stopping)
            return [*self.values((*scalars, *init)), self.idle.get(region, ops.as_value(0))]

        *found, idle = ops.branch(_seeks(first), skip, run)
        self.idle[region] = idle
        for value, copy in zip(scalars, found, strict=False):
            self.copies[value], copy.known_bounds = copy, copy.known_bounds or value.known_bounds
        return found[len(scalars) :]

    def moved(self, buffer: Value) -> ir.Dim:
        """How many of its elements move. A worker's room never shrinks while lanes wait."""
        if not buffer.made_by(memory.growable):
            return elements(buffer)
        return ops.minimum(memory.room(self.value(buffer)), elements(buffer))

    def refill(self, buffer: Value) -> None:
        shelf, copy = self.shelves[buffer], self.value(buffer)
        ops.repeat(self.moved(buffer), lambda k: memory.store(copy, k, *gangs.fetch(shelf, k)))

    def loop(self, op: Op, init: Sequence[Value]) -> Sequence[Value]:
        """The loop, which also carries a count of idle lanes."""
        ir.current().location, regions = op.location, []
        for region in op.regions:
            with ir.current().nested(repeats=True) as copy:
                self.copy_params(region.params)
                self.idle[region] = copy.add_param(Type(INDEX))
                results = self.loop_test(op) if region is op.regions[0] else self.inline(region)
                copy.results = [*results, self.idle[region]]
            regions.append(copy)
        return ir.current().emit(ops.while_, [*init, ops.as_value(0)], regions, **op.attrs)[:-1]

    def loop_test(self, loop: Op) -> Sequence[Value]:
        """A gang that seeks a stop in the body has passed the test, and must not repeat effects."""
        test, body = loop.regions
        plain = all(op.effect <= Effect.GUARDED and op not in self.firsts for op in test.ops)
        if plain and test.results[1:] == test.params:
            return self.inline(test)
        passed, idle = [ir.constant(True), *self.values(test.params)], self.idle[test]
        seeks_body = _seeks(self.numbers[Place(body, 0)])
        results = ops.branch(seeks_body, passed.copy, lambda: self.inline(test))
        self.idle[test] = idle
        return results

    def stop(self, place: Place) -> None:
        """Copy all before a stop, and add the stop."""
        stop, number = self.stops[place], self.numbers[place]
        if place.position:
            self.skippable(place, number, stopping=False)
        (idle,) = gangs.arrive(stop=number)
        if not place.position:
            idle = self.idle[place.region] = ops.add(self.idle[place.region], idle)

        def wait() -> None:
            for value in stop.live:
                self.stow(value, number)
            gangs.wait(stop=number)

        impatient = ops.less(stop.patience, idle)
        for buffer in (x for x in stop.live if x.made_by(memory.growable)):
            fits = ops.less_equal(memory.room(self.value(buffer)), elements(buffer))
            impatient = ops.bitwise_and(impatient, fits)
        ops.when(impatient, lambda: ops.when(gangs.may_wait(stop=number)[0], wait))

    def stow(self, value: Value, stop: int) -> None:
        stow, copy = partial(gangs.stow, self.shelves[value], stop=stop), self.value(value)
        if value.shape:
            ops.repeat(self.moved(value), lambda k: stow(k, memory.load(copy, k)))
        else:
            stow(ops.as_value(0), copy)


def _seeks(first: int) -> Value:
    return ops.less_equal(first, *gangs.sought())
