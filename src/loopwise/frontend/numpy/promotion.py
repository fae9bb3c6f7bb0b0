"""From the program's numbers and nested lists to IR values of a chosen dtype."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np

from loopwise import ir, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.objects import composites, constants, mixed, numbers, protocol
from loopwise.frontend.objects.arrays import Array
from loopwise.frontend.objects.numbers import Scalar
from loopwise.frontend.objects.table import native
from loopwise.frontend.trace import containers, control, failures, sizes, state
from loopwise.frontend.trace.forms import Choice, Option, options_of
from loopwise.ir import FLOAT, DType, Type, Value
from loopwise.ir.core import integer_range
from loopwise.library import intrinsics

T = TypeVar("T")


def as_element(x: object, dtype: DType) -> Value:
    """`x` converted as by `array[i] = x`, which checks numbers in ways that a cast does not."""
    if isinstance(x, Array):
        return ops.cast(x.read(), dtype)
    if not isinstance(x, Scalar):
        return ir.constant(failures.attempt(np.array, [x], dtype)[0])
    kinds = {numbers.dtype_of(y).kind for _, y in x.options()}
    if dtype.kind in "bc" or (dtype.kind == "f" and "c" not in kinds):
        return x.cast(dtype)
    if kinds == {"i"} and dtype.kind == "u" and len(x.options()) == 1 and x.weak:
        return x.as_dtype(dtype)
    if (value := x.value).dtype == dtype:
        return value
    if x.weak and value.dtype.kind == "c" and dtype.kind in "iuf":
        failures.attempt(np.array, [0j], dtype)
    if dtype.kind in "iu" and (x.weak or dtype.kind == "i"):
        if value.dtype.kind == "f":
            whole = ops.trunc(ops.cast(value, FLOAT))
            least, greatest = integer_range(dtype)
            inside = ops.bitwise_and(ops.less_equal(least, whole), ops.less(whole, greatest + 1.0))
            failures.require(
                inside, failures.as_python(lambda x: np.array([x], dtype), OverflowError), x
            )
        elif value.dtype.kind in "iu":
            numbers.require_in_range(x, value, dtype)
    return ops.cast(value, dtype)


def as_operand(x: object) -> Array | numbers.NumberLike:
    """A number or an array as it is, and a nested list as an array."""
    return x if isinstance(x, Array) or numbers.is_number(x) else as_array(x)


def as_array(x: object, dtype: DType | None = None) -> Array:
    """`np.asarray(x, dtype)`."""
    if isinstance(x, Choice):
        if dtype is None and x.is_of_dtypes():
            return as_array(control.decide(x))
        name, x = x.name, control.fork(x, lambda y: composites.copied(as_array(y, dtype)))
        if isinstance(x, Choice):
            raise UnsupportedError(
                f"The shape of {name} depends on the path that an example takes.",
                "Allocate the largest size first and keep a count of the part in use.",
            )
    x = protocol.of(x).array_like()
    if isinstance(x, Array):
        return x if dtype is None or dtype == x.dtype else Array.of(numbers.as_value(x, dtype))
    if protocol.is_concrete(x):
        return constants.array(failures.attempt(np.array, x, dtype))
    if isinstance(x, Scalar):
        if dtype is None or (dtype.kind in "iu" and dtype != x.dtype and not x.weak):
            return Array.of(numbers.as_value(x, dtype))
        return Array.of(as_element(x, dtype))
    assert isinstance(x, list | tuple)
    return _stack(x, dtype)


def _is_of_dtypes(x: object) -> bool:
    return (
        isinstance(x, Choice)
        and all(numbers.is_numeric(y) for _, y in x.options)
        and x.is_of_dtypes()
    )


def _variants(x: object) -> list[Option]:
    """Each number or array that `x` may be."""
    each = ((flag, option) for flag, y in options_of(x) for option in numbers.options_of(y))
    return [(ops.bitwise_and(flag, inner), y) for flag, (inner, y) in each]


def common_dtype(items: Sequence[object]) -> DType:
    """Of numbers, arrays and choices among them. It takes one fork for them all."""
    each = ([(flag, numbers.dtype_of(y)) for flag, y in _variants(x)] for x in items)
    return mixed.common_dtype(each)


def result_type(items: Sequence[object]) -> DType:
    """As `common_dtype`, by a ufunc's rules: a Python number counts only for its kind.

    The answer depends only on which types are present, so there is a flag for each set of those.
    """
    present = {frozenset[tuple[DType, bool]](): ir.constant(True)}
    for x in items:
        pairs, present = itertools.product(present.items(), _variants(x)), {}
        for (kinds, flag), (other, y) in pairs:
            kind = numbers.dtype_of(y), numbers.promotes_weakly(y)
            _allow(present, kinds | {kind}, ops.bitwise_and(flag, other))
    flags: dict[DType, Value] = {}
    for kinds, flag in present.items():
        samples = (dtype.type(0).item() if is_weak else dtype for dtype, is_weak in kinds)
        _allow(flags, np.result_type(*samples), flag)
    return mixed.common_dtype([[(flag, dtype) for dtype, flag in flags.items()]])


def _allow(flags: dict[T, Value], case: T, flag: Value) -> None:
    flags[case] = ops.bitwise_or(flags[case], flag) if case in flags else flag


@contextlib.contextmanager
def _forking_here(*, when: bool = True) -> Iterator[None]:
    """For a conversion after which all options are alike, so that a fork can end with it."""
    trace = state.current()
    was_outside = trace.decides_outside
    trace.decides_outside &= not when
    try:
        yield
    finally:
        trace.decides_outside = was_outside


def converted(x: object, dtype: DType | None) -> Array:
    with _forking_here(when=dtype is not None):
        return as_array(x, dtype)


@native(f"{intrinsics.__name__}.refuse_example")
def refuse_example(cause: str, rewrite: str) -> None:
    failures.fail(UnsupportedError(cause, rewrite))


@native(f"{intrinsics.__name__}.promoted")
def promoted(items: Sequence[object]) -> tuple[object, ...]:
    items = [x if _is_of_dtypes(x) else as_operand(x) for x in items]
    dtype = result_type(items)

    @control.forks
    def cast(x: object) -> Array:
        return Array.of(
            x.cast(dtype) if isinstance(x, Scalar) else ops.cast(numbers.as_value(x), dtype)
        )

    with _forking_here():
        return tuple(map(cast, items))


@native(f"{intrinsics.__name__}.in_one_dtype")
def in_one_dtype(items: object) -> object:
    if isinstance(items, list | tuple) and (dtype := _varying_dtype(items)) is not None:
        return tuple(converted(x, dtype) for x in items)
    return items


def _varying_dtype(items: Sequence[object]) -> DType | None:
    """That of nested lists, if it depends on the path."""

    def leaves(x: object) -> list[object]:
        return [y for item in x for y in leaves(item)] if isinstance(x, list | tuple) else [x]

    each = [*map(containers.usable, leaves(items))]
    if not any(_is_of_dtypes(x) or len(numbers.options_of(x)) > 1 for x in each):
        return None
    return common_dtype(
        [x if numbers.is_number(x) or _is_of_dtypes(x) else as_array(x) for x in each]
    )


def _stack(items: Sequence[object], dtype: DType | None) -> Array:
    dtype = _varying_dtype(items) if dtype is None else dtype
    items = [containers.usable(x if _is_of_dtypes(x) else composites.by_value(x)) for x in items]
    parts = [x if numbers.is_number(x) else converted(x, dtype) for x in items]
    dtype = np.result_type(*map(numbers.dtype_of, parts)) if dtype is None else dtype
    shape = numbers.shape_of(parts[0])
    for row in parts[1:]:
        shape = sizes.require_equal(shape, numbers.shape_of(row), _ragged)
    result = ops.undefined(Type(numbers.supported(dtype), (len(parts), *shape)))
    for k, row in enumerate(parts):
        result = ops.with_row(result, k, as_element(row, dtype))
    return Array.of(result)


def _ragged(first: tuple[int, ...], other: tuple[int, ...]) -> ValueError:
    return ValueError(
        "setting an array element with a sequence. The requested array has an inhomogeneous "
        f"shape: {first} and {other}"
    )
