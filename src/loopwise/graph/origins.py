"""A node's device, carried through raising, differentiation and lowering as a source location.

Every transform gives the ops that it makes the location of the op that they come from. So the nodes
of a gradient can be placed with the nodes that they differentiate, and no transform knows of it.
"""

import contextlib
from collections.abc import Iterator

from loopwise import ir
from loopwise.errors import Location
from loopwise.graph.nodes import Node

_NODE = "<node "


@contextlib.contextmanager
def marking(node: Node) -> Iterator[None]:
    """Make a placed node the outermost caller of the ops that are emitted meanwhile."""
    builder = ir.current()
    outer = builder.location
    if node.device:
        builder.location = Location.under(outer, Location(f"{_NODE}{node.name}>", 0, node.device))
    try:
        yield
    finally:
        builder.location = outer


def device_of(location: Location | None) -> str:
    while location and not location.file.startswith(_NODE):
        location = location.caller
    return location.function if location else ""
