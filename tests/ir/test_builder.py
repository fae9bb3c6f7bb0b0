"""The folding, sharing and hoisting that every emitted op goes through."""

import pytest

from loopwise import ir, ops
from loopwise.errors import InternalError
from tests.ir.building import FLOAT, INT, build, names


def test_constants_fold():
    body = build(lambda: [ops.sqrt(ops.add(ir.constant(7.0), 9.0))]).body
    assert (body.ops, body.results[0].const) == ([], 4)


def test_equal_ops_are_shared():
    body = build(lambda x: [ops.sqrt(ops.add(x, 1.0)), ops.sqrt(ops.add(x, 1.0))], FLOAT).body
    assert names(body.ops) == ["add", "sqrt"]
    assert body.results[0] is body.results[1]


def test_identities_that_floats_break_apply_only_to_integers():
    def body(x):
        return [ops.add(x, 0), ops.multiply(x, 0)]

    assert names(build(body, INT).body.ops) == []
    assert names(build(body, FLOAT).body.ops) == ["add", "multiply"]


def test_work_is_hoisted_out_of_exactly_the_loops_that_it_does_not_depend_on():
    def outer_step(i, state, n, x):
        def inner_step(j, state):
            return [ops.divide(state[0], ops.subtract(ops.sqrt(x), ops.cast(i, x.dtype)))]

        return ops.counted_loop(n, state, inner_step)

    def body(n, x):
        return ops.counted_loop(n, [x], lambda i, state: outer_step(i, state, n, x))

    top = build(body, INT, FLOAT).body.ops
    outer = top[-1].regions[1].ops
    assert names(top) == ["sqrt", "while"]
    assert names(outer) == ["convert", "subtract", "while", "add"]
    assert names(outer[2].regions[1].ops) == ["divide", "add"]


def test_value_cannot_leave_its_region():
    def body(x):
        with ir.current().nested([FLOAT]) as region:
            inner = ops.add(region.params[0], x)
        return [ops.sqrt(inner)]

    with pytest.raises(ir.EscapeError):
        build(body, FLOAT)


def test_operands_must_have_one_dtype():
    with pytest.raises(InternalError, match="add"):
        build(lambda n, x: ir.current().emit(ops.add, [n, x]), INT, FLOAT)
