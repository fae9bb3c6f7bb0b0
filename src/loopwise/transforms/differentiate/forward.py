"""Forward mode: each op is followed by its tangent, in as many directions as are asked for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress

from loopwise import ir, ops
from loopwise.errors import UnsupportedError
from loopwise.ir import Callee, Computed, Effect, Function, Op, Region, Rules, Structured, Value
from loopwise.ops import derivatives
from loopwise.ops.memory import Lowered
from loopwise.ops.parts import assemble, part_dtype, split, total
from loopwise.ops.routines import run_routine
from loopwise.transforms import inlining
from loopwise.transforms.differentiate.activity import active_values, has_tangent
from loopwise.transforms.rewrite import Rewriter
from loopwise.transforms.simplify import remove_dead_code

Tangent = Value | None
"""None is zero."""


def push_forward(
    region: Region,
    inputs: Sequence[Value],
    directions: Sequence[Sequence[Tangent]],
    level: object = None,
    quiet: bool = False,
    samples: bool = False,
) -> tuple[list[Value], list[list[Tangent]]]:
    """The results of `region` on `inputs`, and their tangents for each direction.

    With `quiet`, the region has been run on these inputs before, so it need not check or print.
    With `samples`, the pass only fills in the `sample` ops of `level`, from its one direction. It
    leaves custom rules in place for the pass that follows.
    """
    forward = _Forward(level, quiet, samples=samples)
    for direction in directions:
        seeds = {x: t for x, t in zip(region.params, direction, strict=True) if t}
        forward.directions.append(_Direction(active_values(region, seeds, level), seeds))
    location = ir.current().location
    results = forward.apply(region, inputs)
    ir.current().location = location
    return results, [[d.tangents.get(x) for x in region.results] for d in forward.directions]


def is_silenced(op: Op, masking: bool) -> bool:
    """Whether a quiet run drops `op`. In a masked `pfor`, checks decide the result, and stay."""
    return op.primitive is ops.notify or (op.primitive is ops.check and not masking)


@dataclass
class _Direction:
    active: set[Value]
    tangents: dict[Value, Value]

    def carries(self, value: Value) -> bool:
        return value in self.active and has_tangent(value)


class _Forward(Rewriter):
    def __init__(
        self, level: object, quiet: bool, masking: bool = False, samples: bool = False
    ) -> None:
        super().__init__()
        self.level, self.quiet, self.masking, self.samples = level, quiet, masking, samples
        self.directions: list[_Direction] = []
        self.factors: dict[Value, tuple[Value, Value]] = {}
        """Scalar tangents, each as an earlier one times a slope."""

    def tangent(self, direction: _Direction, value: Value) -> Value:
        return direction.tangents.get(value) or ops.zeros(self.type(value))

    def op(self, op: Op) -> Sequence[Value]:
        return RULES[op](self, op)

    def unaffected(self, op: Op) -> Sequence[Value]:
        """For an op that gives nothing with a tangent."""
        return [] if self.quiet and is_silenced(op, self.masking) else super().op(op)

    def foreign(self, op: Op) -> Sequence[Value]:
        """Missing slopes, times the operands' tangents so that they are kept where needed."""
        operands = self.values(op.operands)
        results = ops.foreign.repeat(op, operands) if self.quiet else super().op(op)
        for d in self.directions:
            given = [y for x in op.operands if x in d.tangents for y in split(d.tangents[x])]
            for x in filter(d.carries, op.results if given else ()):
                dtype, what = part_dtype(x.dtype), f"The callback `{op.attrs['message']}`"
                moved = total([ops.cast(ops.sum_all(y), dtype) for y in given])
                slope = ops.cast(ops.scale(moved, derivatives.missing(dtype, what)), x.dtype)
                d.tangents[x] = ops.fill(slope, x.shape)
        return results

    def on_tape(self, op: Op) -> Sequence[Value]:
        """The same again, on the tape of the tangents."""
        results = super().op(op)
        for direction in (d for d in self.directions if d.carries((*op.operands, *op.results)[0])):
            pairs = zip(op.operands, self.values(op.operands), strict=True)
            operands = [self.tangent(direction, x) if has_tangent(x) else y for x, y in pairs]
            found = ir.current().emit(op.primitive, operands, **op.attrs)
            direction.tangents.update(zip(op.results, found, strict=True))
        return results

    def computed(self, op: Op) -> Sequence[Value]:
        results = super().op(op)
        for direction in self.directions:
            if any(map(direction.carries, op.results)):
                self.differentiate(op, results, direction)
        return results

    def differentiate(self, op: Op, results: Sequence[Value], direction: _Direction) -> None:
        primitive, operands = op.primitive, self.values(op.operands)
        assert isinstance(primitive, Computed)
        given = [direction.tangents.get(x) for x in op.operands]
        found: Sequence[Tangent]
        if base := self.common_base(op, given):
            given = [t and self.factors.get(t, (t, ir.constant(1, t.dtype)))[1] for t in given]
        if primitive is ops.bitcast:
            found = [self.missing(op, direction, results[0], "A float made from another's bits")]
        elif not any(given):
            return
        elif primitive is run_routine and not _is_linear(op, given):  # The library has rules.
            what = f"`{op.attrs['routine']}`"
            found = [
                self.missing(op, direction, x, what) if has_tangent(x) else None for x in results
            ]
        elif primitive is ops.call:
            found = _call_tangents(op.attrs["callee"], operands, results, given)
        elif positions := primitive.linear_in(op):
            for k in positions:
                operands[k] = given[k] or ops.zeros(operands[k].type)
            found = ir.current().emit(primitive, operands, **op.attrs)
        else:
            found = [primitive.tangent(op, operands, results[0], given)]
        for old, new, tangent in zip(op.results, results, found, strict=True):
            if tangent and base:
                slope, tangent = tangent, ops.scale(base, tangent)
                if tangent.region:  # A constant is shared with branches that cannot see `base`.
                    self.factors.setdefault(tangent, (base, slope))
            if tangent:
                direction.tangents[old] = tangent if tangent.shape else ops.fill(tangent, new.shape)

    def common_base(self, op: Op, given: Sequence[Tangent]) -> Value | None:
        """The one tangent that all those of a scalar op's operands are multiples of, if any.

        The rule then runs on the factors. A chain of ops so collapses to one slope, which is off
        the tangent's critical path and is all that reverse mode has to tape.
        """
        bases = {self.factors.get(t, (t, t))[0] for t in given if t}
        by_slopes = op.primitive is ops.call or isinstance(op.primitive, ops.Elementwise)
        if len(bases) != 1 or not by_slopes or op.primitive in (ops.select, ops.bitcast):
            return None
        (base,) = bases
        alike = all(x.type == base.type for x in (*op.operands, *op.results))
        is_real_scalar = base.dtype.kind == "f" and not base.shape
        return base if alike and is_real_scalar and base.const is None else None

    def missing(self, op: Op, direction: _Direction, like: Value, what: str) -> Value:
        """A missing slope, times something linear in the inputs' tangents so that it is kept."""
        unknown = derivatives.missing(dtype := part_dtype(like.dtype), what)
        for seed in direction.tangents.values():
            moved = ops.cast(ops.sum_all(split(seed)[0]), dtype)
            return ops.cast(ops.scale(moved, unknown), like.dtype)
        assert unknown.op
        raise derivatives.missing.refusal(unknown.op, op.location)

    def redirection(self, op: Op) -> Sequence[Value]:
        operands = self.values(op.operands)
        detaches, ours = op.primitive is derivatives.detach, op.attrs["level"] is self.level
        if not ours and not any(x in d.active for d in self.directions for x in op.operands):
            return super().op(op)
        # Another level's rule that is applied to our tangents is dropped, leaving the plain code.
        half = len(operands) if detaches else len(operands) // 2
        sources = op.operands[-half:] if ours else op.operands[:half]
        targets = op.results[-half:] if ours else op.results[:half]
        for direction in self.directions:
            if ours and not detaches and any(map(direction.carries, op.operands[:half])):
                raise UnsupportedError(
                    "A custom_jvp function uses a value that is being differentiated but is not "
                    "one of its arguments, so its rule cannot account for it.",
                    "Pass that value as an argument.",
                    op.location,
                )
            for source, target in zip(sources, targets, strict=True):
                if source in direction.tangents:
                    direction.tangents[target] = direction.tangents[source]
        if self.samples:
            return super().op(op)
        return [*operands, *(ops.zeros(x.type) for x in operands)] if detaches else operands[:half]

    def sample(self, op: Op) -> Sequence[Value]:
        if op.attrs["level"] is not self.level:
            return super().op(op)
        (x,) = op.operands
        return [self.tangent(self.directions[0], x) if self.samples else ops.zeros(self.type(x))]

    def structured(self, op: Op) -> Sequence[Value]:
        """The same op, with a tangent appended for each result that has one."""
        builder, primitive, operands = ir.current(), ir.structure(op), self.values(op.operands)
        flows = ir.flows(op)
        slots = [(d, flow) for d in self.directions for flow in flows if d.carries(flow.result)]
        if taken := primitive.certain_region(op, operands):
            results = self.inline(taken)
            for d, flow in slots:
                d.tangents[flow.result] = self.tangent(d, flow.yields[op.regions.index(taken)])
            return results
        operands += [self.tangent(d, x) for d, flow in slots for x in flow.entries]
        masking, self.masking = self.masking, self.masking or op.attrs.get("masked", False)
        regions = []
        for k, region in enumerate(op.regions):
            with builder.nested(repeats=region.repeats) as copy:
                self.copy_params(region.params)
                for d, param in ((d, flow.params[k]) for d, flow in slots if flow.params):
                    d.tangents[param] = copy.add_param(self.type(param))
                copy.results = self.inline(region)
                copy.results += [self.tangent(d, flow.yields[k]) for d, flow in slots]
            regions.append(copy)
        self.masking = masking
        found = primitive.build(operands, regions, **op.attrs)
        for (d, flow), tangent in zip(slots, found[len(op.results) :], strict=True):
            d.tangents[flow.result] = tangent
        return found[: len(op.results)]

    def call(self, op: Op) -> Sequence[Value]:
        """A call of the function's derivative, which also takes and gives tangents."""
        function: Function = op.attrs["function"]
        active = tuple(tuple(x in d.active for x in op.operands) for d in self.directions)
        seeds = tuple(tuple(x in d.tangents for x in op.operands) for d in self.directions)
        has_levels = {derivatives.detach, derivatives.sample} & function.primitives
        level = self.level if has_levels else None
        quiet = self.quiet and op.effect == Effect.ACTS
        if not (any(map(any, active)) or level or quiet):
            return super().op(op)
        key = active, seeds, level, quiet, self.masking, self.samples
        derivative, moving = function.derive(key, lambda: _derivative(function, *key))
        tangents = [d.tangents[x] for d in self.directions for x in op.operands if x in d.tangents]
        found = inlining.call(derivative, [*self.values(op.operands), *tangents])
        for (d, k), tangent in zip(moving, found[len(op.results) :], strict=True):
            self.directions[d].tangents[op.results[k]] = tangent
        return found[: len(op.results)]


RULES = Rules[Callable[[_Forward, Op], Sequence[Value]]]("derivatives", excludes=(Lowered,))
RULES.of(Computed)(_Forward.computed)
RULES.of(Structured)(_Forward.structured)
RULES.of(ops.apply)(_Forward.call)
RULES.of(derivatives.Redirection)(_Forward.redirection)
RULES.of(derivatives.sample)(_Forward.sample)
RULES.of(derivatives.tape, derivatives.push, derivatives.pop)(_Forward.on_tape)
RULES.of(derivatives.upper_bound, derivatives.missing)(_Forward.unaffected)
RULES.of(ops.Reporting, ops.persist, ops.undefined, ir.Private)(_Forward.unaffected)
RULES.of(ops.foreign)(_Forward.foreign)


def _is_linear(op: Op, given: Sequence[Tangent]) -> bool:
    return all(k in run_routine.linear_in(op) for k, tangent in enumerate(given) if tangent)


Pattern = Sequence[Sequence[bool]]
"""For each direction, a flag for each parameter."""


def _derivative(
    function: Function, active: Pattern, seeds: Pattern, level: object, *flags: bool
) -> tuple[Function, list[tuple[int, int]]]:
    """Also gives the direction and the result that each of its extra results is the tangent of."""
    body, forward, moving = function.body, _Forward(level, *flags), list[tuple[int, int]]()

    def emit() -> list[Value]:
        add_param = ir.current().root.add_param
        for is_active, is_seed in zip(active, seeds, strict=True):
            given = {x: add_param(forward.type(x)) for x in compress(body.params, is_seed)}
            reached = active_values(body, compress(body.params, is_active), level)
            forward.directions.append(_Direction(reached, given))
        results = forward.inline(body)
        for d, direction in enumerate(forward.directions):
            moving.extend((d, k) for k, x in enumerate(body.results) if x in direction.tangents)
        return results + [forward.directions[d].tangents[body.results[k]] for d, k in moving]

    return remove_dead_code(forward.define(f"{function}_jvp", body.params, emit)), moving


# Calls. Complex numbers count as pairs of reals, so that slopes are real.


def _call_tangents(
    callee: Callee, operands: Sequence[Value], results: Sequence[Value], given: Sequence[Tangent]
) -> list[Tangent]:
    terms = [list[Value]() for result in results if has_tangent(result) for _ in split(result)]
    for position, tangent in enumerate(given):
        for part, amount in enumerate(split(tangent) if tangent else ()):
            slopes = ops.call(_slopes(callee, position, part), [*operands, *results])
            for sums, slope in zip(terms, slopes, strict=True):
                sums.append(ops.scale(ops.cast(amount, slope.dtype), slope))
    parts = (total(sums) for sums in terms)
    return [assemble(result.dtype, parts) if has_tangent(result) else None for result in results]


def _slopes(callee: Callee, position: int, part: int) -> Callee:
    """From a callee's operands and results, the slope of each real result in one real operand."""

    def make() -> Callee:
        body = callee.function.body
        with ir.Builder().active() as builder:
            params = [builder.root.add_param(x.type) for x in (*body.params, *body.results)]
            operands = params[: len(body.params)]
            if callee.rule:
                slopes = _by_rule(callee, position, part, params)
            else:
                unit = ir.constant(1j if part else 1, operands[position].dtype)
                direction = [unit if k == position else None for k in range(len(operands))]
                _, (slopes,) = push_forward(body, operands, [direction])
            pairs = zip(slopes, body.results, strict=True)
            filled = (slope or ops.zeros(x.type) for slope, x in pairs if has_tangent(x))
            builder.root.results = [x for slope in filled for x in split(slope)]
        return Callee(remove_dead_code(Function(f"{callee}_slope{position}", builder.root)))

    return callee.function.derive((_slopes, position, part), make)


def _by_rule(callee: Callee, position: int, part: int, params: Sequence[Value]) -> list[Tangent]:
    """A rule for complex numbers gives the complex derivative, so a step of `1j` turns it."""
    assert callee.rule
    results, rule = callee.function.body.results, callee.rule(position)
    if rule is None:
        what = f"`{callee}`"
        if len(callee.function.body.params) > 1:
            what += f", in its argument number {position + 1},"
        unknown = (derivatives.missing(part_dtype(x.dtype), what) for x in results)
        return [ops.cast(slope, x.dtype) for slope, x in zip(unknown, results, strict=True)]
    pairs = zip(ops.call(rule, params), results, strict=True)
    slopes = [ops.cast(slope, x.dtype) for slope, x in pairs]
    return [_times_i(x) if part and x.dtype.kind == "c" else x for x in slopes]


def _times_i(z: Value) -> Value:
    return ops.complex_(ops.negative(ops.imag(z)), ops.real(z))
