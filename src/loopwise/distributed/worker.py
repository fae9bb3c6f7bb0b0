"""What runs on a worker: a shipped function, compiled on its first arrival in each process."""

import collections
import concurrent.futures
import dataclasses
import hashlib
import os
import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import cachetools
import numpy as np

from loopwise.backends import progress
from loopwise.driver import caches, pipeline
from loopwise.driver.options import Options
from loopwise.ir import Function, serialization

STORED_PARCELS, STORED_BYTES = 256, 2**28
"""How much shared data a pool's process keeps, besides that of the latest shard."""
_CLOSING = "closing", "closed", "failed"
"""The states of a Dask worker from which no result will be sent."""


class Parcel:
    """Data that many tasks need. It is known by its digest, so that it need be sent only once."""

    def __init__(self, contents: Any) -> None:
        self.contents = np.array(contents, order="C")
        digest = hashlib.sha256(f"{self.contents.dtype}{self.contents.shape}".encode())
        digest.update(self.contents.reshape(-1).view(np.uint8).data)
        self.digest = digest.hexdigest()


class Shipment:
    """A function, ready to be sent. Its messages stay with the caller."""

    def __init__(self, function: Function) -> None:
        code, self.messages = serialization.pack(function)
        self.code = Parcel(np.frombuffer(code, np.uint8))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"messages": None}


@dataclasses.dataclass(frozen=True)
class Task:
    code: str
    """The digest of the function's code."""
    options: Options
    arguments: Sequence[Any]
    """Numbers, arrays, and the digests of shared arrays."""
    stop_file: str | None = None
    """The task is abandoned once this exists."""


class Sent(NamedTuple):
    """What a `check` or a `notify` sent."""

    message: int
    values: Sequence[Any]


class Report(NamedTuple):
    results: list[Any]
    prints: list[Sent]
    failure: Sent | None = None
    seconds: float = 0.0
    """How long it ran, without compiling."""


class Missing(NamedTuple):
    """The answer of a process that lacks some parcels."""

    digests: list[str]


class _Failed(Exception):
    pass


_stored = cachetools.LRUCache[str, Any](
    STORED_BYTES, lambda x: max(x.nbytes, STORED_BYTES // STORED_PARCELS)
)
_latest: dict[str, Any] = {}


def options_for_tasks(options: Options) -> Options:
    """An executor runs as many tasks at once as it has cores for, so each gets one thread."""
    return dataclasses.replace(options, executor=None, progress=False, threads=options.threads or 1)


def run(task: Task, parcels: Mapping[str, Any]) -> Report:
    log: list[Sent] = []

    def deliver(number: int, values: Sequence[Any]) -> BaseException:
        """A `check` raises what this gives; a `notify` goes on."""
        log.append(Sent(number, values))
        return _Failed()

    code = parcels[task.code].tobytes()
    runner = caches.packed_runner(code, deliver, (), task.options, pipeline.build)
    arguments = [_readable(parcels[x] if isinstance(x, str) else x) for x in task.arguments]
    start = time.monotonic()
    try:
        with progress.listening(_watchman(task)):
            results = runner(arguments, task.options)
    except _Failed:
        return Report([], log[:-1], log[-1])
    return Report(results, log, seconds=time.monotonic() - start)


def run_in_pool(task: Task, digests: Sequence[str], sent: Mapping[str, Any]) -> Report | Missing:
    """`run`, with the parcels that came now or that this process kept from earlier tasks."""
    global _latest
    with pipeline.compiling:
        known = collections.ChainMap(dict(sent), _stored, _latest)
        parcels = {digest: known[digest] for digest in digests if digest in known}
        _stored.update({digest: x for digest, x in sent.items() if x.nbytes <= STORED_BYTES})
        _latest = parcels
    if missing := [digest for digest in digests if digest not in parcels]:
        return Missing(missing)
    return run(task, parcels)


def _readable(x: Any) -> Any:
    """As machine code takes it. An array that came over a network may be unaligned."""
    return np.require(np.asarray(x), requirements=["C", "A"]) if np.ndim(x) else np.asarray(x)[()]


def _watchman(task: Task) -> progress.Listener:
    """Ends the task once it is not wanted, or its worker is closing.

    Neither Dask nor a pool stops a task that is running.
    """
    distributed: Any = sys.modules.get("distributed")
    key = distributed and getattr(distributed.worker.thread_state, "key", None)
    host: Any = key and distributed.get_worker()
    on_dask = host and host.state.tasks.get(key)

    def watch(done: int, total: int) -> None:
        if on_dask and (on_dask.state == "cancelled" or host.status.name in _CLOSING):
            raise distributed.Reschedule  # Not an error, in case Dask comes to want it again.
        if task.stop_file and os.path.exists(task.stop_file):
            raise concurrent.futures.CancelledError

    return watch
