"""The function that `minimize` was given, and its gradient."""

from collections.abc import Callable
from typing import Any

import numpy as np

from loopwise.library.intrinsics import Array, Scalar, held_constant, static, stop_gradient
from loopwise.library.registry import require_defaults
from loopwise.library.scipy.optimize.minima import differences
from loopwise.library.scipy.optimize.minima.arguments import as_cost
from loopwise.library.scipy.optimize.steps import (
    CENTRAL_STEP,
    FORWARD_STEP,
    steps_at,
)

Evaluate = Callable[[Array], tuple[Scalar, Array]]
"""The value and the gradient at a point, as constants for any derivative."""


class Objective:
    """`jac` is a function, True if `fun` gives the gradient too, or a kind of difference."""

    def __init__(self, fun: Callable[..., Any], args: tuple[Any, ...], jac: Any) -> None:
        self.fun, self.args = fun, args
        self.jac: Any = jac if jac is None or callable(jac) else static(jac) or None
        self.is_differenced = not (self.jac is True or callable(self.jac))

    def cost(self, x: Array) -> Scalar:
        value = self.fun(x.copy(), *self.args)
        return as_cost(value[0] if self.jac is True else value)

    def constant_cost(self, x: Array) -> Scalar:
        return held_constant(self.cost, x)

    def calls_per_point(self, variables: int) -> int:
        if not self.is_differenced:
            return 1
        return 1 + (2 * variables if self.jac == "3-point" else variables)

    def with_gradient(
        self, eps: Array, relative_step: Array, bounds: tuple[Array, Array] | None
    ) -> Evaluate:
        require_defaults("minimize", jac=not self.is_differenced or self.jac != "cs")

        def given(x: Array) -> tuple[Scalar, Array]:
            value = self.fun(x.copy(), *self.args)
            value, gradient = value if self.jac is True else (value, self.jac(x.copy(), *self.args))
            return stop_gradient((as_cost(value), np.array(gradient, np.float64).reshape(x.shape)))

        def differenced(x: Array) -> tuple[Scalar, Array]:
            if self.jac == "3-point":
                steps = steps_at(x, None, relative_step, CENTRAL_STEP)
                return stop_gradient(differences.central(self.constant_cost, x, steps, bounds))
            absolute = None if self.jac == "2-point" else eps
            steps = steps_at(x, absolute, relative_step, FORWARD_STEP)
            return stop_gradient(differences.forward(self.constant_cost, x, steps, bounds))

        return differenced if self.is_differenced else given
