"""Primitives that act on each element alone.

Operands have one shape, except that a scalar goes with any. There is no implicit promotion or
broadcasting. All are total, with NumPy's results: integers wrap, and dividing one by zero gives 0.
Complex numbers are only moved, built and taken apart; their arithmetic is in the library.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from loopwise import ir
from loopwise.ir import BOOL, INDEX, Computed, DType, Op, Primitive, Shape, Sweep, Type, Value

Operand: TypeAlias = Value | float
Bounds: TypeAlias = tuple[int, int]


def common_shape(primitive: Primitive, values: Sequence[Value]) -> Shape:
    """The one shape of the arrays among `values`, with each size static if any of them has it."""
    shape: Shape = ()
    for value in values:
        if not shape:
            shape = value.shape
        elif value.shape and value.shape != shape:
            pairs = list(zip(shape, value.shape, strict=True))
            clash = any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs)
            primitive.require(not clash, "operands of one shape")
            shape = tuple(b if isinstance(b, int) else a for a, b in pairs)
    return shape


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
        return total([scale(tangent, slope) for tangent, slope in pairs if tangent])

    def transpose(self, op: Op, cotangent: Value, sweep: Sweep) -> None:
        if not self._adjoint:
            return super().transpose(op, cotangent, sweep)
        for pair in zip(op.operands, self._adjoint(cotangent, op.operands[0].dtype), strict=True):
            sweep.add(*pair)


class Product(Elementwise):
    """Linear in either operand, while the other is fixed."""

    def transpose(self, op: Op, cotangent: Value, sweep: Sweep) -> None:
        linear, factor = op.operands if sweep.is_linear(op.operands[0]) else op.operands[::-1]
        if sweep.is_linear(factor):
            Computed.transpose(self, op, cotangent, sweep)
        sweep.add(linear, scale(cotangent, sweep.primal(factor)))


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


class Trace(Elementwise):
    """Where a flag holds, a tangent times a slope that is all but zero. Elsewhere zero.

    The product never underflows, so that it can still meet an infinite slope and give infinity.
    """

    @staticmethod
    def size(dtype: DType) -> float:
        return float(np.finfo(dtype).tiny ** (5 / 6))

    def expand(self, x: Value, flag: Value) -> Value:
        """The same, from other ops."""
        counts = bitwise_and(flag, invert(equal(x, 0)))
        return select(counts, add(multiply(x, 0), self.size(x.dtype)), 0)

    def data(self, op: Op) -> Sequence[Value]:
        return op.operands[:1]

    def linear_in(self, op: Op) -> Sequence[int]:
        return (0,)

    def transpose(self, op: Op, cotangent: Value, sweep: Sweep) -> None:
        sweep.add(op.operands[0], self(cotangent, sweep.primal(op.operands[1])))


class Undefined(Primitive):
    """An array that no example will read, such as a variable on a path that does not bind it."""

    def __call__(self, type: Type) -> Value:
        return ir.current().emit(self, [as_value(size) for size in type.shape], dtype=type.dtype)[0]

    def infer(self, op: Op) -> Sequence[Type]:
        return [Type(op.attrs["dtype"], tuple(map(as_dim, op.operands)))]

    def cost(self, op: Op) -> float:
        return 0


def as_value(size: ir.Dim) -> Value:
    return size if isinstance(size, Value) else ir.constant(size, INDEX)


def as_dim(value: Value) -> ir.Dim:
    return value if value.const is None else int(value.const)


def _values(operands: Sequence[Operand]) -> list[Value]:
    dtype = next((operand.dtype for operand in operands if isinstance(operand, Value)), None)
    return [x if isinstance(x, Value) else ir.constant(x, dtype) for x in operands]


# Identities. Those on floats keep every bit, signed zeros included.


def _is(value: Value, number: float) -> bool:
    return value.const is not None and not value.shape and bool(value.const == number)


def _is_integer(value: Value) -> bool:
    return value.dtype.kind in "biu"


def _add(a: Value, b: Value) -> Operand | None:
    if not _is_integer(a):
        return None
    return b if _is(a, 0) else a if _is(b, 0) else None


def _subtract(a: Value, b: Value) -> Operand | None:
    if not _is_integer(a):
        return None
    if _is(b, 0):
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
    if _is_integer(a) and (_is(a, 0) or _is(b, 0)):
        return 0
    return b if _is(a, 1) else a if _is(b, 1) else None


def _scale(a: Value, b: Value) -> Operand | None:
    for x, factor in ((a, b), (b, a)):
        if factor.const is not None and not factor.shape and np.isfinite(factor.const):
            if _is(factor, 0):
                return 0
            return negative(x) if _is(factor, -1) else multiply(x, factor)
    return None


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


def _logic(absorbing: bool) -> Callable[[Value, Value], Operand | None]:
    """The identities of `and`, which False absorbs, or of `or`, which True does."""

    def identities(a: Value, b: Value) -> Operand | None:
        if a is b:
            return a
        for x, y in ((a, b), (b, a)) if a.dtype == BOOL else ():
            if _is(x, not absorbing):
                return y
            if _is(x, absorbing) or _invert(x) is y:
                return absorbing
        return None

    return identities


def _invert(a: Value) -> Value | None:
    return op.operands[0] if (op := a.made_by(invert)) else None


def _select(test: Value, a: Value, b: Value) -> Operand | None:
    if a is b or _is(test, True) or b.made_by(undefined):
        return a
    if _is(test, False) or a.made_by(undefined):
        return b
    if opposite := _invert(test):
        return select(opposite, b, a)
    order = test.made_by(less) or test.made_by(less_equal)
    if order and a.dtype.kind in "iu" and order.operands in ((a, b), (b, a)):
        return (minimum if order.operands[0] is a else maximum)(a, b)
    if a.dtype == BOOL:
        if _is(a, True) or a is test:
            return bitwise_or(test, b)
        if _is(b, False) or b is test:
            return bitwise_and(test, a)
        if _is(a, False):
            return bitwise_and(invert(test), b)
        if _is(b, True):
            return bitwise_or(invert(test), a)
    return None


def _part(position: int) -> Callable[[Value], Value | None]:
    return lambda z: op.operands[position] if (op := z.made_by(complex_)) else None


# Bounds


def corners(function: Callable[..., int]) -> Callable[..., Bounds]:
    """The bounds of a function that is monotonic in each argument."""

    def bounds(*operands: Bounds) -> Bounds:
        results = [function(*corner) for corner in itertools.product(*operands)]
        return min(results), max(results)

    return bounds


def _and_bounds(a: Bounds, b: Bounds) -> Bounds | None:
    masks = [greatest for least, greatest in (a, b) if least >= 0]
    return (0, min(masks)) if masks else None


def _quotient_bounds(a: Bounds, b: Bounds) -> Bounds | None:
    return corners(operator.floordiv)(a, b) if b[0] > 0 else None


def _shift_bounds(a: Bounds, b: Bounds) -> Bounds | None:
    return corners(operator.rshift)(a, b) if b[0] >= 0 else None


# Slopes


def _sign(x: Value) -> Value:
    return select(equal(x, 0), x, copysign(1, x))


def _quotient_slopes(a: Value, b: Value, quotient: Value) -> Sequence[Operand]:
    inverse = divide(1, b)
    return inverse, negative(multiply(quotient, inverse))


def _shares(a: Value, b: Value, is_first: Value) -> Sequence[Operand]:
    """The slopes of the lesser or the greater of two. A tie is shared equally."""
    share = select(equal(a, b), ir.constant(0.5, a.dtype), cast(is_first, a.dtype))
    return share, subtract(1, share)


# Reference implementations that NumPy lacks


def _fma(a: Any, b: Any, c: Any) -> Any:
    """Dekker's exact product, then Knuth's exact sum; fractions where those would overflow."""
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


def _complex(real: Any, imag: Any) -> Any:
    result = np.empty(np.broadcast(real, imag).shape, _complex_dtype(real.dtype))
    result.real, result.imag = real, imag
    return result


def _complex_dtype(part: DType) -> DType:
    return np.result_type(part, np.complex64)


def part_dtype(dtype: DType) -> DType:
    """The dtype of the one or two real numbers that make up an element."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def _comparison(name: str, identities: Callable[..., bool | None]) -> Elementwise:
    return Elementwise(name, "biuf", result=lambda _: BOOL, identities=identities, steps=True)


undefined = Undefined("undefined")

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
    "divide", "f", identities=lambda a, b: a if _is(b, 1) else None, cost=8, slopes=_quotient_slopes
)
floor_divide = Elementwise(
    "floor_divide",
    "iu",
    identities=lambda a, b: a if _is(b, 1) else None,
    bounds=_quotient_bounds,
    cost=30,
)
remainder = Elementwise(
    "remainder", "iu", bounds=lambda a, b: (min(b[0] + 1, 0), max(b[1] - 1, 0)), cost=30
)
negative: Elementwise = Elementwise(
    "negative", "iuf", bounds=corners(operator.neg), adjoint=lambda t, _: [negative(t)]
)
absolute = Elementwise(
    "absolute", "if", bounds=lambda a: (0, max(-a[0], a[1])), slopes=lambda x, y: [_sign(x)]
)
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
sqrt = Elementwise("sqrt", "f", cost=12, slopes=lambda x, y: [divide(0.5, y)])
floor = Elementwise("floor", "f", steps=True)
ceil = Elementwise("ceil", "f", steps=True)
trunc = Elementwise("trunc", "f", steps=True)
rint = Elementwise("rint", "f", steps=True)
copysign: Elementwise = Elementwise(
    "copysign", "f", slopes=lambda a, b, y: (multiply(_sign(a), copysign(1, b)), 0)
)
fma = Elementwise("fma", "f", _fma, slopes=lambda a, b, c, y: (b, a, 1))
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
trace = Trace(
    "trace",
    "f",
    lambda x, flag: np.where(flag & (x != 0), x * 0 + Trace.size(x.dtype), 0),
    identities=lambda x, flag: 0 if _is(x, 0) or _is(flag, False) else None,
    cost=4,
)

equal: Elementwise = _comparison("equal", _equal)
less: Elementwise = _comparison("less", _less)
less_equal = _comparison("less_equal", _less_equal)

bitwise_and = Elementwise("bitwise_and", "biu", identities=_logic(False), bounds=_and_bounds)
bitwise_or = Elementwise("bitwise_or", "biu", identities=_logic(True))
bitwise_xor = Elementwise("bitwise_xor", "biu")
invert = Elementwise("invert", "biu", identities=_invert)
left_shift = Elementwise("left_shift", "iu")
right_shift = Elementwise("right_shift", "iu", bounds=_shift_bounds)

select: Elementwise = Select(
    "select",
    "biufc",
    np.where,
    identities=_select,
    bounds=lambda _, a, b: (min(a[0], b[0]), max(a[1], b[1])),
)
convert = Elementwise(
    "convert",
    "biuf",
    lambda x, to: x.astype(to),
    result=lambda _, to: to,
    bounds=lambda a: a,
    adjoint=lambda t, dtype: [cast(t, dtype)],
)
bitcast: Elementwise = Elementwise(
    "bitcast", "iuf", lambda x, to: x.view(to), result=lambda _, to: to, cost=0
)

complex_: Elementwise = Elementwise(
    "complex", "f", _complex, result=_complex_dtype, cost=0, adjoint=lambda t, _: (real(t), imag(t))
)
real: Elementwise = Elementwise(
    "real",
    "c",
    result=part_dtype,
    identities=_part(0),
    cost=0,
    adjoint=lambda t, _: [complex_(t, 0)],
)
imag: Elementwise = Elementwise(
    "imag",
    "c",
    result=part_dtype,
    identities=_part(1),
    cost=0,
    adjoint=lambda t, _: [complex_(0, t)],
)


def cast(x: Value, dtype: DType) -> Value:
    """`x.astype(dtype)`, for any two dtypes."""
    if x.dtype == dtype:
        return x
    if dtype.kind == "c":
        part = part_dtype(dtype)
        if x.dtype.kind == "c":
            return complex_(cast(real(x), part), cast(imag(x), part))
        return complex_(cast(x, part), 0)
    if x.dtype.kind == "c":
        if dtype == BOOL:
            return bitwise_or(cast(real(x), BOOL), cast(imag(x), BOOL))
        return cast(real(x), dtype)
    if dtype == BOOL:
        return invert(equal(x, 0))
    return convert(x, to=dtype)


def split(x: Value) -> list[Value]:
    return [real(x), imag(x)] if x.dtype.kind == "c" else [x]


def assemble(dtype: DType, parts: Iterator[Value]) -> Value:
    """The inverse of `split`."""
    return complex_(next(parts), next(parts)) if dtype.kind == "c" else next(parts)


def by_parts(function: Callable[..., Value], *operands: Value) -> Value:
    """A function of reals, applied to real and imaginary parts alike."""
    return assemble(operands[0].dtype, map(function, *map(split, operands)))


def total(terms: Sequence[Value]) -> Value:
    return functools.reduce(functools.partial(by_parts, add), terms)
