"""A graph's nodes into a file. The same graph always gives the same bytes."""

import os
from collections.abc import Iterable
from pathlib import Path

from loopwise.graph import state
from loopwise.graph.foreign import FUNCTIONS
from loopwise.graph.graphdef import snapshots
from loopwise.graph.graphdef.attributes import encode
from loopwise.graph.graphdef.files import save_message
from loopwise.graph.graphdef.reading import SCALAR_PLACEHOLDERS
from loopwise.graph.naming import Namespace
from loopwise.graph.nodes import Node
from loopwise.graph.operations.registry import OPERATIONS
from loopwise.graph.schema import FunctionDefLibrary, GraphDef, Proto

RETIRED_EARLY = frozenset({"BatchNormWithGlobalNormalization", "TopK"})
"""The supported ops that TensorFlow retired before it had scalar placeholders."""


def write(graph: Namespace, path: str | os.PathLike[str]) -> None:
    """Save as text if the suffix is one such as `.pbtxt`, and otherwise in the binary format."""
    message, nodes = GraphDef(), graph._by_name.values()
    try:
        for node in nodes:
            _encode_node(node, message.node.add())
        handles = state.holders(x for x in nodes if x.op == state.HANDLE)
        kept = graph._store.values.items()
        snapshots.add(message, {handles[k].name: x for k, x in kept if k in handles})
        _add_functions(nodes, message)
        _set_version(message)
        save_message(message, Path(path))
    except ValueError as error:
        raise ValueError(f"cannot save {os.fspath(path)!r}: {error}") from None


def _encode_node(node: Node, message: Proto) -> None:
    message.name, message.op, message.device = node.name, node.op, node.device
    for slot, x in enumerate(node.inputs):
        if x is None:
            raise ValueError(f"input {slot} of {node.op} node {node.name!r} is still empty")
        message.input.append(x.name if x.index else x.node.name)
    message.input.extend(f"^{x.name}" for x in node.control_inputs)
    for name, value in node.attrs.items():
        try:
            if name != FUNCTIONS:
                encode(value, message.attr[name])
        except (TypeError, ValueError) as error:
            raise ValueError(f"attribute {name!r} of node {node.name!r}: {error}") from None


def _set_version(message: Proto) -> None:
    """TensorFlow refuses an op in a file that is as new as the version that retired it.

    So a file claims the first version that has scalar placeholders, unless it may hold an op that
    is older still. Its placeholders then need their shapes noted a second time.
    """
    is_old = any(x.op in RETIRED_EARLY or x.op not in OPERATIONS for x in message.node)
    message.versions.producer = 1 if is_old else SCALAR_PLACEHOLDERS
    for node in message.node if is_old else ():
        if node.op == "Placeholder" and "shape" in node.attr:
            node.attr["_output_shapes"].list.shape.append(node.attr["shape"].shape)


def _add_functions(nodes: Iterable[Node], message: Proto) -> None:
    """The libraries that came with nodes which could not be inlined."""
    functions: dict[str, Proto] = {}
    for encoded in dict.fromkeys(x.attrs[FUNCTIONS].encoded for x in nodes if FUNCTIONS in x.attrs):
        for function in FunctionDefLibrary.FromString(encoded).function:
            if functions.setdefault(function.signature.name, function) != function:
                raise ValueError(f"two different functions are named {function.signature.name!r}")
    for function in functions.values():
        message.library.function.append(function)
