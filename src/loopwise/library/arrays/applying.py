"""Calling a function of the user's on the rows, pieces or elements of an array."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from loopwise.library.arrays.axes import axis_last, each_index, flat, with_axis
from loopwise.library.intrinsics import Array
from loopwise.library.registry import implements, require_defaults


@implements("numpy.apply_along_axis")
def apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: Array, *args: Any, **kwargs: Any
) -> Array:
    """The first row is peeled off the loop, to learn the shape and dtype of the result."""
    arr, axis = with_axis(arr, axis)
    rows = axis_last(arr, axis)
    batch = rows.shape[:-1]
    if math.prod(batch) == 0:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    first = np.asarray(func1d(rows[(0,) * len(batch)], *args, **kwargs))
    result = np.full(batch + first.shape, first)
    for index in each_index(batch):
        if max((0, *index)) > 0:
            result[index] = func1d(rows[index], *args, **kwargs)
    return np.moveaxis(result, range(len(batch), result.ndim), range(axis, axis + first.ndim))


@implements("numpy.piecewise")
def piecewise(x: Array, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Array:
    """Each function sees only its own elements, and is not called if it has none."""
    x = np.asarray(x)
    single = x.ndim > 0 and np.ndim(condlist[0]) == 0 if np.ndim(condlist) else True
    given = (condlist,) if single else tuple(condlist)
    require_defaults("np.piecewise", condlist=x.ndim < 2 or np.ndim(given[0]) == x.ndim)
    conditions = [flat(c).astype(bool) for c in given]
    count = len(conditions)
    if len(funclist) == count + 1:
        conditions.append(~np.any(conditions, axis=0))
    elif len(funclist) != count:
        raise ValueError(
            f"with {count} condition(s), either {count} or {count + 1} functions are expected"
        )
    result = np.zeros(x.size, x.dtype)
    for chosen, piece in tuple(zip(conditions, funclist, strict=True)):
        if isinstance(piece, (int, float, complex, np.generic, np.ndarray, list, tuple)):
            result[chosen] = piece
        elif np.any(chosen):
            result[chosen] = piece(flat(x)[chosen], *args, **kw)
    return result.reshape(x.shape)
