"""One run of one `pfor` on an executor: cut it into shards, and put their reports in order.

Shards get smaller towards the end, so that workers finish together. Only a few are under way at a
time, which bounds the memory that their rows take.
"""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from loopwise.backends.progress import INTERVAL
from loopwise.distributed.executors import Shard, Workers
from loopwise.distributed.worker import Parcel, Report, Task
from loopwise.driver import progress
from loopwise.driver.options import Options
from loopwise.ir import serialization
from loopwise.transforms.outlining import Cut, Outline

SHARES = 4, 32
"""A shard is this fraction of a slot's part of what is left, but no less than that of the whole."""
GANG = 32
"""Shards hold whole gangs of lanes, if that leaves one for each slot."""
SHARD_BYTES = 2**26
"""The most that the rows and results of a shard take, unless one iteration needs more."""
SMALL_BYTES = 2**12
"""A shared array up to this size goes with every shard."""


class Program:
    """An outlined `pfor`, ready to be sent."""

    def __init__(self, outline: Outline) -> None:
        code, self.messages = serialization.pack(outline.function)
        self.code = Parcel(np.frombuffer(code, np.uint8))
        self.cuts = outline.cuts


def shard_ranges(count: int, slots: int, row_bytes: int) -> Iterator[range]:
    unit = GANG if count >= GANG * slots else -(-count // slots)
    most, first = max(SHARD_BYTES // max(row_bytes, 1), 1), 0
    while first < count:
        wanted = max((count - first) // (SHARES[0] * slots), count // (SHARES[1] * slots), 1)
        shard = range(first, min(first + min(wanted + -wanted % unit, most), count))
        yield shard
        first = shard.stop


class Job:
    def __init__(
        self,
        program: Program,
        workers: Workers,
        options: Options,
        count: int,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
    ) -> None:
        self.program, self.workers, self.options = program, workers, options
        self.count, self.outputs = count, outputs
        self.inputs = [
            (x if cut else _shared(x), cut) for x, cut in zip(inputs, program.cuts, strict=True)
        ]
        self.parcels = [program.code, *(x for x, _ in self.inputs if isinstance(x, Parcel))]
        self.open: collections.deque[Shard] = collections.deque()
        """In order, the shards that have started and are not yet settled."""
        self.ended: dict[Shard, Report | Exception] = {}
        self.done = 0

    def run(self) -> None:
        workers = self.workers
        moved = sum(x.nbytes for x in (*self.outputs, *(x for x, cut in self.inputs if cut)))
        ranges = shard_ranges(self.count, workers.slots(), moved // max(self.count, 1))
        try:
            while self.open or self.done < self.count:
                while len(self.open) - len(self.ended) < workers.backlog():
                    if (iterations := next(ranges, None)) is None:
                        break
                    self.open.append(self.shard(iterations))
                    workers.start(self.open[-1])
                if (ended := workers.collect(INTERVAL)) and not self.receive(*ended):
                    ranges = iter(())
                self.settle()
                progress.report(self.done, self.count)
        except KeyboardInterrupt as interrupt:
            if self.open:
                first = self.open[0].iterations.start
                interrupt.args = (f"the shard from example {first} was still running",)
            raise
        finally:
            for shard in reversed(self.open):
                workers.cancel(shard)

    def shard(self, iterations: range) -> Shard:
        arguments: list[Any] = [iterations.start, len(iterations)]
        for x, cut in self.inputs:
            arguments += self.portion(x, cut, iterations)
        task = Task(self.program.code.digest, self.options, arguments)
        return Shard(iterations, task, self.parcels)

    def portion(self, x: Any, cut: Cut | None, iterations: range) -> list[Any]:
        if cut:
            rows = cut.take(x, iterations, self.count)
            return [rows.shape[cut.axis], rows]
        return [x.digest if isinstance(x, Parcel) else x]

    def receive(self, shard: Shard, report: Report | Exception) -> bool:
        """Store a shard's results. If it failed, cancel those above it, and give False."""
        shard.task = Task(shard.task.program, shard.task.options, ())  # Its rows can go.
        if isinstance(report, Exception) or report.failure:
            self.ended[shard] = report
            while self.open[-1] is not shard:
                self.workers.cancel(self.open[-1])
                self.ended.pop(self.open.pop(), None)
            return False
        for output, rows in zip(self.outputs, report.results, strict=True):
            output[shard.iterations.start : shard.iterations.stop] = rows
        self.ended[shard] = report._replace(results=[])
        self.done += len(shard.iterations)
        return True

    def settle(self) -> None:
        """Print and raise for each shard below which all have ended, as the plain loop would."""
        messages = self.program.messages
        while self.open and self.open[0] in self.ended:
            report = self.ended.pop(self.open.popleft())
            if isinstance(report, Exception):
                raise report
            for number, values in report.prints:
                messages[number].deliver(values)
            if report.failure:
                raise messages[report.failure.message].exception(report.failure.values)


def _shared(x: Any) -> Any:
    """A copy, since a cancelled task can outlive the memory that the job was lent."""
    return Parcel(x) if x.nbytes > SMALL_BYTES else x.copy()
