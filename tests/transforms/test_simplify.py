import itertools

import numpy as np

import loopwise as lw
from loopwise import ir, ops
from loopwise.transforms.simplify import remove_dead_code, simplify
from tests.ir.building import FLOAT, INT, build, names, translate

TABLE = np.arange(100.0)


def test_dead_ops_and_loop_state_are_removed():
    def body(n, x):
        def step(i, state):
            return [ops.sqrt(state[0]), ops.multiply(state[1], x)]

        return ops.counted_loop(n, [ops.negative(x), x], step)[1:]

    function = remove_dead_code(build(body, INT, FLOAT))
    assert names(function.body.walk()) == ["while", "less", "multiply", "add"]
    assert len(function.body.ops[0].operands) == 2


def test_check_outlives_the_value_that_it_guards():
    def fn(k):
        TABLE[k] * 2
        return k

    kept = names(translate(fn, 3).function.body.walk())
    assert "check" in kept and "multiply" not in kept


def test_fixed_parameter_folds():
    function = build(lambda x, y: [ops.add(x, ops.sqrt(y))], FLOAT, FLOAT)
    body = simplify(function, {function.body.params[1]: ir.constant(9.0)}).body
    assert (len(body.params), names(body.ops)) == (1, ["add"])


def test_shared_work_leaves_a_pfor_but_a_check_does_not():
    def fn(x, k, n):
        return lw.pfor(lambda i: np.sqrt(x) * TABLE[k] + i, n)

    *before, pfor = translate(fn, 2.0, 3, 50).function.body.ops
    assert "sqrt" in names(before)
    assert "check" in names(pfor.regions[0].walk())


def test_index_that_is_known_to_fit_is_not_checked():
    def fn(k):
        squares = np.zeros(50)
        for j in range(50):
            squares[j] = k
        return squares

    assert "check" not in names(translate(fn, 3.0).function.body.walk())


def spin(x):
    while x != 1:
        x = 2 - x
    return x


def test_only_a_dead_loop_that_must_end_is_removed():
    def up(n):
        i = np.int64(0)
        while i < n:
            i += 3

    def down(n):
        while n > 0:
            n -= 1

    def counted(n):
        for _ in range(n):
            n = n * n

    def wraps(n):
        while n != 0:
            n -= 2

    def chases(n):
        i = np.int64(0)
        while i < n:
            i, n = i + 1, n + 1

    def searches(n):
        for _ in itertools.count():
            if n == 0:
                break

    def stays(fn):
        return ops.while_ in translate(lambda n: fn(n) or n, np.int64(5)).function.primitives

    assert [*filter(stays, [up, down, counted, wraps, chases, searches])] == [
        wraps,
        chases,
        searches,
    ]


def test_a_loop_that_a_derivative_runs_again_is_not_also_kept_for_its_own_sake():
    def grow(x):
        while x < 100:
            x *= 1.5
        return x

    def loops(fn):
        return names(translate(fn, np.ones(3)).function.body.reach()).count("while")

    assert loops(lw.jacobian(lambda x: grow(x[0]) * x, mode="forward")) == 1
    assert loops(lw.grad(lambda x: lw.vmap(grow)(x).sum())) == 2  # Forward and backward.
