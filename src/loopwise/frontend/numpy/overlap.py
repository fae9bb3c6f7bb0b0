"""The assignments within one array for which NumPy makes no temporary.

They may read what they have just written: `a[::2] = a[:5]` differs from `a[::2] = a[:5].copy()`.
Between vectors whose strides differ but have one sign, NumPy's order is followed. From a vector
through a mask, the order depends on how NumPy groups the elements, so an overlap is refused.
"""

from collections.abc import Sequence
from typing import NamedTuple

from loopwise import ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.numpy import shapes
from loopwise.frontend.objects.arrays import Array, Cell, Reshaped
from loopwise.frontend.trace import failures
from loopwise.frontend.trace.demands import Answerable
from loopwise.ir import Dim, Shape, Value
from loopwise.ops import Window, dims


class _Extent(NamedTuple):
    """Where an array lies in its cell's memory."""

    strides: Shape
    lowest: Value
    highest: Value

    def meets(self, other: "_Extent") -> Value:
        return ops.less_equal(
            ops.maximum(self.lowest, other.lowest), ops.minimum(self.highest, other.highest)
        )


def _extent(a: Array) -> _Extent | None:
    start: Dim = 0
    shape = a.cell.get().shape
    strides = dims.row_major_strides(shape)
    for step in a.steps:
        if isinstance(step, Window):
            start, shape = dims.dot(step.starts, strides, start), step.shape
            strides = tuple(dims.dot(by, strides) for by in step.steps)
        elif isinstance(step, Reshaped):
            if len(shape) != 1 and strides != dims.row_major_strides(shape):
                return None
            unit, shape = strides[-1] if strides else 1, step.shape
            strides = tuple(dims.multiply(unit, x) for x in dims.row_major_strides(shape))
    lasts = [dims.subtract(size, 1) for size in shape]
    lowest = dims.dot(lasts, [dims.minimum(x, 0) for x in strides], start)
    highest = dims.dot(lasts, [dims.maximum(x, 0) for x in strides], start)
    return _Extent(strides, ops.as_value(lowest), ops.as_value(highest))


def _extents(target: Array, source: object) -> tuple[_Extent, _Extent] | None:
    """Of both, if `source` is a vector in the same memory."""
    if not isinstance(source, Array) or source.cell is not target.cell or source.ndim != 1:
        return None
    to, of = _extent(target), _extent(source)
    return (to, of) if to and of and not target.read_only else None


def _require_one_cell(target: Array, source: object, *, is_masked: bool = False) -> None:
    """A join may have made one a copy of the other's memory, which hides where they overlap."""
    if not isinstance(source, Array) or source.ndim != 1:
        return
    if link := target.cell.live_links().get(source.cell):
        is_strided = link.is_strided or target.is_strided() or source.is_strided()
        if is_masked or is_strided:
            raise Answerable(
                "The values that are assigned may overlap their destination, so NumPy may "
                "overwrite some before it reads them. Whether they do depends on the data.",
                "Copy them first: a[::2] = b.copy()",
                link.joins,
            )


def require_apart(target: Array, source: object) -> None:
    """For `target[mask] = source`."""
    _require_one_cell(target, source, is_masked=True)
    if found := _extents(target, source):
        to, of = found
        is_safe = ops.bitwise_or(ops.invert(to.meets(of)), ops.equal(of.lowest, of.highest))
        failures.require(is_safe, _overlap_under_mask)


def _overlap_under_mask() -> UnsupportedError:
    return UnsupportedError(
        "The values that are assigned through this mask overlap their destination, so NumPy may "
        "overwrite some before it reads them.",
        "Copy them first: a[mask] = a[:k].copy()",
    )


def copy_in_order(target: Array, source: object) -> bool:
    """`target[...] = source`. False, having done nothing, if the order cannot matter."""
    if target.ndim != 1:
        return False
    _require_one_cell(target, source)
    if not (found := _extents(target, source)):
        return False
    assert isinstance(source, Array)
    (to, of), (length,) = found, target.dims
    to_stride, of_stride = (ops.as_value(x.strides[0]) for x in found)
    falls = ops.less(to_stride, 0)
    conditions = (
        ops.invert(ops.equal(to_stride, of_stride)),
        ops.equal(falls, ops.less(of_stride, 0)),
        ops.less(of.lowest, of.highest),
        to.meets(of),
    )
    if any(x.const is not None and not x.const for x in conditions):
        return False
    backward = ops.bitwise_xor(falls, ops.less(of.lowest, to.lowest))

    def copy(memory: Value, there: Window, here: Window) -> list[Value]:
        cell = Cell(memory)
        a, b = (Array(cell, x.dtype, x.dims, x.steps) for x in (target, source))
        a.through(there).write(shapes.stretch(b.through(here).read(), there.shape))
        return [cell.get()]

    def step(k: Value, memory: Sequence[Value]) -> list[Value]:
        position = ops.select(backward, ops.subtract(ops.subtract(ops.as_value(length), 1), k), k)
        element = Window.row(target.dims, ops.as_dim(position))
        return copy(memory[0], element, element)

    before = target.cell.get()
    (after,) = ops.branch(
        ops.all_of(conditions),
        lambda: ops.counted_loop(length, [before], step),
        lambda: copy(before, Window.whole(target.dims), Window.whole(source.dims)),
    )
    target.cell.write(after)
    return True
