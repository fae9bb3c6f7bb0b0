"""An array of which each example uses only the rows at positions that it computes once.

It works on a copy of those. The copies are stacked, and put back afterwards.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from loopwise import ir, ops
from loopwise.ir import Effect, Op, Region, Shape, Type, Value
from loopwise.ops import Window, dims
from loopwise.transforms.rewrite import Rewriter
from loopwise.transforms.tallies.passing import Passage

DEEPEST = 8
"""How many ops behind a position are followed."""


class Rows(NamedTuple):
    """The part of an array that one example works on."""

    passage: Passage
    versions: set[Value]
    positions: dict[int, Value]
    """For each axis along which it has one element."""

    @staticmethod
    def find(body: Region, passage: Passage) -> Rows | None:
        versions, windows = {passage.start}, list[Window]()
        if not (_find_windows(body, versions, windows) and windows and passage.end in versions):
            return None
        first = next(k for k, op in enumerate(body.ops) if passage.start in op.free_values())
        early = {body.params[0], *(x for op in body.ops[:first] for x in op.results)}
        positions = {}
        for axis in range(len(passage.start.shape)):
            stays = all(step[axis] == 0 for window in windows for step in window.steps)
            formulas = {_formula(ops.as_value(x.starts[axis]), early, body) for x in windows}
            at = ops.as_value(windows[0].starts[axis])
            if stays and len(formulas) == 1 and None not in formulas and at.const is None:
                positions[axis] = at
        is_read_whole = sum(x in versions for x in body.results) > 1
        return Rows(passage, versions, positions) if positions and not is_read_whole else None

    @property
    def shape(self) -> Shape:
        return tuple(
            1 if k in self.positions else n for k, n in enumerate(self.passage.start.shape)
        )

    def window(self, positions: Sequence[Value]) -> tuple[Value, Window]:
        """Whether these positions are inside the array, and the part that is at them."""
        at, shape = dict(zip(self.positions, positions, strict=True)), self.passage.start.shape
        inside = ops.all_of(dims.is_inside(position, shape[axis]) for axis, position in at.items())
        starts = tuple(at.get(axis, 0) for axis in range(len(self.shape)))
        return inside, Window.block(starts, self.shape)


def _formula(x: Value, early: set[Value], body: Region, depth: int = DEEPEST) -> Hashable | None:
    """The same for scalars that are computed alike, from what is known before the array is used."""
    if x.const is not None:
        return x.dtype, x.const.item() if not x.shape else x
    if x in early or not body.owns(x):
        return x
    if not (depth and x.op and x.op.effect == Effect.PURE and len(x.op.results) == 1):
        return None
    operands = [_formula(y, early, body, depth - 1) for y in x.op.operands]
    return None if None in operands or x.op.regions else (x.op.primitive, x.dtype, *operands)


def _find_windows(region: Region, versions: set[Value], windows: list[Window]) -> bool:
    """False if the array is used in any other way than through a window."""
    for op in region.ops:
        if op.regions:
            flows = ir.flows(op)
            versions.update(x for flow in flows if versions & {*flow.entries} for x in flow.params)
            if not all(_find_windows(x, versions, windows) for x in op.regions):
                return False
            for flow in (flow for flow in flows if versions & {*flow.sources}):
                if ir.structure(op).stacks or not versions >= {*flow.entries}:
                    return False
                if not versions >= {x for x in flow.sources if not x.made_by(ops.undefined)}:
                    return False
                versions.add(flow.result)
        elif used := [k for k, x in enumerate(op.operands) if x in versions]:
            if used != [0] or op.primitive not in (ops.view, ops.update):
                return False
            windows.append((ops.view if op.primitive is ops.view else ops.update).window(op))
            versions.update(op.results if op.primitive is ops.update else ())
    return True


class _Narrower(Rewriter):
    def __init__(self, rows: Rows) -> None:
        super().__init__()
        self.rows, self.positions = rows, list[Value]()
        self.unset: dict[Region, list[int]] = {}

    def computed(self, x: Value) -> Value:
        """Here and now, though the body may compute it only later, in a branch."""
        if x in self.copies or not (op := x.op) or not ir.current().region.owns(x):
            return self.value(x)
        return ir.current().emit(op.primitive, [*map(self.computed, op.operands)], **op.attrs)[0]

    def type(self, value: Value) -> Type:
        is_version = value in self.rows.versions
        return Type(value.dtype, self.rows.shape) if is_version else super().type(value)

    def region(self, region: Region) -> Region:
        """Where a path has left by an exception, the array may be undefined."""
        copy, shape = super().region(region), self.rows.shape
        with ir.current().inside(copy):
            for k in self.unset.get(region, ()):
                copy.results[k] = ops.undefined(Type(copy.results[k].dtype, shape))
        return copy

    def op(self, op: Op) -> Sequence[Value]:
        for k, flow in enumerate(ir.flows(op) if op.regions else (), -len(op.results)):
            for region, x in zip(op.regions, flow.yields, strict=True):
                if flow.result in self.rows.versions and x not in self.rows.versions:
                    self.unset.setdefault(region, []).append(k)
        rows, start = self.rows, self.rows.passage.start
        if start not in self.copies and start in op.free_values():
            self.positions = [*map(self.computed, rows.positions.values())]
            inside, window = rows.window(self.positions)
            (self.copies[start],) = ops.branch(
                inside,
                lambda: [ops.view(rows.passage.initial, window)],
                lambda: [ops.zeros(self.type(start))],
            )
        if op.regions or not op.operands or op.operands[0] not in rows.versions:
            return super().op(op)
        operands, first = self.values(op.operands), 1 + (op.primitive is ops.update)
        for axis in rows.positions:
            operands[first + axis] = ops.as_value(0)
        return ir.current().emit(op.primitive, operands, **op.attrs)


def narrowed(body: Region, rows: Rows) -> Region:
    """`body`, with its own rows in place of one parameter, and their positions as results."""
    narrower = _Narrower(rows)
    with ir.current().nested(repeats=True) as copy:
        narrower.copy_params(x for x in body.params if x is not rows.passage.start)
        copy.results = [*narrower.inline(body), *narrower.positions]
    return copy


def put_back(
    rows: Rows, stack: Value, positions: Sequence[Value], ok: Value | None
) -> tuple[Value, Value]:
    """The array with the rows that the examples leave; and whether no two had the same."""
    start, count = rows.passage.initial, stack.shape[0]
    grid = tuple(start.shape[axis] for axis in rows.positions)

    def step(k: Value, state: list[Value]) -> Sequence[Value]:
        at = [ops.row(x, k) for x in positions]
        inside, window = rows.window(at)
        inside = ops.bitwise_and(inside, ops.row(ok, k)) if ok else inside

        def write() -> Sequence[Value]:
            array, taken, is_apart = state
            cell = Window(tuple(at), (), ())
            is_apart = ops.bitwise_and(is_apart, ops.invert(ops.view(taken, cell)))
            array = ops.update(array, window, ops.row(stack, k))
            return array, ops.update(taken, cell, ir.constant(True)), is_apart

        return ops.branch(inside, write, lambda: state)

    blank = ops.zeros(Type(ir.BOOL, grid))
    array, _, is_apart = ops.counted_loop(count, [start, blank, ir.constant(True)], step)
    return array, is_apart
