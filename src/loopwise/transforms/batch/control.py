"""Batching a region: which examples are present, and what each value is for them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from loopwise import ir, ops
from loopwise.ir import INDEX, Dim, Function, Message, Op, Region, Type, Value
from loopwise.ops import Window, derivatives, dims
from loopwise.ops.memory import Lowered
from loopwise.ops.unbounded import Unbounded
from loopwise.transforms.batch import rules
from loopwise.transforms.batch.rules import Operand, Varying, stacked
from loopwise.transforms.rewrite import Rewriter
from loopwise.transforms.simplify import simplify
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
        return [self.stacked(x) if y in self.variance else self.uniform(x) for y, x in pairs]

    # Ops

    def examples(self, body: Region, first: Dim) -> list[Value]:
        """The stacked results of a `pfor` body, for the indices from `first` on."""
        if any(isinstance(op.primitive, Unbounded) for op in body.reach()):
            raise Unbatchable
        indices = ops.add(ops.iota(self.count), ops.as_value(first))
        self.known[body.params[0]] = Varying(indices, start=first)
        return [*map(self.run(body).stacked, body.results)]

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
        if op.primitive is derivatives.tape:  # One tape serves the batch, whatever it holds.
            self.known[op.results[0]] = derivatives.tape(op.results[0].dtype)
        else:
            self.bind(op.results, RULES[op](self, op))

    def computed(self, op: Op) -> Sequence[Value]:
        operands = [self.get(x) for x in op.operands]
        if any(isinstance(x, Varying) for x in operands):
            return rules.RULES[op](op, operands, self.count)
        return ir.current().emit(op.primitive, [*map(self.uniform, op.operands)], **op.attrs)

    def check(self, op: Op) -> Sequence[Value]:
        (holds,) = self.as_for(op.operands[:1], op.operands[:1])
        ops.check(ops.all_true(holds) if holds.shape else holds, _FAILURE)
        return []

    def push(self, op: Op) -> Sequence[Value]:
        tape, value = op.operands
        derivatives.push(self.uniform(tape), *self.as_for([tape], [value]))
        return []

    def pop(self, op: Op) -> Sequence[Value]:
        tape, shape = op.operands[0], self.type(op.results[0]).shape
        return [derivatives.pop(self.uniform(tape), shape if tape in self.variance else shape[1:])]

    def upper_bound(self, op: Op) -> Sequence[Value]:
        if op.operands[0] not in self.variance:
            return self.computed(op)
        return [ops.reduce(self.stacked(op.operands[0]), ops.as_value(0), ops.maximum, 1)]

    def apply(self, op: Op) -> Sequence[Value]:
        """A call of the function's batched form, which takes the counts first."""
        function, variance = op.attrs["function"], self.variance.in_callee(op)
        counts = [ops.as_value(x) for x in (self.count, self.whole) if x is not None]
        batched = batched_form(function, variance, len(counts))
        return ops.apply(batched, [*counts, *self.as_for(op.operands, op.operands)])

    # Arrays whose shape differs by example

    def ragged_until(self, region: Region, start: int) -> int | None:
        """If the op at `start` makes a ragged array, the end of the ops that need any such."""
        first, variance = region.ops[start], self.variance
        sizes: ir.Shape = first.operands if first.primitive is ops.pfor else ()
        if first.primitive is ops.update:
            sizes = ops.update.window(first).shape
        if variance.varying.isdisjoint(sizes) and not any(map(variance.is_ragged, first.results)):
            return None
        ragged, end = set[Value](), start + 1
        for position, op in enumerate(region.ops[start:], start):
            if position == start or not ragged.isdisjoint(op.free_values()):
                end = position + 1
                made = (x for earlier in region.ops[start:end] for x in earlier.results)
                ragged.update(filter(variance.is_ragged, made))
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
            found = {value: self.get(value) for value in needed}
            own = {x: y.example(index) if isinstance(y, Varying) else y for x, y in found.items()}
            return _Anonymous(own).inline(part)

        for value, stack in zip(part.results, ops.stack(self.count, each), strict=True):
            self.known[value] = Varying(stack) if value in self.variance else ops.row(stack, 0)

    # Control flow

    def cond(self, op: Op) -> Sequence[Value]:
        test, (then, otherwise) = self.get(op.operands[0]), op.regions

        def for_all(region: Region) -> Sequence[Value]:
            return self.nested().run(region).as_for(op.results, region.results)

        if isinstance(test, Value):
            return ops.branch(test, lambda: for_all(then), lambda: for_all(otherwise))
        results: Sequence[Value] = [ops.undefined(self.type(x)) for x in op.results]
        sides = {then: test.value, otherwise: ops.invert(test.value)}
        if empty := next((region for region in sides if not region.ops), None):
            results = [self.stacked(x) for x in empty.results]
        for region in (region for region in sides if region is not empty):
            results = self.side(region, ops.true_positions(sides[region]), results)
        return results

    def side(self, region: Region, rows: Value, results: Sequence[Value]) -> Sequence[Value]:
        def run() -> Sequence[Value]:
            part, pairs = self.among(rows).run(region), zip(results, region.results, strict=True)
            return [ops.scatter(x, [rows], part.stacked(y), distinct=True) for x, y in pairs]

        return ops.branch(ops.less(0, ops.as_value(rows.shape[0])), run, lambda: results)

    def while_(self, op: Op) -> Sequence[Value]:
        test, body = op.regions
        if test.results[0] in self.variance:
            return _ShrinkingLoop(self, op).emit()

        def step(region: Region, *state: Value) -> Sequence[Value]:
            inner = self.nested()
            for param, like, x in zip(region.params, test.params, state, strict=True):
                inner.known[param] = Varying(x) if like in self.variance else x
            verdict = ops.while_.steering(op, region)
            return inner.run(region).as_for([*verdict, *test.params], region.results)

        init = self.as_for(test.params, op.operands)
        return ops.loop(init, partial(step, test), partial(step, body))

    def pfor(self, op: Op) -> Sequence[Value]:
        """Each pair of an example and an inner index is an example of one larger batch."""
        (body,), size = op.regions, ops.as_dim(self.uniform(op.operands[0]))
        seeds = [x for x in body.free_values() if x in self.variance]
        count = self.count if seeds else 1
        pairs, grid = dims.multiply(count, size), (count, size)
        indices = (ops.fill_to(ops.iota(grid[k]), grid, k) for k in (0, 1))
        rows, columns = (ops.reshape(index, (pairs,)) for index in indices)
        types = [Type(x.dtype, (*grid, *self.type(x).shape[2:])) for x in op.results]

        def run() -> Sequence[Value]:
            inner = self.among(rows, Variance(body, dict.fromkeys([*seeds, *body.params])))
            inner.known[body.params[0]] = Varying(columns)
            stacks = map(inner.run(body).stacked, body.results)
            return [ops.reshape(x, type.shape) for x, type in zip(stacks, types, strict=True)]

        has_any = ops.less(0, ops.as_value(size))
        found = ops.branch(has_any, run, lambda: [*map(ops.undefined, types)])
        return found if seeds else [ops.row(x, 0) for x in found]


RULES = ir.Rules[Callable[[Batch, Op], Sequence[Value]]](
    "batching",
    excludes=(Lowered, derivatives.tape, derivatives.Redirection, ops.notify, ops.chunked),
)
RULES.of(ir.Computed, ir.Private, ops.undefined, ops.foreign, derivatives.missing)(Batch.computed)
RULES.of(ops.cond)(Batch.cond)
RULES.of(ops.while_)(Batch.while_)
RULES.of(ops.pfor)(Batch.pfor)
RULES.of(ops.apply)(Batch.apply)
RULES.of(ops.persist)(lambda batch, op: ir.current().emit(ops.persist, []))
RULES.of(ops.check)(Batch.check)
RULES.of(derivatives.push)(Batch.push)
RULES.of(derivatives.pop)(Batch.pop)
RULES.of(derivatives.upper_bound)(Batch.upper_bound)


def batched_form(function: Function, variance: Variance, counts: int = 1) -> Function:
    """A function of the count (never zero), perhaps of `Batch.whole`, and of the arguments."""

    def make() -> Function:
        body, root = function.body, Region(None)
        count, *whole = (root.add_param(Type(INDEX), (1, ir.MAX_LENGTH)) for _ in range(counts))
        examples = Batch(variance, count, lambda constant: constant, *whole)
        with ir.Builder(root).active():
            for param in body.params:
                dtype, shape = examples.type(param)
                type = Type(dtype, shape if param in variance else shape[1:])
                examples.bind([param], [root.add_param(type, param.known_bounds)])
            root.results = examples.run(body).as_for(body.results, body.results)
        return simplify(Function(function.name, root))

    return function.derive((variance, counts), make)


class _ShrinkingLoop:
    """A divergent loop. Each example's state keeps its row, and a trip touches the running ones.

    The loop carries their number and rows, a count of trips with its limit, a stack for each
    result, and the uniform state. The limit is for an example that has left and would fail later:
    it must not wait for ever on one that the plain loop would never have started.
    """

    def __init__(self, batch: Batch, loop: Op) -> None:
        self.batch = batch
        self.loop = loop
        self.slots = range(len(loop.results))
        self.shared = [k for k in self.slots if loop.regions[0].params[k] not in batch.variance]

    def emit(self) -> Sequence[Value]:
        batch, operands = self.batch, self.loop.operands
        running, trips, limit = map(ops.as_value, (batch.count, 0, PATIENCE))
        progress = running, ops.iota(batch.count), trips, limit
        state = [*map(batch.stacked, operands), *(batch.uniform(operands[k]) for k in self.shared)]
        final = ops.loop([*progress, *state], self.test, self.body)[len(progress) :]
        return final[: len(self.slots)]

    def test(
        self, running: Value, rows: Value, trips: Value, limit: Value, *state: Value
    ) -> Sequence[Value]:
        test = self.loop.regions[0]
        inner, present, following = self.step(test, running, rows, state)
        staying = ops.gather(present, [ops.true_positions(inner.stacked(test.results[0]))])
        left = ops.as_value(staying.shape[0])
        some_left = ops.less(left, running)
        limit = ops.select(some_left, ops.add(ops.multiply(trips, 16), PATIENCE), limit)
        if self.batch.whole is not None and "max_trips" not in self.loop.attrs:
            nobody_waits = ops.less_equal(ops.as_value(self.batch.whole), left)
            ops.check(ops.bitwise_or(nobody_waits, ops.less(trips, limit)), _FAILURE)
        rows = ops.update(rows, Window.whole(staying.shape), staying)
        return ops.less(0, left), left, rows, trips, limit, *following

    def body(
        self, running: Value, rows: Value, trips: Value, limit: Value, *state: Value
    ) -> Sequence[Value]:
        _, _, following = self.step(self.loop.regions[1], running, rows, state)
        return running, rows, ops.add(trips, 1), limit, *following

    def step(
        self, region: Region, running: Value, rows: Value, state: Sequence[Value]
    ) -> tuple[Batch, Value, list[Value]]:
        """Run a region on the running examples. Gives their batch and rows, and the new state."""
        stacks, is_test = list(state[: len(self.slots)]), region is self.loop.regions[0]
        uniform = dict(zip(self.shared, state[len(self.slots) :], strict=True))
        running.known_bounds = 0, ops.as_value(self.batch.count).bounds[1]
        present = ops.view(rows, Window.whole((running,)))
        inner, results = self.batch.among(present), region.results[is_test:]
        for k, param in enumerate(region.params):
            inner.known[param] = uniform.get(k) or Varying(stacks[k], present)
        inner.run(region)
        for k, result in enumerate(results):
            # A uniform value's stack only holds what the rows that leave at a test take with them.
            may_be_taken = is_test and k in uniform
            has_changed = k not in uniform and result is not region.params[k]
            if may_be_taken or has_changed:
                stacks[k] = ops.scatter(stacks[k], [present], inner.stacked(result), distinct=True)
        return inner, present, [*stacks, *(inner.uniform(results[k]) for k in self.shared)]


class _Anonymous(Rewriter):
    """Copies ops that stay in a `pfor` within a batch, where a failure is the batch's."""

    descends = True

    def op(self, op: Op) -> Sequence[Value]:
        if op.primitive is not ops.check:
            return super().op(op)
        ops.check(self.value(op.operands[0]), _FAILURE)
        return []
