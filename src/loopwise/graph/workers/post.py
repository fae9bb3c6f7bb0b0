"""Messages between the workers of a run, over Dask's own connections, as its shuffles send theirs.

They do not pass through the scheduler. A worker's event loop carries them while the sender goes on.
Each peer gets its letters in order, on one connection, and does not answer them: Dask takes as long
over an answer as over a letter.
"""

import asyncio
import pickle
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, NamedTuple

from distributed.core import send_recv
from distributed.protocol.serialize import Serialize

HANDLER = "loopwise_letter"
INLINE_BYTES = 2**16
"""A larger letter goes in frames of its own, which take time to set up but are not copied."""
PAUSES = 0.002, 0.2
"""The first and the longest wait, in seconds, before asking again if a peer has started."""

mailboxes: dict[tuple[str, str], SimpleQueue[Any]] = {}
"""By run and by worker, of which one process may have several. There while the task runs."""


class Letter(NamedTuple):
    sender: str
    messages: list[Any]


class Report(NamedTuple):
    """What a courier puts in its sender's own mailbox, when it has finished or failed."""

    peer: str
    error: Exception | None


def install(dask_worker: Any) -> str:
    """Let a worker take letters. Returns its identity, which a restart would change."""

    def accept(run: str, sender: str, letter: bytes | None = None) -> bool:
        """Whether the run's task is there to read it."""
        mailbox = mailboxes.get((run, dask_worker.address))
        if mailbox is not None and letter is not None:
            mailbox.put(Letter(sender, pickle.loads(letter)))
        return mailbox is not None

    dask_worker.handlers[HANDLER] = accept
    return str(dask_worker.id)


class Courier:
    """Takes messages to one peer. It is made when there is a first."""

    def __init__(self, worker: Any, run: str, peer: str) -> None:
        self.count = 0
        """Of the messages that it has been given."""
        self._messages: list[Any] = []
        self._letters: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._pool, self._peer = worker.rpc, peer
        self._envelope = {"op": HANDLER, "run": run, "sender": worker.address}
        self._loop: asyncio.AbstractEventLoop = worker.loop.asyncio_loop
        carrying = self._carry(mailboxes[run, worker.address])
        self._carrying: Future[None] = asyncio.run_coroutine_threadsafe(carrying, self._loop)

    def add(self, message: Any) -> None:
        self.count += 1
        self._messages.append(message)

    def dispatch(self) -> None:
        """Send the messages so far as one letter."""
        if self._messages:
            letter, self._messages = pickle.dumps(self._messages, protocol=5), []
            self._loop.call_soon_threadsafe(self._letters.put_nowait, letter)

    def finish(self) -> None:
        """Report once the peer has all the letters."""
        self._loop.call_soon_threadsafe(self._letters.put_nowait, None)

    def close(self) -> None:
        self._carrying.cancel()

    async def _carry(self, mailbox: SimpleQueue[Any]) -> None:
        try:
            connection = await self._pool.connect(self._peer)
            try:
                await self._deliver(connection)
            except BaseException:
                connection.abort()
                raise
            finally:
                self._pool.reuse(self._peer, connection)
        except Exception as error:
            mailbox.put(Report(self._peer, error))
        else:
            mailbox.put(Report(self._peer, None))

    async def _deliver(self, connection: Any) -> None:
        async def knock() -> Any:
            return await send_recv(connection, **self._envelope)

        pause, longest = PAUSES
        while not await knock():
            await asyncio.sleep(pause)
            pause = min(2 * pause, longest)
        while letter := await self._letters.get():
            is_small = len(letter) <= INLINE_BYTES
            contents = letter if is_small else Serialize(letter)  # type: ignore[no-untyped-call]
            await connection.write({**self._envelope, "letter": contents, "reply": False})
        await knock()  # The answer comes after the letters have been read.
