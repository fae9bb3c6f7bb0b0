"""What is to be integrated and how closely, and what a method gives back for one try at a step."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from loopwise.library.arrays.operands import squared_modulus
from loopwise.library.elementary.floating import EPSILON
from loopwise.library.intrinsics import (
    Array,
    Scalar,
    derivative_order,
    fma,
    is_static,
    sample_slope,
    stop_gradient,
)

SAFETY, LEAST_FACTOR, GREATEST_FACTOR = 0.9, 0.2, 10.0
"""How much less than the predicted step is tried, and by how much one may differ from the last."""
SLOPE_ROOM = 10
"""How many times more error the derivatives of the state are allowed."""
SHORT_LIST = 32
"""The most items of an initial state that are looked at one by one."""
MARGIN = 8 * EPSILON
"""How far the function's calls keep from a time at which it may jump, relative to that time."""


@dataclass
class Problem:
    function: Callable[[Scalar, Array], Any]
    jacobian: Callable[[Scalar, Array], Any] | None
    start: Scalar
    end: Scalar
    initial: Array
    rtol: Array
    atol: Array
    first_step: Scalar | None
    max_step: Scalar
    interpolates: bool
    """Whether anything is wanted between the steps."""
    breaks: Array = None
    """Times at which the function may jump. No step crosses one, or takes a slope exactly at it."""
    inside: Any = field(init=False)
    """Under a derivative, the first and last times for a call. A span often ends where the function
    jumps, and what lies beyond must have no part in the derivative in that end."""

    def __post_init__(self) -> None:
        self.inside = None
        if derivative_order():
            start, end = stop_gradient((self.start, self.end))
            low, high = np.minimum(start, end), np.maximum(start, end)
            self.inside = low + MARGIN * abs(low), high - MARGIN * abs(high)

    def slope(self, t: Scalar, y: Array) -> Array:
        if self.inside is not None:  # Beside an infinite end there is NaN, which these pass over.
            held = stop_gradient(t)
            t = t + (np.fmin(np.fmax(held, self.inside[0]), self.inside[1]) - held)
        found = np.asarray(self.function(t, y), self.initial.dtype)
        if found.ndim > 1 and found.size != len(y):
            raise ValueError(
                f"could not broadcast input array from shape {found.shape} into shape ({len(y)},)"
            )
        return np.broadcast_to(found.ravel(), y.shape).copy()

    @property
    def direction(self) -> Scalar:
        return np.float64(-1.0 if stop_gradient(self.end < self.start) else 1.0)

    def scale(self, y: Array, other: Array = None) -> Array:
        """The error that is allowed in each component, at `y` or the larger of two states."""
        size = np.abs(stop_gradient(y))
        if other is not None:
            size = np.maximum(size, np.abs(stop_gradient(other)))
        return self.atol + size * self.rtol

    def slope_scale(self, y: Array, after: Array, depth: int) -> Array:
        """The same for the derivatives of the state, in one differentiation.

        A solution that is at rest, or a polynomial, allows any step, but its derivatives do not.
        They get more room, so that they seldom change the steps of any other.
        """
        size = np.maximum(np.abs(sample_slope(y, depth)), np.abs(sample_slope(after, depth)))
        return SLOPE_ROOM * (self.scale(y, after) + size * self.rtol)


class Trial(NamedTuple):
    is_accepted: Any
    factor: Scalar
    """By which to multiply the size of the step for the next try."""
    y: Array
    slope: Array
    coefficients: Array
    """Row `k` multiplies the power `k + 1` of the fraction of the step, to give the change in `y`.
    None unless the problem `interpolates`."""


class Method:
    order: int
    """Of the estimate of the error, less one."""
    degree: int
    """Of the interpolant."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.evaluations = self.jacobians = self.factorizations = 0

    def attempt(self, t: Scalar, y: Array, slope: Array, h: Scalar, is_retry: Any) -> Trial:
        raise NotImplementedError


def as_state(y0: Array) -> Array:
    """A new array of floats, or of complex numbers.

    In a loop of calls, a list often starts as ints and goes on as floats. To ask for its dtype
    would compile the solver once for each.
    """
    if isinstance(y0, list | tuple) and is_static(len(y0)) and len(y0) <= SHORT_LIST:
        are_real = [isinstance(x, int | float) for x in tuple(y0)]
        if all(are_real):
            return np.array(y0, float)
    return np.array(y0, complex if np.iscomplexobj(y0) else float)


def mean_square(x: Array) -> Scalar:
    return np.sum(squared_modulus(x)) * (1 / max(x.size, 1))


def rms(x: Array) -> Scalar:
    return np.sqrt(mean_square(x))


def plus_times(total: Array, factor: Scalar, x: Array) -> Array:
    return total + factor * x if x.dtype.kind == "c" else fma(factor, x, total)


def combination(weights: tuple[float, ...], terms: list[Array]) -> Array:
    """Of the first terms, with weights that are constants. Zeros cost nothing."""
    total = None
    for k in tuple(range(len(weights))):
        if weights[k]:
            total = (
                weights[k] * terms[k] if total is None else plus_times(total, weights[k], terms[k])
            )
    return np.zeros_like(terms[0]) if total is None else total
