import pytest

from loopwise import ir, ops
from loopwise.errors import InternalError
from tests.ir.building import FLOAT, INT, build


def powers(n, x):
    square = ops.multiply(x, x)
    return ops.counted_loop(n, [square], lambda i, state: [ops.multiply(state[0], x)])


def use_before_definition(body, square, loop):
    body.ops.reverse()


def escape(body, square, loop):
    body.results = loop.regions[1].results


def defined_twice(body, square, loop):
    body.ops.insert(0, square)


def wrong_result_type(body, square, loop):
    square.results[0].dtype = ir.INDEX


def wrong_parent(body, square, loop):
    loop.regions[1].parent = loop.regions[0]


def lost_state(body, square, loop):
    loop.regions[1].results.pop()


def changed_state(body, square, loop):
    loop.regions[1].results.reverse()


def integer_test(body, square, loop):
    loop.regions[0].results[0] = body.params[0]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (use_before_definition, "`while` uses a value that is not defined"),
        (escape, "a yield uses a value that is not defined"),
        (defined_twice, "defined elsewhere too"),
        (wrong_result_type, "inferred types"),
        (wrong_parent, "wrong parent"),
        (lost_state, "equally many state values"),
        (changed_state, "like state values"),
        (integer_test, "boolean scalar test"),
    ],
)
def test_malformed_function_is_rejected(damage, message):
    function = build(powers, INT, FLOAT)
    ir.verify(function)
    damage(function.body, *function.body.ops)
    with pytest.raises(InternalError, match=message):
        ir.verify(function)
