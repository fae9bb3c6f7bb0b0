"""`backend="cuda"`: each outermost `pfor` runs on the GPU, and the code around them on the CPU.

An argument goes straight to the kernels that read it, and a `pfor` whose results are the function's
gives them straight to the caller. So arrays that are on the device leave it only if code outside a
`pfor` uses them. Arrays in main memory go through the device a chunk of rows at a time.
"""

from __future__ import annotations

import contextvars
import dataclasses
import functools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from loopwise import ir, ops
from loopwise.api import pipeline
from loopwise.api.options import Options
from loopwise.api.sharding.callback import callback
from loopwise.api.sharding.outline import Outline, outline
from loopwise.backends import progress
from loopwise.backends.cuda import device
from loopwise.backends.cuda.launcher import Launcher
from loopwise.backends.cuda.ptx import Program
from loopwise.errors import UnsupportedError
from loopwise.ir import Function, Op, Value
from loopwise.transforms.rewrite import Rewriter
from loopwise.transforms.simplify import remove_dead_code


@dataclass
class _Call:
    arguments: Sequence[Any]
    on_device: bool
    """Whether some argument is, and so the results are to be."""
    results: dict[int, Any] = dataclasses.field(default_factory=dict)
    """By position, those that kernels have given."""


_call = contextvars.ContextVar[_Call]("call")


class Offloaded:
    def __init__(self, function: Function, strided: Collection[int], options: Options) -> None:
        if options.strategy == "batch":
            raise ValueError('backend="cuda" runs one thread for each example, and has no "batch"')
        function = pipeline.Stages(function, options).first
        if function.body.results and not any(x.primitive is ops.pfor for x in function.body.walk()):
            raise UnsupportedError(
                "The GPU runs the examples of a pfor or a vmap, but the result depends on neither.",
                'Map the function over a batch, or use backend="native".',
            )
        self.program = Program()
        self.function = function
        self.rest = remove_dead_code(_Replacer(self).function(function, {}))
        used = {x for op in self.rest.body.ops for x in op.free_values()} | {
            *self.rest.body.results
        }
        self.read_by_cpu = [x in used for x in self.rest.body.params]
        self._strided = strided
        self._options = dataclasses.replace(options, backend="native", fastmath=False)

    @functools.cached_property
    def module(self) -> Any:
        with pipeline.compiling:
            return device.load(self.program.ptx)

    @functools.cached_property
    def _run_rest(self) -> pipeline.Runner:
        return pipeline.build(self.rest, self._strided, self._options)

    def __call__(self, arguments: Sequence[Any], options: Options) -> list[Any]:
        device.cupy()
        call = _Call(arguments, any(map(device.holds, arguments)))
        local = [
            x
            if not device.holds(x)
            else device.download(x)
            if read
            else np.empty((0,) * x.ndim, x.dtype)
            for x, read in zip(arguments, self.read_by_cpu, strict=True)
        ]
        token = _call.set(call)
        try:
            found = self._run_rest(local, options)
        finally:
            _call.reset(token)
        results = (call.results.get(k, x) for k, x in enumerate(found))
        return [device.upload(x) if call.on_device and x.ndim else x for x in results]


class _Replacer(Rewriter):
    """Leaves the code around the `pfor` ops, with a constant for each result that bypasses it."""

    def __init__(self, offloaded: Offloaded) -> None:
        super().__init__()
        self.offloaded = offloaded
        self.body = offloaded.function.body
        self.operands = {x for op in self.body.ops for x in op.free_values()}

    def op(self, op: Op) -> Sequence[Value]:
        if op.primitive is not ops.pfor:
            return super().op(op)
        outlined, results = outline(op), self.body.results
        sources = [
            self.body.params.index(x) if _is_argument(x, self.body) else None
            for x in outlined.inputs
        ]
        targets = [
            results.index(x) if results.count(x) == 1 and x not in self.operands else None
            for x in op.results
        ]
        job = _Job(self.offloaded, outlined, sources, targets)
        inputs = [x for x, source in zip(outlined.inputs, sources, strict=True) if source is None]
        sizes = [ops.as_value(size) for x in op.results for size in x.shape]
        types = [
            self.type(x) for x, target in zip(op.results, targets, strict=True) if target is None
        ]
        filled = iter(callback(job.run, self.values([op.operands[0], *inputs, *sizes]), types))
        return [next(filled) if target is None else ir.constant(False) for target in targets]


def _is_argument(value: Value, body: ir.Region) -> bool:
    return bool(value.shape) and value.region is body and value.op is None


class _Job:
    """One `pfor`. Its `sources` and `targets` are positions among the call's arguments and results,
    or None for what the CPU's code gives or takes."""

    def __init__(
        self,
        offloaded: Offloaded,
        outlined: Outline,
        sources: Sequence[int | None],
        targets: Sequence[int | None],
    ) -> None:
        self.offloaded = offloaded
        self.cuts, self.sources, self.targets = outlined.cuts, sources, targets
        (pfor,) = (op for op in outlined.function.body.ops if op.primitive is ops.pfor)
        self.masked, pfor.attrs["masked"] = pfor.attrs["masked"], False
        self.kernel = offloaded.program.add(outlined.function, masked=self.masked)

    @functools.cached_property
    def launcher(self) -> Launcher:
        return Launcher(self.kernel, self.offloaded.module)

    def run(self, sent: Sequence[Any], lent: Sequence[Any]) -> None:
        call, given, places = _call.get(), iter(sent), iter(lent)
        count = int(next(given))
        inputs = [next(given)[()] if k is None else call.arguments[k] for k in self.sources]
        outputs = []
        for target, (dtype, shape) in zip(self.targets, self.kernel.lowered.outputs, strict=True):
            sizes = [int(next(given)) for _ in shape]
            if target is not None:
                call.results[target] = (device.cupy() if call.on_device else np).empty(sizes, dtype)
            outputs.append(next(places) if target is None else call.results[target])
        inputs = [
            x if cut or not x.ndim else device.upload(x)
            for x, cut in zip(inputs, self.cuts, strict=True)
        ]
        moved = sum(x.nbytes for x in (*inputs, *outputs) if not _is_in_place(x))
        size = max(count // max(math.ceil(moved / max(device.room(), 1)), 1), 1)
        for first in range(0, count, size):
            self.chunk(range(first, min(first + size, count)), count, inputs, outputs)

    def chunk(
        self, chunk: range, count: int, inputs: Sequence[Any], outputs: Sequence[Any]
    ) -> None:
        arguments: list[Any] = [chunk.start, len(chunk)]
        for x, cut in zip(inputs, self.cuts, strict=True):
            if cut:
                rows = device.upload(x if len(chunk) == count else cut.take(x, chunk, count))
                arguments += [rows.shape[cut.axis], rows]
            else:
                arguments.append(x)
        places = [x[chunk.start : chunk.stop] for x in outputs]
        buffers = [x if device.holds(x) else device.cupy().empty(x.shape, x.dtype) for x in places]
        for buffer in buffers if self.masked else ():
            buffer.fill(0)
        listener = progress.listener.get() or (lambda *_: None)
        self.launcher.run(
            chunk.start,
            len(chunk),
            arguments,
            buffers,
            lambda done: listener(chunk.start + done, count),
        )
        for place, buffer in zip(places, buffers, strict=True):
            if place is not buffer:
                buffer.get(out=place)


def _is_in_place(x: Any) -> bool:
    return device.holds(x) and x.flags.c_contiguous
