"""Arithmetic, comparisons, casts and functions of single elements."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.graph.operations.arguments import (
    BINARY,
    COMPLEX64,
    FLOAT32,
    UNARY,
    broadcastable,
    one_of,
)
from loopwise.graph.operations.registry import declare, declare_all, operation
from loopwise.library.arrays.axes import conjugated
from loopwise.library.intrinsics import Array, from_bits, make_complex, to_bits, with_rule

declare_all(UNARY, Neg=operator.neg, Abs=abs, Sign=np.sign, Square=np.square, Sqrt=np.sqrt)
declare_all(UNARY, Exp=np.exp, Expm1=np.expm1, Log=np.log, Log1p=np.log1p)
declare_all(UNARY, Sin=np.sin, Cos=np.cos, Tan=np.tan, Sinh=np.sinh, Cosh=np.cosh, Tanh=np.tanh)
declare_all(UNARY, Asin=np.arcsin, Acos=np.arccos, Atan=np.arctan)
declare_all(UNARY, Asinh=np.arcsinh, Acosh=np.arccosh, Atanh=np.arctanh)
declare_all(UNARY, Floor=np.floor, Ceil=np.ceil, Rint=np.rint, Round=np.round)
declare_all(UNARY, Reciprocal=np.reciprocal, Inv=np.reciprocal, Rsqrt=lambda x: 1 / np.sqrt(x))
declare_all(BINARY, Add=operator.add, AddV2=operator.add, Sub=operator.sub, Mul=operator.mul)
declare_all(BINARY, Pow=np.power, Atan2=np.arctan2)
declare("NextAfter", BINARY, np.nextafter, T=FLOAT32)
declare_all(BINARY, BitwiseAnd=operator.and_, BitwiseOr=operator.or_, BitwiseXor=operator.xor)
declare_all("T -> bool", IsNan=np.isnan, IsInf=np.isinf, IsFinite=np.isfinite)
declare_all("T T -> bool", Less=operator.lt, LessEqual=operator.le)
declare_all("T T -> bool", Greater=operator.gt, GreaterEqual=operator.ge)
declare_all("bool bool -> bool", LogicalAnd=operator.and_, LogicalOr=operator.or_)
declare_all("bool -> bool", LogicalNot=operator.invert)


@operation("AddN", "N*T -> T")
def add_n(terms: list[Array]) -> Array:
    total = terms[0]
    for term in terms[1:]:
        if isinstance(term, (np.ndarray, np.generic)) and term.shape != total.shape:
            raise ValueError(f"cannot add shapes {total.shape} and {term.shape}")
        total = total + term
    return total


@operation("SquaredDifference", BINARY)
def squared_difference(x: Array, y: Array) -> Array:
    difference = x - y
    return difference * conjugated(difference)


def _extreme(choose: np.ufunc) -> Callable[..., Array]:
    """Where the operands are equal, the slope is all the first one's."""

    def extreme(x: Array, y: Array) -> Array:
        return with_rule(choose, slope, x, y) if x.dtype.kind == "f" else choose(x, y)

    def slope(primals: Any, tangents: Any) -> tuple[Array, Array]:
        result = extreme(*primals)
        return result, np.where(result == primals[0], *tangents)

    return extreme


declare_all(BINARY, Maximum=_extreme(np.maximum), Minimum=_extreme(np.minimum))


@operation("ClipByValue", "T T T -> T")
def clip(x: Array, low: Array, high: Array) -> Array:
    capped = np.where(x > high, high, x)
    return np.where(capped < low, low, capped)


# Division


def _divisor(y: Array) -> Array:
    if y.dtype.kind in "iu" and not (y.all() if y.ndim else y):
        raise ZeroDivisionError("integer division by zero")
    return y


@operation("Div RealDiv", BINARY)
def divide(x: Array, y: Array) -> Array:
    """As in C: a quotient of integers is rounded towards zero."""
    return x / y if x.dtype.kind in "fc" else (x - np.fmod(x, _divisor(y))) // y


declare("Mod TruncateMod", BINARY, lambda x, y: np.fmod(x, _divisor(y)))
declare_all(
    BINARY,
    FloorMod=lambda x, y: x % _divisor(y),
    FloorDiv=lambda x, y: np.floor(x / y) if x.dtype.kind == "f" else x // _divisor(y),
    TruncateDiv=lambda x, y: np.trunc(x / y) if x.dtype.kind == "f" else divide(x, y),
)


def _unless_zero(guard: int, function: Callable[[Array, Array], Array]) -> Callable[..., Array]:
    """`function`, but zero wherever its operand number `guard` is."""

    def guarded(x: Array, y: Array) -> Array:
        result = function(x, y)
        # A result that is zero already is kept, and so is its slope.
        return np.where(((x, y)[guard] == 0) & (result != 0), 0, result)

    return guarded


declare_all(
    BINARY,
    DivNoNan=_unless_zero(1, operator.truediv),
    MulNoNan=_unless_zero(1, operator.mul),
    Xdivy=_unless_zero(0, operator.truediv),
    Xlogy=_unless_zero(0, lambda x, y: x * np.log(y)),
    Xlog1py=_unless_zero(0, lambda x, y: x * np.log1p(y)),
)

# Comparisons and choices


@operation("Equal", "T T -> bool")
def equal(x: Array, y: Array, *, incompatible_shape_error: bool = True) -> Array:
    return x == y if incompatible_shape_error or broadcastable(x.shape, y.shape) else np.False_


@operation("NotEqual", "T T -> bool")
def not_equal(x: Array, y: Array, *, incompatible_shape_error: bool = True) -> Array:
    return x != y if incompatible_shape_error or broadcastable(x.shape, y.shape) else np.True_


declare("ApproximateEqual", "T T -> bool", lambda x, y, *, tolerance=1e-5: abs(x - y) < tolerance)
declare("SelectV2", "bool T T -> T", np.where)


@operation("Select", "bool T T -> T")
def select(condition: Array, x: Array, y: Array) -> Array:
    """Nothing broadcasts, except that a scalar chooses the whole and a vector chooses rows."""
    rank = condition.ndim
    if x.shape != y.shape or condition.shape != (x.shape[:rank] if rank < 2 else x.shape):
        raise ValueError(f"shape {condition.shape} cannot select from {x.shape} and {y.shape}")
    return np.where(condition.reshape(condition.shape + (1,) * (x.ndim - rank)), x, y)


# Bits and dtypes


def _shift_count(y: Array) -> Array:
    return np.minimum(np.maximum(y, 0), 8 * y.dtype.itemsize - 1)


declare("Invert", UNARY, operator.invert)
declare("LeftShift", BINARY, lambda x, y: x << _shift_count(y))
declare("RightShift", BINARY, lambda x, y: x >> _shift_count(y))
declare("PopulationCount", "T -> uint8", lambda x: np.bitwise_count(x.astype(f"u{x.itemsize}")))


@operation("Cast", "SrcT -> DstT")
def cast(x: Array, *, DstT: Any, Truncate: bool = False) -> Array:
    if x.dtype == DstT:
        return x
    if x.dtype.kind == "O" or not isinstance(DstT, np.dtype):
        raise UnsupportedError("Only numbers can be cast.")
    if Truncate and x.dtype.kind in "fc" and DstT.kind in "fc" and not np.can_cast(x.dtype, DstT):
        one_of("Truncate", Truncate, False)
    return (x.real if x.dtype.kind == "c" and DstT.kind != "c" else x).astype(DstT)


@operation("ToBool", "T -> bool")
def to_bool(x: Array) -> Array:
    """A scalar is true unless it is zero or empty text; any other array, if it has elements."""
    return np.bool_(bool(x) if isinstance(x, bytes) or x.ndim == 0 else x.size > 0)


@operation("Bitcast", "T -> type")
def bitcast(x: Array, *, type: np.dtype[Any]) -> Array:
    """A narrower dtype adds a last axis, and a wider one takes it away; neither compiles."""
    if x.dtype.itemsize == type.itemsize and x.dtype.kind in "iuf" and type.kind in "iuf":
        bits = to_bits(x) if x.dtype.kind == "f" else x.astype(f"i{type.itemsize}")
        return from_bits(bits) if type.kind == "f" else bits.astype(type)
    if x.dtype.itemsize == type.itemsize:
        return x.view(type)
    if x.dtype.itemsize > type.itemsize:
        return np.ascontiguousarray(x[..., None]).view(type)
    return np.ascontiguousarray(x).view(type).squeeze(-1)


# Complex numbers

declare("Complex", "T T -> Tout", make_complex, T=FLOAT32, Tout=COMPLEX64)
declare("ComplexAbs", "T -> Tout", abs, T=COMPLEX64, Tout=FLOAT32)
declare("Real", "T -> Tout", np.real, T=COMPLEX64, Tout=FLOAT32)
declare("Imag", "T -> Tout", np.imag, T=COMPLEX64, Tout=FLOAT32)
declare("Angle", "T -> Tout", np.angle, T=COMPLEX64, Tout=FLOAT32)
declare("Conj", UNARY, conjugated, T=COMPLEX64)

# The steps of TensorFlow's gradients, from a function's result `y` and its cotangent

declare_all(
    BINARY,
    TanhGrad=lambda y, dy: dy * (1 - y * y),
    SigmoidGrad=lambda y, dy: dy * y * (1 - y),
    SqrtGrad=_unless_zero(1, lambda y, dy: 0.5 * dy / conjugated(y)),
    RsqrtGrad=_unless_zero(1, lambda y, dy: -0.5 * dy * conjugated(y * y * y)),
)
declare("ReciprocalGrad InvGrad", BINARY, _unless_zero(1, lambda y, dy: -dy * conjugated(y * y)))
