"""From the program's numbers and nested lists to IR values of a chosen dtype."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from loopwise import ir, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.numpy import shapes, views
from loopwise.frontend.objects import constants, iteration, rows, values
from loopwise.frontend.objects.values import Array, Choice, Scalar, Traced
from loopwise.frontend.trace import containers, control, failures
from loopwise.ir import FLOAT, INDEX, DType, Type, Value
from loopwise.ir.core import integer_range
from loopwise.ops import Window


def as_value(x: Any, dtype: DType | None = None) -> Value:
    """An array or a number, cast as a ufunc would: a Python int that does not fit is an error."""
    dtype = values.dtype_of(x) if dtype is None else values.supported(dtype)
    if not isinstance(x, Traced):
        if isinstance(x, np.generic):
            return ops.cast(ir.constant(x), dtype)
        if isinstance(x, int) and dtype == INDEX and not values.fits(x, INDEX):
            failures.require(False, failures.as_python(lambda: None))
        return ir.constant(failures.attempt(np.array, x, dtype))
    value = x.read()
    if isinstance(x, Scalar) and x.weak and x.dtype.kind == "i" and dtype.kind in "iu":
        require_in_range(x, value, dtype)
    return ops.cast(value, dtype)


def require_in_range(x: Any, value: Value, dtype: DType) -> None:
    least, greatest = integer_range(dtype)
    own_least, own_greatest = integer_range(value.dtype)
    above = ops.less_equal(max(least, own_least), value)
    inside = ops.bitwise_and(above, ops.less_equal(value, min(greatest, own_greatest)))
    failures.require(inside, failures.as_python(lambda x: np.array([x], dtype)), x)


def as_element(x: Any, dtype: DType) -> Value:
    """`x` converted as by `array[i] = x`, which checks numbers in ways that a cast does not."""
    if isinstance(x, Array):
        return ops.cast(x.read(), dtype)
    if not isinstance(x, Scalar):
        return ir.constant(failures.attempt(np.array, [x], dtype)[0])
    value = x.value
    if x.weak and value.dtype.kind == "c" and dtype.kind in "iuf":
        failures.attempt(np.array, [0j], dtype)
    if dtype.kind in "iu" and (x.weak or dtype.kind == "i"):
        if value.dtype.kind == "f":
            whole = ops.trunc(ops.cast(value, FLOAT))
            least, greatest = integer_range(dtype)
            inside = ops.bitwise_and(ops.less_equal(least, whole), ops.less(whole, greatest + 1.0))
            failures.require(inside, failures.as_python(lambda x: np.array([x], dtype)), x)
        elif value.dtype.kind in "iu":
            require_in_range(x, value, dtype)
    return ops.cast(value, dtype)


def as_operand(x: Any) -> Any:
    """A number or an array as it is, and a nested list as an array."""
    return x if isinstance(x, Array) or values.is_number(x) else as_array(x)


def as_array(x: Any, dtype: DType | None = None) -> Array:
    """`np.asarray(x, dtype)`."""
    if isinstance(x, Choice):
        name, x = x.name, control.fork(x, lambda y: containers.copied(as_array(y, dtype)))
        if isinstance(x, Choice):
            raise UnsupportedError(
                f"The shape of {name} depends on the path that an example takes.",
                "Allocate the largest size first and keep a count of the part in use.",
            )
    if isinstance(x, rows.Rows | views.Flat):
        return as_array(containers.copied(x.array) if isinstance(x, rows.Rows) else x.read(), dtype)
    if isinstance(x, Array):
        return x if dtype is None or dtype == x.dtype else Array.of(as_value(x, dtype))
    if containers.is_concrete(x):
        return constants.array(failures.attempt(np.array, x, dtype))
    if isinstance(x, Scalar):
        return Array.of(as_value(x, dtype) if not x.weak or dtype is None else as_element(x, dtype))
    if isinstance(x, iteration.Range):
        start, step = (as_value(part, INDEX) for part in (x.start, x.step))
        return as_array(Array.of(ops.add(start, ops.multiply(ops.iota(x.length), step))), dtype)
    if not isinstance(x, list | tuple):
        raise UnsupportedError(f"A {values.type_of(x).__name__} cannot be made into an array.")
    return _stack(x, dtype)


def _stack(items: Sequence[Any], dtype: DType | None) -> Array:
    items = [containers.usable(control.by_value(item)) for item in items]
    parts = [item if values.is_number(item) else as_array(item, dtype) for item in items]
    dtype = np.result_type(*map(values.dtype_of, parts)) if dtype is None else dtype
    shape = shapes.of(parts[0])
    for row in parts[1:]:
        shape = shapes.require_equal(shape, shapes.of(row), _ragged)
    result = ops.undefined(Type(values.supported(dtype), (len(parts), *shape)))
    for k, row in enumerate(parts):
        result = ops.update(result, Window.row(result.shape, k), as_element(row, dtype))
    return Array.of(result)


def _ragged(first: tuple[int, ...], other: tuple[int, ...]) -> ValueError:
    return ValueError(
        "setting an array element with a sequence. The requested array has an inhomogeneous "
        f"shape: {first} and {other}"
    )
