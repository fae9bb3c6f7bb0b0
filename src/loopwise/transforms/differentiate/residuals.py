"""Which large arrays the backward sweep computes again, so that fewer are taped.

Tapes of large arrays are bound by memory, not by arithmetic. The slopes of a trip mostly come from
a few *sources*, such as the loop's state, by slicing and cheap elementwise ops. A source that
serves several is taped in their place. Small arrays stay in registers, and gain nothing by that.
"""

import functools
from collections import Counter
from collections.abc import Collection

from loopwise import ops
from loopwise.ir import Dim, Effect, Region, Value
from loopwise.transforms.sizes import SMALL, is_small

DEPTH = 10
"""The most ops from a source to an array that is computed again."""
COST = 8
"""Of each op. A division is about as slow as the way to a tape and back."""


def derived(region: Region, linear: Collection[Value]) -> set[Value]:
    """Those of its arrays that are to be computed from their operands."""

    @functools.cache
    def ancestry(value: Value, depth: int = DEPTH) -> tuple[frozenset[Value], frozenset[Value]]:
        """Its sources, and the arrays on the way from them."""
        if value.region is not region or is_small(value.shape):
            return frozenset(), frozenset()
        if not depth or not value.op or not _is_cheap(value):
            return frozenset([value]), frozenset()
        sources, steps = zip(*(ancestry(x, depth - 1) for x in value.op.operands), strict=True)
        return frozenset().union(*sources), frozenset([value]).union(*steps)

    users = (op for op in region.ops if any(x in linear for x in op.results))
    wanted = [*map(ancestry, {x: None for op in users for x in op.operands if x not in linear})]
    served = Counter(source for sources, _ in wanted for source in sources)
    gains = (steps for sources, steps in wanted if sum(served[x] == 1 for x in sources) <= 1)
    return set().union(*gains)


def _is_cheap(value: Value) -> bool:
    op = value.op
    if not op or op.effect > Effect.GUARDED:
        return False
    if op.primitive is not ops.view:
        return isinstance(op.primitive, ops.Elementwise) and op.primitive.cost(op) <= COST
    base, (_, shape, steps) = op.operands[0], ops.view.window(op)
    if is_small(base.shape) or base.region is not value.region:
        return True
    if len(shape) != len(base.shape):
        return False
    for axis, step in enumerate(steps):
        may_broadcast = isinstance(by := step[axis], Value) and by.bounds == (0, 1)
        if not may_broadcast and not _is_nearly(shape[axis], base.shape[axis]):
            return False
    return True


def _is_nearly(size: Dim, whole: Dim) -> bool:
    """Whether a slice leaves out only a small part."""
    if isinstance(size, int):
        return isinstance(whole, int) and 2 * size >= whole
    op = size.made_by(ops.maximum) or size.made_by(ops.subtract) or size.made_by(ops.add)
    is_offset = op and op.operands[1].const is not None and abs(op.operands[1].const) <= SMALL
    return size is whole or bool(op and is_offset and _is_nearly(op.operands[0], whole))
