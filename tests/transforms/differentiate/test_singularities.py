"""An infinite slope times a zero one is not finite, unless the zero holds nearby too."""

import numpy as np
import pytest

import loopwise as lw
from tests.transforms.differentiate.differences import MODES, assert_near, differences

PAIR = np.array([1.0, 2.0])


def squared_in_a_loop(x):
    y = np.sqrt(np.sqrt(x))
    for _ in range(2 + (x == 77)):
        y = y * y
    return y


def in_parallel(x):
    conductance = 0.0
    for k in range(2 + (x == 77)):
        conductance += 1 / (x + k)
    return 1 / conductance


def cancelling(x):
    y = np.cbrt(x)
    return 6 * (y - np.sin(y))


HIDDEN_SLOPES = {
    "cube": lambda x: np.cbrt(x) ** 3,
    "cube first": lambda x: np.cbrt(x**3),
    "square": lambda x: np.sqrt(x) ** 2,
    "power": lambda x: (x**0.25) ** 4,
    "cosine": lambda x: np.cos(np.sqrt(x)),
    "angle": lambda x: np.arccos(1 - x) ** 2,
    "odd": lambda x: (np.sign(x) * abs(x) ** (1 / 3)) ** 3,
    "dot": lambda x: np.sqrt(x * PAIR) @ np.sqrt(x * PAIR),
    "product": lambda x: np.prod(np.sqrt(x * PAIR)),
    "complex": lambda x: (np.sqrt(x + 0j) ** 2).real,
    "mapped": lambda x: np.sum(lw.vmap(np.cbrt)(x * PAIR) ** 3),
    "loop": squared_in_a_loop,
    "cancelling": cancelling,
    "cancelling first": lambda x: np.cbrt(x - np.sin(x)),
    "reciprocal": lambda x: 1 / (1 + 1 / x),
    "logarithm": lambda x: np.exp(np.log(x)),
    "parallel": in_parallel,
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("fn", HIDDEN_SLOPES.values(), ids=HIDDEN_SLOPES)
def test_a_hidden_slope_is_not_zero(fn, mode):
    at_zero, elsewhere = lw.vmap(lw.jacobian(fn, mode=mode))(np.array([0.0, 0.5]))
    assert not np.isfinite(at_zero)
    assert_near(elsewhere, differences(fn, 0.5))


@pytest.mark.parametrize("options", [{"backend": "numpy"}, {"strategy": "batch"}, {}])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_on_every_back_end(options, dtype):
    slopes = lw.vmap(lw.grad(lambda x: (np.sqrt(x) * (np.sqrt(x + 3) - 2)) ** 2), **options)
    at_zero, at_a_fit = slopes(np.array([0, 1], dtype))
    assert not np.isfinite(at_zero)
    assert at_a_fit == 0


def root_by_a_loop(x):
    for _ in range(1 + (x == 77)):
        x = np.cbrt(x)
    return x


def cube_by_a_loop(x):
    for _ in range(1 + (x == 77)):
        x = x * x * x
    return x


@pytest.mark.usefixtures("shared_calls")
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "pair", [(root_by_a_loop, cube_by_a_loop), (cube_by_a_loop, root_by_a_loop)]
)
def test_across_shared_functions(pair, mode):
    first, second = pair
    slopes = lw.vmap(lw.jacobian(lambda x: second(first(x)) + second(first(x + 2)), mode=mode))
    at_zero, elsewhere = slopes(np.array([0.0, 0.5]))
    assert not np.isfinite(at_zero)
    assert_near(elsewhere, 2)


TRUE_ZEROS = {
    "exact fit": lambda x: (np.sqrt(x + 4) - 2) ** 2,
    "clipped": lambda x: np.sqrt(np.maximum(x - 1, 0)) ** 2,
    "weight of zero": lambda x: np.sqrt(x * PAIR) ** 2 @ np.zeros(2),
    "discarded": lambda x: np.where(x > 0, np.cbrt(x) ** 3 + 1 / (1 / x), 0)[()],
    "finite factor": lambda x: x * np.cbrt(x),
    "length": lambda x: np.cos(np.linalg.norm(x * PAIR)),
    "even pole": lambda x: np.exp(-1 / (x * x)),
    "overflow": lambda x: 1 / (1 + np.exp(1 / (x + 1e-3))),
    "masked by infinity": lambda x: np.exp(1 / (x + 1) - np.inf),
    "dose of zero": lambda x: 1 / (1 + ((x + 1) / np.float64(0)) ** (x + 2)),
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("fn", TRUE_ZEROS.values(), ids=TRUE_ZEROS)
def test_a_true_zero_stays_exact(fn, mode):
    assert lw.jacobian(fn, mode=mode)(np.float64(0)) == 0


def test_curvature_at_an_exact_fit():
    assert_near(lw.hessian(lambda x: (np.sqrt(x) - 2) ** 2)(4.0), 1 / 8)
