"""Python's ints where they may pass 64 bits, as in `a * b % m` or a masked hash.

A product, a power or a shift that may overflow is not checked at once. It is `Wide`: its lowest 64
bits, a flag for whether those are all, and the operation that made it. Most uses need it to fit,
and check the flag. A mask needs only the bits. A remainder, a quotient, a comparison or a float is
worked out from the operations where the flag is false (`library/python/wide_integers.py`).

What a mask of 64 bits leaves is `Long`. That is the only kind that a loop can carry.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from loopwise import ir, ops
from loopwise.frontend.objects import arithmetic, numbers, protocol, subroutines, table
from loopwise.frontend.objects.mixed import Mixed
from loopwise.frontend.objects.numbers import Scalar
from loopwise.frontend.trace import control, failures, state
from loopwise.frontend.trace.model import (
    Copies,
    Form,
    Parting,
    Place,
    Recipe,
    model,
    recipe,
    type_of,
)
from loopwise.frontend.trace.state import DEAD, Poison, Reduction
from loopwise.ir import BOOL, FLOAT, INDEX, DType, Type, Value
from loopwise.library import intrinsics
from loopwise.library.python import wide_integers

T = TypeVar("T")

UNSIGNED: DType = np.dtype(np.uint64)
MOST_OPERATIONS = 24
"""Of one that has more behind it, only the bits and the flag are kept."""
_BITWISE = {"and": ops.bitwise_and, "or": ops.bitwise_or, "xor": ops.bitwise_xor}
_LARGEST_FITTING_FACTORIAL = 20
_BINOMIAL_ERRORS = 16.0
"""Its estimate takes up to a thousand steps, and so may be out by this many times the usual."""


class Wide(Scalar):
    weak = True
    dtype = INDEX

    def __init__(self, name: str, operands: tuple[object, ...], bits: Value, fits: Value) -> None:
        """Without `operands`, nothing more is known of it."""
        count = 1 + sum(x.count for x in operands if isinstance(x, Wide))
        self.name, self.bits, self.fits = name, bits, fits
        self.operands = operands if count <= MOST_OPERATIONS else ()
        self.count: int = count if self.operands else 1

    @property
    def value(self) -> Value:  # type: ignore[override]
        _require(self.is_its_bits())
        return self.bits

    def is_its_bits(self) -> Value:
        may_cancel = self.name in ("add", "sub") and sum(map(_is_wide, self.operands)) > 1
        if not (may_cancel and _is_worked_out(self)):
            return self.fits
        return ops.branch(self.fits, lambda: [self.fits], lambda: [_estimate(self).is_small()])[0]

    def recipe(self, sent: list[Value], *, bounded: bool) -> Recipe:
        """It may be an option that was not taken, so it is checked only once it is built."""
        parts = Scalar(self.bits, weak=True), Scalar(self.is_its_bits())
        make = recipe(parts, sent, bounded=bounded)

        def build(got: Iterator[Any]) -> object:
            bits, is_exact = make(got)
            if not is_exact:
                raise OverflowError(failures.TOO_WIDE)
            return bits

        return build

    def cast(self, dtype: DType) -> Value:
        return ops.cast(self.as_float(), dtype) if dtype.kind in "fc" else super().cast(dtype)

    def as_dtype(self, dtype: DType) -> Value:
        return self.cast(dtype) if dtype.kind in "fc" else super().as_dtype(dtype)

    def as_detail(self) -> object:
        return Scalar(ops.select(self.fits, self.bits, arithmetic.GREATEST), weak=True)

    def convert(self, kind: type) -> object:
        dtype = numbers.WEAK_DTYPES[kind]
        return self if kind is int else numbers.number(self.cast(dtype), weak=True)

    def unary(self, name: str) -> object:
        return protocol.binary("sub", 0, self) if name == "neg" else super().unary(name)

    def as_float(self) -> Value:
        def rounded() -> Value:
            found = _estimate(self)
            failures.require(ops.less(found.size, np.inf), _too_large_for_a_float)
            _require(ops.bitwise_or(found.is_small(), found.is_precise()))
            return ops.select(found.is_small(), ops.cast(self.bits, FLOAT), found.high)

        return _unless_all_fit([self], lambda: ops.cast(self.bits, FLOAT), rounded)

    # Tracing

    def fingerprint(self) -> Hashable:
        return self.bits, self.fits, *(model(x).fingerprint() for x in self.operands)

    def predates(self, parting: Parting) -> bool | Poison:
        inner = (model(x).predates(parting) for x in self.operands)
        return parting.sees([self.bits, self.fits]) and all(inner)

    def reduce(self) -> Reduction:
        return Reduction(Wide, (self.name, self.operands, self.bits, self.fits))


class Long(Wide):
    """From -2**63 up to 2**64. If it does not fit, its bits are those of a uint64."""

    def __init__(self, bits: Value, fits: Value) -> None:
        super().__init__("long", (), bits, fits)

    @staticmethod
    def unsigned(bits: Value) -> object:
        fits = ops.less_equal(0, bits := ops.cast(bits, INDEX))
        return numbers.number(bits, weak=True) if fits.const else Long(bits, fits)

    def as_dtype(self, dtype: DType) -> Value:
        if dtype != UNSIGNED:
            return super().as_dtype(dtype)
        error = failures.as_python(lambda x: np.array([x], dtype), OverflowError)
        failures.require(ops.invert(_is_negative(self)), error, Scalar(self.bits, weak=True))
        return ops.cast(self.bits, UNSIGNED)

    def as_float(self) -> Value:
        return ops.select(self.fits, ops.cast(self.bits, FLOAT), ops.cast(_unsigned(self), FLOAT))

    def truth(self) -> control.Test:
        return control.decided(ops.cast(self.bits, BOOL))

    def absorb(self, options: Sequence[tuple[Value, object]]) -> object | None:
        """A product of a choice would have to fit, to be joined again."""
        if not all(type(x) is not Mixed and type_of(x) is int and _is_long(x) for _, x in options):
            return None
        bits, fits = self.bits, self.fits
        for flag, x in options:
            bits, fits = ops.select(flag, _bits(x), bits), ops.select(flag, _fits(x), fits)
        return Long(bits, fits)

    def variety(self) -> Hashable:
        return Long

    def form(self, alike: Sequence[object], parting: Parting) -> Form:
        return _LONG

    def reduce(self) -> Reduction:
        return Reduction(Long, (self.bits, self.fits))


class _LongForm(Form):
    def types(self) -> list[Type]:
        return [Type(INDEX), Type(BOOL)]

    def flatten(self, x: Long, place: Place, copied: Copies) -> list[Value]:
        return [x.bits, x.fits]

    def build(self, parts: Iterator[Value], place: Place, copies: Copies) -> object:
        return Long(next(parts), next(parts))

    def adapted(self, entry: object) -> Form | None:
        return self if entry is DEAD or numbers.is_number(entry) else None


_LONG = _LongForm()


def _too_large_for_a_float() -> OverflowError:
    return OverflowError("int too large to convert to float")


def _require(holds: Value) -> None:
    failures.require(holds, failures.too_wide)


# What can be asked of any int: a constant, one that fits, or one that is wide


def _is_wide(x: object) -> bool:
    return isinstance(x, Wide) or (isinstance(x, int) and not numbers.fits(x, INDEX))


def _is_long(x: object) -> bool:
    """Whether its bits and its flag say all."""
    return -(2**63) <= x < 2**64 if isinstance(x, int) else isinstance(x, Long) or not _is_wide(x)


def _is_worked_out(x: object) -> bool:
    """Whether all the operations behind it are known, and are arithmetic."""
    if not isinstance(x, Wide) or isinstance(x, Long):
        return True
    return bool(x.operands) and x.name not in _BITWISE and all(map(_is_worked_out, x.operands))


def _bits(x: object) -> Value:
    if isinstance(x, int):
        return ir.constant((x + 2**63) % 2**64 - 2**63, INDEX)
    return x.bits if isinstance(x, Wide) else numbers.as_value(x, INDEX)


def _unsigned(x: object) -> Value:
    return ops.cast(_bits(x), UNSIGNED)


def _fits(x: object) -> Value:
    return x.fits if isinstance(x, Wide) else ir.constant(not _is_wide(x))


def _is_negative(x: object) -> Value:
    """For one that `_is_long`."""
    return ops.bitwise_and(_fits(x), ops.less(_bits(x), 0))


def _narrow(x: object) -> object:
    """For one that is known to fit."""
    return numbers.number(_bits(x), weak=True)


def _unless_all_fit(
    operands: Sequence[object], usual: Callable[[], T], otherwise: Callable[[], T]
) -> T:
    all_fit = ops.all_of(map(_fits, operands))
    if all(map(_is_worked_out, operands)):
        return cast(T, control.branch(all_fit, usual, otherwise))
    _require(all_fit)
    return usual()


def _call(function: Callable[..., Any], *operands: Value) -> Any:
    found = subroutines.call(function, [*map(numbers.number, operands)])
    return [*map(numbers.as_value, found)] if isinstance(found, tuple) else numbers.as_value(found)


class _Estimate(NamedTuple):
    high: Value
    low: Value
    size: Value

    def is_small(self) -> Value:
        """Whether the int is sure to fit."""
        error = ops.multiply(self.size, wide_integers.ERROR)
        return ops.less(ops.add(ops.absolute(self.high), error), 2.0**63 - 2.0**11)

    def is_precise(self) -> Value:
        """Whether so little has cancelled that `high` is the nearest float."""
        return ops.less_equal(self.size, ops.multiply(ops.absolute(self.high), 2.0**16))


def _estimate(x: object) -> _Estimate:
    if isinstance(x, int):
        is_finite = x.bit_length() < np.finfo(FLOAT).maxexp
        parts = (float(x), float(x - int(float(x)))) if is_finite else (np.inf, 0.0)
        high, low = map(ir.constant, parts)
    elif numbers.dtype_of(x).kind == "f":
        high, low = numbers.as_value(x), ir.constant(0.0)
    elif isinstance(x, Long):
        signed, unsigned = (_call(wide_integers.as_pair, y) for y in (x.bits, _unsigned(x)))
        high, low = map(functools.partial(ops.select, x.fits), signed, unsigned)
    elif not isinstance(x, Wide):
        high, low = _call(wide_integers.as_pair, _bits(x))
    elif x.name == "factorial":
        high, low, _ = _call(wide_integers.factorial, _bits(x.operands[0]))
    elif x.name == "binomial":
        high, low = map(numbers.as_value, x.operands)
        return _Estimate(high, low, ops.multiply(high, _BINOMIAL_ERRORS))
    else:
        return _combined(x.name, *x.operands)
    return _Estimate(high, low, ops.absolute(high))


def _combined(name: str, a: object, b: object) -> _Estimate:
    first = _estimate(a)
    if name == "pow":
        size, _ = _call(wide_integers.power, first.size, ir.constant(0.0), _bits(b))
        high, low = _call(wide_integers.power, first.high, first.low, _bits(b))
        return _Estimate(high, low, size)
    second = _estimate(b)
    if name == "sub":
        second = second._replace(high=ops.negative(second.high), low=ops.negative(second.low))
    function = wide_integers.multiply if name == "mul" else wide_integers.add
    high, low = _call(function, *first[:2], *second[:2])
    return _Estimate(
        high, low, (ops.multiply if name == "mul" else ops.add)(first.size, second.size)
    )


def _residue(x: object, modulus: Value) -> Value:
    """For a modulus from 1 up."""
    if isinstance(x, int) and modulus.const is not None:
        return ir.constant(x % int(modulus.const), INDEX)
    if isinstance(x, int) and _is_wide(x):
        upper = Wide("mul", (x >> 62, 2**62), _bits(0), _fits(x))
        return _residue(Wide("add", (upper, x % 2**62), _bits(x), _fits(x)), modulus)
    if isinstance(x, Long):
        large = ops.cast(ops.remainder(_unsigned(x), ops.cast(modulus, UNSIGNED)), INDEX)
        return ops.select(x.fits, ops.remainder(x.bits, modulus), large)
    if not isinstance(x, Wide) or x.name == "binomial":
        _require(_fits(x))
        return _reduced(_bits(x), modulus)
    found: Value
    if x.name == "factorial":
        found = _call(wide_integers.factorial_modulo, _bits(x.operands[0]), modulus)
    elif x.name == "pow":
        base, exponent = _residue(x.operands[0], modulus), _bits(x.operands[1])
        found = _call(wide_integers.power_modulo, base, exponent, modulus)
    elif x.name == "mul":
        found = _call(
            wide_integers.multiply_modulo, *(_residue(y, modulus) for y in x.operands), modulus
        )
    else:
        a, b = (_residue(y, modulus) for y in x.operands)
        found = ops.subtract(a, b if x.name == "sub" else ops.subtract(modulus, b))
        found = ops.select(ops.less(found, 0), ops.add(found, modulus), found)
    return found


def _reduced(x: Value, modulus: Value) -> Value:
    """A factor is usually below the modulus already, and a division is slow."""
    is_below = ops.bitwise_and(ops.less_equal(0, x), ops.less(x, modulus))
    return ops.branch(is_below, lambda: [x], lambda: [ops.remainder(x, modulus)])[0]


# Operators


@table.native(arithmetic.WIDE)
def binary(name: str, a: object, b: object) -> object:
    """For Python's own ints, or one of them and a float. None if neither needs to be wide."""
    if state.current().promotes:
        return None
    are_ints = all(numbers.dtype_of(x).kind in "bi" for x in (a, b))
    if not (_is_wide(a) or _is_wide(b)):
        return _grown(name, a, b) if are_ints and name in ("mul", "pow", "lshift") else None
    if name in protocol.MIRRORED:
        return (
            _compared(name, a, b)
            if are_ints or isinstance(a, Wide) or isinstance(b, Wide)
            else None
        )
    if not are_ints:
        return None
    if name in ("mod", "floordiv", "truediv") and _is_long(b):
        error = failures.as_python(lambda: protocol.real_operator(name)(1, 0), ZeroDivisionError)
        failures.require(ops.cast(_bits(b), BOOL), error)
    return _OPERATORS.get(name, _grown)(name, a, b)


def _grown(name: str, a: object, b: object) -> object:
    """A sum, a product, a power or a left shift."""
    if name in ("pow", "lshift"):
        b = numbers.number(numbers.as_value(b, INDEX), weak=True)
        if name == "pow" and arithmetic.may_be_negative(b):
            return None
    conditions: list[Value] = []

    def require(holds: Value, kind: type[BaseException] | None) -> None:
        if kind is None:
            conditions.append(holds)
        else:
            failures.require(holds, arithmetic.error_of(name, kind), _narrow(a), _narrow(b))

    bits = arithmetic.on_ints(name, _bits(a), _bits(b), require)
    fits = ops.all_of([_fits(a), _fits(b), *conditions])
    if control.decided(fits) is True:
        return numbers.number(bits, weak=True)
    if name == "lshift":
        is_small = ops.less(_bits(b), 63)
        factor = (
            2**b
            if isinstance(b, int)
            else Wide("pow", (2, b), ops.left_shift(1, _bits(b)), is_small)
        )
        name, b = "mul", factor
    return Wide(name, (a, b), bits, fits)


def _bitwise(name: str, a: object, b: object) -> object:
    bits = _BITWISE[name](_bits(a), _bits(b))
    masks = [x for x in (a, b) if _is_long(x) and control.decided(_is_negative(x)) is False]
    if name == "and" and masks:
        return Long.unsigned(bits)
    if not (_is_long(a) and _is_long(b)):
        return Wide(name, (a, b), bits, ops.bitwise_and(_fits(a), _fits(b)))
    is_negative, has_top_bit = _BITWISE[name](_is_negative(a), _is_negative(b)), ops.less(bits, 0)
    _require(ops.bitwise_or(ops.invert(is_negative), has_top_bit))
    return Long(bits, ops.equal(is_negative, has_top_bit))


def _remainder(name: str, a: object, b: object) -> object:
    if isinstance(b, int) and 0 < b <= 2**64 and b.bit_count() == 1:
        return _bitwise("and", a, b - 1)
    if _is_wide(b) and _is_long(a) and _is_long(b):
        _require(ops.invert(ops.bitwise_or(_is_negative(a), _is_negative(b))))
        return Long.unsigned(ops.remainder(_unsigned(a), _unsigned(b)))
    if isinstance(b, int) and _is_wide(b):
        _require(
            ops.less_equal(0, value := numbers.as_value(a, INDEX)) if b > 0 else ir.constant(False)
        )
        return numbers.number(value, weak=True)
    divisor = numbers.as_value(b, INDEX)

    def exactly() -> Value:
        _require(ops.less(arithmetic.LEAST, divisor))
        rest = _residue(a, ops.absolute(divisor))
        is_turned = ops.bitwise_and(ops.less(divisor, 0), ops.less(0, rest))
        return ops.select(is_turned, ops.add(rest, divisor), rest)

    rest = _unless_all_fit([a], lambda: ops.remainder(_bits(a), divisor), exactly)
    return numbers.number(rest, weak=True)


def _quotient(name: str, a: object, b: object) -> object:
    if name == "rshift":
        count = numbers.as_value(b, INDEX)
        failures.require(ops.less_equal(0, count), failures.as_python(lambda: 1 >> -1))
        if _is_long(a):
            large = ops.cast(ops.right_shift(_unsigned(a), ops.cast(count, UNSIGNED)), INDEX)
            bits = ops.select(_fits(a), ops.right_shift(_bits(a), count), large)
            fits = ops.bitwise_or(_fits(a), ops.less(0, count))
            return numbers.number(bits, weak=True) if fits.const else Long(bits, fits)
        return _quotient("floordiv", a, protocol.binary("lshift", 1, b))

    def exactly() -> object:
        top, bottom = _estimate(a), _estimate(b)
        if name == "truediv":
            _require(ops.bitwise_and(top.is_precise(), bottom.is_precise()))
            found, _ = _call(wide_integers.divide, *top[:2], *bottom[:2])
            _require(ops.less(ops.absolute(found), np.inf))
        else:
            ratio = ops.absolute(ops.divide(top.high, bottom.high))
            size = ops.add(top.size, ops.multiply(ops.add(ratio, 1), bottom.size))
            operands = *top[:2], *bottom[:2], size, _bits(a), _bits(b)
            found, is_sure = _call(wide_integers.floor_divide, *operands)
            _require(is_sure)
        return numbers.number(found, weak=True)

    return _unless_all_fit([a, b], lambda: protocol.binary(name, _narrow(a), _narrow(b)), exactly)


def _compared(name: str, a: object, b: object) -> object:
    compare = functools.partial(protocol.binary, name)

    def in_order(difference: Value) -> object:
        return compare(numbers.number(difference, weak=True), 0)

    def plain(x: object) -> object:
        return x if numbers.dtype_of(x).kind == "f" else _narrow(x)

    def exactly() -> object:
        """Where the estimates are too close to tell, the low bits hold the difference."""
        if any(numbers.dtype_of(x).kind == "f" for x in (a, b)):
            first, second = _estimate(a), _estimate(b)
            _require(ops.invert(ops.equal(first.high, second.high)))
            _require((first if _is_wide(a) else second).is_precise())
            return compare(*(numbers.number(x.high, weak=True) for x in (first, second)))
        gap = _combined("sub", a, b)
        is_clear = ops.less(ops.multiply(gap.size, wide_integers.ERROR), ops.absolute(gap.high))
        _require(ops.bitwise_or(is_clear, gap.is_small()))
        return in_order(
            ops.select(is_clear, gap.high, ops.cast(ops.subtract(_bits(a), _bits(b)), FLOAT))
        )

    ints = [x for x in (a, b) if numbers.dtype_of(x).kind != "f"]
    return _unless_all_fit(ints, lambda: protocol.binary(name, plain(a), plain(b)), exactly)


_OPERATORS: dict[str, Callable[[str, object, object], object]] = {
    **dict.fromkeys(_BITWISE, _bitwise),
    **dict.fromkeys(("floordiv", "truediv", "rshift"), _quotient),
    "mod": _remainder,
}


@table.native(f"{intrinsics.__name__}.wide_factorial")
def factorial(n: object) -> object:
    count = numbers.as_value(n, INDEX)
    *_, bits = _call(wide_integers.factorial, count)
    fits = ops.less_equal(count, _LARGEST_FITTING_FACTORIAL)
    return Wide("factorial", (numbers.number(count, weak=True),), bits, fits)


@table.native(f"{intrinsics.__name__}.wide_binomial")
def binomial(n: object, k: object) -> object:
    """Its operands are its estimate."""
    *pair, bits = _call(wide_integers.binomial, *(numbers.as_value(x, INDEX) for x in (n, k)))
    fits = ops.bitwise_and(ops.less_equal(pair[0], 2.0**63), ops.less_equal(0, bits))
    return Wide("binomial", (*map(numbers.number, pair),), bits, fits)


@table.native(arithmetic.FROM_UNSIGNED)
def from_unsigned(value: Value) -> object:
    found: Any = Long.unsigned(value)
    return numbers.number(numbers.as_value(found), weak=True) if state.current().promotes else found
