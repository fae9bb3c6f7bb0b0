import numpy as np
import pytest

import loopwise as lw
from loopwise.graph import Graph, philox


@pytest.fixture(params=["dataflow", "native"])
def engine(request, quick_code):
    return request.param


def assert_all_differ(*arrays):
    values = np.concatenate([np.ravel(x) for x in arrays])
    assert len(np.unique(values)) == len(values)


def seeded(g, shape=(3,)):
    attrs = {"dtype": np.dtype(float), "seed": 7, "seed2": -1}
    return g.add("RandomUniform", [np.array(shape, np.int32)], attrs, shapes=[shape]).outputs[0]


def test_the_published_vector_of_philox():
    words = philox.blocks(np.full(3, 2**64 - 1, np.uint64), np.arange(1))
    assert words.tolist() == [[0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]]


def test_distributions(engine):
    g = Graph()
    n = g.placeholder(np.int32)
    draws = [g.random_uniform([n, 100], np.float32), g.random_normal(20_000)]
    assert [x.shape for x in draws] == [(None, 100), (20_000,)]
    uniform, normal = g.run(draws, {n: 200}, engine)
    assert (uniform.dtype, uniform.shape, normal.dtype) == (np.float32, (200, 100), np.float64)
    assert uniform.min() >= 0 and uniform.max() < 1 and abs(uniform.mean() - 0.5) < 0.02
    assert abs(normal.mean()) < 0.05 and abs(normal.std() - 1) < 0.05


def test_each_run_and_trip_draws_afresh(engine):
    g = Graph()
    _, rows = g.while_loop(
        lambda i, _: i < 4,
        lambda i, rows: (i + 1, np.concatenate([rows[1:], g.random_normal([1, 2])])),
        [0, np.zeros((4, 2))],
    )
    assert_all_differ(*g.run(rows, engine=engine), *g.run(rows, engine=engine))


def test_each_iteration_of_pfor_draws_afresh(engine):
    g = Graph()
    n, shared = g.placeholder(np.int64), g.random_uniform(())

    def example(i):
        rows, k = np.zeros((3, 2)), 0
        while k < 3 + 0 * i:
            rows[k] = lw.pfor(lambda j: g.random_uniform(()), 2)
            k += 1
        return rows, g.random_normal([2]), shared

    rows, normals, same = lw.pfor(example, n)
    first, second = (g.run([rows, normals, same], {n: 5}, engine) for _ in range(2))
    assert (first[0].shape, first[1].shape) == ((5, 3, 2), (5, 2))
    assert_all_differ(*first[:2], *second[:2])
    assert len(set(first[2])) == 1


def test_a_pfor_in_a_loop_draws_afresh():
    g = Graph()
    _, a, b = g.while_loop(
        lambda i, a, b: i < 2,
        lambda i, a, b: (i + 1, b, lw.pfor(lambda j: g.random_uniform(2), 3)),
        [0, np.zeros((3, 2)), np.zeros((3, 2))],
    )
    assert_all_differ(*g.run([a, b], engine="dataflow"))


@pytest.mark.parametrize("draw", [lambda g: g.random_uniform(3), seeded])
def test_each_example_of_a_function_draws_afresh(draw, quick_code):
    g = Graph()
    x = g.placeholder(float)
    function = g.as_function([x], [x + draw(g)])
    mapped, xs = lw.vmap(function), g.placeholder(float, [4])
    in_graph = mapped(xs)
    runs = [g.run(in_graph, {xs: np.zeros(4)}) for _ in range(2)]
    assert_all_differ(function(0.0), function(0.0), mapped(np.zeros(4)), mapped(np.zeros(4)), runs)


def test_a_seeded_stream_goes_on_across_engines_and_survives_failure(quick_code):
    wanted, g = Graph(), Graph()
    model, x, ok = seeded(wanted), seeded(g), g.placeholder(bool)
    check = g.add("Assert", [ok, x])
    got = g.run(x, engine="native")
    with pytest.raises(AssertionError):
        g.run(check, {ok: False})
    got += [*g.as_function([], [x])(), *g.run(x, engine="dataflow")]
    assert np.array_equal(got, [wanted.run(model)[0] for _ in range(3)])
    assert_all_differ(got)


def test_gradients_see_the_same_numbers(engine):
    g = Graph()
    x = g.placeholder(float)
    start = x * g.random_uniform(())
    _, y = g.while_loop(
        lambda i, _: i < 3, lambda i, y: (i + 1, y * g.random_normal(())), [0, start]
    )
    fetches = [y, *g.gradients(y, x)]
    first, second = (g.run(fetches, {x: 2}, engine) for _ in range(2))
    assert np.allclose([first[0], second[0]], [2 * first[1], 2 * second[1]], 1e-12, 0)
    assert first != second and not g.variables


def test_the_slope_of_a_gamma_number_is_refused():
    g = Graph()
    alpha = g.placeholder(float)
    (x,) = g.add("StatelessRandomGammaV2", [[2], [1, 2], alpha]).outputs
    with pytest.raises(lw.UnsupportedError, match="gamma random numbers"):
        g.gradients(x, alpha)


@pytest.mark.parametrize(
    ("shape", "dtype", "error", "message"),
    [
        ([-1], float, ValueError, "negative length"),
        ([None], float, TypeError, "must be integers"),
        ([2], int, TypeError, "must be floats"),
    ],
)
def test_bad_arguments(shape, dtype, error, message):
    g = Graph()
    with pytest.raises(error, match=message):
        g.random_uniform(shape, dtype)
    assert not g.nodes
