"""Reverse mode, as the transpose of a region that is linear in some of its values.

A forward sweep copies the ops that are not linear. A backward sweep then transposes the linear
ones, last first. When it needs a value from inside a loop or a branch of the forward sweep, it
recomputes the value if that is nearly free, and otherwise gives it a tape. So only slopes and
indices are ever taped, and a one-element write tapes at most its index.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from loopwise import ir, ops
from loopwise.ir import INDEX, Computed, Dim, Effect, Op, Private, Region, Rules, Shape, Type, Value
from loopwise.ops import derivatives, dims, unbounded
from loopwise.ops.memory import Lowered
from loopwise.ops.parts import total
from loopwise.transforms.differentiate import calls, checkpoints, mapped, residuals
from loopwise.transforms.differentiate.forward import is_silenced
from loopwise.transforms.rewrite import Rewriter
from loopwise.transforms.sizes import is_small

RECOMPUTED_DEPTH = 6
RECOMPUTED_COST = 2
"""A value is nearly free if it takes at most so many ops in a row, each of at most this cost."""


@dataclass(frozen=True)
class Settings:
    checkpoints: int | None = None
    parallel: bool = True
    """Whether a `pfor` here would be the outermost, and so run on lanes and threads."""
    quiet: bool = False
    """Whether the code has run before on these inputs, so that it need not check or print."""


@dataclass
class _Scope:
    """A nested region's two counterparts."""

    forward: Region
    derived: set[Value]
    """The large arrays that are computed again."""
    backward: Region | None = None
    known: dict[Value, Value] = field(default_factory=dict)
    """Its values, as the backward region has them."""


class Transposer(Rewriter):
    def __init__(self, linear: set[Value], rows: mapped.Rows, settings: Settings) -> None:
        super().__init__()
        self.linear = linear
        self.rows = rows
        self.masking = False
        self.runs_again = False
        """Whether the backward sweep will run the code that is being swept a second time."""
        self.settings = settings
        self.home = ir.current().region
        self.scopes: dict[Region | None, _Scope] = {}
        self.course: dict[Op, Value] = {}
        """For a loop, its number of trips. For a masked `pfor`, which examples got through."""
        self.cotangents: dict[Value, Value] = {}
        self.tapes: dict[Value, Value] = {}

    def again(self, environment: dict[Value, Value], *, parallel: bool = True) -> Transposer:
        """A transposer to run regions anew where the builder stands, given their outer values."""
        settings = replace(self.settings, parallel=self.settings.parallel and parallel, quiet=True)
        other = Transposer(self.linear, self.rows, settings)
        other.copies = dict(environment)
        return other

    def outer_values(self, op: Op) -> dict[Value, Value]:
        """What the regions of `op` need from outside to run again here."""
        needed = [x for x in op.free_values() if x not in self.linear]
        needed += ir.lengths([*op.free_values(), *op.results])
        return {x: self.primal(x) for x in needed}

    def accumulated(self, op: Op) -> list[Value]:
        """The linear values from outside that the regions of `op` use, tapes aside."""
        inside = (x for region in op.regions for x in region.free_values())
        extra = op.operands[1:] if op.primitive is ops.pfor else ()
        used = dict.fromkeys((*inside, *extra))
        return [x for x in used if x in self.linear and not x.made_by(derivatives.tape)]

    def primals(self, op: Op, values: Sequence[Value]) -> list[Value]:
        """Of `values`, which end with one for each result of `op`, those that are not linear."""
        steering = len(values) - len(op.results)
        pairs = zip(values[steering:], op.results, strict=True)
        return [*values[:steering], *(x for x, result in pairs if result not in self.linear)]

    def linears(self, op: Op, values: Sequence[Value]) -> list[Value]:
        """The others."""
        pairs = zip(values[len(values) - len(op.results) :], op.results, strict=True)
        return [x for x, result in pairs if result in self.linear]

    # The forward sweep

    def sweep(self, region: Region) -> list[Value]:
        """Copy what is not linear. Gives the results, of which the linear ones mean nothing."""
        builder = ir.current()
        for op in region.ops:
            builder.location = op.location
            if op.regions:
                masking, self.masking = self.masking, self.masking or op.attrs.get("masked", False)
                runs_again = op.primitive is ops.pfor and self.is_linear_op(op)
                outer, self.runs_again = self.runs_again, self.runs_again or runs_again
                with ops.persist.elsewhere(when=runs_again):
                    self.sweep_structured(op)
                self.masking, self.runs_again = masking, outer
            elif derivatives.is_verdict(op):
                if self.masking or not self.runs_again:
                    self.op(op)
            elif op.callee:
                calls.sweep_call(self, op)
            elif self.settings.quiet and is_silenced(op, self.masking):
                continue
            elif self.settings.quiet and op.primitive is ops.foreign:
                self.bind(op.results, ops.foreign.repeat(op, self.values(op.operands)))
            elif not self.is_linear_op(op):
                self.bind(op.results, self.op(op))
        return self.values(region.results)

    def is_linear_op(self, op: Op) -> bool:
        return any(x in self.linear for x in (op.results or op.operands[:1]))

    def sweep_structured(self, op: Op) -> None:
        """The op without its linear results, and with a last one that records its `course`."""
        builder, loops, masked = ir.current(), ir.is_loop(op), op.attrs.get("masked")
        operands = [*self.primals(op, op.operands), ops.as_value(0)] if loops else op.operands[:1]
        regions = []
        for region in op.regions:
            with builder.nested(repeats=region.repeats) as copy:
                self.copy_params(x for x in region.params if x not in self.linear)
                self.scopes[region] = _Scope(copy, residuals.derived(region, self.linear))
                copy.results = self.primals(op, self.sweep(region))
                if loops:
                    trips = copy.add_param(Type(INDEX), ops.index_bounds(2**62))
                    copy.results.append(trips if region is op.regions[0] else ops.add(trips, 1))
                elif masked:
                    copy.results.append(ir.constant(True))
            regions.append(copy)
        found = builder.emit(op.primitive, self.values(operands), regions, **op.attrs)
        self.copies.update(zip(self.primals(op, op.results), found, strict=False))
        if loops or masked:
            shape = () if loops else (ops.as_dim(op.operands[0]),)
            self.course[op] = Value(Type(found[-1].dtype, shape), op.regions[0].parent)
            self.copies[self.course[op]] = found[-1]

    # What the backward sweep needs from the forward one

    def primal(self, value: Value) -> Value:
        scope, copy = self.scopes.get(value.region), self.value(value)
        if scope is None or self.home.sees(copy.region):
            return copy
        if value not in scope.known:
            assert scope.backward
            with ir.current().inside(scope.backward):
                is_cheap = value in scope.derived or self.is_free(value, scope, RECOMPUTED_DEPTH)
                if (op := value.op) and is_cheap:
                    operands = [self.primal(x) for x in op.operands]
                    scope.known[value] = ir.current().emit(op.primitive, operands, **op.attrs)[0]
                elif unbounded.is_unbounded(value):
                    scope.known[value] = self.taped_whole(copy, scope)
                else:
                    tape = self.record(copy, scope)
                    scope.known[value] = derivatives.pop(tape, self.shape(value))
        return scope.known[value]

    def is_free(self, value: Value, within: _Scope, depth: int) -> bool:
        """Whether `value` can be had in the backward region with a few ops and no new tape."""
        scope = self.scopes.get(value.region)
        if scope is None or value in scope.known or self.home.sees(self.value(value).region):
            return True
        if scope is not within and not value.shape:
            return True
        op = value.op
        if not (op and depth and len(op.results) == 1) or op.regions or op.effect > Effect.GUARDED:
            return False
        cheap = op.primitive.cost(op) <= RECOMPUTED_COST
        return cheap and all(self.is_free(x, within, depth - 1) for x in op.operands)

    def record(self, copy: Value, scope: _Scope) -> Value:
        builder = ir.current()
        with builder.inside(self.home):
            tape = derivatives.tape(copy.dtype)
            self.home.ops.insert(0, self.home.ops.pop())
        with builder.inside(scope.forward):
            derivatives.push(tape, copy)
        if copy.op and copy.region is scope.forward and not is_small(copy.shape):
            code = scope.forward.ops  # Later ops can then read it from the tape.
            code.insert(code.index(copy.op) + 1, code.pop())
        return tape

    def taped_whole(self, copy: Value, scope: _Scope) -> Value:
        """An unbounded array goes on tape as far as its extent."""
        with ir.current().inside(scope.forward):
            extent = unbounded.extent(copy)
            elements = unbounded.read(copy, 0, (extent,))
        length = derivatives.pop(self.record(extent, scope))
        popped = derivatives.pop(self.record(elements, scope), (length,))
        return unbounded.write(unbounded.empty(copy.dtype), 0, popped)

    def size(self, size: Dim) -> Dim:
        return size if isinstance(size, int) else ops.as_dim(self.primal(size))

    def shape(self, value: Value) -> Shape:
        return tuple(map(self.size, value.shape))

    def primal_type(self, value: Value) -> Type:
        return Type(value.dtype, self.shape(value))

    # Cotangents. An array's is an accumulator, which is taken, changed in place, and put back.

    def is_linear(self, value: Value) -> bool:
        return value in self.linear

    def add(self, value: Value, cotangent: Value) -> None:
        if value in self.linear:
            if cotangent.shape and not value.shape:
                cotangent = _summed(cotangent)
            elif value.shape and not cotangent.shape:
                cotangent = ops.fill(cotangent, self.shape(value))
            earlier = self.cotangents.get(value)
            if earlier and unbounded.is_unbounded(value):
                cotangent = unbounded.sum_(earlier, cotangent)
            elif earlier:
                cotangent = total([earlier, cotangent])
            self.cotangents[value] = cotangent

    def take(self, value: Value) -> Value:
        return self.cotangents.pop(value, None) or ops.zeros(self.primal_type(value))

    def add_all(self, values: Iterable[Value], cotangents: Iterable[Value]) -> None:
        for value, cotangent in zip(values, cotangents, strict=True):
            self.add(value, cotangent)

    def take_all(self, values: Iterable[Value]) -> list[Value]:
        return [self.take(value) for value in values]

    # The backward sweep

    def transpose(self, region: Region) -> None:
        builder = ir.current()
        if region in self.scopes:
            self.scopes[region].backward = builder.region
        for op in region.ops:
            if op.primitive is derivatives.tape and self.is_linear_op(op):
                self.tapes[op.results[0]] = derivatives.tape(op.results[0].dtype)
        for op in reversed(region.ops):
            builder.location = op.location
            has_linear_inside = op.regions and not self.linear.isdisjoint(op.free_values())
            if has_linear_inside or self.is_linear_op(op):
                RULES[op](self, op)

    def transpose_computed(self, op: Op) -> None:
        assert isinstance(op.primitive, Computed)
        if op.results[0] in self.cotangents:
            op.primitive.transpose(op, self.take(op.results[0]), self)

    def transpose_push(self, op: Op) -> None:
        tape, value = op.operands
        self.add(value, derivatives.pop(self.tapes[tape], self.shape(value)))

    def transpose_pop(self, op: Op) -> None:
        derivatives.push(self.tapes[op.operands[0]], self.take(op.results[0]))

    def through(
        self, region: Region, op: Op, outer: Sequence[Value], state: Sequence[Value]
    ) -> list[Value]:
        """Transpose one region of `op`.

        `state` holds the cotangents of its linear results and then of the values `outer`. Gives
        those of its linear parameters, and of `outer` again.
        """
        results = self.linears(op, region.results)
        self.add_all(outer, state[len(results) :])
        self.add_all(results, state[: len(results)])
        self.transpose(region)
        return self.take_all([*(x for x in region.params if x in self.linear), *outer])

    def transpose_cond(self, op: Op) -> None:
        outer = self.accumulated(op)
        state = self.take_all([*self.linears(op, op.results), *outer])
        sides = (partial(self.through, side, op, outer, state) for side in op.regions)
        self.add_all(outer, ops.branch(self.primal(op.operands[0]), *sides))

    def transpose_loop(self, op: Op) -> None:
        """Count down from the most trips of any lane, with each joining in at its own last trip."""
        if checkpoints.applies(op, self.settings.checkpoints):
            return checkpoints.transpose_loop(self, op)
        outer, (test, body) = self.accumulated(op), op.regions
        trips = self.primal(self.course[op])

        def undo(region: Region, ran: Value, trip: Value, *state: Value) -> Sequence[Value]:
            def run() -> list[Value]:
                self.scopes[region].known.update(_counters(op, region, trip))
                return self.through(region, op, outer, state)

            return ops.branch(ran, run, lambda: state)

        def undo_test(trip: Value, *state: Value) -> Sequence[Value]:
            return ops.less(0, trip), trip, *undo(test, ops.less_equal(trip, trips), trip, *state)

        def undo_body(following: Value, *state: Value) -> Sequence[Value]:
            trip = ops.subtract(following, 1)
            return trip, *undo(body, ops.less(trip, trips), trip, *state)

        state = self.take_all([*self.linears(op, op.results), *outer])
        last = ops.as_value(derivatives.upper_bound(trips))
        _, *found = ops.loop([last, *state], undo_test, undo_body, op.attrs.get("max_trips"))
        self.add_all([*self.linears(op, op.operands), *outer], found)


RULES = Rules[Callable[[Transposer, Op], None]](
    "reverse mode",
    excludes=(
        *(Lowered, Private, derivatives.Bookkeeping, ops.Reporting),
        *(ops.undefined, ops.chunked, ops.persist),
    ),
)
"""For the ops that can be linear."""
RULES.of(Computed)(Transposer.transpose_computed)
RULES.of(ops.cond)(Transposer.transpose_cond)
RULES.of(ops.while_)(Transposer.transpose_loop)
RULES.of(ops.pfor)(mapped.transpose_pfor)
RULES.of(ops.apply)(calls.transpose_call)
RULES.of(derivatives.push)(Transposer.transpose_push)
RULES.of(derivatives.pop)(Transposer.transpose_pop)
RULES.of(derivatives.tape)(lambda self, op: None)


def _summed(cotangent: Value) -> Value:
    """A trace is nothing unless its flag holds, and one number may show that it does not."""
    trace = cotangent.made_by(ops.trace)
    if not trace or not (gates := ops.trace.gates(trace)):
        return ops.sum_all(cotangent)
    zero = ir.constant(0, cotangent.dtype)
    return ops.branch(gates[0], lambda: [ops.sum_all(cotangent)], lambda: [zero])[0]


def _counters(loop: Op, region: Region, trip: Value) -> dict[Value, Value]:
    """The parameters of one of a loop's regions that only count its trips, on trip `trip`."""
    test, body = loop.regions
    found = {}
    for k, start in enumerate(loop.operands):
        step = body.results[k].made_by(ops.add)
        has_known_start = start.type == Type(INDEX) and start.const is not None
        if step and has_known_start and test.results[k + 1] is test.params[k]:
            before, amount = step.operands
            if before is body.params[k] and amount.const is not None:
                found[region.params[k]] = ops.as_value(dims.dot([trip], [amount], start))
    return found
