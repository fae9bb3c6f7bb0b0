"""Complex arithmetic, comparisons and classification, from real and imaginary parts.

Sums, products and quotients do the same real operations in the same order as NumPy's complex128
scalars, so the bits agree. Division is Smith's (CACM 5, 1962, algorithm 116). NumPy's array loops
may fuse the multiply-adds of a product, and then differ from its scalars in the last place.
Complex numbers are ordered by real part, then by imaginary part.
"""

from collections.abc import Callable

import numpy as np

from loopwise.library.intrinsics import Scalar, make_complex
from loopwise.library.registry import elementwise, loop


def is_zero(z: Scalar) -> Scalar:
    return (z.real == 0) & (z.imag == 0)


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


def repeated_product(z: Scalar, count: Scalar, times: Callable[..., Scalar] = multiply) -> Scalar:
    """`z ** count` for `count >= 0`, by squaring, in the order that NumPy and Python share."""
    result = np.complex128(1)
    while count > 0:
        if count & 1:
            result = times(result, z)
        z = times(z, z)
        count >>= 1
    return result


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


loop("numpy.add", lambda a, b: make_complex(a.real + b.real, a.imag + b.imag), "c")
loop("numpy.subtract", lambda a, b: make_complex(a.real - b.real, a.imag - b.imag), "c")
square = loop("numpy.square", lambda z: multiply(z, z), "c")
absolute = loop("numpy.absolute", lambda z: np.hypot(z.real, z.imag), "c")
loop("numpy.negative", lambda z: make_complex(-z.real, -z.imag), "c")
loop("numpy.positive", lambda z: z, "c")
loop("numpy.conjugate", lambda z: make_complex(z.real, -z.imag), "c")
loop("numpy.rint", lambda z: make_complex(np.rint(z.real), np.rint(z.imag)), "c")

isnan = loop("numpy.isnan", lambda z: np.isnan(z.real) | np.isnan(z.imag), "c")
loop("numpy.isinf", lambda z: np.isinf(z.real) | np.isinf(z.imag), "c")
loop("numpy.isfinite", lambda z: np.isfinite(z.real) & np.isfinite(z.imag), "c")
loop("numpy.logical_not", lambda z: is_zero(z), "c")
loop("numpy.logical_and", lambda a, b: ~(is_zero(a) | is_zero(b)), "c")
loop("numpy.logical_or", lambda a, b: ~(is_zero(a) & is_zero(b)), "c")
loop("numpy.logical_xor", lambda a, b: is_zero(a) ^ is_zero(b), "c")


@elementwise("numpy.less", kinds="c")
def less(a: Scalar, b: Scalar) -> Scalar:
    ordered = ~(np.isnan(a.imag) | np.isnan(b.imag))
    return a.imag < b.imag if a.real == b.real else (a.real < b.real) & ordered


equal = loop("numpy.equal", lambda a, b: (a.real == b.real) & (a.imag == b.imag), "c")
less_equal = loop("numpy.less_equal", lambda a, b: less(a, b) | equal(a, b), "c")
loop("numpy.not_equal", lambda a, b: ~equal(a, b), "c")
loop("numpy.greater", lambda a, b: less(b, a), "c")
loop("numpy.greater_equal", lambda a, b: less_equal(b, a), "c")
loop("numpy.minimum", lambda a, b: a if isnan(a) | less_equal(a, b) else b, "c")
loop("numpy.maximum", lambda a, b: a if isnan(a) | less_equal(b, a) else b, "c")
loop("numpy.fmin", lambda a, b: a if isnan(b) | less_equal(a, b) else b, "c")
loop("numpy.fmax", lambda a, b: a if isnan(b) | less_equal(b, a) else b, "c")
