"""A file's functions, decoded into bodies that are ready to be copied.

A function is decoded once for each set of attributes that it is called with, and keeps only the
nodes that its results and side effects need. Its size with all its calls inlined is known before
anything is copied, so recursion and blow-up are refused at once.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from loopwise.graph import limits
from loopwise.graph.foreign import Functions
from loopwise.graph.graphdef.attributes import Decoder
from loopwise.graph.graphdef.files import needed
from loopwise.graph.operations.registry import OPERATIONS
from loopwise.graph.plan import port_size
from loopwise.graph.schema import AttrValue, Proto

# For each op that calls functions: its kind, and the attributes that name them.
_CALLERS = {
    "While": ("while", ["cond", "body"]),
    "If": ("if", ["else_branch", "then_branch"]),
    "Case": ("case", ["branches"]),
}
_CALLERS |= {f"Stateless{op}": form for op, form in _CALLERS.items()}
_CALLERS |= dict.fromkeys(["PartitionedCall", "StatefulPartitionedCall"], ("call", ["f"]))

SWITCH_N = "_SwitchN"
"""What TensorFlow lowers `Case` to: a Switch with `num_outs` outputs, one chosen by an index."""

# These differ from the plain ops only in passing on references, which `references` has removed.
_PLAIN = {f"Ref{x}": x for x in ("Switch", "Merge", "Enter", "Exit", "NextIteration", "Identity")}
# These differ only in keeping their values out of a GPU's memory.
_ON_HOST = {"_HostSend": "_Send", "_HostRecv": "_Recv"}


class Reference(NamedTuple):
    """An output of a body's node or, without a node, one of its arguments."""

    node: str | None
    position: int


@dataclass(slots=True)
class Call:
    kind: str
    bodies: list[Body]
    ports: dict[str, range] | None = None
    """The names of its outputs, if they are a function's own."""

    @property
    def dtypes(self) -> list[Any]:
        return self.bodies[-1].result_dtypes

    @property
    def unknown_ops(self) -> frozenset[str]:
        return frozenset().union(*(body.unknown_ops for body in self.bodies))


@dataclass(slots=True)
class Template:
    """A node that is not yet in a graph."""

    op: str
    attrs: dict[str, Any]
    call: Call | None
    device: str
    inputs: list[Reference] = field(default_factory=list)
    control_inputs: list[str | None] = field(default_factory=list)

    @property
    def unknown_ops(self) -> frozenset[str]:
        if self.call:
            return self.call.unknown_ops
        return frozenset(() if self.op in OPERATIONS or self.op == SWITCH_N else [self.op])


@dataclass
class Body:
    name: str
    argument_dtypes: list[Any]
    result_dtypes: list[Any]
    result_ports: dict[str, range]
    nodes: dict[str, Template] = field(default_factory=dict)
    results: list[Reference] = field(default_factory=list)
    effects: list[str] = field(default_factory=list)
    """The nodes that must run, whether or not the results need them."""
    unknown_ops: set[str] = field(default_factory=set)
    size: int = 0
    depth: int = 1

    def returns_unchanged(self, position: int) -> bool:
        """Whether a result is just the argument in the same position."""
        result = self.results[position]
        for _ in self.nodes:  # No chain of identities is longer, unless it is a cycle.
            if result.node is None:
                break
            node = self.nodes[result.node]
            if node.op != "Identity" or node.control_inputs or len(node.inputs) != 1:
                return False
            result = node.inputs[0]
        return result == Reference(None, position)


class FunctionLibrary:
    def __init__(self, graph: Proto) -> None:
        self._message = graph.library
        self._definitions = {x.signature.name: x for x in graph.library.function}
        self._renamed = {} if any(x.op == "TemporaryVariable" for x in graph.node) else _PLAIN
        self._decoder = Decoder()
        self._bodies: dict[Any, Body] = {}
        self._callers: list[str] = []
        self._decoded_size = 0

    def template(self, node: Proto, bindings: Mapping[str, Proto] | None = None) -> Template:
        """A node without its inputs. `bindings` are the attributes of the function it is in."""
        attrs = node.attr if bindings is None else _bound(node.attr, bindings)
        op = _ON_HOST.get(node.op) or self._renamed.get(node.op, node.op)
        try:
            return Template(op, self._decoder.attributes(attrs), self._call(op, attrs), node.device)
        except ValueError as error:
            if self._callers:  # One node is enough to name; a whole chain of calls is noise.
                raise
            raise ValueError(f"{node.op} node {node.name!r}: {error}") from None

    def kept(self, template: Template) -> Functions | None:
        """What a node that cannot run needs of the library, to be saved again."""
        if not self._definitions:
            return None
        return Functions(self._encoded, template.call.unknown_ops if template.call else frozenset())

    @functools.cached_property
    def _encoded(self) -> bytes:
        return bytes(self._message.SerializeToString(deterministic=True))

    def _call(self, op: str, attrs: Mapping[str, Proto]) -> Call | None:
        if op in self._definitions:
            body = self._body(op, attrs)
            return Call("call", [body], body.result_ports)
        if op not in _CALLERS:
            return None
        kind, names = _CALLERS[op]
        bodies = []
        for name in names:
            callees = _callees(attrs[name]) if name in attrs else []
            if not callees or (len(callees) > 1 and kind != "case"):
                raise ValueError(f"the attribute {name!r} must name a function")
            bodies += [self._body(x.name, x.attr) for x in callees]
        return Call(kind, bodies)

    def _body(self, name: str, attrs: Mapping[str, Proto]) -> Body:
        if name not in self._definitions:
            raise ValueError(f"the function {name!r} is not in the file")
        if name in self._callers:
            raise ValueError(f"the function {name!r} is recursive, so it cannot be inlined")
        definition = self._definitions[name]
        bindings = {
            x.name: attrs.get(x.name, x.default_value)
            for x in definition.signature.attr
            if x.name in attrs or x.HasField("default_value")
        }
        key = name, *((k, x.SerializeToString(deterministic=True)) for k, x in bindings.items())
        if key not in self._bodies:
            _check_depth(name, len(self._callers) + 1)
            self._callers.append(name)
            try:
                self._bodies[key] = body = self._decode(definition, bindings)
            finally:
                self._callers.pop()
            _check_depth(name, body.depth)
            self._decoded_size += len(definition.node_def)
            check_size(max(body.size, self._decoded_size))
        return self._bodies[key]

    def _decode(self, definition: Proto, bindings: Mapping[str, Proto]) -> Body:
        signature = definition.signature
        attrs = self._decoder.attributes(bindings)
        argument_dtypes, arguments = self._ports(signature.input_arg, attrs)
        body = Body(signature.name, argument_dtypes, *self._ports(signature.output_arg, attrs))
        if missing := [name for name in body.result_ports if name not in definition.ret]:
            raise ValueError(f"the function {body.name!r} does not return its {missing[0]!r}")
        returned = [definition.ret[name] for name in body.result_ports]
        body.effects = sorted(set(definition.control_ret.values()))
        messages = _needed(definition, returned + body.effects)
        body.nodes = {name: self.template(x, bindings) for name, x in messages.items()}
        body.size = 1 + 8 * (len(argument_dtypes) + len(body.result_dtypes))
        for name, node in body.nodes.items():
            body.size += 1 + len(messages[name].input)
            for callee in node.call.bodies if node.call else ():
                body.size += callee.size
                body.depth = max(body.depth, callee.depth + 1)
            if node.op == SWITCH_N:
                body.size += switch_size(node.attrs)
            body.unknown_ops |= node.unknown_ops
        if not body.unknown_ops:  # Their outputs have names whose order only TensorFlow knows.
            _connect(body, arguments, messages, returned)
        return body

    def _ports(self, ports: Proto, attrs: dict[str, Any]) -> tuple[list[Any], dict[str, range]]:
        """The dtypes of a function's arguments or results, and the positions under each name."""
        dtypes: list[Any] = []
        positions = {}
        for port in ports:
            count: Any = attrs.get(port.number_attr) if port.number_attr else 1
            if port.type_list_attr:
                listed = attrs.get(port.type_list_attr)
            else:
                fixed = self._decoder.value(AttrValue(type=port.type))
                listed = (attrs.get(port.type_attr) if port.type_attr else fixed,)
            is_counted = isinstance(count, int) and 0 <= count <= limits.OUTPUTS - len(dtypes)
            if not is_counted or not isinstance(listed, tuple) or any(x is None for x in listed):
                raise ValueError(f"the call gives no valid dtype or count for {port.name!r}")
            positions[port.name] = range(len(dtypes), len(dtypes) + len(listed * count))
            dtypes += listed * count
        return dtypes, positions


def check_size(size: int) -> None:
    if size > limits.INLINED_SIZE:
        raise ValueError(
            f"inlining functions would pass the limit of {limits.INLINED_SIZE:,} nodes and edges"
        )


def switch_size(attrs: Mapping[str, Any]) -> int:
    """The most nodes and edges that replace a `_SwitchN`."""
    count = attrs.get("num_outs")
    if not isinstance(count, int) or not 1 <= count <= limits.OUTPUTS or "T" not in attrs:
        raise ValueError(f"{SWITCH_N} needs a dtype, and from 1 to {limits.OUTPUTS:,} outputs")
    return 20 * count


def _check_depth(name: str, depth: int) -> None:
    if depth > limits.NESTING:
        raise ValueError(f"calls nest more than {limits.NESTING} deep, at the function {name!r}")


def _callees(value: Proto) -> list[Proto]:
    return [value.func] if value.HasField("func") else list(value.list.func)


def _bound(attrs: Mapping[str, Proto], bindings: Mapping[str, Proto]) -> dict[str, Proto]:
    """Attributes with their placeholders filled, also in those that they pass on to functions."""
    result = {}
    for name, value in attrs.items():
        if value.HasField("placeholder"):
            if value.placeholder not in bindings:
                raise ValueError(f"the call does not give the attribute {value.placeholder!r}")
            value = bindings[value.placeholder]
        elif any(x.attr for x in _callees(value)):
            value = type(value).FromString(value.SerializeToString())
            for callee in _callees(value):
                for key, passed in _bound(callee.attr, bindings).items():
                    callee.attr[key].CopyFrom(passed)
        result[name] = value
    return result


def _needed(definition: Proto, roots: list[str]) -> dict[str, Proto]:
    messages = {x.name: x for x in definition.node_def}
    if len(messages) < len(definition.node_def):
        raise ValueError(f"the function {definition.signature.name!r} has two nodes of one name")
    found = needed(messages, roots)
    return {name: x for name, x in messages.items() if name in found}


def _connect(
    body: Body, arguments: dict[str, range], messages: dict[str, Proto], returned: list[str]
) -> None:
    def resolve(text: str) -> list[Reference]:
        """The outputs that `argument`, `argument:k`, `node:port` or `node:port:k` stands for."""
        name, *rest = text.split(":")
        try:
            if name in arguments and (not rest or rest[0].isdecimal()):
                node, positions = None, arguments[name]
            else:
                node, positions = name, _port(body.nodes[name], rest.pop(0))
            return [Reference(node, k) for k in ([positions[int(*rest)]] if rest else positions)]
        except (LookupError, TypeError, ValueError):
            raise ValueError(f"the function {body.name!r} has no value {text!r}") from None

    def control(name: str) -> str | None:
        if name not in body.nodes and name not in arguments:
            raise ValueError(f"the function {body.name!r} has no node {name!r}")
        return name if name in body.nodes else None

    for name, node in body.nodes.items():
        for text in messages[name].input:
            if text.startswith("^"):
                node.control_inputs.append(control(text[1:]))
            else:
                node.inputs += resolve(text)
    body.effects = [name for name in body.effects if control(name)]
    body.results = [x for text in returned for x in resolve(text)]
    if len(body.results) != len(body.result_dtypes):
        raise ValueError(f"the function {body.name!r} does not return what its signature says")


def _port(node: Template, name: str) -> range:
    """The positions of a node's outputs of this name."""
    if node.call:
        return range(len(node.call.dtypes)) if node.call.ports is None else node.call.ports[name]
    if node.op == SWITCH_N:
        return range(node.attrs["num_outs"])
    operation = OPERATIONS[node.op]
    start = 0
    for port in operation.outputs:
        stop = start + port_size(operation, port, node.attrs)
        if port.name == name or len(operation.outputs) == 1:
            return range(start, stop)
        start = stop
    raise KeyError(name)
