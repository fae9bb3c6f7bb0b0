"""Views that add, drop, reorder or reverse axes. Writes through them reach the original."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from loopwise.library.arrays.axes import ALL, as_tuple, flat, many_axes, one_axis, other_axes
from loopwise.library.intrinsics import Array, Axes, Shape, is_static, static
from loopwise.library.registry import implements, keeps_types, require_defaults


@implements("numpy.ravel")
def ravel(a: Array, order: str = "C") -> Array:
    require_defaults("np.ravel", order=order in ("C", "F"))
    return flat(np.ascontiguousarray(a if order == "C" else np.transpose(a)))


@implements("numpy.ndarray.flatten")
def flatten(a: Array, order: str = "C") -> Array:
    return ravel(a, order).copy()


@implements("numpy.squeeze")
def squeeze(a: Array, axis: Axes = None) -> Array:
    if np.ndim(a) == 0 and isinstance(axis, int | np.integer) and static(axis) in (0, -1):
        axis = None
    if isinstance(a, np.generic) and axis is None:
        return a
    a = np.asarray(a)
    dropped = [k for k in many_axes(axis, a.ndim) if axis is not None or static(a.shape[k]) == 1]
    for k in tuple(dropped):
        if a.shape[k] != 1:
            raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
    return a[(*[0 if k in dropped else ALL for k in range(a.ndim)], ...)]


@implements("numpy.expand_dims")
def expand_dims(a: Array, axis: Axes) -> Array:
    a = np.asarray(a)
    ndim = a.ndim + len(as_tuple(axis))
    added = many_axes(axis, ndim)
    return a[tuple([None if k in added else ALL for k in range(ndim)])]


@implements("numpy.swapaxes")
def swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    a = np.asarray(a)
    i, j = one_axis(axis1, a.ndim), one_axis(axis2, a.ndim)
    return np.transpose(a, [j if k == i else i if k == j else k for k in range(a.ndim)])


@implements("numpy.moveaxis")
def moveaxis(a: Array, source: Axes, destination: Axes) -> Array:
    a = np.asarray(a)
    source, destination = many_axes(source, a.ndim), many_axes(destination, a.ndim)
    if len(source) != len(destination):
        raise ValueError(
            "`source` and `destination` arguments must have the same number of elements"
        )
    source += other_axes(source, a.ndim)
    destination += other_axes(destination, a.ndim)
    return np.transpose(a, [source[destination.index(k)] for k in range(a.ndim)])


@implements("numpy.matrix_transpose", "numpy.linalg.matrix_transpose")
def matrix_transpose(x: Array) -> Array:
    if np.ndim(x) < 2:
        raise ValueError(f"Input array must be at least 2-dimensional, but it is {np.ndim(x)}")
    return swapaxes(x, -1, -2)


def with_rank(a: Array, ndim: int) -> Array:
    """`a` with unit axes put in front until it has at least `ndim`."""
    a = np.asarray(a)
    return a if a.ndim >= ndim else a[(None,) * (ndim - a.ndim)]


def _with_depth(a: Array) -> Array:
    a = with_rank(a, 2)
    return a[:, :, None] if a.ndim == 2 else a


def _of_each(function: Callable[[Array], Array]) -> Callable[..., Any]:
    """`function` of one array, or a tuple of it for several."""

    @keeps_types
    def of_each(*arys: Array) -> Any:
        return function(*arys) if len(arys) == 1 else tuple([function(a) for a in arys])

    return of_each


implements("numpy.atleast_1d")(_of_each(lambda a: with_rank(a, 1)))
implements("numpy.atleast_2d")(_of_each(lambda a: with_rank(a, 2)))
implements("numpy.atleast_3d")(_of_each(_with_depth))


def _broadcast_length(a: int, b: int) -> int:
    """A constant, if either is one other than 1."""
    if a != b and a != 1 and b != 1:
        raise ValueError("shape mismatch: objects cannot be broadcast to a single shape")
    if is_static(b):
        return a if b == 1 else b
    return b if a == 1 else a


@implements("numpy.broadcast_shapes")
def broadcast_shapes(*args: Shape) -> tuple[int, ...]:
    shapes = [[operator.index(length) for length in as_tuple(shape)] for shape in args]
    for length in tuple([length for shape in shapes for length in shape]):
        if length < 0:
            raise ValueError("negative dimensions are not allowed")
    result = [1] * max([0] + [len(shape) for shape in shapes])
    for shape in tuple(shapes):
        for k in tuple(range(-len(shape), 0)):
            result[k] = _broadcast_length(result[k], shape[k])
    return tuple(result)


@implements("numpy.broadcast_arrays")
@keeps_types
def broadcast_arrays(*args: Array) -> tuple[Array, ...]:
    shape = broadcast_shapes(*[np.shape(a) for a in args])
    fits = [np.shape(a) == shape for a in args]
    return tuple(
        [
            np.asarray(a) if is_static(same) and same else np.broadcast_to(a, shape)
            for a, same in zip(args, fits, strict=True)
        ]
    )


@implements("numpy.flip")
def flip(m: Array, axis: Axes = None) -> Array:
    m = np.asarray(m)
    axes = many_axes(axis, m.ndim)
    return m[tuple([slice(None, None, -1) if k in axes else ALL for k in range(m.ndim)])]


@implements("numpy.flipud")
def flipud(m: Array) -> Array:
    if np.ndim(m) < 1:
        raise ValueError("Input must be >= 1-d.")
    return np.asarray(m)[::-1]


@implements("numpy.fliplr")
def fliplr(m: Array) -> Array:
    if np.ndim(m) < 2:
        raise ValueError("Input must be >= 2-d.")
    return np.asarray(m)[:, ::-1]


@implements("numpy.rot90")
def rot90(m: Array, k: int = 1, axes: Axes = (0, 1)) -> Array:
    first, second = many_axes(axes, np.ndim(m))
    turns = static(k) % 4
    m = flip(m, ((), second, (first, second), first)[turns])
    return swapaxes(m, first, second) if turns % 2 else m
