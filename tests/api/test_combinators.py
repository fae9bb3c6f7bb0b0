"""Each program is run on plain values, compiled from its source, and traced without it."""

import inspect
import textwrap

import numpy as np
import pytest

import loopwise as lw
from tests.oracle import assert_close, assert_same, assert_same_error, leaves

COUNTS = np.array([3, 0, 27, 1, 6, 2, 9])
ROWS = np.random.default_rng(0).normal(size=(7, 4))


def without_source(fn):
    namespace = {"np": np, "lw": lw}
    exec(textwrap.dedent(inspect.getsource(fn)), namespace)
    return namespace[fn.__name__]


def collatz(n, row):
    def step(n, steps):
        return lw.cond(n % 2 == 0, lambda n: n // 2, lambda n: 3 * n + 1, n), steps + 1

    return lw.while_loop(lambda n, steps: n > 1, step, (n, 0))


def capped(n, row):
    return lw.while_loop(lambda x: True, lambda x: x * 2, (row,), max_iterations=n)


def nested_state(n, row):
    def step(state, k):
        return {"b": (state["a"], None), "a": state["b"][0] + state["a"]}, k + 1

    return lw.while_loop(lambda _, k: k < n, step, [{"a": row, "b": (row * 2, None)}, 0])


def triangle(n, row):
    def outer(i, total, last):
        return lw.for_each_index(i, lambda j, t: t + j * i, (total,))[0], i

    return lw.for_each_index(n, outer, (np.int64(0), np.int32(-1)), index_dtype=np.int32)


def chosen(n, row):
    branches = [lambda x, y: (x, y), lambda x, y: (x * y, y), lambda x, y: (-x, y + 1)]
    return lw.switch(n - 1, branches, row, row[0])


def running(n, row):
    def step(carry, x):
        return carry * 0.5 + x["a"] * n, {"before": carry, "pair": (x["b"], None)}

    return lw.scan(step, 0.0, {"a": row, "b": row * 2})


def scan_without_outputs(n, row):
    return lw.scan(lambda carry, x: ((carry[1], carry[0] + x), None), (row[0], row[1]), row)


def empty_scan(n, row):
    return lw.scan(lambda carry, x: (carry + x, row * x), row[0], row[:0])


def everything(n, row):
    def step(carry, x):
        (grown,) = lw.for_each_index(n, lambda i, y: lw.vmap(lambda z: z + x)(y), (carry,))
        squares = lw.pfor(lambda j: lw.cond(x > 0, lambda: x * j, lambda: -x), 3)
        return lw.switch(n, [lambda: carry, lw.jit(lambda: grown)]), squares

    return lw.scan(step, row, row)


def expected_everything(n, row):
    carry = row
    for x in np.repeat(row, n):
        carry = carry + x
    return carry, np.where(row[:, None] > 0, row[:, None] * np.arange(3), -row[:, None])


PROGRAMS = [
    collatz,
    capped,
    nested_state,
    triangle,
    chosen,
    running,
    scan_without_outputs,
    empty_scan,
    everything,
]


@pytest.mark.parametrize("fn", PROGRAMS)
def test_compiled(fn):
    assert_same(fn, COUNTS, ROWS)


@pytest.mark.parametrize("fn", PROGRAMS)
def test_without_source(fn):
    assert_same(without_source(fn), COUNTS, ROWS)


@pytest.mark.parametrize("fn", PROGRAMS)
def test_under_jit(fn):
    args = COUNTS[0], ROWS[0]
    for actual, expected in zip(leaves(lw.jit(fn)(*args)), leaves(fn(*args)), strict=True):
        assert_close(np.asarray(actual), np.asarray(expected))


def test_on_plain_values():
    row = ROWS[0]
    assert collatz(27, row) == (1, 111)
    assert_close(capped(3, row)[0], row * 8)
    assert triangle(4, row) == (11, 3)
    assert [chosen(n, row)[0][1] for n in (-5, 2, 99)] == [row[1], row[1] * row[0], -row[1]]
    carry, ys = lw.scan(lambda c, x: (c + x, c), 0, [1, 2, 3])
    assert (carry, ys.tolist()) == (6, [0, 1, 3])
    assert empty_scan(0, row)[1].shape == (0, 4)
    assert lw.for_each_index(-2, lambda i, x: x + 1, (5,)) == (5,)
    for actual, expected in zip(everything(3, row), expected_everything(3, row), strict=True):
        assert_close(actual, expected)


def test_scan_stacks_a_carry_that_is_changed_in_place():
    def fn(row):
        def step(carry, x):
            carry[0] += x
            return carry, carry

        return lw.scan(step, np.zeros(2), row)

    assert_close(fn(ROWS[0])[1][:, 0], np.cumsum(ROWS[0]))
    assert_same(fn, ROWS)


def test_scan_matches_outputs_by_key():
    def fn(row):
        return lw.scan(lambda c, x: (c, {"a": x, "b": c} if x > 0 else {"b": c, "a": x}), 0.0, row)

    assert_close(fn(ROWS[0])[1]["a"], ROWS[0])
    assert_same(fn, ROWS)


def test_only_the_chosen_branch_runs():
    def fn(n, row):
        first = lw.cond(n < 4, lambda: row[n], lambda: row[0])
        return lw.switch(n, [lambda: row[n + 3], lambda: row[n + 2], lambda: first])

    assert_same(fn, COUNTS, ROWS)


def test_failure_inside_a_combinator():
    def fn(n, row):
        return lw.for_each_index(n, lambda i, total: total + row[i], (0.0,))

    assert_same_error(fn, COUNTS, ROWS)


def test_narrow_index_does_not_wrap_silently():
    def fn(n):
        return lw.for_each_index(n, lambda i, total: total + 1, (0,), index_dtype=np.int8)

    assert_same(fn, [127, 5])
    assert_same_error(fn, [5, 300])


def test_while_without_source_says_what_to_use():
    def halve(x):
        while x > 1:
            x = x / 2
        return x

    with pytest.raises(lw.UnsupportedError, match=r"(?s)source.*while_loop"):
        lw.vmap(without_source(halve))(ROWS[0])


def loop(body, test=lambda k, x: k < 2, **options):
    return lambda x: lw.while_loop(test, body, (0, x), **options)


MISUSES = {
    "integer test": (loop(lambda k, x: (k + 1, x), lambda k, x: 2 - k), TypeError, "boolean.*int"),
    "array test": (loop(lambda k, x: (k + 1, x), lambda k, x: x > k), TypeError, "boolean"),
    "no test": (loop(lambda k, x: (k + 1, x), lambda k, x: None), TypeError, "boolean.*None"),
    "count": (loop(lambda k, x: (k + 1, x, x), name="solver"), ValueError, "solver.*3.*2"),
    "shape": (loop(lambda k, x: (k + 1, x[:2])), ValueError, r"position 1.*\(4,\).*\(2,\)"),
    "rank": (loop(lambda k, x: (k + 1, x[0])), ValueError, "position 1"),
    "structure": (loop(lambda k, x: (k + 1, (x, x))), ValueError, "position 1"),
    "indexed count": (lambda x: lw.for_each_index(2, lambda i, x: (x, x), [x]), ValueError, "2.*1"),
    "float count": (lambda x: lw.for_each_index(x[0], lambda i: (), ()), TypeError, "integer"),
    "index dtype": (
        lambda x: lw.for_each_index(2, lambda i: (), (), index_dtype=float),
        TypeError,
        "index_dtype",
    ),
    "no branches": (lambda x: lw.switch(0, []), ValueError, "branch"),
    "float index": (lambda x: lw.switch(x[0], [abs, abs], x), TypeError, "integer"),
    "lengths": (lambda x: lw.scan(lambda c, _: (c, c), 0, (x, x[1:])), ValueError, "4.*3"),
    "nothing to scan": (lambda x: lw.scan(lambda c, _: (c, c), 0, x[0]), ValueError, "axis"),
    "carry": (lambda x: lw.scan(lambda c, _: (x, c), 0.0, x), ValueError, "scan.*shape"),
}


@pytest.mark.parametrize(("fn", "kind", "message"), MISUSES.values(), ids=MISUSES)
def test_misuse(fn, kind, message):
    with pytest.raises(kind, match=message):
        fn(ROWS[0])
    with pytest.raises(kind, match=message) as error:
        lw.vmap(fn)(ROWS)
    assert __file__ in "".join(error.value.__notes__)


ON_OUTPUTS = {
    "while_loop": lambda x, n, v: lw.while_loop(lambda a: a < 100, lambda a: (a * 2,), (x,)),
    "captured by a test": lambda x, n, v: lw.while_loop(lambda a: a < n, lambda a: (a + 2,), (0,)),
    "for_each_index": lambda x, n, v: lw.for_each_index(n, lambda i, a: (a + i,), (x,)),
    "captured by a body": lambda x, n, v: lw.for_each_index(500, lambda i, a: (a + x,), (0.0,)),
    "cond": lambda x, n, v: (lw.cond(x > 1, lambda: x, lambda: -x),),
    "switch": lambda x, n, v: (lw.switch(n, [lambda: x, lambda: -x]),),
    "scan": lambda x, n, v: lw.scan(lambda c, e: (c + e, c), 0.0, v),
    "captured by a scan": lambda x, n, v: lw.scan(lambda c, e: (c + e, c * x), 0.0, [1.0, 2.0]),
    "vjp": lambda x, n, v: lw.vjp(lambda u: u * u, x)[1](1.0),
    "cotangent": lambda x, n, v: lw.vjp(lambda u: u * u, 2.0)[1](x),
}


@pytest.mark.parametrize("name", ON_OUTPUTS)
def test_on_the_outputs_of_a_graph_nodes_are_added(name):
    graph, given = lw.graph.Graph(), (3.0, 5, ROWS[0])
    feeds = {graph.placeholder(np.result_type(x), np.shape(x)): x for x in given}
    found = graph.run(list(ON_OUTPUTS[name](*feeds)), feeds, engine="dataflow")
    for got, expected in zip(found, ON_OUTPUTS[name](*given), strict=True):
        np.testing.assert_array_equal(got, expected)
    assert len(graph.nodes) < 100
