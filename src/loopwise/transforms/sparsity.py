"""Leaving out the products with constant zeros that small matrices bring.

Zero times infinity or NaN is NaN, so that is right only while the other factors are finite. A run
of scalar ops is therefore done without those products, and then again with them, in an example
where one of the factors that were left out is not. Few have to be tested: a sum or a product that
is finite has finite operands.
"""

import functools
import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from loopwise import ir, ops
from loopwise.ir import Function, Op, Region, Value
from loopwise.transforms.rewrite import Rewriter
from loopwise.transforms.simplify import remove_dead_code

LEAST_PRODUCTS = 12
"""With fewer to leave out, the test and the second copy of the code do not pay."""

_PROPAGATING = ops.add, ops.subtract, ops.multiply, ops.fma, ops.negative


def skip_zeros(lowered: Function) -> Function:
    regions = (region for op in lowered.body.walk() for region in op.regions)
    if not any(_gains(run) for region in regions for run in _runs(region)):
        return lowered
    return remove_dead_code(_Skipper().function(lowered))


def _runs(region: Region) -> list[list[Op]]:
    """All its ops, with consecutive elementwise ones together."""
    groups = itertools.groupby(region.ops, lambda op: isinstance(op.primitive, ops.Elementwise))
    return [[*group] for _, group in groups]


def _is_zero(x: Value) -> bool:
    return x.const is not None and x.const == 0 and not np.signbit(x.const)


def _gains(run: Sequence[Op]) -> bool:
    products = (op for op in run if op.primitive is ops.fma)
    return sum(any(map(_is_zero, op.operands[:2])) for op in products) >= LEAST_PRODUCTS


class _Skipper(Rewriter):
    def inline(self, region: Region) -> list[Value]:
        runs = _runs(region)
        for k, run in enumerate(runs):
            if not (region.parent and _gains(run)):
                self.copy(run)
                continue
            later = itertools.chain.from_iterable(runs[k + 1 :])
            used = {*region.results, *(x for op in later for x in op.free_values())}
            self.speculate(run, [x for op in run for x in op.results if x in used])
        return self.values(region.results)

    def speculate(self, run: Sequence[Op], results: Sequence[Value]) -> None:
        def exactly() -> Sequence[Value]:
            self.copy(run)
            return self.values(results)

        (sparse := _Sparse(self.copies)).copy(run)
        found = ops.branch(ops.invert(sparse.is_exact()), exactly, lambda: sparse.values(results))
        for result, copy in zip(results, found, strict=True):
            self.copies[result], copy.known_bounds = copy, copy.known_bounds or result.known_bounds


class _Sparse(Rewriter):
    def __init__(self, copies: dict[Value, Value]) -> None:
        super().__init__(copies)
        self.dropped: dict[Value, None] = {}
        self.sums: set[Value] = set()
        """Those that cannot be a negative zero, so that adding zero changes nothing."""

    def op(self, op: Op) -> Sequence[Value]:
        operands = self.values(op.operands)
        if op.primitive is ops.fma:
            *factors, total = operands
            for a, b in factors, factors[::-1]:
                if _is_zero(a) and self.is_sum(total):
                    self.dropped[b] = None
                    return [total]
                if a.const == 1:
                    return [self.add(b, total)]
        if op.primitive is ops.add and op.results[0].dtype.kind == "f":
            return [self.add(*operands)]
        results = super().op(op)
        start = operands[2] if op.primitive is ops.fma else operands[0]
        if op.primitive in (ops.fma, ops.subtract) and self.is_sum(start):
            self.sums.update(results)
        return results

    def is_sum(self, x: Value) -> bool:
        return x in self.sums or _is_zero(x)

    def add(self, a: Value, b: Value) -> Value:
        for x, y in (a, b), (b, a):
            if _is_zero(x) and self.is_sum(y):
                return y
        total = ops.add(a, b)
        if self.is_sum(a) or self.is_sum(b):
            self.sums.add(total)
        return total

    def is_exact(self) -> Value:
        """Whether all the factors that were left out are finite."""
        implied = _implied(self.dropped)
        tests = [ir.constant(True)]
        for dtype in {x.dtype: None for x in self.dropped}:
            terms = [x for x in self.dropped if x.dtype == dtype and x not in implied]
            while len(terms) > 1:  # In pairs, so that the sum is not one long chain.
                terms = [*terms[2:], ops.add(*terms[:2])]
            tests += (ops.equal(ops.subtract(total, total), 0) for total in terms)
        return functools.reduce(ops.bitwise_and, tests)


def _implied(values: Iterable[Value]) -> set[Value]:
    """What is finite if these are."""
    found, pending = set[Value](), [*values]
    while pending:
        if (op := pending.pop().op) and op.primitive in _PROPAGATING:
            pending += (x for x in op.operands if x not in found)
            found.update(op.operands)
    return found
