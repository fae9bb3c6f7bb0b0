"""Calling NumPy's sort and its generalized ufuncs, for each active lane in turn."""

import ctypes
import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from loopwise.backends.llvm import capsules, ufuncs
from loopwise.backends.llvm.buffers import Buffers
from loopwise.backends.llvm.text import I64, PTR, VOID, Operand, Writer, memory_type
from loopwise.backends.native.worker import WORKER
from loopwise.ir import DType, Op
from loopwise.ops import memory, routines

_GET_FUNCTIONS = 365
"""The place of `PyDataType_GetArrFuncs` in NumPy's C interface."""
_QUICKSORT = 33
"""The place of the default sort in `PyArray_ArrFuncs`. Both are fixed for all of NumPy 2."""


class Sort(NamedTuple):
    dtype: DType

    @property
    def symbol(self) -> str:
        return f"loopwise_sort_{self.dtype.name}"

    @property
    def address(self) -> int:
        read = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)
        get = read(_entry(capsules.numpy_interface(), _GET_FUNCTIONS))
        return _entry(get(self.dtype), _QUICKSORT)


def _entry(table: int, position: int) -> int:
    return int(ctypes.cast(table, ctypes.POINTER(ctypes.c_void_p))[position])


def callee(op: Op) -> Sort | ufuncs.Loop:
    routine, dtype = op.attrs["routine"], op.operands[0].dtype
    if routine.name == routines.SORT:
        return Sort(dtype)
    return ufuncs.Loop(routine.ufunc, dtype.char * routine.ufunc.nargs)


def emit(buffers: Buffers, op: Op, operands: Sequence[Operand], mask: Operand) -> None:
    """The runtime gets each lane's addresses, lengths and strides, as a strided loop takes them."""
    w, lanes, dtype = buffers.w, buffers.lanes, op.operands[0].dtype
    arrays = memory.call_routine.arrays(op, operands)
    varies = [x.buffer in buffers.variance for x in memory.call_routine.arrays(op, op.operands)]
    starts, strides = [], [I64.constant(0)] * len(arrays)
    for x, is_interleaved in zip(arrays, varies, strict=True):
        position, spacing = x.offset, lanes if is_interleaved else 1
        if is_interleaved:
            position = w.splat(w.binary("mul", position, lanes), lanes)
            position = w.binary("add", position, w.lane_numbers(lanes))
        start = w.offset(x.buffer, memory_type(dtype), position)
        starts.append(w.convert("ptrtoint", start, start.kind.of("i64")))
        strides += [w.binary("mul", by, spacing * dtype.itemsize) for by in x.strides]
    loop = callee(op)
    lengths = [I64.constant(1), *_lengths(loop, [size for x in arrays for size in x.shape])]
    words = [*starts, *lengths, *strides]
    w.write_words(table := w.stack(f"[{len(words) * (lanes or 1)} x i64]", 64), words, lanes)
    is_shared = not varies[len(op.attrs["routine"].inputs)]
    counts = map(I64.constant, (len(starts), len(lengths), len(words), lanes or 1))
    active = I64.constant(1) if is_shared else w.bits(mask)
    w.call(VOID, "loopwise_routine", WORKER, _struct(w, loop), table, *counts, active)


def work(w: Writer, op: Op, operands: Sequence[Operand]) -> Operand:
    """A low estimate of each lane's."""
    shape = memory.call_routine.arrays(op, operands)[0].shape
    lanes = max(size.kind.lanes for size in shape)
    sizes = (w.splat(size, lanes) for size in shape)
    return w.binary("mul", functools.reduce(functools.partial(w.binary, "mul"), sizes), 32)


def _lengths(loop: Sort | ufuncs.Loop, sizes: Sequence[Operand]) -> list[Operand]:
    """One for each name in the ufunc's signature."""
    if isinstance(loop, Sort):
        return [sizes[0]]
    return [*dict(zip(re.findall(r"\w+", loop.ufunc.signature), sizes, strict=True)).values()]


def _struct(w: Writer, loop: Sort | ufuncs.Loop) -> Operand:
    """The runtime's `UfuncLoop`. A sort's is the runtime's own, with NumPy's as its context."""
    w.module.declarations[loop.symbol] = f"declare void @{loop.symbol}()"
    symbol = Operand(PTR, f"@{loop.symbol}")
    if not isinstance(loop, Sort):
        return symbol
    w.module.declarations["loopwise_sort"] = "declare void @loopwise_sort()"
    words = [Operand(PTR, "@loopwise_sort"), symbol, I64.constant(loop.dtype.itemsize)]
    w.write_words(struct := w.stack("[3 x i64]"), words)
    return struct
