"""Ranges, with constant bounds or run-time ones."""

from loopwise import ir, ops
from loopwise.frontend.objects import growing, numbers, protocol
from loopwise.frontend.objects.arrays import Array
from loopwise.frontend.objects.foreign import Immutable
from loopwise.frontend.objects.iterators import ENDLESS, Cursor, Items
from loopwise.frontend.objects.protocol import Object
from loopwise.frontend.trace import failures
from loopwise.frontend.trace.model import Recipe, StandIn, models, recipe
from loopwise.ir import Dim, Value

_BOUNDS = "start", "stop", "step"


class Range(StandIn, Object):
    """A range with run-time bounds."""

    kind = range

    def __init__(self, start: Dim, stop: Dim, step: Dim) -> None:
        self.bounds = start, stop, step
        by = ops.as_value(step)
        failures.require(ops.invert(ops.equal(by, 0)), failures.as_python(lambda: range(0, 0, 0)))
        down = ops.less(by, 0)
        low = ops.select(down, ops.as_value(stop), ops.as_value(start))
        high = ops.select(down, ops.as_value(start), ops.as_value(stop))
        span = ops.subtract(high, low)
        if by.const is None or abs(by.const) != 1:
            span = ops.add(ops.floor_divide(ops.subtract(span, 1), ops.absolute(by)), 1)
        if span.known_bounds is None:  # The subtraction may wrap round.
            span = ops.select(ops.less(low, high), ops.select(ops.less(span, 0), ENDLESS, span), 0)
        self.count = ops.as_dim(ops.maximum(span, 0))

    def at(self, position: Dim) -> object:
        start, stop, step = map(ops.as_value, self.bounds)
        item = ops.add(start, ops.multiply(ops.as_value(position), step))
        # The bounds hold only where the position is in range, so others must not see them.
        region = ir.current().region
        here = isinstance(position, Value) and position.region is item.region is region
        if here and item is not position and step.const is not None:
            (least, most), (low, high) = start.bounds, stop.bounds
            ends = (least, max(high - 1, least)) if step.const > 0 else (min(low + 1, most), most)
            item.known_bounds = max(ends[0], item.bounds[0]), min(ends[1], item.bounds[1])
        return numbers.number(item, weak=True)

    def recipe(self, sent: list[Value], *, bounded: bool) -> Recipe:
        make = recipe(self.bounds, sent)
        return lambda got: range(*make(got))

    def known_length(self) -> Dim:
        return self.count

    def iterate(self) -> object:
        return Cursor(Items(self.count, self.at))

    def getitem(self, key: object) -> object:
        if isinstance(key, slice):
            return protocol.item(self.specialize("This range"), key)
        return self.at(growing.position(key, self.count, "range object"))

    def getattr(self, name: str) -> object:
        if name not in _BOUNDS:
            return super().getattr(name)
        return numbers.length(self.bounds[_BOUNDS.index(name)])

    def specialize(self, what: str) -> object:
        return range(*protocol.specialize(numbers.as_tuple(self.bounds), what))

    def array_like(self) -> object:
        start, _, step = map(ops.as_value, self.bounds)
        return Array.of(ops.add(start, ops.multiply(ops.iota(self.count), step)))


@models(range)
class RealRange(Immutable):
    def as_stand_in(self) -> Range:
        x = self.subject
        return Range(x.start, max(min(x.stop, 2**63 - 1), -(2**63)), x.step)

    def known_length(self) -> Dim:
        return self.as_stand_in().count

    def iterate(self) -> object:
        return self.as_stand_in().iterate()

    def getitem(self, key: object) -> object:
        is_computed = isinstance(key, numbers.Traced)
        return self.as_stand_in().getitem(key) if is_computed else super().getitem(key)
