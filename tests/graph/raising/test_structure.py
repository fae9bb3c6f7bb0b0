"""Loops that are wired by hand, in ways that no builder uses."""

import numpy as np
import pytest

import loopwise as lw
from loopwise.graph.plan import plan
from loopwise.graph.raising import as_function
from tests.graph.wires import Wires, second


class Loop:
    def __init__(self):
        self.w = Wires()
        self.n = self.w.placeholder(np.int64, "n")

    def head(self, start, back_edges=1):
        return self.w("Merge", self.w.enter(start), *[None] * back_edges, name=f"head{start}")

    def shared(self, x):
        return self.w.enter(x, constant=True)

    def back(self, head, x):
        slot = [edge is None for edge in head.node.inputs].index(True)
        head.node.inputs[slot] = self.w("NextIteration", x)

    def plus(self, x, amount):
        return self.w("Add", x, self.shared(amount))

    def function(self, *results):
        return lw.jit(as_function(plan(self.w, results, [self.n.key]), [self.n]), backend="numpy")

    def agrees(self, *results):
        function = self.function(*results)
        for n in range(8):
            assert list(function(n)) == self.w.run(*results, n=n)


@pytest.fixture
def loop():
    return Loop()


def test_two_ways_out(loop):
    w, i = loop.w, loop.head(0)
    late, going = w.switch(i, w("Less", i, loop.shared(5)))
    going, found = w.switch(going, w("Equal", going, loop.shared(loop.n)))
    loop.back(i, loop.plus(going, 1))
    either = w("Merge", w("Exit", late), w("Exit", w("Neg", found)))
    loop.agrees(either, second(either))


def test_two_back_edges_and_the_position_of_a_head(loop):
    w, i = loop.w, loop.head(0, back_edges=2)
    test = w("GreaterEqual", i, loop.shared(loop.n))
    going, done = w.switch(i, test)
    small, large = w.switch(going, w("Greater", going, loop.shared(2)))
    loop.back(i, loop.plus(small, 1))
    loop.back(i, loop.plus(large, 2))
    loop.agrees(w("Exit", done), w("Exit", w.switch(second(i), test)[1]))


def test_several_switches_and_a_value_from_the_test(loop):
    w, i = loop.w, loop.head(1)
    square = w("Mul", i, i)
    test = w("Less", square, loop.shared(loop.n))
    loop.back(i, w("Add", w.switch(i, test)[1], w.switch(square, test)[1]))
    loop.agrees(w("Exit", w.switch(square, w("LogicalNot", test))[1]))


def test_a_frame_without_a_back_edge(loop):
    loop.agrees(loop.w("Exit", loop.plus(loop.w.enter(loop.n), 3)))


def test_a_variable_that_is_dead_while_the_others_run(loop):
    w, i = loop.w, loop.head(0)
    x = w("Merge", w.enter(w.switch(loop.n, w("Less", loop.n, 4))[1]), None)
    test = w("Less", i, loop.shared(loop.n))
    (count, index), (last, current) = w.switch(i, test), w.switch(x, test)
    loop.back(i, loop.plus(index, 1))
    loop.back(x, loop.plus(current, 10))
    otherwise = w.switch(loop.n, w("LogicalNot", x.node.inputs[0].node.inputs[0].node.inputs[1]))[1]
    loop.agrees(w("Exit", count), w("Merge", w("Exit", last), otherwise))
    with pytest.raises(ValueError, match="'last:0' is dead"):
        loop.function(w("Exit", last, name="last"))(5)


def test_a_value_that_leaves_early_is_refused(loop):
    w, i = loop.w, loop.head(0)
    loop.back(i, loop.plus(w.switch(i, w("Less", i, loop.shared(9)))[1], 1))
    early = w("Exit", w.switch(i, w("Equal", i, loop.shared(loop.n)))[1], name="early")
    with pytest.raises(lw.UnsupportedError, match=r"'early'.*while that goes on"):
        loop.function(early)


def test_a_value_for_only_the_first_trip_is_refused(loop):
    w, i = loop.w, loop.head(0)
    done, going = w.switch(i, w("Less", i, w.enter(loop.n), name="test"))
    loop.back(i, loop.plus(going, 1))
    with pytest.raises(lw.UnsupportedError, match=r"'test'.*only some trips"):
        loop.function(w("Exit", done))


def test_a_variable_that_stops_early_is_refused_when_it_does(loop):
    w, i, x = loop.w, loop.head(0), loop.head(1)
    test = w("Less", i, loop.shared(loop.n))
    (count, index), (last, current) = w.switch(i, test), w.switch(x, test)
    loop.back(i, loop.plus(index, 1))
    loop.back(x, w.switch(current, w("Less", index, loop.shared(3)))[1])
    function = loop.function(w("Exit", count), w("Exit", last))
    assert function(3) == (3, 1)
    with pytest.raises(lw.UnsupportedError, match=r"'head1'.*has stopped"):
        function(4)


def test_a_long_chain_needs_no_recursion(loop):
    x = loop.n
    for _ in range(1500):
        x = loop.w("Identity", loop.w("Neg", x))
    assert loop.function(x)(3) == (3,)
