"""The transpose of a loop in bounded memory, by binomial checkpointing (Griewank 1992).

The forward sweep tapes nothing and only counts the trips. Each trip is then undone from a state
that is recomputed from the nearest of at most `c` kept ones. With `t` recomputations of each trip,
that reaches `binomial(c + t, t)` trips: 167 million for `c = 1000` and `t = 3`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from loopwise import ir, ops
from loopwise.ir import FLOAT, INDEX, Dim, Op, Region, Type, Value
from loopwise.ops import derivatives, dims
from loopwise.ops.unbounded import is_unbounded

if TYPE_CHECKING:
    from loopwise.transforms.differentiate.reverse import Transposer


def applies(loop: Op, checkpoints: int | None) -> bool:
    """A short loop needs none. One that uses the tapes of an inner gradient cannot run twice, and
    the states of one that grows an array would take more room than its tape.
    """
    if checkpoints is None or loop.attrs.get("max_trips", checkpoints + 1) <= checkpoints:
        return False
    grows = any(map(is_unbounded, loop.results))
    return not grows and not any(x.made_by(derivatives.tape) for x in loop.free_values())


def _stride(length: Value, free: Value) -> Value:
    """How far into a stretch of `length` trips to put the next of `free` more checkpoints."""
    wanted, slots = ops.cast(length, FLOAT), ops.cast(free, FLOAT)

    def grow(repeats: Value, reach: Value) -> Sequence[Value]:
        repeats = ops.add(repeats, 1)
        scaled = ops.multiply(reach, ops.add(ops.add(slots, 1), repeats))
        return repeats, ops.rint(ops.divide(scaled, repeats))

    start = [ir.constant(1.0), ops.add(slots, 2)]
    repeats, reach = ops.loop(start, lambda t, reach: (ops.less(reach, wanted), t, reach), grow)
    beyond = ops.divide(ops.multiply(reach, ops.add(slots, 1)), ops.add(ops.add(slots, 1), repeats))
    return ops.maximum(ops.subtract(length, ops.cast(ops.rint(beyond), INDEX)), 1)


def transpose_loop(outer: Transposer, op: Op) -> None:
    """The states here are those after a test. A step runs the body, and then the next test."""
    (test, body), shared = op.regions, outer.accumulated(op)
    environment, trips = outer.outer_values(op), outer.primal(outer.course[op])
    room = dims.minimum(outer.settings.checkpoints or 1, dims.maximum(trips, 1))

    def run(inner: Transposer, region: Region, state: Sequence[Value]) -> list[Value]:
        inner.bind(outer.primals(op, region.params), state)
        return outer.primals(op, inner.sweep(region))

    def step(inner: Transposer, state: Sequence[Value]) -> Sequence[Value]:
        return run(inner, test, run(inner, body, state))[1:]

    def save(stores: Sequence[Value], depth: Dim, items: Sequence[Value]) -> list[Value]:
        pairs = zip(stores, items, strict=True)
        return [ops.with_row(store, depth, x) for store, x in pairs]

    def restore(stores: Sequence[Value], depth: Dim) -> list[Value]:
        return [ops.row(store, depth) for store in stores]

    entry, init = outer.again(environment), [*map(outer.primal, outer.primals(op, op.operands))]
    first = [ops.as_value(0), *run(entry, test, init)[1:]]
    stores = save([ops.undefined(Type(x.dtype, (room, *x.shape))) for x in first], 0, first)
    count = len(stores)

    def undo_step(end: Value, depth: Value, *rest: Value) -> Sequence[Value]:
        """Undo trip `end - 1`. The checkpoints up to `depth` hold a trip's number and its state."""
        last = ops.subtract(end, 1)

        def advance(depth: Value, *rest: Value) -> Sequence[Value]:
            (position, *state), stores = rest[:count], list(rest[count:])
            free = ops.subtract(ops.subtract(ops.as_value(room), 1), depth)
            left, can_keep = ops.subtract(last, position), ops.less(0, free)
            (stride,) = ops.branch(
                can_keep,
                lambda: [ops.minimum(_stride(ops.add(left, 1), free), left)],
                lambda: [left],
            )
            later = ops.counted_loop(stride, state, lambda _, x: step(outer.again(environment), x))
            reached, deeper = [ops.add(position, stride), *later], ops.add(depth, 1)
            depth, *stores = ops.branch(
                ops.less(reached[0], last),
                lambda: [deeper, *save(stores, deeper, reached)],
                lambda: [depth, *stores],
            )
            return depth, *reached, *stores

        start = [depth, *restore(rest[:count], depth), *rest[:count]]
        depth, *found = ops.loop(start, lambda *x: (ops.less(x[1], last), *x), advance)
        state, stores, inner = found[1:count], found[count:], outer.again(environment)
        step(inner, state)
        cotangents = inner.through(body, op, shared, inner.through(test, op, shared, rest[count:]))
        spent = ops.equal(restore(stores[:1], depth)[0], last)
        return last, ops.subtract(depth, ops.cast(spent, INDEX)), *stores, *cotangents

    cotangents = outer.take_all([*outer.linears(op, op.results), *shared])
    start = [trips, ops.as_value(0), *stores, *cotangents]
    found = ops.loop(start, lambda *x: (ops.less(0, x[0]), *x), undo_step)[2 + count :]
    found = entry.through(test, op, shared, found)
    outer.add_all([*outer.linears(op, op.operands), *shared], found)
