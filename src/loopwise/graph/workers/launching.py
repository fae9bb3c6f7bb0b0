"""`g.run(executor=client)`: a task for each worker that has a device, and a watch over them all.

The caller carries no tokens. It waits for the tasks, and cancels them all if one fails, if a worker
leaves the cluster, on Ctrl-C, or if they wait for each other.

That last is told from counts of messages. A participant reports its counts when it ends, and when
it has long been idle. If all have reported, and each has received all that the others say they sent
it, then none can have been woken since (Mattern's channel counting).
"""

import concurrent.futures
import itertools
import pickle
import uuid
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import distributed
from numpy.typing import NDArray

from loopwise.distributed.executors import sending_large_tasks
from loopwise.graph import transfers, values
from loopwise.graph.nodes import Network, Output
from loopwise.graph.plan import Plan, dead_fetch
from loopwise.graph.rendezvous import DEAD, stalled
from loopwise.graph.state import State, holders
from loopwise.graph.workers import post
from loopwise.graph.workers.participant import TOPIC, Lost, Outcome, Share, Tally, take_part
from loopwise.graph.workers.partitioning import Partitions
from loopwise.graph.workers.placement import place

WATCH_SECONDS = 0.25
"""How often the scheduler is asked about a run that has not ended."""


def run(
    graph: Network, plan: Plan, feeds: Mapping[Output, NDArray[Any]], state: State, client: Any
) -> list[Any]:
    """The plan's fetches. Devices that share a worker are run as one.

    `state` is changed only if all the workers succeed.
    """
    devices = place(plan)
    hosts = _hosts(set(devices.values()), client.nthreads())
    dtypes = {x: values.dtype_of(array) for x, array in feeds.items()}
    parts = Partitions(plan, {node: hosts[x] for node, x in devices.items()}, dtypes, type(graph))
    fetches = [parts.counterpart(x) for x in plan.fetches]
    given = {parts.counterpart(x): array for x, array in feeds.items()}

    launch = Launch(client, hosts)
    shares = launch.shares(parts.graphs, fetches, given, state)
    outcomes = launch.outcomes(shares)
    found = {
        x: value
        for worker, share in shares.items()
        for x, value in zip(share.fetches, outcomes[worker].fetches, strict=True)
    }
    for fetch, x in zip(plan.fetches, fetches, strict=True):
        if found[x] is DEAD:
            raise dead_fetch(fetch)
    for outcome in outcomes.values():
        state.changes |= outcome.changes
    return [found[x] for x in fetches]


def _hosts(devices: Collection[str], workers: Collection[str]) -> dict[str, str]:
    """A worker for each device: the one whose address it is, or else the others in turn."""
    if not workers:
        raise ValueError("the executor's cluster has no workers")
    turns = itertools.cycle(sorted({*workers} - {*devices} or workers))
    return {x: x if x in workers else next(turns) for x in sorted(devices)}


class Launch:
    """One run on a cluster."""

    def __init__(self, client: distributed.Client, hosts: Mapping[str, str]) -> None:
        self._client: Any = client
        self._hosts = hosts
        self._name = uuid.uuid4().hex

    def shares(
        self,
        graphs: Mapping[str, Network],
        fetches: Iterable[Output],
        feeds: Mapping[Output, Any],
        state: State,
    ) -> dict[str, Share]:
        nodes = [node for graph in graphs.values() for node in graph._by_name.values()]
        receives = transfers.ends(nodes, transfers.RECEIVE)
        routes = {
            edge: (send.device, receives[edge].device)
            for edge, send in transfers.ends(nodes, transfers.SEND).items()
        }
        shares = {}
        identities = self._client.run(post.install, workers=list(graphs), on_error="return")
        for worker, graph in graphs.items():
            if isinstance(identity := identities[worker], Exception):
                raise self._lost(worker) if isinstance(identity, OSError) else identity
            shares[worker] = Share(
                self._name,
                identity,
                graph,
                [x for x in fetches if x.node.graph is graph],
                {x: value for x, value in feeds.items() if x.node.graph is graph},
                State(
                    {x: state.start[x] for x in holders(graph._by_name.values()) if state.has(x)}
                ),
                {edge: ends for edge, ends in routes.items() if worker in ends},
            )
        return shares

    def outcomes(self, shares: Mapping[str, Share]) -> dict[str, Outcome]:
        running: dict[concurrent.futures.Future[Any], str] = {}
        outcomes: dict[str, Outcome] = {}
        try:
            for worker, share in shares.items():
                executor = self._client.get_executor(workers=[worker], pure=False)
                with sending_large_tasks():
                    running[executor.submit(take_part, pickle.dumps(share, protocol=5))] = worker
            while running:
                ended, _ = concurrent.futures.wait(
                    running, WATCH_SECONDS, concurrent.futures.FIRST_COMPLETED
                )
                for future in ended:
                    worker = running.pop(future)
                    outcomes[worker] = self._outcome(worker, future)
                if not ended:
                    self._watch(running.values(), outcomes)
        except KeyboardInterrupt as interrupt:
            places = " and on ".join(map(self._describe, sorted(running.values())))
            interrupt.args = (f"the graph was still running on {places}",) if running else ()
            raise
        finally:
            for future in running:
                future.cancel()
        return outcomes

    def _outcome(self, worker: str, future: concurrent.futures.Future[Any]) -> Outcome:
        if future.cancelled():
            raise ConnectionError(
                f"Dask cancelled the task on {self._describe(worker)}, so the run was ended: the "
                "client may have been closed, or have lost its scheduler"
            )
        try:
            result: Outcome | Lost | Exception = future.result()
        except distributed.KilledWorker:
            raise self._lost(worker) from None
        if isinstance(result, Lost):
            raise self._lost(result.worker)
        if isinstance(result, Exception):
            result.add_note(f"This happened on {self._describe(worker)}.")
            raise result
        return result

    def _watch(self, running: Collection[str], outcomes: Mapping[str, Outcome]) -> None:
        """Raise if the run can never end."""
        for worker in {*running} - {*self._client.nthreads()}:
            raise self._lost(worker)
        reports = (report for _, report in self._client.get_events(TOPIC))
        tallies = {worker: Tally(*rest) for run, worker, *rest in reports if run == self._name}
        tallies |= {worker: outcome.tally for worker, outcome in outcomes.items()}
        if all(worker in tallies for worker in running) and all(
            tally.sent.get(worker, 0) == tallies[worker].received.get(peer, 0)
            for worker in running
            for peer, tally in tallies.items()
        ):
            raise stalled(min(wait for x in running if (wait := tallies[x].wait))[1])

    def _describe(self, worker: str) -> str:
        devices = ", ".join(repr(x) for x, host in self._hosts.items() if host == worker and x)
        return f"the worker {worker}" + (f" (device {devices})" if devices else "")

    def _lost(self, worker: str) -> ConnectionError:
        return ConnectionError(f"{self._describe(worker)} was lost, so the run was ended")
