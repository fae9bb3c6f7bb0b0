"""Loops in the one form that a graph has: a test that only decides, and a body.

An array that a loop only writes rows of becomes a TensorList, so that filling it is linear in its
length also where each write would copy the array.
"""

import collections
from collections.abc import Sequence

from loopwise import ir, ops
from loopwise.graph.lowering.instructions import INT32, LIST, filled, instruction, vector
from loopwise.ir import Effect, Function, Op, Region, Type, Value
from loopwise.ops import Window, derivatives
from loopwise.transforms.rewrite import Rewriter
from loopwise.transforms.simplify import remove_dead_code


def straighten(function: Function) -> Function:
    if not any(op.regions for op in function.body.walk()):
        return function
    return remove_dead_code(_Lister().function(_Straightener().function(function, {}), {}))


class _Straightener(Rewriter):
    def op(self, op: Op) -> Sequence[Value]:
        if op.primitive is ops.pfor:
            return self.in_order(op)
        if op.primitive is ops.while_ and not _only_decides(op.regions[0]):
            return self.with_flag(op)
        return super().op(op)

    def in_order(self, op: Op) -> Sequence[Value]:
        def step(index: Value, stacks: list[Value]) -> Sequence[Value]:
            pairs = zip(stacks, self.apply(op.regions[0], [index]), strict=True)
            return [ops.with_row(x, index, row) for x, row in pairs]

        empty = [ops.undefined(self.type(x)) for x in op.results]
        return ops.counted_loop(ops.as_dim(self.value(op.operands[0])), empty, step)

    def with_flag(self, op: Op) -> Sequence[Value]:
        """Run the test in the body, and carry its verdict to the next trip."""
        test, body = op.regions

        def trip(_: Value, *state: Value) -> Sequence[Value]:
            proceed, *tested = self.apply(test, state)
            return proceed, *ops.branch(proceed, lambda: self.apply(body, tested), lambda: tested)

        start = [ir.constant(True), *self.values(op.operands)]
        return ops.loop(start, lambda *state: (state[0], *state), trip)[1:]


def _only_decides(test: Region) -> bool:
    taped = any(op.primitive in (derivatives.push, derivatives.pop) for op in test.walk())
    return test.results[1:] == test.params and not taped


class _Lister(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.lists: set[Value] = set()

    def type(self, value: Value) -> Type:
        return LIST if value in self.lists else super().type(value)

    def op(self, op: Op) -> Sequence[Value]:
        if op.primitive is ops.update and op.operands[0] in self.lists:
            stack, row, index = self.values(op.operands[:3])
            row = filled(row, self.type(op.results[0]).shape[1:])
            return [instruction("TensorListSetItem", [stack, ops.cast(index, INT32), row], LIST)]
        if op.primitive is not ops.while_ or not (slots := _filled_by_rows(op)):
            return super().op(op)
        start = self.values(op.operands)
        types = {k: self.type(op.results[k]) for k in slots}
        for k, type in types.items():
            start[k] = _reserved(type)
            self.lists.update(region.params[k] for region in op.regions)
        test, body = map(self.region, op.regions)
        results = enumerate(ops.while_(start, test, body))
        return [_stacked(x, types[k]) if k in types else x for k, x in results]


def _filled_by_rows(loop: Op) -> list[int]:
    """The positions in the state of the blank arrays that a trip only writes one row of."""
    uses = collections.Counter[Value]()
    for region in loop.regions:
        uses.update(region.results)
        for op in region.walk():
            uses.update((*op.operands, *(x for nested in op.regions for x in nested.results)))
    test, body = loop.regions

    def qualifies(k: int) -> bool:
        stack, write = body.params[k], body.results[k].made_by(ops.update)
        if not (write and stack.shape and write.operands[0] is stack) or write.attrs["add"]:
            return False
        window = ops.update.window(write)
        once = all(uses[x] == 1 for x in (test.params[k], stack, body.results[k]))
        is_row = window == Window.row(stack.shape, window.starts[0])
        return once and is_row and _is_blank(loop.operands[k])

    return [*filter(qualifies, range(len(loop.results)))]


def _is_blank(x: Value) -> bool:
    source = op.operands[0] if (op := x.made_by(ops.view)) else x
    is_zero = source.const is not None and not any(source.const.tobytes())
    return is_zero or source.made_by(ops.undefined) is not None


def _reserved(type: Type) -> Value:
    inputs = vector(type.shape[1:]), ops.cast(ops.as_value(type.shape[0]), INT32)
    return instruction(
        "TensorListReserve", inputs, LIST, effect=Effect.READS, element_dtype=type.dtype
    )


def _stacked(rows: Value, type: Type) -> Value:
    """Rows that were never set are zeros."""
    inputs = rows, ops.cast(vector(type.shape[1:]), INT32)
    count = type.shape[0] if isinstance(type.shape[0], int) else -1
    return instruction(
        "TensorListStack", inputs, type, element_dtype=type.dtype, num_elements=count
    )
