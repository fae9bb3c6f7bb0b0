"""New arrays: constant fills, triangles and diagonals, evenly spaced values and grids.

Each is one whole-array expression over `np.full` and `np.arange`.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from loopwise.library.arrays.axes import along, checked_shape, flat
from loopwise.library.arrays.operands import cast, operand
from loopwise.library.intrinsics import Array, DType, Scalar, Shape, refuse_unless, static
from loopwise.library.registry import implements, keeps_types, require_defaults


def _filled(value: int) -> Callable[..., Array]:
    return lambda shape, dtype=None: np.full(shape, value, np.float64 if dtype is None else dtype)


def _filled_like(value: int) -> Callable[..., Array]:
    return lambda a, dtype=None, *, shape=None: full_like(a, value, dtype, shape=shape)


implements("numpy.zeros")(_filled(0))
implements("numpy.ones")(_filled(1))
implements("numpy.zeros_like", "numpy.empty_like")(_filled_like(0))
implements("numpy.ones_like")(_filled_like(1))


@implements("numpy.full_like")
def full_like(a: Array, fill_value: Array, dtype: DType = None, *, shape: Shape = None) -> Array:
    a = np.asarray(a)
    shape = a.shape if shape is None else shape
    return np.full(shape, fill_value, a.dtype if dtype is None else dtype)


@implements("numpy.asanyarray")
def asanyarray(a: Array, dtype: DType = None) -> Array:
    return np.asarray(a, dtype)


def diagonal_numbers(rows: int, columns: int | None = None) -> Array:
    """For each element of a matrix, the diagonal that it lies on."""
    return np.arange(rows if columns is None else columns) - np.arange(rows)[:, None]


@implements("numpy.eye")
def eye(N: int, M: int | None = None, k: int = 0, dtype: DType = float) -> Array:
    return (diagonal_numbers(*checked_shape((N, N if M is None else M))) == k).astype(dtype)


@implements("numpy.identity")
def identity(n: int, dtype: DType = None) -> Array:
    return eye(n, dtype=float if dtype is None else dtype)


@implements("numpy.tri")
def tri(N: int, M: int | None = None, k: int = 0, dtype: DType = float) -> Array:
    return (diagonal_numbers(N, M) <= k).astype(dtype)


@implements("numpy.tril")
def tril(m: Array, k: int = 0) -> Array:
    m = np.asarray(m)
    return np.where(diagonal_numbers(*m.shape[-2:]) <= k, m, m.dtype.type(0))


@implements("numpy.triu")
def triu(m: Array, k: int = 0) -> Array:
    m = np.asarray(m)
    return np.where(diagonal_numbers(*m.shape[-2:]) >= k, m, m.dtype.type(0))


@implements("numpy.diag")
def diag(v: Array, k: int = 0) -> Array:
    v, k = np.asarray(v), static(k)
    if v.ndim == 2:
        return np.diagonal(v, k)
    if v.ndim != 1:
        raise ValueError("Input must be 1- or 2-d.")
    if k != 0:
        v = np.concatenate((v, np.zeros(abs(k), v.dtype)))
    return np.where(np.eye(len(v), k=k, dtype=bool), v[:, None] if k > 0 else v, v.dtype.type(0))


@implements("numpy.diagflat")
def diagflat(v: Array, k: int = 0) -> Array:
    return diag(flat(v), k)


@implements("numpy.linspace")
def linspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DType = None,
    axis: int = 0,
) -> Any:
    num = operator.index(num)
    if num < 0:
        raise ValueError(f"Number of samples, {num}, must be non-negative.")
    real = np.result_type(operand(start), operand(stop), 1.0)
    start, stop = np.asarray(start, real), np.asarray(stop, real)
    intervals = num - 1 if endpoint else num
    step = (stop - start) / max(intervals, 1)
    counts = along(0, step.ndim + 1, np.arange(num).astype(real))
    samples = counts * step + start
    refuse_unless(
        not np.any((step == 0) & (start != stop)),
        "The step of this `np.linspace` is too small for a float.",
        "Scale the result instead: start + (stop - start) * np.linspace(0, 1, num).",
    )
    if endpoint and num > 1:
        samples[-1] = stop
    if axis != 0:
        samples = np.moveaxis(samples, 0, axis)
    if dtype is not None and np.dtype(dtype).kind in "iu":
        samples = np.floor(samples)
    samples = cast(samples, dtype)
    return (samples, step if intervals > 0 else np.nan) if retstep else samples


@implements("numpy.logspace")
def logspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    base: Scalar = 10.0,
    dtype: DType = None,
    axis: int = 0,
) -> Array:
    require_defaults("np.logspace", base=np.ndim(base) == 0)
    return cast(np.power(base, linspace(start, stop, num, endpoint, axis=axis)), dtype)


@implements("numpy.geomspace")
def geomspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    dtype: DType = None,
    axis: int = 0,
) -> Array:
    start, stop = np.asarray(start), np.asarray(stop)
    if np.any(start == 0) or np.any(stop == 0):
        raise ValueError("Geometric sequence cannot include zero")
    real = np.result_type(start, stop, np.dtype(dtype), 1.0)
    sign = np.sign(start.astype(real))
    first, last = start / sign, stop / sign
    samples = logspace(np.log10(first), np.log10(last), num, endpoint)
    if num > 0:
        samples[0] = first
    if num > 1 and endpoint:
        samples[-1] = last
    return cast(np.moveaxis(samples * sign, 0, axis), dtype)


@implements("numpy.meshgrid")
@keeps_types
def meshgrid(*xi: Array, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    ndim = len(xi)
    axes = (1, 0, *range(2, ndim)) if indexing == "xy" and ndim > 1 else tuple(range(ndim))
    grids: Any = [along(axes[k], ndim, flat(xi[k]))[(None,) * axes[k]] for k in range(ndim)]
    if not sparse:
        grids = np.broadcast_arrays(*grids)
    return tuple([grid.copy() if copy else grid for grid in grids])


@implements("numpy.indices")
def indices(dimensions: Shape, dtype: DType = int, sparse: bool = False) -> Any:
    ramps = [np.arange(length).astype(dtype) for length in checked_shape(dimensions)]
    grids = meshgrid(*ramps, sparse=sparse, indexing="ij")
    return grids if sparse else np.stack(grids) if len(grids) else np.zeros(0, dtype)


@implements("numpy.fromfunction")
def fromfunction(
    function: Callable[..., Any], shape: Shape, *, dtype: DType = float, **kwargs: Any
) -> Any:
    return function(*indices(shape, dtype), **kwargs)


@implements("numpy.vander")
def vander(x: Array, N: int | None = None, increasing: bool = False) -> Array:
    x = np.asarray(x)
    if x.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    columns = len(x) if N is None else N
    result = np.ones((len(x), columns), np.result_type(x.dtype, np.int64))
    powers = result if increasing else result[:, ::-1]
    for k in range(1, columns):
        powers[:, k] = powers[:, k - 1] * x
    return result
