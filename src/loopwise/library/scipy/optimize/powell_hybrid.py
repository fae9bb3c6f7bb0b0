"""A root of a square system, by Powell's "A hybrid method for nonlinear equations" (1970).

The scaling, the trust region and the tests of progress are those of Moré, Garbow and Hillstrom,
User Guide for MINPACK-1 (1980). Each step is a dogleg. The Jacobian is kept as Q R, corrected by
Broyden's formula after each step, and evaluated again only after two failures in a row.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from loopwise.library.elementary.floating import EPSILON
from loopwise.library.intrinsics import Array, Scalar
from loopwise.library.linalg.matrices import span

RUNNING, SOLVED, OUT_OF_CALLS, TOO_PRECISE, SLOW_JACOBIANS, SLOW_STEPS = range(6)


class Solution(NamedTuple):
    x: Array
    misfit: Array
    q_transposed: Array
    r: Array
    rotated_misfit: Array
    steps: int
    jacobians: int
    status: int


def _length(x: Array) -> Scalar:
    """Scaled by a power of two where the squares would overflow or underflow."""
    largest = np.max(np.abs(x))
    scale = 2.0**-600 if largest > 1e140 else 2.0**600 if largest < 1e-140 else 1.0
    x = x * scale
    return np.sqrt(x @ x) / scale


class _Model:
    """The linear model: Q transposed, R, and Q transposed times the residual."""

    def __init__(self, n: int) -> None:
        self.qt, self.r, self.qtf = np.zeros((n, n)), np.zeros((n, n)), np.zeros(n)

    def factorize(self, matrix: Array, misfit: Array) -> None:
        """By Householder's reflections."""
        n = len(misfit)
        qt, r, qtf = self.qt, self.r, self.qtf
        qt[:], r[:], qtf[:] = np.eye(n), matrix, misfit
        for k in span(0, n, n):
            column = np.where(np.arange(n) >= k, r[:, k], 0.0)
            length = -_length(column) if column[k] < 0 else _length(column)
            if length != 0:
                normal = column / length + (np.arange(n) == k)
                r -= np.outer(normal, normal @ r / normal[k])
                qt -= np.outer(normal, normal @ qt / normal[k])
                qtf -= normal * (normal @ qtf / normal[k])
                r[k, k] = -length
                r[k + 1 :, k] = 0

    def _rotate(self, k: int, cosine: Scalar, sine: Scalar) -> None:
        """Row `k` with the last."""
        for part in (self.qt, self.r, self.qtf):
            part[k], part[-1] = (
                cosine * part[k] + sine * part[-1],
                cosine * part[-1] - sine * part[k],
            )

    def correct(self, left: Array, right: Array) -> None:
        """Add `outer(left, right)` to R, and make it triangular again by Givens's rotations."""
        n, weight = len(left), left[-1]
        for step in span(0, n - 1, n):
            k = n - 2 - step
            cosine, sine = _rotation(weight, left[k])
            weight = sine * left[k] + cosine * weight
            self._rotate(k, cosine, -sine)
        self.r[-1] += weight * right
        for k in span(0, n - 1, n):
            self._rotate(k, *_rotation(self.r[k, k], self.r[-1, k]))
            self.r[-1, k] = 0

    def dogleg(self, scales: Array, radius: Scalar) -> Array:
        """The best step within `radius` on the path from steepest descent to Newton's step."""
        r, qtf, n = self.r, self.qtf, len(scales)
        newton = np.zeros(n)
        for step in span(0, n, n):
            k = n - 1 - step
            pivot = r[k, k]
            if pivot == 0:
                pivot = EPSILON * np.max(np.abs(r[:, k]))
                pivot = EPSILON if pivot == 0 else pivot
            newton[k] = (qtf[k] - r[k] @ newton) / pivot
        reach = _length(scales * newton)
        if reach <= radius:
            return -newton
        gradient = qtf @ r / scales
        steepness = _length(gradient)
        if steepness == 0:
            return -(radius / reach) * newton
        downhill = gradient / steepness / scales
        image = _length(r @ downhill)
        cauchy, share = steepness / image / image, np.float64(0)
        if cauchy < radius:
            misfit, inner, outer = _length(qtf), cauchy / radius, radius / reach
            t = (misfit / steepness) * (misfit / reach) * inner
            root = np.sqrt((t - outer) ** 2 + (1 - outer**2) * (1 - inner**2))
            share = outer * (1 - inner**2) / (t - outer * inner**2 + root)
        return -((1 - share) * min(cauchy, radius) * downhill + share * newton)


def _rotation(kept: Scalar, cleared: Scalar) -> tuple[Scalar, Scalar]:
    """The cosine and the sine that clear an entry. The larger of them is positive."""
    is_steep = abs(kept) < abs(cleared)
    ratio = kept / cleared if is_steep else cleared / kept if cleared != 0 else np.float64(0)
    larger = 1 / np.sqrt(1 + ratio * ratio)
    return (larger * ratio, larger) if is_steep else (larger, larger * ratio)


class _Progress:
    """The trust region, and how the last steps have fared."""

    def __init__(self) -> None:
        self.radius = np.float64(0)
        self.successes = self.failures = self.slow_steps = self.slow_jacobians = 0

    def judge(self, length: Scalar, gain: Scalar, ratio: Scalar, is_fresh: bool) -> None:
        """`gain` is the relative fall of the squared residual; `ratio`, that over the model's."""
        if ratio < 0.1:
            self.successes, self.failures = 0, self.failures + 1
            self.radius = self.radius / 2
        else:
            self.successes, self.failures = self.successes + 1, 0
            if ratio >= 0.5 or self.successes > 1:
                self.radius = max(self.radius, 2 * length)
            if abs(ratio - 1) <= 0.1:
                self.radius = 2 * length
        self.slow_steps = 0 if gain >= 0.001 else self.slow_steps + 1
        self.slow_jacobians = 0 if gain >= 0.1 else self.slow_jacobians + is_fresh

    def status(self, length: Scalar, size: Scalar, is_exhausted: bool) -> int:
        """For a search that has not converged."""
        if self.slow_steps == 10:
            return SLOW_STEPS
        if self.slow_jacobians == 5:
            return SLOW_JACOBIANS
        if 0.1 * max(0.1 * self.radius, length) <= EPSILON * size:
            return TOO_PRECISE
        return OUT_OF_CALLS if is_exhausted else RUNNING


def hybrid(
    residual: Callable[[Array], Array],
    jacobian: Callable[[Array, Array], Array],
    x: Array,
    diag: Array,
    xtol: Scalar,
    factor: Scalar,
    maxfev: int,
    calls_per_jacobian: int,
) -> Solution:
    """`jacobian` takes a point and the residual there. Without `diag`, its columns give scales."""
    n = len(x)
    model, progress = _Model(n), _Progress()
    misfit, step, scales = np.zeros(n), np.zeros(n), np.ones(n) if diag is None else diag
    error = np.float64(0)
    steps, jacobians, status = -1, 0, RUNNING
    has_moved = is_fresh = False
    while True:
        new_misfit = residual(x + step)
        new_error, length = _length(new_misfit), _length(scales * step)
        predicted = model.qtf + model.r @ step
        steps += 1
        if steps == 0:
            misfit, error, is_accepted = new_misfit, new_error, False
        else:
            if not has_moved:
                progress.radius = np.fmin(progress.radius, length)
            expected = _length(predicted)
            gain = 1 - (new_error / error) ** 2 if new_error < error else np.float64(-1)
            promised = 1 - (expected / error) ** 2 if expected < error else np.float64(0)
            ratio = gain / promised if promised > 0 else np.float64(0)
            progress.judge(length, gain, ratio, is_fresh)
            is_accepted = bool(ratio >= 1e-4)
            if is_accepted:
                x, misfit, error, has_moved = x + step, new_misfit, new_error, True
            size, calls = _length(scales * x), 1 + steps + jacobians * calls_per_jacobian
            is_solved = (progress.radius <= xtol * size) | (error == 0)
            status = SOLVED if is_solved else progress.status(length, size, calls >= maxfev)
            if status != RUNNING:
                break
        is_fresh = steps == 0 or progress.failures == 2
        if is_fresh:
            matrix = jacobian(x, misfit)
            jacobians += 1
            model.factorize(matrix, misfit)
            if diag is None:
                columns = np.zeros(n)
                for k in span(0, n, n):
                    columns[k] = _length(matrix[:, k])
                first_scales = np.where(columns == 0, 1.0, columns)
                scales = np.fmax(scales, columns) if has_moved else first_scales
            if not has_moved:
                radius = factor * _length(scales * x)
                progress.radius = np.float64(factor) if radius == 0 else radius
        else:
            rotated = model.qt @ new_misfit
            if is_accepted:
                model.qtf[:] = rotated
            model.correct((rotated - predicted) / length, scales * (scales * step / length))
        step = model.dogleg(scales, progress.radius)
    return Solution(x, misfit, model.qt, model.r, model.qtf, steps, jacobians, status)
