"""The trust-region iteration that the methods "trf" and "dogbox" of `least_squares` share.

Each trip of the one loop judges a trial point and has the method propose the next, and the first
trial is the start. The radius changes as in Nocedal and Wright, "Numerical optimization", 2006.
"""

from typing import Any, NamedTuple

import numpy as np

from loopwise.library.intrinsics import Array, Scalar, stop_gradient
from loopwise.library.linalg.norms import length
from loopwise.library.scipy.optimize.fitting.differences import Columns, Residual, as_point
from loopwise.library.scipy.optimize.fitting.linear import Linear, blank, reduced
from loopwise.library.scipy.optimize.fitting.losses import Loss

RUNNING = -1


class Settings(NamedTuple):
    ftol: Scalar
    xtol: Scalar
    gtol: Scalar
    most_calls: int
    units: Array
    """The sizes of the unknowns. With None, the reciprocals of their columns' lengths serve."""


class Proposal(NamedTuple):
    trial: Array
    predicted: Scalar
    """The fall in the cost, if the residuals are linear."""
    stride: Scalar
    """The length of the step, as the radius measures it."""
    at_edge: Scalar
    damping: Scalar


class Search(NamedTuple):
    x: Array
    cost: Scalar
    rows: int
    """The number of residuals."""
    linear: Linear
    optimality: Scalar
    calls: int
    jacobians: int
    status: int


def search(
    method: Any, residual: Residual, columns: Columns, loss: Loss, start: Array, settings: Settings
) -> Search:
    """`method` is a `Reflective` or a `Dogleg`."""
    n, zero = len(start), np.float64(0)
    x, linear = start, blank(n)
    units = np.ones(n) if settings.units is None else settings.units
    trial, predicted, stride, at_edge, damping = start, zero, zero, np.False_, zero
    cost, radius, optimality = zero, zero, zero
    calls = jacobians = 0
    while True:
        f = residual(as_point(trial))
        is_start, calls, status = calls == 0, calls + 1, RUNNING
        found: Scalar = np.float64(loss.cost(f))
        accepted = is_usable = True
        if not np.all(np.isfinite(f)):
            if is_start:
                raise ValueError("Residuals are not finite in the initial point.")
            radius, accepted = 0.25 * stride, False
        elif not is_start:
            actual = cost - found
            ratio = actual / predicted if predicted > 0 else np.float64(predicted == actual == 0)
            grown = 2 * radius if (ratio > 0.75) & at_edge else radius
            resized = 0.25 * stride if ratio < 0.25 else grown
            radius, damping = resized, damping * (radius / resized)
            is_flat = (actual < settings.ftol * cost) & (ratio > 0.25)
            is_still = length(trial - x) < settings.xtol * (settings.xtol + length(x))
            status = 1 + int(is_flat) + 2 * int(is_still) if is_flat | is_still else RUNNING
            accepted = actual > 0
        if accepted:
            x, cost, jacobians = trial, found, jacobians + 1
            slopes, weighted = loss.weighted(columns(x, f), f)
            is_usable = bool(np.all(np.isfinite(slopes)))
            linear = reduced(slopes, weighted)
            if settings.units is None:
                own = 1 / np.sqrt(linear.column_squares())
                units = np.where(is_start & (own < np.inf), own, np.minimum(units, own))
            if is_start:
                radius = method.first_radius(x, linear.gradient(), units)
                radius = radius if radius != 0 else np.float64(1)
            optimality = method.optimality(x, linear.gradient())
            status = 1 if optimality < settings.gtol else status
        if (status != RUNNING) | (calls >= settings.most_calls):
            break
        if not is_usable:
            method.reject_jacobian()
        trial, predicted, stride, at_edge, damping = method.propose(
            x, linear, len(f), units, radius, damping
        )
    return stop_gradient(
        Search(x, cost, len(f), linear, optimality, calls, jacobians, max(status, 0))
    )
