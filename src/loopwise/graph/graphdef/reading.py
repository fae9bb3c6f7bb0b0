"""A file's nodes into a graph, with the conventions of old files brought up to date."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from loopwise.collector import collection_paused
from loopwise.graph import state, values
from loopwise.graph.foreign import FUNCTIONS
from loopwise.graph.graphdef import models, references, snapshots
from loopwise.graph.graphdef.functions import FunctionLibrary, Template
from loopwise.graph.graphdef.inlining import Inliner
from loopwise.graph.graphdef.tensors import decode_shape
from loopwise.graph.naming import Namespace
from loopwise.graph.nodes import Network, Node, Output, TensorShape
from loopwise.graph.schema import Proto
from loopwise.graph.signatures import Signature

SCALAR_PLACEHOLDERS = 22
"""Before this version of GraphDef, a placeholder's empty shape meant that it was not known."""


def read(path: str | os.PathLike[str], graph: Namespace) -> dict[str, Signature]:
    """Add a file's nodes to a graph, under their own names, and give its variables their values."""
    message, signatures, saved = models.read(Path(path))
    saved |= snapshots.take(message)
    references.use_resources(message)
    _add_nodes(message, graph)
    graph._store.commit(dict(_restored(graph, *pair) for pair in saved.items()))
    for name, signature in signatures.items():
        try:
            for side in signature:
                side.update({key: graph.output(x).name for key, x in side.items()})
        except ValueError as error:
            raise ValueError(f"the signature {name!r} is broken: {error}") from None
    return signatures


def _restored(graph: Namespace, node: str, value: Any) -> tuple[str, Any]:
    """The name of the variable that a node stands for, and its saved value, checked against it."""
    if not (handle := state.variable_of(graph.output(node))):
        raise ValueError(f"a value is saved for {node!r}, which is not a variable")
    name, dtype, shape = state.name_of(handle), handle.attrs.get("dtype"), state.shape_of(handle)
    is_alike = isinstance(value, np.ndarray) and values.same_dtype(values.dtype_of(value), dtype)
    if not is_alike or not values.may_equal(value.shape, shape):
        raise ValueError(f"the saved value of {name!r} must have dtype {dtype} and shape {shape}")
    return name, value


@collection_paused()
def _add_nodes(message: Proto, graph: Network) -> None:
    library, inliner = FunctionLibrary(message), Inliner(graph)
    version = message.versions.producer or message.version
    nodes = []
    for definition in message.node:
        template = library.template(definition)
        if template.op in ("Placeholder", "PlaceholderV2", "_Arg", "_Retval"):
            _update_boundary(template, definition, version)
        elif template.unknown_ops:
            if functions := library.kept(template):
                template.attrs[FUNCTIONS] = functions
            template.call = None
        nodes.append(node := inliner.insert(definition.name, template))
        if node.op == "Placeholder":
            node.shapes = [node.attrs["shape"].dims]
    for node, definition in zip(nodes, message.node, strict=True):
        for text in definition.input:
            _connect(node, text)
    inliner.finish()


def _update_boundary(template: Template, definition: Proto, version: int) -> None:
    """Make every kind of input a `Placeholder` with a shape, and a marked result an `Identity`."""
    attrs = template.attrs
    if template.op == "_Retval":
        attrs.pop("index", None)
        template.op = "Identity"
        return
    shape = attrs.get("shape")
    dims = shape.dims if isinstance(shape, TensorShape) else None
    if template.op == "Placeholder" and dims == () and version < SCALAR_PLACEHOLDERS:
        dims = None
    if dims is None and "_output_shapes" in definition.attr:
        dims = next(map(decode_shape, definition.attr["_output_shapes"].list.shape), None)
    if (dtype := attrs.get("T" if template.op == "_Arg" else "dtype")) is None:
        raise ValueError(f"{template.op} node {definition.name!r} has no dtype")
    template.op, template.attrs = "Placeholder", {"dtype": dtype, "shape": TensorShape(dims)}


def _connect(node: Node, text: str) -> None:
    """Add the edge that `name`, `name:k` or `^name` stands for."""
    name, colon, index = text.removeprefix("^").rpartition(":")
    if not (colon and index.isdecimal()):
        name, index = text.removeprefix("^"), "0"
    source = node.graph._by_name.get(name)
    if source is None:
        raise ValueError(
            f"node {node.name!r} takes {text!r}, which is not in the file: it may be truncated"
        )
    if text.startswith("^"):
        node.control_inputs.append(source)
    else:
        node.inputs.append(Output(source, int(index)))
