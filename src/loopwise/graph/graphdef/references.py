"""Old-style variables, rewritten in a file's message as resource variables.

An old variable's output is a *reference*. Some ops write through one and pass it on, some only pass
it on, and all others read it at the time that they run. So each reference becomes a handle, and
each op of the last kind gets a read that waits for whatever the op waits for.

TensorFlow's Python gives most ops a variable's *snapshot* instead: an `Identity` such as `v/read`.
That shares the variable's memory, so an op that comes after a write sees the new value through it.
Such an op is first given the reference itself.

A node keeps its name, and if it can be fetched, gives the variable's value as it did.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from loopwise.graph.graphdef.files import source_of
from loopwise.graph.graphdef.tensors import dtype_number
from loopwise.graph.naming import unused
from loopwise.graph.schema import REFERENCE, AttrValue, Proto
from loopwise.graph.searching import reached
from loopwise.graph.values import Opaque

VARIABLES = frozenset({"Variable", "VariableV2"})

_RESOURCE = AttrValue(type=dtype_number(Opaque.resource))
_ROUTES = frozenset({"RefEnter", "RefNextIteration", "RefSwitch"})
_RELAYS = _ROUTES | {"RefExit", "RefIdentity", "RefMerge"}
_ASSIGNS = re.compile("Assign(Add|Sub)?")
_UPDATES = re.compile(r"(Sparse)?Apply\w+|Scatter(Nd\w+|Update|Add|Sub|Mul|Div|Min|Max)")
_QUERIES = {"IsVariableInitialized": "VarIsInitializedOp", "CountUpTo": "ResourceCountUpTo"}
_OPTIMIZERS = {
    **dict.fromkeys(["AddSign", "Adagrad", "Momentum", "PowerSign", "ProximalAdagrad"], 2),
    **dict.fromkeys(["AdaMax", "Adadelta", "AdagradDA", "Adam", "Ftrl", "RMSProp"], 3),
    "CenteredRMSProp": 4,
}
"""How many variables each updates. They do not run here, but must be right when saved again."""


def use_resources(graph: Proto) -> None:
    if any(node.op in VARIABLES for node in graph.node):
        _Rewriter(graph).bypass_snapshots()
        _Rewriter(graph).run()


def _resource_form(op: str) -> str | None:
    """Of an op that writes through its first input."""
    if _ASSIGNS.fullmatch(op):
        return f"{op}VariableOp"
    is_update = _UPDATES.fullmatch(op) and op != "ScatterNdNonAliasingAdd"
    return f"Resource{op}" if is_update or op == "StridedSliceAssign" else None


def _is_first(source: Proto, node: Proto) -> bool:
    """Whether the node's first input is an output of `source`."""
    name, index = source_of(node.input[0])
    return name == source.name and index is not None


def _references_of(node: Proto) -> int:
    """How many of its first inputs are references, if it takes any."""
    optimizer = node.op.partition("Apply")[2].removesuffix("V2")
    return len(node.input) if node.op == "RefMerge" else _OPTIMIZERS.get(optimizer, 1)


class _Rewriter:
    def __init__(self, graph: Proto) -> None:
        self.graph, self.nodes = graph, list(graph.node)
        self.by_name = {node.name: node for node in self.nodes}
        self.taken = set(self.by_name)
        self.users: dict[str, list[Proto]] = defaultdict(list)
        for node in self.nodes:
            for text in node.input:
                self.users[source_of(text)[0]].append(node)
        self.handles: dict[str, str] = {}
        """For each node that gives references, the one that now gives them as handles."""
        self.dtypes: dict[str, Proto] = {}
        self.merges = {node.name for node in self.nodes if node.op == "RefMerge"}

    def bypass_snapshots(self) -> None:
        for variable in (node for node in self.nodes if node.op in VARIABLES):
            references = self.reached(
                [variable], lambda x, y: _is_first(x, y) and self.passes_on(y)
            )
            writes = [node for node in references.values() if _resource_form(node.op)]
            self.bypass_snapshot(variable, self.reached(writes, lambda x, y: True))

    def bypass_snapshot(self, variable: Proto, later: Mapping[str, Proto]) -> None:
        """For the nodes that are `later` than a write. Each route to them gets a twin."""

        def shares(source: Proto, node: Proto) -> bool:
            if source.name == variable.name:
                return node.op == "Identity" and len(node.input) == 1 and _is_first(source, node)
            is_constant = node.op == "Enter" and "is_constant" in node.attr
            is_route = node.op == "Switch" or (is_constant and node.attr["is_constant"].b)
            is_early = node.op == "Identity" and node.name not in later
            return (is_route or is_early) and _is_first(source, node)

        sharing, twins = self.reached([variable], shares), dict[str, str]()
        pending = [node for name, node in later.items() if name not in sharing]
        for node in pending:  # The list grows by the twins.
            for slot, (name, index) in enumerate(map(source_of, list(node.input))):
                if index is None or name not in sharing or name == variable.name:
                    continue
                if _is_first(variable, source := sharing[name]):
                    twins[name] = variable.name
                elif name not in twins:
                    pending.append(twin := self.graph.node.add())
                    twin.CopyFrom(source)
                    twin.name, twin.op = self.fresh(source, "reference"), f"Ref{source.op}"
                    twins[name] = twin.name
                node.input[slot] = f"{twins[name]}:{index}"

    def reached(
        self, starts: Iterable[Proto], follows: Callable[[Proto, Proto], bool]
    ) -> dict[str, Proto]:
        """By name: `starts`, and what comes after them along edges that `follows` accepts."""

        def followers(name: str) -> list[str]:
            return [x.name for x in self.users[name] if follows(self.by_name[name], x)]

        return {name: self.by_name[name] for name in reached((x.name for x in starts), followers)}

    def run(self) -> None:
        pending = [node for node in self.nodes if node.op in VARIABLES]
        while pending:
            if (node := pending.pop()).name not in self.handles:
                dtype = node.attr["dtype" if node.op in VARIABLES else "T"].type
                self.dtypes[node.name] = AttrValue(type=dtype % REFERENCE)
                is_route = node.op in _ROUTES
                self.handles[node.name] = node.name if is_route else self.fresh(node, "handle")
                users = self.users[node.name]
                pending += (x for x in users if self.passes_on(x) and self.takes_reference(x))
        for node in self.nodes:
            is_query = node.op in _QUERIES and self.takes_reference(node)
            self.connect(node, is_query or node.name in self.handles)
            if is_query:
                node.op = _QUERIES[node.op]
                node.attr.pop("dtype", None)
            elif node.name in self.handles:
                self.rewrite(node)

    def passes_on(self, node: Proto) -> bool:
        """A `RefMerge` that is only read had better merge values, which can be compiled."""
        if node.op == "RefMerge":
            return any(x.op in _RELAYS or _resource_form(x.op) for x in self.users[node.name])
        return node.op in _RELAYS or _resource_form(node.op) is not None

    def takes_reference(self, node: Proto) -> bool:
        return any(map(self.is_reference, node.input[: _references_of(node)]))

    def is_reference(self, text: str) -> bool:
        name, index = source_of(text)
        return name in self.handles and index is not None and not (index and name in self.merges)

    def connect(self, node: Proto, wants_handle: bool) -> None:
        inputs = list(node.input)
        for slot, text in enumerate(inputs):
            name, index = source_of(text)
            if name not in self.handles or index is None:
                continue
            handle, others = f"{self.handles[name]}:{index}", inputs[:slot] + inputs[slot + 1 :]
            if (wants_handle and slot < _references_of(node)) or not self.is_reference(text):
                node.input[slot] = handle
            elif others or self.handles[name] == name:
                is_merge = node.op in ("Merge", "RefMerge")
                waits = dict.fromkeys(f"^{source_of(x)[0]}" for x in others if not is_merge)
                read = self.add(node, self.fresh(node, "read"), "ReadVariableOp", [handle, *waits])
                read.attr["dtype"].CopyFrom(self.dtypes[name])
                node.input[slot] = read.name

    def rewrite(self, node: Proto) -> None:
        op, name = node.op, node.name
        if op in _ROUTES:
            _carry_handles(node)
            return
        twin = self.graph.node.add()
        twin.CopyFrom(node)
        twin.name = self.handles[name]
        if op in VARIABLES:
            _make_handle(twin, name)
        elif op in _RELAYS:
            _carry_handles(twin)
        else:
            _make_write(twin, self.fresh(node, "write"))
            after = [node.input[0], f"^{twin.name}"]
            self.add(node, self.handles[name], "Identity", after, attr={"T": _RESOURCE})
        node.op = "ReadVariableOp"
        node.input[:] = [self.handles[name]]
        node.attr.clear()
        node.attr["dtype"].CopyFrom(self.dtypes[name])

    def add(self, beside: Proto, name: str, op: str, inputs: list[str], **rest: Any) -> Proto:
        return self.graph.node.add(name=name, op=op, input=inputs, device=beside.device, **rest)

    def fresh(self, node: Proto, role: str) -> str:
        self.taken.add(name := unused(f"{node.name}/{role}", self.taken))
        return name


def _carry_handles(node: Proto) -> None:
    node.op = node.op.removeprefix("Ref")
    node.attr["T"].CopyFrom(_RESOURCE)


def _make_handle(node: Proto, name: str) -> None:
    if node.op == "Variable" and not node.attr["shape"].shape.dim:  # It could not say "unknown".
        node.attr["shape"].shape.unknown_rank = True
    node.op = "VarHandleOp"
    node.attr["shared_name"].s = node.attr["shared_name"].s or name.encode()


def _make_write(node: Proto, name: str) -> None:
    if node.op == "Assign" and "validate_shape" not in node.attr:
        node.attr["validate_shape"].b = True
    if _ASSIGNS.fullmatch(node.op) or re.match("Scatter(?!Nd)", node.op):
        node.attr["dtype"].CopyFrom(node.attr["T"])
        del node.attr["T"]
        node.attr.pop("use_locking", None)
    node.name, node.op = name, _resource_form(node.op)
