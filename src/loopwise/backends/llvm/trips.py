"""A loop with a `width`, in code for one example: each lane runs one of its trips."""

from collections.abc import Sequence

from loopwise import ops
from loopwise.backends.llvm import arithmetic
from loopwise.backends.llvm.emitter import Emitter
from loopwise.backends.llvm.text import I1, I64, Kind, Operand
from loopwise.ir import Op, Value
from loopwise.transforms.vectorize.counting import Accumulator, counting

REPEATED_OPS = 24
"""A body of up to this size is written twice, so that only its last vector needs a mask."""


class Trips(Emitter):
    """Writes into the function of the `host`, which has no lanes."""

    def __init__(self, host: Emitter, loop: Op) -> None:
        found = counting(loop)
        assert found
        super().__init__(host.unit, loop.attrs["width"], found.variance(), host.w)
        self.host, self.counting = host, found
        self.buffers.masks_are_free = host.buffers.masks_are_free
        self.buffers.marks = host.buffers.marks
        self.buffers.streaming = host.buffers.streaming
        self.operands.update((x, host.operand(x)) for x in loop.regions[1].free_values())
        self.ordered = {x.step: x for x in found.accumulators if x.step}

    def run(self, init: Sequence[Operand]) -> list[Operand]:
        """The state in which the loop ends."""
        w, (start, *given) = self.w, init
        loop, limit, accumulators = self.counting
        end = w.intrinsic("smax", start, self.host.operand(limit))
        state = [x if a.step else self.neutral(a) for a, x in zip(accumulators, given, strict=True)]
        has_fixed_count = loop.operands[0].const == 0 and limit.const is not None
        is_whole = has_fixed_count and limit.const % self.lanes == 0
        is_short = loop.attrs.get("max_trips", self.lanes) < self.lanes
        is_small = "tile" in loop.attrs or sum(1 for _ in loop.regions[1].walk()) <= REPEATED_OPS
        if is_whole or (is_small and not is_short):
            length = w.binary("and", w.binary("sub", end, start), -self.lanes)
            whole = w.binary("add", start, length)
            start, state = whole, self.vectors(start, whole, state, is_full=True)
        if not is_whole:
            state = self.vectors(start, end, state, is_full=False)
        ends = zip(accumulators, given, state, strict=True)
        return [end, *(y if a.step else self.combined(a, x, y) for a, x, y in ends)]

    def vectors(
        self, start: Operand, end: Operand, state: Sequence[Operand], *, is_full: bool
    ) -> list[Operand]:
        w, loop, body = self.w, self.counting.loop, self.variance.body
        head, trip, done, before = w.label("head"), w.label("trip"), w.label("done"), w.block
        w.jump(head)
        w.begin(head)
        phis = [w.open_phi(x.kind) for x in (start, *state)]
        first, *carried = (phi.value for phi in phis)
        w.branch(w.binary("icmp slt", first, end), trip, done)

        w.begin(trip)
        count = w.intrinsic("umin", w.binary("sub", end, first), I64.constant(self.lanes))
        if is_full:
            self.mask = w.splat(I1.constant(True), self.lanes)
        else:
            self.mask = w.mask(w.lowest_bits(count), self.lanes)
        index = w.plus_lane_numbers(first, self.lanes)
        self.operands.update(zip(body.params, (index, *carried), strict=True))
        self.buffers.firsts[body.params[0]] = first
        self.region(body)
        following = [w.binary("add", first, count)]
        for accumulator, old in zip(self.counting.accumulators, carried, strict=True):
            new = self.operand(body.results[accumulator.position])
            following.append(
                new if accumulator.step else w.select(self.mask, w.splat(new, self.lanes), old)
            )
        self.host.back_edge(loop, self.lanes)
        for phi, entering, later in zip(phis, (start, *state), following, strict=True):
            phi.close((entering, before), (later, w.block))
        w.jump(head)
        w.begin(done)
        return carried

    def back_edge(self, op: Op, lanes: int) -> None:
        self.host.back_edge(op, lanes)

    def emit(self, op: Op) -> Sequence[Operand]:
        if op not in self.ordered:
            return super().emit(op)
        before = self.variance.body.params[self.ordered[op].position]
        (other,) = (x for x in op.operands if x is not before)
        term = self.w.splat(self.operand(other), self.lanes)
        terms = self.w.select(self.mask, term, term.kind.constant(-0.0))
        return [self.w.reduce("fadd", self.operand(before), terms)]

    def value_of(self, accumulator: Accumulator) -> Value:
        return self.variance.body.params[accumulator.position]

    def neutral(self, accumulator: Accumulator) -> Operand:
        value = self.value_of(accumulator)
        identity = ops.reduce.identity(accumulator.combine, value.dtype).const
        is_sum = accumulator.combine is ops.add and value.dtype.kind == "f"
        return self.kind(value).constant(-0.0 if is_sum else identity)

    def combined(self, accumulator: Accumulator, start: Operand, partials: Operand) -> Operand:
        """By halves, in an order that is the same on every processor."""
        w, value = self.w, self.value_of(accumulator)
        op = Op(accumulator.combine, [value, value], [], {}, None)
        op.results = (value,)
        while half := partials.kind.lanes // 2:
            halves = [w.shuffle(partials, range(k, k + half)) for k in (0, half)]
            partials = arithmetic.instruction(w, op, halves)
        last = w.let(Kind(partials.kind.element), f"extractelement {partials}, i64 0")
        return arithmetic.instruction(w, op, [start, last])
