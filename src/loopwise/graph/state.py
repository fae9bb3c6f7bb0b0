"""What a graph keeps between runs: its variables, and how far each seeded random node has drawn.

Both are arrays under names, and the handle of a variable is just its name. No array is ever changed
in place. A run works on a `State` of its own, which the graph's `Store` takes back only if the run
succeeds.
"""

from __future__ import annotations

import contextlib
import secrets
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loopwise.graph.nodes import Node, Output, TensorShape
from loopwise.graph.operations.random import DRAWS
from loopwise.graph.operations.variables import WRITES, no_value
from loopwise.graph.values import PartialShape

HANDLE = "VarHandleOp"
CHANGES = DRAWS | WRITES
"""The ops that change the state."""
STREAM = ":stream"
"""With this after its name, a random node is a variable: its key and the halves of its counter."""

_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"
"""TensorFlow's name for a variable that is not shared."""
_RELAYS = frozenset({"Enter", "Exit", "Identity", "Merge", "Switch"})


def name_of(node: Node) -> str:
    """Of the variable that a handle stands for, or of the stream of a random node."""
    if node.op in DRAWS:
        return node.name + STREAM
    container, shared = node.attrs.get("container"), node.attrs.get("shared_name", "")
    name = node.name if shared in ("", _ANONYMOUS) else str(shared)
    return f"{container}/{name}" if container else name


def shape_of(holder: Node) -> PartialShape:
    """As a handle or a random node declares it."""
    shape = TensorShape((3,)) if holder.op in DRAWS else holder.attrs.get("shape")
    return shape.dims if isinstance(shape, TensorShape) else None


def stand_in(holder: Node) -> Output:
    """A placeholder, in no graph's list, with the name, dtype and shape of what `holder` holds."""
    dtype = np.dtype(np.uint64) if holder.op in DRAWS else holder.attrs.get("dtype")
    node = Node(holder.graph, name_of(holder), "Placeholder", {"dtype": dtype})
    node.shapes = [shape_of(holder)]
    return Output(node)


def holders(nodes: Iterable[Node]) -> dict[str, Node]:
    """The handles and the random nodes, by the names of what they hold."""
    return {name_of(node): node for node in nodes if node.op == HANDLE or node.op in DRAWS}


def handle_behind(x: Output | None) -> Node | None:
    """The node that made a handle, unless `x` is something else, or one that the data chooses."""
    seen = set()
    while x is not None and x.node.op != HANDLE and x not in seen:
        seen.add(x)
        node, given = x.node, [y for y in x.node.inputs if y is not None]
        if node.op == "Merge" and sum(y.node.op != "NextIteration" for y in given) > 1:
            return None
        position = x.index if node.op == "IdentityN" else 0 if node.op in _RELAYS else len(given)
        x = given[position] if position < len(given) else None
    return x.node if x is not None and x.node.op == HANDLE else None


def variable_of(x: Output) -> Node | None:
    """The handle, if `x` stands for a variable: it is that, or a read with the variable's name."""
    handle = _handle_read_first(x.node)
    if handle and name_of(handle) == x.node.name:
        return handle
    return x.node if x.node.op == HANDLE else None


def _handle_read_first(node: Node) -> Node | None:
    """A read that waits for nothing sees the value from the start of the run."""
    x = next(iter(node.inputs), None) if node.op == "ReadVariableOp" else None
    if x is None or x.node.op != HANDLE or node.control_inputs or x.node.control_inputs:
        return None
    return x.node


def options(node: Node) -> dict[str, Any]:
    """What an operation on the state is told of its node, beside the attributes."""
    if node.op == HANDLE or node.op in DRAWS:
        return {"variable": name_of(node)}
    return {"is_first": True} if _handle_read_first(node) else {}


def seeds_of(node: Node) -> tuple[int, ...] | None:
    seeds = [node.attrs.get(name, 0) for name in ("seed", "seed2")]
    if not all(isinstance(x, int) for x in seeds):
        raise ValueError(f"the seeds of {node.op} node {node.name!r} must be integers")
    return tuple(x % 2**64 for x in seeds) if any(seeds) else None


@dataclass
class State:
    """What one run sees and changes. It can be pickled, and so be taken to a worker and back."""

    start: dict[str, NDArray[Any]] = field(default_factory=dict)
    changes: dict[str, Any] = field(default_factory=dict)
    fed: set[str] = field(default_factory=set)
    """The variables that are this run's own: what it writes to them is not kept."""

    def feed(self, name: str, value: NDArray[Any]) -> None:
        self.start[name] = value
        self.fed.add(name)

    def has(self, name: str) -> bool:
        return name in self.changes or name in self.start

    def read(self, name: str, is_first: bool = False) -> Any:
        if name in self.changes and not is_first:
            return self.changes[name]
        if name not in self.start:
            raise no_value(name)
        value = self.start[name]
        return value if value.dtype.hasobject else value[()]

    def write(self, name: str, value: Any) -> None:
        """NumPy has no scalar for a string of any length, and gives bare bytes."""
        self.changes[name] = np.array(value, object) if isinstance(value, bytes) else value


class Store:
    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self.values: dict[str, NDArray[Any]] = {}
        self._nodes = nodes
        self._entries: dict[str, Entry] = {}
        self._lock = threading.RLock()

    def entry(self, name: str) -> Entry:
        return self._entries.setdefault(name, Entry(self, name))

    def random_node(self, name: str) -> Node | None:
        """The one whose stream has this name."""
        node = self._nodes.get(name.removesuffix(STREAM)) if name.endswith(STREAM) else None
        return node if node and node.op in DRAWS else None

    def current(self, names: Iterable[str]) -> dict[str, NDArray[Any]]:
        """The values that a run starts from. A stream without seeds is new each time."""
        values, found = self.values, {}
        for name in names:
            if name in values:
                found[name] = values[name]
            elif node := self.random_node(name):
                key, high = seeds_of(node) or (secrets.randbits(64), secrets.randbits(64))
                found[name] = np.array([key, 0, high], np.uint64)
        return found

    def commit(self, changes: Mapping[str, Any]) -> None:
        """Keep copies, all at once: neither Ctrl-C nor another thread can see a part of them."""
        kept = {}
        for name, value in changes.items():
            if not (node := self.random_node(name)) or seeds_of(node):
                kept[name] = np.array(value)
                kept[name].flags.writeable = False
        with self._lock:
            self.values = self.values | kept

    @contextlib.contextmanager
    def transaction(self, names: Iterable[str], *, writes: bool) -> Iterator[State]:
        """The state for one run. Runs that write take turns, so that none loses another's work."""
        with self._lock if writes else contextlib.nullcontext():
            yield (state := State(self.current(names)))
            if writes:
                self.commit({k: x for k, x in state.changes.items() if k not in state.fed})


@dataclass(eq=False)
class Entry:
    """One value of a store as an attribute, which is how compiled code reads and assigns it."""

    store: Store
    name: str

    @property
    def value(self) -> NDArray[Any] | None:
        return self.store.current([self.name]).get(self.name)

    @value.setter
    def value(self, value: Any) -> None:
        self.store.commit({self.name: value})


def has_lasting_effect(nodes: Iterable[Node]) -> bool:
    return any(node.op in WRITES or (node.op in DRAWS and seeds_of(node)) for node in nodes)
