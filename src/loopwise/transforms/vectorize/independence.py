"""When the trips of a user's loop can run side by side.

Positions and the operands of bounds checks are mostly *affine*: the counter times a constant, plus
something invariant. A comparison of those that holds in the first trip and the last holds in all,
and two accesses with the same slope stay the same distance apart. So a few tests before the loop
show that no check can fail, no index is negative, and no lane needs what a lower one writes.
"""

import itertools
from collections.abc import Iterator

from loopwise import ir, ops
from loopwise.ir import INDEX, Effect, Op, Region, Value
from loopwise.ops import memory
from loopwise.transforms.affine import Affine
from loopwise.transforms.rewrite import Rewriter

FEWEST_LANES = 8


class Dependent(Exception):
    """The trips cannot be shown to be independent."""


class Independence(Affine):
    def __init__(self, loop: Op) -> None:
        """Raises `Dependent` if no tests can show it."""
        super().__init__(loop.regions[1])
        self.pairs: list[tuple[Value, Value]] = []
        """The positions in a buffer of an access and a later one, of which one or both write."""
        for op in (op for op in self.body.walk() if op.primitive is ops.multiply):
            for step in op.operands:  # It is 0 where an array turns out to be broadcast.
                if step.dtype == INDEX and step.bounds == (0, 1) and not self.body.owns(step):
                    self.assumed[step] = ops.as_value(1)
        if "any_order" not in loop.attrs:
            self.analyse()

    def analyse(self) -> None:
        accesses: dict[Value, list[Op]] = {}
        for op in self.body.walk():
            if op.primitive is ops.less and op.operands[1].const == 0 and self.is_steady(op):
                self.assume(op.results[0], False)  # An index that may count from the end.
            elif op.primitive is ops.cond and any(map(_fails, op.regions[0].ops)):
                self.assume(op.operands[0], False)
            elif op.primitive in (memory.load, memory.store):
                accesses.setdefault(op.operands[0], []).append(op)
        self.pairs = [pair for each in accesses.values() for pair in self.conflicts(each)]

    def is_steady(self, comparison: Op) -> bool:
        """Whether it can change only once. With known bounds, an operand does not wrap around."""
        operands = [*map(self.resolved, comparison.operands)]
        slopes = [*map(self.slope, operands)]
        pairs = zip(operands, slopes, strict=True)
        return all(slope == 0 or (slope and x.known_bounds) for x, slope in pairs)

    def assume(self, test: Value, truth: bool) -> None:
        op = test.op if self.body.owns(test) else None
        if not self.body.owns(test) or (op and op.primitive in _ORDERS and self.is_steady(op)):
            if self.assumed.setdefault(test, ir.constant(truth)).const != truth:
                raise Dependent
        elif op and op.primitive is ops.invert:
            self.assume(op.operands[0], not truth)
        elif op and op.primitive is (ops.bitwise_and if truth else ops.bitwise_or):
            for part in op.operands:
                self.assume(part, truth)
        else:
            raise Dependent

    def conflicts(self, accesses: list[Op]) -> Iterator[tuple[Value, Value]]:
        if self.body.owns(accesses[0].operands[0]):
            return
        for store in filter(_stores, accesses):
            if not self.slope(store.operands[1]):
                raise Dependent
        for a, b in itertools.combinations(accesses, 2):
            first, second = self.resolved(a.operands[1]), self.resolved(b.operands[1])
            if (_stores(a) or _stores(b)) and first is not second:
                are_dense = {self.slope(first), self.slope(second)} <= {0, 1}
                if not are_dense or _is_repeated(a, b, self.body):
                    raise Dependent
                if (self.lead(second, first) or 0) in range(1, FEWEST_LANES):
                    raise Dependent
                yield first, second

    def test(self, outer: dict[Value, Value], first: Value, last: Value, width: int) -> Value:
        """Emit whether the trips from `first` to `last` can run `width` at a time."""
        start, end = (_Trip(self, outer, index) for index in (first, last))
        tests = []
        for (value, assumed), trip in itertools.product(self.assumed.items(), (start, end)):
            actual = trip.compute(value) if self.body.owns(value) else outer.get(value, value)
            tests.append(ops.equal(actual, assumed))
        for a, b in self.pairs:
            if self.slope(a) == self.slope(b):
                lead = ops.subtract(start.compute(b), start.compute(a))
                tests.append(ops.bitwise_or(ops.less_equal(lead, 0), ops.less_equal(width, lead)))
            else:
                below, above = (
                    ops.less(end.compute(x), start.compute(y)) for x, y in ((a, b), (b, a))
                )
                tests.append(ops.bitwise_or(below, above))
        return ops.all_of(tests)


_ORDERS = ops.less, ops.less_equal


def _fails(op: Op) -> bool:
    return op.primitive is memory.fail


def _stores(op: Op) -> bool:
    return op.primitive is memory.store


def _is_repeated(a: Op, b: Op, body: Region) -> bool:
    """Whether one of them is in an inner loop, where each may come after the other."""
    inner = (x for op in body.walk() if ir.is_loop(op) for x in op.inner_ops())
    return any(x is a or x is b for x in inner)


class _Trip(Rewriter):
    """Computes affine values, and comparisons of them, for one trip and outside the loop."""

    def __init__(self, independence: Independence, outer: dict[Value, Value], index: Value) -> None:
        super().__init__({independence.index: index})
        self.independence, self.outer = independence, outer

    def compute(self, value: Value) -> Value:
        if not self.independence.body.owns(value := self.independence.resolved(value)):
            return self.outer.get(value, value)
        if value not in self.copies:
            assert value.op and value.op.effect == Effect.PURE
            operands = [*map(self.compute, value.op.operands)]
            (self.copies[value],) = ir.current().emit(value.op.primitive, operands)
        return self.copies[value]
