"""The operators of Python's `complex`, where they differ from NumPy's.

Python 3.14 took up Annex G of the C standard. A real operand is no longer given an imaginary zero
first, so `2 * complex(inf, 1)` has no NaN and zeros keep their signs. And a product or quotient
that comes out as NaN in both parts is looked at again, since it may be an infinity or a zero.
"""

import sys

import numpy as np

from loopwise.library.elementary import complex_arithmetic as arithmetic
from loopwise.library.elementary.complex_arithmetic import absolute, is_zero
from loopwise.library.intrinsics import Scalar, make_complex
from loopwise.library.python.messages import message_of
from loopwise.library.registry import elementwise, implements

ANNEX_G = sys.version_info >= (3, 14)
ZERO_DIVISOR = message_of(lambda: 1j / 0j)
ZERO_BASE = message_of(lambda: 0j**-1)


def _fails_at_infinite_angles() -> bool:
    """Most C libraries set `errno` for the cosine of infinity. Python takes it for a zero base."""
    try:
        pow(1j, np.inf)
    except ZeroDivisionError:
        return True
    return False


FAILS_AT_INFINITE_ANGLES = _fails_at_infinite_angles()


def _is_lost(z: Scalar) -> Scalar:
    return np.isnan(z.real) & np.isnan(z.imag)


def _scaled(z: Scalar, factor: Scalar) -> Scalar:
    return make_complex(z.real * factor, z.imag * factor)


def _direction(z: Scalar) -> Scalar:
    """Of an infinity: 1 for each infinite part and 0 for any other, with their signs."""
    real, imag = np.float64(np.isinf(z.real)), np.float64(np.isinf(z.imag))
    return make_complex(np.copysign(real, z.real), np.copysign(imag, z.imag))


def _tamed(z: Scalar) -> Scalar:
    """An infinity as its direction, and any other number with zeros for its NaNs."""
    if np.isinf(z):
        return _direction(z)
    return make_complex(0.0 if np.isnan(z.real) else z.real, 0.0 if np.isnan(z.imag) else z.imag)


@elementwise()
def _product(a: Scalar, b: Scalar) -> Scalar:
    result = arithmetic.multiply(a, b)
    if ANNEX_G and _is_lost(result):
        overflows = np.isinf(_scaled(a, b.real)) | np.isinf(_scaled(a, b.imag))
        if np.isinf(a) | np.isinf(b) | overflows:
            return _scaled(arithmetic.multiply(_tamed(a), _tamed(b)), np.inf)
    return result


def quotient(a: Scalar, b: Scalar) -> Scalar:
    """Python divides by Smith's denominator, where NumPy multiplies by its reciprocal."""
    real, imag, denominator = arithmetic.smith_quotient(a, b)
    result = make_complex(real / denominator, imag / denominator)
    if ANNEX_G and _is_lost(result):
        if np.isinf(a) & np.isfinite(b):
            return _scaled(arithmetic.multiply(_direction(a), np.conjugate(b)), np.inf)
        if np.isinf(b) & np.isfinite(a):
            return _scaled(arithmetic.multiply(a, np.conjugate(_direction(b))), 0.0)
    return result


def _real_over_complex(x: Scalar, z: Scalar) -> Scalar:
    wide = abs(z.real) >= abs(z.imag)
    major, minor = (z.real, z.imag) if wide else (z.imag, z.real)
    ratio = minor / major
    real, imag = (x, -x * ratio) if wide else (x * ratio, -x)
    denominator = major + minor * ratio
    result = make_complex(real / denominator, imag / denominator)
    if _is_lost(result) and np.isinf(z) & np.isfinite(x):
        return _scaled(_scaled(np.conjugate(_direction(z)), x), 0.0)
    return result


def from_parts(a: Scalar, b: Scalar) -> complex:
    """`complex(a, b)` where a part is complex itself. No product is formed, so none gives NaN."""
    z, w = np.complex128(a), np.complex128(b)
    real = z.real - w.imag if np.iscomplexobj(b) else z.real
    imag = w.real + z.imag if np.iscomplexobj(a) else w.real
    return complex(real, imag)


def _is_real(x: Scalar) -> bool:
    """Whether an operand takes part as a real number."""
    return ANNEX_G and type(x) is not complex


@implements("builtins.complex.__add__")
def add(a: Scalar, b: Scalar, /) -> complex:
    z, w = np.complex128(a), np.complex128(b)
    imag = w.imag if _is_real(a) else z.imag if _is_real(b) else z.imag + w.imag
    return complex(make_complex(z.real + w.real, imag))


@implements("builtins.complex.__sub__")
def subtract(a: Scalar, b: Scalar, /) -> complex:
    z, w = np.complex128(a), np.complex128(b)
    imag = -w.imag if _is_real(a) else z.imag if _is_real(b) else z.imag - w.imag
    return complex(make_complex(z.real - w.real, imag))


@implements("builtins.complex.__mul__")
def multiply(a: Scalar, b: Scalar, /) -> complex:
    z, w = np.complex128(a), np.complex128(b)
    if _is_real(a):
        return complex(_scaled(w, z.real))
    return complex(_scaled(z, w.real) if _is_real(b) else _product(z, w))


@implements("builtins.complex.__truediv__")
def divide(a: Scalar, b: Scalar, /) -> complex:
    z, w = np.complex128(a), np.complex128(b)
    if is_zero(w):
        raise ZeroDivisionError(ZERO_DIVISOR)
    if _is_real(b):
        return complex(make_complex(z.real / w.real, z.imag / w.real))
    return complex(_real_over_complex(z.real, w) if _is_real(a) else quotient(z, w))


@elementwise()
def _power(z: Scalar, exponent: Scalar) -> tuple[Scalar, Scalar]:
    """`z ** exponent`, and whether Python would raise `ZeroDivisionError` instead."""
    n, twist = exponent.real, exponent.imag
    if twist == 0 and abs(n) <= 100 and n == np.rint(n):
        result = arithmetic.repeated_product(z, np.int64(abs(n)), _product)
        if n < 0:
            return quotient(np.complex128(1), result), is_zero(result)
        return result, np.False_
    if is_zero(z):
        return np.complex128(0), (twist != 0) | (n < 0)
    modulus, angle = absolute(z), np.arctan2(z.imag, z.real)
    length, turn = np.power(modulus, n), angle * n
    if twist != 0:
        length, turn = length / np.exp(angle * twist), turn + twist * np.log(modulus)
    fails = np.isinf(turn) & FAILS_AT_INFINITE_ANGLES
    return make_complex(length * np.cos(turn), length * np.sin(turn)), fails


@implements("builtins.complex.__pow__")
def power(z: Scalar, exponent: Scalar, /) -> complex:
    result, fails = _power(np.complex128(z), np.complex128(exponent))
    if fails:
        raise ZeroDivisionError(ZERO_BASE)
    if np.isinf(result):
        raise OverflowError("complex exponentiation")
    return complex(result)
