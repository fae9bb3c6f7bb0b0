"""A loop in two phases: its test and body are built in graphs of their own, and then copied in.

A node goes in the graph of its inputs. So `v.read()`, which has none from the loop, lands in the
graph around it, where it would be done once. The loop therefore *repeats* the reads, writes and
draws that it uses and that were made while it was pending, and all that was computed from them.
They are then where a callback of `while_loop` would have put them. The originals stay, as the
caller may hold them, but are marked so that a loaded graph does not take them for its outputs.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from loopwise.errors import UnsupportedError
from loopwise.graph import values
from loopwise.graph.building import loop_variables
from loopwise.graph.importing import Subgraph
from loopwise.graph.nodes import Node, Output
from loopwise.graph.operations.registry import OPERATIONS
from loopwise.graph.plan import senders
from loopwise.graph.searching import reached
from loopwise.graph.signatures import REPEATED
from loopwise.graph.state import HANDLE
from loopwise.graph.wiring import as_list


class PendingLoop:
    """A loop whose test and body are built in graphs of their own, and copied in by `finish`."""

    def __init__(self, graph: Subgraph, inputs: Any, name: str | None, width: int) -> None:
        self._graph, self._name, self._width = graph, name, width
        self._loop = f"loop {name or 'while'!r}"
        self._ending: str | None = None
        self._sizes = {x: len(x._by_name) for x in graph._lineage()}
        """How many nodes each of the graphs around it had when it began."""
        variables = loop_variables(inputs, self._loop)
        self._inputs = list(variables.values())
        types = [self._type(x, what) for what, x in variables.items()]
        self.cond_graph, self.body_graph = graph._new_part(), graph._new_part()
        self.cond_inputs = [self.cond_graph.placeholder(*pair, "input") for pair in types]
        self.body_inputs = [self.body_graph.placeholder(*pair, "input") for pair in types]
        self.cond_output: Any = None
        """To be set to a boolean scalar of `cond_graph`."""
        self.body_outputs: Any = [None] * len(types)
        """To be set to the next values, from `body_graph`."""

    def _type(self, x: Any, what: str) -> tuple[Any, Any]:
        if not isinstance(x, Output):
            array = values.as_array(x, None, what)
            return values.dtype_of(array), array.shape
        if not self._graph._is_inside(x.node.graph):
            self._graph.node(x)
        return x.dtype, x.shape

    def finish(self) -> list[Output]:
        """Add the loop, and return its final state. After an error nothing has changed."""
        if self._ending:
            raise ValueError(f"{self._loop} has already been {self._ending}")
        strays = _Strays(self._graph, self._sizes, self._loop)
        cond = functools.partial(self._copy, "cond", self.cond_graph, self.cond_inputs, strays)
        body = functools.partial(self._copy, "body", self.body_graph, self.body_inputs, strays)
        outputs = self._graph.while_loop(cond, body, self._inputs, self._name, self._width)
        for node in strays.copied:
            node.attrs[REPEATED] = True
        self._end("finished")
        return outputs

    def abort(self) -> None:
        """Give up the loop, of which nothing has been added."""
        if self._ending == "finished":
            raise ValueError(f"{self._loop} has already been finished")
        self._end("aborted")

    def _end(self, ending: str) -> None:
        self._ending = ending
        self._graph._parts -= {self.cond_graph, self.body_graph}

    def _copy(
        self, role: str, part: Subgraph, inputs: Sequence[Output], strays: "_Strays", *state: Output
    ) -> Any:
        field = "cond_output" if role == "cond" else "body_outputs"
        results = [self.cond_output] if role == "cond" else as_list(self.body_outputs)
        if any(x is None for x in results):
            raise ValueError(f"{field} of {self._loop} is missing: set it before finish")
        results = [part._adopt(x) if x in strays else x for x in results]
        outputs = [x for x in results if isinstance(x, Output)]
        for x in outputs:
            if x.node.graph is not part:
                raise ValueError(
                    f"{field} of {self._loop} has {x.name!r}, which is from another graph than "
                    f"{role}_graph"
                )
        given = dict(zip(inputs, state, strict=True))
        given |= zip(part._captures.values(), strays.repeated([*part._captures]), strict=True)
        copies = iter(self._graph.import_graph(part, role, given, (), outputs))
        results = [next(copies) if isinstance(x, Output) else x for x in results]
        return results[0] if role == "cond" else results


class _Strays:
    """The nodes around a loop that use the state, or follow from such, and are newer than it."""

    def __init__(self, graph: Subgraph, sizes: dict[Subgraph, int], loop: str) -> None:
        self._graph, self._loop = graph, loop
        self._originals = {inner: outer for x in sizes for outer, inner in x._captures.items()}
        newer = [
            node
            for x, size in sizes.items()
            for node in itertools.islice(x._by_name.values(), size, None)
        ]
        users = defaultdict[Node, list[Node]](list)
        for node in newer:
            for source in self._sources(node):
                users[source].append(node)
        found = reached(filter(_uses_state, newer), users.__getitem__)
        self._nodes = dict.fromkeys(node for node in newer if node in found)
        self.copied: list[Node] = []

    def __contains__(self, x: object) -> bool:
        return isinstance(x, Output) and x.node in self._nodes

    def _inputs(self, node: Node) -> list[Output]:
        return [self._originals.get(x, x) for x in node.inputs if x is not None]

    def _controls(self, node: Node) -> list[Node]:
        return [self._originals.get(x, x).node for x in map(Output, node.control_inputs)]

    def _sources(self, node: Node) -> list[Node]:
        return [*(x.node for x in self._inputs(node)), *self._controls(node)]

    def repeated(self, outputs: Sequence[Output]) -> list[Output]:
        """`outputs`, with copies for the strays, in the test or the body that is being built."""
        copies: dict[Node, Node] = {}

        def moved(x: Output) -> Output:
            return Output(copies[x.node], x.index) if x.node in copies else x

        def earlier(node: Node) -> list[Node]:
            return self._sources(node) if node in self._nodes else []

        needed = reached((x.node for x in outputs), earlier)
        nodes = [node for node in self._nodes if node in needed]
        self._refuse_control_flow(nodes)
        for node in nodes:
            inputs = [*map(moved, self._inputs(node))]
            waits = [copies.get(x) or _token(x) for x in self._controls(node)]
            with self._graph.device(node.device):
                copies[node] = self._graph.add(
                    node.op, inputs, node.attrs, shapes=node.shapes, control_inputs=waits
                )
        self.copied += nodes
        return [*map(moved, outputs)]

    def _refuse_control_flow(self, nodes: Sequence[Node]) -> None:
        for node in (x for x in nodes if x.op in ("Enter", "Merge")):
            raise UnsupportedError(
                f"The {self._loop} uses a variable or a random number by way of {node.name!r}, in "
                "a loop or a conditional that was added outside it while it was pending.",
                "To do that in each trip, build it in body_graph, as from "
                "body_graph.identity(v.read()). To do it once, build it before new_while.",
            )


def refuse_slopes_through_outside(
    part: Subgraph, ys: Sequence[Output], xs: Sequence[Output]
) -> None:
    """Gradients in a test or a body see only its own nodes, so they would miss other paths."""
    sources = functools.partial(senders, fed=frozenset())
    for x in (outer for outer, inner in part._captures.items() if inner in set(xs)):
        used = reached((y.node for y in ys), sources)
        entries = (outer for outer, inner in part._captures.items() if inner.node in used)
        others = (y.node for y in entries if y is not x or x.node.op == HANDLE)
        if x.node in reached(others, sources):
            raise UnsupportedError(
                f"The ys depend on {x.name!r} by way of the graph around their pending loop, which "
                "gradients inside it cannot follow.",
                "Bring the value in with body_graph.identity, and take the gradient for that.",
            )


def _uses_state(node: Node) -> bool:
    operation = OPERATIONS.get(node.op)
    return bool(operation and operation.function and operation.uses_state)


def _token(node: Node) -> Output:
    """An output that follows `node`. Unlike a node, it can be used in the graphs inside its own."""
    assert isinstance(node.graph, Subgraph)
    return node.graph._token(node)
