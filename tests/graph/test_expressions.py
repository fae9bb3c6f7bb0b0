"""NumPy on outputs, against NumPy on arrays."""

import itertools

import numpy as np
import pytest

import loopwise as lw
from loopwise.graph import Graph, expressions

MATRIX = np.array([[0.5, -2.0, 3.0], [4.0, 1.5, -6.0]])


def assert_like_numpy(function, *arrays, known=True):
    g = Graph()
    inputs = [g.placeholder(x.dtype, x.shape if known else None) for x in arrays]
    output = function(*inputs)
    with np.errstate(all="ignore"):
        wanted = np.asarray(function(*arrays))
    assert (output.dtype, output.shape) == (wanted.dtype, wanted.shape if known else None)
    (got,) = g.run(output, dict(zip(inputs, arrays, strict=True)), "dataflow")
    np.testing.assert_allclose(
        got, wanted, rtol=1e-6 if wanted.dtype == "f4" else 1e-14, strict=True
    )


@pytest.mark.parametrize(("ufunc", "dtype"), sorted(expressions._OPS, key=str), ids=str)
def test_ufuncs_that_are_one_node(ufunc, dtype):
    numbers = [-7, 0, 1, 3, *([0.5, np.nan, np.inf] if dtype.kind == "f" else [])]
    x = np.array(numbers).astype(dtype)
    if ufunc in (np.floor_divide, np.remainder):
        assert_like_numpy(lambda x: ufunc(x, 3), x, known=False)
    else:
        assert_like_numpy(ufunc, *[x, x[:, None]][: ufunc.nin], known=False)


@pytest.mark.parametrize("dtypes", [*itertools.combinations("?ilfdB", 2)])
def test_promotion(dtypes):
    a, b = (np.array([1, 3]).astype(dtype) for dtype in dtypes)
    assert_like_numpy(lambda a, b: (a + b) * 2 / b, a, b)
    assert_like_numpy(lambda a: 0.1 * a, a)
    assert_like_numpy(lambda a: np.float32(3) - a, a)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.T @ x,
        lambda x: MATRIX.T @ x,
        lambda x: x[1, ::-1],
        lambda x: x[..., None, [2, 0]],
        lambda x: x[np.argmax(x[:, 0])],
        lambda x: x.sum(axis=0) / x.size,
        lambda x: x.reshape(3, -1).max(1, keepdims=True),
        lambda x: x.astype(np.int32) // x.astype("int8"),
        lambda x: x.astype(int) % -4,
        lambda x: x.astype(np.int32) < 2**40,
        lambda x: np.where(x > 0, x, 0),
        lambda x: np.concatenate([x, MATRIX], axis=1),
        lambda x: np.stack([row * len(x) for row in x]),
        lambda x: np.add.reduce(x, axis=1),
        lambda x: np.linalg.norm(x) + np.ndim(x) + np.shape(x)[1],
        lambda x: (x == 3) | (x != [0.5, 0, 0]) & ~(2 > x),
        lambda x: divmod(x, 2)[1],
    ],
)
def test_functions_methods_and_indexing(function):
    assert_like_numpy(function, MATRIX)


def test_an_augmented_assignment_makes_a_new_output():
    g = Graph()
    y = x = g.constant(1)
    y += 2
    assert g.run([x, y]) == [1, 3]


def test_outputs_are_keys_and_unlike_other_objects():
    g = Graph()
    x = g.placeholder(float, name="x")
    assert {x: 1}[g.nodes[0].outputs[0]] == 1
    assert x not in (None, "x")
    assert len(g.nodes) == 1


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (bool, TypeError, "'x:0'.* neither true nor false"),
        (np.asarray, TypeError, "no elements"),
        (len, TypeError, "no fixed length"),
        (lambda x: np.sin(x, out=np.ones(3)), TypeError, "out="),
        (lambda x: np.add.at(x, 0, 1), TypeError, "immutable"),
        (lambda x: x.sort(), AttributeError, "sort"),
        (lambda x: x + np.ones(2), ValueError, "broadcast"),
        (lambda x: x[0, 3], IndexError, "out of bounds"),
        (lambda x: x.sum(axis=2), np.exceptions.AxisError, "axis 2"),
        (lambda x: x[0] @ np.ones(2), ValueError, "mismatch"),
        (lambda x: np.fill_diagonal(x, 0), (TypeError, lw.UnsupportedError), "fill_diagonal"),
        (lambda x: x + np.ma.masked_less([1, 2, 3], 2), lw.UnsupportedError, "MaskedArray"),
        (lambda x: x & x, TypeError, "bitwise_and"),
    ],
)
def test_misuse(misuse, error, message):
    with pytest.raises(error, match=message):
        misuse(Graph().placeholder(float, [None, 3], "x"))


def test_pfor_with_outputs_in_the_closure_and_as_the_count():
    g = Graph()
    x, n = g.placeholder(float, [None]), g.placeholder(np.int64)
    scaled = lw.pfor(lambda i: x[i] * i, n)
    squares = lw.for_loop(lambda i: i * i, np.int64, n)
    first = lw.pfor(lambda i: {"sum": x[i] + x[i + 1]}, 2)["sum"]
    results = g.run([scaled, squares, first], {x: [1, 2, 3, 4], n: 3}, "dataflow")
    assert [y.tolist() for y in results] == [[0, 2, 6], [0, 1, 4], [3, 5]]


@pytest.mark.parametrize("engine", ["dataflow", "native"])
def test_pfor_in_a_loop_body(engine):
    def smooth(y):
        return lw.pfor(lambda i: (y[i - 1] + y[i]) * weight, 3)

    g = Graph()
    weight = g.placeholder(float)
    _, y = g.while_loop(lambda k, y: k < 2, lambda k, y: (k + 1, smooth(y)), [0, MATRIX[0]])
    wanted = MATRIX[0]
    for _ in range(2):
        wanted = (np.roll(wanted, 1) + wanted) * 0.5
    np.testing.assert_array_equal(g.run(y, {weight: 0.5}, engine)[0], wanted)


@pytest.mark.parametrize("source", ["np.sin(x)[i] + x.sum()", "i * x[0]", "x[i]", "i + y", "y"])
def test_a_function_without_source_captures_outputs(source):
    g = Graph()
    x, y = g.placeholder(float, [3]), g.placeholder(float)
    output = lw.pfor(eval(f"lambda i: {source}", {"np": np, "x": x, "y": y}), 3)
    wanted = [eval(source, {"np": np, "x": MATRIX[0], "y": 2.5, "i": i}) for i in range(3)]
    np.testing.assert_allclose(g.run(output, {x: MATRIX[0], y: 2.5}, "dataflow")[0], wanted)


def test_strings_are_joined_and_compared():
    g = Graph()
    s, pair = g.placeholder(str), g.placeholder(str, [2])
    first, second = g.add("Unpack", [pair], {"num": 2}).outputs
    tests = [s == "a", ~(s + s == b"aa"), ~("x" + s != "xa"), ~(first == second)]
    *truths, each, joined = g.run([*tests, pair == s, first + second], {s: "a", pair: ["a", "b"]})
    assert (truths, each.tolist(), joined) == ([True, False, True, True], [True, False], b"ab")
    with pytest.raises(TypeError, match="has dtype string"):
        np.sum(pair)


def test_round():
    g = Graph()
    x = g.placeholder(float)
    assert g.run([round(x), round(x, 1)], {x: 2.5625}) == [round(2.5625), round(2.5625, 1)]


@pytest.mark.parametrize(
    "program",
    [
        lambda x, n, v: lw.while_loop(lambda a: a < 100, lambda a: (a * 2,), (x,)),
        lambda x, n, v: lw.while_loop(lambda a: a < n, lambda a: (a + 1,), (0,)),
        lambda x, n, v: lw.for_each_index(n, lambda i, a: (a + i,), (x,)),
        lambda x, n, v: [lw.cond(x > 1, lambda: x, lambda: -x)],
        lambda x, n, v: [lw.switch(n, [lambda: x, lambda: -x])],
        lambda x, n, v: lw.scan(lambda c, e: (c + e, c), 0.0, v),
        lambda x, n, v: lw.scan(lambda c, e: (c + e * x, c), 0.0, np.ones(3)),
    ],
)
def test_combinators_add_nodes(program):
    g, given = Graph(), [np.float64(2), np.int64(3), MATRIX[0]]
    inputs = [g.placeholder(x.dtype, x.shape) for x in given]
    got = g.run(program(*inputs), dict(zip(inputs, given, strict=True)), "dataflow")
    np.testing.assert_equal(got, list(program(*given)))
