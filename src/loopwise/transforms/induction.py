"""Ranges for the integers that loops carry, with which the builder folds checks away.

An integer that each trip moves by a small step cannot get far, and one that only ever grows stays
above its start. Inside the body, whatever the loop's test compared also holds. A loop in which
one moves steadily toward a fixed limit must end, so it need not persist when it is dead.
"""

from collections.abc import Iterator

from loopwise import ops
from loopwise.ir import INDEX, Bounds, Function, Op, Value
from loopwise.ir.core import integer_range
from loopwise.ops.bounds import union

MOST_TRIPS = 2**56
"""At a nanosecond each, this many take over two years."""


def bound_loop_state(function: Function) -> None:
    """Narrow the bounds of loops' parameters, in place."""
    for loop in (op for op in function.body.walk() if op.primitive is ops.while_):
        test, body = loop.regions
        for k, start in enumerate(loop.operands):
            if start.dtype != INDEX or start.shape:
                continue
            if reach := _reach(loop, k):
                for holder in (test.params[k], body.params[k]):
                    _narrow(holder, reach)
            for bounds in _implied(test.results[0], test.results[k + 1]):
                _narrow(body.params[k], bounds)
            if "max_trips" not in loop.attrs and _runs_out(loop, k):
                body.ops = [op for op in body.ops if op.primitive is not ops.persist]


def _narrow(value: Value, bounds: Bounds) -> None:
    least, greatest = max(value.bounds[0], bounds[0]), min(value.bounds[1], bounds[1])
    if least <= greatest:
        value.known_bounds = least, greatest


def _reach(loop: Op, k: int) -> Bounds | None:
    """All that one part of the state can be, if it cannot wrap."""
    test, body = loop.regions
    steps = _step(test.results[k + 1], test.params[k]), _step(body.results[k], body.params[k])
    if not steps[0] or not steps[1]:
        return None
    trips = min(loop.attrs.get("max_trips", MOST_TRIPS), MOST_TRIPS) + 1
    least, greatest = loop.operands[k].bounds
    for down, up in (steps[0], steps[1]):
        least, greatest = least + trips * min(down, 0), greatest + trips * max(up, 0)
    limits = integer_range(INDEX)
    return (least, greatest) if limits[0] <= least and greatest <= limits[1] else None


def _step(value: Value, origin: Value, depth: int = 8) -> Bounds | None:
    """The bounds of `value - origin`, where the one is the other plus or minus something."""
    if value is origin:
        return 0, 0
    if not (op := value.op) or not depth:
        return None
    if op.primitive in (ops.add, ops.subtract):
        (base, amount), sign = op.operands, 1 if op.primitive is ops.add else -1
        if not (before := _step(base, origin, depth - 1)):
            return None
        down, up = sorted(sign * end for end in amount.bounds)
        return before[0] + down, before[1] + up
    if op.primitive is ops.select:
        options = list(op.operands[1:])
    elif op.primitive is ops.cond:
        options = [branch.results[op.results.index(value)] for branch in op.regions]
    else:
        return None
    a, b = (_step(option, origin, depth - 1) for option in options)
    return union(a, b) if a and b else None


def _comparisons(test: Value) -> Iterator[tuple[Value, Value, int]]:
    """Each `low + gap <= high` that follows from `test`."""
    if op := test.made_by(ops.bitwise_and):
        for part in op.operands:
            yield from _comparisons(part)
    elif op := test.made_by(ops.less) or test.made_by(ops.less_equal):
        yield op.operands[0], op.operands[1], int(op.primitive is ops.less)


def _implied(test: Value, value: Value) -> Iterator[Bounds]:
    """The bounds of `value` that follow from `test`."""
    for low, high, gap in _comparisons(test):
        if low is value:
            yield value.bounds[0], high.bounds[1] - gap
        if high is value:
            yield low.bounds[0] + gap, value.bounds[1]


def _runs_out(loop: Op, k: int) -> bool:
    """Whether one part of the state must reach a limit at which the test fails."""
    test, body = loop.regions
    counter, step = test.params[k], _step(body.results[k], body.params[k])
    if not step or test.results[k + 1] is not counter:
        return False
    for low, high, gap in _comparisons(test.results[0]):
        limit, (least, most) = (high, step) if low is counter else (low, (-step[1], -step[0]))
        approaches = counter in (low, high) and limit.region is not test and least > 0
        if approaches and (most <= gap or _reach(loop, k)):  # Else it might wrap past the limit.
            return True
    return False
