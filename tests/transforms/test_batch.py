"""A `pfor` rewritten as ops on whole batches computes what lanes and the plain loop do."""

import faulthandler
import inspect
import math

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import loopwise as lw
from loopwise import ops
from loopwise.transforms.batch import batch
from tests.ir.building import names, translate
from tests.isolated import isolated
from tests.oracle import assert_close, assert_same, assert_same_error, leaves, plain_loop

BATCHED = [{"backend": backend, "strategy": "batch"} for backend in ("native", "numpy")]
SEVERAL_CHUNKS = 40_001


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def assert_like_lanes(transform, fn, *args):
    expected = leaves(transform(fn, strategy="lanes")(*args))
    for options in BATCHED:
        for got, wanted in zip(leaves(transform(fn, **options)(*args)), expected, strict=True):
            assert_close(got, wanted, 1e-11)


def wander(x, n):
    for j in range(n):
        while np.abs(x).sum() > 1 + j:
            x = x * 0.6 + 0.05 * np.sin(x[::-1])
        if x[0] > 0:
            x = x * 2 + x[j % 3]
        elif x[1] > 0.4:
            break
    return (x * x).sum()


STARTS, TRIPS = 2 * normal(11, 3), np.arange(11) % 5


@pytest.mark.parametrize(
    "slope",
    [
        lw.jacobian(wander, mode="forward"),
        lw.grad(wander),
        lw.grad(wander, checkpoints=2),
    ],
    ids=["forward", "reverse", "checkpoints"],
)
def test_gradient_of_divergent_nested_loops(slope):
    assert_like_lanes(lw.vmap, slope, STARTS, TRIPS)


def test_gradient_of_a_vmap():
    def loss(scale, xs):
        return lw.vmap(lambda x, n: wander(x * scale, n))(xs, TRIPS) @ np.arange(11.0)

    assert_like_lanes(lambda f, **o: lw.grad(f, (0, 1), **o), loss, normal(3), STARTS)


def test_gradient_of_a_vmap_sums_over_chunks():
    def loss(table, xs, keys):
        return lw.vmap(lambda x, k: table[k] * x if x > 0 else 0.0)(xs, keys).sum()

    xs, keys = normal(SEVERAL_CHUNKS), np.arange(SEVERAL_CHUNKS) % 7
    for options in BATCHED:
        slope = lw.grad(loss, **options)(normal(7), xs, keys)
        assert_close(slope, np.bincount(keys, np.maximum(xs, 0)), 1e-11)


def test_nested_vmaps_that_diverge():
    def halve(x, limit):
        while abs(x) > limit:
            x /= 2
        return x

    def fn(row, n):
        ragged = lw.pfor(lambda j: halve(row[j % 3], 0.1), n).sum()
        return lw.vmap(lambda x: halve(x, 1 / (n + 1)))(row), ragged

    assert_same(fn, STARTS, TRIPS, rtol=1e-13)


def test_jacobians_and_hessians_of_each_example():
    w = normal(5, 3)

    def layer(x):
        return np.tanh(w @ x) * x[0]

    def fn(x):
        both = [lw.jacobian(layer, mode=mode)(x) for mode in ("forward", "reverse")]
        return both, lw.hessian(lambda x: layer(x).sum())(x)

    assert_like_lanes(lw.vmap, fn, STARTS)


def fails_late_or_early(x, n):
    if n < 0:
        raise KeyError("early")
    for _ in range(n):
        x = math.sqrt(x) - 1
    return x


def test_lowest_failing_example_wins_though_it_fails_last():
    assert_same_error(fails_late_or_early, [9.0, 900.0, -1.0, 1.0], [1, 9, 1, -1])


def test_failures_in_later_chunks():
    xs, ns = np.full(SEVERAL_CHUNKS, 900.0), np.arange(SEVERAL_CHUNKS) % 3
    ns[[20_000, 20_001, 40_000]] = 9, -1, -1
    good = (ns >= 0) & (ns < 9)
    (expected,) = plain_loop(fails_late_or_early, xs, ns * good)
    for options in BATCHED:
        with pytest.raises(ValueError) as failure:
            lw.vmap(fails_late_or_early, **options)(xs, ns)
        assert failure.value.example == 20_000
        values, ok = lw.vmap(fails_late_or_early, errors="mask", **options)(xs, ns)
        assert_close(ok, good)
        assert_close(values, np.where(good, expected, 0))


@isolated
def test_failure_after_a_loop_stops_a_later_example_that_would_never_end():
    def fn(n):
        steps = 0
        while n != 1:
            n, steps = n // 2, steps + 1
        if steps > 3:
            raise ValueError("too long")
        return steps

    faulthandler.dump_traceback_later(15, exit=True)
    assert_same_error(fn, [100, 0] * 100)


@pytest.mark.parametrize("options", BATCHED, ids=["native", "numpy"])
def test_batches_from_empty_to_several_chunks(options):
    table = normal(3, 2)

    def fn(i):
        n, steps = i, 0
        while n % 3 == 1:
            n, steps = n // 3, steps + 1
        return i, steps, table[i % 3] * steps, table[0]

    expected = plain_loop(fn, np.arange(SEVERAL_CHUNKS))
    for count in (SEVERAL_CHUNKS, 16385, 1, 0):
        for got, wanted in zip(lw.pfor(fn, count, **options), expected, strict=True):
            assert_close(got, wanted[:count])


def test_empty_batch_does_no_shared_work_that_fails():
    def fn(x, divisor):
        return x + 1 // divisor

    for options in BATCHED:
        assert_close(lw.vmap(fn, (0, None), **options)(np.zeros(0), 0), np.zeros(0))


def cross_entropy(logits, label):
    weights = np.exp(logits - logits.max())
    return -np.log(weights[label] / weights.sum())


def recurrent(weights, tokens, length):
    embedding, mixing = weights
    state = np.zeros(len(mixing))
    for t in range(length):
        state = np.tanh(mixing @ state + embedding[tokens[t]])
    return cross_entropy(state, tokens[0]) + embedding[tokens].mean()


def convolutional(weights, image, label):
    first, second, dense = weights
    maps = np.einsum("hwij,cij->chw", sliding_window_view(image, (3, 3)), first)
    pooled = np.maximum(maps, 0).reshape(2, 4, 2, 4, 2).max((2, 4))
    maps = np.tensordot(sliding_window_view(pooled, (2, 2), (1, 2)), second, ((0, 3, 4), (1, 2, 3)))
    return cross_entropy(dense @ maps.mean((0, 1)), label)


NETWORKS = {
    recurrent: (
        (normal(7, 24), normal(24, 24) / 5),
        np.random.default_rng(0).integers(7, size=(13, 6)),
        np.arange(13) % 7,
    ),
    convolutional: (
        (normal(2, 3, 3), normal(3, 2, 2, 2) / 4, normal(5, 3)),
        normal(13, 10, 10),
        np.arange(13) % 5,
    ),
}


@pytest.mark.parametrize("network", NETWORKS)
def test_losses_and_per_example_gradients_of_a_network(network):
    weights, *data = NETWORKS[network]
    direction = [np.cos(5 * w) for w in weights]

    def losses(step):
        moved = [w + step * d for w, d in zip(weights, direction, strict=True)]
        return plain_loop(lambda *example: network(moved, *example), *data)[0]

    mapped = lw.value_and_grad(network)
    for options in BATCHED:
        values, slopes = lw.vmap(mapped, (None, 0, 0), **options)(weights, *data)
        along = sum(np.tensordot(s, d, d.ndim) for s, d in zip(slopes, direction, strict=True))
        assert_close(values, losses(0), 1e-12)
        assert_close(along, (losses(1e-6) - losses(-1e-6)) / 2e-6, 1e-6)


def mapped_ir(fn, xs, shared):
    return translate(lambda xs, shared: lw.vmap(fn, (0, None))(xs, shared), xs, shared).function


def batched_ops(fn, xs, shared):
    return list(batch(mapped_ir(fn, xs, shared), lambda _: True, 1).body.walk())


@pytest.mark.parametrize(
    "fn", [lambda x, w: w @ x, lambda x, w: x @ w, lambda x, w: np.einsum("ij,j->i", w, x)]
)
def test_product_with_a_shared_matrix_becomes_one_matrix_product(fn):
    every = batched_ops(fn, normal(50, 32), normal(32, 32))
    (product,) = (op for op in every if op.primitive is ops.matmul)
    assert [len(x.shape) for x in product.operands] == [2, 2]
    assert "pfor" not in names(every)


def test_invariant_work_is_not_tiled():
    def fn(x, w):
        while x.sum() < 100:
            x = x + np.sqrt(w * w + 1) @ np.abs(x) if x[0] > 0 else x + w.max()
        return x

    every = batched_ops(fn, normal(50, 32), normal(32, 32))
    assert "pfor" not in names(every)
    assert [op.results[0].shape for op in every if op.primitive.name == "sqrt"] == [(32, 32)]
    assert max(len(x.shape) - x.shape.count(1) for op in every for x in op.results) == 2


@pytest.mark.parametrize("network", NETWORKS)
def test_per_example_gradients_leave_no_pfor(network):
    weights, *data = NETWORKS[network]
    every = batched_ops(lambda example, w: lw.grad(network)(w, *example), (*data,), weights)
    assert "pfor" not in names(every)


def running_total(options):
    total = 0

    def fn(i):
        nonlocal total
        total += i  # refused
        return total

    return lw.pfor(fn, 5, **options)


def recurrence(options):
    cells = np.ones(6)

    def fn(i):
        cells[i + 1] = 2 * cells[i]  # refused
        return cells[i]

    return lw.pfor(fn, 5, **options)


@pytest.mark.parametrize("run", [running_total, recurrence])
def test_refusal_shows_the_line(run):
    (line,) = (x for x in inspect.getsource(run).splitlines() if x.endswith("# refused"))
    for options in BATCHED:
        with pytest.raises(lw.UnsupportedError) as refusal:
            run(options)
        assert line.strip() in str(refusal.value)
