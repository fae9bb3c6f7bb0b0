"""The real roots of a piecewise polynomial.

A polynomial is monotone between the roots of its derivative, so those of each derivative bracket
those of the one below. Newton's method, kept inside a bracket by bisection, finds each. A root
within rounding of a breakpoint is reported once, where SciPy may report it twice or miss it.
"""

import numpy as np

from loopwise.library.elementary.floating import EPSILON
from loopwise.library.intrinsics import (
    Array,
    Scalar,
    as_root,
    derivative_order,
    refuse_unless,
    stop_gradient,
)

ROUNDING = 8 * EPSILON
SAME_ROOT = 1e-12
"""A root of each of two pieces, within this share of their width from the breakpoint, is one."""
MOST_STEPS = 2200
"""Enough for bisection to cross the whole range of the floats."""


def _value_and_slope(p: Array, u: Scalar) -> tuple[Scalar, Scalar]:
    value, slope = np.float64(0), np.float64(0)
    for k in tuple(range(len(p))):
        value, slope = value * u + p[k], slope * u + value
    return value, slope


def _value(p: Array, u: Scalar) -> Scalar:
    """Zero if it is lost in the rounding of its terms."""
    value, size = _value_and_slope(p, u)[0], _value_and_slope(np.abs(p), abs(u))[0]
    return np.float64(0) if abs(value) <= ROUNDING * size and size < np.inf else value


def _between(p: Array, negative: Scalar, positive: Scalar) -> Scalar:
    """The root between two points, at which `p` has these signs."""
    u = (negative + positive) / 2
    for _ in range(MOST_STEPS):
        value, slope = _value_and_slope(p, u)
        negative, positive = (u, positive) if value < 0 else (negative, u)
        closer = u - value / slope
        if value == 0 or closer == u:
            break
        is_inside = min(negative, positive) < closer < max(negative, positive)
        u = closer if is_inside else (negative + positive) / 2
        if u in (negative, positive):
            break
    return u


def _bound(p: Array) -> Scalar:
    """Twice Cauchy's bound on the size of the roots."""
    leading = np.float64(1)
    for k in tuple(range(len(p) - 1, -1, -1)):
        leading = abs(p[k]) if p[k] != 0 else leading
    return 2 + 2 * np.max(np.abs(p)) / leading


def _on_interval(p: Array, low: Scalar, high: Scalar) -> tuple[Array, Scalar]:
    """The roots of `p` from `low` to `high`, in order, and how many there are."""
    degree = len(p) - 1
    derivatives = np.zeros((degree + 1, degree + 1))
    derivatives[0] = p
    for nu in tuple(range(1, degree + 1)):
        derivatives[nu, 1:] = derivatives[nu - 1, :-1] * np.arange(degree, 0, -1)
    roots, count = np.zeros(degree + 2), 0
    for nu in range(degree - 1, -1, -1):
        q, turns, last = derivatives[nu].copy(), roots.copy(), count
        start, at_start = low, _value(q, low)
        roots[0], count = low, int(at_start == 0)
        for k in range(last + 1):
            end = turns[k] if k < last else high
            at_end = _value(q, end)
            if at_end == 0 and at_start != 0:
                roots[count], count = end, count + 1
            elif at_start < 0 < at_end or at_end < 0 < at_start:
                negative, positive = (start, end) if at_start < 0 else (end, start)
                roots[count], count = _between(q, negative, positive), count + 1
            start, at_start = end, at_end
    return roots, count


def _shifted(c: Array, piece: Scalar, y: Scalar) -> Array:
    p = np.array([c[k, piece] for k in tuple(range(len(c)))])
    p[-1] -= y
    return p


def _is_downward_parabola(p: Array) -> Scalar:
    """SciPy gives the roots of one in decreasing order."""
    return len(p) > 2 and p[-3] < 0 and np.all(p[:-3] == 0)


def _find(
    c: Array, x: Array, y: Scalar, discontinuity: bool, extrapolate: bool
) -> tuple[Array, Array, Array]:
    """The piece of each root, its offset there, and whether the piece's equation holds it."""
    room = (len(c) + 2) * (len(x) - 1)
    pieces, offsets, is_solved = np.zeros(room, np.intp), np.zeros(room), np.zeros(room, bool)
    count, reached, is_reported = 0, np.float64(0), False
    for piece in range(len(x) - 1):
        p, width = _shifted(c, piece, y), x[piece + 1] - x[piece]
        if discontinuity and (reached < 0 < p[-1] or p[-1] < 0 < reached):
            pieces[count], count = piece, count + 1
        reached = _value(p, width)
        if np.all(p == 0):
            if width > 0:
                pieces[count], pieces[count + 1], offsets[count + 1] = piece, piece, np.nan
                count, is_reported = count + 2, False
            continue
        low = -_bound(p) if extrapolate and piece == 0 else np.float64(0)
        high = max(_bound(p), width) if extrapolate and piece == len(x) - 2 else width
        roots, found = _on_interval(p, low, high)
        is_reversed, near = _is_downward_parabola(p), SAME_ROOT * width
        for k in range(found):
            root = roots[found - 1 - k if is_reversed else k]
            if not (is_reported and abs(root) <= near):
                pieces[count], offsets[count], is_solved[count] = piece, root, True
                count += 1
        is_reported = found > 0 and abs(roots[found - 1] - width) <= near
    return pieces[:count], offsets[:count], is_solved[:count]


def _require_smooth(c: Array, x: Array, piece: Scalar, offset: Scalar) -> None:
    is_at_end = offset == x[piece + 1] - x[piece]
    after = piece + 1 if is_at_end else piece
    if (is_at_end or offset == 0) and 0 < after < len(x) - 1:
        left = _value_and_slope(_shifted(c, after - 1, 0.0), x[after] - x[after - 1])[1]
        refuse_unless(
            abs(left - c[-2, after]) <= 1e-9 * abs(left),
            "A root at a corner of a piecewise polynomial has no derivative.",
            "Hold it constant with lw.stop_gradient.",
        )


def solve(c: Array, x: Array, y: Scalar, discontinuity: bool, extrapolate: bool) -> Array:
    """Where the polynomials `c` between the increasing breakpoints `x` equal `y`."""
    pieces, offsets, is_solved = _find(*stop_gradient((c, x, y)), discontinuity, extrapolate)
    roots = np.zeros(len(pieces))
    for k in range(len(pieces)):
        offset = offsets[k]
        if derivative_order() and len(c) > 1 and is_solved[k]:
            _require_smooth(c, x, pieces[k], offset)
            offset = _as_root(_shifted(c, pieces[k], y), offset)
        roots[k] = x[pieces[k]] + offset
    return roots


def _as_root(p: Array, u: Scalar) -> Scalar:
    return as_root(lambda u: _value_and_slope(p, u)[0], u)
