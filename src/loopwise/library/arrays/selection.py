"""Reading and writing chosen elements, by index, by mask or by condition."""

import math
from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.arrays.axes import along, as_tuple, at, flat, with_axis, with_some_axis
from loopwise.library.arrays.operands import as_integers, deliver, operand, require_cast
from loopwise.library.intrinsics import Array, Scalar, Shape, promoted
from loopwise.library.registry import implements, require_defaults


def _confined(indices: Array, length: int, mode: str) -> Array:
    """`indices` after the `mode` of `np.take`. Under "raise", indexing does the checking."""
    if mode == "wrap":
        return indices % length
    if mode == "clip":
        return np.minimum(np.maximum(indices, 0), length - 1)
    if mode != "raise":
        raise ValueError(f"clipmode must be one of 'clip', 'raise', or 'wrap' (got '{mode}')")
    return indices


def _coordinates(indices: Array, shape: tuple[int, ...]) -> tuple[Array, ...]:
    """The coordinates of flat `indices`. Only the first can be negative or out of bounds."""
    trailing: tuple[Array, ...] = ()
    for length in shape[:0:-1]:
        indices, trailing = indices // length, (indices % length, *trailing)
    return (indices, *trailing)


@implements("numpy.take")
def take(
    a: Array, indices: Array, axis: int | None = None, out: Array = None, mode: str = "raise"
) -> Array:
    a, axis = with_some_axis(a, axis)
    indices, length = as_integers(indices, "same_kind"), a.shape[axis]
    if mode != "raise" and length == 0 and indices.size > 0:
        raise IndexError("cannot do a non-empty take from an empty axes.")
    return deliver(a[at(axis, np.asarray(_confined(indices, length, mode)))], out)


def _subscript_along(a: Array, indices: Array, axis: int) -> tuple[Array, ...]:
    if indices.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if indices.ndim != a.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    return tuple(
        [indices if k == axis else along(k, a.ndim, np.arange(a.shape[k])) for k in range(a.ndim)]
    )


@implements("numpy.take_along_axis")
def take_along_axis(arr: Array, indices: Array, axis: int | None = -1) -> Array:
    arr, axis = with_axis(arr, axis)
    return arr[_subscript_along(arr, indices, axis)]


@implements("numpy.put_along_axis")
def put_along_axis(arr: Array, indices: Array, values: Array, axis: int | None) -> None:
    if axis is None and arr.ndim != 1:
        raise UnsupportedError(
            "`np.put_along_axis` cannot be compiled with `axis=None`.", "Use `np.put`."
        )
    arr, axis = with_axis(arr, axis)
    arr[_subscript_along(arr, indices, axis)] = values


@implements("numpy.put")
def put(a: Array, ind: Array, v: Array, mode: str = "raise") -> None:
    indices = flat(_confined(as_integers(ind), a.size, mode))
    if np.size(v) > 0:
        a[_coordinates(indices, a.shape)] = np.resize(v, len(indices))


@implements("numpy.putmask")
def putmask(a: Array, /, mask: Array, values: Array) -> None:
    if np.size(mask) != a.size:
        raise ValueError("putmask: mask and data must be the same size")
    if isinstance(values, np.ndarray):
        require_cast(values, a.dtype)
    if np.size(values) > 0:
        values = np.resize(values, a.shape) if np.ndim(values) else values
        a[...] = np.where(np.reshape(mask, a.shape), np.asarray(values, a.dtype), a)


@implements("numpy.copyto")
def copyto(dst: Array, src: Array, casting: Any = "same_kind", where: Array = None) -> None:
    src = operand(src)
    is_weak = not isinstance(src, (np.ndarray, np.generic))
    require_cast(np.zeros((), np.result_type(dst, src)) if is_weak else src, dst.dtype, casting)
    dst[...] = src if where is None else np.where(where, np.asarray(src, dst.dtype), dst)


@implements("numpy.ndarray.fill")
def fill(a: Array, value: Scalar) -> None:
    if np.ndim(value):
        raise ValueError("setting an array element with a sequence.")
    a[...] = value


@implements("numpy.fill_diagonal")
def fill_diagonal(a: Array, val: Array, wrap: bool = False) -> None:
    require_defaults("np.fill_diagonal", wrap=not wrap)
    if a.ndim < 2:
        raise ValueError("array must be at least 2-d")
    length = min(a.shape)
    if a.ndim > 2 and max(a.shape) != length:
        raise ValueError("All dimensions of input must be of equal length")
    if np.size(val) > 0:
        a[(np.arange(length),) * a.ndim] = np.resize(val, length) if np.ndim(val) else val


@implements("numpy.compress")
def compress(condition: Array, a: Array, axis: int | None = None, out: Array = None) -> Array:
    if np.ndim(condition) != 1:
        raise ValueError("condition must be a 1-d array")
    return take(a, np.flatnonzero(condition), axis, out)


@implements("numpy.ndarray.compress")
def compress_method(a: Array, condition: Array, axis: int | None = None, out: Array = None) -> Any:
    return compress(condition, a, axis, out)


@implements("numpy.extract")
def extract(condition: Array, arr: Array) -> Array:
    return compress(flat(condition), arr)


@implements("numpy.select")
def select(condlist: Any, choicelist: Any, default: Array = 0) -> Array:
    if len(condlist) != len(choicelist):
        raise ValueError("list of cases must be same length as list of conditions")
    if len(condlist) == 0:
        raise ValueError("select with an empty condition list is not possible")
    for k in tuple(range(len(condlist))):
        if np.asarray(condlist[k]).dtype.kind != "b":
            raise TypeError(f"invalid entry {k} in condlist: should be boolean ndarray")
    *choices, last = promoted((*choicelist, default))
    if last.dtype.kind == "u":
        for choice in tuple(choicelist):
            require_cast(np.asarray(choice), last.dtype, "same_kind")
    return _first_that_holds(condlist, choices, last)


def _first_that_holds(conditions: Any, choices: Any, result: Array) -> Array:
    for k in tuple(range(len(choices)))[::-1]:
        result = np.where(conditions[k], choices[k], result)
    return result


@implements("numpy.choose")
def choose(a: Array, choices: Any, out: Array = None, mode: str = "raise") -> Array:
    if len(choices) == 0:
        raise ValueError("0-length sequence.")
    require_cast(np.asarray(a), np.intp)
    a, choices = _confined(as_integers(a), len(choices), mode), promoted(tuple(choices))
    if np.any((a < 0) | (a >= len(choices))):
        raise ValueError("invalid entry in choice array")
    conditions = [a == k for k in range(len(choices))]
    return deliver(_first_that_holds(conditions, choices, choices[0])[()], out)


@implements("numpy.nonzero")
def nonzero(a: Array) -> tuple[Array, ...]:
    a = np.asarray(a)
    if a.ndim == 0:
        raise ValueError("Calling nonzero on 0d arrays is not allowed.")
    return _coordinates(np.flatnonzero(a), a.shape)


@implements("numpy.argwhere")
def argwhere(a: Array) -> Array:
    return np.stack(nonzero(a), 1) if np.ndim(a) else argwhere(flat(a))[:, :0]


def _only_integers(indices: Array) -> Array:
    if np.asarray(indices).dtype.kind not in "biu":
        raise TypeError("only int indices permitted")
    return np.asarray(indices).astype(np.intp)


def _is_by_columns(order: str) -> bool:
    if order not in ("C", "F"):
        raise ValueError("only 'C' or 'F' order is permitted")
    return order == "F"


@implements("numpy.unravel_index")
def unravel_index(indices: Array, shape: Shape, order: str = "C") -> tuple[Array, ...]:
    if _is_by_columns(order):
        return unravel_index(indices, as_tuple(shape)[::-1])[::-1]
    indices, shape = _only_integers(indices)[()], as_tuple(shape)
    size = math.prod(shape)
    outside = flat((indices < 0) | (indices >= size))
    if np.any(outside):
        index = flat(indices)[np.argmax(outside)]
        raise ValueError(f"index {index} is out of bounds for array with size {size}")
    return _coordinates(indices, shape)


@implements("numpy.ravel_multi_index")
def ravel_multi_index(multi_index: Any, dims: Shape, mode: Any = "raise", order: str = "C") -> Any:
    dims = as_tuple(dims)
    if len(multi_index) != len(dims):
        raise ValueError(f"parameter multi_index must be a sequence of length {len(dims)}")
    result: Array = np.intp(0)
    for k in tuple(range(len(dims)))[:: -1 if _is_by_columns(order) else 1]:
        index = _only_integers(multi_index[k])
        index = _confined(index, dims[k], mode if isinstance(mode, str) else mode[k])
        if np.any((index < 0) | (index >= dims[k])):
            raise ValueError("invalid entry in coordinates array")
        result = result * dims[k] + index
    return result
