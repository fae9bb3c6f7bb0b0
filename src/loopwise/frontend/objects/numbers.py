"""Numbers: real ones, and the stand-ins for those that are known only at run time."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeGuard, TypeVar

import numpy as np

from loopwise import ir, nests, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.guards.captures import Access
from loopwise.frontend.limits import Obstacle
from loopwise.frontend.objects import arithmetic, protocol, table
from loopwise.frontend.objects.protocol import Object, Real
from loopwise.frontend.trace import control, failures, sizes, state
from loopwise.frontend.trace.control import Test
from loopwise.frontend.trace.forms import Option
from loopwise.frontend.trace.model import (
    Copies,
    Form,
    Model,
    Parting,
    Place,
    Recipe,
    StandIn,
    is_same,
    model,
)
from loopwise.frontend.trace.state import DEAD, Poison, Reduction
from loopwise.ir import BOOL, INDEX, Dim, DType, Shape, Type, Value
from loopwise.ir.core import integer_range

COMPLEX: DType = np.dtype(complex)
WEAK_DTYPES: dict[type, DType] = {kind: np.dtype(kind) for kind in (bool, int, float, complex)}
WEAK_TYPES = {dtype.kind: kind for kind, dtype in WEAK_DTYPES.items()}
REAL_NUMBERS = (int, float, complex, np.number, np.bool_)
_DTYPES = {np.dtype(code) for code in "?bhiqBHIQfdFD"}
_ALWAYS = ir.constant(True)
MOST_CASES = 64
"""Combinations of options that are compared, before a fork is taken to be needed."""

T = TypeVar("T")

_PROPERTIES: dict[str, Callable[[Traced], object]] = {
    "shape": lambda x: as_tuple(x.dims),
    "ndim": lambda x: len(x.dims),
    "size": lambda x: length(ops.dims.product(x.dims)),
    "dtype": lambda x: x.dtype,
    "itemsize": lambda x: x.dtype.itemsize,
    "real": lambda x: protocol.call(np.real, x),
    "imag": lambda x: protocol.call(np.imag, x),
    "T": lambda x: protocol.call(np.transpose, x) if x.dims else x,
    "mT": lambda x: protocol.call(np.matrix_transpose, x),
    "flat": lambda x: table.call("numpy.flatiter", x),
    "flags": lambda x: table.call("numpy.ndarray.flags", x),
}


class Numeric(Object):
    """What numbers and arrays have in common. Their methods are those that the table lists."""

    is_numeric = True

    def binary(self, name: str, other: object, reflected: bool) -> object:
        operands = (other, self.subject) if reflected else (self.subject, other)
        if len(options_of(self.subject)) + len(options_of(other)) > 2 and all(
            map(is_number, operands)
        ):
            return _mixed().binary(name, *operands)
        if is_numeric(other):
            return arithmetic.binary(name, *operands)
        if is_weak(self.subject):
            return NotImplemented
        is_array = self.kind is np.ndarray
        if issubclass(model(other).kind, list | tuple | range) and (is_array or name != "mul"):
            return arithmetic.by_numpy(name, *operands)
        return self.meet_other(name, other, reflected)

    def meet_other(self, name: str, other: object, reflected: bool) -> object:
        """An operator between one of NumPy's objects and something that holds no numbers."""
        return NotImplemented


class Traced(StandIn, Numeric):
    """A number or an array that is known only at run time."""

    dtype: DType
    weak = False
    """Whether it is one of Python's own numbers, which count only for their kind in a promotion."""

    @property
    def dims(self) -> Shape:
        return ()

    def read(self) -> Value:
        raise NotImplementedError

    def options(self) -> list[Option]:
        """With a flag for each, the things of one type that it may be."""
        return [(_ALWAYS, self)]

    def as_detail(self) -> object:
        """What a failed check sends in its place, for Python to fail on in the same way."""
        return self

    def cast(self, dtype: DType) -> Value:
        return ops.cast(self.read(), dtype)

    def as_dtype(self, dtype: DType) -> Value:
        """As a ufunc casts it: a Python int that does not fit is an error."""
        value = self.read()
        if dtype.kind in "iu" and self.dtype.kind == "i" and dtype != self.dtype and self.weak:
            require_in_range(self, value, dtype)
        return ops.cast(value, dtype)

    def getattr(self, name: str) -> object:
        if not hasattr(self.kind, name):
            self.miss(name)
        if name in _PROPERTIES:
            return _PROPERTIES[name](self)
        builtin = {"f": "float", "c": "complex"}.get(self.dtype.kind, "int")
        owners = [f"builtins.{builtin}"] * isinstance(self, Scalar) + ["numpy.ndarray", "numpy"]
        for method in (f"{owner}.{name}" for owner in owners):
            if table.is_known(method):
                return functools.partial(table.call, method, self)
        raise UnsupportedError(f"`{protocol.type_name(self)}.{name}` has no compiled form.")

    def covers(self, earlier: Model) -> bool:
        old = earlier.subject
        if not is_numeric(old) or len(shape_of(old)) != len(self.dims):
            return False
        return all(
            any(
                kind_of(x) == kind_of(y) and (isinstance(x, Traced) or is_same(x, y))
                for x in self.variants()
            )
            for y in (old.variants() if isinstance(old, Traced) else [old])
        )

    def variants(self) -> list[object]:
        """Its options on any path."""
        return [self]

    def unary(self, name: str) -> object:
        return arithmetic.unary(name, self)

    def truth(self) -> Test:
        return control.decided(as_value(self, BOOL))

    def as_index(self) -> Dim:
        if self.dims or not (self.dtype.kind in "iu" or self.kind is bool):
            name = protocol.type_name(self)
            failures.fail(TypeError(f"'{name}' object cannot be interpreted as an integer"))
        index = ops.cast(self.read(), INDEX)
        if self.dtype == np.uint64:
            failures.require(ops.less_equal(0, index), failures.too_wide)
        return index

    def convert(self, kind: type) -> object:
        failures.attempt(kind, np.ones(2) if self.dims else self.sample() if self.weak else 0)
        value = self.read()
        if kind is int and self.dtype.kind == "f":
            inside = ops.bitwise_and(ops.less_equal(-(2.0**63), value), ops.less(value, 2.0**63))
            if failures.is_watched():
                failures.require(ops.equal(value, value), failures.as_python(int), self)
                is_finite = ops.less(ops.absolute(value), np.inf)
                failures.require(is_finite, failures.as_python(int, OverflowError), self)
            failures.require(inside, failures.as_python(int, failures.Various), self)
        elif kind is int and self.dtype == np.uint64:
            return table.call(arithmetic.FROM_UNSIGNED, value)
        return number(ops.cast(value, WEAK_DTYPES[kind]), weak=True)

    def array_like(self) -> object:
        return self

    def present_value(self, what: str) -> Any:
        value = self.read()
        if value.type == Type(INDEX):
            value = ops.as_value(sizes.full_length(value))
        trace = state.current()
        with trace.suspects.deciding(value):
            present = trace.captures.specialize(value)
            return Object.specialize(self, what) if present is None else present


class _Number(Numeric):
    """How numbers join, be they real or not."""

    def in_place(self, name: str, other: object) -> object:
        return NotImplemented

    def variety(self) -> Hashable:
        is_huge = isinstance(self.subject, int) and not fits(self.subject, INDEX)
        return self.fingerprint() if is_huge else Number

    def form(self, alike: Sequence[object], parting: Parting) -> Form:
        return form_of(alike, parting)

    def meet_other(self, name: str, other: object, reflected: bool) -> object:
        """NumPy hands an object that does not know of it one of Python's own numbers."""
        found, method = protocol.of(other), protocol.special_name(name, True)
        is_pythons = not nests.is_written_in_python(found.kind)
        if reflected or is_pythons or found.defines("__array_ufunc__", "__array_priority__"):
            return NotImplemented
        if found.defines("__array__") or (
            found.defines("__len__") and found.defines("__getitem__")
        ):
            found.refuse(f"`{method}` with one of NumPy's numbers")
        plain = protocol.of(self.subject).convert(WEAK_TYPES.get(dtype_of(self.subject).kind, int))
        answer = protocol.binary(name, plain, other)
        return protocol.call(np.bool_, answer) if name in protocol.MIRRORED else answer

    def getitem(self, key: object) -> object:
        if is_weak(self.subject):
            return super().getitem(key)
        if isinstance(key, Traced | int):
            failures.fail(IndexError("invalid index to scalar variable."))
        return protocol.item(table.call("numpy.asarray", self.subject), key)

    def iterate(self) -> object:
        failures.fail(TypeError(f"'{protocol.type_name(self.subject)}' object is not iterable"))

    def shallow_copy(self) -> object:
        return self.subject


class Scalar(_Number, Traced):
    """A NumPy scalar, or if `weak`, a Python bool, int, float or complex."""

    def __init__(self, value: Value, weak: bool = False) -> None:
        self.value = value
        self.dtype = value.dtype
        self.weak = weak

    @property
    def kind(self) -> type:
        return WEAK_TYPES[self.dtype.kind] if self.weak else self.dtype.type

    def read(self) -> Value:
        return self.value

    def fingerprint(self) -> Hashable:
        return self.value, self.weak

    def predates(self, parting: Parting) -> bool | Poison:
        return parting.region.sees(self.value.region)

    def reduce(self) -> Reduction:
        return Reduction(number, (self.value, self.weak))

    def recipe(self, sent: list[Value], *, bounded: bool) -> Recipe:
        sent.append(self.value)
        return _item if self.weak else next_scalar

    def identical(self, other: object) -> Test | None:
        if len(options_of(other)) > 1 or model(other).kind is not self.kind:
            return None
        if self.dtype != BOOL:
            raise UnsupportedError("`is` on numbers cannot be compiled.", "Use `==`.")
        return protocol.equal(self, other)

    def specialize(self, what: str) -> object:
        present = self.present_value(what)
        return present.item() if self.weak else present

    def sample(self) -> object:
        return self.kind(1)


def _item(got: Iterator[Any]) -> object:
    return next(got).item()


def next_scalar(got: Iterator[Any]) -> object:
    x = next(got)
    return x[()] if isinstance(x, np.ndarray) else x


class RealNumber(_Number, Real):
    is_concrete = True

    def fingerprint(self) -> Hashable:
        x = self.subject
        return self.kind, x if isinstance(x, int) else repr(x)

    def reduce(self) -> None:
        return None

    def getattr(self, name: str) -> object:
        x = self.subject
        value = failures.attempt(getattr, x, name)
        if not callable(value):
            return value
        if isinstance(x, np.generic) and hasattr(np.ndarray, name) and name != "view":
            return Scalar(as_value(x)).getattr(name)
        return functools.partial(_call_method, value)

    def binary(self, name: str, other: object, reflected: bool) -> object:
        if not isinstance(other, REAL_NUMBERS):
            return super().binary(name, other, reflected)
        operands = (other, self.subject) if reflected else (self.subject, other)
        return failures.attempt(protocol.real_operator(name), *map(_bare, operands))

    def unary(self, name: str) -> object:
        return failures.attempt(protocol.real_operator(name), self.subject)

    def truth(self) -> Test:
        return bool(self.subject)

    def as_index(self) -> Dim:
        return int(failures.attempt(operator.index, self.subject))

    def convert(self, kind: type) -> object:
        return failures.attempt(kind, self.subject)

    def capture(self, access: Access) -> object:
        x, captures = self.subject, access.captures
        access.by_type(x)
        dtype = supported(x.dtype, access.name) if isinstance(x, np.generic) else dtype_of(x)
        if dtype.kind in "biu":
            is_steady = not access.varies and (
                dtype == BOOL or captures.history.is_steady(access.path, int(x))
            )
            if is_steady or access.path in captures.required or not fits(int(x), INDEX):
                access.guard("{x} == {}", x)
                return x
            if isinstance(x, int):
                access.guard(f"{-(2**63)} <= {{x}} < {2**63}")
        return Scalar(access.parameter(Type(dtype), x), is_weak(x))


def _bare(x: object) -> object:
    """Without any subclass of Python's number, whose own operators have had their turn."""
    if type(x) in WEAK_DTYPES or isinstance(x, np.generic):
        return x
    kind: Any = next(kind for kind in WEAK_DTYPES if isinstance(x, kind))
    return kind.__pos__(x)


def _call_method(method: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    return failures.attempt(method, *protocol.specialize(args), **protocol.specialize(kwargs))


NumberLike: TypeAlias = "Scalar | int | float | complex | np.number[Any] | np.bool_"


class Kind(NamedTuple):
    """The type of a number, or of an array's elements."""

    dtype: DType
    weak: bool


def form_of(alike: Sequence[object], parting: Parting) -> Form:
    if not parting.promotes:
        found: Form = _mixed().form_of(alike)
        return found
    each = [y for x in alike for y in (x.variants() if isinstance(x, Traced) else [x])]
    return Number(_common_dtype(each), all(map(is_weak, each)))


def _mixed() -> Any:
    from loopwise.frontend.objects import mixed  # It has a subclass of `Scalar`.

    return mixed


@dataclass
class Number(Form):
    dtype: DType
    weak: bool

    def types(self) -> list[Type]:
        return [Type(self.dtype)]

    def flatten(self, x: Any, place: Place, copied: Copies) -> list[Value]:
        return [x.cast(self.dtype) if isinstance(x, Traced) else ops.cast(as_value(x), self.dtype)]

    def build(self, parts: Iterator[Value], place: Place, copies: Copies) -> object:
        return number(next(parts), self.weak)

    def adapted(self, entry: object) -> Form | None:
        return self if entry is DEAD or model(entry).variety() is Number else None


def _common_dtype(numbers: Sequence[Any]) -> DType:
    """NumPy's promotion, but wide enough for the Python ints, which a cast would not check."""
    dtype = result_type(numbers)
    for x in filter(is_weak, numbers) if dtype.kind in "iu" else ():
        if isinstance(x, Scalar) and dtype == np.uint64:  # Only a float is wider.
            continue
        ends = x.value.bounds if isinstance(x, Scalar) else [x]
        if not all(fits(end, dtype) for end in ends):
            return np.result_type(dtype, INDEX)
    return dtype


# From the IR to the program


def number(value: Value, weak: bool = False) -> Any:
    """A scalar as the program sees it: the real number, if that is known."""
    if value.const is None:
        return Scalar(value, weak)
    return value.const.item() if weak else value.const


def length(size: Dim) -> object:
    return size if isinstance(size, int) else number(size, weak=True)


def as_tuple(shape: Shape) -> tuple[object, ...]:
    return tuple(map(length, shape))


def boolean(test: Test) -> object:
    return test if isinstance(test, bool) else number(test, weak=True)


# From the program to the IR


def supported(dtype: DType, what: str = "A value") -> DType:
    if dtype not in _DTYPES:
        kind = {"O": "object", "U": "string", "S": "string"}.get(dtype.kind, str(dtype))
        raise Obstacle(
            f"{what} has dtype {kind}, which cannot be compiled.",
            "Use bool, an integer type, float32, float64, complex64 or complex128.",
        )
    return dtype


def is_number(x: object) -> TypeGuard[NumberLike]:
    return isinstance(x, (Scalar, *REAL_NUMBERS))


def is_numeric(x: object) -> bool:
    return isinstance(x, (Traced, *REAL_NUMBERS))


def is_builtin(x: object) -> bool:
    """Whether it is a number of one of Python's or NumPy's own classes, which fits a dtype."""
    return is_number(x) and model(x).variety() is Number


def options_of(x: object) -> list[Option]:
    return x.options() if isinstance(x, Traced) else [(_ALWAYS, x)]


def kind_of(x: object) -> Kind:
    return Kind(dtype_of(x), is_weak(x))


def agreed(ask: Callable[..., T], operands: Sequence[object]) -> T:
    """`ask(*operands)`, if that is the same whichever of their options they are."""
    each = [options_of(x) for x in operands]
    if math.prod(map(len, each)) > MOST_CASES:
        return ask(*operands)
    first, *others = (ask(*(x for _, x in case)) for case in itertools.product(*each))
    return ask(*operands) if any(x != first for x in others) else first


def is_weak(x: object) -> bool:
    return x.weak if isinstance(x, Traced) else not isinstance(x, np.generic)


def promotes_weakly(x: object) -> bool:
    """NumPy takes an instance of a subclass of Python's numbers to have 64 bits."""
    return x.weak if isinstance(x, Traced) else type(x) in WEAK_DTYPES


def shape_of(x: object) -> Shape:
    return x.dims if isinstance(x, Traced) else ()


def dtype_of(x: object) -> DType:
    """The dtype of an array or a number."""
    if isinstance(x, Traced | np.generic):
        return supported(x.dtype)
    for kind, dtype in WEAK_DTYPES.items():
        if isinstance(x, kind):
            return dtype
    failures.fail(TypeError(f"expected a number, not '{protocol.type_name(x)}'"))


def fits(number: int, dtype: DType) -> bool:
    least, greatest = integer_range(dtype)
    return least <= number <= greatest


def result_type(operands: Sequence[object]) -> DType:
    """NumPy's promotion, in which a Python number counts only for its kind."""
    return agreed(_result_type, operands)


def _result_type(*operands: object) -> DType:
    dtypes = [dtype_of(x) for x in operands]
    pairs = zip(operands, dtypes, strict=True)
    return np.result_type(*(WEAK_TYPES[d.kind]() if promotes_weakly(x) else d for x, d in pairs))


def as_value(x: object, dtype: DType | None = None) -> Value:
    """An array or a number, cast as a ufunc would: a Python int that does not fit is an error."""
    dtype = dtype_of(x) if dtype is None else supported(dtype)
    if not isinstance(x, Traced):
        if isinstance(x, np.generic):
            return ops.cast(ir.constant(x), dtype)
        if isinstance(x, int) and dtype == INDEX and not fits(x, INDEX):
            failures.require(False, failures.too_wide)
        return ir.constant(failures.attempt(np.array, x, dtype))
    return x.as_dtype(dtype)


def require_in_range(x: Traced, value: Value, dtype: DType) -> None:
    least, greatest = integer_range(dtype)
    own_least, own_greatest = integer_range(value.dtype)
    above = ops.less_equal(max(least, own_least), value)
    inside = ops.bitwise_and(above, ops.less_equal(value, min(greatest, own_greatest)))
    failures.require(inside, failures.as_python(lambda x: np.array([x], dtype), OverflowError), x)
