"""The derivatives of an integral, by Leibniz's rule.

Each piece between break points is mapped onto a fixed range, so that its ends move with the
integrand, and with any singularity at them. The map is flat at both ends, which removes those of
square roots and weakens the rest. The derivative is that of a plain sum over Kronrod's nodes.

The intervals that served the value would not do, since a flat integrand may have a rough slope. So
new ones are chosen, from each end to the middle, to suit a sample of the slopes too. The rule does
not hold across a jump that moves, and nothing shows whether one does. So an example is refused
unless its integrand is continuous inside each piece, and so is every derivative but the last.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from loopwise.library.elementary.floating import EPSILON
from loopwise.library.intrinsics import (
    Array,
    Scalar,
    derivative_order,
    refuse_unless,
    sample_slope,
    stop_gradient,
)
from loopwise.library.scipy.integrate.kronrod import RULE_21, spread_out
from loopwise.library.scipy.integrate.subdivision import Goal

_BEYOND = 1.001
"""Two more nodes lie just outside an interval, so that no jump can hide between it and the next."""

_INTERVALS_PER_LIMIT = 40
_COARSEST = 1e-5
"""The relative error that is tolerated where floats are too coarse to come closer to an end."""


def _tables() -> tuple[Array, Array]:
    """The nodes, and for each its weight in the integral and in three measures of the error.

    Those are the gap between Kronrod's and Gauss's rules, and how far the polynomial through the
    inner nodes misses each outer one.
    """
    nodes, kronrod, gauss = spread_out(RULE_21)
    basis = np.polynomial.legendre.legvander(np.array([*nodes, -_BEYOND, _BEYOND]), len(nodes) - 1)
    misses = np.vstack([np.linalg.solve(basis[:-2].T, basis[-2:].T), -np.eye(2)])
    weights = np.column_stack([[*kronrod, 0, 0], [*(kronrod - gauss), 0, 0], misses / 10])
    return np.array([*nodes, -_BEYOND, _BEYOND]), weights


_NODES, _WEIGHTS = _tables()


class _Half(NamedTuple):
    """Half of a piece, as seen from its end `near`. That is at 0, and the middle is at 1/2."""

    near: Scalar
    far: Scalar
    is_upper: bool
    may_overflow: bool

    def place(self, t: Scalar) -> tuple[Scalar, Scalar]:
        """The point, and how fast it moves with `t`, towards the middle."""
        share, speed = t * t * (3 - 2 * t), 6 * t * (1 - t)
        inwards, rest = -1.0 if self.is_upper else 1.0, 1 - share
        if np.isfinite(self.near) & np.isfinite(self.far):
            width = self.far - self.near
            return self.near + width * share, inwards * width * speed
        x, stretch = np.float64(0), np.float64(0)
        if np.isfinite(self.near):
            x += self.near
        else:
            x, stretch = x - inwards * rest / share, stretch + 1 / (share * share)
        if np.isfinite(self.far):
            x += self.far
        else:
            x, stretch = x + inwards * share / rest, stretch + 1 / (rest * rest)
        return x, stretch * speed

    def graininess(self, t: Scalar) -> Scalar:
        """The spacing of floats at `t`, relative to the distance from the end."""
        end, x = stop_gradient((self.near, self.place(t)[0]))
        return EPSILON * abs(x) / abs(x - end) if x != end else np.float64(1)


def _with_samples(y: Scalar) -> Array:
    """`y` and its slopes in every set of the differentiations around. That in all comes last."""
    found = [y]
    for depth in tuple(range(derivative_order())):
        found = found + [sample_slope(x, depth) for x in tuple(found)]
    return stop_gradient(np.array(found))


def _height(f: Callable[[Scalar], Scalar], half: _Half, t: Scalar) -> tuple[Scalar, Array]:
    """The mapped integrand and its samples. An overflow far out in a tail counts as zero."""
    x, speed = half.place(t)
    try:
        y = np.float64(f(x)) * speed
    except OverflowError:
        y = np.float64(np.nan)
    samples = _with_samples(y)
    if half.may_overflow & ~np.all(np.isfinite(samples)):
        return np.float64(0), np.zeros(len(samples))
    return y, samples


def _sums(
    f: Callable[[Scalar], Scalar], half: _Half, start: Scalar, width: Scalar
) -> tuple[Scalar, Array, Array]:
    """Over one interval: the integral, and for each sample its magnitude and its error."""
    area, radius = np.float64(0), width / 2
    magnitude, gap, before, after = (np.zeros(2 ** derivative_order()) for _ in range(4))
    for k in range(len(_NODES)):
        t = start + radius * (1 + _NODES[k])
        y, samples = _height(f, half, t if t > 0 else radius)
        area += _WEIGHTS[k, 0] * y
        magnitude += _WEIGHTS[k, 0] * abs(samples)
        gap += _WEIGHTS[k, 1] * samples
        before += _WEIGHTS[k, 2] * samples
        after += _WEIGHTS[k, 3] * samples
    error = abs(gap) + abs(after) + (abs(before) if start > 0 else np.zeros(len(before)))
    return area * radius, magnitude * radius, error * radius


def change_of_integral(
    f: Callable[[Scalar], Scalar], edges: Array, value: Scalar, goal: Goal
) -> Scalar:
    """Zero, with the derivatives of the integral over `edges`, which is known to be `value`."""
    count = 2 ** derivative_order()
    tol, must_be_smooth = min(max(10 * goal.epsrel, 1e-9), 1e-3), np.arange(count) < count - 1
    total, scale, trips = np.float64(0), np.full(count, 1e-4 * abs(value)), 0
    halves, done, start, width = 2 * len(edges) - 2, 0, np.float64(0), np.float64(0.5)
    if np.isinf(edges[0]) & (edges[0] == edges[-1]):
        done = halves
    while done < halves and trips < _INTERVALS_PER_LIMIT * max(goal.limit, 50):
        piece, side = divmod(done, 2)
        near, far = edges[piece + side], edges[piece + 1 - side]
        half = _Half(near, far, side == 1, np.isinf(near) & np.isfinite(value))
        area, magnitude, error = _sums(f, half, start, width)
        scale = np.maximum(np.maximum(scale, magnitude), 1e-4 * magnitude[0])
        grain = half.graininess(start if start > 0 else width / 500)
        # At a jump the error only falls with the width, and so it never meets the first bound.
        allowed = np.where(must_be_smooth & (start > 0), tol * width, tol / 100) * scale
        if start > 0:
            allowed += (tol + 10 * grain) * magnitude
        elif grain > 1e-2:
            allowed = _COARSEST * scale
        trips += 1
        if (np.all(error <= allowed) & np.all(np.isfinite(magnitude))) | np.isnan(value):
            total, start = total + area, start + width
            width = 2 * width if start % (2 * width) == 0 else width
            if start == 0.5:
                done, start, width = done + 1, np.float64(0), np.float64(0.5)
        elif (width < 1e-13 * start) | (width < 1e-70) | ((start == 0) & (grain > 1e-2)):
            break
        else:
            width /= 2
    slack = 10 * goal.bound(value) + _COARSEST * scale[0]
    refuse_unless(
        (done == halves) & ((abs(stop_gradient(total) - value) <= slack) | np.isnan(value)),
        "This integral cannot be differentiated: it has not converged, or its integrand or the "
        "slope of that has a jump or a singularity inside the range, or a strong one at an end.",
        "Name such places in `points`, or split the range there.",
    )
    return (total - stop_gradient(total)) * (np.nan if np.isnan(value) else 1.0)
