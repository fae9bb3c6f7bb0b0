"""A graph with state as a plain function, which `jit`, `vmap` and `grad` can call.

Its variables are values from outside: each call reads them afresh, and stores what it wrote once it
has succeeded. So does it with the stream of a seeded random node. The examples of a batch cannot
share a stream, and each gets its own.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from loopwise import frontend
from loopwise.driver.compiled import Compiled
from loopwise.driver.options import Options
from loopwise.errors import UnsupportedError
from loopwise.graph import philox, state
from loopwise.graph.importing import Subgraph
from loopwise.graph.nodes import Node, Output
from loopwise.graph.plan import Plan
from loopwise.graph.raising import deferred
from loopwise.graph.raising.function import RaisedGraph, argument, check_count, run_on_state
from loopwise.graph.raising.natives import native
from loopwise.graph.state import Store


class StatefulGraph(RaisedGraph):
    def __init__(self, plan: Plan, feeds: Sequence[Output], store: Store) -> None:
        super().__init__(plan, [x for x in feeds if not state.variable_of(x)])
        self.feeds, self.store = feeds, store
        self.seeds = {
            name: state.seeds_of(node) for name in self.holders if (node := store.random_node(name))
        }
        self.generators = {name: np.random.default_rng(x) for name, x in self.seeds.items()}
        """For each stream: where each call gets the seed of those that stand in for it."""

    def is_replaced(self, name: str) -> bool:
        """Whether this is a stream that the call neither reads nor moves."""
        return name in self.seeds and (not self.seeds[name] or frontend.in_example())

    def start(self, name: str, holder: Node) -> Any:
        built = deferred.graph_being_built()
        if self.is_replaced(name):
            if built:
                return deferred.stream(built, self.seeds[name])
            return frontend.call(philox.from_key, frontend.fresh_key(self.generators[name]))
        is_own = isinstance(built, Subgraph) and holder.graph in built._lineage()
        if is_own and holder.op == state.HANDLE:
            return deferred.read(holder)
        return frontend.read_outside(self.store.entry(name), "value", f"The variable {name!r}")

    def finish(self, name: str, value: Any) -> None:
        if self.is_replaced(name):
            return
        if frontend.in_example() or frontend.current().captures.symbols:
            raise refused_write(name)
        frontend.write_outside(self.store.entry(name), "value", value)


def refused_write(name: str) -> UnsupportedError:
    if frontend.in_example():
        return UnsupportedError(
            f"The variable {name!r} is written in a pfor or vmap, so each iteration would depend "
            "on those before it.",
            "Return the values and write once afterwards, as in v.assign_add(values.sum(0)), or "
            "write in the graph's while_loop.",
        )
    return UnsupportedError(
        f"The variable {name!r} is written in a function that becomes nodes of a graph.",
        "Return the value, and assign it outside the function.",
    )


@native
def _call(graph: StatefulGraph, /, *args: Any) -> tuple[Any, ...]:
    check_count(graph.feeds, args)
    edges, fed = [], {}
    for feed, x in zip(graph.feeds, args, strict=True):
        if handle := state.variable_of(feed):
            fed[state.name_of(handle)] = frontend.result(argument(state.stand_in(handle), x))
        else:
            edges.append(x)
    start = [fed[k] if k in fed else graph.start(k, node) for k, node in graph.holders.items()]
    results, changes = run_on_state(graph, *edges, *start)
    for name, value in changes.items():
        if name not in fed:
            graph.finish(name, value)
    return results


def as_stateful_function(
    plan: Plan, feeds: Sequence[Output], store: Store
) -> Callable[..., tuple[Any, ...]]:
    traced = functools.partial(_call, StatefulGraph(plan, feeds, store))
    return Compiled(traced, traced, Options())
