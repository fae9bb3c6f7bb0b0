"""One way of running a graph, from some feeds to some fetches, on either engine."""

import functools
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

import cachetools
import numpy as np
from numpy.typing import NDArray

from loopwise.errors import UnsupportedError
from loopwise.graph import state, transfers, values
from loopwise.graph.executor import Executor
from loopwise.graph.nodes import Network, Node, Output
from loopwise.graph.operations.registry import OPERATIONS
from loopwise.graph.plan import plan
from loopwise.graph.raising import as_function, as_stateful_function, as_step
from loopwise.graph.raising.actions import ADVICE
from loopwise.graph.raising.elastic import WRONG_ASSUMPTION, proving_shapes
from loopwise.graph.rendezvous import Rendezvous
from loopwise.graph.state import State, Store

ENGINES = ("auto", "dataflow", "native")

AUTO_NODES = 2_000
"""A run that needs more nodes is compiled only on request, as that would take many seconds."""
REFUSALS = 64
"""How many sets of feed shapes a run remembers that it could not be compiled for."""


class Run:
    def __init__(
        self,
        graph: Network,
        store: Store,
        fetches: Sequence[Output | Node],
        feeds: Sequence[Output],
    ) -> None:
        self._edges = [x for x in feeds if not state.variable_of(x)]
        """The feeds that replace outputs. The others give variables their values for the run."""
        self._plan = plan(graph, [*map(_awaited, fetches)], [x.key for x in self._edges])
        self._store, self._names = store, [*state.holders(self._plan.nodes)]
        self._writes = state.has_lasting_effect(self._plan.nodes)
        self._graph, self._fetches, self._feeds = graph, fetches, feeds
        transfers.check_pairs(self._plan.nodes)
        self._is_worth_compiling = (
            bool(self._plan.root.children) and len(self._plan.nodes) <= AUTO_NODES
        )
        self._refused = cachetools.LRUCache[object, bool](REFUSALS)
        self._elastic_step: Callable[..., Any] | None = None
        self._lock = threading.Lock()

    @functools.cached_property
    def function(self) -> Callable[..., tuple[Any, ...]]:
        if self._names or len(self._edges) < len(self._feeds):
            return as_stateful_function(self._plan, self._feeds, self._store)
        return as_function(self._plan, self._feeds)

    @functools.cached_property
    def _step(self) -> Callable[..., Any]:
        return as_step(self._plan, self._edges)

    def _natively(self, arrays: Sequence[NDArray[Any]], run: State) -> Sequence[Any]:
        for name in (name for name, x in run.start.items() if x.dtype.hasobject):
            raise UnsupportedError(f"The variable {name!r} holds strings.", ADVICE)
        given = [*arrays, *map(run.start.get, self._names)]
        results, run.changes = self._compiled([x if x is None or x.ndim else x[()] for x in given])
        return [*results]

    def _compiled(self, given: Sequence[Any]) -> Any:
        """Code that assumes that computed lengths stay the same serves until one does not."""
        if self._elastic_step is None:
            try:
                return self._step(*given)
            except UnsupportedError as refusal:
                if refusal.rewrite != WRONG_ASSUMPTION:
                    raise
            self._elastic_step = as_step(self._plan, self._edges)
        with proving_shapes():
            return self._elastic_step(*given)

    @functools.cached_property
    def _executor(self) -> Executor:
        has_transfers = any(x.op == transfers.SEND for x in self._plan.nodes)
        return Executor(self._plan, Rendezvous if has_transfers else None)

    def __call__(self, given: Sequence[Any], engine: str, client: Any = None) -> list[Any]:
        """The fetches, which share no memory with each other, the feeds or the graph."""
        with self._store.transaction(self._names, writes=self._writes) as run:
            arrays = []
            for x, value in zip(self._feeds, given, strict=True):
                if handle := state.variable_of(x):
                    run.feed(state.name_of(handle), _feed(state.stand_in(handle), value))
                else:
                    arrays.append(_feed(x, value))
            if client is None:
                results = self._results(arrays, engine, run)
            else:
                results = self._results_from_workers(arrays, client, run)
            pairs = zip(self._fetches, results, strict=True)
            return [_fetched(x, result, run) for x, result in pairs]

    def _results_from_workers(self, arrays: Sequence[Any], client: Any, run: State) -> list[Any]:
        from loopwise.graph.workers import launching  # It needs Dask, which is optional.

        feeds = dict(zip(self._edges, arrays, strict=True))
        return launching.run(self._graph, self._plan, feeds, run, client)

    def _results(self, arrays: Sequence[NDArray[Any]], engine: str, run: State) -> Sequence[Any]:
        shapes = tuple(array.shape for array in arrays)
        with self._lock:
            may_compile = self._is_worth_compiling and not self._refused.get(shapes)
        if engine == "native" or (engine == "auto" and may_compile):
            try:
                return self._natively(arrays, run)
            except UnsupportedError:
                if engine == "native":
                    raise
                with self._lock:
                    self._refused[shapes] = True
        feeds = {x.key: array for x, array in zip(self._edges, arrays, strict=True)}
        return self._executor(feeds, run)


def _awaited(fetch: Output | Node) -> Output:
    if isinstance(fetch, Node):
        return _completion(fetch)
    return _completion(fetch.node) if fetch.node.op == state.HANDLE else fetch


def _fetched(fetch: Output | Node, result: Any, run: State) -> Any:
    """A variable gives its value at the end of the run."""
    if isinstance(fetch, Node):
        return None
    is_variable = fetch.node.op == state.HANDLE
    return np.array(run.read(state.name_of(fetch.node)) if is_variable else result)[()]


def check_executor(executor: Any, engine: str) -> None:
    distributed = sys.modules.get("distributed")
    if not (distributed and isinstance(executor, distributed.Client)) or executor.asynchronous:
        raise TypeError(
            f"a graph's executor must be a blocking dask.distributed.Client, not {executor!r}"
        )
    if engine == "native":
        raise UnsupportedError(
            'Workers run their devices on the engine "dataflow", not on "native".',
            "Leave out `engine`, or `executor`.",
        )


def _completion(node: Node) -> Output:
    """What is fetched for a node without outputs: a constant that waits for it, and is not kept."""
    attrs = {"dtype": np.dtype(bool), "value": np.array(True)}
    waiter = Node(node.graph, node.name, "Const", attrs)
    waiter.control_inputs = [node]
    return Output(waiter)


def _feed(x: Output, value: Any) -> NDArray[Any]:
    """A value for `x`, checked against all that the graph says of it."""
    what = f"the feed for {x.name!r}"
    if x.node.op not in OPERATIONS:
        return values.as_array(value, None, what)
    array = values.as_array(value, x.dtype, what)
    if x.node.shapes is not None and not values.may_equal(x.shape, array.shape):
        raise ValueError(f"{what} must have shape {x.shape}, not {array.shape}")
    return array
