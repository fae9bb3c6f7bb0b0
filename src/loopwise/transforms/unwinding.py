"""Leaving regions early, as plain control flow.

An *exit* is an op that ends its region, and all those around it, unless a condition holds. It
becomes a flag, and what follows it runs only if the flag is still set. Pure scalar ops can run
anyway, so exits with nothing else between them need no branch at all.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from loopwise import ir, ops
from loopwise.ir import Effect, Op, Region, Type, Value
from loopwise.transforms.rewrite import Rewriter


class Outcome(NamedTuple):
    results: Sequence[Value]
    """They mean something only if it `passed`."""
    carried: Sequence[Value]
    """By the exit that was taken, if it did not."""
    passed: Value

    def values(self) -> list[Value]:
        return [*self.results, *self.carried, self.passed]


class Unwinder(Rewriter):
    def __init__(self, carried: Sequence[Type] = ()) -> None:
        super().__init__()
        self.carried = carried

    def may_exit(self, op: Op) -> bool:
        raise NotImplementedError

    def unwind(self, op: Op, operands: Sequence[Value]) -> Outcome:
        """For an op that `may_exit`."""
        raise NotImplementedError

    def outcome(self, values: Sequence[Value]) -> Outcome:
        """The inverse of `Outcome.values`."""
        count = len(values) - len(self.carried) - 1
        return Outcome(values[:count], values[count:-1], values[-1])

    def start(self) -> Outcome:
        return Outcome([], [*map(ops.undefined, self.carried)], ir.constant(True))

    def attempt(self, region: Region, position: int = 0) -> Outcome:
        """Run a region, from the op at `position`."""
        so_far = self.start()
        for k, op in enumerate(region.ops[position:], position):
            ir.current().location = op.location
            is_bare_exit = self.may_exit(op) and not (op.callee or op.results or op.regions)
            is_free = op.effect == Effect.PURE and not any(x.shape for x in op.results)
            if so_far.passed.const is None and not (is_free or is_bare_exit):
                return self.provided(so_far, region, k)
            if not self.may_exit(op):
                self.bind(op.results, self.op(op))
                continue
            found = self.unwind(op, self.values(op.operands))
            self.bind(op.results, found.results)
            carried = ops.branch(so_far.passed, lambda: found.carried, lambda: so_far.carried)  # noqa: B023
            so_far = Outcome([], carried, ops.bitwise_and(so_far.passed, found.passed))
            if so_far.passed.const is not None and not so_far.passed.const:
                return self.abandoned(so_far, region)
        return so_far._replace(results=self.values(region.results))

    def provided(self, so_far: Outcome, region: Region, position: int = 0) -> Outcome:
        go_on = partial(self.attempt, region, position)
        stop = partial(self.abandoned, so_far, region)
        return self.outcome(
            ops.branch(so_far.passed, lambda: go_on().values(), lambda: stop().values())
        )

    def abandoned(self, so_far: Outcome, region: Region) -> Outcome:
        results = [ops.undefined(self.type(x)) for x in region.results]
        return Outcome(results, so_far.carried, ir.constant(False))

    def cond(self, op: Op, operands: Sequence[Value]) -> Outcome:
        def side(region: Region) -> Sequence[Value]:
            return self.attempt(region).values()

        return self.outcome(ops.branch(operands[0], *(partial(side, x) for x in op.regions)))

    def while_(self, op: Op, operands: Sequence[Value]) -> Outcome:
        test, body = op.regions

        def run_test(*state: Value) -> Sequence[Value]:
            before = self.outcome(state)
            self.bind(test.params, before.results)
            (proceed, *results), carried, passed = self.provided(before, test)
            return ops.bitwise_and(passed, proceed), *results, *carried, passed

        def run_body(*state: Value) -> Sequence[Value]:
            self.bind(body.params, self.outcome(state).results)
            self.copy(_counting(body))  # Ahead of any branch, they stay uniform.
            return self.attempt(body).values()

        init, max_trips = self.start()._replace(results=operands), op.attrs.get("max_trips")
        library = "library" in op.attrs
        return self.outcome(ops.loop(init.values(), run_test, run_body, max_trips, library=library))


def _counting(body: Region) -> list[Op]:
    """The ops that add a constant to a part of a loop's state."""
    steps = (x.made_by(ops.add) for x in body.results)
    pairs = zip(steps, body.params, strict=True)
    return [op for op, x in pairs if op and op.operands[0] is x and not op.operands[1].region]
