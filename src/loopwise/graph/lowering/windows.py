"""Reading and writing through windows.

Most windows cut each axis of the array on its own, and then reorder, add and repeat axes: a slice,
a `Transpose`, a `Reshape` and a `BroadcastTo`, or fewer. Any other, such as a diagonal, is a gather
or a scatter at computed indices.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from loopwise import ir, ops
from loopwise.graph.lowering import instructions
from loopwise.graph.lowering.instructions import broadcast, filled, instruction, pack, vector
from loopwise.ir import INDEX, Dim, Effect, Op, Primitive, Shape, Type, Value
from loopwise.ops import Window, dims
from loopwise.ops.parts import total


class _Cut(NamedTuple):
    """What a window shows of one axis of the array."""

    length: Dim
    start: Dim
    size: Dim = 1
    step: int = 1
    axis: int | None = None
    """The window's axis that runs along it. With none, it is indexed."""

    @property
    def is_whole(self) -> bool:
        return self.axis is not None and (self.start, self.size, self.step) == (0, self.length, 1)

    @property
    def last(self) -> int | None:
        """The last position that it shows, if that is static."""
        if isinstance(self.start, int) and isinstance(self.size, int):
            return self.start + (self.size - 1) * self.step
        return None

    @property
    def is_strided(self) -> bool:
        """Whether `StridedSlice` can take it with no arithmetic at run time."""
        return self.axis is None or self.is_whole or self.last is not None


def _cuts(window: Window, shape: Shape) -> list[_Cut] | None:
    """None unless each axis is cut on its own, in a way that TensorFlow accepts."""
    cuts = [_Cut(*pair) for pair in zip(shape, window.starts, strict=True)]
    for axis in sorted(range(len(window.shape)), key=lambda k: window.shape[k] == 1):
        size, moved = window.shape[axis], [k for k, by in enumerate(window.steps[axis]) if by != 0]
        if len(moved) == 1 and cuts[k := moved[0]].axis is None:
            step = 1 if size == 1 else window.steps[axis][k]
            if not isinstance(step, int):
                return None
            cuts[k] = cuts[k]._replace(size=size, step=step, axis=axis)
        elif moved and size != 1:
            return None
    for cut in cuts:  # Code behind a check that always fails can reach outside its array.
        ends = () if cut.last is None else (cut.start, cut.last)
        if isinstance(cut.length, int) and any(end not in range(cut.length) for end in ends):
            return None
    return cuts if len(cuts) <= instructions.INDEXED_RANK else None


def _selected(cuts: Sequence[_Cut]) -> Shape:
    return tuple(cut.size for cut in cuts if cut.axis is not None)


def _spanned(cuts: Sequence[_Cut], window: Window) -> Shape:
    """The window's shape, with 1 for each axis that only repeats."""
    axes = {cut.axis for cut in cuts}
    return tuple(size if k in axes else 1 for k, size in enumerate(window.shape))


def _leading_indices(cuts: Sequence[_Cut]) -> list[Value]:
    """The indices, if the cuts are as in `x[i, j]`."""
    count = sum(cut.axis is None for cut in cuts)
    applies = all(cut.is_whole for cut in cuts[count:])
    return [ops.as_value(cut.start) for cut in cuts[:count]] if applies else []


def _strided(name: str, x: Value, cuts: Sequence[_Cut], shape: Shape, *values: Value) -> Value:
    ends, masks = list[Dim](), dict.fromkeys(["begin_mask", "end_mask", "shrink_axis_mask"], 0)
    for k, cut in enumerate(cuts):
        end = cut.start if cut.last is None else cut.last + (1 if cut.step > 0 else -1)
        masks["begin_mask"] |= cut.is_whole << k
        masks["end_mask"] |= (cut.is_whole or end == -1) << k
        masks["shrink_axis_mask"] |= (cut.axis is None) << k
        ends.append(end)
    bounds = vector(cut.start for cut in cuts), vector(ends), vector(cut.step for cut in cuts)
    attrs: dict[str, Any] = {"ellipsis_mask": 0, "new_axis_mask": 0, **masks}
    return instruction(name, [x, *bounds, *values], Type(x.dtype, shape), **attrs)


def _cut_out(x: Value, cuts: Sequence[_Cut]) -> Value | None:
    shape = _selected(cuts)
    partial = [k for k, cut in enumerate(cuts) if not cut.is_whole]
    if all(cuts[k].length == cuts[k].size == 1 for k in partial):
        return ops.reshape(x, shape)
    if len(partial) == 1 and (cut := cuts[partial[0]]).axis is None:
        inputs = x, ops.as_value(cut.start), ops.as_value(partial[0])
        return instruction("GatherV2", inputs, Type(x.dtype, shape))
    if all(cut.is_strided for cut in cuts):
        return _strided("StridedSlice", x, cuts, shape)
    if any(cut.step != 1 for cut in cuts):
        return None
    sizes = tuple(cut.size for cut in cuts)
    inputs = x, vector(map(_safe_start, cuts)), vector(-1 if c.is_whole else c.size for c in cuts)
    return ops.reshape(instruction("Slice", inputs, Type(x.dtype, sizes)), shape)


def _safe_start(cut: _Cut) -> Dim:
    """An empty cut may start anywhere, but `Slice` wants it inside the array."""
    return ops.as_dim(ops.select(ops.equal(ops.as_value(cut.size), 0), 0, ops.as_value(cut.start)))


def _arranged(x: Value, cuts: Sequence[_Cut], window: Window) -> Value:
    """What was cut out, with its axes as the window has them."""
    axes = [cut.axis for cut in cuts if cut.axis is not None]
    long = [axis for axis in axes if window.shape[axis] != 1]
    if long != sorted(long):
        order = sorted(range(len(axes)), key=axes.__getitem__)
        type = Type(x.dtype, tuple(x.shape[k] for k in order))
        x = instruction("Transpose", [x, vector(order)], type, effect=Effect.PURE)
    shape = _spanned(cuts, window)
    if shape != window.shape:
        shape = shape[min(long, default=len(shape)) :]
    return broadcast(ops.reshape(x, shape), window.shape)


def _indices(window: Window, base: Shape) -> tuple[list[Value], Shape]:
    """The window's elements as vectors of indices, and the shape that those select.

    Trailing axes that it shows whole are left out.
    """
    whole, leading, kept = Window.whole(base), len(base), len(window.shape)
    while leading > 1 and kept and window.starts[leading - 1] == 0:
        alone = all(step[leading - 1] == 0 for step in window.steps[: kept - 1])
        shown = window.shape[kept - 1], window.steps[kept - 1]
        if not alone or shown != (base[leading - 1], whole.steps[leading - 1]):
            break
        leading, kept = leading - 1, kept - 1
    count = dims.product(window.shape[:kept])
    indices, position = [*map(ops.as_value, window.starts[:leading])], ops.iota(count)
    for axis in reversed(range(kept)):
        size = ops.maximum(ops.as_value(window.shape[axis]), 1)
        along = ops.remainder(position, size) if axis else position
        position = ops.floor_divide(position, size)
        for k, step in enumerate(window.steps[axis][:leading]):
            if step != 0:
                indices[k] = ops.add(indices[k], ops.multiply(along, ops.as_value(step)))
    return [filled(x, (count,)) for x in indices], (count, *base[leading:])


def _view(op: Op) -> Value:
    x, window = op.operands[0], ops.view.window(op)
    if not x.shape or 0 in window.shape:
        return broadcast(ir.constant(0, x.dtype) if x.shape else x, window.shape)
    if cuts := _cuts(window, x.shape):
        fits = (
            len(window.shape) <= instructions.BROADCAST_RANK
            or _spanned(cuts, window) == window.shape
        )
        if fits and (part := _cut_out(x, cuts)):
            return _arranged(part, cuts, window)
    return ops.reshape(ops.gather(x, _indices(window, x.shape)[0]), window.shape)


def _update(op: Op) -> Value:
    (x, values), window = op.operands[:2], ops.update.window(op)
    combine = ops.add if op.attrs["add"] else None
    if not x.shape:
        inside = Window((0,), window.shape, ((0,),) * len(window.shape))
        return ops.reshape(ops.update(ops.reshape(x, (1,)), inside, values, **op.attrs), ())
    cuts = _cuts(window, x.shape)
    if not cuts or _spanned(cuts, window) != window.shape or not all(c.is_strided for c in cuts):
        indices, shape = _indices(window, x.shape)
        values = ops.reshape(values, shape) if values.shape else values
        return ops.scatter(x, indices, values, combine, distinct=window.is_injective())
    own = Window.whole(window.shape)
    steps = tuple(own.steps[cut.axis] for cut in cuts if cut.axis is not None)
    inverse = Window(own.starts, _selected(cuts), steps)
    values = ops.view(values, inverse) if values.shape else ops.fill(values, inverse.shape)
    if indices := _leading_indices(cuts):
        return ops.scatter(x, indices, values, combine, distinct=True)
    if combine:
        values = total([ops.view(x, window.then(inverse)), values])
    return _strided("TensorStridedSliceUpdate", x, cuts, x.shape, values)


RULES: dict[Primitive, instructions.Rule] = {ops.view: _view, ops.update: _update}


# Patterns of several ops


def _concatenation(op: Op) -> Value | None:
    """Updates that between them fill an array, from one end of an axis to the other."""
    shape = op.results[0].shape
    for axis, length in enumerate(shape):
        slabs, end, write = list[Value](), length, op
        while (slab := _slab(write, axis)) and dims.add(*slab) == end:
            end, values = slab[0], write.operands[1]
            slabs.append(filled(values, ops.update.window(write).shape))
            if end == 0:
                return _joined(slabs[::-1], axis, shape)
            if not (earlier := write.operands[0].made_by(ops.update)):
                break
            write = earlier
    return None


def _slab(write: Op, axis: int) -> tuple[Dim, Dim] | None:
    """The start and size along `axis`, for a plain update that covers all other axes."""
    shape, window = write.operands[0].shape, ops.update.window(write)
    start = window.starts[axis]
    row = Window.row(shape, start, axis)
    size = window.shape[axis] if len(window.shape) == len(shape) else 1
    block = Window.block(row.starts, (*shape[:axis], size, *shape[axis + 1 :]))
    return (start, size) if window in (row, block) and not write.attrs["add"] else None


def _joined(slabs: Sequence[Value], axis: int, shape: Shape) -> Value:
    if all(len(x.shape) < len(shape) for x in slabs):
        return pack(slabs, axis)
    unit = (*shape[:axis], 1, *shape[axis + 1 :])
    parts = [x if len(x.shape) == len(shape) else ops.reshape(x, unit) for x in slabs]
    if len(parts) == 1:
        return parts[0]
    return instruction("ConcatV2", [*parts, ops.as_value(axis)], Type(parts[0].dtype, shape))


def _true_positions(op: Op) -> Value | None:
    """A view of a sifted vector, which can only mean to read the positions that are true."""
    sifted = op.operands[0].made_by(ops.sift)
    if not sifted or len((flags := sifted.operands[0]).shape) != 1:
        return None
    count = ops.sum_all(ops.cast(flags, INDEX))
    found = ops.reshape(instruction("Where", [flags], Type(INDEX, (count, 1))), (count,))
    return ops.view(found, ops.view.window(op))


PATTERNS: dict[Primitive, instructions.Rule] = {
    ops.update: _concatenation,
    ops.view: _true_positions,
}
