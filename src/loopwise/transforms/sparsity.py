"""Leaving out the products with constant zeros that small matrices bring.

Zero times infinity or NaN is NaN, so that is right only while the other factors are finite. A run
of scalar ops is therefore done without those products, and then again with them, in an example
where one of the factors that were left out is not. Few have to be tested: a sum or a product that
is finite has finite operands.
"""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from loopwise import ir, ops
from loopwise.ir import Function, Op, Primitive, Region, Value
from loopwise.ops import memory
from loopwise.transforms.rewrite import Rewriter
from loopwise.transforms.simplify import remove_dead_code

LEAST_PRODUCTS = 12
"""With fewer to leave out, the test and the second copy of the code do not pay."""

_STARTS: dict[Primitive, slice] = {ops.fma: slice(2, 3), ops.add: slice(2), ops.subtract: slice(1)}
"""If one of these operands is never a negative zero, nor is the result."""
_PROPAGATING = ops.add, ops.subtract, ops.multiply, ops.fma, ops.negative


def skip_zeros(lowered: Function) -> Function:
    regions = (region for op in lowered.body.walk() for region in op.regions)
    if not any(_gains(run) for region in regions for run in _runs(region)):
        return lowered
    return remove_dead_code(_Skipper().function(lowered))


def _runs(region: Region) -> list[list[Op]]:
    """All its ops, with consecutive ones together if they can be done twice."""
    return [[*group] for _, group in itertools.groupby(region.ops, _can_repeat)]


def _can_repeat(op: Op) -> bool:
    """A check on floats can be put off, since no load whose position is plain depends on it."""
    if op.primitive is memory.load:
        return _is_plain(op.operands[1], op.results[0].region)
    if op.primitive is not ops.cond:
        return isinstance(op.primitive, ops.Elementwise)
    then, otherwise = ([x.primitive for x in region.ops] for region in op.regions)
    test = op.operands[0].op
    is_on_floats = bool(test and test.operands and test.operands[0].dtype.kind == "f")
    return is_on_floats and then == [memory.fail] and not otherwise and not op.results


def _is_plain(position: Value, region: Region | None) -> bool:
    """Whether it is the sum or product of integers that the region is given."""
    if position.region is not region or not (op := position.op):
        return True
    return op.primitive in (ops.add, ops.multiply) and all(
        _is_plain(x, region) for x in op.operands
    )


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
            memory.seldom()
            self.copy(run)
            return self.values(results)

        (sparse := _Sparse(self.copies)).copy(run)
        quick = [*map(sparse.exact, results)]
        found = ops.branch(ops.invert(sparse.is_exact()), exactly, quick.copy)
        for result, copy in zip(results, found, strict=True):
            self.copies[result], copy.known_bounds = copy, copy.known_bounds or result.known_bounds


class _Sparse(Rewriter):
    """A sum that starts from zero is not a negative zero, unless by underflow, though its only term
    may be. Adding that zero is put off until the sign could matter."""

    def __init__(self, copies: dict[Value, Value]) -> None:
        super().__init__(copies)
        self.dropped: dict[Value, None] = {}
        self.failures: list[Value] = []
        """The checks are left to the exact code, which runs if one would fail."""
        self.sums: set[Value] = set()
        """The original values that are never a negative zero."""
        self.unsigned: set[Value] = set()
        """The copies that are not either."""

    def is_sum(self, x: Value) -> bool:
        return x in self.sums or self.is_unsigned(self.value(x))

    def is_unsigned(self, copy: Value) -> bool:
        return copy in self.unsigned or (copy.const is not None and not np.signbit(copy.const))

    def exact(self, x: Value) -> Value:
        copy = self.value(x)
        return ops.add(copy, 0) if x in self.sums and not self.is_unsigned(copy) else copy

    def op(self, op: Op) -> Sequence[Value]:
        if op.primitive is ops.cond:
            self.failures.append(self.exact(op.operands[0]))
            return []
        is_float = op.results[0].dtype.kind == "f"
        starts = op.operands[_STARTS[op.primitive]] if is_float and op.primitive in _STARTS else ()
        if not any(map(self.is_sum, starts)):
            return ir.current().emit(op.primitive, [*map(self.exact, op.operands)], **op.attrs)
        self.sums.update(op.results)
        result = self.sum(op.primitive, operands := self.values(op.operands))
        if any(map(self.is_unsigned, self.values(starts))) and result not in operands:
            self.unsigned.add(result)
        return [result]

    def sum(self, primitive: Primitive, operands: Sequence[Value]) -> Value:
        """Right but for the sign of a zero."""
        if primitive is ops.fma:
            *factors, total = operands
            for a, b in factors, factors[::-1]:
                if _is_zero(a):
                    self.dropped[b] = None
                    return total
                if a.const == 1:
                    return self.sum(ops.add, [total, b])
        elif _is_zero(operands[1]) or (primitive is ops.add and _is_zero(operands[0])):
            return operands[not _is_zero(operands[1])]
        return ir.current().emit(primitive, operands)[0]

    def is_exact(self) -> Value:
        """Whether no check fails, and all the factors that were left out are finite."""
        implied = _implied(self.dropped)
        tests = [*map(ops.invert, self.failures)]
        for dtype in {x.dtype: None for x in self.dropped}:
            terms = [x for x in self.dropped if x.dtype == dtype and x not in implied]
            while len(terms) > 1:  # In pairs, so that the sum is not one long chain.
                terms = [*terms[2:], ops.add(*terms[:2])]
            tests += (ops.equal(ops.subtract(total, total), 0) for total in terms)
        return ops.all_of(tests)


def _implied(values: Iterable[Value]) -> set[Value]:
    """What is finite if these are."""
    found, pending = set[Value](), [*values]
    while pending:
        if (op := pending.pop().op) and op.primitive in _PROPAGATING:
            pending += (x for x in op.operands if x not in found)
            found.update(op.operands)
    return found
