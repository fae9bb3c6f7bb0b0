"""Giving nodes their names, finding them by those, and undoing a build that fails.

A graph's tables only grow, so undoing is cutting them back.
"""

import contextlib
from collections import Counter
from collections.abc import Container, Iterator
from typing import Any

from loopwise.graph.nodes import Network, Node, Output
from loopwise.graph.operations.registry import OPERATIONS
from loopwise.graph.plan import output_count
from loopwise.graph.state import HANDLE, Store, name_of

UNNAMED = "^"
"""The `shared_name` of a handle that is about to be given a variable of its own."""


def unused(name: str, taken: Container[str], numbers: Counter[str] | None = None) -> str:
    """`name`, with a number if it is taken. `numbers` keeps the last one tried for each name."""
    unique, numbers = name, Counter() if numbers is None else numbers
    while unique in taken:
        numbers[name] += 1
        unique = f"{name}_{numbers[name]}"
    return unique


class Namespace(Network):
    def __init__(self) -> None:
        super().__init__()
        self._store = Store(self._by_name)
        self._scope = ""
        self._devices: list[str] = [""]
        """The last is where new nodes are placed."""
        self._reserved: dict[str, None] = {}
        """The names of scopes and frames."""
        self._variable_names: dict[str, None] = {}
        """Those of all handles, whether or not they have a value."""
        self._node_numbers, self._scope_numbers = Counter[str](), Counter[str]()
        self._back_edges: dict[tuple[Node, int], None] = {}
        """The slots of `Merge` nodes that were filled later: the one change to an older node."""
        self._tables: list[dict[Any, Any]] = [self._by_name, self._reserved, self._back_edges]
        self._tables.append(self._variable_names)

    def _insert(self, name: str, op: str, attrs: dict[str, Any], device: str = "") -> Node:
        scope = name
        while (scope := scope.rpartition("/")[0]) and scope not in self._reserved:
            self._reserved[scope] = None
        if op == "Enter" and isinstance(frame := attrs.get("frame_name"), str):
            self._reserved[frame] = None
        node = super()._insert(name, op, attrs, device)
        if op == HANDLE and attrs.get("shared_name") != UNNAMED:
            self._variable_names[name_of(node)] = None
        return node

    def _new_variable_name(self, namesake: Node) -> str:
        self._variable_names[name := unused(namesake.name, self._variable_names)] = None
        return name

    def _unique(self, name: str, *, is_scope: bool = False) -> str:
        if not isinstance(name, str):
            raise TypeError(f"a name must be a string, not {type(name).__name__}")
        if not name or ":" in name or name[0] == "^":
            raise ValueError(f"{name!r} cannot be a name: it is empty, has ':' or starts with '^'")
        if is_scope:
            return unused(self._scope + name, self._reserved, self._scope_numbers)
        return unused(self._scope + name, self._by_name, self._node_numbers)

    def _reserve(self, name: str) -> str:
        self._reserved[unique := self._unique(name, is_scope=True)] = None
        return unique

    @contextlib.contextmanager
    def name_scope(self, name: str) -> Iterator[str]:
        """Start the names of new nodes with `name/`, numbered if that has been used."""
        outer, scope = self._scope, self._reserve(name)
        self._scope = f"{scope}/"
        try:
            yield scope
        finally:
            self._scope = outer

    @contextlib.contextmanager
    def device(self, name: str) -> Iterator[None]:
        """Place new nodes on the device of this name, or with "" leave them unplaced."""
        if not isinstance(name, str):
            raise TypeError(f"a device is named by a string, not by {name!r}")
        self._devices.append(name)
        try:
            yield
        finally:
            self._devices.pop()

    def output(self, x: Output | Node | str) -> Output:
        """The output named "node:index". A node, or its name, stands for its first output."""
        if isinstance(x, Output):
            return self._adopt(x)
        index = "0"
        if isinstance(x, str) and x not in self._by_name and ":" in x:
            x, _, index = x.rpartition(":")
        node = self.node(x)
        if not index.isdecimal() or (node.op in OPERATIONS and int(index) >= output_count(node)):
            raise ValueError(f"node {node.name!r} has no output {index}")
        return Output(node, int(index))

    def _target(self, x: Output | Node | str) -> Output | Node:
        """The output that `x` stands for, or else a node that has none."""
        node = self._by_name.get(x) if isinstance(x, str) else x
        if isinstance(node, Node) and node.op in OPERATIONS and not output_count(node):
            return self.node(node)
        return self.output(x)

    def node(self, x: Output | Node | str) -> Node:
        """The node of a name, or of an output."""
        if isinstance(x, str):
            if x not in self._by_name:
                raise ValueError(f"the graph has no node named {x!r}")
            return self._by_name[x]
        if isinstance(x, Output):
            return self._adopt(x).node
        if not isinstance(x, Node):
            raise TypeError(f"expected an output, a node or a name, not {type(x).__name__}")
        if x.graph is not self:
            raise ValueError(f"node {x.name!r} is from another graph")
        if self._by_name.get(x.name) is not x:
            raise ValueError(f"node {x.name!r} is from a build that failed, and has been removed")
        return x

    def _adopt(self, x: Output) -> Output:
        """What stands for `x` in this graph."""
        self.node(x.node)
        return x

    @contextlib.contextmanager
    def _atomically(self) -> Iterator[None]:
        """If the block raises, leave the graph as it was."""
        sizes = [(table, len(table)) for table in self._tables]
        edges = len(self._back_edges)
        try:
            yield
        except BaseException:
            for merge, slot in list(self._back_edges)[edges:]:
                merge.inputs[slot] = None
            for table, size in sizes:
                while len(table) > size:
                    table.popitem()
            self._node_numbers.clear()
            self._scope_numbers.clear()
            raise
