"""Copying one graph into another, whose outputs it may have used meanwhile."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from loopwise.graph import state
from loopwise.graph.building import GraphBuilder
from loopwise.graph.naming import UNNAMED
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
        self._parts = weakref.WeakSet[Self]()
        """The tests and bodies of its pending loops."""

    def _new_part(self) -> Self:
        part = type(self)()
        part._outer, part._devices = self, self._devices
        self._parts.add(part)
        return part

    def _lineage(self) -> list[Subgraph]:
        """From the outermost graph down to this one."""
        return [*self._outer._lineage(), self] if self._outer else [self]

    def _is_inside(self, graph: object) -> bool:
        outer = self._outer
        return outer is not None and (outer is graph or outer._is_inside(graph))

    def _innermost(self, operands: Iterable[Any]) -> Self:
        """The graph for a node with these inputs. It is a part of a pending loop if an input is
        from there, or if a loop, a branch or control dependencies are open there.
        """
        graph = self
        for x in operands:
            if isinstance(x, Output) and isinstance(other := x.node.graph, type(self)):
                graph = other if other._is_inside(graph) else graph
        for part in graph._parts:
            inner = part._innermost(())
            if inner._open is not inner._top or inner._dependencies:
                return inner
        return graph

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
                    names[name] = self._new_variable_name(namesake)
            copies[node].attrs["shared_name"] = names[name]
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
            if node.op == state.HANDLE:
                attrs |= {"container": "", "shared_name": UNNAMED}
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
