"""NumPy's elementwise functions that are not ufuncs, and its comparisons of whole arrays."""

import math
import operator
from typing import Any

import numpy as np

from loopwise.library.arrays.axes import conjugated
from loopwise.library.arrays.operands import deliver, inexact, operand, require_cast
from loopwise.library.intrinsics import (
    Array,
    Scalar,
    derivative_order,
    folded,
    make_complex,
    static,
    stop_gradient,
    with_rule,
    with_slopes_of,
)
from loopwise.library.registry import implements

FINE_DIGITS = 6
"""Finite differences see a rounding to this many as a ramp, so it keeps its argument's slope."""
SINC_SLOPE_SERIES = tuple((-1) ** k * 2 * k / math.factorial(2 * k + 1) for k in range(10, 0, -1))
_OMITTED = object()


@implements("numpy.clip")
def clip(
    a: Array,
    a_min: Array = _OMITTED,
    a_max: Array = _OMITTED,
    out: Array = None,
    *,
    min: Array = _OMITTED,
    max: Array = _OMITTED,
) -> Array:
    if a_min is _OMITTED and a_max is _OMITTED:
        a_min, a_max = None if min is _OMITTED else min, None if max is _OMITTED else max
    elif a_min is _OMITTED or a_max is _OMITTED:
        name = "a_min" if a_min is _OMITTED else "a_max"
        raise TypeError(f"clip() missing 1 required positional argument: '{name}'")
    elif min is not _OMITTED or max is not _OMITTED:
        raise ValueError(
            "Passing `min` or `max` keyword argument when `a_min` and `a_max` are provided is "
            "forbidden."
        )
    return clip_method(a, a_min, a_max, out)


@implements("numpy.ndarray.clip")
def clip_method(a: Array, min: Array = None, max: Array = None, out: Array = None) -> Array:
    a, low, high = np.asarray(a), min, max
    if a.dtype.kind in "iu" and a.dtype != np.int64:
        low, high = _representable(low, high, a.dtype)
    if low is None:
        return np.positive(a, out=out) if high is None else np.minimum(a, high, out=out)
    if high is None:
        return np.maximum(a, low, out=out)
    return np.minimum(np.maximum(a, low), high, out=out)


def _representable(low: Array, high: Array, dtype: Any) -> tuple[Array, Array]:
    """The bounds, with a Python integer that can have no effect brought into `dtype`'s range."""
    if isinstance(low, int):
        low = max(low, np.iinfo(dtype).min)
    if isinstance(high, int) and dtype.itemsize < 8:
        high = min(high, np.iinfo(dtype).max)
    return low, high


def _scale_for(decimals: int) -> float:
    """A power of ten as NumPy finds it, by products that round and in the end overflow."""
    digits = abs(int(np.intc(operator.index(decimals))))
    return math.prod([10.0] * min(digits, 309), start=1.0)


@implements("numpy.round", "numpy.around")
def round_(a: Array, decimals: int = 0, out: Array = None) -> Array:
    a, decimals = np.asarray(a), static(decimals)
    scale = folded(_scale_for, decimals)
    if a.dtype.kind == "b" and decimals != 0:
        return (np.multiply if decimals > 0 else np.divide)(a, scale, out=a.copy())  # It raises.
    if out is not None:
        require_cast(a, out.dtype, "same_kind")
    if a.dtype.kind == "c":
        result = make_complex(round_(a.real, decimals), round_(a.imag, decimals))
    elif a.dtype.kind in "iu":
        result = +a if decimals >= 0 else (np.rint(a / scale) * scale).astype(a.dtype)
    elif decimals == 0:
        result = np.rint(a)
    elif decimals < 0:
        result = np.rint(a / scale) * scale
    else:
        result = np.rint(stop_gradient(a) * scale) / scale
        if derivative_order() and decimals >= FINE_DIGITS:
            result = with_slopes_of(result, a, np.True_)
    return deliver(result, out)


@implements("numpy.nan_to_num")
def nan_to_num(
    x: Array, copy: bool = True, nan: Scalar = 0.0, posinf: Scalar = None, neginf: Scalar = None
) -> Array:
    x = np.array(x) if copy else np.asarray(x)
    if x.dtype.kind in "fc":
        largest = np.finfo(x.dtype).max
        high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf

        def finite(v: Array) -> Array:
            bounded = np.where(v == np.inf, high, np.where(v == -np.inf, low, v))
            return np.where(v != v, nan, bounded)

        x[...] = make_complex(finite(x.real), finite(x.imag)) if x.dtype.kind == "c" else finite(x)
    return x if x.ndim else x[()]


@implements("numpy.isclose")
def isclose(
    a: Array, b: Array, rtol: Array = 1e-5, atol: Array = 1e-8, equal_nan: bool = False
) -> Array:
    a, b = operand(a), operand(b) * 1.0
    close = (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return close | (a != a) & (b != b) if equal_nan else close


@implements("numpy.allclose")
def allclose(
    a: Array, b: Array, rtol: Array = 1e-5, atol: Array = 1e-8, equal_nan: bool = False
) -> bool:
    return bool(np.all(isclose(a, b, rtol, atol, equal_nan)))


@implements("numpy.array_equal")
def array_equal(a1: Array, a2: Array, equal_nan: bool = False) -> bool:
    a, b = np.asarray(a1), np.asarray(a2)
    if a.shape != b.shape:
        return False
    return bool(np.all((a == b) | (a != a) & (b != b) if equal_nan else a == b))


def _signed(x: Array) -> Array:
    if (x := np.asarray(x)).dtype.kind == "c":
        raise TypeError(
            f"This operation is not supported for {x.dtype} values because it would be ambiguous."
        )
    return x


implements("numpy.fix")(lambda x, out=None: np.trunc(x, out=out))
implements("numpy.isposinf")(lambda x, out=None: np.equal(_signed(x), np.inf, out=out))
implements("numpy.isneginf")(lambda x, out=None: np.equal(_signed(x), -np.inf, out=out))
implements("numpy.iscomplex")(lambda x: np.imag(np.asarray(x)) != 0)
implements("numpy.isreal")(lambda x: np.imag(operand(x)) == 0)
implements("numpy.iscomplexobj")(lambda x: np.asarray(x).dtype.kind == "c")
implements("numpy.isrealobj")(lambda x: np.asarray(x).dtype.kind != "c")
implements("numpy.ndarray.conj", "numpy.ndarray.conjugate")(conjugated)


@implements("numpy.isscalar")
def isscalar(element: object) -> bool:
    return isinstance(element, (np.generic, int, float, complex, str, bytes))


@implements("numpy.angle")
def angle(z: Array, deg: bool = False) -> Array:
    z = np.asarray(z)
    radians = np.arctan2(z.imag, z.real)
    return radians * (180 / np.pi) if deg else radians


@implements("numpy.sinc")
def sinc(x: Array) -> Array:
    return _sine_over_angle(np.pi * inexact(x))


def _sine_over_angle(x: Array) -> Array:
    def ratio(x: Array) -> Array:
        x = np.where(x == 0, np.finfo(x.dtype).eps, x)
        return np.sin(x) / x

    def rule(primals: Any, tangents: Any) -> Any:
        x, y, series = primals[0], _sine_over_angle(*primals), 0.0
        for term in SINC_SLOPE_SERIES:
            series = series * x * x + term
        return y, np.where(abs(x) < 1, series * x, (np.cos(x) - y) / x) * tangents[0]

    return with_rule(ratio, rule, x)


@implements("numpy.ufunc.outer")
def outer(ufunc: np.ufunc, a: Array, b: Array, **options: Any) -> Array:
    a, b = np.asarray(a), np.asarray(b)
    return ufunc(a[(...,) + (None,) * b.ndim], b, **options)
