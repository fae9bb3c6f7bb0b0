"""The Levenberg-Marquardt method as a trust region, with MINPACK's constants and tests.

J. J. Moré, "The Levenberg-Marquardt algorithm: implementation and theory", 1978. Each trip of the
one loop judges a trial point and proposes the next, and the first trial is the start. Nothing as
long as the data passes from one trip to the next. Columns are not pivoted, so on a problem that is
singular to rounding the steps may differ from MINPACK's.

One thing is added, for `curve_fit` with its default budget. A first step as long as MINPACK allows
can land in a valley with no bottom, and one such example would fail a whole batch. So a descent
that runs out of calls may start again with a short step, which counts only if it soon finds a
better minimum. One that was merely slow still fails.
"""

from typing import NamedTuple

import numpy as np

from loopwise.library.elementary.floating import DOUBLE, EPSILON
from loopwise.library.intrinsics import Array, Scalar, stop_gradient
from loopwise.library.linalg.norms import length
from loopwise.library.scipy.optimize.fitting.differences import Columns, Residual, as_point
from loopwise.library.scipy.optimize.fitting.linear import Linear, blank, reduced

SAFE = 1e100
"""Residuals that start above this, or below its reciprocal, are rescaled to keep their squares."""

CAUTIOUS = 0.1
"""The `factor` of a second descent: the least that MINPACK advises."""
SOONER = 8
"""A second descent has so many times fewer calls."""
BETTER = 0.9
"""A second descent must end below this part of the first one's sum of squares."""


class Settings(NamedTuple):
    ftol: Scalar
    xtol: Scalar
    gtol: Scalar
    most_calls: int
    calls_per_jacobian: int
    factor: Scalar
    """The first radius, as a multiple of the scaled length of the start."""
    scales: Array
    """What multiplies the unknowns in all lengths. With None, the lengths of their columns do."""
    may_restart: bool = False


class Descent(NamedTuple):
    x: Array
    squares: Scalar
    rows: int
    """The number of residuals."""
    linear: Linear
    base: Array
    """Where `linear` was made: before the last step."""
    calls: int
    jacobians: int
    info: int
    """MINPACK's code: 1 to 4 for success, 5 for too many calls, 6 to 8 for too fine a tolerance."""


def _damped_step(linear: Linear, radius: Scalar, damping: Scalar) -> tuple[Array, Scalar]:
    """The best step up to about `radius` long, and its damping, which is sought from `damping`."""
    step = linear.minimum()
    size = length(step)
    excess = size - radius
    if excess <= 0.1 * radius:
        return step, np.float64(0)
    slope = length(linear.gradient())
    is_regular = np.all(linear.weights != 0)
    low = excess / radius / linear.shrinkage(step / size) if is_regular else np.float64(0)
    high = slope / radius if slope != 0 else DOUBLE.tiny / min(radius, 0.1)
    damping = min(max(damping, low), high)
    damping = slope / size if damping == 0 else damping
    tries = 0
    while True:
        damping = max(DOUBLE.tiny, 0.001 * high) if damping == 0 else damping
        damped = linear.damped(np.full(len(step), damping))
        step = damped.minimum()
        size = length(step)
        before, excess, tries = excess, size - radius, tries + 1
        is_stuck = (low == 0) & (excess <= before) & (before < 0)
        if (abs(excess) <= 0.1 * radius) | is_stuck | (tries == 10):
            return step, damping
        low = max(low, damping) if excess > 0 else low
        high = min(high, damping) if excess < 0 else high
        damping = max(low, damping + excess / radius / damped.shrinkage(step / size))


def _resized(
    radius: Scalar, damping: Scalar, stride: Scalar, squares: Scalar, fitted: Scalar, found: Scalar
) -> tuple[Scalar, Scalar, Scalar, Scalar]:
    """The new radius and damping, whether to accept the step, and the change that `ftol` judges.

    The step `p` is `stride` long, and takes the sum of squares from `squares` to `found`. `fitted`
    is the squared length of `J @ p`.
    """
    actual = 1 - found / squares if 0.01 * found < squares else np.float64(-1)
    penalty = damping * stride * stride
    predicted, downhill = (fitted + 2 * penalty) / squares, (fitted + penalty) / squares
    ratio = actual / predicted if predicted != 0 else np.float64(0)
    if ratio <= 0.25:
        cut = 0.5 if actual >= 0 else 0.5 * downhill / (downhill - 0.5 * actual)
        cut = 0.1 if (0.01 * found >= squares) | (cut < 0.1) else cut
        radius, damping = cut * min(radius, 10 * stride), damping / cut
    elif (damping == 0) | (ratio >= 0.75):
        radius, damping = 2 * stride, 0.5 * damping
    change = np.maximum(abs(actual), predicted) if ratio <= 2 else np.inf
    return radius, damping, ratio >= 1e-4, change


def _verdict(
    settings: Settings, change: Scalar, radius: Scalar, size: Scalar, cosine: Scalar, spare: int
) -> int:
    """The `info` after a step, or zero to go on. `size` is the scaled length of the unknowns.

    `spare` is the number of calls that are left.
    """
    converged = int(change <= settings.ftol) + 2 * int(radius <= settings.xtol * size)
    info = 5 if spare <= 0 else 0
    info = 6 if change <= EPSILON else info
    info = 7 if radius <= EPSILON * size else info
    info = 8 if cosine <= EPSILON else info
    return converged if converged != 0 else info


def _largest_cosine(linear: Linear, norms: Array, squares: Scalar) -> Scalar:
    """Between the residuals and a column. As in MINPACK, one that is undefined counts as zero."""
    cosines = np.abs(linear.gradient()) / (norms * np.sqrt(squares))
    return np.max(np.where((cosines > 0) & (squares != 0) & (norms != 0), cosines, 0.0))


def descend(residual: Residual, columns: Columns, start: Array, settings: Settings) -> Descent:
    n = len(start)
    zero: Scalar = np.float64(0)
    x = trial = base = start
    linear, scaled = blank(n), blank(n)
    scales = np.ones(n) if settings.scales is None else settings.scales
    unit, factor = zero + 1, zero + settings.factor
    squares = radius = damping = cosine = stride = fitted = to_beat = zero
    calls = jacobians = earlier_calls = earlier_jacobians = 0
    budget = settings.most_calls
    while True:
        f = residual(as_point(trial))
        is_start, calls, info = calls == 0, calls + 1, 0
        if is_start:
            largest = np.max(np.abs(f), initial=0.0)
            unit = np.clip(largest, 1 / SAFE, SAFE) / largest if 0 < largest < np.inf else unit
        rescaled = unit * f
        found, accepted = rescaled @ rescaled, True
        if not is_start:
            radius, damping, accepted, change = _resized(
                radius, damping, stride, squares, fitted, found
            )
            x, squares = np.where(accepted, trial, x), found if accepted else squares
            info = _verdict(settings, change, radius, length(scales * x), cosine, budget - calls)
        if accepted & (info == 0):
            squares, base = found, trial
            linear = reduced(unit * columns(trial, f), rescaled)
            calls, jacobians = calls + settings.calls_per_jacobian, jacobians + 1
            norms = np.sqrt(linear.column_squares())
            if settings.scales is None:
                first = np.where(norms == 0, 1.0, norms)
                scales = np.where(is_start, first, np.fmax(scales, norms))
            if is_start:
                size = length(scales * x)
                radius = factor * (size if size != 0 else 1.0)
            cosine, scaled = _largest_cosine(linear, norms, squares), linear.scaled(1 / scales)
            info = 4 if cosine <= settings.gtol else 0
        if info == 0:
            step, damping = _damped_step(scaled, radius, damping)
            stride, fitted = length(step), scaled.curvature(step)
            radius = min(radius, stride) if jacobians == 1 else radius
            trial = x + step / scales
        elif settings.may_restart and (info == 5) & (earlier_calls == 0):
            earlier_calls, earlier_jacobians, to_beat = calls, jacobians, BETTER * squares
            x, trial, factor, damping, calls, jacobians = start, start, CAUTIOUS, zero, 0, 0
            budget //= SOONER
        else:
            break
    if earlier_calls > 0 and not (info <= 4 and squares < to_beat):
        info = 5
    calls, jacobians = calls + earlier_calls, jacobians + earlier_jacobians
    linear = Linear(linear.upper, linear.weights / unit / unit, linear.offsets)
    descent = Descent(x, squares / unit / unit, len(f), linear, base, calls, jacobians, info)
    return stop_gradient(descent)
