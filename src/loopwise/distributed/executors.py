"""The two kinds of executor, behind one interface: start tasks, collect them, cancel them."""

import abc
import collections
import concurrent.futures
import contextlib
import itertools
import math
import os
import pathlib
import queue
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from loopwise.distributed import worker
from loopwise.distributed.shards import BRIEF_BACKLOG
from loopwise.distributed.worker import Missing, Parcel, Report, Task
from loopwise.driver.options import Options

_configuring = threading.Lock()


@dataclass(eq=False)
class Shard:
    iterations: range
    task: Task
    parcels: Sequence[Parcel]
    future: Any = None
    attached: set[str] = field(default_factory=set)
    """The digests of the parcels that travel with the task."""


class Workers(abc.ABC):
    """An executor, for the length of one call."""

    IS_ELASTIC = False
    """Whether workers may come and go during a call."""

    def __init__(self) -> None:
        self._finished: queue.SimpleQueue[tuple[Shard, Any]] = queue.SimpleQueue()

    @abc.abstractmethod
    def slots(self) -> int:
        """How many tasks can run at once, at present."""

    @abc.abstractmethod
    def _submit(self, shard: Shard) -> Any: ...

    @abc.abstractmethod
    def _cancel(self, shard: Shard, future: Any) -> None: ...

    @abc.abstractmethod
    def close(self) -> None:
        """Let go of what was sent, which a traceback would otherwise keep."""

    def start(self, shard: Shard) -> None:
        finished = self._finished
        shard.future = self._submit(shard)
        shard.future.add_done_callback(lambda future: finished.put((shard, future)))

    def cancel(self, shard: Shard) -> None:
        future, shard.future = shard.future, None
        if future is not None:
            self._cancel(shard, future)

    def collect(self, seconds: float) -> tuple[Shard, Report | Exception] | None:
        """A shard that has ended, with its report or the executor's error, if one does so soon."""
        try:
            shard, future = self._finished.get(timeout=seconds)
        except queue.Empty:
            return None
        if shard.future is not future:
            return None
        try:
            answer = future.result()
        except Exception as error:
            answer = error
        shard.future = None
        if isinstance(answer, Missing):
            shard.attached.update(answer.digests)
            self.start(shard)
            return None
        return shard, answer


class Pool(Workers):
    """A `concurrent.futures.Executor`, which cannot be told where to run a task.

    So a parcel goes with as many tasks as there are workers. A later task that meets a process
    which lacks it is sent again, with it. No task waits in the pool's queue, which leaves that
    process as the one free to take it.
    """

    def __init__(self, executor: concurrent.futures.Executor) -> None:
        super().__init__()
        self.executor = executor
        self.size = int(getattr(executor, "_max_workers", None) or Options().thread_count())
        self.copies: collections.Counter[str] = collections.Counter()
        """How often each parcel has been sent."""

    def slots(self) -> int:
        return self.size

    def close(self) -> None:
        """Each process bounds what it keeps."""

    def _submit(self, shard: Shard) -> Any:
        stop_file = os.path.join(tempfile.gettempdir(), f"loopwise-stop-{uuid.uuid4().hex}")
        shard.task = replace(shard.task, stop_file=stop_file)
        digests = [x.digest for x in shard.parcels]
        shard.attached.update(x for x in digests if self.copies[x] < self.size)
        self.copies.update(shard.attached)
        sent = {x.digest: x.contents for x in shard.parcels if x.digest in shard.attached}
        return self.executor.submit(worker.run_in_pool, shard.task, digests, sent)

    def _cancel(self, shard: Shard, future: Any) -> None:
        if shard.task.stop_file and not future.cancel() and not future.done():
            stop_file = pathlib.Path(shard.task.stop_file)
            with contextlib.suppress(OSError):
                stop_file.touch()
                future.add_done_callback(lambda _: stop_file.unlink(missing_ok=True))


class Cluster(Workers):
    """A `dask.distributed.Client`.

    A parcel is the result of a task, which workers fetch from each other. Unlike scattered data,
    that can be made again when the workers that held it are lost.
    """

    IS_ELASTIC = True
    CENSUS = 0.25
    """Seconds between counts of the workers."""

    def __init__(self, client: Any) -> None:
        super().__init__()
        if client.asynchronous:
            raise TypeError("executor must be a blocking Client, not an asynchronous one")
        self.client = client
        self.name = uuid.uuid4().hex
        self.numbers = itertools.count()
        self.parcels: dict[str, Any] = {}
        """The futures of the latest shard's parcels."""
        self.places: list[str] = []
        """The address of each thread, when last counted."""
        self.counted = -math.inf
        self.hints: list[str] = []
        """Where to send the next shards. Dask would crowd them where their parcels are already."""

    def slots(self) -> int:
        if time.monotonic() > self.counted + self.CENSUS:
            known, threads = set(self.places), self.client.nthreads()
            self.places = [x for x in threads for _ in range(threads[x])]
            self.hints += [x for x in self.places if x not in known] * BRIEF_BACKLOG
            self.counted = time.monotonic()
        return len(self.places)

    def close(self) -> None:
        self.parcels = {}

    def _submit(self, shard: Shard) -> Any:
        if any(x.digest not in self.parcels for x in shard.parcels):
            self.parcels = {
                x.digest: self.parcels.get(x.digest) or self._send("shared", _same, x.contents)
                for x in shard.parcels
            }
            self.hints = self.places * BRIEF_BACKLOG
        hint = {"workers": self.hints.pop(), "allow_other_workers": True} if self.hints else {}
        parcels = {x.digest: self.parcels[x.digest] for x in shard.parcels}
        return self._send("shard", worker.run, shard.task, parcels, **hint)

    def _send(self, kind: str, *call: Any, **placement: Any) -> Any:
        """Tasks start in the order sent, or an endless one could hold up a failure below it."""
        key = f"loopwise-{kind}-{self.name}", next(self.numbers)
        with sending_large_tasks():
            return self.client.submit(*call, key=key, fifo_timeout="0 ms", **placement)

    def _cancel(self, shard: Shard, future: Any) -> None:
        if not future.cancelled():
            future.cancel()


@contextlib.contextmanager
def sending_large_tasks() -> Iterator[None]:
    """Without Dask's warning that their arguments had better be scattered."""
    import dask

    deliberate = {"distributed.admin.large-graph-warning-threshold": sys.maxsize}
    with _configuring, dask.config.set(deliberate):
        yield


def _same(x: Any) -> Any:
    return x


def connect(executor: Any) -> Workers:
    if isinstance(executor, concurrent.futures.Executor):
        return Pool(executor)
    distributed = sys.modules.get("distributed")
    if distributed and isinstance(executor, distributed.Client):
        return Cluster(executor)
    raise TypeError(
        "executor must be a concurrent.futures.Executor or a dask.distributed.Client, "
        f"not {type(executor).__name__}"
    )
