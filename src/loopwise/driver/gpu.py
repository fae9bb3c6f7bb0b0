"""`backend="cuda"`: each outermost `pfor` runs on the GPU, and the code around them on the CPU.

Arrays that are on the device leave it only if code outside a `pfor` uses them. Arrays in main
memory go through the device a chunk of rows at a time.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from loopwise import ops
from loopwise.backends.cuda import device
from loopwise.backends.cuda.kernel import Kernel
from loopwise.backends.cuda.launcher import Launcher
from loopwise.backends.cuda.ptx import Program
from loopwise.driver import pipeline
from loopwise.driver.options import Options
from loopwise.driver.progress import report
from loopwise.driver.split import Split, has_work_to_move
from loopwise.errors import UnsupportedError
from loopwise.ir import DType, Function
from loopwise.transforms.outlining import Cut, Outline


class _Loop(NamedTuple):
    kernel: Kernel
    cuts: Sequence[Cut | None]
    masked: bool


def ptx(function: Function, options: Options) -> str:
    _split(function, options, program := Program())
    return program.ptx


def build(function: Function, strided: Collection[int], options: Options) -> pipeline.Runner:
    split = _split(function, options, program := Program())
    device.cupy()
    module = device.load(program.ptx)
    launcher = functools.cache(lambda kernel: Launcher(kernel, module))
    run_at = split.build(strided, dataclasses.replace(options, backend="native", fastmath=False))

    def run(arguments: Sequence[Any], options: Options) -> list[Any]:
        on_device = any(map(device.holds, arguments))
        results = run_at(_Device(launcher, on_device), arguments, options)
        return [device.upload(x) if on_device and x.ndim else x for x in results]

    return run


def _split(function: Function, options: Options, program: Program) -> Split[_Loop]:
    """Adds the kernels to `program`."""
    if options.strategy == "batch":
        raise ValueError('backend="cuda" runs one thread for each example, and has no "batch"')
    function = pipeline.Stages(function, options).first
    if not has_work_to_move(function):
        raise UnsupportedError(
            "The GPU runs the examples of a pfor or a vmap, but the result depends on neither.",
            'Map the function over a batch, or use backend="native".',
        )

    def add(outlined: Outline) -> _Loop:
        (pfor,) = (op for op in outlined.function.body.ops if op.primitive is ops.pfor)
        masked, pfor.attrs["masked"] = pfor.attrs["masked"], False
        return _Loop(program.add(outlined.function, masked=masked), outlined.cuts, masked)

    return Split(function, add)


class _Device:
    """The `Place` of one call. Its results stay on the device if some argument is there."""

    def __init__(self, launcher: Callable[[Kernel], Launcher], on_device: bool) -> None:
        self.launcher, self.cupy, self.on_device = launcher, device.cupy(), on_device

    def allocate(self, shape: Sequence[int], dtype: DType) -> Any:
        return (self.cupy if self.on_device else np).empty(shape, dtype)

    def in_main_memory(self, argument: Any) -> Any:
        return device.download(argument)

    def run(self, loop: _Loop, count: int, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        inputs = [
            x if cut or not x.ndim else device.upload(x)
            for x, cut in zip(inputs, loop.cuts, strict=True)
        ]
        moved = sum(x.nbytes for x in (*inputs, *outputs) if not _is_in_place(x))
        size = max(count // max(math.ceil(moved / max(device.room(), 1)), 1), 1)
        for first in range(0, count, size):
            self.chunk(loop, range(first, min(first + size, count)), count, inputs, outputs)

    def chunk(
        self, loop: _Loop, chunk: range, count: int, inputs: Sequence[Any], outputs: Sequence[Any]
    ) -> None:
        arguments: list[Any] = [chunk.start, len(chunk)]
        for x, cut in zip(inputs, loop.cuts, strict=True):
            if cut:
                rows = device.upload(x if len(chunk) == count else cut.take(x, chunk, count))
                arguments += [rows.shape[cut.axis], rows]
            else:
                arguments.append(x)
        places = [x[chunk.start : chunk.stop] for x in outputs]
        buffers = [x if device.holds(x) else self.cupy.empty(x.shape, x.dtype) for x in places]
        for buffer in buffers if loop.masked else ():
            buffer.fill(0)
        self.launcher(loop.kernel).run(
            chunk.start,
            len(chunk),
            arguments,
            buffers,
            lambda done: report(chunk.start + done, count),
        )
        for place, buffer in zip(places, buffers, strict=True):
            if place is not buffer:
                buffer.get(out=place)


def _is_in_place(x: Any) -> bool:
    return device.holds(x) and x.flags.c_contiguous
