"""Proving that a result does not depend on a maximum, as that of a softmax does not.

Such a maximum `m` only keeps numbers in range, so its ties do no harm. The proof follows how each
value would change if `m` alone did. It must be in one of a few ways, and in the outputs not at all.
"""

from __future__ import annotations

import enum
from collections.abc import Collection, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from loopwise import ir, ops
from loopwise.ir import Computed, Op, Value
from loopwise.transforms.differentiate.survey import Survey, operation

MOST_PASSES = 4


class _Way(enum.Enum):
    """How a value depends on `u`, which is `m` if that shifts and `log(m)` if it divides."""

    ZERO = "it is 0, and so goes with any factor"
    NONE = "not at all"
    TERM = "by a term k * u"
    FACTOR = "by a factor exp(k * u)"
    OTHER = "in some other way"


class _Change(NamedTuple):
    way: _Way
    k: Fraction = Fraction(0)


_ZERO, _NONE, _OTHER = _Change(_Way.ZERO), _Change(_Way.NONE), _Change(_Way.OTHER)


def cancels(copies: Collection[Value], survey: Survey) -> bool:
    """Whether the outputs are independent of a maximum, which is held by each of `copies`."""
    ways = _Way.TERM, _Way.FACTOR
    return any(_Proof(copies, _Change(way, Fraction(1)), survey).holds() for way in ways)


def _change(way: _Way, k: Fraction) -> _Change:
    return _Change(way, k) if k else _NONE


def _joined(changes: Sequence[_Change]) -> _Change:
    """That of a value which is any one of several."""
    distinct = set(changes)
    if len(distinct) == 2 and all(x.way is not _Way.TERM for x in distinct):
        distinct -= {_ZERO}
    return distinct.pop() if len(distinct) == 1 else _OTHER


class _Proof:
    def __init__(self, copies: Collection[Value], change: _Change, survey: Survey) -> None:
        self.survey, self.copies, self.reached = survey, copies, survey.after(copies)
        self.changes = dict.fromkeys(copies, change)
        self.symbols: dict[Value, Fraction] = {}
        self.has_failed = False

    def holds(self) -> bool:
        """Each pass assumes of a loop's state what the last one found."""
        for _ in range(MOST_PASSES):
            before = dict(self.changes)
            self._visit(self.survey.region)
            if self.has_failed:
                break
            if self.changes == before:
                return all(self.of(x) in (_NONE, _ZERO) for x in self.survey.outputs)
        return False

    def of(self, x: Value) -> _Change:
        if x in self.reached:
            return self.changes.get(x, _ZERO)
        if fill := x.made_by(ops.view):
            x = fill.operands[0]
        is_zero = x.made_by(ops.undefined) or (x.const is not None and not np.any(x.const))
        return _ZERO if is_zero else _NONE

    def _visit(self, region: ir.Region) -> None:
        for op in region.ops:
            if self.has_failed:
                return
            if not op.regions:
                if not self.reached.isdisjoint(op.results):
                    self._set(op.results, self._result(op))
                continue
            for flow in ir.flows(op):
                if flow.entries and flow.result not in self.changes:
                    self._set(flow.params, self.of(flow.entries[0]))
            for inner in op.regions:
                self._visit(inner)
            for flow in ir.flows(op):
                self._set(flow.holders, _joined([*map(self.of, flow.sources)]))

    def _set(self, values: Sequence[Value], change: _Change) -> None:
        others = [x for x in values if x in self.reached and x not in self.copies]
        self.changes.update(dict.fromkeys(others, change))
        self.has_failed |= change == _OTHER and not self.survey.useful.isdisjoint(others)

    def _result(self, op: Op) -> _Change:
        floats = [x for x in op.operands if x.dtype.kind in "fc"]
        given = [*map(self.of, floats)]
        if all(x.way in (_Way.NONE, _Way.ZERO) for x in given):
            return _NONE
        if _OTHER in given or not isinstance(op.primitive, Computed):
            return _OTHER
        name, first = operation(op), given[0]
        if op.primitive is ops.reduce or op.attrs.get("add") or op.attrs.get("combine"):
            is_sum = name == "add" or op.attrs.get("add")
            return _joined(given) if is_sum and _Way.TERM not in (x.way for x in given) else _OTHER
        if name in ("add", "subtract", "negative"):
            if any(x.way is _Way.FACTOR for x in given):
                return _joined(given)
            left, right = (_NONE, first) if name == "negative" else given
            return _change(_Way.TERM, left.k + right.k if name == "add" else left.k - right.k)
        if name in ("multiply", "divide", "matmul"):
            return self._product(name, floats, given)
        if name == "exp" and first.way is _Way.TERM:
            return _Change(_Way.FACTOR, first.k)
        if name == "log" and first.way is _Way.FACTOR:
            return _Change(_Way.TERM, first.k)
        if name in ("sqrt", "absolute", "power") and first.way is _Way.FACTOR:
            if name == "power" and given[1].k:
                return _OTHER
            power = {"sqrt": Fraction(1, 2), "absolute": Fraction(1)}.get(name)
            return _change(_Way.FACTOR, first.k * (power or self._number(floats[1])))
        return _joined(given) if op.primitive.linear_in(op) else _OTHER

    def _product(self, name: str, operands: Sequence[Value], given: Sequence[_Change]) -> _Change:
        (a, b), power = given, -1 if name == "divide" else 1
        if _Way.TERM not in (a.way, b.way):
            return _change(_Way.FACTOR, a.k + power * b.k)
        if name == "matmul" or (a.k and b.k) or (name == "divide" and b.k):
            return _OTHER
        factor = self._number(operands[1 if a.k else 0])
        return _change(_Way.TERM, (a.k + b.k) * factor**power) if factor else _OTHER

    def _number(self, x: Value) -> Fraction:
        """A constant's value. Any other stands for itself, as a number that no other is near."""
        if x.const is not None and not x.shape and x.dtype.kind == "f" and np.isfinite(x.const):
            return Fraction(float(x.const))
        return self.symbols.setdefault(x, Fraction(2**61 - 1, 3) + 2**31 * len(self.symbols) ** 3)
