"""Loads and stores in lanes.

A varying buffer is an array of vectors: one element for each lane, then the next. So a uniform
position is one vector access. Any other buffer holds each element once, for all lanes.
"""

import functools
import math
from collections.abc import Callable

from loopwise import ir
from loopwise.backends.llvm import runs
from loopwise.backends.llvm.streaming import LINE, Streaming
from loopwise.backends.llvm.text import I1, I64, VOID, Kind, Operand, Writer, memory_type
from loopwise.ir import Op, Region, Value
from loopwise.ops import memory
from loopwise.transforms.variance import Variance

STACK_BYTES = 2**16
"""A function keeps this much of its buffers on the stack, and the rest on the heap."""
ALIGNMENT = 64


class Buffers:
    def __init__(self, writer: Writer, lanes: int, variance: Variance) -> None:
        self.w = writer
        self.lanes = lanes
        self.variance = variance
        self.stack_left = STACK_BYTES
        self.firsts: dict[Value, Operand] = {}
        """For each value with a stride, what it is in lane 0."""
        self.consecutive = I1.constant(True)
        """Whether the gang's examples are. If not, strides do not hold."""
        self.marks: dict[Value, Operand] = {}
        """For buffers that started as zeros, where the last position written so far is kept."""
        self.masks_are_free = False
        """Otherwise a full gang's loads and stores have code of their own."""
        self.streaming: Streaming | None = None

    def element_bytes(self, buffer: Value) -> int:
        return buffer.dtype.itemsize * (self.lanes if buffer in self.variance else 1)

    def on_stack(self, op: Op) -> Operand | None:
        """The buffer of an `allocate`, if it is small enough for the stack."""
        most = math.prod(size.bounds[1] for size in op.operands)
        size = max(most, 1) * self.element_bytes(op.results[0])
        if size > self.stack_left or "output" in op.attrs or "zeros" in op.attrs:
            return None
        self.stack_left -= size
        return self.w.stack(f"[{size} x i8]", ALIGNMENT)

    def load(self, op: Op, base: Operand, position: Operand, *, mask: Operand) -> Operand:
        read = functools.partial(self._read, mask=mask if position.kind.lanes else None)
        if self._is_alternate(op):
            address, kind, spread = self._pairs(op, base, mask)
            pairs = self._read(address, kind, op.operands[0].dtype.itemsize, spread)
            value = self.w.shuffle(pairs, range(0, 2 * self.lanes, 2))
        else:
            value = self._access(op, base, position, read)
        return self.w.binary("icmp ne", value, 0) if op.operands[0].dtype == ir.BOOL else value

    def store(
        self,
        op: Op,
        region: Region,
        base: Operand,
        position: Operand,
        value: Operand,
        *,
        mask: Operand,
    ) -> None:
        w, home, divergence = self.w, op.operands[0].region, self.variance.divergence
        is_lent = op.operands[0].made_by(memory.within) is not None
        has_diverged = home and divergence.get(home) is not divergence.get(region)
        others_keep_theirs = is_lent or has_diverged

        def write(address: Operand, kind: Kind, align: int) -> Operand:
            new, apart = w.convert("zext", w.splat(value, kind.lanes), kind), position.kind.lanes
            if not apart and kind.lanes and others_keep_theirs:
                new = w.select(mask, new, w.load(kind, address, align))
            is_dense = apart and mask.number and not address.kind.lanes
            fills_lines = is_dense and kind.lanes * op.operands[0].dtype.itemsize % LINE == 0
            if fills_lines and self.streaming and op.operands[0] in self.streaming.buffers:
                return self.streaming.store(w, new, address)
            return self._write(new, address, align, mask if apart else None)

        if self._is_alternate(op):
            address, kind, spread = self._pairs(op, base, mask)
            doubled = w.shuffle(w.splat(value, self.lanes), [k // 2 for k in range(kind.lanes)])
            self._write(doubled, address, op.operands[0].dtype.itemsize, spread)
        else:
            self._access(op, base, position, write)
        if mark := self.marks.get(op.operands[0]):
            w.store(w.intrinsic("smax", w.load(I64, mark), self._last(op, position, mask)), mark)

    def _is_alternate(self, op: Op) -> bool:
        """Whether lanes take every other float, as they take the parts of complex numbers."""
        buffer, position = op.operands[:2]
        is_plain = self.masks_are_free and self.consecutive.number and buffer not in self.variance
        skips = buffer.dtype.kind == "f" and self.variance.strides.get(position) == 2
        return bool(is_plain) and skips

    def _pairs(self, op: Op, base: Operand, mask: Operand) -> tuple[Operand, Kind, Operand]:
        """The address, the type and the mask of a vector that also spans the floats between."""
        kind = Kind(memory_type(op.operands[0].dtype), 2 * self.lanes)
        picks = [self.lanes if k % 2 else k // 2 for k in range(kind.lanes)]
        spread = self.w.shuffle(mask, picks, mask.kind.constant(False))
        return self.w.offset(base, kind.element, self.firsts[op.operands[1]]), kind, spread

    def _last(self, op: Op, position: Operand, mask: Operand) -> Operand:
        """A position that no lane's is above."""
        if not position.kind.lanes:
            return position
        if self.variance.strides.get(op.operands[1]) == 1 and self.consecutive.number:
            return self.w.binary("add", self.firsts[op.operands[1]], self.lanes - 1)
        return self.w.greatest(position, mask)

    def load_run(self, op: Op, base: Operand, position: Operand, *, mask: Operand) -> list[Operand]:
        w, dtype, length = self.w, op.operands[0].dtype, len(op.results)
        element, lanes = memory_type(dtype), position.kind.lanes
        start = w.offset(base, element, position)
        if lanes >= length:
            return runs.load(w, start, mask, element, length, dtype.itemsize)
        places = (w.offset(start, element, k) for k in range(length))
        return [
            self._read(x, Kind(element, lanes), dtype.itemsize, mask if lanes else None)
            for x in places
        ]

    def store_run(
        self, op: Op, base: Operand, position: Operand, *values: Operand, mask: Operand
    ) -> None:
        w, dtype, lanes = self.w, op.operands[0].dtype, position.kind.lanes
        element, vectors = memory_type(dtype), [w.splat(value, lanes) for value in values]
        start = w.offset(base, element, position)
        if lanes >= len(vectors):
            return runs.store(w, start, mask, vectors, dtype.itemsize)
        for k, vector in enumerate(vectors):
            self._write(
                vector, w.offset(start, element, k), dtype.itemsize, mask if lanes else None
            )

    def _read(self, address: Operand, kind: Kind, align: int, mask: Operand | None) -> Operand:
        def masked(mask: Operand) -> Operand:
            name = _intrinsic("gather" if address.kind.lanes else "load", kind, address)
            alignment = Kind("i32").constant(align)
            return self.w.call(kind, name, address, alignment, mask, kind.constant(0))

        return self._under(mask, address, lambda: self.w.load(kind, address, align), masked)

    def _write(self, value: Operand, address: Operand, align: int, mask: Operand | None) -> Operand:
        def masked(mask: Operand) -> Operand:
            name = _intrinsic("scatter" if address.kind.lanes else "store", value.kind, address)
            return self.w.call(VOID, name, value, address, Kind("i32").constant(align), mask)

        return self._under(mask, address, lambda: self.w.store(value, address, align), masked)

    def _prefetch(self, address: Operand, size: int) -> None:
        """For the gang after next: the processor sees no stream in gangs that loop long."""
        for ahead in range(2 * size, 3 * size, ALIGNMENT):
            line = self.w.offset(address, "i8", ahead)
            self.w.call(VOID, "llvm.prefetch.p0", line, *map(Kind("i32").constant, (0, 3, 1)))

    def _under(
        self,
        mask: Operand | None,
        address: Operand,
        plain: Callable[[], Operand],
        masked: Callable[[Operand], Operand],
    ) -> Operand:
        """An access in the form that suits it. Where masks cost time, a full gang's is plain."""
        if mask is None or (mask.number and not address.kind.lanes):
            return plain()
        if address.kind.lanes or self.masks_are_free:
            return masked(mask)
        full = self.w.reduce("and", mask)
        return self.w.either(full, plain, lambda: masked(mask))

    def _access(
        self,
        op: Op,
        base: Operand,
        position: Operand,
        move: Callable[[Operand, Kind, int], Operand],
    ) -> Operand:
        """Call `move` with one address or a vector of them, the type moved, and its alignment."""
        w, buffer = self.w, op.operands[0]
        element, align = memory_type(buffer.dtype), buffer.dtype.itemsize
        kind = Kind(element, self.lanes if buffer in self.variance else position.kind.lanes)

        def at(position: Operand, align: int = align) -> Operand:
            return move(w.offset(base, element, position), kind, align)

        if buffer in self.variance:
            position = w.binary("mul", position, self.lanes)
            if position.kind.lanes:
                return at(w.plus_lane_numbers(position, self.lanes))
            is_aligned = not (buffer.op and isinstance(buffer.op.primitive, memory.TapeBlock))
            return at(position, min(align * self.lanes, ALIGNMENT) if is_aligned else align)
        if self.variance.strides.get(op.operands[1]) != 1:
            return at(position)

        def contiguous() -> Operand:
            first = self.firsts[op.operands[1]]
            if self.consecutive.number is None:
                self._prefetch(w.offset(base, element, first), self.lanes * align)
            return at(first)

        return w.either(self.consecutive, contiguous, lambda: at(position))


def _intrinsic(access: str, kind: Kind, address: Operand) -> str:
    return f"llvm.masked.{access}.{kind.suffix}.{address.kind.suffix}"
