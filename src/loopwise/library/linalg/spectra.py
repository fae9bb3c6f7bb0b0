"""Eigenvectors and singular vectors, with the signs that LAPACK gives them.

A vector is defined only up to a sign or phase, but a program sees the one it gets. That follows
from each reflection and rotation on the way, so these are the steps that NumPy's drivers take for
up to 25 rows: Householder's reduction, and then implicit QL or QR sweeps on a tridiagonal matrix
(`dsteqr`), or Demmel and Kahan's on a bidiagonal one (`dbdsqr`). LAPACK divides and conquers a
larger matrix, and its signs are then not reproduced.

LAPACK has each sweep twice, once for each direction. Here `step` is 1 or -1. Nothing here is
differentiated: `perturbation.py` has the rules.
"""

import numpy as np
from numpy.linalg import LinAlgError

from loopwise.library.arrays.axes import conjugated
from loopwise.library.elementary.floating import DOUBLE
from loopwise.library.intrinsics import Array, Scalar
from loopwise.library.linalg.matrices import adjoint, require_singular_values
from loopwise.library.linalg.reflections import (
    from_left,
    from_right,
    power_of_two,
    reflection,
    turn,
)

UNDIVIDED = 25
"""The most rows for which LAPACK does not divide and conquer."""
ROUNDING = 2.0**-53
TOLERANCE = ROUNDING ** (7 / 8)
"""The relative accuracy of singular values that the sweeps aim for."""
SWEEPS = 30
"""The most for each row."""


def _givens(f: Scalar, g: Scalar) -> tuple[Scalar, Scalar, Scalar]:
    """The cosine and sine that turn `(f, g)` into `(r, 0)`, and `r`."""
    if g == 0:
        return 1.0, 0.0, f
    size = np.hypot(f, g)
    r = -size if f < 0 else size
    return abs(f) / size, g / r, r


def _selection_order(keys: Array) -> Array:
    """A selection sort, which decides the order of equal values' vectors."""
    order = np.arange(len(keys))
    for i in range(len(keys) - 1):
        least = i
        for j in range(i + 1, len(keys)):
            least = j if keys[order[j]] < keys[order[least]] else least
        order[i], order[least] = order[least], order[i]
    return order


# Hermitian matrices


def eigenpairs(a: Array, upper: bool, peaked: bool) -> tuple[Array, Array]:
    """The ascending eigenvalues, and the eigenvectors. `upper` starts from the last column.

    If `peaked`, each vector of the tridiagonal matrix has its largest element positive, as it has
    from the drivers that find vectors one at a time (`dstemr` and `dstein`).
    """
    n, scale, step = len(a), power_of_two(a), -1 if upper else 1
    a, q = a[::step, ::step] / scale, np.eye(n, dtype=a.dtype)
    for k in range(n - 1):
        v, t = reflection(a[:, k], k + 1)
        from_left(a, v, t)
        from_right(a, v, t)
        from_right(q, v, t)
    d, e = np.diagonal(a).real[::step].copy(), np.zeros(n)
    e[: n - 1] = np.diagonal(a, -1).real[::step]
    vectors = q[::step, ::step].T.copy()
    _diagonalize(d, e, vectors)
    if peaked:
        reduced = (vectors @ conjugated(q[::step, ::step])).real
        vectors *= np.where(np.max(reduced, axis=1) < -np.min(reduced, axis=1), -1, 1)[:, None]
    order = _selection_order(d)
    return d[order] * scale, vectors[order].T.copy()


def _diagonalize(d: Array, e: Array, vectors: Array) -> None:
    """Each block that `e` leaves apart converges from its smaller end."""
    n, start, sweeps = len(d), 0, 0
    while start < n:
        end = start
        while end < n - 1 and not _is_negligible(d, e, end):
            end += 1
        first, last, step = (end, start, -1) if abs(d[end]) < abs(d[start]) else (start, end, 1)
        start = end + 1
        while (last - first) * step > 0:
            stop = first
            while stop != last and not _is_negligible(d, e, min(stop, stop + step)):
                stop += step
            if abs(stop - first) == 1:
                k = min(first, stop)
                d[k], d[k + 1], cosine, sine = _two_eigenvalues(d[k], e[k], d[k + 1])
                turn(vectors, k, k + 1, cosine, sine)
            if abs(stop - first) <= 1:
                first = stop + step
            elif sweeps == SWEEPS * n:
                raise LinAlgError("Eigenvalues did not converge")
            else:
                _tridiagonal_sweep(d, e, vectors, first, stop, step)
                sweeps += 1


def _is_negligible(d: Array, e: Array, k: int) -> Scalar:
    is_small = e[k] * e[k] <= ROUNDING**2 * abs(d[k]) * abs(d[k + 1]) + DOUBLE.tiny
    e[k] = 0 if is_small else e[k]
    return is_small


def _tridiagonal_sweep(
    d: Array, e: Array, vectors: Array, first: int, stop: int, step: int
) -> None:
    """Chase a bulge from `stop` to `first`, with Wilkinson's shift."""
    nearest = min(first, first + step)
    g = (d[first + step] - d[first]) / (2 * e[nearest])
    g = d[stop] - d[first] + e[nearest] / (g + np.copysign(np.hypot(g, 1), g))
    cosine, sine, shift = 1.0, 1.0, 0.0
    for trip in range(abs(stop - first)):
        i = stop - trip * step
        k = min(i, i - step)
        f, b = sine * e[k], cosine * e[k]
        cosine, sine, r = _givens(g, f)
        if trip > 0:
            e[k + step] = r
        g = d[i] - shift
        r = (d[i - step] - g) * sine + 2 * cosine * b
        shift = sine * r
        d[i], g = g + shift, cosine * r - b
        turn(vectors, i, i - step, cosine, sine)
    d[first], e[nearest] = d[first] - shift, g


def _two_eigenvalues(a: Scalar, b: Scalar, c: Scalar) -> tuple[Scalar, Scalar, Scalar, Scalar]:
    """Of [[a, b], [b, c]], the larger in size first; and the first one's vector (`dlaev2`)."""
    total, gap = a + c, a - c
    root = np.hypot(gap, 2 * b)
    first = (total - root if total < 0 else total + root) / 2
    large, small = (a, c) if abs(a) > abs(c) else (c, a)
    second = -first if total == 0 else large / first * small - b / first * b
    across = gap + root if gap >= 0 else gap - root
    is_steep = abs(across) > abs(2 * b)
    tangent = -2 * b / across if is_steep else -across / (2 * b)
    unit = 1 / np.sqrt(1 + tangent * tangent)
    cosine, sine = (tangent * unit, unit) if is_steep else (unit, tangent * unit)
    if (total < 0) == (gap < 0):
        cosine, sine = -sine, cosine
    return first, second, cosine, sine


# Any matrix


def singular_triplets(a: Array, full: bool) -> tuple[Array, Array, Array]:
    """`(u, s, v)` with `a == u * s @ adjoint(v)`. If `full`, the taller factor is square."""
    require_singular_values(a)
    is_wide, scale = a.shape[0] < a.shape[1], power_of_two(a)
    tall = (adjoint(a) if is_wide else a) / scale
    m, n = tall.shape
    outer = np.eye(m, m if full else n, dtype=a.dtype)
    if m >= (17 * n // 9 if a.dtype.kind == "c" else 11 * n // 6):  # LAPACK's own thresholds.
        normals, weights, _ = _reduce(tall, both_sides=False)
        square = np.triu(tall[:n])
        u, s, v = _square_triplets(adjoint(square).copy() if is_wide else square)
        outer[:n, :n], inner = (v, u) if is_wide else (u, v)
    else:
        normals, weights, right = _reduce(tall, both_sides=True)
        u, s, v = _bidiagonal_triplets(tall, lower=is_wide)
        outer[:n, :n], inner = (v, right @ u) if is_wide else (u, right @ v)
    _apply(normals, weights, outer)
    return (inner, s * scale, outer) if is_wide else (outer, s * scale, inner)


def _reduce(a: Array, both_sides: bool) -> tuple[Array, Array, Array]:
    """Make the tall `a` triangular or bidiagonal: the left reflections, and the right factor."""
    m, n = a.shape
    normals, weights = np.zeros((n, m), a.dtype), np.zeros(n, a.dtype)
    right = np.eye(n, dtype=a.dtype)
    for k in range(n):
        normals[k], weights[k] = reflection(a[:, k], k)
        from_left(a, normals[k], weights[k])
        a[k, k] = a[k, k].real
        if both_sides and k < n - 1:
            v, t = reflection(conjugated(a[k]), k + 1)
            from_right(a, v, t)
            from_right(right, v, t)
    return normals, weights, right


def _apply(normals: Array, weights: Array, a: Array) -> None:
    for k in range(len(weights) - 1, -1, -1):
        from_left(a, normals[k], conjugated(weights[k]))


def _square_triplets(a: Array) -> tuple[Array, Array, Array]:
    normals, weights, right = _reduce(a, both_sides=True)
    u, s, v = _bidiagonal_triplets(a, lower=False)
    u = u.astype(a.dtype)
    _apply(normals, weights, u)
    return u, s, right @ v


def _bidiagonal_triplets(a: Array, lower: bool) -> tuple[Array, Array, Array]:
    """Of the real matrix on the diagonal of `a` and the one above, or if `lower`, its transpose."""
    n = a.shape[1]
    d, e, bases = np.diagonal(a).real.copy(), np.zeros(n), np.full((2, n, n), np.eye(n))
    e[: n - 1] = np.diagonal(a, 1).real
    for k in range(n - 1 if lower else 0):
        cosine, sine, d[k] = _givens(d[k], e[k])
        e[k], d[k + 1] = sine * d[k + 1], cosine * d[k + 1]
        turn(bases[0], k, k + 1, cosine, sine)
    _separate(d, e, bases)
    bases[int(n > 1)] *= np.where(np.signbit(d), -1, 1)[:, None]
    order = _descending_order(np.abs(d))
    return bases[0][order].T, np.abs(d)[order], bases[1][order].T


def _descending_order(keys: Array) -> Array:
    """Three of LAPACK's routines sort in turn, and each moves equal values about."""
    order = len(keys) - 1 - _selection_order(keys[::-1])[::-1]
    order = order[_selection_order(keys[order])]
    return order[_selection_order(-keys[order])]


def _separate(d: Array, e: Array, bases: Array) -> None:
    """Clear `e`. `bases` has the left vectors and the right ones, a vector to a row."""
    n = len(d)
    if n < 2:
        return
    least = np.min(_lower_bounds(d, e, 0, n - 1, 1)) / np.sqrt(n)
    threshold = max(TOLERANCE * least, 6 * n * n * DOUBLE.tiny)
    end, old_start, old_end, step, sweeps = n - 1, -2, -2, 1, 0
    while end > 0:
        start = end
        while start > 0 and abs(e[start - 1]) > threshold:
            start -= 1
        if start > 0:
            e[start - 1] = 0
        if start == end - 1:
            d[start], d[end], left, right = _two_singular_values(d[start], e[start], d[end])
            turn(bases[0], start, end, *left)
            turn(bases[1], start, end, *right)
        if start >= end - 1:
            end = start - 1
            continue
        if start > old_end or end < old_start:
            step = 1 if abs(d[start]) >= abs(d[end]) else -1
        first, last = (start, end) if step > 0 else (end, start)
        bounds = _lower_bounds(d, e, first, last, step)
        if not _split(d, e, bounds, first, last, step):
            if sweeps == SWEEPS * n:
                raise LinAlgError("SVD did not converge")
            old_start, old_end, sweeps = start, end, sweeps + 1
            shift = _shift(d, e, np.min(bounds), first, last, step)
            if shift == 0:
                _sweep_without_shift(d, e, bases, first, last, step)
            else:
                _shifted_sweep(d, e, bases, first, last, step, shift)


def _lower_bounds(d: Array, e: Array, first: int, last: int, step: int) -> Array:
    """Demmel and Kahan's running estimates of the least singular value; infinite off the block."""
    bounds = np.full(len(d), np.inf)
    bounds[first] = abs(d[first])
    for trip in range(abs(last - first)):
        i = first + trip * step
        shrinkage = bounds[i] / (bounds[i] + abs(e[min(i, i + step)])) if bounds[i] else 0.0
        bounds[i + step] = abs(d[i + step]) * shrinkage
    return bounds


def _split(d: Array, e: Array, bounds: Array, first: int, last: int, step: int) -> bool:
    """Clear one element of `e` that is too small to matter, if the block has one."""
    if abs(e[k := min(last, last - step)]) <= TOLERANCE * abs(d[last]):
        e[k] = 0
        return True
    for trip in range(abs(last - first)):
        i = first + trip * step
        if abs(e[k := min(i, i + step)]) <= TOLERANCE * bounds[i]:
            e[k] = 0
            return True
    return False


def _shift(d: Array, e: Array, least: Scalar, first: int, last: int, step: int) -> Scalar:
    """Zero where any other would spoil the accuracy of the least singular value."""
    start, end, largest = min(first, last), max(first, last), abs(d[max(first, last)])
    for k in range(start, end):
        largest = max(largest, abs(d[k]), abs(e[k]))
    if len(d) * TOLERANCE * (least / largest) <= ROUNDING:
        return 0.0
    k = min(last, last - step)
    shift = abs(_two_singular_values(d[k], e[k], d[k + 1])[1])
    return 0.0 if (shift / d[first]) ** 2 < ROUNDING else shift


def _sweep_without_shift(
    d: Array, e: Array, bases: Array, first: int, last: int, step: int
) -> None:
    """A sweep upward is one downward on the transpose, whose `bases` change places."""
    cosine, outer_cosine, outer_sine, side = 1.0, 1.0, 0.0, int(step > 0)
    for trip in range(abs(last - first)):
        i = first + trip * step
        k = min(i, i + step)
        cosine, sine, r = _givens(d[i] * cosine, e[k])
        if trip > 0:
            e[k - step] = outer_sine * r
        outer_cosine, outer_sine, d[i] = _givens(outer_cosine * r, d[i + step] * sine)
        turn(bases[side], i, i + step, cosine, sine)
        turn(bases[1 - side], i, i + step, outer_cosine, outer_sine)
    h = d[last] * cosine
    d[last], e[min(last, last - step)] = h * outer_cosine, h * outer_sine


def _shifted_sweep(
    d: Array, e: Array, bases: Array, first: int, last: int, step: int, shift: Scalar
) -> None:
    f = (abs(d[first]) - shift) * (np.copysign(1, d[first]) + shift / d[first])
    g, side = e[min(first, first + step)], int(step > 0)
    for trip in range(abs(last - first)):
        i = first + trip * step
        j, k = i + step, min(i, i + step)
        cosine, sine, r = _givens(f, g)
        if trip > 0:
            e[k - step] = r
        f, e[k] = cosine * d[i] + sine * e[k], cosine * e[k] - sine * d[i]
        g, d[j] = sine * d[j], cosine * d[j]
        turn(bases[side], i, j, cosine, sine)
        cosine, sine, d[i] = _givens(f, g)
        f, d[j] = cosine * e[k] + sine * d[j], cosine * d[j] - sine * e[k]
        if j != last:
            g, e[k + step] = sine * e[k + step], cosine * e[k + step]
        turn(bases[1 - side], i, j, cosine, sine)
    e[min(last, last - step)] = f


def _two_singular_values(f: Scalar, g: Scalar, h: Scalar) -> tuple[Scalar, Scalar, Array, Array]:
    """Of [[f, g], [0, h]], signed, and the left and right rotations (`dlasv2`). `g` is not 0."""
    is_swapped = abs(h) > abs(f)
    large, small = (h, f) if is_swapped else (f, h)
    if abs(large / g) < ROUNDING:
        most, least = abs(g), abs(large / g * small)
        left, right = (1.0, small / g), (large / g, 1.0)
    else:
        gap, slope = (abs(large) - abs(small)) / abs(large), g / large
        s, r = np.hypot(2 - gap, slope), np.hypot(gap, slope)
        mean = (s + r) / 2
        most, least = abs(large) * mean, abs(small) / mean
        t = (slope / (s + 2 - gap) + slope / (r + gap)) * (1 + mean)
        cosine, sine = 2 / np.sqrt(t * t + 4), t / np.sqrt(t * t + 4)
        left, right = ((cosine + sine * slope) / mean, small / large * sine / mean), (cosine, sine)
    if is_swapped:
        left, right = (right[1], right[0]), (left[1], left[0])
    if abs(g) > abs(large):
        sign = np.copysign(1, right[1] * left[0] * g)
    else:
        sign = np.copysign(1, right[1] * left[1] * h if is_swapped else right[0] * left[0] * f)
    return sign * most, np.copysign(least, sign * f * h), left, right
