"""Lane compaction: examples that are still running are packed into full gangs.

A gang in a divergent loop counts the lane-trips that it wastes. Once they have cost as much as
moving would, its running lanes wait in a queue and the finished ones go on, which is the rule of
ski rental: never worse than twice the best choice, and free for a loop that barely diverges. A
queue that holds a whole gang's worth is resumed. Each example runs the same ops on the same values
in whatever lane it is, so its bits cannot change.

Any loop can have a stop, at any depth, unless a tape or a large buffer would have to move with it,
or it is in a function that is not inlined.
For loops that fill tapes, see `ordering`.
"""

from loopwise.ir import Function
from loopwise.ops import memory
from loopwise.transforms.compact.ordering import order_by_trips
from loopwise.transforms.compact.placement import place_stops
from loopwise.transforms.compact.resumption import make_resumable

__all__ = ["compact", "order_by_trips"]


def compact(lowered: Function, move_cost: float) -> Function:
    """Give each launch of examples stops where they pay, in place. `move_cost` is per value."""
    changed = False
    for op in [op for op in lowered.body.walk() if op.primitive is memory.launch]:
        (body, *alone), width = op.regions, op.attrs["width"]
        if width > 1 and (stops := place_stops(body, width, move_cost)):
            op.regions, changed = (make_resumable(body, stops), *alone), True
    return Function(lowered.name, lowered.body) if changed else lowered
