import numpy as np

import loopwise as lw
from loopwise.frontend import limits
from loopwise.graph.raising.tracer import Tracer
from tests.graph.raising.generator import op
from tests.graph.raising.test_storage import agrees

WINDOW = {"strides": (1, 1, 1, 1), "padding": "SAME"}


def test_like_nodes_are_traced_twice_at_most(monkeypatch):
    traced, call = [], Tracer.call
    monkeypatch.setattr(Tracer, "call", lambda *args: traced.append(args[1].op) or call(*args))
    monkeypatch.setattr(limits, "STATEMENTS", 600)  # It holds for each node, not for their sum.
    g, rng = lw.graph.Graph(), np.random.default_rng(0)
    y = x = g.placeholder(float, (1, 3, 3, 2))
    for k in range(6):
        y = op("Conv2D", y, rng.normal(size=(2, 2, 2, 2)), **WINDOW)
        y = op("Cumsum", op("LeakyRelu", y, alpha=k / 8), np.int32(k % 2 + 1))
    agrees(g, [x], [y], [rng.normal(size=(1, 3, 3, 2))])
    assert (traced.count("Conv2D"), traced.count("LeakyRelu")) == (2, 6)


def test_a_copy_serves_in_another_branch_and_under_a_derivative():
    g = lw.graph.Graph()
    x = g.placeholder(float, [2])

    def clipped(v):
        return op("Maximum", op("Maximum", v * 2, x) * 3, x)

    y = g.cond(x[0] > 0, lambda: clipped(x), lambda: clipped(-x)) + clipped(x * x)
    agrees(g, [x], [y], [[1.0, -2.0]], [[-1.0, 0.25]])
    assert g.run(g.gradients(y, x), {x: [1.0, -2.0]})[0].tolist() == [18, -23]
