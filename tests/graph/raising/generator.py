"""Seeded random graphs, on which the token executor is the oracle."""

import random

import numpy as np

import loopwise as lw
from tests.graph.wires import Wires


def op(name, *inputs, **attrs):
    graph = next(x for x in inputs if hasattr(x, "node")).node.graph
    outputs = graph.add(name, inputs, attrs).outputs
    return outputs[0] if len(outputs) == 1 else outputs


def nested(seed, depth=3):
    """Loops and conditionals, smooth almost everywhere: the graph, its inputs and its result."""
    rng, g = random.Random(seed), lw.graph.Graph()
    x, v = g.placeholder(float, (), "x"), g.placeholder(float, (3,), "v")

    def arithmetic(scalars, vectors):
        a, b, u, w = *rng.choices(scalars, k=2), *rng.choices(vectors, k=2)
        scalar = [lambda: np.sin(a) * b, lambda: a + np.cos(np.sum(u)), lambda: a, lambda: u[1] - b]
        vector = [lambda: np.tanh(u * a + w), lambda: u * 0.5 + b, lambda: u]
        return rng.choice(scalar)(), rng.choice(vector)()

    def block(scalars, vectors, depth):
        for _ in range(rng.randint(1, 2)):
            kind = rng.choice([branch, loop, loop]) if depth else None
            a, u = kind(scalars, vectors, depth - 1) if kind else arithmetic(scalars, vectors)
            scalars, vectors = [a, a, a, *scalars[:4]], [u, u, u, *vectors[:4]]
        return arithmetic(scalars, vectors)

    def branch(scalars, vectors, depth):
        sides = [lambda d=d: block(scalars, vectors, d) for d in (depth, rng.randint(0, depth))]
        return g.cond(np.sin(5 * rng.choice(scalars)) > 0.1, *sides)

    def loop(scalars, vectors, depth):
        limit = rng.choice([lambda: 2, lambda: 3 * np.sin(3 * rng.choice(scalars)) + 1])()

        def test(i, a, u):
            if rng.random() < 0.3:
                return g.cond(np.cos(a) > -0.7, lambda: i < limit, lambda: i + 1 < limit)
            return i < limit

        def body(i, a, u):
            return i + 1, *block([a, a, *scalars[:2]], [u, u, *vectors[:2]], rng.randint(0, depth))

        return g.while_loop(test, body, [0, rng.choice(scalars), rng.choice(vectors)])[1:]

    a, u = block([x], [v], depth)
    return g, [x, v], a + np.sum(u * v) + x


def tangled(seed, size=25):
    """Switches, merges and control edges with no structure: the graph, its inputs and results."""
    rng, w = random.Random(seed), Wires()
    inputs = [w.placeholder(np.int64, name) for name in "abc"]
    numbers, tests = list(inputs), [w("Less", x, 0) for x in inputs]

    def some():
        return rng.choice(numbers[-6:] if rng.random() < 0.6 else numbers)

    def either():
        test = rng.choice(tests)
        false, true = w.switch(some(), test)[0], w.switch(some(), test)[1]
        return w("Merge", *rng.sample([false, true], 2))

    def among():
        chooser = w("FloorMod", some(), 3)
        cases = [w.switch(some(), w("Equal", chooser, k))[1] for k in range(rng.randint(2, 3))]
        position = lw.graph.Output(w("Merge", *cases).node, 1)
        return w("Cast", position, DstT=np.dtype(np.int64))

    def loop():
        frame = f"loop{len(w._by_name)}"
        start, amount = w("Identity", some()), w("Identity", some())
        step = w.enter(amount, frame, constant=True)
        trips = w("FloorMod", w("Identity", some(), after=[start, amount]), 3)
        return w.loop(trips, start, lambda i, x: w("Sub", w("Add", x, i), step), frame)

    makers = [
        lambda: w("Add", some(), some()),
        lambda: w("FloorDiv", 100, w("Add", some(), 1000)),
        lambda: rng.choice(w.switch(some(), rng.choice(tests))),
        lambda: w("Identity", some(), after=[some()]),
        lambda: w.const(7, after=[w("ControlTrigger", after=[some(), some()])]),
        *[either] * 3,
        among,
        loop,
    ]
    for _ in range(size):
        numbers.append(rng.choice(makers)())
        if rng.random() < 0.2:
            tests.append(rng.choice([w("Less", some(), 3), w("LogicalNot", rng.choice(tests))]))
    return w, inputs, numbers[-4:]
