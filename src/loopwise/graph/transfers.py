"""`_Send` and `_Recv`, the two ends of an edge that has been cut, and how they find each other."""

from collections.abc import Iterable
from typing import NamedTuple

from loopwise.errors import UnsupportedError
from loopwise.graph.nodes import Node

SEND, RECEIVE = "_Send", "_Recv"


class Channel(NamedTuple):
    """The attributes in which the two ends agree."""

    send_device: str
    recv_device: str
    tensor_name: str


def channel(node: Node) -> Channel:
    for name in Channel._fields:
        if not isinstance(node.attrs.get(name), str):
            raise ValueError(f"{node.op} node {node.name!r} needs a string as its {name!r}")
    return Channel(*(node.attrs[name] for name in Channel._fields))


def ends(nodes: Iterable[Node], op: str) -> dict[Channel, Node]:
    """The sends among `nodes`, or the receives."""
    found: dict[Channel, Node] = {}
    for node in (x for x in nodes if x.op == op):
        if (first := found.setdefault(channel(node), node)) is not node:
            raise ValueError(
                f"the {op} nodes {first.name!r} and {node.name!r} are on the same edge, "
                f"{channel(node).tensor_name!r}"
            )
    return found


def check_pairs(nodes: Iterable[Node]) -> None:
    """That the nodes of a whole run have both ends of each edge, with one dtype."""
    transfers = [x for x in nodes if x.op in (SEND, RECEIVE)]
    sends, receives = ends(transfers, SEND), ends(transfers, RECEIVE)
    for node in transfers:
        edge = channel(node)
        if edge not in sends or edge not in receives:
            raise ValueError(
                f"{node.op} node {node.name!r} is on the edge {edge.tensor_name!r} from "
                f"{edge.send_device!r} to {edge.recv_device!r}, whose other end is not in the "
                "run. To run partitions, import them all into one graph"
            )
        sent, wanted = sends[edge].attrs.get("T"), receives[edge].attrs["tensor_type"]
        if str(sent) != str(wanted):
            raise TypeError(f"{RECEIVE} node {receives[edge].name!r} wants {wanted}, not {sent}")


def refuse_compiling(nodes: Iterable[Node]) -> None:
    for node in (x for x in nodes if x.op in (SEND, RECEIVE)):
        raise UnsupportedError(
            f"{node.op} node {node.name!r} is on an edge between devices, which cannot be "
            "compiled or differentiated.",
            "Use the graph from which the partitions were made.",
        )
