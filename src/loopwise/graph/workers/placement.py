"""A device for every node of a plan.

A node keeps the device that it was given, with one exception. Tensor arrays, stacks and variables
change in place, and a list would be sent whole for each new element. So these *containers* never
travel: all the nodes that pass or use one are tied together, and go where the first of them is
placed. A node without a device joins the nearest one that has one, by data edges if it can.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from loopwise.graph import state
from loopwise.graph.nodes import Node, Output
from loopwise.graph.operations.registry import OPERATIONS
from loopwise.graph.plan import Plan
from loopwise.graph.values import Opaque

FOLLOWERS = frozenset({"Enter", "NextIteration"})
"""These are copied to the devices of their users, as their edges skip or repeat iterations."""

Pairs: TypeAlias = Iterable[tuple[Node, Node]]


def place(plan: Plan) -> dict[Node, str]:
    """For the plan's nodes, and those that are fed. It is "" for all, or for none."""
    nodes = [*sorted({node for node, _ in plan.fed}, key=lambda x: x.name), *plan.nodes]
    ties = _neighbours(_ties(plan))
    devices: dict[Node, str] = {}

    def assign(node: Node, device: str) -> list[Node]:
        """The nodes that this places."""
        if node in devices:
            return []
        devices[node], group = device, [node]
        for member in group:
            for other in ties[member]:
                if other not in devices:
                    devices[other] = device
                    group.append(other)
        return group

    for node in nodes:
        if node.device:
            assign(node, node.device)
    data = [(x.node, node) for node in plan.nodes for x in plan.inputs(node)]
    control = [(x, node) for node in plan.nodes for x in plan.control_inputs(node)]
    for neighbours in _neighbours(data), _neighbours(data + control):
        frontier = deque(devices)
        while frontier:
            node = frontier.popleft()
            for other in neighbours[node]:
                frontier += assign(other, devices[node])
    first = next(iter(devices.values()), "")
    return {node: devices.get(node, first) for node in nodes}


def _neighbours(pairs: Pairs) -> dict[Node, list[Node]]:
    neighbours: dict[Node, list[Node]] = defaultdict(list)
    for a, b in pairs:
        neighbours[a].append(b)
        neighbours[b].append(a)
    return neighbours


def _ties(plan: Plan) -> Iterator[tuple[Node, Node]]:
    """The pairs of nodes that must be on one device."""
    handles = state.holders(plan.nodes)
    yield from ((x, handles[state.name_of(x)]) for x in plan.nodes if x.op == state.HANDLE)
    containers: set[Output] = set()
    for node in plan.nodes:
        has_handles = _makes_old_handle(node) or not containers.isdisjoint(node.inputs)
        containers.update(
            x
            for x, dtype in zip(node.outputs, node.dtypes, strict=True)
            if isinstance(dtype, Opaque) and (has_handles or dtype is not Opaque.string)
        )
    for node in plan.nodes:
        awaited = [Output(x) for x in plan.control_inputs(node) if x.op in FOLLOWERS]
        yield from ((x.node, node) for x in (*plan.inputs(node), *awaited) if x in containers)


def _makes_old_handle(node: Node) -> bool:
    """The handles of the first tensor arrays and stacks had the dtype of strings."""
    operation = OPERATIONS[node.op]
    return operation.stateful and any(x.fixed is Opaque.string for x in operation.outputs)
