"""Copying one graph into another, and the two-phase form of a loop, which is built on that."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from loopwise.graph import state, values
from loopwise.graph.building import GraphBuilder, loop_variables
from loopwise.graph.nodes import Node, Output
from loopwise.graph.plan import PLACEHOLDERS
from loopwise.graph.wiring import Gate, as_list


class Subgraph(GraphBuilder):
    """A graph that can copy others in, and may use the outputs of one that will copy it."""

    def __init__(self) -> None:
        super().__init__()
        self._outer: Subgraph | None = None
        self._captures: dict[Output, Output] = {}
        """For each outer output, the placeholder that stands for it."""
        self._tables.append(self._captures)

    def _is_inside(self, graph: object) -> bool:
        outer = self._outer
        return outer is not None and (outer is graph or outer._is_inside(graph))

    def _adopt(self, x: Output) -> Output:
        if not self._is_inside(x.node.graph):
            return super()._adopt(x)
        if x not in self._captures:
            self._captures[x] = self.placeholder(x.dtype, x.shape, "outer")
        return self._captures[x]

    def import_graph(
        self,
        other: GraphBuilder,
        prefix: str | None = "",
        input_map: Mapping[Any, Any] | None = None,
        control_dependencies: Iterable[Output | Node | str] | None = (),
        return_outputs: Iterable[Output | str] | None = (),
    ) -> list[Output]:
        """Copy the nodes of `other`, under `prefix/`, and return the copies of `return_outputs`.

        `input_map` replaces outputs of `other` by values of this graph. The copies that depend on
        no other copy wait for `control_dependencies`. Names that are taken get a number.
        """
        if not isinstance(other, GraphBuilder):
            raise TypeError(f"expected a graph to import, not {type(other).__name__}")
        nodes = list(other._by_name.values())
        wanted = [other.output(x) for x in _optional(return_outputs)]
        with self._atomically(), self.control_dependencies(_optional(control_dependencies)):
            mapped = dict(self._replacement(other, *pair) for pair in (input_map or {}).items())
            scope = f"{prefix.removesuffix('/')}/" if prefix else ""
            with self._beside([*mapped.values(), *self._dependencies]):
                copies = self._copy(nodes, scope, mapped)
            self._copy_variables(other, copies)
        return [mapped[x] if x in mapped else Output(copies[x.node], x.index) for x in wanted]

    def _copy_variables(self, other: GraphBuilder, copies: Mapping[Node, Node]) -> None:
        """The copies of handles get variables of their own, which start with the same values."""
        names: dict[str, str] = {}
        for node in (x for x in copies if x.op == state.HANDLE):
            if (name := state.name_of(node)) not in names:
                if drawing := other._store.random_node(name):
                    names[name] = state.name_of(copies[drawing])
                else:
                    namesake = copies.get(other._by_name.get(name, node), copies[node])
                    names[name] = self._store.unused(namesake.name)
            copies[node].attrs |= {"container": "", "shared_name": names[name]}
        self._store.commit({names[k]: x for k, x in other._store.values.items() if k in names})

    def _replacement(
        self, other: GraphBuilder, key: Output | str, value: Any
    ) -> tuple[Output, Output]:
        old = other.output(key)
        if other._context(old.node).frame:
            raise ValueError(f"{old.name!r} cannot be replaced, as it is inside a loop")
        return old, self._like(value, old, f"the replacement of {old.name!r}")

    def _copy(
        self, nodes: Sequence[Node], scope: str, mapped: dict[Output, Output]
    ) -> dict[Node, Node]:
        """Add the copies to the open context. Placeholders stay outside, and join `mapped`."""
        here, copies, frames = self._open, dict[Node, Node](), dict[str, str]()
        for node in nodes:
            if node.op in PLACEHOLDERS and Output(node) in mapped:
                continue
            name, attrs = self._unique(scope + node.name), dict(node.attrs)
            attrs.pop("_class", None)  # It names a node, to share a device with.
            if node.op == "Enter" and isinstance(frame := attrs.get("frame_name"), str):
                if frame not in frames:
                    frames[frame] = self._reserve(f"{scope}{frame}/frame")
                attrs["frame_name"] = frames[frame]
            copies[node] = copy = self._insert(
                name, node.op, attrs, node.device or self._devices[-1]
            )
            copy.shapes = node.shapes
            if node.op in PLACEHOLDERS:
                mapped[Output(node)] = Output(copy)

        @functools.cache
        def edge(x: Output) -> Output:
            if x in mapped:
                return self._past_switch(self._gated(mapped[x], here))
            return Output(copies[x.node], x.index)

        waits = [self._signal(x, here) for x in self._dependencies]
        pivot = [here.pivot] if isinstance(here, Gate) else []
        for node, copy in copies.items():
            if node.op in PLACEHOLDERS:
                continue
            copy.inputs = [None if x is None else edge(x) for x in node.inputs]
            copy.control_inputs = [
                self._signal(mapped[Output(x)], here) if x.op in PLACEHOLDERS else copies[x]
                for x in node.control_inputs
            ]
            follows = any(x.op not in PLACEHOLDERS for x in node.control_inputs)
            if not follows and all(x is None or x in mapped for x in node.inputs):
                copy.control_inputs[:0] = waits if node.inputs else [*pivot, *waits]
        return copies


def _optional(items: Any) -> list[Any]:
    return [] if items is None else as_list(items)


class PendingLoop:
    """A loop whose test and body are built in graphs of their own, and copied in by `finish`."""

    def __init__(self, graph: Subgraph, inputs: Any, name: str | None, width: int) -> None:
        self._graph, self._name, self._width = graph, name, width
        self._loop = f"loop {name or 'while'!r}"
        self._ending: str | None = None
        variables = loop_variables(inputs, self._loop)
        self._inputs = list(variables.values())
        types = [self._type(x, what) for what, x in variables.items()]
        self.cond_graph, self.body_graph = type(graph)(), type(graph)()
        self.cond_graph._outer = self.body_graph._outer = graph
        self.cond_graph._devices = self.body_graph._devices = graph._devices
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
        cond = functools.partial(self._copy, "cond", self.cond_graph, self.cond_inputs)
        body = functools.partial(self._copy, "body", self.body_graph, self.body_inputs)
        outputs = self._graph.while_loop(cond, body, self._inputs, self._name, self._width)
        self._ending = "finished"
        return outputs

    def abort(self) -> None:
        """Give up the loop, of which nothing has been added."""
        if self._ending == "finished":
            raise ValueError(f"{self._loop} has already been finished")
        self._ending = "aborted"

    def _copy(self, role: str, part: Subgraph, inputs: Sequence[Output], *state: Output) -> Any:
        field = "cond_output" if role == "cond" else "body_outputs"
        results = [self.cond_output] if role == "cond" else _optional(self.body_outputs)
        outputs = [x for x in results if isinstance(x, Output)]
        if any(x is None for x in results):
            raise ValueError(f"{field} of {self._loop} is missing: set it before finish")
        for x in outputs:
            if x.node.graph is not part:
                raise ValueError(
                    f"{field} of {self._loop} has {x.name!r}, which is from another graph than "
                    f"{role}_graph"
                )
        given = dict(zip(inputs, state, strict=True))
        given |= {inner: outer for outer, inner in part._captures.items()}
        copies = iter(self._graph.import_graph(part, role, given, (), outputs))
        results = [next(copies) if isinstance(x, Output) else x for x in results]
        return results[0] if role == "cond" else results
