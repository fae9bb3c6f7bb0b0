"""Indices that break a tie, and roundings too fine to see."""

import numpy as np
import pytest

import loopwise as lw
from tests.transforms.differentiate.differences import MODES, assert_both_modes, assert_near

WEIGHTS = np.array([1.0, 3.0, 7.0])

CHOOSING = {
    "argmax": lambda x: x[np.argmax(x)],
    "argmin": lambda x: (x * x)[(-x).argmin()],
    "nanargmax": lambda x: x[np.nanargmax(x)],
    "along an axis": lambda x: x[np.argmax(np.stack([x, -x]), axis=1)] @ WEIGHTS[:2],
    "in a map": lambda x: x[lw.vmap(lambda s: np.argmax(s * x))(WEIGHTS)].sum(),
    "argsort": lambda x: x[np.argsort(x)] @ WEIGHTS,
    "max by a key": lambda x: max([x[0], x[1], x[2]], key=abs),
    "min by a key": lambda x: x[min(range(3), key=lambda k: -x[k])],
    "max of pairs": lambda x: max((x[0], 2 * x[0]), (x[1], 2 * x[1]))[1],
    "sorted by a key": lambda x: sorted([x[0], x[1], x[2]], key=lambda y: -y)[0],
    "sorted pairs": lambda x: sorted([(x[0], 0), (x[1], 1)])[0][0],
}


@pytest.mark.parametrize("fn", CHOOSING.values(), ids=CHOOSING)
def test_a_tie_that_decides_a_slope_is_refused(fn):
    xs = np.array([[2.0, 1.0, 0.5], [2.0, 2.0, 0.5]])
    assert_both_modes(fn, xs[0])
    for mode in MODES:
        with pytest.raises(lw.UnsupportedError, match="stop_gradient") as raised:
            lw.vmap(lw.jacobian(fn, mode=mode))(xs)
        assert raised.value.example == 1
        assert raised.value.location.file == __file__


HARMLESS = {
    "clipped": lambda x: x[np.argsort(np.minimum(x, 1))] @ WEIGHTS,
    "constant": lambda x: x[np.argmax(np.ones(3))],
    "unused": lambda x: x[2] + lw.stop_gradient(x[np.argmax(x)] * 0),
    "among the losers": lambda x: x[np.argmin(x)],
}


@pytest.mark.parametrize("fn", HARMLESS.values(), ids=HARMLESS)
def test_a_harmless_tie_is_left_alone(fn):
    assert_both_modes(fn, np.array([2.0, 2.0, 0.5]))


def test_a_tie_among_constants_keeps_the_choice():
    slopes = lw.grad(lambda x: x[np.argmax(lw.stop_gradient(x))])(np.ones(2))
    np.testing.assert_array_equal(slopes, [1, 0])
    assert lw.grad(lambda x: (x.sum(), np.argmax(x)), has_aux=True)(np.ones(2))[1] == 0


def test_a_tie_in_what_only_an_outer_derivative_moves():
    def inner_slope(x):
        return lw.grad(lambda s: s * x[np.argmax(x)])(1.0)

    np.testing.assert_array_equal(lw.grad(inner_slope)(np.array([1.0, 2.0])), [0, 1])
    with pytest.raises(lw.UnsupportedError, match="equal"):
        lw.grad(inner_slope)(np.ones(2))


def test_many_digits_keep_the_slope():
    def fn(x):
        return round(float(x), 10) + 3 * np.round(x, 11) + np.round(x, 2) + round(float(x), 3)

    for x in (0.0, 1.2312345):
        assert lw.value_and_grad(fn)(x) == (fn(x), 4)


def integer_root(x):
    target, low, high = int(x * 1e16), 0, 2**30
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if middle * middle <= target else (low, middle)
    return low / 1e8


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: np.floor(x * 1e10 + 0.5) / 1e10,
        lambda x: int(x / 1e-10) * 1e-10,
        lambda x: x // 1e-10 * 1e-10,
        lambda x: x - x % 1e-10,
        integer_root,
    ],
)
def test_a_fine_staircase_is_refused(fn):
    with pytest.raises(lw.UnsupportedError, match="rounds"):
        lw.grad(fn)(1.2345)


def test_a_small_period_is_no_fine_staircase():
    def nearest_image(x, period):
        return x - period * np.rint(x / period)

    assert_near(lw.grad(nearest_image)(3.2e-9, 1e-9), 1)
    assert_near(lw.grad(nearest_image)(3.2e9, 1.0), 1)
