"""Affine views of an array, and the two primitives that read and write through one.

A window covers indexing, slicing, transposing, broadcasting, diagonals and sliding windows alike.
Nothing here checks bounds: the front end emits `check` ops first.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from loopwise import ir
from loopwise.ir import Bounds, Computed, Dim, Effect, Op, Shape, Sweep, Type, Value
from loopwise.ops import dims, unbounded
from loopwise.ops.parts import total
from loopwise.ops.shapes import as_dim, as_value, common_shape, undefined

FORWARDED_UPDATES = 8
"""A read looks back through so many updates for the element that it wants."""


class Window(NamedTuple):
    """Element `index` of the view is the base's element `starts + sum(index[k] * steps[k])`."""

    starts: Shape
    shape: Shape
    steps: tuple[Shape, ...]

    @staticmethod
    def whole(shape: Shape) -> Window:
        axes = range(len(shape))
        return Window(
            (0,) * len(shape), shape, tuple(tuple(int(j == k) for j in axes) for k in axes)
        )

    @staticmethod
    def row(shape: Shape, index: Dim, axis: int = 0) -> Window:
        """What is left of an array when one axis is indexed."""
        starts, _, steps = Window.whole(shape)
        return Window(
            (*starts[:axis], index, *starts[axis + 1 :]),
            shape[:axis] + shape[axis + 1 :],
            steps[:axis] + steps[axis + 1 :],
        )

    @staticmethod
    def block(starts: Shape, shape: Shape) -> Window:
        return Window.whole(shape)._replace(starts=starts)

    @staticmethod
    def transposed(shape: Shape, order: Sequence[int]) -> Window:
        starts, _, steps = Window.whole(shape)
        return Window(starts, tuple(shape[k] for k in order), tuple(steps[k] for k in order))

    @staticmethod
    def with_unit_axes(old: Shape, new: Shape) -> Window | None:
        """The reshaping as a window, if it only adds and drops axes of length 1."""
        kept = [
            (size, step)
            for size, step in zip(old, Window.whole(old).steps, strict=True)
            if size != 1
        ]
        if [size for size, _ in kept] != [size for size in new if size != 1]:
            return None
        zero = (0,) * len(old)
        return Window(zero, new, tuple(zero if size == 1 else kept.pop(0)[1] for size in new))

    @staticmethod
    def parse(rank: int, parts: Sequence[Any]) -> Window:
        """The inverse of `parts`, for a base with `rank` axes."""
        axes = [parts[k : k + rank + 1] for k in range(rank, len(parts), rank + 1)]
        return Window(
            tuple(parts[:rank]), tuple(a[0] for a in axes), tuple(tuple(a[1:]) for a in axes)
        )

    def parts(self) -> list[Dim]:
        flat = list(self.starts)
        for size, step in zip(self.shape, self.steps, strict=True):
            flat += [size, *step]
        return flat

    def locate(self, index: Sequence[Dim], origin: Shape | None = None) -> Shape:
        """The index into the base of the view's element `index`."""
        return tuple(
            dims.dot(index, [step[axis] for step in self.steps], start)
            for axis, start in enumerate(self.starts if origin is None else origin)
        )

    def then(self, inner: Window) -> Window:
        """The view `inner` of this view, as one view of the base."""
        zero = (0,) * len(self.starts)
        steps = tuple(self.locate(step, zero) for step in inner.steps)
        return Window(self.locate(inner.starts), inner.shape, steps)

    def inverse(self, base: Shape) -> Window | None:
        """The base as a window onto this one, if this only permutes axes and adds or drops 1s."""
        units, own = Window.whole(base).steps, Window.whole(self.shape).steps
        moving = {
            (step, size): own[k]
            for k, (size, step) in enumerate(zip(*self[1:], strict=True))
            if size != 1
        }
        wanted = [pair for pair in zip(units, base, strict=True) if pair[1] != 1]
        exact = len(wanted) == sum(size != 1 for size in self.shape) and all(
            pair in moving for pair in wanted
        )
        if not exact or any(start != 0 for start in self.starts):
            return None
        zero = (0,) * len(self.shape)
        return Window(
            zero, base, tuple(moving.get(pair, zero) for pair in zip(units, base, strict=True))
        )

    def is_injective(self) -> bool:
        """Whether it is plain that no element is shown twice."""
        steps = [step for size, step in zip(self.shape, self.steps, strict=True) if size != 1]
        moved = [[k for k, by in enumerate(step) if by != 0] for step in steps]
        axes = [k for some in moved for k in some]
        static = all(isinstance(by, int) for step in steps for by in step)
        return static and all(moved) and len(set(axes)) == len(axes)

    def is_within(self, shape: Shape) -> bool:
        """Whether the window is known to show only elements of an array of this shape."""
        if not all(isinstance(part, int) for part in (*self.parts(), *shape)):
            return False
        static: Any = self
        for axis, start in enumerate(() if 0 in self.shape else static.starts):
            spans = [(n - 1) * step[axis] for n, step in zip(*static[1:], strict=True)]
            first = start + sum(span for span in spans if span < 0)
            last = start + sum(span for span in spans if span > 0)
            if first < 0 or last >= shape[axis]:
                return False
        return True

    def of_numpy(self, x: Any) -> Any:
        """A static window onto a NumPy array, as a view of it."""
        if not self.is_within(x.shape):
            raise IndexError("a window reaches outside its array")
        static: Any = self
        index: Any = *(slice(start, None) for start in static.starts), ...
        corner = np.asarray(x)[index]
        strides = [sum(map(operator.mul, step, corner.strides)) for step in static.steps]
        return np.lib.stride_tricks.as_strided(corner, static.shape, strides)


class _Windowed(Computed):
    """The operands are `arrays` arrays, and then the parts of a window onto the first."""

    arrays: int

    def window(self, op: Op) -> Window:
        return Window.parse(len(op.operands[0].shape), [*map(as_dim, op.operands[self.arrays :])])

    def linear_in(self, op: Op) -> Sequence[int]:
        return range(self.arrays)

    def swept_window(self, op: Op, sweep: Sweep) -> Window:
        parts = [as_dim(sweep.primal(part)) for part in op.operands[self.arrays :]]
        return Window.parse(len(op.operands[0].shape), parts)

    def effect(self, op: Op) -> Effect:
        """Only a window that is known to be in bounds can run ahead of its checks."""
        shape = op.operands[0].shape
        return Effect.PURE if not shape or self.window(op).is_within(shape) else Effect.GUARDED

    def describe(self, op: Op, operands: Sequence[str]) -> str:
        starts, shape, steps = Window.parse(len(op.operands[0].shape), operands[self.arrays :])
        index = []
        for axis, start in enumerate(starts):
            moves = [(f"{step[axis]}*i{k}", step[axis]) for k, step in enumerate(steps)]
            terms = [str(start), *(text.removeprefix("1*") for text, by in moves if str(by) != "0")]
            index.append(" + ".join(term for term in terms if term != "0") or "0")
        ranges = ", ".join(f"i{k} < {size}" for k, size in enumerate(shape))
        place = f"{operands[0]}[{', '.join(index)}]" + (f" for {ranges}" if ranges else "")
        return super().describe(op, [place, *operands[1 : self.arrays]])


class View(_Windowed):
    """The elements that a window shows."""

    arrays = 1

    def __call__(self, x: Value, window: Window) -> Value:
        if window == Window.whole(x.shape):
            return x
        return ir.current().emit(self, [x, *map(as_value, window.parts())])[0]

    def infer(self, op: Op) -> Sequence[Type]:
        return [Type(op.operands[0].dtype, self.window(op).shape)]

    def evaluate(self, op: Op, *operands: Any) -> Sequence[Any]:
        x, *parts = operands
        return [Window.parse(x.ndim, [int(part) for part in parts]).of_numpy(x)[()]]

    def simplify(self, op: Op) -> Sequence[Value] | None:
        x, window = op.operands[0], self.window(op)
        if window == Window.whole(x.shape):
            return [x]
        if x.made_by(undefined):
            return [undefined(Type(x.dtype, window.shape))]
        if outer := x.made_by(self):
            return [self(outer.operands[0], self.window(outer).then(window))]
        if (block := x.made_by(unbounded.read)) and not window.shape:
            position = dims.dot(window.starts, dims.row_major_strides(x.shape), block.operands[1])
            return [unbounded.read(block.operands[0], position, (), block.attrs["reach"])]
        return _just_written(x, window) or _in_written_row(x, window)

    def bounds(self, op: Op) -> Bounds | None:
        return op.operands[0].known_bounds

    def transpose(self, op: Op, cotangent: Value, sweep: Sweep) -> None:
        x, window = op.operands[0], self.swept_window(op, sweep)
        if x.shape:
            cotangent = update(sweep.take(x), window, cotangent, add=True)
        sweep.add(x, cotangent)


class Update(_Windowed):
    """An array with the elements of a window replaced, by an array or by one scalar.

    With `add` they are added to instead, once for each time that the window shows them.
    """

    arrays = 2

    def __call__(self, x: Value, window: Window, values: Value, *, add: bool = False) -> Value:
        return ir.current().emit(self, [x, values, *map(as_value, window.parts())], add=add)[0]

    def infer(self, op: Op) -> Sequence[Type]:
        x, values = op.operands[:2]
        self.require(x.dtype == values.dtype, "values of the array's dtype")
        common_shape(self, [values, Value(Type(x.dtype, self.window(op).shape), None)])
        return [x.type]

    def evaluate(self, op: Op, *operands: Any) -> Sequence[Any]:
        x, values, *parts = operands
        result, window = np.array(x, order="C"), Window.parse(x.ndim, [int(part) for part in parts])
        if op.attrs["add"]:
            positions = window.of_numpy(np.arange(result.size).reshape(result.shape))
            np.add.at(
                result.reshape(-1),
                positions.ravel(),
                np.broadcast_to(values, positions.shape).ravel(),
            )
        else:
            window.of_numpy(result)[...] = values
        return [result[()]]

    def simplify(self, op: Op) -> Sequence[Value] | None:
        (x, values), window, adds = op.operands[:2], self.window(op), op.attrs["add"]
        read = values.made_by(view)
        unchanged = not adds and read and read.operands[0] is x and view.window(read) == window
        if 0 in window.shape or unchanged:
            return [x]
        if (inverse := window.inverse(x.shape)) is None:
            return None
        whole = view(values, inverse) if values.shape else fill(values, x.shape)
        return [total([x, whole]) if adds and not _is_zeros(x) else whole]

    def transpose(self, op: Op, cotangent: Value, sweep: Sweep) -> None:
        (x, values), window = op.operands[:2], self.swept_window(op, sweep)
        if sweep.is_linear(values):
            sweep.add(values, view(cotangent, window))
        if sweep.is_linear(x):
            zero = ir.constant(0, x.dtype)
            sweep.add(x, cotangent if op.attrs["add"] else self(cotangent, window, zero))

    def describe(self, op: Op, operands: Sequence[str]) -> str:
        return super().describe(op, operands).removesuffix(", add=False")


def _just_written(x: Value, window: Window) -> list[Value] | None:
    """An element at a constant position, if one of the last few updates put it there."""

    def is_element(window: Window) -> bool:
        return not window.shape and all(isinstance(k, int) for k in window.starts)

    for _ in range(FORWARDED_UPDATES if is_element(window) else 0):
        op = x.made_by(update)
        if not op or op.attrs["add"] or not is_element(update.window(op)):
            break
        if update.window(op) == window:
            return [op.operands[1]]
        x = op.operands[0]
    return None


def _in_written_row(x: Value, window: Window) -> list[Value] | None:
    """A view of the row that the last update put at a run-time position, as a view of that row."""
    if not (op := x.made_by(update)) or op.attrs["add"]:
        return None
    written, values = update.window(op), op.operands[1]
    for axis, index in enumerate(written.starts):
        stays = window.starts[axis] is index and all(step[axis] == 0 for step in window.steps)
        if isinstance(index, Value) and stays and written == Window.row(x.shape, index, axis):
            starts, *steps = (y[:axis] + y[axis + 1 :] for y in (window.starts, *window.steps))
            inner = Window(starts, window.shape, tuple(steps))
            return [view(values, inner)] if values.shape == written.shape else None
    return None


def _is_zeros(x: Value) -> bool:
    source = op.operands[0] if (op := x.made_by(view)) else x
    return source.const is not None and not source.const.any()


def row(x: Value, index: Dim, axis: int = 0) -> Value:
    """`x[index]`, along any axis."""
    return view(x, Window.row(x.shape, index, axis))


def with_row(x: Value, index: Dim, values: Value) -> Value:
    """`x` after `x[index] = values`."""
    return update(x, Window.row(x.shape, index), values)


def fill(scalar: Value, shape: Shape) -> Value:
    return view(scalar, Window((), shape, ((),) * len(shape)))


def zeros(type: Type) -> Value:
    if unbounded.is_unbounded(type):
        return unbounded.empty(type.dtype)
    return fill(ir.constant(0, type.dtype), type.shape)


view = View("view")
update = Update("update")
