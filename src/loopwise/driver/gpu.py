"""`backend="cuda"`: each outermost `pfor` runs on the GPU, and the code around them on the CPU.

Arrays that are on the device leave it only if code outside a `pfor` uses them. Arrays in main
memory go through the device a chunk of rows at a time.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from loopwise import ops
from loopwise.backends.cuda import device
from loopwise.backends.cuda.kernel import Kernel
from loopwise.backends.cuda.launcher import Launcher
from loopwise.backends.cuda.ptx import Ptx
from loopwise.driver import passes, pipeline
from loopwise.driver.options import Options
from loopwise.driver.passes import Plan
from loopwise.driver.split import Place, Split, has_work_to_move, report
from loopwise.errors import UnsupportedError
from loopwise.ir import DType, Function
from loopwise.transforms.lower import Convention
from loopwise.transforms.outlining.outline import Cut, Work, refuse_answers


def ptx(function: Function, options: Options) -> str:
    _split(function, options, code := Ptx())
    return code.text


def build(function: Function, strided: Collection[int], options: Options) -> pipeline.Runner:
    split = _split(function, options, code := Ptx())
    device.cupy()
    module = device.load(code.text)
    launcher = functools.cache(lambda kernel: Launcher(kernel, module))
    run_at = split.build(strided, dataclasses.replace(options, backend="native", fastmath=False))

    def run(arguments: Sequence[Any], options: Options) -> list[Any]:
        on_device = any(map(device.holds, arguments))
        results = run_at(_Device(launcher, on_device), arguments, options)
        return [device.upload(x) if on_device and x.ndim else x for x in results]

    return run


def _split(function: Function, options: Options, code: Ptx) -> Split:
    """Adds the kernels to `code`."""
    if options.strategy == "batch":
        raise ValueError('backend="cuda" runs one thread for each example, and has no "batch"')
    refuse_answers(function, "on the GPU")
    function = passes.run(function, Plan(options), passes.ARRAYS)
    if not has_work_to_move(function):
        raise UnsupportedError(
            "The GPU runs the examples of a pfor or a vmap, but the result depends on neither.",
            'Map the function over a batch, or use backend="native".',
        )

    def add(outlined: Function) -> Kernel:
        (pfor,) = (op for op in outlined.body.ops if op.primitive is ops.pfor)
        masked, pfor.attrs["masked"] = pfor.attrs["masked"], False
        lowered = passes.run(outlined, Plan(options), passes.LOWERING)
        return code.add(lowered, Convention(outlined), masked=masked)

    return Split(function, add)


class _Device(Place):
    """The results of a call stay on the device if some argument is there."""

    def __init__(self, launcher: Callable[[Kernel], Launcher], on_device: bool) -> None:
        self.launcher, self.on_device = launcher, on_device

    def allocate(self, shape: Sequence[int], dtype: DType) -> Any:
        return device.empty(shape, dtype) if self.on_device else np.empty(shape, dtype)

    def in_main_memory(self, argument: Any) -> Any:
        return device.download(argument)

    def run(self, kernel: Kernel, work: Work) -> None:
        work, count = work.sharing(lambda x: device.upload(x) if x.ndim else x), work.iterations
        arrays = *(x for x, _ in work.inputs), *work.outputs
        moved = sum(x.nbytes for x in arrays if not (device.holds(x) and x.flags.c_contiguous))
        size = max(count // max(math.ceil(moved / max(device.room(), 1)), 1), 1)
        for first in range(0, count, size):
            self.chunk(kernel, work, range(first, min(first + size, count)))

    def chunk(self, kernel: Kernel, work: Work, chunk: range) -> None:
        progress = functools.partial(report, total=work.iterations)
        arguments = work.arguments(chunk, _upload_rows)
        places = [x[chunk.start : chunk.stop] for x in work.outputs]
        buffers = [x if device.holds(x) else device.empty(x.shape, x.dtype) for x in places]
        for buffer in buffers if kernel.skips_failures else ():
            buffer.fill(0)
        self.launcher(kernel).run(chunk.start, len(chunk), arguments, buffers, progress)
        for place, buffer in zip(places, buffers, strict=True):
            if place is not buffer:
                buffer.get(out=place)


def _upload_rows(cut: Cut, x: Any, chunk: range, count: int) -> Any:
    return device.upload(x if len(chunk) == count else cut.take(x, chunk, count))
