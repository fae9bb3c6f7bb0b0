"""Messages between the workers of a run, over Dask's own connections, as its shuffles send theirs.

They do not pass through the scheduler. A worker's event loop carries them while the sender goes on,
with one call under way to each peer, so whatever piles up meanwhile shares the cost of the next.
"""

import asyncio
import pickle
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, NamedTuple

from distributed.protocol.serialize import Serialize

PAUSES = 0.002, 0.2
"""The first and the longest wait, in seconds, before asking again if a peer has started."""

mailboxes: dict[tuple[str, str], SimpleQueue[Any]] = {}
"""By run and by worker, of which one process may have several. There while the task runs."""


class Letter(NamedTuple):
    sender: str
    messages: list[Any]


class Undelivered(NamedTuple):
    """What a courier puts in its sender's own mailbox, if it fails."""

    peer: str
    error: Exception


def install(dask_worker: Any) -> str:
    """Let a worker take letters. Returns its identity, which a restart would change."""

    def accept(run: str, sender: str, letter: bytes | None = None) -> bool:
        mailbox = mailboxes.get((run, dask_worker.address))
        if mailbox is not None and letter is not None:
            mailbox.put(Letter(sender, pickle.loads(letter)))
        return mailbox is not None

    dask_worker.handlers["loopwise_letter"] = accept
    return str(dask_worker.id)


class Courier:
    """Takes messages to one peer, in order."""

    def __init__(self, worker: Any, run: str, peer: str, report: Callable[[Any], None]) -> None:
        self.count = 0
        """Of the messages that it has been given."""
        self._worker, self._run, self._peer, self._report = worker, run, peer, report
        self._has_met = False
        self._lock = threading.Lock()
        self._messages: list[Any] = []
        self._trip: Future[None] | None = None

    @property
    def is_idle(self) -> bool:
        return self._trip is None

    def add(self, message: Any) -> None:
        """It leaves at the next `dispatch`, if not before."""
        self.count += 1
        with self._lock:
            self._messages.append(message)

    def dispatch(self) -> None:
        with self._lock:
            if self._messages and self._trip is None:
                loop = self._worker.loop.asyncio_loop
                self._trip = asyncio.run_coroutine_threadsafe(self._carry(), loop)

    def close(self) -> None:
        if trip := self._trip:
            trip.cancel()

    def when_idle(self, callback: Callable[[], None]) -> None:
        if trip := self._trip:
            trip.add_done_callback(lambda _: callback())
        else:
            callback()

    async def _carry(self) -> None:
        try:
            pause, longest = PAUSES
            while not self._has_met and not await self._call():
                await asyncio.sleep(pause)
                pause = min(2 * pause, longest)
            self._has_met = True
            while messages := self._collect():
                letter = pickle.dumps(messages, protocol=5)
                await self._call(letter=Serialize(letter))  # type: ignore[no-untyped-call]
        except Exception as error:
            self._report(Undelivered(self._peer, error))

    def _collect(self) -> list[Any]:
        """The messages so far. If there are none, the trip ends."""
        with self._lock:
            messages, self._messages = self._messages, []
            if not messages:
                self._trip = None
        return messages

    async def _call(self, **contents: Any) -> bool:
        """Whether the peer's task is running."""
        peer, sender = self._worker.rpc(self._peer), self._worker.address
        return bool(await peer.loopwise_letter(run=self._run, sender=sender, **contents))
