"""`explain`: how a call is compiled, and how well its loops fill the lanes."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from loopwise import frontend, ir, ops
from loopwise.backends.cuda import device
from loopwise.backends.native import statistics
from loopwise.diagnostics.subject import as_compiled, prepared
from loopwise.distributed import dask_arrays
from loopwise.driver import disk_cache, gpu, passes, pipeline
from loopwise.driver.compiled import boundary
from loopwise.driver.options import Options
from loopwise.driver.passes import Plan
from loopwise.errors import Location
from loopwise.frontend import Translation
from loopwise.interop.arrays import has_dask
from loopwise.ir import INDEX, Op, Type, Value
from loopwise.ops import gangs
from loopwise.transforms.masking import unmask
from loopwise.transforms.rewrite import Rewriter
from loopwise.transforms.speculation import speculative
from loopwise.transforms.strategy import preference


class Loop(NamedTuple):
    location: Location
    runs: int
    """How many times an example came to the loop."""
    trips: int
    """In all."""
    most_trips: int
    """In one run."""
    lane_use: float | None
    """The share of lanes that were active in its trips. None if the call does not run in lanes."""
    compacted: bool


class _Trial(NamedTuple):
    loops: list[Loop]
    error: Exception | None


class Explanation:
    """Prints as a summary. Only that, `loops` and `error` run the function: once, on one thread."""

    def __init__(self, translation: Translation, options: Options, *, is_block: bool) -> None:
        """With `is_block`, the arguments are the first block of Dask arrays."""
        self._translation, self._options, self._is_block = translation, options, is_block
        self._plan = Plan(options, translation.strided)
        self._function = passes.run(translation.function, self._plan, passes.ARRAYS)

    @property
    def strategy(self) -> str:
        """One of "lanes", "threads" and "batch", or "sequential" if there are no examples."""
        every = [op for op in self._function.body.walk() if op.primitive in (ops.chunked, ops.pfor)]
        if any(op.primitive is ops.chunked for op in every):
            return "batch"
        if any("threads" in op.attrs for op in every):
            return "threads"
        return "lanes" if every else "sequential"

    @property
    def reason(self) -> str:
        options = self._options
        maps = [op for op in self._translation.function.body.walk() if op.primitive is ops.pfor]
        if self.strategy == "sequential":
            return "there is no pfor or vmap"
        if options.backend == "cuda":
            return "a GPU runs one thread for each example"
        if self.strategy != "batch" and any(map(self._plan.batches, maps)):
            return "it prints, or has an op that cannot be batched"
        if options.strategy != "auto":
            return f'strategy="{options.strategy}" was given'
        if options.backend == "numpy":
            return "NumPy is fast only on whole batches"
        causes = (x.reason for x in map(preference, maps) if x.strategy == self.strategy)
        return next(causes, "that suits its arrays")

    @property
    def ir(self) -> str:
        return ir.show(self._function)

    @functools.cached_property
    def assembly(self) -> str:
        """For this CPU, or PTX. Empty for NumPy's back end."""
        if self._options.backend == "numpy":
            return ""
        with pipeline.compiling:
            if self._options.backend == "cuda":
                return gpu.ptx(self._translation.function, self._options)
            first = speculative(self._function) or self._function
            return pipeline.to_machine_code(first, self._plan)[0].assembly

    @property
    def loops(self) -> list[Loop]:
        """One for each of the source's loops that is not unrolled."""
        return self._trial.loops

    @property
    def error(self) -> Exception | None:
        """What the call raises. `loops` then counts only what ran until it stopped."""
        return self._trial.error

    @functools.cached_property
    def _trial(self) -> _Trial:
        translation, counter, error = self._translation, _Counter(), None
        if translation.symbol is not None:
            return _Trial([], None)
        with pipeline.compiling:
            plan = dataclasses.replace(self._plan, may_batch=False)
            function = passes.run(translation.function, plan, passes.ARRAYS)
            function = counter.function(unmask(function, lambda _: True), {})
            table = statistics.table(2 * len(counter.numbers))
            executable, lowered = pipeline.to_machine_code(function, plan)
            run = executable.load(disk_cache.cached, {statistics.SYMBOL: table.ctypes.data})
        try:
            run([*map(device.download, translation.arguments)], lambda: 1)
        except Exception as failure:
            error = failure
        in_lanes = self._options.backend == "native" and self.strategy == "lanes"
        loops = (op for op in lowered.body.walk() if ir.is_loop(op))
        found, compacted = [], {op.location for op in loops if gangs.stops(op.regions[1])}
        for location, number in counter.numbers.items():
            ends, trips = table[2 * number : 2 * number + 2]
            use = float(trips["count"] / trips["lanes"]) if in_lanes and trips["lanes"] else None
            runs, total, most = (int(ends[name]) for name in ("count", "total", "most"))
            found.append(Loop(location, runs, total, most, use, in_lanes and location in compacted))
        return _Trial(found, error)

    def _remarks(self) -> Iterator[str]:
        """On how the counts were had."""
        translation, options = self._translation, self._options
        if translation.symbol is not None:
            yield "The outputs of a graph have no values, so no trips are counted."
        elif self._is_block:
            yield "Each block of the Dask arrays is a task. The counts are those of the first."
        elif options.executor is not None or translation.executor is not None:
            yield "An executor runs the examples in shards. The counts are those of a local run."
        if (error := self.error) is not None:
            example = getattr(error, "example", None)
            who = "The call" if example is None else f"Example {example}"
            yield f"{who} raises {error!r}. The counts are of what ran until then."

    def __repr__(self) -> str:
        lines = [f"Strategy: {self.strategy}, because {self.reason}.", *self._remarks()]
        demands = self._translation.demands
        lines += (
            f"{name} has to be a constant, so a new value compiles again."
            for name in demands.constants.values()
        )
        for join in sorted(filter(None, demands.identities)):
            lines.append(f"Arrays, lists or generators are kept whole for a later use, at:\n{join}")
        chunks = (op for op in self._function.body.walk() if op.primitive is ops.chunked)
        inner = (x for op in chunks for x in op.regions[0].walk() if x.primitive is ops.pfor)
        for location in dict.fromkeys(op.location for op in inner):
            lines.append(f"Not batched, so run for one example after another:\n{location}")
        for loop in self.loops:
            mean = loop.trips / max(loop.runs, 1)
            text = f"Loop: {loop.runs:,} runs of {mean:,.1f} trips, at most {loop.most_trips:,}"
            text += "" if loop.lane_use is None else f"; lane use {loop.lane_use:.0%}"
            lines.append(f"{text}{', compacted' * loop.compacted}\n{loop.location}")
        return "\n".join(lines)


class _Counter(Rewriter):
    """Gives each line with a loop two series: the trips of each run, and a tick for each trip."""

    descends = True

    def __init__(self) -> None:
        super().__init__()
        self.numbers: dict[Location, int] = {}

    def op(self, op: Op) -> Sequence[Value]:
        if op.primitive is not ops.while_ or not op.location or "library" in op.attrs:
            return super().op(op)
        series = 2 * self.numbers.setdefault(op.location, len(self.numbers))
        regions = [self.region(region) for region in op.regions]
        for region in regions:
            with ir.current().inside(region):
                trips = region.add_param(Type(INDEX))
                if region is regions[1]:
                    gangs.observe(ops.as_value(0), series=series + 1)
                    trips = ops.add(trips, 1)
                region.results.append(trips)
        init = [*self.values(op.operands), ops.as_value(0)]
        *results, trips = ir.current().emit(ops.while_, init, regions, **op.attrs)
        gangs.observe(trips, series=series)
        return results


@boundary
def explain(mapped: Any, /, *args: Any, **kwargs: Any) -> Explanation:
    """How `mapped(*args, **kwargs)` runs. A plain function is mapped over its arrays."""
    compiled, call = as_compiled(mapped, args, kwargs)
    call = prepared(compiled, call)
    if is_block := has_dask(call):
        call = dask_arrays.first_block(compiled._block_axes(call), call, compiled._options)
    with pipeline.compiling:
        translation = frontend.translate(compiled._traced, *call, frontend.History())
        return Explanation(translation, compiled._options, is_block=is_block)
