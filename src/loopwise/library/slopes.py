"""The derivatives of the elementary functions. Those of SciPy's are in `special/slopes.py`.

A function has a rule for each argument, which takes all the arguments and then all the results, and
gives the slope of each result; None where there is none. For complex arguments, a rule gives the
complex derivative. A function with no entry is differentiated as it is written.

Rules are compiled like the functions, and so can be differentiated in turn. Hence each branch of a
rule must be right in a neighbourhood, not only at the points that take it.
"""

import numpy as np

from loopwise.library.elementary.complex_elementary import LN2, LOG2_E, LOG10_E, times_i
from loopwise.library.elementary.floating import DOUBLE
from loopwise.library.intrinsics import Scalar, fma, make_complex
from loopwise.library.registry import SLOPES, elementwise


def _power_in_base(x: Scalar, p: Scalar, y: Scalar) -> Scalar:
    """A division saves a second power, unless `y` or the quotient is out of range."""
    lowered = y / x
    if not (abs(y) >= DOUBLE.tiny) & np.isfinite(lowered):
        if p == 0 or (np.isinf(p) and y == 0):
            return 0.0
        lowered = np.power(x, p - 1)
    return p * lowered


def _power_in_exponent(x: Scalar, p: Scalar, y: Scalar) -> Scalar:
    return 0.0 if x == 0 or y == 0 else y * np.log(x)


def _tanh(x: Scalar, y: Scalar) -> Scalar:
    slope = 1 - y * y
    if abs(x.real) > 4:  # Here that difference has cancelled.
        decay = np.exp(-2 * x if x.real > 0 else 2 * x)
        slope = 4 * decay / np.square(1 + decay)
    return slope


def _root(real: Scalar, imag: Scalar) -> Scalar:
    """Taking the parts keeps the sign of a zero, which picks the side of a branch cut."""
    return np.sqrt(make_complex(real, imag))


def _complex_arcsin(z: Scalar) -> Scalar:
    return 1 / _root(1 - z.real, -z.imag) / _root(1 + z.real, z.imag)


def _over_square_length(side: Scalar, x: Scalar, y: Scalar) -> Scalar:
    length = np.hypot(x, y)
    return 0.0 if length == np.inf else side / length / length


def _direction(side: Scalar, length: Scalar) -> Scalar:
    """At the origin it is zero, like the slope of `abs`."""
    return 0.0 if length == 0 else side / length


@elementwise()
def _logistic(x: Scalar) -> Scalar:
    return 1 / (1 + np.exp(-x))


def _share(a: Scalar, b: Scalar, log_base: float) -> Scalar:
    """The part of `base**a + base**b` that is the first term. Equal infinities have half each."""
    return _logistic(np.float64(0) if a == b and np.isinf(a) else (a - b) * log_base)


def _chosen(x: Scalar, other: Scalar, y: Scalar) -> Scalar:
    """A tie is shared equally, as in `np.maximum`."""
    return 0.5 if x == other else 1.0 if x == y else 0.0


_EXTREME = (lambda a, b, y: _chosen(a, b, y), lambda a, b, y: _chosen(b, a, y))
_REMAINDER = (lambda a, b, y: 1.0, lambda a, b, y: np.rint((y - a) / b))
_ELEMENTARY = "loopwise.library.elementary"
_COMPLEX = f"{_ELEMENTARY}.complex_elementary"

SLOPES |= {
    "numpy.exp": (lambda x, y: y,),
    "numpy.exp2": (lambda x, y: y * LN2,),
    "numpy.expm1": (lambda x, y: np.exp(x),),
    "numpy.log": (lambda x, y: 1 / x,),
    "numpy.log2": (lambda x, y: LOG2_E / x,),
    "numpy.log10": (lambda x, y: LOG10_E / x,),
    "numpy.log1p": (lambda x, y: 1 / (1 + x),),
    "numpy.logaddexp": (lambda a, b, y: _share(a, b, 1.0), lambda a, b, y: _share(b, a, 1.0)),
    "numpy.logaddexp2": (lambda a, b, y: _share(a, b, LN2), lambda a, b, y: _share(b, a, LN2)),
    f"{__name__}._logistic": (lambda x, y: y * _logistic(-x),),
    # Powers and roots
    "numpy.power": (_power_in_base, _power_in_exponent),
    "loopwise.library.python.complex_operators._power": (
        lambda z, p, y, divisor: (_power_in_base(z, p, y), 0),
        lambda z, p, y, divisor: (_power_in_exponent(z, p, y), 0),
    ),
    "numpy.sqrt": (lambda x, y: 0.5 / y,),
    "numpy.cbrt": (lambda x, y: 1 / (3 * y * y),),
    "numpy.hypot": (lambda a, b, y: _direction(a, y), lambda a, b, y: _direction(b, y)),
    "numpy.reciprocal": (lambda x, y: -y * y,),
    "numpy.divide": (lambda a, b, y: 1 / b, lambda a, b, y: -y / b),
    # Circular functions
    f"{_ELEMENTARY}.trigonometric.sincos": (lambda x, sin, cos: (cos, -sin),),
    "numpy.sin": (lambda x, y: np.cos(x),),
    "numpy.cos": (lambda x, y: -np.sin(x),),
    "numpy.tan": (lambda x, y: 1 + y * y,),
    "numpy.arcsin": (lambda x, y: 1 / np.sqrt(fma(-x, x, 1.0)),),
    "numpy.arccos": (lambda x, y: -1 / np.sqrt(fma(-x, x, 1.0)),),
    "numpy.arctan": (lambda x, y: 1 / fma(x, x, 1.0),),
    "numpy.arctan2": (
        lambda a, b, y: _over_square_length(b, a, b),
        lambda a, b, y: _over_square_length(-a, a, b),
    ),
    f"{_COMPLEX}.tan": (lambda z, y: _tanh(times_i(z), times_i(y)),),
    f"{_COMPLEX}.arcsin": (lambda z, y: _complex_arcsin(z),),
    f"{_COMPLEX}.arccos": (lambda z, y: -_complex_arcsin(z),),
    f"{_COMPLEX}.arctan": (lambda z, y: 1 / (z + 1j) / (z - 1j),),
    # Hyperbolic functions
    "numpy.sinh": (lambda x, y: np.cosh(x),),
    "numpy.cosh": (lambda x, y: np.sinh(x),),
    "numpy.tanh": (_tanh,),
    "numpy.arcsinh": (lambda x, y: 1 / np.hypot(x, 1.0),),
    "numpy.arccosh": (lambda x, y: 1 / (np.sqrt(x - 1) * np.sqrt(x + 1)),),
    "numpy.arctanh": (lambda x, y: 1 / fma(-x, x, 1.0),),
    f"{_COMPLEX}.arcsinh": (lambda z, y: _complex_arcsin(times_i(z)),),
    f"{_COMPLEX}.arccosh": (
        lambda z, y: 1 / _root(z.real - 1, z.imag) / _root(z.real + 1, z.imag),
    ),
    f"{_COMPLEX}.arctanh": (lambda z, y: 1 / (1 - z) / (1 + z),),
    # Piecewise linear functions. At a jump, the slope is that of the piece that gave the value.
    "numpy.fmax": _EXTREME,
    "numpy.fmin": _EXTREME,
    "numpy.fmod": _REMAINDER,
    "numpy.remainder": _REMAINDER,
    "numpy.floor_divide": (lambda a, b, y: 0.0, lambda a, b, y: 0.0),
    "numpy.divmod": (lambda a, b, whole, y: (0.0, 1.0), lambda a, b, whole, y: (0.0, -whole)),
    "numpy.modf": (lambda x, fraction, whole: (1.0, 0.0),),
    "numpy.frexp": (lambda x, fraction, n: (np.ldexp(1.0, -n), 0),),
    "numpy.ldexp": (lambda x, n, y: np.ldexp(1.0, n), None),
    "numpy.nextafter": (lambda x, toward, y: 1.0, lambda x, toward, y: 0.0),
    "loopwise.library.python.math_floats._step_toward": (
        lambda x, toward, steps, y: 1.0,
        lambda x, toward, steps, y: 0.0,
        None,
    ),
    "numpy.spacing": (lambda x, y: 0.0,),
}
