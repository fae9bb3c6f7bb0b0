"""Windows, indexing, reductions and products."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import loopwise as lw
from loopwise.graph import from_function
from tests.graph.lowering.engines import work

X = np.arange(60.0).reshape(3, 4, 5)


@pytest.mark.parametrize("unknown", [False, True])
def test_reading(engine, unknown):
    def fn(x, i):
        slices = x[1], x[-1, i], x[:, i, 1:3], x[::-1, 3::-2], x[1:], x[i : i + 2], x[5:], x[..., 4]
        moved = x.T, x[:, None, :, i].T, np.broadcast_to(x[0, :, :1], (2, 4, 3)), x.reshape(-1, 10)
        computed = np.diagonal(x, 0, 1, 2), sliding_window_view(x, 2, axis=2), x[i::2, ::i]
        return slices, moved, computed, x[[0, 2], [i, 1]], x[x > 50], np.nonzero(x % 7 == 0)

    engine.check(fn, X, np.int64(2), unknown=unknown)


@pytest.mark.parametrize("unknown", [False, True])
def test_writing(engine, unknown):
    def fn(x, i):
        x[i] = 1
        x[0, i] = x[1, 0]
        x[:, i, ::-2] += 5
        x.T[1:3, 0] = x[:, 1, :2].T
        x[i - 1 :, 3] = 7
        x[1, :i] = x[0, :i]
        np.fill_diagonal(x[1], -1)
        x[x > 30] = 0
        return x, np.concatenate([x, x[:1], x]), np.stack([x[0], x[1]], 1)

    engine.check(fn, X, np.int64(2), unknown=unknown)


def test_many_axes(engine):
    def fn(x, i):
        y = x + x[:, :1, :, :1, :, :1, :, :1, :]
        y[i, i, i, i, i, i, i, i, i] = -1
        return y, y[i, i, i, i, i, i, i, i], x[1:, 0, ..., ::-1].T.sum((0, 2, 4, 6))

    engine.check(fn, np.arange(512).reshape((2,) * 9), np.array([0, 1]))


def test_repeated_indices(engine):
    def fn(x, at, values):
        results = [x.copy() for _ in range(4)]
        results[0][at] = values
        np.add.at(results[1], at, values)
        np.multiply.at(results[2], at, values)
        np.maximum.at(results[3], at, values)
        return results

    at = np.array([2, 0, 2, 2, 1, 0])
    engine.check(fn, np.ones(4), at, np.array([5, np.nan, 7, 3, 2, 4]))
    engine.check(fn, np.ones((4, 2), np.uint8), at, np.arange(12, dtype=np.uint8).reshape(6, 2))


def test_reductions(engine):
    def fn(x, n):
        floats = x.sum(0), x.max((0, 2)), x.min(), x.T.sum(1), x[:0].max(0, initial=-1), x.argmax(1)
        bits = np.bitwise_xor.reduce(n, 1), np.logical_xor.reduce(n > 9), n.prod(2, n.dtype)
        return floats, bits, (x > 3).all(1), (x > 3).any()

    engine.check(fn, np.where(X == 27, np.nan, X), X.astype(np.uint16))


@pytest.mark.parametrize("dtype", ["float32", "int64", "uint8"])
def test_products(engine, dtype):
    engine.check(lambda x: (x[0].T @ x[1], x @ x.mT, x[0] @ x[0, 0]), X.astype(dtype))


def test_masks_that_differ_by_example(engine):
    engine.check_mapped(lambda x: np.sort(x[x % 3 == 0])[-1] + x[x > 8].sum(), X[:, 1])


def test_gradients_of_windows(engine):
    def fn(x):
        return np.sum(sliding_window_view(x, 2, axis=1) ** 2) + np.sum(x[1:, ::2] * x[0, 0])

    engine.check(lw.grad(fn), X[0])


@pytest.mark.parametrize(
    "fn, ops",
    [
        (lambda x: x[1], {"GatherV2": 1}),
        (lambda x: x[1:, 0, ::-1], {"StridedSlice": 1}),
        (lambda x: x.T, {"Transpose": 1}),
        (lambda x: x.sum(0), {"Sum": 1}),
        (lambda x: x @ x.mT, {"BatchMatMulV2": 1}),
        (lambda x: np.concatenate([x, -x], 1), {"ConcatV2": 1, "Neg": 1}),
        (lambda x: np.broadcast_to(x, (2, 3, 4, 5)), {"BroadcastTo": 1}),
    ],
)
def test_common_operations_are_one_node(fn, ops):
    assert work(from_function(fn, X)) == ops
