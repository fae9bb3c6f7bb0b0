"""One worker's share of a run: the token executor, with the other ends of some edges elsewhere.

The task's thread only routes tokens and runs cheap nodes, so that it answers its peers at once. It
gives up its place in the worker's pool, or two runs could each hold a thread that the other needs.
Expensive nodes run on as many threads as the worker has.
"""

import contextlib
import pickle
import queue
import time
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import distributed
import numpy as np

from loopwise.backends.progress import INTERVAL
from loopwise.errors import UnsupportedError
from loopwise.graph.executor import Iteration
from loopwise.graph.nodes import Network, Output
from loopwise.graph.operations.storage import Storage
from loopwise.graph.plan import describe, plan
from loopwise.graph.rendezvous import DEAD, Address, Rendezvous
from loopwise.graph.state import State
from loopwise.graph.steps import Schedule, Step
from loopwise.graph.transfers import SEND, Channel
from loopwise.graph.values import Opaque
from loopwise.graph.workers import post

TOPIC = "loopwise-graph"
"""Under which a participant that has long been waiting logs its `Tally` with the scheduler."""
QUIET_SECONDS = 0.5
HOLD_SECONDS = 1e-3
"""How long a busy participant lets messages gather. A letter costs as much as hundreds of nodes."""


class Share(NamedTuple):
    """What a worker is given to do."""

    run: str
    identity: str
    """Of the worker that it is meant for."""
    graph: Network
    fetches: list[Output]
    feeds: dict[Output, Any]
    state: State
    """With the variables and random streams of its own nodes, which no other worker has."""
    routes: Mapping[Channel, tuple[str, str]]
    """The workers at the sending and the receiving end of each edge."""


class Tally(NamedTuple):
    """How many messages a participant has exchanged with each peer, and what it waits for."""

    sent: dict[str, int]
    received: dict[str, int]
    wait: tuple[tuple[int, ...], str] | None = None


class Outcome(NamedTuple):
    fetches: list[Any]
    changes: dict[str, Any]
    """To the state."""
    tally: Tally


class Lost(NamedTuple):
    worker: str


class _PeerLost(Exception):
    pass


def take_part(pickled: bytes) -> Outcome | Lost | Exception:
    """The task. A failure is its result, as Dask would log an exception as its own."""
    worker = distributed.get_worker()
    distributed.secede()  # type: ignore[no-untyped-call]
    share: Share = pickle.loads(pickled)
    if share.identity != worker.id:
        return Lost(worker.address)
    try:
        nodes = share.graph._by_name.values()
        feeds = {x.key: value for x, value in share.feeds.items()}
        schedule = Schedule(
            plan(share.graph, share.fetches, feeds, [x for x in nodes if x.op == SEND])
        )
        participant = Participant(schedule, share, worker)
        with contextlib.closing(participant), np.errstate(all="ignore"):
            return Outcome(participant.results(feeds), share.state.changes, participant.tally())
    except distributed.Reschedule:
        raise
    except _PeerLost as error:
        return Lost(*error.args)
    except Exception as error:
        return error


class Participant(Rendezvous):
    """A message is an address with a token, or an address alone if its token has been taken."""

    def __init__(self, schedule: Schedule, share: Share, worker: Any) -> None:
        super().__init__(schedule, share.state)
        self._run, self._routes, self._worker = share.run, share.routes, worker
        self._here: str = worker.address
        self._task = worker.state.tasks[worker.get_current_task()]
        self._pool = ThreadPoolExecutor(worker.state.nthreads, "loopwise-graph")
        self._couriers: dict[str, post.Courier] = {}
        self._served: set[str] = set()
        """The peers that are known to have all their letters."""
        self._received: Counter[str] = Counter()
        self._dispatched = time.monotonic()
        post.mailboxes[self._run, self._here] = self._events

    def close(self) -> None:
        del post.mailboxes[self._run, self._here]
        for courier in self._couriers.values():
            courier.close()
        super().close()

    def tally(self) -> Tally:
        sent = {peer: courier.count for peer, courier in self._couriers.items()}
        wait = self._oldest_wait() if self._sends or self._receives else None
        return Tally(sent, dict(self._received), wait)

    def _send(self, address: Address, token: Any) -> None:
        _, receiver = self._routes[address[0]]
        if receiver == self._here:
            super()._send(address, token)
        else:
            _check_can_travel(self._sends[address].step, token)
            self._courier(receiver).add((address, token))
            if not any(address[1]):  # The nodes to come have not been timed, and may take long.
                self._dispatch()

    def _acknowledge(self, address: Address) -> None:
        sender, _ = self._routes[address[0]]
        if sender == self._here:
            super()._acknowledge(address)
        else:
            self._courier(sender).add((address,))

    def _courier(self, peer: str) -> post.Courier:
        if peer not in self._couriers:
            self._couriers[peer] = post.Courier(self._worker, self._run, peer)
        return self._couriers[peer]

    def _dispatch(self) -> None:
        for courier in self._couriers.values():
            courier.dispatch()
        self._dispatched = time.monotonic()

    def _fire(self, iteration: Iteration) -> None:
        """A long loop of this worker's own must not keep it from listening."""
        self._stop_if_unwanted()
        super()._fire(iteration)
        while not self._events.empty():
            self._handle(self._events.get())
        if time.monotonic() - self._dispatched > HOLD_SECONDS:
            self._dispatch()

    def _wait(self) -> bool:
        self._dispatch()
        self._start_tasks()
        if self._running or self._sends or self._receives:
            self._handle(self._next_event())
            return True
        for courier in self._couriers.values():
            courier.finish()
        while len(self._served) < len(self._couriers):
            self._handle(self._next_event())
        return False

    def _next_event(self) -> Any:
        may_be_stalled = not self._running and bool(self._sends or self._receives)
        start = time.monotonic()
        while True:
            self._stop_if_unwanted()
            with contextlib.suppress(queue.Empty):
                event = self._events.get(timeout=INTERVAL)
                self._dispatched = time.monotonic()  # Nothing has gathered meanwhile.
                return event
            if may_be_stalled and time.monotonic() - start > QUIET_SECONDS:
                may_be_stalled = False
                self._worker.log_event(TOPIC, [self._run, self._here, *self.tally()])

    def _handle(self, event: Any) -> None:
        match event:
            case Future():
                self._complete(event)
            case post.Letter(sender, messages):
                self._received[sender] += len(messages)
                for address, *token in messages:
                    if token:
                        self._arrive(address, *token)
                    else:
                        self._taken(address)
            case post.Report(peer, None):
                self._served.add(peer)
            case post.Report(peer, OSError()):
                raise _PeerLost(peer)
            case post.Report(_, Exception() as error):
                raise error

    def _stop_if_unwanted(self) -> None:
        """Dask does not interrupt a task that is cancelled, or whose worker is closing."""
        if self._task.state == "cancelled" or self._worker.status in _ENDING:
            raise distributed.Reschedule

    def _fetched(self, fetch: Output, step: Step) -> Any:
        """A dead fetch is no reason to end the others: one of them may yet fail."""
        return DEAD if step in self._root.deaths else super()._fetched(fetch, step)


_ENDING = distributed.Status.closing, distributed.Status.closed, distributed.Status.failed


def _check_can_travel(send: Step, token: Any) -> None:
    """Placement never cuts such an edge, but a file may come with one."""
    dtype = send.node.attrs["T"]
    if dtype is Opaque.resource or (dtype is Opaque.string and isinstance(token, Storage)):
        raise UnsupportedError(
            f"{describe(send.node)} sends the handle of a resource to another worker.",
            "Use the resource on the device where it is made.",
        )
