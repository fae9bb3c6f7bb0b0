"""Running examples that are known to fail, to get their exceptions as data.

Each check is an exit, in the sense of `unwinding`, that carries its own number and the values of
its message. So this needs nothing from a back end, and Python makes the exceptions afterwards.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from loopwise import ir, ops
from loopwise.ir import INDEX, Dim, Function, Op, Type, Value
from loopwise.transforms.masking import Unmasker, is_maskable, may_fail
from loopwise.transforms.rehearsing import Rehearser
from loopwise.transforms.repeating import Again
from loopwise.transforms.simplify import prune, remove_dead_code
from loopwise.transforms.unwinding import Outcome


class Report(NamedTuple):
    stacks: Sequence[Value]
    errors: Callable[[Sequence[Any]], Iterator[BaseException]]
    """From the values of those stacks."""


def report(again: Again, count: Dim, index: Callable[[Value], Value]) -> Report:
    """For `count` examples whose indices `index` gives."""
    with ir.current().nested(repeats=True) as repeated:
        again.run(repeated.add_param(Type(INDEX), again.body.params[0].known_bounds))
    prune(repeated)
    prune(repeated := Rehearser(may_fail).region(repeated))
    slots = _Slots([op for op in repeated.reach() if is_maskable(op)])

    def each(k: Value) -> Sequence[Value]:
        collector = _Collector(slots, {})
        collector.bind(repeated.params, [index(k)])
        return collector.attempt(repeated).carried

    messages = [(op.attrs["message"], places) for op, places in slots.places.items()]

    def errors(stacks: Sequence[Any]) -> Iterator[BaseException]:
        for k, number in enumerate(stacks[0]):
            message, places = messages[number]
            yield message.deliver([stacks[place][k] for place in places])

    return Report(ops.stack(count, each), errors)


class _Slots:
    """Where each check puts its values. Only one fails, so all share the slots of a type."""

    def __init__(self, checks: Sequence[Op]) -> None:
        self.numbers = {op: k for k, op in enumerate(dict.fromkeys(checks))}
        self.places: dict[Op, list[int]] = {}
        slots: dict[tuple[Type, int], int] = {}
        for op in self.numbers:
            used, self.places[op] = Counter[Type](), []
            for x in op.operands[1:]:
                used[x.type] += 1
                self.places[op].append(slots.setdefault((x.type, used[x.type]), len(slots) + 1))
        self.types = [Type(INDEX), *(type for type, _ in slots)]


class _Collector(Unmasker):
    def __init__(self, slots: _Slots, callees: dict[Function, Function]) -> None:
        super().__init__(())
        self.carried, self.slots, self.callees = slots.types, slots, callees

    def check(self, op: Op, operands: Sequence[Value]) -> Outcome:
        given = dict(zip(self.slots.places[op], operands[1:], strict=True))
        given[0] = ops.as_value(self.slots.numbers[op])
        carried = [given.get(k) or ops.undefined(type) for k, type in enumerate(self.carried)]
        return Outcome([], carried, operands[0])

    def pfor(self, op: Op, operands: Sequence[Value]) -> Outcome:
        """It carries what its lowest failing example does."""
        (body,) = op.regions

        def each(index: Value) -> Sequence[Value]:
            self.bind(body.params, [index])
            return self.attempt(body).values()

        stacks, carried, passed = self.outcome(ops.stack(ops.as_dim(operands[0]), each))

        def lowest() -> Sequence[Value]:
            failed = ops.true_positions(ops.invert(passed))
            first = ops.row(failed, 0)
            return [ops.row(x, first) for x in carried]

        all_passed = ops.all_true(passed)
        return Outcome(
            stacks, ops.branch(all_passed, lambda: self.start().carried, lowest), all_passed
        )

    def call(self, op: Op, operands: Sequence[Value]) -> Outcome:
        function: Function = op.attrs["function"]
        if function not in self.callees:
            inner, body = _Collector(self.slots, self.callees), function.body
            made = inner.define(
                f"{function}_caught", body.params, lambda: inner.attempt(body).values()
            )
            self.callees[function] = remove_dead_code(made)
        return self.outcome(ops.apply(self.callees[function], operands))
