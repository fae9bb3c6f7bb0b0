"""The forms that an array takes while it is lowered: scalars, a formula, or a place in memory."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from loopwise import ir, ops
from loopwise.ir import Dim, DType, Region, Shape, Type, Value
from loopwise.ops import Window, derivatives, dims, memory
from loopwise.ops.parts import assemble, by_parts, part_count, part_dtype, split
from loopwise.transforms.lower.loops import for_all, in_lanes, indices
from loopwise.transforms.sizes import most_elements

WRITTEN_ZEROS = 4096
"""More zeros than this are left to the allocator, which clears only what has been used."""


def zero(dtype: DType) -> Value:
    return ir.constant(0, dtype)


@dataclass(eq=False)
class Array:
    dtype: DType
    shape: Shape

    reads = frozenset["Value | Berth"]()
    """The writable buffers, or parts of them, that the elements depend on."""
    scrambles = frozenset["Value | Berth"]()
    """Those of them that are not read in step, element `k` from position `k`."""
    costly = False
    """Whether an element should be computed only once."""
    is_zeros = False

    def at(self, index: Shape) -> Value:
        """Emit the code for one element."""
        raise NotImplementedError

    def parts(self, shape: Shape) -> list[Value]:
        """The real scalars of an array whose shape is known to be the static `shape`."""
        return [part for index in indices(shape) for part in split(self.at(index))]

    def view(self, window: Window) -> Array:
        def at(index: Shape) -> Value:
            return self.at(window.locate(index))

        result = Lazy(self.dtype, window.shape, at, (self,), in_step=False, costly=False)
        result.is_zeros = self.is_zeros
        return result

    def scalars(self) -> Scalars:
        return Scalars(self.dtype, self.shape, [self.at(index) for index in indices(self.shape)])

    def copy(self) -> Stored:
        if self.is_zeros and most_elements(self.shape) > WRITTEN_ZEROS:
            return Stored.allocate(self.dtype, self.shape, zeros=True)
        result = Stored.allocate(self.dtype, self.shape)
        result.write(self)
        return result

    def padded(self) -> Stored:
        """A copy whose rows are equally far apart in all lanes, so that they need no gathers."""
        room = self.shape[0], *room_for(self.shape[1:])
        place = Stored.allocate(self.dtype, room, **{"zeros": True} if self.is_zeros else {})
        result = dataclasses.replace(place, shape=self.shape, is_padded=True)
        if not self.is_zeros:
            result.write(self)
        return result


def room_for(shape: Shape) -> Shape:
    """Lengths that are no less, and the same in all lanes."""
    return tuple(derivatives.upper_bound(x, of_room=True) for x in shape) if in_lanes() else shape


@dataclass(eq=False)
class Berth:
    """The part of a bank that one array has. See `banks`."""

    region: Region
    """Where its offset is known."""
    moves_freely: bool
    """Whether it may differ from lane to lane."""


@dataclass(eq=False)
class Scalars(Array):
    """A scalar or a small array, with each element a value of its own."""

    elements: list[Value]

    @staticmethod
    def of(element: Value) -> Scalars:
        result = Scalars(element.dtype, (), [element])
        result.is_zeros = element.const is not None and not any(element.const.tobytes())
        return result

    @staticmethod
    def from_parts(type: Type, parts: Iterator[Value]) -> Scalars:
        return Scalars(*type, [assemble(type.dtype, parts) for _ in indices(type.shape)])

    def position(self, index: Shape) -> Dim:
        return dims.dot(index, dims.row_major_strides(self.shape))

    def at(self, index: Shape) -> Value:
        position = self.position(index)
        if isinstance(position, int):  # It is out of range only behind a check that fails.
            inside = 0 <= position < len(self.elements)
            return self.elements[position] if inside else zero(self.dtype)
        result = self.elements[0] if self.elements else zero(self.dtype)
        for k, element in enumerate(self.elements[1:], 1):
            result = choose(ops.equal(position, k), element, result)
        return result

    def put(self, index: Shape, element: Value) -> None:
        position = ops.as_value(self.position(index))
        for k, old in enumerate(self.elements):
            if position.const is None:
                self.elements[k] = choose(ops.equal(position, k), element, old)
            elif position.const == k:
                self.elements[k] = element

    def scalars(self) -> Scalars:
        return Scalars(self.dtype, self.shape, list(self.elements))


def choose(test: Value, a: Value, b: Value) -> Value:
    return by_parts(lambda x, y: ops.select(test, x, y), a, b)


@dataclass(eq=False)
class Lazy(Array):
    """An array whose elements are computed where they are used."""

    element: Callable[[Shape], Value]
    sources: Sequence[Array] = ()
    in_step: bool = True
    """Whether each element needs only the same element of each source."""
    costly: bool = True
    inner: Shape = ()
    """The shape of a loop that each element runs."""

    def __post_init__(self) -> None:
        self.reads = frozenset().union(*(source.reads for source in self.sources))
        scrambled = frozenset().union(*(source.scrambles for source in self.sources))
        self.scrambles = scrambled if self.in_step else self.reads
        self.costly |= any(source.costly for source in self.sources)
        lazy = [source for source in self.sources if isinstance(source, Lazy)]
        self.inner = max([self.inner, *(source.inner for source in lazy)], key=most_elements)
        self.depth: int = 1 + max((source.depth for source in lazy), default=0)

    def at(self, index: Shape) -> Value:
        return self.element(index)


class Contents(Lazy):
    """An unbounded array that is about to cross a join, and so needs no buffer of its own."""


@dataclass(eq=False)
class Undefined(Array):
    def at(self, index: Shape) -> Value:
        return zero(self.dtype)


@dataclass(eq=False)
class Stored(Array):
    """A strided view of a buffer. A complex element takes two adjacent positions."""

    buffer: Value
    strides: Shape
    offset: Dim = 0
    whole: bool = False
    """Whether this is all that a writable buffer or a berth holds, in row-major order."""
    berth: Berth | None = None
    is_padded: bool = False
    """Whether there are gaps between its rows."""

    def __post_init__(self) -> None:
        self.reads = frozenset([self.identity] if self.buffer.op else [])
        self.scrambles = frozenset() if self.whole else self.reads

    @property
    def identity(self) -> Value | Berth:
        """What arrays have in common if they may share memory."""
        return self.berth or self.buffer

    @property
    def fills_buffer(self) -> bool:
        return self.whole and not self.berth and not self.is_padded

    @staticmethod
    def allocate(dtype: DType, shape: Shape, **marks: bool) -> Stored:
        sizes = (*shape, 2) if dtype.kind == "c" else shape
        buffer = memory.allocate(part_dtype(dtype), sizes, **marks)
        return Stored(dtype, shape, buffer, dims.row_major_strides(shape), whole=True)

    @staticmethod
    def constant(values: Any) -> Stored:
        flat = np.ascontiguousarray(values).reshape(-1).view(part_dtype(values.dtype))
        strides = dims.row_major_strides(values.shape)
        return Stored(values.dtype, values.shape, ir.constant(flat), strides)

    def _positions(self, index: Shape) -> list[Dim]:
        position = dims.dot(index, self.strides, self.offset)
        if self.dtype.kind != "c":
            return [position]
        return [dims.add(dims.multiply(position, 2), part) for part in (0, 1)]

    def at(self, index: Shape) -> Value:
        return assemble(self.dtype, (memory.load(self.buffer, k) for k in self._positions(index)))

    def put(self, index: Shape, element: Value) -> None:
        if 0 in self.shape:  # Never reached, and its strides may not tell lanes apart.
            return
        for position, part in zip(self._positions(index), split(element), strict=True):
            memory.store(self.buffer, position, part)

    def write(self, source: Array) -> None:
        if not isinstance(source, Undefined):
            inner = source.inner if isinstance(source, Lazy) else ()
            for_all(self.shape, lambda index: self.put(index, element_of(source, index)), inner)

    def holds(self, array: Array) -> bool:
        return isinstance(array, Stored) and array.whole and array.identity is self.identity

    def view(self, window: Window) -> Stored:
        strides = tuple(dims.dot(step, self.strides) for step in window.steps)
        offset = dims.dot(window.starts, self.strides, self.offset)
        return Stored(self.dtype, window.shape, self.buffer, strides, offset, berth=self.berth)

    def is_dense(self) -> bool:
        """Whether it is known to be in row-major order, without gaps."""
        axes = zip(self.shape, self.strides, dims.row_major_strides(self.shape), strict=True)
        is_in_order = all(size == 1 or got == wanted for size, got, wanted in axes)
        return is_in_order or (self.whole and not self.is_padded)

    def reshaped(self, shape: Shape) -> Stored:
        """The memory of a dense array, in another shape."""
        return dataclasses.replace(self, shape=shape, strides=dims.row_major_strides(shape))

    def retyped(self, shape: Shape) -> Stored:
        """A whole array, with other values for the same lengths."""
        strides = self.strides if self.is_padded else dims.row_major_strides(shape)
        return dataclasses.replace(self, shape=shape, strides=strides)


@dataclass(eq=False)
class Tape(Array):
    """It holds real scalars, or else blocks, which are read where they lie."""

    tape: Value
    has_blocks: bool

    def push(self, array: Array) -> Stored | None:
        """Gives its block, if it has one."""
        if self.has_blocks:
            (block := self._block(memory.push_block, array.shape)).write(array)
            return block
        for part in array.parts(array.shape):
            derivatives.push(self.tape, part)
        return None

    def pop(self, shape: Shape) -> Array:
        if self.has_blocks:
            return self._block(memory.pop_block, shape)
        count = len([*indices(shape)]) * part_count(self.dtype)
        parts = [derivatives.pop(self.tape) for _ in range(count)]
        return Scalars.from_parts(Type(self.dtype, shape), reversed(parts))

    def _block(self, move: memory.TapeBlock, shape: Shape) -> Stored:
        count = dims.product((*shape, 2) if self.dtype.kind == "c" else shape)
        buffer = move(self.tape, *room_for((count,)))
        return Stored(self.dtype, shape, buffer, dims.row_major_strides(shape))


def element_of(array: Array, index: Shape) -> Value:
    """The element at `index`, where a scalar stands for an array of any shape."""
    return array.at(index if array.shape else ())


def write_all(moves: Sequence[tuple[Stored, Array]]) -> None:
    """Write each array to its place as if all at once, though they may read those places."""
    pending = {place.identity: (place, array) for place, array in moves if not place.holds(array)}
    known, has_berths = {place.identity for place, _ in moves}, any(x.berth for x, _ in moves)
    for key, (place, array) in pending.items():
        if has_berths and any(isinstance(x, Berth) and x not in known for x in array.reads):
            pending[key] = place, array.copy()  # That berth may be any of these.
    while pending:
        for buffer, (place, array) in pending.items():
            others = (other for key, (_, other) in pending.items() if key is not buffer)
            if buffer not in array.scrambles and not any(buffer in x.reads for x in others):
                place.write(array)
                del pending[buffer]
                break
        else:
            buffer = next(key for key, (_, x) in pending.items() if not x.reads.isdisjoint(pending))
            pending[buffer] = pending[buffer][0], pending[buffer][1].copy()
