"""The embedded pairs of Bogacki and Shampine (1989) and of Dormand and Prince (1980, 1981).

Their steps are those that SciPy takes, so that loose tolerances give SciPy's numbers too. The
tableaux are read from its classes.
"""

from typing import Any

import numpy as np
from numpy.polynomial import Polynomial
from scipy import integrate

from loopwise.library.intrinsics import Array, Scalar, derivative_order, sample_slope, stop_gradient
from loopwise.library.scipy.integrate.ode.problem import (
    GREATEST_FACTOR,
    LEAST_FACTOR,
    SAFETY,
    Method,
    Trial,
    combination,
    mean_square,
    plus_times,
)

Rows = tuple[tuple[float, ...], ...]


def _rows(matrix: Any) -> Rows:
    return tuple(tuple(map(float, row)) for row in matrix)


def _stages(nodes: Any, matrix: Any, first: int) -> tuple[tuple[float, tuple[float, ...]], ...]:
    """For each stage, its place in the step, and its weights for the stages before it."""
    pairs = enumerate(zip(nodes, _rows(matrix), strict=True), first)
    return tuple((float(node), row[:k]) for k, (node, row) in pairs)


class Explicit(Method):
    stages: tuple[tuple[float, tuple[float, ...]], ...]
    """After the first, whose slope is known from the step before."""
    weights: tuple[float, ...]
    errors: Rows
    interpolant: Rows
    """For each power, the weights of the stages."""
    extra_stages: tuple[tuple[float, tuple[float, ...]], ...] = ()
    """Those that only the interpolant needs."""

    def attempt(self, t: Scalar, y: Array, slope: Array, h: Scalar, is_retry: Any) -> Trial:
        problem, slopes = self.problem, [slope]
        for node, weights in self.stages:
            inner = plus_times(y, h, combination(weights, slopes))
            slopes.append(problem.slope(t + node * h, inner))
        after = plus_times(y, h, combination(self.weights, slopes))
        slopes.append(problem.slope(t + h, after))
        self.evaluations += len(self.weights)
        self.observe(h, inner, after, slopes)

        errors = [combination(weights, slopes) for weights in self.errors]
        square = self.error_square(stop_gradient(errors), problem.scale(y, after))
        for depth in tuple(range(derivative_order())):
            sampled = [sample_slope(error, depth) for error in errors]
            in_slopes = self.error_square(sampled, problem.slope_scale(y, after, depth))
            square = in_slopes if square < in_slopes < np.inf else square
        square *= stop_gradient(h * h)
        is_accepted = square < 1
        factor = SAFETY * np.exp(np.log(square) * (-0.5 / (self.order + 1)))
        ceiling = 1.0 if is_retry else GREATEST_FACTOR
        factor = np.minimum(factor, ceiling) if factor > LEAST_FACTOR else LEAST_FACTOR

        coefficients = None
        if problem.interpolates:
            coefficients = np.zeros((self.degree, len(y)), y.dtype)
            if is_accepted:
                coefficients = self.coefficients(t, y, h, slopes[:])
        return Trial(is_accepted, factor, after, slopes[-1], coefficients)

    def observe(self, h: Scalar, inner: Array, after: Array, slopes: list[Array]) -> None:
        """`inner` and `after` are the states at which the last two slopes were taken."""

    def error_square(self, errors: list[Array], scale: Array) -> Scalar:
        return mean_square(errors[0] / scale)

    def coefficients(self, t: Scalar, y: Array, h: Scalar, slopes: list[Array]) -> Array:
        for node, weights in self.extra_stages:
            inner = plus_times(y, h, combination(weights, slopes))
            slopes.append(self.problem.slope(t + node * h, inner))
        self.evaluations += len(self.extra_stages)
        return np.stack([h * combination(weights, slopes) for weights in self.interpolant])


class RK23(Explicit):
    order, degree = 2, 3
    stages = _stages(integrate.RK23.C, integrate.RK23.A, 0)[1:]
    weights, *_ = _rows([integrate.RK23.B])
    errors = _rows([integrate.RK23.E])
    interpolant = _rows(integrate.RK23.P.T)


class RK45(Explicit):
    order = degree = 4
    stages = _stages(integrate.RK45.C, integrate.RK45.A, 0)[1:]
    weights, *_ = _rows([integrate.RK45.B])
    errors = _rows([integrate.RK45.E])
    interpolant = _rows(integrate.RK45.P.T)


def _seventh_degree(tableau: Any) -> Rows:
    """The interpolant is published in the basis x, x(1 - x), x²(1 - x), x²(1 - x)² and so on."""
    unit = np.eye(tableau.D.shape[1])
    change = np.pad(tableau.B, (0, len(unit) - len(tableau.B)))
    before, after = unit[0], unit[len(tableau.B)]
    terms = [change, before - change, 2 * change - before - after, *tableau.D]
    x = Polynomial([0, 1])
    basis = [(x ** (k // 2 + 1) * (1 - x) ** ((k + 1) // 2)).coef[1:] for k in range(len(terms))]
    powers = np.array([np.pad(row, (0, len(terms) - len(row))) for row in basis])
    return _rows(powers.T @ terms)


class DOP853(Explicit):
    order = degree = 7
    stages = _stages(integrate.DOP853.C, integrate.DOP853.A, 0)[1:]
    weights, *_ = _rows([integrate.DOP853.B])
    errors = _rows([integrate.DOP853.E5, integrate.DOP853.E3])
    extra_stages = _stages(integrate.DOP853.C_EXTRA, integrate.DOP853.A_EXTRA, len(weights) + 1)
    interpolant = _seventh_degree(integrate.DOP853)

    def error_square(self, errors: list[Array], scale: Array) -> Scalar:
        """Estimates of orders five and three combine into one that behaves like the eighth."""
        fifth, third = mean_square(errors[0] / scale), mean_square(errors[1] / scale)
        return fifth * fifth / (fifth + 0.01 * third) if fifth != 0 else fifth
