"""Primitives that act on each element alone.

Operands have one shape, except that a scalar goes with any. There is no implicit promotion or
broadcasting. All are total, with NumPy's results: integers wrap, and dividing one by zero gives 0.

A function such as `_add` holds the identities of the primitive with its name. Those on floats keep
every bit, signed zeros included.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from loopwise import ir
from loopwise.ir import BOOL, INDEX, Bounds, Computed, DType, Op, Sweep, Type, Value
from loopwise.ops import bounds
from loopwise.ops.bounds import corners
from loopwise.ops.shapes import common_shape, undefined

Operand: TypeAlias = Value | float


class Elementwise(Computed):
    def __init__(
        self,
        name: str,
        kinds: str,
        function: Callable[..., Any] | None = None,
        *,
        result: Callable[..., DType] | None = None,
        identities: Callable[..., Operand | None] | None = None,
        bounds: Callable[..., Bounds | None] | None = None,
        cost: float = 1,
        slopes: Callable[..., Sequence[Operand]] | None = None,
        adjoint: Callable[..., Sequence[Value]] | None = None,
        steps: bool = False,
    ) -> None:
        """`kinds` are the dtype kinds it takes. `result` maps their dtype to the result's.

        `function` defines it, and by default is NumPy's of the same name.

        `slopes` maps the operands and the result to the derivative in each operand. A linear op has
        instead an `adjoint`, which maps a cotangent and the operands' dtype to their cotangents.
        One that only `steps` from value to value has no slope. A float op needs one of the three.
        """
        super().__init__(name)
        self.kinds = kinds
        self.function: Callable[..., Any] = function or getattr(np, name)
        self._result = result
        self._identities = identities
        self._bounds = bounds
        self._cost = cost
        self._slopes = slopes
        self._adjoint = adjoint
        self._steps = steps

    def __call__(self, *operands: Operand, **attrs: Any) -> Value:
        """Emit the op. Python numbers take the dtype of the other operands."""
        return ir.current().emit(self, _values(operands), **attrs)[0]

    def data(self, op: Op) -> Sequence[Value]:
        """The operands that must share a dtype."""
        return op.operands

    def infer(self, op: Op) -> Sequence[Type]:
        first, *others = self.data(op)
        dtype = first.dtype
        if dtype.kind not in self.kinds or any(other.dtype != dtype for other in others):
            self.require(False, f"one dtype of a kind in {self.kinds!r}")
        if self._result:
            dtype = self._result(dtype, **op.attrs)
        return [Type(dtype, common_shape(self, op.operands))]

    def cost(self, op: Op) -> float:
        return self._cost

    def evaluate(self, op: Op, *operands: Any) -> Sequence[Any]:
        return [self.function(*operands, **op.attrs)]

    def simplify(self, op: Op) -> Sequence[Value] | None:
        simpler = self._identities(*op.operands, **op.attrs) if self._identities else None
        if simpler is None:
            return None
        dtype, shape = self.infer(op)[0]
        value = simpler if isinstance(simpler, Value) else ir.constant(simpler, dtype)
        return [value] if value.shape == shape else None

    def bounds(self, op: Op) -> Bounds | None:
        if self._bounds and op.operands[0].dtype.kind in "biu":
            return self._bounds(*(operand.bounds for operand in op.operands))
        return None

    def differentiable(self, op: Op) -> bool:
        return not self._steps

    def linear_in(self, op: Op) -> Sequence[int]:
        return range(len(op.operands)) if self._adjoint and not self._slopes else ()

    def tangent(
        self, op: Op, operands: Sequence[Value], result: Value, tangents: Sequence[Value | None]
    ) -> Value:
        if not self._slopes:
            return super().tangent(op, operands, result, tangents)
        pairs = zip(tangents, self._slopes(*operands, result), strict=True)
        return functools.reduce(add, [scale(tangent, slope) for tangent, slope in pairs if tangent])

    def transpose(self, op: Op, cotangent: Value, sweep: Sweep) -> None:
        if not self._adjoint:
            return super().transpose(op, cotangent, sweep)
        for pair in zip(op.operands, self._adjoint(cotangent, op.operands[0].dtype), strict=True):
            sweep.add(*pair)


def _values(operands: Sequence[Operand]) -> list[Value]:
    dtype = next((operand.dtype for operand in operands if isinstance(operand, Value)), None)
    return [x if isinstance(x, Value) else ir.constant(x, dtype) for x in operands]


def is_number(value: Value, number: float) -> bool:
    return value.const is not None and not value.shape and bool(value.const == number)


def _is_integer(value: Value) -> bool:
    return value.dtype.kind in "biu"


# Arithmetic


class Product(Elementwise):
    """Linear in either operand, while the other is fixed."""

    def transpose(self, op: Op, cotangent: Value, sweep: Sweep) -> None:
        linear, factor = op.operands if sweep.is_linear(op.operands[0]) else op.operands[::-1]
        if sweep.is_linear(factor):
            Computed.transpose(self, op, cotangent, sweep)
        sweep.add(linear, scale(cotangent, sweep.primal(factor)))


def _add(a: Value, b: Value) -> Operand | None:
    if not _is_integer(a):
        return None
    return b if is_number(a, 0) else a if is_number(b, 0) else None


def _subtract(a: Value, b: Value) -> Operand | None:
    if not _is_integer(a):
        return None
    if is_number(b, 0):
        return a
    (x, offset), (y, other) = _split_offset(a), _split_offset(b)
    if x is y and a.dtype == INDEX and abs(offset - other) < ir.MAX_LENGTH:
        return offset - other
    if (total := a.made_by(add)) and b in total.operands:
        return total.operands[total.operands[0] is b]
    return None


def _split_offset(value: Value) -> tuple[Value, int]:
    """`value` as another plus a constant."""
    for primitive, sign in ((add, 1), (subtract, -1)):
        if (op := value.made_by(primitive)) and not value.shape:
            base, offset = op.operands
            if offset.const is not None:
                base, more = _split_offset(base)
                return base, more + sign * int(offset.const)
    return value, 0


def _multiply(a: Value, b: Value) -> Operand | None:
    if _is_integer(a) and (is_number(a, 0) or is_number(b, 0)):
        return 0
    return b if is_number(a, 1) else a if is_number(b, 1) else None


def _scale(a: Value, b: Value) -> Operand | None:
    for x, factor in ((a, b), (b, a)):
        if factor.const is not None and not factor.shape and np.isfinite(factor.const):
            if is_number(factor, 0):
                return 0
            return negative(x) if is_number(factor, -1) else multiply(x, factor)
    return None


def _sign(x: Value) -> Value:
    return select(equal(x, 0), x, copysign(1, x))


def _quotient_slopes(a: Value, b: Value, quotient: Value) -> Sequence[Operand]:
    inverse = divide(1, b)
    return inverse, negative(multiply(quotient, inverse))


def _exact_fma(a: Any, b: Any, c: Any) -> Any:
    """NumPy has none. Dekker's product, then Knuth's sum; fractions where those would overflow."""
    if a.dtype == np.float32:
        return (np.float64(a) * np.float64(b) + np.float64(c)).astype(np.float32)
    a, b, c = np.broadcast_arrays(a, b, c)
    product = a * b
    rough = product + c
    a_high, b_high = ((wide := x * (2.0**27 + 1)) - (wide - x) for x in (a, b))
    a_low, b_low = a - a_high, b - b_high
    lost = ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low
    share = rough - product
    lost = lost + ((product - (rough - share)) + (c - share))
    result = np.where((lost != 0) & np.isfinite(lost), rough + lost, rough)
    extreme = ~np.isfinite(lost) | ((abs(product) < 1e-290) & (a != 0) & (b != 0))
    for index in map(tuple, np.argwhere(extreme & np.isfinite(rough))):
        exact = Fraction(a[index]) * Fraction(b[index]) + Fraction(c[index])
        result[index] = float(exact) if exact else rough[index]
    return result[()]


add: Elementwise = Elementwise(
    "add",
    "iuf",
    identities=_add,
    bounds=corners(operator.add),
    slopes=lambda a, b, y: (1, 1),
    adjoint=lambda t, _: (t, t),
)
subtract: Elementwise = Elementwise(
    "subtract",
    "iuf",
    identities=_subtract,
    bounds=corners(operator.sub),
    slopes=lambda a, b, y: (1, -1),
)
multiply: Elementwise = Product(
    "multiply",
    "iuf",
    identities=_multiply,
    bounds=corners(operator.mul),
    slopes=lambda a, b, y: (b, a),
)
divide: Elementwise = Elementwise(
    "divide",
    "f",
    identities=lambda a, b: a if is_number(b, 1) else None,
    cost=8,
    slopes=_quotient_slopes,
)
floor_divide = Elementwise(
    "floor_divide",
    "iu",
    identities=lambda a, b: a if is_number(b, 1) else None,
    bounds=bounds.of_quotient,
    cost=30,
)
remainder = Elementwise("remainder", "iu", bounds=bounds.of_remainder, cost=30)
negative: Elementwise = Elementwise(
    "negative", "iuf", bounds=corners(operator.neg), adjoint=lambda t, _: [negative(t)]
)
absolute = Elementwise(
    "absolute", "if", bounds=lambda a: (0, max(-a[0], a[1])), slopes=lambda x, y: [_sign(x)]
)
sqrt = Elementwise("sqrt", "f", cost=12, slopes=lambda x, y: [divide(0.5, y)])
floor = Elementwise("floor", "f", steps=True)
ceil = Elementwise("ceil", "f", steps=True)
trunc = Elementwise("trunc", "f", steps=True)
rint = Elementwise("rint", "f", steps=True)
copysign: Elementwise = Elementwise(
    "copysign", "f", slopes=lambda a, b, y: (multiply(_sign(a), copysign(1, b)), 0)
)
fma = Elementwise("fma", "f", _exact_fma, slopes=lambda a, b, c, y: (b, a, 1))
scale: Elementwise = Product(
    "scale",
    "f",
    lambda a, b: np.where((a == 0) | (b == 0), 0, a * b),
    identities=_scale,
    cost=3,
    slopes=lambda a, b, y: (b, a),
)
"""A product that is zero if either factor is, even where the other is infinite or NaN. With it, a
value that is computed and then discarded adds nothing to a derivative."""


# Order


def _less(a: Value, b: Value) -> bool | None:
    if not _is_integer(a):
        return None
    if a is b or a.bounds[0] >= b.bounds[1]:
        return False
    return True if a.bounds[1] < b.bounds[0] else None


def _less_equal(a: Value, b: Value) -> bool | None:
    greater = _less(b, a)
    return None if greater is None else not greater


def _equal(a: Value, b: Value) -> bool | None:
    if _less(a, b) or _less(b, a):
        return False
    return True if a is b and _is_integer(a) else None


def _minimum(a: Value, b: Value) -> Value | None:
    return a if _less_equal(a, b) else b if _less_equal(b, a) else None


def _maximum(a: Value, b: Value) -> Value | None:
    return b if _less_equal(a, b) else a if _less_equal(b, a) else None


def _shares(a: Value, b: Value, is_first: Value) -> Sequence[Operand]:
    """The slopes of the lesser or the greater of two. A tie is shared equally."""
    share = select(equal(a, b), ir.constant(0.5, a.dtype), convert(is_first, to=a.dtype))
    return share, subtract(1, share)


def _comparison(name: str, identities: Callable[..., bool | None]) -> Elementwise:
    return Elementwise(name, "biuf", result=lambda _: BOOL, identities=identities, steps=True)


equal: Elementwise = _comparison("equal", _equal)
less: Elementwise = _comparison("less", _less)
less_equal = _comparison("less_equal", _less_equal)
minimum = Elementwise(
    "minimum",
    "iuf",
    identities=_minimum,
    bounds=corners(min),
    slopes=lambda a, b, y: _shares(a, b, less(a, b)),
)
maximum = Elementwise(
    "maximum",
    "iuf",
    identities=_maximum,
    bounds=corners(max),
    slopes=lambda a, b, y: _shares(a, b, less(b, a)),
)


# Logic


def _logic(absorbing: bool) -> Callable[[Value, Value], Operand | None]:
    """The identities of `and`, which False absorbs, or of `or`, which True does."""

    def identities(a: Value, b: Value) -> Operand | None:
        if a is b:
            return a
        for x, y in ((a, b), (b, a)) if a.dtype == BOOL else ():
            if is_number(x, not absorbing):
                return y
            if is_number(x, absorbing) or _invert(x) is y:
                return absorbing
        return None

    return identities


def _invert(a: Value) -> Value | None:
    return op.operands[0] if (op := a.made_by(invert)) else None


bitwise_and = Elementwise("bitwise_and", "biu", identities=_logic(False), bounds=bounds.of_and)
bitwise_or = Elementwise("bitwise_or", "biu", identities=_logic(True))
bitwise_xor = Elementwise("bitwise_xor", "biu")
invert = Elementwise("invert", "biu", identities=_invert)
left_shift = Elementwise("left_shift", "iu")
right_shift = Elementwise("right_shift", "iu", bounds=bounds.of_right_shift)


def all_of(flags: Iterable[Value]) -> Value:
    return functools.reduce(bitwise_and, flags, ir.constant(True))


def any_of(flags: Iterable[Value]) -> Value:
    return functools.reduce(bitwise_or, flags, ir.constant(False))


# Choosing and converting


class Select(Elementwise):
    def __call__(self, *operands: Operand, **attrs: Any) -> Value:
        return ir.current().emit(self, [*_values(operands[:1]), *_values(operands[1:])])[0]

    def data(self, op: Op) -> Sequence[Value]:
        self.require(op.operands[0].dtype == BOOL, "a boolean first operand")
        return op.operands[1:]

    def linear_in(self, op: Op) -> Sequence[int]:
        return 1, 2

    def transpose(self, op: Op, cotangent: Value, sweep: Sweep) -> None:
        test = sweep.primal(op.operands[0])
        sweep.add(op.operands[1], self(test, cotangent, 0))
        sweep.add(op.operands[2], self(test, 0, cotangent))


def _select(test: Value, a: Value, b: Value) -> Operand | None:
    if a is b or is_number(test, True) or b.made_by(undefined):
        return a
    if is_number(test, False) or a.made_by(undefined):
        return b
    if opposite := _invert(test):
        return select(opposite, b, a)
    order = test.made_by(less) or test.made_by(less_equal)
    if order and a.dtype.kind in "iu" and order.operands in ((a, b), (b, a)):
        return (minimum if order.operands[0] is a else maximum)(a, b)
    if a.dtype == BOOL:
        if is_number(a, True) or a is test:
            return bitwise_or(test, b)
        if is_number(b, False) or b is test:
            return bitwise_and(test, a)
        if is_number(a, False):
            return bitwise_and(invert(test), b)
        if is_number(b, True):
            return bitwise_or(invert(test), a)
    return None


select: Elementwise = Select(
    "select",
    "biufc",
    np.where,
    identities=_select,
    bounds=lambda _, a, b: bounds.union(a, b),
)
convert: Elementwise = Elementwise(
    "convert",
    "biuf",
    lambda x, to: x.astype(to),
    result=lambda _, to: to,
    bounds=lambda a: a,
    adjoint=lambda t, dtype: [convert(t, to=dtype)],
)
bitcast: Elementwise = Elementwise(
    "bitcast", "iuf", lambda x, to: x.view(to), result=lambda _, to: to, cost=0
)
