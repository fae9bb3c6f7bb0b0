"""The discrete Fourier transform along the first axis, in O(n log n) time for every length.

It is Stockham's self-sorting form of Cooley and Tukey's algorithm, with a pass for each factor of
the length (Temperton, "Self-sorting mixed-radix fast Fourier transforms", 1983). A length with a
large prime factor becomes a convolution of a power of two (Bluestein, "A linear filtering approach
to the computation of discrete Fourier transform", 1970).

For a constant length, the tables and the choice of passes are made while compiling. Any other
length makes them at run time, and has fewer kinds of pass, to keep the code short.
"""

import math

import numpy as np

from loopwise.library.arrays.axes import along, flat
from loopwise.library.fourier import pocketfft
from loopwise.library.intrinsics import Array, Scalar, folded, is_static, make_complex

BUTTERFLIES = (4, 2, 3, 5)
"""The radices that have straight-line code."""

LARGEST_RADIX = 41
"""A pass costs as much for each element as its radix. Beyond this, Bluestein's way is cheaper."""

QUARTER_TURNS = np.array([1, -1j, -1, 1j])
SIN_THIRD = math.sqrt(3) / 2
COS_FIFTHS = math.cos(math.tau / 5), math.cos(2 * math.tau / 5)
SIN_FIFTHS = math.sin(math.tau / 5), math.sin(2 * math.tau / 5)


def turned(steps: Array, n: int) -> Array:
    """`exp(-2 pi i steps / n)`. Quarter turns are taken out of the integers, and so are exact."""
    quarters = (8 * steps + n) // (2 * n)
    angles = (quarters * n - 4 * steps) * (np.pi / 2) / n
    return QUARTER_TURNS[quarters % 4] * make_complex(np.cos(angles), np.sin(angles))


def unit_roots(count: int, n: int) -> Array:
    """The first `count` powers of `exp(-2 pi i / n)`."""
    return turned(np.arange(count), n)


def scaled(z: Array, factor: Scalar) -> Array:
    """The product with a real number, which NumPy would first make complex."""
    return make_complex(z.real * factor, z.imag * factor)


def clockwise(z: Array) -> Array:
    """`-1j * z`."""
    return make_complex(z.imag, -z.real)


def _butterfly(x: list[Scalar]) -> tuple[Scalar, ...]:
    """The transform of two to five numbers."""
    if len(x) == 2:
        return x[0] + x[1], x[0] - x[1]
    outer, turn = x[1] + x[-1], clockwise(x[1] - x[-1])
    if len(x) == 3:
        middle, turn = x[0] - scaled(outer, 0.5), scaled(turn, SIN_THIRD)
        return x[0] + outer, middle + turn, middle - turn
    if len(x) == 4:
        even, odd = x[0] + x[2], x[0] - x[2]
        return even + outer, odd + turn, even - outer, odd - turn
    inner, inner_turn = x[2] + x[3], clockwise(x[2] - x[3])
    first = x[0] + scaled(outer, COS_FIFTHS[0]) + scaled(inner, COS_FIFTHS[1])
    second = x[0] + scaled(outer, COS_FIFTHS[1]) + scaled(inner, COS_FIFTHS[0])
    up = scaled(turn, SIN_FIFTHS[0]) + scaled(inner_turn, SIN_FIFTHS[1])
    down = scaled(turn, SIN_FIFTHS[1]) - scaled(inner_turn, SIN_FIFTHS[0])
    return x[0] + outer + inner, first + up, second + down, second - down, first - up


def _butterfly_pass(x: Array, roots: Array, radix: int, done: int, width: int) -> Array:
    """`x` is a flattened matrix of `width` columns. Earlier radices have the product `done`."""
    y, span, stride = np.empty(len(x), x.dtype), len(x) // radix, done * width
    for i in range(span):
        group = i // stride
        first = i + (radix - 1) * group * stride
        values = _butterfly([x[i + k * span] for k in tuple(range(radix))])
        y[first] = values[0]
        for k in tuple(range(1, radix)):
            y[first + k * stride] = values[k] * roots[k * group * done]
    return y


def _summing_pass(x: Array, roots: Array, radix: int, done: int, width: int) -> Array:
    """The same for any radix, with a sum for each element."""
    n, y, span, stride = len(roots), np.empty(len(x), x.dtype), len(x) // radix, done * width
    for i in range(len(x)):
        row, column = divmod(i, stride)
        group, frequency = divmod(row, radix)
        power, step = frequency * group * done, frequency * (n // radix)
        total = np.complex128(0)
        for k in range(radix):
            total += x[group * stride + column + k * span] * roots[power]
            power = power + step - (n if power + step >= n else 0)
        y[i] = total
    return y


def _factor_out(n: int, radix: int) -> tuple[int, int]:
    """How many times `radix` divides `n`, and what is left."""
    count = 0
    while n % radix == 0:
        count, n = count + 1, n // radix
    return count, n


def _has_small_factors(n: int) -> bool:
    radix = 2
    while n > 1 and radix <= LARGEST_RADIX:
        n, radix = (n // radix, radix) if n % radix == 0 else (n, radix + 1)
    return n == 1


def _passes(x: Array, roots: Array, radices: tuple[int, ...]) -> Array:
    """Butterflies for these `radices`, and then sums for whatever factors are left."""
    y, left, width = flat(x).copy(), len(x), math.prod(x.shape[1:])
    done = 1
    for radix in radices:
        count, left = folded(_factor_out, left, radix)
        for _ in range(count):
            y[:] = _butterfly_pass(y, roots, radix, done, width)
            done *= radix
    while left > 1:
        radix = 2
        while left % radix:
            radix += 1
        y[:] = _summing_pass(y, roots, radix, done, width)
        done, left = done * radix, left // radix
    return y if x.ndim == 1 else y.reshape(x.shape)


def _by_factors(x: Array) -> Array:
    return _passes(x, folded(unit_roots, len(x), len(x)), BUTTERFLIES)


def _chirp(n: int) -> Array:
    return turned(np.arange(n) ** 2, 2 * n)


def _chirp_filter(chirp: Array, size: int) -> Array:
    """What the samples are convolved with, scaled for the inverse transform."""
    taps = np.zeros(size, complex)
    for k in range(len(chirp)):
        taps[k] = taps[-k] = np.conjugate(chirp[k]) / size
    return taps


def _chirp_spectrum(n: int, size: int) -> Array:
    return np.conjugate(np.fft.fft(_chirp_filter(_chirp(n), size)))


def _by_convolution(x: Array) -> Array:
    """For a constant length. The conjugate of the conjugate's transform is the inverse."""
    n = len(x)
    size = 1 << (2 * n - 2).bit_length()
    chirp = along(0, x.ndim, folded(_chirp, n))
    y = np.zeros((size, *x.shape[1:]), complex)
    y[:n] = x * chirp
    for step in range(2):
        y[:] = np.conjugate(_by_factors(y))
        if step == 0:
            y *= along(0, x.ndim, folded(_chirp_spectrum, n, size))
    return y[:n] * chirp


def _of_any_length(x: Array) -> Array:
    """One loop makes either the only transform, or all three of the convolution."""
    n = len(x)
    is_direct = _has_small_factors(n)
    size = n if is_direct else 1 << (2 * n - 2).bit_length()
    roots, chirp = unit_roots(size, size), _chirp(0 if is_direct else n)
    y = np.zeros((size, *x.shape[1:]), complex)
    other = np.zeros(y.shape, complex)
    if is_direct:
        y[:n] = x
    else:
        y[:] = along(0, x.ndim, _chirp_filter(chirp, size))
        other[:n] = x * along(0, x.ndim, chirp)
    for step in range(1 if is_direct else 3):
        spectrum = _passes(y, roots, (4,))
        y[:] = other if step == 0 else np.conjugate(spectrum * other)
        other[:] = spectrum
    if not is_direct:
        other[:n] = np.conjugate(other[:n]) * along(0, x.ndim, chirp)
    return other[:n]


def transform(x: Array) -> Array:
    """For complex128 numbers, of which there is at least one along the first axis."""
    if pocketfft.suits(x):
        return pocketfft.transform(x)
    if not is_static(len(x)):
        return _of_any_length(x)
    return _by_factors(x) if folded(_has_small_factors, len(x)) else _by_convolution(x)
