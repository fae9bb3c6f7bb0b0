"""A function is put back where it is called if its copies would be small."""

import math

import numpy as np
import pytest

from loopwise import ir, ops
from loopwise.backends.numpy import Interpreter
from loopwise.transforms import inlining
from tests.calls import callees, halvings
from tests.ir.building import FLOAT, INT, build, names, translate

BOOL = ir.Type(ir.BOOL)


def chain(x, length):
    for _ in range(length):
        x = ops.add(ops.multiply(x, 0.5), 1.0)
    return x


def helper(length):
    return build(lambda x: [chain(x, length)], FLOAT)


def caller(function, times):
    def body(x):
        for _ in range(times):
            (x,) = ops.apply(function, [x])
        return [x]

    return build(body, FLOAT)


def run(function, *args):
    return Interpreter(function)([*map(np.asarray, args)])


LARGE = inlining.COPIED_WEIGHT // 2 + 1


@pytest.mark.parametrize(
    ("length", "times", "kept"),
    [(20, 3, False), (LARGE, 1, False), (LARGE, 2, True), (20, 99, True)],
)
def test_inlining_goes_by_the_size_of_the_extra_copies(length, times, kept):
    function = caller(helper(length), times)
    inlined = inlining.inline_calls(function)
    assert [*callees(inlined).values()] == ([times] if kept else [])
    assert run(inlined, 3.0) == run(function, 3.0)


def test_a_function_without_calls_is_left_alone():
    function = helper(3)
    assert inlining.inline_calls(function) is function


@pytest.mark.parametrize(("length", "is_call"), [(2, False), (inlining.TRIVIAL_WEIGHT, True)])
def test_a_trivial_call_is_never_emitted(length, is_call):
    function = helper(length)
    assert bool(callees(build(lambda x: inlining.call(function, [x]), FLOAT))) == is_call


def test_small_calls_are_inlined_into_a_function_that_stays():
    small = helper(20)
    large = build(lambda x: ops.apply(small, [chain(x, LARGE)]), FLOAT)
    assert [*callees(inlining.inline_calls(caller(large, 2))).values()] == [2]


def test_weight_counts_through_calls():
    function = helper(20)
    assert inlining.weight_of(caller(caller(function, 3), 5)) == 15 * inlining.weight_of(function)


def test_a_function_that_stays_is_specialized_to_constant_flags():
    either = build(
        lambda flag, x: ops.branch(flag, lambda: [chain(x, 2)], lambda: [chain(x, 3)]), BOOL, FLOAT
    )

    def body(x):
        for flag in (True, False, True):
            (x,) = ops.apply(either, [ir.constant(flag), x])
        return [x]

    function = build(body, FLOAT)
    kept = inlining.inline_calls(function, -1)
    assert sorted(callees(kept).values()) == [1, 2]
    assert "cond" not in names(kept.body.reach())
    assert run(kept, 3.0) == run(function, 3.0)


def test_outlining_passes_only_what_is_used():
    with ir.Builder().active() as builder:
        x, unused = builder.root.add_param(FLOAT), builder.root.add_param(INT)
        with builder.nested() as region:
            ops.add(unused, 1)
            region.results = [chain(x, 2)]
    function, arguments = inlining.outline("part", region)
    assert arguments == [x]
    assert run(function, 4.0) == [2.5]


def test_inlined_ops_know_their_call():
    def twice(x):
        count = halvings(x)
        return count + halvings(2 * x)

    inlined = inlining.inline_calls(translate(twice, np.float64(3)).function, math.inf)
    lines = [op.location.caller.line for op in inlined.body.walk() if op.primitive is ops.while_]
    assert [line - twice.__code__.co_firstlineno for line in lines] == [1, 1, 2, 2]
