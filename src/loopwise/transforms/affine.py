"""Integers in a counted loop that are sums of multiples of the counter and of invariants."""

from collections import Counter
from typing import TypeAlias

from loopwise import ops
from loopwise.ir import INDEX, Op, Region, Value
from loopwise.ops.elementwise import is_number

Terms: TypeAlias = Counter[Value | None]
"""The multiple of each value. That of None is the constant."""


def limit_of(loop: Op) -> Value | None:
    """The limit, if all that a loop tests is that a counter is below it.

    The counter is the first part of the state, and goes up by one.
    """
    test, body = loop.regions
    comparison = test.results[0].made_by(ops.less)
    only_compares = test.ops == [comparison] and test.results[1:] == test.params
    if not (comparison and only_compares and body.params):
        return None
    (counter, limit), step = comparison.operands, body.results[0].made_by(ops.add)
    goes_up = step and step.operands[0] is body.params[0] and is_number(step.operands[1], 1)
    is_counter = counter is test.params[0] and counter.dtype == INDEX and goes_up
    return limit if is_counter and limit.region is not test else None


class Affine:
    def __init__(self, body: Region) -> None:
        self.body, self.index = body, body.params[0]
        self.assumed: dict[Value, Value] = {}
        """The constants that some tests and invariants are taken to be, in every trip."""
        self._terms: dict[Value, Terms | None] = {self.index: Counter({self.index: 1})}

    def resolved(self, value: Value) -> Value:
        while (op := value.made_by(ops.select)) and op.operands[0] in self.assumed:
            value = op.operands[1 if self.assumed[op.operands[0]].const else 2]
        return value if self.body.owns(value) else self.assumed.get(value, value)

    def slope(self, value: Value) -> int | None:
        """By how much it grows from one trip to the next, if it is affine."""
        terms = self.terms(value)
        return None if terms is None else terms[self.index]

    def lead(self, a: Value, b: Value) -> int | None:
        """`a - b`, if that is a constant."""
        first, second = self.terms(a), self.terms(b)
        if first is None or second is None:
            return None
        is_constant = all(first[x] == second[x] for x in {*first, *second} if x is not None)
        return first[None] - second[None] if is_constant else None

    def terms(self, value: Value) -> Terms | None:
        if (value := self.resolved(value)) not in self._terms:
            found = self._combined(value.op) if value.op and value.dtype == INDEX else None
            if value.const is not None and value.dtype == INDEX:
                found = Counter({None: int(value.const)})
            elif found is None and not self.body.owns(value):
                found = Counter({value: 1})
            self._terms[value] = found
        return self._terms[value]

    def _combined(self, op: Op) -> Terms | None:
        operands = [*map(self.resolved, op.operands)]
        if op.primitive in (ops.add, ops.subtract):
            factors = 1, 1 if op.primitive is ops.add else -1
        elif op.primitive is ops.multiply and any(x.const is not None for x in operands):
            a, b = operands
            factors = (int(b.const), 0) if a.const is None else (0, int(a.const))
        else:
            return None
        total: Terms = Counter()
        for factor, terms in zip(factors, map(self.terms, operands), strict=True):
            if terms is None:
                return None
            total.update({x: factor * multiple for x, multiple in terms.items()})
        return total
