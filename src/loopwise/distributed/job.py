"""`executor=`: cut each outermost `pfor` into shards, and put their reports in order.

Only a few are under way at a time, which bounds the memory that their rows take.
"""

import collections
import contextlib
from collections.abc import Collection, Sequence
from typing import Any

from loopwise.backends.progress import INTERVAL
from loopwise.distributed.executors import Shard, Workers, connect
from loopwise.distributed.shards import Cutter
from loopwise.distributed.worker import Parcel, Report, Shipment, Task, options_for_tasks
from loopwise.driver import split
from loopwise.driver.options import Options
from loopwise.driver.pipeline import Runner
from loopwise.ir import Function
from loopwise.transforms.outlining.outline import Work, refuse_answers

SMALL_BYTES = 2**12
"""A shared array up to this size goes with every shard."""


def build(function: Function, strided: Collection[int], options: Options) -> Runner:
    if not split.has_work_to_move(function):
        raise ValueError("executor shares out a pfor or a vmap, but the result depends on neither")
    refuse_answers(function, "on an executor")
    run_at = split.Split(function, Shipment).build(strided, options)

    def run(arguments: Sequence[Any], options: Options) -> list[Any]:
        with contextlib.closing(connect(options.executor)) as workers:
            return run_at(_Executor(workers, options_for_tasks(options)), arguments, options)

    return run


class _Executor(split.Place):
    def __init__(self, workers: Workers, options: Options) -> None:
        self.workers, self.options = workers, options

    def run(self, code: Shipment, work: Work) -> None:
        Job(code, work, self.workers, self.options).run()


class Job:
    """One run of one `pfor`."""

    def __init__(self, shipment: Shipment, work: Work, workers: Workers, options: Options) -> None:
        self.shipment, self.workers, self.options = shipment, workers, options
        self.parcels = [shipment.code]
        self.work = work.sharing(self.share)
        self.open: collections.deque[Shard] = collections.deque()
        """In order, the shards that have started and are not yet settled."""
        self.ended: dict[Shard, Report | Exception] = {}
        self.done = 0
        count, inputs, outputs = self.work
        moved = sum(x.nbytes for x in (*outputs, *(x for x, cut in inputs if cut)))
        self.cutter = Cutter(count, moved // max(count, 1), is_elastic=workers.IS_ELASTIC)

    def share(self, x: Any) -> Any:
        """This copies, since a cancelled task can outlive the memory that the job was lent."""
        if x.nbytes <= SMALL_BYTES:
            return x.copy()
        self.parcels.append(Parcel(x))
        return self.parcels[-1].digest

    def run(self) -> None:
        count, workers = self.work.iterations, self.workers
        try:
            while self.open or self.done < count:
                self.submit(workers.slots())
                if ended := workers.collect(INTERVAL):
                    self.receive(*ended)
                self.settle()
                split.report(self.done, count)
        except KeyboardInterrupt as interrupt:
            if self.open:
                first = self.open[0].iterations.start
                interrupt.args = (f"the shard from example {first} was still running",)
            raise
        finally:
            for shard in reversed(self.open):
                workers.cancel(shard)

    def submit(self, slots: int) -> None:
        while self.cutter.left and len(self.open) - len(self.ended) < self.cutter.wanted(slots):
            iterations = self.cutter.cut(slots)
            task = Task(self.shipment.code.digest, self.options, self.work.arguments(iterations))
            self.open.append(Shard(iterations, task, self.parcels))
            self.workers.start(self.open[-1])

    def receive(self, shard: Shard, report: Report | Exception) -> None:
        """Store a shard's results. If it failed, cancel those above it, and cut no more."""
        shard.task = Task(shard.task.code, shard.task.options, ())  # Its rows can go.
        if isinstance(report, Exception) or report.failure:
            self.ended[shard] = report
            while self.open[-1] is not shard:
                self.workers.cancel(self.open[-1])
                self.ended.pop(self.open.pop(), None)
            self.cutter.stop()
            return
        for output, rows in zip(self.work.outputs, report.results, strict=True):
            output[shard.iterations.start : shard.iterations.stop] = rows
        self.ended[shard] = report._replace(results=[])
        self.done += len(shard.iterations)
        self.cutter.learn(len(shard.iterations), report.seconds)

    def settle(self) -> None:
        """Print and raise for each shard below which all have ended, as the plain loop would."""
        messages = self.shipment.messages
        while self.open and self.open[0] in self.ended:
            report = self.ended.pop(self.open.popleft())
            if isinstance(report, Exception):
                raise report
            for number, values in report.prints:
                messages[number].deliver(values)
            if report.failure:
                raise messages[report.failure.message].deliver(report.failure.values)
