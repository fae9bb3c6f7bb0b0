"""The NumPy functions that make arrays. The library builds the rest from these."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from loopwise import ir, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend import limits
from loopwise.frontend.numpy import promotion, shapes, views
from loopwise.frontend.objects import calls, iteration, subscripts, values
from loopwise.frontend.objects.table import native
from loopwise.frontend.objects.values import Array, Scalar, Traced
from loopwise.frontend.trace import failures, state
from loopwise.frontend.trace.state import LimitError
from loopwise.ir import BOOL, FLOAT, INDEX, Dim, DType, Shape, Type
from loopwise.ops import Window, dims


def as_dtype(dtype: Any) -> DType | None:
    return None if dtype is None else values.supported(failures.attempt(np.dtype, dtype))


def require_row_major(order: Any) -> None:
    if order not in (None, "C", "K"):
        raise UnsupportedError(f"order={order!r} cannot be compiled.", "Transpose instead.")


def as_sizes(shape: Any) -> list[Dim]:
    listed = isinstance(shape, list | tuple) or shapes.of(shape)
    return [shapes.as_dim(size) for size in (iteration.as_list(shape) if listed else [shape])]


def new_shape(shape: Any, dtype: DType) -> Shape:
    """The shape of a new array, checked."""
    trace, given = state.current(), as_sizes(shape)
    trace.captures.fix_if_short(tuple(given))
    sizes = [ops.as_value(trace.captures.settle(size)) for size in given]
    for size in sizes:
        failures.require(ops.less_equal(0, size), failures.as_python(lambda: np.empty(-1)))
    limit = limits.ARRAY_BYTES if trace.examples else 16 * ir.MAX_LENGTH
    if math.prod(size.bounds[1] for size in sizes) * dtype.itemsize > limit:
        problem = f"An array made inside one example may take at most {limit} bytes."
        if all(size.const is not None for size in sizes):
            raise LimitError(problem, "Split the work into more, smaller examples.")
        count = functools.reduce(ops.multiply, (ops.cast(size, FLOAT) for size in sizes))
        fits = ops.less_equal(count, min(limit / dtype.itemsize, ir.MAX_LENGTH))
        failures.require(fits, lambda: MemoryError(problem))
    return tuple(ops.as_dim(ops.minimum(ops.maximum(size, 0), ir.MAX_LENGTH)) for size in sizes)


@native("numpy.asarray")
def asarray(a: Any, dtype: Any = None, order: Any = None) -> Array:
    require_row_major(order)
    made = promotion.as_array(a, as_dtype(dtype))
    if order == "C" and (made.is_permuted() or not views.is_contiguous(made)):
        return Array.of(made.read())
    return made


@native("numpy.array")
def array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = None, ndmin: Any = 0
) -> Array:
    made = asarray(object, dtype, order)
    if made is object and copy:
        made = values.computed_from(made.read(), [] if order == "C" else [made])
    missing = shapes.static(ndmin) - made.ndim
    return subscripts.get(made, (None,) * missing) if missing > 0 else made


@native("numpy.ndarray.copy")
def copy(a: Any, order: Any = "C") -> Any:
    return a if isinstance(a, Scalar) else array(a, order=order)


native("numpy.copy")(array)


@native("numpy.astype", "numpy.ndarray.astype")
def astype(a: Traced, dtype: Any, *, copy: bool = True) -> Any:
    dtype = as_dtype(dtype) or FLOAT
    if not copy and a.dtype == dtype:
        return a
    value = promotion.as_value(a, dtype)
    return values.computed_from(value, [a]) if isinstance(a, Array) else values.number(value)


def scalar_of(x: Any, dtype: DType) -> Any:
    """`np.float32(x)` and its like."""
    if not isinstance(x, Traced) and not isinstance(x, list | tuple):
        return failures.attempt(dtype.type, x)
    if isinstance(x, Scalar):
        convert = promotion.as_element if x.weak else promotion.as_value
        return values.number(convert(x, values.supported(dtype)))
    return values.result(promotion.as_array(x, values.supported(dtype)).read())


@native("numpy.full")
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = None) -> Array:
    require_row_major(order)
    value = promotion.as_value(promotion.as_operand(fill_value), as_dtype(dtype))
    shape = new_shape(shape, value.dtype)
    return Array.of(shapes.stretch(value, shape) if value.shape else ops.fill(value, shape))


@native("numpy.empty")
def empty(shape: Any, dtype: Any = None, order: Any = None) -> Array:
    """Zeros, so that no result can depend on what another example left in memory."""
    return full(shape, 0, FLOAT if dtype is None else dtype, order)


@native("numpy.arange")
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    start, stop = (0, start) if stop is None else (start, stop)
    parts = start, stop, step
    if all(values.dtype_of(x).kind in "biu" for x in parts):
        failures.require(
            ops.cast(promotion.as_value(step), BOOL), lambda: ZeroDivisionError("division by zero")
        )
        span = iteration.Range(*map(shapes.as_dim, parts))
        first, by, length = (
            promotion.as_value(start, INDEX),
            promotion.as_value(step, INDEX),
            span.length,
        )
    else:
        first, last, by = (promotion.as_value(x, FLOAT) for x in parts)
        failures.require(ops.cast(by, BOOL), lambda: ZeroDivisionError("division by zero"))
        count = ops.ceil(ops.divide(ops.subtract(last, first), by))
        too_many = failures.as_python(lambda: np.arange(np.inf))
        failures.require(ops.less(count, ir.MAX_LENGTH), too_many)
        length, second = ops.as_dim(ops.cast(ops.maximum(count, 0), INDEX)), ops.add(first, by)
        if (whole := as_dtype(dtype)) is not None and whole.kind in "iu":
            first, second = ops.cast(first, whole), ops.cast(second, whole)
        by = ops.subtract(second, first)
    (length,) = new_shape(values.length(length), first.dtype)
    made = ops.add(first, ops.multiply(ops.cast(ops.iota(length), first.dtype), by))
    return Array.of(ops.cast(made, as_dtype(dtype) or first.dtype))


@native("numpy.where")
def where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return calls.call(np.nonzero, condition)
    if len(choices) != 2:
        failures.fail(ValueError("either both or neither of x and y should be given"))
    operands = [promotion.as_operand(x) for x in choices]
    dtype = values.result_type(operands)
    parts = [
        promotion.as_value(promotion.as_operand(condition), BOOL),
        *(promotion.as_value(x, dtype) for x in operands),
    ]
    shape = shapes.broadcast([part.shape for part in parts])
    chosen = ops.select(*(shapes.stretch(part, shape) for part in parts))
    return Array.of(chosen if chosen.shape else ops.fill(chosen, shape))


@native("numpy.concatenate")
def concatenate(arrays: Any, /, axis: Any = 0, *, dtype: Any = None) -> Array:
    parts = [promotion.as_array(part) for part in iteration.as_list(arrays)]
    if shapes.static(axis) is None:
        parts, axis = [calls.call(np.reshape, part, -1) for part in parts], 0
    samples = [np.empty((0,) * part.ndim, part.dtype) for part in parts]
    dtype = failures.attempt(np.concatenate, samples, shapes.static(axis), dtype=dtype).dtype
    pieces = [promotion.as_value(part, dtype) for part in parts]
    axis, shape = shapes.axis_index(axis, parts[0].ndim), list(pieces[0].shape)
    mismatch = failures.as_python(
        lambda *all_shapes: np.concatenate([np.empty(x) for x in all_shapes], axis)
    )
    details = [shapes.as_tuple(piece.shape) for piece in pieces]
    for piece in pieces[1:]:
        for k, size in enumerate(piece.shape):
            shape[k] = (
                dims.add(shape[k], size)
                if k == axis
                else shapes.agree(shape[k], size, mismatch, *details)
            )
    whole, starts = ops.undefined(Type(dtype, tuple(shape))), list[Dim]([0] * len(shape))
    for piece in pieces:
        whole = ops.update(whole, Window.block(tuple(starts), piece.shape), piece)
        starts[axis] = dims.add(starts[axis], piece.shape[axis])
    return Array.of(whole)
