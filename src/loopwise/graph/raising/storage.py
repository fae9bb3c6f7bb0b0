"""Tensor arrays, lists and stacks in the IR: a size, and an array with a row for each element.

A write updates one row, which lowering does in place. The array is made only when it is needed,
since the shape of an element is often not known before the first write. Until then the elements are
zeros, or copies of one constant; so a shape that a loop pushes is still a constant when it is
popped. Elements whose lengths differ are padded, which serves only for pushing and reading.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any, Self

from loopwise import frontend, ir, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend import DEAD, Poison, Slot
from loopwise.graph.nodes import Node
from loopwise.graph.operations.storage import unwritten_shape
from loopwise.graph.plan import describe
from loopwise.graph.raising.capacity import Capacities, unknown
from loopwise.graph.raising.forms import EMPTY, Repeated, Snapshot, is_same, refit
from loopwise.graph.raising.natives import native, value_of
from loopwise.graph.values import PartialShape, known_lengths
from loopwise.ir import INDEX, Dim, DType, Shape, Value
from loopwise.ops import Window, dims

STACKS = {"EmptyTensorList", "Stack", "StackV2"}
"""The containers that start empty, and so may be padded."""
REPEATED_SIZE = 32
"""The largest constant that is not stored while it is all that has been pushed."""


class TracedStorage:
    """The compiled counterpart of `operations.storage.Storage`."""

    def __init__(
        self, capacities: Capacities, slot: Slot, primal: TracedStorage | None = None
    ) -> None:
        self.slot, contents = slot, slot.value
        self.dtype, self.shape, self.growable = contents.dtype, contents.declared, contents.growable
        self._capacities = capacities
        self._primal = primal
        """For a gradient, the tensor array that gives it its size and the shape of its elements."""
        self._gradients: dict[str, TracedStorage] = {}

    @property
    def contents(self) -> Snapshot:
        own = self.slot.value
        if isinstance(own, Poison):
            raise UnsupportedError(own.cause)
        if self._primal:
            return dataclasses.replace(self._primal.contents, rows=own.rows)
        assert isinstance(own, Snapshot)
        return own

    @property
    def size(self) -> Any:
        return frontend.length(ops.as_dim(self.contents.size))

    @property
    def are_alike(self) -> bool:
        return self.contents.element_shape is not None and not self._is_ragged

    # Reading

    @native
    def read(self, index: Any, shape: Any) -> Any:
        def row(rows: Value) -> Value:
            return ops.row(rows, frontend.as_dim(index))

        if not self._is_ragged:
            return self._elements((), shape, row)
        rows, lengths = self.contents.rows, self.contents.lengths
        if isinstance(rows, Value) and lengths:
            padded, sizes = row(rows), row(lengths)
        else:
            rank = len(self._capacities.wanted(self.contents.origin)) - 1
            padded = ops.fill(unknown(self.dtype), (ir.MAX_LENGTH,) * rank)
            sizes = ops.fill(unknown(INDEX), (rank,))
        used = (dims.maximum(ops.view(sizes, Window((k,), (), ())), 0) for k in itertools.count())
        shape = map(dims.minimum, padded.shape, used)
        return frontend.result(ops.view(padded, Window.whole(tuple(shape))))

    @native
    def gather(self, indices: Any, shape: Any) -> Any:
        positions = value_of(indices, INDEX)
        return self._elements(positions.shape, shape, lambda rows: ops.gather(rows, [positions]))

    def _elements(self, leading: Shape, hint: Any, select: Callable[[Value], Value]) -> Any:
        self._require_alike()
        rows, shape = self.contents.rows, (*leading, *self._known_shape(hint))
        if not isinstance(rows, Value):
            element = self.contents.repeated or ir.constant(0, self.dtype)
            return frontend.result(ops.fill_to(element, shape, len(leading)))
        elements = ops.fill(unknown(self.dtype), shape) if self._counts else select(rows)
        return frontend.result(elements)

    def _known_shape(self, hint: Any) -> Shape:
        for storage in filter(None, (self, self._primal)):
            if (written := storage.contents.element_shape) is not None:
                return written
        return frontend.attempt(unwritten_shape, self.shape, _partial(hint))

    # Writing

    @native
    def write(self, index: Any, value: Any) -> None:
        position, element = ops.as_value(frontend.as_dim(index)), value_of(value)
        before = self.contents
        self._check(element.dtype, element.shape)
        is_push = self._make_room(position)
        if is_push and self._counts and before.origin.op in STACKS:
            self._capacities.measure(before.origin, element.shape)
        if is_push and self._is_ragged:
            return self._push_padded(ops.as_dim(position), element)
        if is_push and _repeats(before.rows, element):
            return self._change(rows=Repeated(element))
        rows = self._rows(element.shape)
        element = refit(element, rows.shape[1:], "An element")
        if not self._counts:
            row = Window.row(rows.shape, ops.as_dim(position))
            self._change(rows=ops.update(rows, row, element, add=self._primal is not None))

    def _push_padded(self, position: Dim, element: Value) -> None:
        rows, lengths = self.contents.rows, self.contents.lengths
        if isinstance(rows, Value) and lengths:
            for axis, (size, most) in enumerate(zip(element.shape, rows.shape[1:], strict=True)):
                frontend.require(ops.less_equal(ops.as_value(size), ops.as_value(most)), _overflow)
                lengths = ops.update(lengths, Window((position, axis), (), ()), ops.as_value(size))
            place = Window.row(rows.shape, position)._replace(shape=element.shape)
            self._change(rows=ops.update(rows, place, element), lengths=lengths)

    @native
    def scatter(self, indices: Any, elements: Any) -> None:
        positions, given = value_of(indices, INDEX), value_of(elements)
        self._check(given.dtype, given.shape[1:])
        count = positions.made_by(ops.iota)
        if count:
            self._include(ops.subtract(count.operands[0], 1), count.operands[0])
        elif positions.bounds[1] >= self.contents.size.bounds[0]:
            self._include(ops.reduce(positions, ops.as_value(-1), ops.maximum, 1))
        rows = self._rows(given.shape[1:])
        given = refit(given, (positions.shape[0], *rows.shape[1:]), "An element")
        if not self._counts:
            combine = ops.add if self._primal else None
            self._change(rows=ops.scatter(rows, [positions], given, combine))

    @native
    def resize(self, size: Any) -> None:
        new, old = ops.as_value(frontend.as_dim(size)), self.contents.size
        if not is_same(new, ops.subtract(old, 1)):
            self._extend(new)
        self._change(size=new)

    def _check(self, dtype: DType, shape: Shape) -> None:
        if dtype != self.dtype:
            frontend.fail(TypeError(f"expected an element of dtype {self.dtype}, not {dtype}"))
        if (declared := self.shape) is not None:
            wanted = [*(m if n is None else n for n, m in zip(declared, shape, strict=False))]
            frontend.require_equal(
                (*wanted, *[0] * (len(declared) - len(wanted))),
                shape,
                lambda _, got: ValueError(f"expected an element of shape {declared}, not {got}"),
            )

    def _change(self, **parts: Any) -> None:
        self.slot.set(dataclasses.replace(self.slot.value, **parts))

    def _rows(self, element_shape: Shape) -> Value:
        self._require_alike()
        rows = self.contents.stored(element_shape).rows
        assert isinstance(rows, Value)
        if rows is not self.contents.rows:
            self._change(rows=rows)
        return rows

    @property
    def _is_ragged(self) -> bool:
        return self.contents.lengths is not None or self.contents.origin in self._capacities.ragged

    def _require_alike(self) -> None:
        if self._is_ragged:
            raise UnsupportedError("The elements of its container differ in shape.")

    # Growing

    @property
    def _counts(self) -> bool:
        return self.contents.origin in self._capacities.peaks

    def _make_room(self, position: Value) -> bool:
        """For a write. Gives whether that is a push."""
        is_push = self.growable and is_same(position, self.contents.size)
        if is_push:
            self._grow(ops.add(position, 1))
        else:
            self._include(position)
        return is_push

    def _include(self, position: Value, size: Value | None = None) -> None:
        """Grow, unless it is known that there is an element at `position`, or this `size`."""
        old = self.contents.size
        is_there = is_same(size, old) or frontend.decided(ops.less(position, old)) is True
        if self.growable and not is_there and not self._primal:
            self._extend(ops.add(position, 1))

    def _extend(self, least: Value) -> None:
        """Add zeros up to a size. The rows past the present size may hold what was popped."""
        before = self.contents
        self._grow(size := ops.maximum(before.size, least))
        if before.rows == EMPTY:
            self._change(rows=None)
        elif (shape := before.element_shape) is not None:
            rows = self._rows(shape)
            if not self._counts:
                starts = (ops.as_dim(before.size), *[0] * len(shape))
                added = Window.block(starts, (dims.subtract(size, before.size), *shape))
                self._change(rows=ops.update(rows, added, ir.constant(0, self.dtype)))

    def _grow(self, size: Value) -> None:
        origin, room = self.contents.origin, ops.as_value(self.contents.room)
        if origin in self._capacities.rooms:
            frontend.require(ops.less_equal(size, room), _overflow)
        else:
            self._capacities.count(origin, ops.maximum(size, room))
        self._change(size=size)

    # Making others

    @native
    def copy(self) -> Self:
        return type(self)(self._capacities, Slot(self.contents))

    @native
    def zeros_like(self) -> TracedStorage:
        self._require_alike()
        zeros = dataclasses.replace(self.contents, rows=None)
        shape = self.contents.element_shape
        return TracedStorage(
            self._capacities, Slot(zeros if shape is None else zeros.stored(shape))
        )

    @native
    def gradient(self, source: str) -> TracedStorage:
        if source not in self._gradients:
            zeros = dataclasses.replace(self.contents, rows=None, size=ops.as_value(0))
            slot = Slot(zeros, self.slot.name, self.slot.birth)
            self._gradients[source] = TracedStorage(self._capacities, slot, self)
        return self._gradients[source]

    @native
    def __add__(self, other: TracedStorage) -> TracedStorage:
        mine, theirs = (ops.as_dim(x.contents.size) for x in (self, other))
        problem = "cannot add lists of {} and {} elements"
        size = frontend.agree(mine, theirs, lambda m, n: ValueError(problem.format(m, n)))
        if other.contents.element_shape is None:
            return self.copy()
        indices = frontend.result(ops.iota(dims.maximum(size, 0)))
        total = TracedStorage(self._capacities, Slot(self.contents), self)
        total.scatter(indices, other.gather(indices, None))
        return total.copy()


def new_slot(
    capacities: Capacities,
    origin: Node,
    birth: int,
    size: Any,
    dtype: Any,
    shape: Any,
    growable: bool,
) -> Slot:
    """For a container whose changes are seen by the branches and loops that start after `birth`."""
    count = frontend.as_dim(size)
    room, *padding = capacities.rooms.get(origin, (count,))
    room = room if count in (0, room) else dims.maximum(room, count)
    rows = EMPTY if count == 0 else None
    contents = Snapshot(origin, dtype, _partial(shape), growable, room, ops.as_value(count), rows)
    if padding:
        lengths = ops.zeros(ir.Type(INDEX, (room, len(padding))))
        contents = dataclasses.replace(contents.stored(tuple(padding)), lengths=lengths)
    slot = Slot(DEAD, f"The {describe(origin)}", birth)
    slot.set(contents)
    return slot


def _partial(shape: Any) -> PartialShape:
    return known_lengths(shape) if isinstance(shape, tuple) else None


def _repeats(rows: Any, x: Value) -> bool:
    is_small = x.const is not None and x.dtype.kind in "biu" and x.const.size <= REPEATED_SIZE
    return is_small and isinstance(rows, Repeated) and is_same(rows.element or x, x)


def _overflow() -> UnsupportedError:
    return UnsupportedError("A container has grown past the size that was counted for it.")
