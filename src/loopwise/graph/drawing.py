"""A graph as a Graphviz picture: loops are nested boxes, and control edges are dashed."""

from __future__ import annotations

import html
from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from loopwise.graph.nodes import Node
from loopwise.graph.plan import PLACEHOLDERS, is_back_edge

if TYPE_CHECKING:
    import graphviz

NODES = 1_000
"""The most nodes in a picture. Graphviz takes minutes for more, and nobody could read it."""
LABEL = 48
"""The most characters in a line of a label."""

_COLORS = {
    **dict.fromkeys(PLACEHOLDERS, "#c8e6c9"),
    **dict.fromkeys(["Enter", "Exit", "NextIteration"], "#bbdefb"),
    **dict.fromkeys(["Switch", "Merge", "LoopCond", "ControlTrigger"], "#ffe0b2"),
    "Const": "#eeeeee",
}


def draw(loops: Mapping[Node, tuple[str, ...]]) -> graphviz.Digraph:
    """`loops` has, for each node, the names of the frames around it, outermost first."""
    try:
        import graphviz
    except ImportError:
        raise ImportError("drawing a graph needs graphviz: pip install 'loopwise[viz]'") from None
    if len(loops) > NODES:
        raise ValueError(f"a picture has at most {NODES:,} nodes, but the graph has {len(loops):,}")
    font = {"fontname": "Helvetica", "fontsize": "11"}
    picture = graphviz.Digraph(
        graph_attr={**font, "ranksep": "0.3", "nodesep": "0.2", "newrank": "true"},
        node_attr={**font, "shape": "box", "style": "rounded,filled", "height": "0.3"},
        edge_attr={**font, "fontsize": "9", "arrowsize": "0.6"},
    )
    ids = {node: f"n{k}" for k, node in enumerate(loops)}

    def fill(box: graphviz.Digraph, nodes: list[Node], depth: int) -> None:
        inner = defaultdict(list)
        for node in nodes:
            if len(loops[node]) > depth:
                inner[loops[node][depth]].append(node)
            else:
                box.node(ids[node], _label(node), fillcolor=_COLORS.get(node.op, "white"))
        for name, members in inner.items():
            style = {"label": f"<{_text(name)}>", "labeljust": "l", "color": "#1565c0"}
            cluster = graphviz.Digraph(f"cluster_{depth}_{ids[members[0]]}", graph_attr=style)
            fill(cluster, members, depth + 1)
            box.subgraph(cluster)

    fill(picture, list(loops), 0)
    for node in loops:
        for x in node.inputs:
            if x is not None:
                picture.edge(ids[x.node], ids[node], **_edge_style(x.node, x.index, node))
        for source in node.control_inputs:
            picture.edge(ids[source], ids[node], style="dashed", color="gray50")
    return picture


def _edge_style(source: Node, index: int, node: Node) -> dict[str, str]:
    if is_back_edge(source, node):
        return {"constraint": "false", "color": "#1565c0"}
    if source.op == "Switch":
        return {"label": " true" if index else " false"}
    return {"label": f" {index}"} if index else {}


def _label(node: Node) -> str:
    title = node.op
    value: Any = node.attrs.get("value")
    if node.op == "Const" and isinstance(value, np.ndarray):
        title = str(value[()]) if not value.ndim else f"{value.dtype}{list(value.shape)}"
    elif node.op == "Enter" and node.attrs.get("is_constant") is True:
        title = "Enter, constant"
    return f'<{_text(title)}<br/><font point-size="8" color="gray30">{_text(node.name)}</font>>'


def _text(text: str) -> str:
    """For an HTML-like label, where Graphviz also gives backslashes a meaning."""
    short = text if len(text) <= LABEL else f"…{text[-LABEL:]}"
    printable = "".join(x if x.isprintable() else "\N{REPLACEMENT CHARACTER}" for x in short)
    return html.escape(printable or " ").replace("\\", "\\\\")
