"""Schur's form, by Householder's reduction and Francis's implicit QR iteration (1961).

The order of the eigenvalues and the signs of the vectors follow from each step on the way, so the
steps are those that LAPACK takes for up to 75 rows (`dlahqr`, `dlanv2`): its shifts, its start of a
sweep below two small elements, and Ahues and Tisseur's test for deflation (1997). A real matrix
takes two shifts at a time, and a complex one takes one.

A sweep visits every row and skips those outside its block, so lanes share their indices. `basis`
has a Schur vector in each column, or is None. Nothing here is differentiated.
"""

import numpy as np
from numpy.linalg import LinAlgError

from loopwise.library.arrays.axes import conjugated
from loopwise.library.arrays.operands import squared_modulus
from loopwise.library.elementary.floating import EPSILON
from loopwise.library.intrinsics import Array, Scalar, make_complex
from loopwise.library.linalg.elimination import pivot_size as size
from loopwise.library.linalg.reflections import from_left, from_right, reflection, turn

NEGLIGIBLE = 2.0**-970
"""Anything above this can be multiplied by `EPSILON` without underflow."""
SAFE = 2.0**459
"""Elements between this and its reciprocal can be multiplied together."""
PATIENCE = 10
"""After this many sweeps without a deflation, one takes an exceptional shift."""

Triple = tuple[Scalar, Scalar, Scalar]


def safe_divisor(a: Array) -> Scalar:
    """What brings the largest element of `a` into the safe range. Nearly always, 1."""
    largest = np.max(np.abs(a), initial=0.0)
    return largest / min(max(largest, 1 / SAFE), SAFE) if largest > 0 else np.float64(1)


def to_hessenberg(a: Array, basis: Array) -> None:
    """Clear all that is below the subdiagonal."""
    rows = np.arange(len(a))
    for k in range(len(a) - 2):
        v, t = reflection(a[:, k], k + 1)
        from_right(a, v, t)
        from_left(a, v, t)
        a[:, k] = np.where(rows > k + 1, 0, a[:, k])
        if basis is not None:
            from_right(basis, v, t)


def to_schur(h: Array, basis: Array) -> Array:
    """Make the Hessenberg matrix `h` triangular, and return its eigenvalues as complex numbers.

    A real matrix keeps a 2 by 2 block for each complex pair.
    """
    n, is_real = len(h), h.dtype.kind == "f"
    previous, sweeps = 0, 0
    while True:
        first, last = _deflate(h, 2 if is_real else 1)
        if last == 0:
            break
        previous, sweeps = last, sweeps + 1 if last == previous else 1
        if sweeps > 30 * max(n, 10):
            raise LinAlgError("Eigenvalues did not converge")
        start, column = (_double_shift if is_real else _single_shift)(h, first, last, sweeps)
        _sweep(h, basis, start, last, column)
    return _standardize(h, basis) if is_real else np.diagonal(h).copy()


def _deflate(h: Array, shifts: int) -> tuple[int, int]:
    """Clear what is negligible. Returns the ends of the last block of more than `shifts` rows."""
    n, top, first, last = len(h), 0, 0, 0
    for k in range(1, n):
        below, near = abs(h[k, k - 1]), size(h[k - 1, k - 1]) + size(h[k, k])
        if near == 0:
            near = size(h[k - 1, max(k - 2, 0)]) + size(h[min(k + 1, n - 1), k])
        is_small = below <= n * NEGLIGIBLE
        if below <= EPSILON * near and not is_small:
            above = size(h[k - 1, k] * (h[k, k - 1] / below))  # As if the subdiagonal were real.
            corner, gap = size(h[k, k]), size(h[k - 1, k - 1] - h[k, k])
            total = max(corner, gap) + max(below, above)
            allowed = max(n * NEGLIGIBLE, EPSILON * (corner * (gap / total)))
            is_small = below * (above / total) <= allowed
        if is_small:
            h[k, k - 1], top = 0, k
        if k - top >= shifts:
            first, last = top, k
    return first, last


def _single_shift(h: Array, first: int, last: int, sweeps: int) -> tuple[int, Triple]:
    """The lowest row at which a sweep can start, and its column less Wilkinson's shift."""
    shift, coupling = h[last, last], h[last - 1, last] * h[last, last - 1]
    if sweeps % PATIENCE == 0:
        k = last if sweeps % (2 * PATIENCE) == 0 else first
        shift = h[k, k] + 0.75 * abs(h[max(k, first + 1), max(k - 1, first)])
    elif coupling != 0:
        half = (h[last - 1, last - 1] - shift) / 2
        root = np.sqrt(half * half + coupling)
        shift -= coupling / (half - root if (conjugated(half) * root).real < 0 else half + root)
    start = first
    for k in range(1, len(h) - 1):
        if first < k < last:
            allowed = EPSILON * size(h[k, k] - shift) * (size(h[k, k]) + size(h[k + 1, k + 1]))
            start = k if abs(h[k, k - 1]) * abs(h[k + 1, k]) <= allowed else start
    return start, (h[start, start] - shift, h[start + 1, start], np.complex128(0))


def _shift_pair(h: Array, first: int, last: int, sweeps: int) -> tuple[Scalar, Scalar]:
    """The real and imaginary parts of two conjugate shifts. A real one is taken twice."""
    a, b, c, d = h[last - 1, last - 1], h[last - 1, last], h[last, last - 1], h[last, last]
    if sweeps % PATIENCE == 0:
        k, corner = (last, d) if sweeps % (2 * PATIENCE) == 0 else (first + 2, h[first, first])
        c = abs(h[k, k - 1]) + abs(h[k - 1, k - 2])
        a, b, d = 0.75 * c + corner, -0.4375 * c, 0.75 * c + corner
    scale = abs(a) + abs(b) + abs(c) + abs(d)
    a, b, c, d = a / scale, b / scale, c / scale, d / scale
    mean = (a + d) / 2
    determinant = (a - mean) * (d - mean) - b * c
    root = np.sqrt(abs(determinant))
    if determinant >= 0:
        return mean * scale, root * scale
    nearer = mean + root if abs(mean + root - d) <= abs(mean - root - d) else mean - root
    return nearer * scale, np.float64(0)


def _double_shift(h: Array, first: int, last: int, sweeps: int) -> tuple[int, Triple]:
    """The lowest row at which a sweep can start, and the column that the shifts give there."""
    real, imag = _shift_pair(h, first, last, sweeps)
    start, column = first, (real, real, real)
    for k in range(len(h) - 2):
        if first <= k < last - 1:
            offset = h[k, k] - real
            scale = abs(offset) + imag + abs(h[k + 1, k])
            below = h[k + 1, k] / scale
            x = below * h[k, k + 1] + offset * (offset / scale) + imag * (imag / scale)
            y, z = below * (h[k, k] + h[k + 1, k + 1] - real - real), below * h[k + 2, k + 1]
            total, left = abs(x) + abs(y) + abs(z), max(k - 1, 0)
            x, y, z = x / total, y / total, z / total
            near = abs(h[left, left]) + abs(h[k, k]) + abs(h[k + 1, k + 1])
            if k == first or abs(h[k, left]) * (abs(y) + abs(z)) <= EPSILON * abs(x) * near:
                start, column = k, (x, y, z)
    return start, column


def _sweep(h: Array, basis: Array, start: int, last: int, column: Triple) -> None:
    """Chase the bulge that `column` makes from row `start` to row `last`."""
    n = len(h)
    for k in range(n - 1):
        if start <= k < last:
            left, third = max(k - 1, 0), min(k + 2, n - 1)
            if k > start:
                column = h[k, left], h[k + 1, left], h[third, left] * (k + 2 < n)
            image, t, v, w = _short_reflection(*column)
            _reflect_rows(h, k, third, conjugated(t), v, w)
            if k > start:
                h[k, left] = image
            if k > 0:
                h[k + 1, left] = h[third, left] = 0
            _reflect_rows(h.T, k, third, t, conjugated(v), conjugated(w))
            if basis is not None:
                _reflect_rows(basis.T, k, third, t, conjugated(v), conjugated(w))


def _short_reflection(x: Scalar, y: Scalar, z: Scalar) -> tuple[Scalar, Scalar, Scalar, Scalar]:
    """As `reflection`: what `x` becomes, the weight, and the normal after its leading 1."""
    if y == 0 and z == 0:
        return x, y, y, y
    scale = size(x) + size(y) + size(z)
    squares = squared_modulus(x / scale) + squared_modulus(y / scale) + squared_modulus(z / scale)
    image = -np.copysign(scale * np.sqrt(squares), x.real)
    return image, (image - x) / image, y / (x - image), z / (x - image)


def _reflect_rows(a: Array, k: int, third: int, t: Scalar, v: Scalar, w: Scalar) -> None:
    for j in range(len(a)):
        x, y, z = a[k, j], a[k + 1, j], a[third, j]
        total = x + conjugated(v) * y + conjugated(w) * z
        a[third, j] = z - total * (t * w)  # First, as at the bottom it is row `k + 1` again.
        a[k, j], a[k + 1, j] = x - total * t, y - total * (t * v)


def _standardize(t: Array, basis: Array) -> Array:
    """Split each 2 by 2 block or make its diagonal equal, and return the eigenvalues."""
    imag = np.zeros(len(t))
    for k in range(len(t) - 1):
        if t[k + 1, k] != 0:
            a, b, c, d, cosine, sine = _standard(t[k, k], t[k, k + 1], t[k + 1, k], t[k + 1, k + 1])
            if basis is not None:
                turn(t, k, k + 1, cosine, sine)
                turn(t.T, k, k + 1, cosine, sine)
                turn(basis.T, k, k + 1, cosine, sine)
            t[k, k], t[k, k + 1], t[k + 1, k], t[k + 1, k + 1] = a, b, c, d
            imag[k] = np.sqrt(abs(b)) * np.sqrt(abs(c))
            imag[k + 1] = 0 - imag[k]
    return make_complex(np.diagonal(t), imag)


def _standard(a: Scalar, b: Scalar, c: Scalar, d: Scalar) -> tuple[Scalar, ...]:
    """The standard form of [[a, b], [c, d]], and the cosine and sine that give it. `c` is not 0."""
    cosine, sine = 1.0, 0.0
    if b != 0 and (a != d or (b < 0) == (c < 0)):
        half, large = (a - d) / 2, max(abs(b), abs(c))
        small, scale = min(abs(b), abs(c)) * np.sign(b) * np.sign(c), max(abs(half), large)
        discriminant = half / scale * half + large / scale * small
        if discriminant >= 4 * EPSILON:
            z = half + np.copysign(np.sqrt(scale) * np.sqrt(discriminant), half)
            length = np.hypot(c, z)
            return d + z, b - c, 0.0, d - large / z * small, z / length, c / length
        length = np.hypot(b + c, a - d)
        cosine = np.sqrt((1 + abs(b + c) / length) / 2)
        sine = -half / (length * cosine) * np.copysign(1, b + c)
        a, b = a * cosine + b * sine, b * cosine - a * sine
        c, d = c * cosine + d * sine, d * cosine - c * sine
        a, c = a * cosine + c * sine, c * cosine - a * sine
        b, d = b * cosine + d * sine, d * cosine - b * sine
        a = d = (a + d) / 2
    if c != 0 and b == 0:
        return d, -c, 0.0, a, -sine, cosine
    if c != 0 and (b < 0) == (c < 0):
        x, y, length = np.sqrt(abs(b)), np.sqrt(abs(c)), np.sqrt(abs(b + c))
        root, x, y = np.copysign(x * y, c), x / length, y / length
        return a + root, b - c, 0.0, a - root, cosine * x - sine * y, cosine * y + sine * x
    return a, b, c, d, cosine, sine


def triangular(t: Array, basis: Array, values: Array) -> tuple[Array, Array]:
    """The complex Schur form and its basis, from what `to_schur` leaves and returns.

    A block is rotated onto the vector from which `dtrevc` starts, so that phases are LAPACK's.
    """
    if t.dtype.kind == "c":
        return t, basis
    upper, vectors = t.astype(np.complex128), basis.astype(np.complex128)
    for k in range(len(t) - 1):
        if t[k + 1, k] != 0:
            b, c = t[k, k + 1], t[k + 1, k]
            x, y = np.sqrt(abs(b) / abs(b - c)), np.sqrt(abs(c) / abs(b - c))
            x, y = (x, np.copysign(y, b)) if abs(b) >= abs(c) else (np.copysign(x, b), y)
            _mix(upper, k, x, -y)
            _mix(upper.T, k, x, y)
            _mix(vectors.T, k, x, y)
            upper[k, k], upper[k + 1, k], upper[k + 1, k + 1] = values[k], 0, values[k + 1]
    return upper, vectors


def _mix(a: Array, k: int, x: Scalar, y: Scalar) -> None:
    for j in range(len(a)):
        p, q = a[k, j], a[k + 1, j]
        a[k, j] = make_complex(x * p.real - y * q.imag, x * p.imag + y * q.real)
        a[k + 1, j] = make_complex(x * q.real - y * p.imag, x * q.imag + y * p.real)
