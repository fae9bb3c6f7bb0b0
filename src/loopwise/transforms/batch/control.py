"""Batching a region: which examples are present, and what each value is for them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from loopwise import ir, ops
from loopwise.ir import Dim, Op, Region, Type, Value
from loopwise.ops import Message, Window, derivatives, dims
from loopwise.transforms.batch import rules
from loopwise.transforms.batch.rules import Operand, Varying, stacked
from loopwise.transforms.rewrite import Rewriter
from loopwise.transforms.variance import Variance


class BatchFailure(Exception):
    """Some example of a batch failed a check, or may be kept from doing so."""


class Unbatchable(Exception):
    """The body has to stay in its `pfor`."""


PATIENCE = 4096
"""Trips without an example finishing, beyond 16 times those before the last one did."""

_FAILURE = Message("some example fails", lambda _: BatchFailure(), None)


class Batch:
    """Emits ops for `count` examples, of which there is at least one."""

    def __init__(
        self,
        variance: Variance,
        count: Dim,
        outer: Callable[[Value], Operand],
        whole: Dim | None = None,
    ) -> None:
        """`whole` is the number of examples in the chunk, if any of them can fail."""
        self.whole = whole
        self.variance = variance
        self.count = count
        self.outer = outer
        self.known: dict[Value, Operand] = {}

    def get(self, value: Value) -> Operand:
        return self.known[value] if value in self.known else self.outer(value)

    def uniform(self, value: Value) -> Value:
        found = self.get(value)
        assert isinstance(found, Value)
        return found

    def stacked(self, value: Value) -> Value:
        return stacked(self.get(value), self.count)

    def type(self, value: Value) -> Type:
        """With the leading axis."""
        sizes = (x if isinstance(x, int) else ops.as_dim(self.uniform(x)) for x in value.shape)
        return Type(value.dtype, (self.count, *sizes))

    def among(self, rows: Value, variance: Variance | None = None) -> Batch:
        """The batch of these rows of the present one."""

        def outer(value: Value) -> Operand:
            found = self.get(value)
            return found.among(rows) if isinstance(found, Varying) else found

        return Batch(variance or self.variance, rows.shape[0], outer, self.whole)

    def nested(self) -> Batch:
        return Batch(self.variance, self.count, self.get, self.whole)

    def bind(self, values: Sequence[Value], found: Sequence[Value]) -> None:
        for value, x in zip(values, found, strict=True):
            self.known[value] = Varying(x) if value in self.variance else x

    def as_for(self, like: Sequence[Value], values: Sequence[Value]) -> list[Value]:
        """Each of `values`, stacked if its counterpart varies."""
        pairs = zip(like, values, strict=True)
        return [
            self.stacked(x) if other in self.variance else self.uniform(x) for other, x in pairs
        ]

    # Ops

    def run(self, region: Region) -> Batch:
        position = 0
        while position < len(region.ops):
            ir.current().location = region.ops[position].location
            if end := self.ragged_until(region, position):
                self.one_by_one(region, position, end)
            else:
                self.op(region.ops[position])
            position = end or position + 1
        return self

    def op(self, op: Op) -> None:
        primitive, operands = op.primitive, [self.get(x) for x in op.operands]
        if op.regions:
            handler = {"cond": self.cond, "while": self.while_, "pfor": self.pfor}[primitive.name]
            self.bind(op.results, handler(op))
        elif primitive is ops.check:
            holds = operands[0]
            ops.check(ops.all_true(holds.value) if isinstance(holds, Varying) else holds, _FAILURE)
        elif primitive is derivatives.tape:
            self.known[op.results[0]] = derivatives.tape(op.results[0].dtype)
        elif primitive is derivatives.push and op.operands[0] in self.variance:
            derivatives.push(self.uniform(op.operands[0]), self.stacked(op.operands[1]))
        elif primitive is derivatives.pop and op.operands[0] in self.variance:
            self.bind(
                op.results,
                [derivatives.pop(self.uniform(op.operands[0]), self.type(op.results[0]).shape)],
            )
        elif not any(isinstance(x, Varying) for x in operands):
            self.bind(
                op.results,
                ir.current().emit(primitive, [*map(self.uniform, op.operands)], **op.attrs),
            )
        elif primitive is derivatives.upper_bound:
            self.bind(
                op.results,
                [ops.reduce(self.stacked(op.operands[0]), ops.as_value(0), ops.maximum, 1)],
            )
        else:
            self.bind(
                op.results, rules.RULES.get(primitive, rules.elementwise)(op, operands, self.count)
            )

    # Arrays whose shape differs by example

    def is_ragged(self, value: Value) -> bool:
        return any(isinstance(size, Value) and size in self.variance for size in value.shape)

    def ragged_until(self, region: Region, start: int) -> int | None:
        """If the op at `start` makes a ragged array, the end of the ops that need any such."""

        def makes_ragged(op: Op) -> bool:
            sizes = op.operands if op.primitive is ops.pfor else ()
            if op.primitive is ops.update:
                sizes = tuple(map(ops.as_value, ops.update.window(op).shape))
            return any(map(self.is_ragged, op.results)) or any(x in self.variance for x in sizes)

        if not makes_ragged(region.ops[start]):
            return None
        ragged, end = set[Value](), start + 1
        for position, op in enumerate(region.ops[start:], start):
            if not ragged.isdisjoint(op.free_values()):
                end = position + 1
                ragged.update(
                    x
                    for earlier in region.ops[start:end]
                    for x in earlier.results
                    if self.is_ragged(x)
                )
            elif position == start:
                ragged.update(filter(self.is_ragged, op.results))
        return end

    def one_by_one(self, region: Region, start: int, end: int) -> None:
        part = Region(region)
        part.ops = region.ops[start:end]
        made = {x for op in part.ops for x in op.results}
        later = (x for op in region.ops[end:] for x in op.free_values())
        part.results = [x for x in dict.fromkeys((*later, *region.results)) if x in made]
        needed = [x for x in part.free_values() if x not in made]
        sizes = {size for x in part.results for size in x.shape}
        if sizes & made or any(x.made_by(derivatives.tape) for x in (*needed, *part.results)):
            raise Unbatchable

        def each(index: Value) -> Sequence[Value]:
            rewriter = _Anonymous()
            for value in needed:
                found = self.get(value)
                if isinstance(found, Varying):
                    row = (
                        ops.view(found.rows, Window.row(found.rows.shape, index))
                        if found.rows
                        else index
                    )
                    found = ops.view(found.array, Window.row(found.array.shape, row))
                rewriter.copies[value] = found
            return rewriter.inline(part)

        for value, stack in zip(part.results, ops.stack(self.count, each), strict=True):
            first = Window.row(stack.shape, 0)
            self.known[value] = Varying(stack) if value in self.variance else ops.view(stack, first)

    # Control flow

    def cond(self, op: Op) -> Sequence[Value]:
        test, (then, otherwise) = self.get(op.operands[0]), op.regions
        if isinstance(test, Value):
            return ops.branch(
                test,
                lambda: self.nested().run(then).as_for(op.results, then.results),
                lambda: self.nested().run(otherwise).as_for(op.results, otherwise.results),
            )
        results: Sequence[Value] = [ops.undefined(self.type(x)) for x in op.results]
        sides = sorted(
            [(then, test.value), (otherwise, ops.invert(test.value))], key=lambda x: bool(x[0].ops)
        )
        if not sides[0][0].ops:
            results = [self.stacked(x) for x in sides.pop(0)[0].results]
        for region, taken in sides:
            results = self.side(region, ops.true_positions(taken), results)
        return results

    def side(self, region: Region, rows: Value, results: Sequence[Value]) -> Sequence[Value]:
        def run() -> Sequence[Value]:
            part = self.among(rows).run(region)
            return [
                ops.scatter(x, [rows], part.stacked(y), distinct=True)
                for x, y in zip(results, region.results, strict=True)
            ]

        return ops.branch(ops.less(0, ops.as_value(rows.shape[0])), run, lambda: results)

    def while_(self, op: Op) -> Sequence[Value]:
        test, body = op.regions
        if test.results[0] in self.variance:
            return self.shrinking_loop(op)

        def step(region: Region, state: Sequence[Value]) -> Sequence[Value]:
            inner = self.nested()
            for param, like, x in zip(region.params, test.params, state, strict=True):
                inner.known[param] = Varying(x) if like in self.variance else x
            inner.run(region)
            extra = len(region.results) - len(state)
            return [
                *map(inner.uniform, region.results[:extra]),
                *inner.as_for(test.params, region.results[extra:]),
            ]

        return ops.loop(
            self.as_for(test.params, op.operands),
            lambda *x: step(test, x),
            lambda *x: step(body, x),
        )

    def shrinking_loop(self, op: Op) -> Sequence[Value]:
        """Every example's state keeps its row. Each trip reads and writes those still running.

        The loop carries their number, their rows, a stack for each result, and the uniform state.
        It also counts its trips: an example that would fail later must not wait for ever on one
        that the plain loop would not have started, so the batch is given up when patience ends.
        """
        (test, body), slots = op.regions, range(len(op.results))
        shared = [k for k in slots if test.params[k] not in self.variance]

        def step(region: Region, running: Value, rows: Value, *rest: Value) -> Sequence[Value]:
            rest, trips, patience = rest[:-2], *rest[-2:]
            stacks, uniform = (
                list(rest[: len(slots)]),
                dict(zip(shared, rest[len(slots) :], strict=True)),
            )
            running.known_bounds = 0, ops.as_value(self.count).bounds[1]
            present = ops.view(rows, Window.whole((running,)))
            inner = self.among(present)
            inner.known = {
                region.params[k]: uniform.get(k) or Varying(stacks[k], present) for k in slots
            }
            inner.run(region)
            results = region.results[region is test :]
            for k in slots:
                saves = region is test if k in uniform else results[k] is not region.params[k]
                if saves:
                    stacks[k] = ops.scatter(
                        stacks[k], [present], inner.stacked(results[k]), distinct=True
                    )
            state = [*stacks, *(inner.uniform(results[k]) for k in shared)]
            if region is body:
                return running, rows, *state, ops.add(trips, 1), patience
            left = ops.gather(present, [ops.true_positions(inner.stacked(test.results[0]))])
            dropped, running = (
                ops.less(ops.as_value(left.shape[0]), running),
                ops.as_value(left.shape[0]),
            )
            patience = ops.select(dropped, ops.add(ops.multiply(trips, 16), PATIENCE), patience)
            if self.whole is not None and "max_trips" not in op.attrs:
                nobody_waits = ops.less_equal(ops.as_value(self.whole), running)
                ops.check(ops.bitwise_or(nobody_waits, ops.less(trips, patience)), _FAILURE)
            state += [trips, patience]
            return (
                ops.less(0, running),
                running,
                ops.update(rows, Window.whole(left.shape), left),
                *state,
            )

        start = [ops.as_value(self.count), ops.iota(self.count), *map(self.stacked, op.operands)]
        start += (self.uniform(op.operands[k]) for k in shared)
        start += map(ops.as_value, (0, PATIENCE))
        return ops.loop(start, lambda *x: step(test, *x), lambda *x: step(body, *x))[
            2 : 2 + len(slots)
        ]

    def pfor(self, op: Op) -> Sequence[Value]:
        """Each pair of an example and an inner index is an example of one larger batch."""
        (body,), size = op.regions, ops.as_dim(self.uniform(op.operands[0]))
        seeds = [x for x in body.free_values() if x in self.variance]
        count = self.count if seeds else 1
        pairs, grid = dims.multiply(count, size), (count, size)
        rows, columns = (
            ops.reshape(ops.fill_to(ops.iota(grid[k]), grid, k), (pairs,)) for k in (0, 1)
        )
        types = [Type(x.dtype, (*grid, *self.type(x).shape[2:])) for x in op.results]

        def run() -> Sequence[Value]:
            inner = self.among(rows, Variance(body, dict.fromkeys([*seeds, *body.params])))
            inner.known[body.params[0]] = Varying(columns)
            inner.run(body)
            return [
                ops.reshape(inner.stacked(x), type.shape)
                for x, type in zip(body.results, types, strict=True)
            ]

        found = ops.branch(
            ops.less(0, ops.as_value(size)), run, lambda: [*map(ops.undefined, types)]
        )
        return found if seeds else [ops.view(x, Window.row(x.shape, 0)) for x in found]


class _Anonymous(Rewriter):
    """Copies ops that stay in a `pfor` within a batch, where a failure is the batch's."""

    def op(self, op: Op) -> Sequence[Value]:
        if op.primitive is not ops.check:
            return super().op(op)
        ops.check(self.value(op.operands[0]), _FAILURE)
        return []
