"""Calling one of NumPy's or SciPy's routines, for each active lane in turn."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from loopwise.backends.llvm import ufuncs
from loopwise.backends.llvm.buffers import Buffers
from loopwise.backends.llvm.text import I1, I64, Operand, Writer, memory_type
from loopwise.backends.native.worker import WORKER
from loopwise.ir import Op
from loopwise.ops import memory
from loopwise.ops.routines import Routine

UFUNC, SORT, FORTRAN = range(3)
"""The runtime's `Convention`."""


class Overload(NamedTuple):
    """The C function that a routine is for some dtypes."""

    routine: Routine
    codes: str
    """The dtypes of the operands."""

    @staticmethod
    def of(op: Op) -> "Overload":
        return Overload(op.attrs["routine"], op.attrs["codes"])

    @property
    def symbol(self) -> str:
        return f"loopwise_{self.routine.family}_{self.routine.name}_{self.codes.replace('?', '_')}"

    @property
    def convention(self) -> int:
        return UFUNC if self.routine.ufunc else SORT if self.routine.family == "sorts" else FORTRAN

    @property
    def length_count(self) -> int:
        """For a ufunc, which takes the length of its own loop and of each axis that has a name."""
        return 1 + len({name for core in self.routine.cores for name in core})

    @property
    def address(self) -> int:
        if self.routine.ufunc:
            return ufuncs.Loop(self.routine.ufunc, self.codes).address
        return self.routine.address(np.dtype(self.codes[0]))


def emit(buffers: Buffers, op: Op, operands: Sequence[Operand], mask: Operand) -> None:
    """The runtime gets a table, with a column for each lane: its `Argument`s and then the sizes."""
    w, lanes, overload = buffers.w, buffers.lanes, Overload.of(op)
    spans, sizes = memory.call_routine.parts(op, operands)
    originals, _ = memory.call_routine.parts(op, op.operands)
    written = memory.call_routine.written(op)

    def address(start: Operand) -> Operand:
        return w.convert("ptrtoint", start, start.kind.of("i64"))

    words = []
    for span, buffer in zip(spans, (x.buffer for x in originals), strict=True):
        position, spacing, size = span.offset, 1, buffer.dtype.itemsize
        if buffer in buffers.variance:
            position, spacing = w.plus_lane_numbers(w.binary("mul", position, lanes), lanes), lanes
        start = w.offset(span.buffer, memory_type(buffer.dtype), position)
        words += [address(start), address(span.room), span.length]
        words += map(I64.constant, (size, spacing * size, buffer in written))
    words += sizes
    w.write_words(table := w.stack(f"[{len(words) * (lanes or 1)} x i64]", 64), words, lanes)
    active = w.bits(mask) if written[0] in buffers.variance else I64.constant(1)
    counts = len(spans), len(sizes), overload.length_count, lanes or 1
    settings = overload.convention, overload.routine.uses_blas, *counts
    arguments = w.module.external(overload.symbol), table, *map(I64.constant, settings), active
    w.leave_if(w.call(I1, "loopwise_routine", WORKER, *arguments), "exit")


def work(w: Writer, op: Op, operands: Sequence[Operand]) -> Operand:
    """A low estimate of each lane's."""
    lengths = [span.length for span in memory.call_routine.parts(op, operands)[0]]
    lanes = max(length.kind.lanes for length in lengths)
    terms = (w.splat(length, lanes) for length in lengths)
    return w.binary("mul", functools.reduce(functools.partial(w.binary, "add"), terms), 32)
