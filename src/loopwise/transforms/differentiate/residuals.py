"""What to tape so that the backward sweep has a large array.

A tape of such arrays is bound by memory, not by arithmetic. So an array is computed again if that
takes at most one other in its place: the slices and the products of one state then share its tape.
"""

from collections.abc import Callable

from loopwise import ir, ops
from loopwise.ir import Dim, Effect, Value

LARGE = 16
"""Smaller arrays stay in registers, where computing again costs as much as a tape."""
DEPTH = 6
COST = 3


def is_derived(value: Value, is_at_hand: Callable[[Value], bool]) -> bool:
    """Whether to compute `value` from its operands, and not to tape it."""
    return _is_large(value) and _needed(value, is_at_hand, DEPTH) != {value}


def _is_large(value: Value) -> bool:
    size = ir.static_size(value.shape)
    return size is None or size > LARGE


def _needed(value: Value, is_at_hand: Callable[[Value], bool], depth: int) -> set[Value]:
    """The one large array to tape for `value`, or none."""
    if not _is_large(value) or is_at_hand(value):
        return set()
    op = value.op
    if not op or not depth or op.effect > Effect.GUARDED:
        return {value}
    if op.primitive is ops.view:
        sizes, whole = value.shape, op.operands[0].shape
        is_most = len(sizes) == len(whole) and all(map(_is_nearly, sizes, whole))
        if whole and not is_most and not is_at_hand(op.operands[0]):
            return {value}
    elif not isinstance(op.primitive, ops.Elementwise) or op.primitive.cost(op) > COST:
        return {value}
    needed = set().union(*(_needed(x, is_at_hand, depth - 1) for x in op.operands))
    return needed if len(needed) <= 1 else {value}


def _is_nearly(size: Dim, whole: Dim) -> bool:
    """Whether a slice leaves out only a small part."""
    if isinstance(size, int):
        return isinstance(whole, int) and 2 * size >= whole
    op = size.made_by(ops.maximum) or size.made_by(ops.subtract) or size.made_by(ops.add)
    is_offset = op and op.operands[1].const is not None and abs(op.operands[1].const) <= LARGE
    return size is whole or bool(op and is_offset and _is_nearly(op.operands[0], whole))
