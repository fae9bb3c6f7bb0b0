"""Complex arithmetic, comparisons and classification, from real and imaginary parts.

Sums, products and quotients do the same real operations in the same order as NumPy's complex128
scalars, so the bits agree. Division is Smith's (CACM 5, 1962, algorithm 116). NumPy's array loops
may fuse the multiply-adds of a product, and then differ from its scalars in the last place.
Complex numbers are ordered by real part, then by imaginary part.
"""

import numpy as np

from loopwise.library.intrinsics import Scalar, make_complex
from loopwise.library.registry import elementwise


@elementwise("numpy.add", kinds="c")
def add(a: Scalar, b: Scalar) -> Scalar:
    return make_complex(a.real + b.real, a.imag + b.imag)


@elementwise("numpy.subtract", kinds="c")
def subtract(a: Scalar, b: Scalar) -> Scalar:
    return make_complex(a.real - b.real, a.imag - b.imag)


@elementwise("numpy.multiply", kinds="c")
def multiply(a: Scalar, b: Scalar) -> Scalar:
    return make_complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def smith_quotient(a: Scalar, b: Scalar) -> tuple[Scalar, Scalar, Scalar]:
    """`a / b` as two numerators and a real denominator, none of which squares a part of `b`."""
    wide = abs(b.real) >= abs(b.imag)
    major, minor = (b.real, b.imag) if wide else (b.imag, b.real)
    ratio = minor / major
    real = a.real + a.imag * ratio if wide else a.real * ratio + a.imag
    imag = a.imag - a.real * ratio if wide else a.imag * ratio - a.real
    return real, imag, major + minor * ratio


@elementwise("numpy.divide", kinds="c")
def divide(a: Scalar, b: Scalar) -> Scalar:
    real, imag, denominator = smith_quotient(a, b)
    if is_zero(b):
        real, imag, denominator = a.real, a.imag, abs(b.real)
    scale = 1 / denominator
    return make_complex(real * scale, imag * scale)


@elementwise("numpy.reciprocal", kinds="c")
def reciprocal(z: Scalar) -> Scalar:
    wide = abs(z.real) >= abs(z.imag)
    major, minor = (z.real, z.imag) if wide else (z.imag, z.real)
    ratio = minor / major
    denominator = major + minor * ratio
    real, imag = (1.0, -ratio) if wide else (ratio, -1.0)
    return make_complex(real / denominator, imag / denominator)


@elementwise("numpy.square", kinds="c")
def square(z: Scalar) -> Scalar:
    return multiply(z, z)


def repeated_product(z: Scalar, count: Scalar) -> Scalar:
    """`z ** count` for `count >= 0`, by squaring, in the order that NumPy and Python share."""
    result = np.complex128(1)
    while count > 0:
        if count & 1:
            result = multiply(result, z)
        z = square(z)
        count >>= 1
    return result


@elementwise("numpy.negative", kinds="c")
def negative(z: Scalar) -> Scalar:
    return make_complex(-z.real, -z.imag)


@elementwise("numpy.positive", kinds="c")
def positive(z: Scalar) -> Scalar:
    return z


@elementwise("numpy.conjugate", kinds="c")
def conjugate(z: Scalar) -> Scalar:
    return make_complex(z.real, -z.imag)


@elementwise("numpy.absolute", kinds="c")
def absolute(z: Scalar) -> Scalar:
    return np.hypot(z.real, z.imag)


@elementwise("numpy.sign", kinds="c")
def sign(z: Scalar) -> Scalar:
    x, y, modulus = z.real, z.imag, absolute(z)
    if modulus == 0:
        return np.complex128(0)
    if modulus == np.inf:
        if not np.isinf(x):
            return make_complex(0.0, 1.0 if y > 0 else -1.0)
        if not np.isinf(y):
            return make_complex(np.copysign(1.0, x), 0.0)
    return make_complex(x / modulus, y / modulus)


@elementwise("numpy.rint", kinds="c")
def rint(z: Scalar) -> Scalar:
    return make_complex(np.rint(z.real), np.rint(z.imag))


def is_zero(z: Scalar) -> Scalar:
    return (z.real == 0) & (z.imag == 0)


@elementwise("numpy.isnan", kinds="c")
def isnan(z: Scalar) -> Scalar:
    return np.isnan(z.real) | np.isnan(z.imag)


@elementwise("numpy.isinf", kinds="c")
def isinf(z: Scalar) -> Scalar:
    return np.isinf(z.real) | np.isinf(z.imag)


@elementwise("numpy.isfinite", kinds="c")
def isfinite(z: Scalar) -> Scalar:
    return np.isfinite(z.real) & np.isfinite(z.imag)


@elementwise("numpy.logical_not", kinds="c")
def logical_not(z: Scalar) -> Scalar:
    return is_zero(z)


@elementwise("numpy.logical_and", kinds="c")
def logical_and(a: Scalar, b: Scalar) -> Scalar:
    return ~(is_zero(a) | is_zero(b))


@elementwise("numpy.logical_or", kinds="c")
def logical_or(a: Scalar, b: Scalar) -> Scalar:
    return ~(is_zero(a) & is_zero(b))


@elementwise("numpy.logical_xor", kinds="c")
def logical_xor(a: Scalar, b: Scalar) -> Scalar:
    return is_zero(a) ^ is_zero(b)


@elementwise("numpy.equal", kinds="c")
def equal(a: Scalar, b: Scalar) -> Scalar:
    return (a.real == b.real) & (a.imag == b.imag)


@elementwise("numpy.not_equal", kinds="c")
def not_equal(a: Scalar, b: Scalar) -> Scalar:
    return ~equal(a, b)


@elementwise("numpy.less", kinds="c")
def less(a: Scalar, b: Scalar) -> Scalar:
    ordered = ~(np.isnan(a.imag) | np.isnan(b.imag))
    return a.imag < b.imag if a.real == b.real else (a.real < b.real) & ordered


@elementwise("numpy.less_equal", kinds="c")
def less_equal(a: Scalar, b: Scalar) -> Scalar:
    return less(a, b) | equal(a, b)


@elementwise("numpy.greater", kinds="c")
def greater(a: Scalar, b: Scalar) -> Scalar:
    return less(b, a)


@elementwise("numpy.greater_equal", kinds="c")
def greater_equal(a: Scalar, b: Scalar) -> Scalar:
    return less_equal(b, a)


@elementwise("numpy.minimum", kinds="c")
def minimum(a: Scalar, b: Scalar) -> Scalar:
    return a if isnan(a) | less_equal(a, b) else b


@elementwise("numpy.maximum", kinds="c")
def maximum(a: Scalar, b: Scalar) -> Scalar:
    return a if isnan(a) | less_equal(b, a) else b


@elementwise("numpy.fmin", kinds="c")
def fmin(a: Scalar, b: Scalar) -> Scalar:
    return a if isnan(b) | less_equal(a, b) else b


@elementwise("numpy.fmax", kinds="c")
def fmax(a: Scalar, b: Scalar) -> Scalar:
    return a if isnan(b) | less_equal(b, a) else b
