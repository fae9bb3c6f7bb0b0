"""What a run needs: the nodes, their order and their frames. Both engines start from this.

A search from the fetches, which stops at the feeds, finds the nodes and puts each after its inputs.
Frames then follow from the edges: an `Enter` leads into the child frame that it names, an `Exit`
leads back out, and any other node is where its inputs are. Every fault in a graph's structure is
found here, in time linear in the number of edges and without recursion.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from loopwise.collector import collection_paused
from loopwise.errors import UnsupportedError
from loopwise.graph import limits, transfers
from loopwise.graph.foreign import FUNCTIONS, Foreign
from loopwise.graph.nodes import Network, Node, Output
from loopwise.graph.operations.registry import OPERATIONS, Operation, Port
from loopwise.graph.state import CHANGES
from loopwise.graph.values import Opaque, same_dtype

Key: TypeAlias = tuple[Node, int]

PLACEHOLDERS = frozenset({"Placeholder", "PlaceholderV2"})
PARALLEL_ITERATIONS = 10

_ERROR_CLASSES = (
    np.linalg.LinAlgError,
    ValueError,
    AssertionError,
    IndexError,
    MemoryError,
    OverflowError,
    TypeError,
    ZeroDivisionError,
)


@dataclass(eq=False, repr=False)
class Frame:
    """A loop, or the whole graph if it has no parent."""

    name: str = ""
    parent: Frame | None = None
    depth: int = 0
    parallel_iterations: int = 1
    nodes: list[Node] = field(default_factory=list)
    """In the plan's order, with the loop's own `Enter` and `Exit` nodes, without its children's."""
    children: dict[str, Frame] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"the loop {self.name!r}" if self.parent else "outside any loop"


@dataclass(eq=False, repr=False)
class Plan:
    fetches: tuple[Output, ...]
    fed: frozenset[Key]
    nodes: list[Node]
    """Each after its inputs, but for back edges. No placeholder is among them."""
    root: Frame = field(default_factory=Frame)
    frames: dict[Node, Frame] = field(default_factory=dict)
    """Where each node is. An `Enter` or `Exit` is in the loop that it enters or leaves."""

    def inputs(self, node: Node) -> list[Output]:
        """A node's inputs, which are known to be filled."""
        return [x for x in node.inputs if x is not None]

    def control_inputs(self, node: Node) -> list[Node]:
        """Those that are to be waited for: a placeholder is there from the start."""
        return [x for x in node.control_inputs if x.op not in PLACEHOLDERS]

    def output_frame(self, node: Node) -> Frame:
        """Where a node's tokens go."""
        frame = self.frames[node]
        return frame.parent if node.op == "Exit" and frame.parent else frame


@collection_paused()
def plan(
    graph: Network, fetches: Sequence[Output], fed: Collection[Key], targets: Sequence[Node] = ()
) -> Plan:
    """`targets` are nodes that run too, though no fetch waits for them."""
    fed = frozenset(fed)
    for node in [x.node for x in fetches] + [node for node, _ in fed]:
        if node.graph is not graph:
            raise ValueError(f"node {node.name!r} belongs to another graph")
    _check_feeds(fed)
    nodes = _needed(graph, [*(x.node for x in fetches if x.key not in fed), *targets], fed)
    _check_support(nodes)
    if missing := [x.name for x in nodes if x.op in PLACEHOLDERS]:
        raise ValueError(f"no value is fed for the placeholder {_listed(missing)}")
    _check_edges(nodes, fetches, fed)
    result = Plan(tuple(fetches), fed, nodes)
    _assign_frames(result)
    _keep_trips_in_order(result)
    for fetch in fetches:
        if fetch.key not in fed and (frame := result.output_frame(fetch.node)).parent:
            raise ValueError(
                f"cannot fetch {fetch.name!r} from inside {frame}, where it has a value for each "
                "iteration: fetch one of the loop's results"
            )
    return result


def is_back_edge(source: Node, node: Node) -> bool:
    return source.op == "NextIteration" and node.op == "Merge"


def output_count(node: Node) -> int:
    operation = OPERATIONS[node.op]
    return sum(port_size(operation, port, node.attrs) for port in operation.outputs)


def port_size(operation: Operation, port: Port, attrs: Mapping[str, Any]) -> int:
    """The number of values in a port. A file's word for it is checked before it is acted on."""
    if not port.is_list:
        return 1
    name = port.count_attribute or port.dtype
    value = attrs.get(name, operation.defaults.get(name))
    size = value if not port.mixed else len(value) if isinstance(value, tuple | list) else None
    if not isinstance(size, int) or not 0 <= size <= limits.OUTPUTS:
        raise ValueError(
            f"the attribute {name!r} must give at most {limits.OUTPUTS:,} outputs, but is {value!r}"
        )
    return size


def describe(node: Node) -> str:
    return f"{node.op} node {node.name!r}"


def failure(node: str, error: BaseException) -> Exception:
    """What either engine raises for an error in the function of the node so described."""
    kind = next((x for x in _ERROR_CLASSES if isinstance(error, x)), ValueError)
    return kind(f"{node}: {error}")


def dead_fetch(fetch: Output) -> ValueError:
    return ValueError(
        f"the fetch {fetch.name!r} is dead: with these feeds, it is on the side of a Switch that "
        "is not taken"
    )


def _listed(names: Sequence[str], most: int = 10) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def senders(node: Node, fed: frozenset[Key]) -> Iterator[Node]:
    """The nodes that send tokens to this one."""
    for x in node.inputs:
        if x is not None and (x.node, x.index) not in fed:
            yield x.node
    for source in node.control_inputs:
        if source.op not in PLACEHOLDERS or (source, 0) not in fed:
            yield source


def _needed(graph: Network, roots: list[Node], fed: frozenset[Key]) -> list[Node]:
    """The roots and all that they depend on, in the order that a depth-first search leaves them."""
    sends = functools.cache(lambda: transfers.ends(graph._by_name.values(), transfers.SEND))
    order: list[Node] = []
    finished: dict[Node, bool] = {}
    for root in roots:  # The list grows by the sources of back edges.
        stack = [root]
        while stack:
            node = stack[-1]
            if node in finished:
                stack.pop()
                if not finished[node]:
                    finished[node] = True
                    order.append(node)
                continue
            finished[node] = False
            sources = list(senders(node, fed))
            if node.op == transfers.RECEIVE and (send := sends().get(transfers.channel(node))):
                sources.append(send)
            for source in reversed(sources):
                if is_back_edge(source, node):
                    roots.append(source)
                elif source not in finished:
                    stack.append(source)
                elif not finished[source]:
                    raise ValueError(
                        f"{describe(node)} and {describe(source)} are on a cycle without a "
                        "NextIteration that leads to a Merge"
                    )
    return order


def _check_feeds(fed: Iterable[Key]) -> None:
    """Refuse a feed inside a loop. Any one path back to a source tells a node's depth."""
    depths: dict[Node, int] = {}
    for start, index in fed:
        path: list[Node] = []
        node: Node | None = start
        while node is not None and node not in depths:
            depths[node] = 0
            path.append(node)
            sources = () if node.op in PLACEHOLDERS else senders(node, frozenset())
            node = next((x for x in sources if not is_back_edge(x, path[-1])), None)
        depth = 0 if node is None else depths[node]
        for node in reversed(path):
            depths[node] = depth = depth + (node.op == "Enter") - (node.op == "Exit")
        if depths[start] > 0:
            raise ValueError(f"cannot feed {Output(start, index).name!r}, which is inside a loop")


def _check_support(nodes: Iterable[Node]) -> None:
    users: dict[str, list[str]] = {}
    for node in nodes:
        if node.op not in OPERATIONS:
            called = node.attrs[FUNCTIONS].unknown_ops if FUNCTIONS in node.attrs else None
            for op in called or [node.op]:
                users.setdefault(f"op {op}", []).append(node.name)
            continue
        for value in node.attrs.values():
            for x in value if type(value) is tuple else (value,):
                if type(x) is Foreign:
                    users.setdefault(x.description, []).append(node.name)
    if users:
        lines = [f"  {k}: {_listed(list(dict.fromkeys(x)), 3)}" for k, x in sorted(users.items())]
        raise UnsupportedError(
            "\n".join(["the fetches need what is not supported, in these nodes:", *lines])
            + "\nFeed the outputs of those nodes, or fetch what does not depend on them."
        )


def _check_edges(nodes: Sequence[Node], fetches: Sequence[Output], fed: frozenset[Key]) -> None:
    """That each input exists, and has the dtype that the node's attributes call for."""
    produced = {node: _output_dtypes(node) for node in nodes}
    for node in nodes:
        for slot, (x, wanted) in enumerate(zip(node.inputs, _input_dtypes(node), strict=True)):
            if x is None:
                raise ValueError(
                    f"input {slot} of {describe(node)} is still empty: fill it with next_iteration"
                )
            if x.node not in produced and x.node.op in OPERATIONS:
                produced[x.node] = _output_dtypes(x.node)
            if x.node not in produced:
                continue
            if x.index >= len(produced[x.node]):
                raise ValueError(f"{describe(node)} takes {x.name!r}, but there is no such output")
            given = produced[x.node][x.index]
            if wanted is not None and not same_dtype(given, wanted):
                raise TypeError(
                    f"input {slot} of {describe(node)} must be {wanted}, but {x.name!r} is {given}"
                )
    for x in fetches:
        if x.key not in fed and x.index >= len(produced[x.node]):
            raise ValueError(f"cannot fetch {x.name!r}: {describe(x.node)} has no such output")


def _output_dtypes(node: Node) -> list[Any]:
    try:
        output_count(node)
    except ValueError as error:
        raise ValueError(f"{describe(node)}: {error}") from None
    dtypes = node.dtypes
    if not all(isinstance(x, np.dtype | Opaque | Foreign) for x in dtypes):
        raise ValueError(f"{describe(node)} has an attribute that should be a dtype, and is not")
    return dtypes


def _input_dtypes(node: Node) -> list[Any]:
    """None for an input whose dtype the node leaves open."""
    operation = OPERATIONS[node.op]
    try:
        groups = operation.grouped(node.inputs)
    except ValueError:
        raise ValueError(f"{describe(node)} cannot take {len(node.inputs)} inputs") from None
    if node.op == "Merge" and not node.inputs:
        raise ValueError(f"{describe(node)} has no inputs")
    dtypes: list[Any] = []
    for port, group in zip(operation.inputs, groups, strict=True):
        dtype: Any = node.attrs.get(port.dtype, port.fixed)
        count = len(group) if port.is_list else 1
        is_listed = port.mixed and isinstance(dtype, tuple) and len(dtype) == count
        dtypes += dtype if is_listed else [None if port.mixed else dtype] * count
    return dtypes


def _assign_frames(plan: Plan) -> None:
    for node in plan.nodes:
        frame = _common_frame(plan, node)
        if node.op == "Enter":
            frame = _child(frame, node)
        elif node.op in ("Exit", "NextIteration") and frame.parent is None:
            raise ValueError(f"{describe(node)} is outside any loop: no Enter leads to it")
        plan.frames[node] = frame
        frame.nodes.append(node)
    for node in plan.nodes:
        if node.op == "Merge":
            for source in senders(node, plan.fed):
                if plan.output_frame(source) is not plan.frames[node]:
                    raise _mixed_frames(node, source, plan.output_frame(source), plan.frames[node])


def _keep_trips_in_order(plan: Plan) -> None:
    """In loops that write variables or draw numbers, so that timing does not decide the results."""
    for frame in {plan.frames[node] for node in plan.nodes if node.op in CHANGES}:
        while frame.parent:
            frame.parallel_iterations, frame = 1, frame.parent


def _common_frame(plan: Plan, node: Node) -> Frame:
    """The frame of all a node's inputs, leaving out back edges."""
    sources = list(senders(node, plan.fed))
    is_fed = bool(plan.fed) and any(x.key in plan.fed for x in plan.inputs(node))
    frame = plan.root if is_fed or not sources else None
    for source in sources:
        if not is_back_edge(source, node):
            found = plan.output_frame(source)
            frame = frame or found
            if found is not frame:
                raise _mixed_frames(node, source, found, frame)
    if frame is None:
        raise ValueError(f"{describe(node)} has only back edges: no Enter leads to it")
    return frame


def _mixed_frames(node: Node, source: Node, found: Frame, expected: Frame) -> ValueError:
    return ValueError(
        f"{describe(node)} has inputs from different frames: {source.name!r} comes from {found}, "
        f"and another from {expected}. Values get into a loop by Enter, and out of it by Exit"
    )


def _child(parent: Frame, enter: Node) -> Frame:
    name = enter.attrs.get("frame_name")
    parallel = enter.attrs.get("parallel_iterations", PARALLEL_ITERATIONS)
    if not isinstance(name, str) or not name:
        raise ValueError(f"{describe(enter)} does not name a frame")
    if not isinstance(parallel, int) or parallel < 1:
        raise ValueError(f"parallel_iterations of {describe(enter)} is {parallel!r}, not positive")
    if name not in parent.children:
        if parent.depth == limits.NESTING:
            raise ValueError(f"{describe(enter)} nests loops more than {limits.NESTING} deep")
        parent.children[name] = Frame(name, parent, parent.depth + 1, parallel)
    return parent.children[name]
