"""The values of variables in a GraphDef, which has no place for them.

Each is saved as a constant and a node that assigns it, and one more node waits for all those. So
TensorFlow can set the variables by running that node. Loading sets them, and drops these nodes.
"""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from loopwise.graph.graphdef import files, tensors
from loopwise.graph.graphdef.attributes import Decoder
from loopwise.graph.naming import unused
from loopwise.graph.schema import AttrValue, Proto

RESTORE = "restore_variables"
_MARK = "_saved_variable"
"""The attribute of these nodes. That of a constant names the variable's handle."""


def add(graph: Proto, values: Mapping[str, NDArray[Any]]) -> None:
    """`values` are by the names of handles."""
    taken = {node.name for node in graph.node}

    def new(name: str, op: str, inputs: list[str], mark: str = "", **attrs: Proto) -> Proto:
        attrs[_MARK] = AttrValue(s=mark.encode())
        return graph.node.add(name=unused(name, taken), op=op, input=inputs, attr=attrs)

    writes = []
    for handle, value in values.items():
        dtype = AttrValue(type=tensors.dtype_number(value.dtype))
        constant = new(f"{handle}/saved", "Const", [], handle, dtype=dtype)
        tensors.encode_tensor(value, constant.attr["value"].tensor)
        inputs = [handle, constant.name]
        writes.append(new(f"{handle}/restore", "AssignVariableOp", inputs, dtype=dtype))
    if writes:
        new(RESTORE, "NoOp", [f"^{node.name}" for node in writes])


def take(graph: Proto) -> dict[str, Any]:
    """The inverse of `add`."""
    marked, decoder = [node for node in graph.node if _MARK in node.attr], Decoder()
    constants = {x.attr[_MARK].s.decode(): x for x in marked if x.op == "Const"}
    values = {name: decoder.value(node.attr["value"]) for name, node in constants.items()}
    files.drop_nodes(graph, {node.name for node in marked})
    return values
