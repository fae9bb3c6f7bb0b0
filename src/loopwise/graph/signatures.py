"""The inputs and outputs of a loaded graph: those that a model declares, or the evident ones."""

from collections.abc import Mapping
from typing import NamedTuple

from loopwise.graph import state
from loopwise.graph.nodes import Node, Output
from loopwise.graph.operations.registry import OPERATIONS
from loopwise.graph.plan import PLACEHOLDERS, output_count
from loopwise.graph.wiring import Wiring

DEFAULT = "serving_default"
REPEATED = "_repeated"
"""The attribute of a node whose work a loop has taken over, so that it is no result itself."""


class Signature(NamedTuple):
    """One way to call a model. Each side maps the model's own keys to the names of outputs."""

    inputs: dict[str, str]
    outputs: dict[str, str]


def choose(graph: Wiring, signatures: Mapping[str, Signature], name: str | None) -> Signature:
    """Without a name: the default or only one, and nothing if there are several others."""
    if name is not None and name not in signatures:
        known = f"only {', '.join(map(repr, signatures))}" if signatures else "nor any other"
        raise ValueError(f"it has no signature {name!r}, {known}")
    if name is None and len(signatures) < 2:
        return next(iter(signatures.values()), None) or _evident(graph)
    return signatures.get(DEFAULT if name is None else name, Signature({}, {}))


def _evident(graph: Wiring) -> Signature:
    """The placeholders, and the outputs of the nodes that nothing uses."""
    nodes = graph._by_name.values()
    used = {x.node for node in nodes for x in node.inputs if x is not None}
    used.update(x for node in nodes for x in node.control_inputs)
    last = [node for node in nodes if node not in used and _is_result(graph, node)]
    inputs = [node for node in nodes if node.op in PLACEHOLDERS]
    outputs = [node for node in last if node.op != "Exit"] or last
    return Signature(*({x.name: Output(x).name for x in side} for side in (inputs, outputs)))


def _is_result(graph: Wiring, node: Node) -> bool:
    """Unlike the leavings of control flow and of variables."""
    if (
        node.op in PLACEHOLDERS
        or REPEATED in node.attrs
        or _is_pivot(node)
        or _is_of_a_variable(node)
    ):
        return False
    try:
        has_outputs = node.op not in OPERATIONS or output_count(node) > 0
        loops = len(graph._loops_around(node))
        return has_outputs and (loops <= 1 if node.op == "Exit" else loops == 0)
    except (TypeError, ValueError):  # A run that needs the node will say what is wrong with it.
        return False


def _is_pivot(node: Node) -> bool:
    """Whether it only marks a side of a conditional, and so is dead when the other is taken."""
    source = next(iter(node.inputs), None) if node.op == "Identity" else None
    return (node if source is None else source.node).op == "Switch"


def _is_of_a_variable(node: Node) -> bool:
    """Whether TensorFlow adds it with each variable, under the variable's name."""
    source = next(iter(node.inputs), None)
    handle = source is not None and state.variable_of(source)
    is_own = handle and f"{node.name}/".startswith(f"{state.name_of(handle)}/")
    return node.op == state.HANDLE or bool(is_own)
