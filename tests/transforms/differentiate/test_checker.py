"""The checker passes right derivatives, fails slightly wrong ones, and skips rough points."""

import numpy as np
import pytest

import loopwise as lw
from tests.transforms.differentiate.checker import check_gradients

POINTS = np.linspace(-2, 2, 9)


def with_slope(function, slope):
    wrapped = lw.custom_jvp(function)
    wrapped.defjvp(lambda primals, tangents: (wrapped(*primals), slope(*primals) * tangents[0]))
    return wrapped


def sine(first, second):
    """A sine whose first and second derivatives are off by these factors."""
    cosine = with_slope(lambda x: np.cos(x), lambda x: -second * np.sin(x))
    return with_slope(lambda x: np.sin(x), lambda x: first * cosine(x))


def test_a_right_rule_passes():
    assert check_gradients(sine(1.0, 1.0), POINTS) == len(POINTS)


def test_a_slightly_wrong_slope_fails():
    with pytest.raises(AssertionError, match="forward, in part 0"):
        check_gradients(sine(1.001, 1.0), POINTS)


def test_a_slightly_wrong_second_derivative_fails():
    assert check_gradients(sine(1.0, 1.001), POINTS, order=1) == len(POINTS)
    with pytest.raises(AssertionError, match="forward over reverse"):
        check_gradients(sine(1.0, 1.001), POINTS)


def test_one_wrong_element_among_large_ones_fails():
    wrong = sine(1.0, 1.001)
    with pytest.raises(AssertionError, match="forward over reverse"):
        check_gradients(
            lambda x: (1e9 * np.exp(x), wrong(x[0])), np.linspace([0.1, 0.2, 0.3], [1, 2, 3], 4)
        )


def test_a_special_case_that_loses_the_slope_fails():
    with pytest.raises(AssertionError, match=r"examples \[4\]"):
        check_gradients(lambda x: 1.0 if x == 0 else np.expm1(x) / x, POINTS)


def test_kinks_jumps_poles_and_failures_are_left_out():
    def rough(x):
        if x == -2:
            raise ValueError("not here")
        return abs(x - 1) + (x > 0.5) + 1 / x + np.sqrt(1.75 - x)

    assert check_gradients(rough, POINTS) == len(POINTS) - len([-2, 1, 0.5, 0, 2])
