import numpy as np
import pytest

import loopwise as lw
from loopwise.graph import limits
from loopwise.graph.nodes import Output
from loopwise.graph.plan import is_back_edge, plan
from tests.graph.wires import Wires, second


@pytest.fixture
def w():
    return Wires()


def test_only_what_the_fetches_need_is_planned_and_feeds_cut_the_search(w):
    hidden = w("Mystery", w.placeholder(float, "unfed"))
    fed = w.const(1.0, after=[hidden])
    needed = w("Neg", fed)
    w("Square", needed)
    assert plan(w, [needed], [fed.key]).nodes == [needed.node]
    assert w.run(needed, fed, **{fed.node.name: 3.0}) == [-3.0, 3.0]


def test_frames_come_from_edges_and_order_ignores_back_edges(w):
    def body(i, x):
        inner = w("Merge", w.enter(x, "inner", parallel=3), None, name="head")
        done, again = w.switch(inner, w.const(False, after=[inner]))
        inner.node.inputs[1] = w("NextIteration", again)
        return w("Exit", done, name="out")

    result = plan(w, [w.loop(2, 1.0, body, "outer")], [])
    inner = result.root.children["outer"].children["inner"]
    assert (inner.depth, inner.parallel_iterations) == (2, 3)
    assert result.frames[w._by_name["head"]] is result.frames[w._by_name["out"]] is inner
    assert result.output_frame(w._by_name["out"]) is inner.parent
    place = {node: k for k, node in enumerate(result.nodes)}
    assert len(place) == len(w._by_name)
    for node in result.nodes:
        for source in [x.node for x in node.inputs] + node.control_inputs:
            assert is_back_edge(source, node) or place[source] < place[node]


def test_a_long_chain_needs_no_recursion(w):
    x = w.const(1)
    for _ in range(5001):
        x = w("Neg", x)
    assert w.run(x) == [-1]


def test_unknown_ops_are_listed_at_once(w):
    last = w("Third", w("First"), w("Second", name="culprit"))
    w("Unneeded")
    with pytest.raises(lw.UnsupportedError, match=r"(?s)First.*Second: 'culprit'.*Third") as caught:
        plan(w, [last], [])
    assert "Unneeded" not in str(caught.value)


def missing_feeds(w):
    return w("Add", w.placeholder(float, "a"), w.placeholder(float, "b"))


def fetch_in_loop(w):
    return w("Neg", w.enter(1.0), name="inside")


def cycle(w):
    head = w("Merge", 1.0, None, name="head")
    head.node.inputs[1] = w("Neg", head)
    return head


def empty_slot(w):
    return w("Exit", w("Merge", w.enter(1.0), None, name="head"))


def outer_value_without_enter(w):
    return w("Exit", w("Add", w.enter(1.0), 2.0, name="sum"))


def back_edge_from_another_loop(w):
    head = w("Merge", w.enter(1.0, "a"), w("NextIteration", w.enter(1.0, "b")), name="head")
    return w("Exit", head)


def only_back_edges(w):
    head = w("Merge", 1.0, name="head")
    head.node.inputs[0] = w("NextIteration", head)
    return head


def too_many_inputs(w):
    x = w("Neg", 1.0, name="x")
    x.node.inputs *= 2
    return x


def no_such_output(w):
    x = w("Neg", 1.0, name="x")
    x.node.inputs[0] = second(x.node.inputs[0])
    return x


def too_deep(w):
    x = w.const(1.0)
    for _ in range(limits.NESTING + 1):
        x = w.enter(x)
    return x


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (missing_feeds, "no value is fed for the placeholder 'a', 'b'"),
        (fetch_in_loop, "'inside:0' from inside the loop 'loop'"),
        (cycle, "'head'.* cycle without a NextIteration"),
        (empty_slot, "input 1 of Merge node 'head' is still empty"),
        (outer_value_without_enter, "'sum' has inputs from different frames"),
        (back_edge_from_another_loop, "'head' has inputs from different frames"),
        (only_back_edges, "'head' has only back edges"),
        (too_many_inputs, "'x' cannot take 2 inputs"),
        (no_such_output, "'x' takes .*:1', but there is no such output"),
        (too_deep, "more than 100 deep"),
        (lambda w: w("Exit", 1.0, name="x"), "'x' is outside any loop"),
        (lambda w: second(w.const(1, name="x")), "'x' has no such output"),
        (lambda w: w("Enter", 1.0, name="x"), "'x' does not name a frame"),
        (lambda w: w.enter(1.0, parallel=0), "parallel_iterations .* is 0"),
        (lambda w: w("Cast", 1.0, name="x"), "'x' lacks the attribute 'DstT'"),
        (lambda w: w("Unpack", [1.0], num=1 << 40, name="x"), "'x'.* at most 65,536 outputs"),
        (lambda w: Wires().const(1, name="x"), "'x' belongs to another graph"),
    ],
)
def test_a_structural_fault_names_its_node(w, build, message):
    with pytest.raises(ValueError, match=message):
        plan(w, [build(w)], [])


def test_an_edge_of_the_wrong_dtype_is_refused(w):
    x = w("Add", 1.0, 2.0, name="sum")
    x.node.inputs[1] = w.const(np.float32(2), name="single")
    with pytest.raises(TypeError, match="'sum' must be float64, but 'single:0' is float32"):
        plan(w, [x], [])


def test_a_loops_result_can_be_fed_but_not_its_inside(w):
    result = w.loop(3, 1.0, lambda i, x: w("Neg", x, name="inside"))
    assert w.run(w("Neg", result), **{result.node.name: 5.0}) == [-5.0]
    with pytest.raises(ValueError, match="cannot feed 'inside:0', which is inside a loop"):
        plan(w, [result], [Output(w._by_name["inside"]).key])
