import json
import shutil
from xml.etree import ElementTree

import pytest

from loopwise.graph import Graph, drawing

pytest.importorskip("graphviz")
pytestmark = pytest.mark.skipif(not shutil.which("dot"), reason="needs the Graphviz programs")


def test_loops_are_nested_boxes_and_control_edges_are_dashed():
    g = Graph()
    g.while_loop(
        lambda i: i < 9,
        lambda i: g.while_loop(lambda j: j < 3, lambda j: j + 1, [i], "inner")[0] + 1,
        [0],
        "outer",
    )
    layout = json.loads(g.draw().pipe(format="dot_json"))
    boxes = {x["label"]: x for x in layout["objects"] if "nodes" in x}
    assert boxes["outer"]["subgraphs"] == [boxes["outer/inner"]["_gvid"]]
    assert len(boxes["outer"]["nodes"]) == len(g.nodes) - 1
    dashed = [edge for edge in layout["edges"] if edge.get("style") == "dashed"]
    assert len(dashed) == sum(len(node.control_inputs) for node in g.nodes) > 0


@pytest.mark.parametrize("name", ['<b>"a" & b</b>', r"a\N\G\\", "x -> y; }", "&amp; é"])
def test_names_stay_text(name):
    g = Graph()
    g.enter(g.placeholder(float, name=name), frame=name)
    texts = [x.text for x in ElementTree.fromstring(g._repr_svg_()).findall(".//{*}text")]
    assert texts.count(name) == 2


def test_a_large_graph_is_not_drawn():
    g = Graph()
    for _ in range(drawing.NODES + 1):
        g.placeholder(float)
    with pytest.raises(ValueError, match="at most 1,000 nodes"):
        g.draw()
    assert g._repr_svg_() is None
