"""Calling a ufunc's own loop on the active lanes of a gang."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from loopwise.backends.llvm.text import I64, VOID, Kind, Operand, Writer, element_type
from loopwise.ops import capsules
from loopwise.ops.parts import part_count, part_dtype

_CAPSULE = b"numpy_1.24_ufunc_call_info"
"""NumPy documents its layout, and would give another layout another name."""


class Loop(NamedTuple):
    ufunc: Any
    codes: str
    """The dtypes of the inputs and then of the outputs."""

    @property
    def symbol(self) -> str:
        return f"loopwise_loop_{self.ufunc.__name__}_{self.codes}"

    @property
    def address(self) -> int:
        """Of the struct from which the runtime takes the loop."""
        return capsules.address_in(_capsule(self), _CAPSULE)


@functools.cache  # The capsule owns the struct.
def _capsule(loop: Loop) -> object:
    dtypes = tuple(map(np.dtype, loop.codes))
    _, capsule = loop.ufunc._resolve_dtypes_and_context(dtypes, signature=tuple(loop.codes))
    loop.ufunc._get_strided_loop(capsule)
    return capsule


def emit(w: Writer, loop: Loop, parts: Sequence[Operand], mask: Operand) -> list[Operand]:
    """Each argument goes through an array on the stack, with an element for each lane."""
    lanes, dtypes = mask.kind.lanes, [*map(np.dtype, loop.codes)]
    count, given = lanes or 1, iter(parts)
    arrays = [w.stack(f"[{count * dtype.itemsize} x i8]", 64) for dtype in dtypes]
    for dtype, array in zip(dtypes[: loop.ufunc.nin], arrays, strict=False):
        value = _vector(w, next(given))
        if dtype.kind == "c":
            order = (k + part * count for k in range(count) for part in (0, 1))
            value = w.shuffle(value, order, _vector(w, next(given)))
        w.store(value, array)

    table = w.stack(f"[{len(arrays)} x ptr]")
    w.write_words(table, arrays)
    strides = w.module.table(np.array([dtype.itemsize for dtype in dtypes], np.int64))
    arguments = w.module.external(loop.symbol), I64.constant(len(arrays)), table, strides
    w.call(VOID, "loopwise_ufunc", *arguments, w.bits(mask))

    results = []
    for dtype, array in [*zip(dtypes, arrays, strict=True)][loop.ufunc.nin :]:
        width = part_count(dtype)
        element = element_type(part_dtype(dtype))
        loaded = w.load(Kind(element, count * width), array)
        loaded = w.let(loaded.kind, f"freeze {loaded}")  # Idle lanes were not written.
        for part in range(width):
            chosen = w.shuffle(loaded, range(part, count * width, width))
            results.append(w.convert("bitcast", chosen, Kind(element, lanes)))
    return results


def _vector(w: Writer, x: Operand) -> Operand:
    return w.convert("bitcast", x, Kind(x.kind.element, x.kind.lanes or 1))
