"""Where gangs stop, and how many wasted lanes they put up with first.

A divergent loop gets a stop at the start of its body. The lanes that it lets go are a thin gang, so
the loops around it get one too, and so does any heavy code that follows.
"""

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from loopwise import ops
from loopwise.ir import Op, Region, Value
from loopwise.ops import derivatives, memory
from loopwise.transforms.variance import Variance
from loopwise.transforms.work import trip_work, work

MOVED_ELEMENTS = 4096
"""The most that one lane takes into a queue."""
GROWN_ELEMENTS = 32
"""A gang moves only while each growable buffer has no more room than this. Stacks seldom have."""
REGROUPING = 24
"""The work of stopping and resuming, apart from moving values."""
INNER_TRIPS = 2
"""An inner loop wastes this many more trips first. Rejection and retry loops seldom get there."""
MAX_STOPS = 16
"""In one kernel. Each adds code, and a queue to every worker."""
HEAVY = 4
"""Code is worth a stop if it takes this many times the work of one."""
LEAST_IDLE = 1 / 16
"""The share of its lanes that a gang may lack without stopping, however heavy the code ahead."""
SLOWDOWN = 1.125, 3
"""Packed lanes differ in their counters. A trip may grow by this factor and this work for that."""


class Place(NamedTuple):
    """Just before the op at `position`."""

    region: Region
    position: int


Path: TypeAlias = tuple[Place, ...]
"""The ops that enclose a place, outermost first, and then that place."""
Uses: TypeAlias = Callable[[Any], Iterable[Value]]
"""The free values of an op or a region."""


@dataclass
class Stop:
    place: Place
    live: list[Value]
    """All that a lane needs to go on from here."""
    patience: int
    """The lanes that may be idle: summed over the trips so far, if this starts a loop's body."""


def place_stops(body: Region, lanes: int, move_cost: float) -> list[Stop]:
    planner = _Planner(body, lanes, move_cost)
    stops: dict[Place, Stop] = {}
    for path in _loop_starts(body, ()):
        if len(stops) == MAX_STOPS:
            break
        needed = planner.stops_for(path)
        more = stops | {stop.place: stop for stop in needed}
        if needed and len(more) <= MAX_STOPS and planner.can_mix(_loops(path)):
            stops = more
    return list(stops.values())


def _loop_starts(region: Region, around: Path) -> Iterator[Path]:
    for position, op in enumerate(region.ops):
        if "rare" in op.attrs:
            continue
        path = (*around, Place(region, position))
        if op.primitive is ops.while_:
            yield *path, Place(op.regions[1], 0)
        for nested in op.regions:
            yield from _loop_starts(nested, path)


def _enclosing(path: Path) -> list[Op]:
    return [region.ops[position] for region, position in path[:-1]]


def _loops(path: Path) -> list[Op]:
    return [op for op in _enclosing(path) if op.primitive is ops.while_]


def elements(value: Value) -> int:
    """The size of a scalar or a buffer. Very large if the buffer cannot be moved."""
    if not value.shape:
        return 1
    if value.made_by(memory.growable):
        return GROWN_ELEMENTS
    allocation = value.made_by(memory.allocate)
    if not allocation or any(size.const is None for size in allocation.operands):
        return MOVED_ELEMENTS + 1
    return math.prod(int(size.const) for size in allocation.operands)


def crossing(place: Place, uses: Uses = Op.free_values) -> list[Value]:
    """The results of the ops before a place that the rest of its region uses."""
    region, position = place
    later = set(region.results).union(*map(uses, region.ops[position:]))
    return [x for op in region.ops[:position] for x in op.results if x in later]


def _live(path: Path, uses: Uses) -> list[Value] | None:
    """The values from before the end of `path` that are used after it, if all of them can move."""
    defined: list[Value] = []
    used: set[Value] = set()
    for depth, place in enumerate(path):
        region, position = place
        if any(op.primitive is derivatives.upper_bound for op in region.ops[:position]):
            return None
        params, encloses = region.params if depth else [], depth < len(path) - 1
        defined += [*params, *crossing(place, uses)]
        used.update(params, region.results)
        used.update(*map(uses, region.ops[position + encloses :]))
    for op in _enclosing(path):
        loops = op.primitive is ops.while_
        used.update(*map(uses, op.regions) if loops else [op.operands])
    if sum(map(elements, defined)) > MOVED_ELEMENTS:
        return None
    return [x for x in defined if x in used]


class _Planner:
    def __init__(self, body: Region, lanes: int, move_cost: float) -> None:
        self.body = body
        self.lanes = lanes
        self.move_cost = move_cost
        self.variance = Variance(body, {body.params[0]: 1})
        # The loops of a nest ask the same of the code around them.
        uses = functools.cache(lambda code: code.free_values())
        self.live = functools.cache(lambda path: _live(path, uses))
        self.work = functools.cache(lambda op: work([op], self.variance))
        self.trip_work = functools.cache(lambda loop: trip_work(loop, self.variance))
        self.rigid: set[Op] = set()
        """Loops that mixed lanes would slow, as they would with any loop inside them."""

    def moving(self, live: list[Value] | None) -> float:
        return REGROUPING + self.move_cost * sum(map(elements, live or ()))

    def stops_for(self, path: Path) -> list[Stop]:
        """All the stops that it takes to compact one loop, or none if that cannot be, or pay."""
        loops = _loops(path)
        if not self.is_worth_trying(loops):
            return []
        stops = []
        thin = 0.0  # The work that the lanes which are let go do before they can stop in turn.
        for depth, (region, position) in enumerate(path[:-1]):
            op, after = region.ops[position], Place(region, position + 1)
            live = self.live((*path[:depth], after))
            rest, moving = sum(map(self.work, region.ops[after.position :])), self.moving(live)
            if rest <= HEAVY * moving:
                thin += rest
            elif live is None:
                return []
            else:
                stops.append(Stop(after, live, int(self.lanes * max(moving / rest, LEAST_IDLE))))
                thin = moving
            if op.primitive is ops.while_:
                start = Place(op.regions[1], 0)
                live = self.live((*path[: depth + 1], start))
                if live is None or self.work(op) < HEAVY * self.moving(live):
                    return []
                trips = (self.moving(live) + thin) / self.trip_work(op)
                trips += 0 if op is loops[0] else INNER_TRIPS
                stops.append(Stop(start, live, int(self.lanes * trips)))
                thin = self.moving(live)
        return stops

    def is_worth_trying(self, loops: list[Op]) -> bool:
        """Whether the last of these nested loops diverges."""
        divergent = [loop.regions[0].results[0] in self.variance for loop in loops]
        if "library" in loops[-1].attrs and not all(divergent):
            return False  # A sampler's retries are too few to give up a uniform loop for.
        return divergent[-1] and self.rigid.isdisjoint(loops)

    def can_mix(self, loops: list[Op]) -> bool:
        """Whether lanes can be at any trips of all these nested loops. It is slow to find out."""
        carried = {param: None for loop in loops for param in loop.regions[0].params}
        mixed = Variance(self.body, {self.body.params[0]: 1} | carried)
        factor, allowance = SLOWDOWN
        slowed = [
            loop
            for loop in loops
            if trip_work(loop, mixed) > factor * self.trip_work(loop) + allowance
        ]
        if slowed:
            self.rigid.add(loops[-1])
        return not slowed and all(loop.regions[0].results[0] in mixed for loop in loops)
