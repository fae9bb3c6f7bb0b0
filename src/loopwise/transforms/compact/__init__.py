"""Lane compaction: examples that are still running are packed into full gangs.

A gang in a divergent loop counts the lane-trips that it wastes. Once they have cost as much as
moving would, its running lanes wait in a queue and the finished ones go on, which is the rule of
ski rental: never worse than twice the best choice, and free for a loop that barely diverges. A
queue that holds a whole gang's worth is resumed. Each example runs the same ops on the same values
in whatever lane it is, so its bits cannot change.

Any loop can have a stop, at any depth, unless a tape or a large buffer would have to move with it.
For loops that fill tapes, see `ordering`.
"""

from loopwise.ir import Region
from loopwise.transforms.compact.ordering import order_by_trips
from loopwise.transforms.compact.placement import place_stops
from loopwise.transforms.compact.resumption import make_resumable

__all__ = ["compact", "order_by_trips"]


def compact(body: Region, lanes: int, move_cost: float) -> Region:
    """The body of a launch, with stops where they pay. `move_cost` is that of one value."""
    stops = place_stops(body, lanes, move_cost)
    return make_resumable(body, stops) if stops else body
