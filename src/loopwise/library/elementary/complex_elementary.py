"""Complex roots, powers, logarithms, and circular and hyperbolic functions with their inverses.

The formulas are Kahan's ("Branch cuts for complex elementary functions", 1987), so the sign of a
zero picks the side of a cut. Infinities and NaNs follow Annex G of C99. Each circular function is
its hyperbolic twin, turned by a right angle. Errors are a few ulp of the result's modulus.
"""

import math
from collections.abc import Callable

import numpy as np

from loopwise.library.elementary import complex_arithmetic as arithmetic
from loopwise.library.elementary.complex_arithmetic import absolute, is_zero, multiply, square
from loopwise.library.intrinsics import Scalar, make_complex
from loopwise.library.registry import elementwise, loop

LN2 = math.log(2)
LOG2_E = math.log2(math.e)
LOG10_E = math.log10(math.e)

EXP_LIMIT = 709.0
"""The largest whole number whose exponential is finite."""

ASYMPTOTIC = 2.0**28
"""Beyond this modulus, `z * z + 1` rounds to `z * z`."""


def _scaled(z: Scalar, factor: Scalar) -> Scalar:
    return make_complex(z.real * factor, z.imag * factor)


def _safe_scale(z: Scalar) -> Scalar:
    """A power of four that takes the modulus of `z` clear of overflow and of subnormals."""
    size = abs(z.real) + abs(z.imag)
    return np.float64(2.0**-4 if size > 1e307 else 2.0**108 if size < 1e-290 else 1.0)


@elementwise("numpy.sqrt", kinds="c")
def sqrt(z: Scalar) -> Scalar:
    x, y, scale = z.real, z.imag, _safe_scale(z)
    major = np.sqrt(0.5 * (abs(x) * scale + absolute(_scaled(z, scale)))) / np.sqrt(scale)
    minor = 0.0 if major == 0 else abs(y) / (2 * major)
    if np.isinf(y):
        major = minor = abs(y)
    real, imag = (minor, major) if x < 0 else (major, minor)
    return make_complex(real, np.copysign(imag, y))


def _times_exp(z: Scalar, x: Scalar) -> Scalar:
    """`z * exp(x)` for real `x`, which may be finite though `exp(x)` is not."""
    for _ in range(2):
        if x > EXP_LIMIT:
            z, x = _scaled(z, math.exp(EXP_LIMIT)), x - EXP_LIMIT
    return _scaled(z, np.exp(x))


@elementwise("numpy.exp", kinds="c")
def exp(z: Scalar) -> Scalar:
    x, y = z.real, z.imag
    result = _times_exp(make_complex(np.cos(y), np.sin(y)), x)
    if np.isinf(x) and not np.isfinite(y):
        return make_complex(x, np.nan) if x > 0 else make_complex(0.0, np.copysign(0.0, y))
    return make_complex(result.real, y if y == 0 else result.imag)


@elementwise("numpy.expm1", kinds="c")
def expm1(z: Scalar) -> Scalar:
    x, y = z.real, z.imag
    half_sine = np.sin(0.5 * y)
    return make_complex(np.expm1(x) * np.cos(y) - 2 * half_sine * half_sine, np.exp(x) * np.sin(y))


@elementwise()
def _log_modulus(z: Scalar) -> Scalar:
    scale = _safe_scale(z)
    modulus = absolute(_scaled(z, scale))
    if 0.71 < modulus < 1.73:
        x, y = abs(z.real), abs(z.imag)
        major, minor = np.maximum(x, y), np.minimum(x, y)
        return 0.5 * np.log1p((major - 1) * (major + 1) + minor * minor)
    if scale != 1:
        return np.log(modulus) - np.log(scale)
    return np.log(modulus)


@elementwise("numpy.log", kinds="c")
def log(z: Scalar) -> Scalar:
    return make_complex(_log_modulus(z), np.arctan2(z.imag, z.real))


loop("numpy.exp2", lambda z: exp(_scaled(z, LN2)), "c")
loop("numpy.log2", lambda z: _scaled(log(z), LOG2_E), "c")
loop("numpy.log10", lambda z: _scaled(log(z), LOG10_E), "c")
loop("numpy.log1p", lambda z: log(make_complex(z.real + 1, z.imag)), "c")  # NumPy too rounds 1 + z.


@elementwise("numpy.power", "numpy.float_power", kinds="c")
def power(z: Scalar, exponent: Scalar) -> Scalar:
    n = exponent.real
    if is_zero(exponent):
        return np.complex128(1)
    if is_zero(z):
        return np.complex128(0) if n > 0 else make_complex(np.nan, np.nan)
    if not (exponent.imag == 0 and abs(n) < 100 and n == np.rint(n)):
        return exp(multiply(exponent, log(z)))
    if 1 <= n <= 3:
        return z if n == 1 else square(z) if n == 2 else multiply(z, square(z))
    product = arithmetic.repeated_product(z, np.int64(abs(n)))
    return arithmetic.divide(np.complex128(1), product) if n < 0 else product


def _hyperbolic_products(x: Scalar, even: Scalar, odd: Scalar) -> tuple[Scalar, Scalar]:
    """`cosh(x) * even` and `sinh(x) * odd`, even where `cosh(x)` overflows; zeros stay zero."""
    if abs(x) > EXP_LIMIT:
        both = _times_exp(make_complex(even, -odd if x < 0 else odd), abs(x) - 1)
        first, second = both.real * (math.e / 2), both.imag * (math.e / 2)
    else:
        first, second = np.cosh(x) * even, np.sinh(x) * odd
    if odd == 0:
        second = odd if np.isnan(x) else np.copysign(0.0, x) * odd
    return even if even == 0 else first, second


@elementwise("numpy.sinh", kinds="c")
def sinh(z: Scalar) -> Scalar:
    x, y = z.real, z.imag
    imag, real = _hyperbolic_products(x, np.sin(y), np.cos(y))
    if not np.isfinite(y):
        real = np.inf if np.isinf(x) else x if x == 0 else real
    return make_complex(real, imag)


@elementwise("numpy.cosh", kinds="c")
def cosh(z: Scalar) -> Scalar:
    x, y = z.real, z.imag
    real, imag = _hyperbolic_products(x, np.cos(y), np.sin(y))
    if not np.isfinite(y):
        real, imag = np.inf if np.isinf(x) else real, 0.0 if x == 0 else imag
    return make_complex(real, imag)


@elementwise("numpy.tanh", kinds="c")
def tanh(z: Scalar) -> Scalar:
    x, y = z.real, z.imag
    sine, cosine = np.sin(y), np.cos(y)
    if abs(x) > 22:
        decay = np.exp(-abs(x))
        imag = 4 * sine * cosine * decay * decay
        if np.isinf(x) and not np.isfinite(y):
            imag = np.copysign(0.0, y)
        return make_complex(np.copysign(1.0, x) if imag == imag else imag, imag)
    growth = np.sinh(x)
    denominator = growth * growth + cosine * cosine
    real, imag = growth * np.cosh(x) / denominator, sine * cosine / denominator
    return make_complex(x if x == 0 else real, y if y == 0 else imag)


def _is_asymptotic(z: Scalar) -> Scalar:
    return (abs(z.real) > ASYMPTOTIC) | (abs(z.imag) > ASYMPTOTIC)


@elementwise("numpy.arcsinh", kinds="c")
def arcsinh(z: Scalar) -> Scalar:
    x, y = z.real, z.imag
    if _is_asymptotic(z):
        real, imag = np.copysign(_log_modulus(z) + LN2, x), np.arctan2(y, abs(x))
    else:
        a, b = sqrt(make_complex(1 + y, -x)), sqrt(make_complex(1 - y, x))
        real = np.arcsinh(a.real * b.imag - b.real * a.imag)
        imag = np.arctan2(y, a.real * b.real - a.imag * b.imag)
    return make_complex(real, y if y == 0 else imag)


@elementwise("numpy.arccos", kinds="c")
def arccos(z: Scalar) -> Scalar:
    x, y = z.real, z.imag
    if _is_asymptotic(z):
        real, imag = np.arctan2(abs(y), x), -np.copysign(_log_modulus(z) + LN2, y)
    else:
        a, b = sqrt(make_complex(1 - x, -y)), sqrt(make_complex(1 + x, y))
        real = 2 * np.arctan2(a.real, b.real)
        imag = np.arcsinh(b.real * a.imag - b.imag * a.real)
    return make_complex(math.pi / 2 if x == 0 else real, imag)


@elementwise("numpy.arccosh", kinds="c")
def arccosh(z: Scalar) -> Scalar:
    angle = arccos(z)
    return make_complex(abs(angle.imag), np.copysign(angle.real, z.imag))


@elementwise("numpy.arctanh", kinds="c")
def arctanh(z: Scalar) -> Scalar:
    x, y = abs(z.real), abs(z.imag)
    if x > 1e150 or y > 1e150:
        half_modulus = absolute(_scaled(z, 0.5))
        real = 0.0 if half_modulus == np.inf else 0.25 * x / half_modulus / half_modulus
        imag = y if np.isnan(y) else math.pi / 2
    elif x == 1 and y < 1e-150:
        real, imag = 0.5 * (LN2 - np.log(y)), y if y == 0 else math.pi / 4
    else:
        real = x if x == 0 else 0.25 * np.log1p(4 * x / ((1 - x) * (1 - x) + y * y))
        imag = 0.5 * np.arctan2(2 * y, (1 - x) * (1 + x) - y * y)
    return make_complex(np.copysign(real, z.real), np.copysign(imag, z.imag))


def times_i(z: Scalar) -> Scalar:
    return make_complex(-z.imag, z.real)


def _turned(function: Callable[[Scalar], Scalar], z: Scalar) -> Scalar:
    """`function(i z) / i`."""
    result = function(times_i(z))
    return make_complex(result.imag, -result.real)


@elementwise("numpy.sin", kinds="c")
def sin(z: Scalar) -> Scalar:
    result = _turned(sinh, z)
    unsigned = np.isinf(z.imag) and not np.isfinite(z.real)
    return make_complex(result.real, np.inf if unsigned else result.imag)


loop("numpy.cos", lambda z: cosh(times_i(z)), "c")
loop("numpy.tan", lambda z: _turned(tanh, z), "c")
loop("numpy.arcsin", lambda z: _turned(arcsinh, z), "c")
loop("numpy.arctan", lambda z: _turned(arctanh, z), "c")
