"""A branch that finite differences step over must have the slope of the code around it."""

import math

import numpy as np
import pytest

import loopwise as lw
from tests.transforms.differentiate.differences import MODES, assert_near, differences

TOLERANCE = 1e-9


def early_return(x):
    if abs(x) < 1e-12:
        return 1.0
    return math.expm1(x) / x


def among_other_returns(x):
    if x > 5:
        return x
    if abs(x) < TOLERANCE:
        return 1.0
    if x < -5:
        return 3 * x
    return (np.exp(x) - 1) / x


def between_two_bounds(x):
    return 1.0 if -1e-9 < x < 1e-9 else np.expm1(x) / x


def logarithmic_mean(x):
    a = 1 + x
    return a if math.isclose(a, 1) else (a - 1) / math.log(a)


def skipping_trips(x):
    total = 0.0
    for k in range(int(x) + 4):
        if abs(x * k) < 1e-12:
            total += 1
            continue
        total += np.expm1(x * k) / (x * k)
    return total


def on_arrays(x, slope=0.0):
    xs = x + np.arange(3.0)
    is_small = np.abs(xs) < 1e-9
    safe = np.where(is_small, 1.0, xs)
    return np.where(is_small, 1 + slope * xs, np.expm1(safe) / safe).sum()


def rotation(x):
    axis = x * np.array([0.0, 0.6, 0.8])
    angle = np.linalg.norm(axis)
    return 0.0 if angle < 1e-10 else np.sin(angle) / angle * axis[2]


def as_an_initial_state(x):
    for _ in range(20):
        x += 0.1 if abs(x) < 1e-7 else 0.1 * x / math.expm1(x)
    return x


@pytest.mark.parametrize(
    "fn",
    [
        early_return,
        among_other_returns,
        between_two_bounds,
        logarithmic_mean,
        skipping_trips,
        on_arrays,
        rotation,
        as_an_initial_state,
    ],
)
def test_a_shortcut_with_a_wrong_slope_is_refused_where_it_is_taken(fn):
    forms = [lw.vmap(lw.jacobian(fn, mode=mode)) for mode in MODES]
    for slopes in [*forms, lw.grad(lambda xs: np.sum(lw.vmap(fn)(xs)))]:
        assert_near(slopes(np.array([0.3, 0.4])), [differences(fn, x) for x in (0.3, 0.4)])
        with pytest.raises(lw.UnsupportedError, match="series") as raised:
            slopes(np.array([0.3, 0.0]))
        assert raised.value.example == 1
        assert raised.value.location.file == __file__


def sinc(x):
    return 1.0 if abs(x) < 1e-8 else np.sin(x) / x


def held_once_converged(a):
    x = 1.0
    for _ in range(30):
        step = (x * x - a - 2) / (2 * x)
        x = np.where(abs(step) < 1e-12, x, x - step)[()]
    return x


def verified(a):
    x = 1.0
    for _ in range(30):
        x = (x + (a + 2) / x) / 2
    return x if abs(x * x - a - 2) < 1e-9 else -1.0


RIGHT = {
    "even": sinc,
    "series": lambda x: 1 + x / 2 if abs(x) < 1e-8 else (np.exp(x) - 1) / x,
    "series on arrays": lambda x: on_arrays(x, 0.5),
    "always taken": lambda x: x if abs(np.sin(x) ** 2 + np.cos(x) ** 2 - 1) < 1e-9 else 0.0,
    "converged": held_once_converged,
    "verified": verified,
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("fn", RIGHT.values(), ids=RIGHT)
def test_a_shortcut_with_the_right_slope_is_left_alone(fn, mode):
    assert_near(lw.jacobian(fn, mode=mode)(0.0), differences(fn, 0.0, step=1e-4))


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: x / abs(x) if abs(x) > 1e-12 else 0.0,
        lambda x: np.log(max(x, 1e-12)),
        lambda x: 1.0 if abs(lw.stop_gradient(x)) < 1e-12 else np.expm1(x) / x,
        lambda x: 1.0 if x == 0 else np.expm1(x) / x,
    ],
    ids=["jump", "clamp", "held constant", "boundary"],
)
def test_the_branch_keeps_its_own_slope(fn):
    assert lw.grad(fn)(0.0) == 0


def test_curvature_needs_one_more_term():
    with pytest.raises(lw.UnsupportedError, match="series"):
        lw.hessian(sinc)(0.0)
    assert_near(
        lw.hessian(lambda x: 1 - x * x / 6 if abs(x) < 1e-8 else np.sin(x) / x)(0.0), -1 / 3
    )


@pytest.mark.parametrize("options", [{"backend": "numpy"}, {"strategy": "batch"}])
def test_beyond_lanes(options):
    assert_near(lw.vmap(lw.grad(sinc), **options)(np.array([0.0, np.pi])), [0, -1 / np.pi])
    with pytest.raises(lw.UnsupportedError, match="series"):
        lw.vmap(lw.grad(early_return), **options)(np.array([1.0, 0.0]))
