"""Checking parameters as NumPy does, and dealing with `size`, `out` and broadcasting."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from loopwise.library.arrays.axes import as_tuple
from loopwise.library.arrays.operands import as_integers
from loopwise.library.intrinsics import Array, Scalar


def fill(
    sample: Callable[..., Scalar],
    size: Any,
    *parameters: Array,
    dtype: Any = float,
    out: Any = None,
) -> Array:
    """`sample(*parameters)` for each element in C order, or as a Python number if there is one."""
    if out is not None:
        if out.dtype != np.dtype(dtype):
            raise TypeError(
                f"Supplied output array has the wrong type. Expected {np.dtype(dtype)}, "
                f"got {out.dtype}"
            )
        if size is not None and as_tuple(size) != out.shape:
            raise ValueError("size must match out.shape when used together")
        out[...] = fill(sample, out.shape, *parameters, dtype=dtype)
        return out
    arrays = [np.asarray(parameter) for parameter in parameters if np.ndim(parameter) > 0]
    if size is None and not arrays:
        return sample(*parameters).item()
    shape = np.broadcast_shapes(*[a.shape for a in arrays]) if size is None else as_tuple(size)
    columns = [np.broadcast_to(p, shape).reshape(-1) if np.ndim(p) else p for p in parameters]
    result = np.empty(math.prod(shape), dtype)
    for k in range(len(result)):
        result[k] = sample(*[column[k] if np.ndim(column) else column for column in columns])
    return result.reshape(shape)


def shape_of(size: Any) -> tuple[int, ...]:
    return () if size is None else as_tuple(size)


def real(parameter: Array) -> Array:
    return np.asarray(parameter, np.float64)[()]


def non_negative(parameter: Array, name: str) -> Array:
    parameter = real(parameter)
    if np.any(np.signbit(parameter) & ~np.isnan(parameter)):
        raise ValueError(f"{name} < 0")
    return parameter


def positive(parameter: Array, name: str) -> Array:
    parameter = real(parameter)
    if np.any(parameter <= 0):
        raise ValueError(f"{name} <= 0")
    return parameter


def probability(parameter: Array, name: str, *, may_be_zero: bool = True) -> Array:
    parameter = real(parameter)
    if not np.all((parameter >= 0 if may_be_zero else parameter > 0) & (parameter <= 1)):
        low = "<" if may_be_zero else "<="
        is_nan = "is NaN" if may_be_zero and np.ndim(parameter) == 0 else "contains NaNs"
        raise ValueError(f"{name} {low} 0, {name} > 1 or {name} {is_nan}")
    return parameter


def count(parameter: Array, name: str) -> Array:
    parameter = as_integers(parameter)[()] if np.ndim(parameter) else np.int64(whole(parameter))
    if np.any(parameter < 0):
        raise ValueError(f"{name} < 0")
    return parameter


def check_bounds(low: Array, high: Array, dtype: Any, endpoint: bool) -> None:
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if np.any(low < least):
        raise ValueError(f"low is out of bounds for {dtype}")
    if np.any(high > (most if endpoint else most + 1)):
        raise ValueError(f"high is out of bounds for {dtype}")
    if np.any(low > high if endpoint else low >= high):
        if np.any(low != 0):
            raise ValueError("low > high" if endpoint else "low >= high")
        raise ValueError("high < 0" if endpoint else "high <= 0")


def whole(bound: Array) -> Array:
    """A bound of `integers`, with any fraction cut off."""
    if np.ndim(bound) == 0:
        return bound if isinstance(bound, (int, np.integer)) else int(bound)
    bound = np.asarray(bound)
    return bound if bound.dtype.kind in "iu" else bound.astype(np.int64)
