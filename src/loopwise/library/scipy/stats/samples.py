"""SciPy's `axis`, `nan_policy` and `keepdims`, around a statistic that is written for vectors.

The statistic sees float64, and its results are rounded to the dtype of the samples.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.arrays.axes import axis_last, each_index, flat, one_axis
from loopwise.library.arrays.operands import operand
from loopwise.library.intrinsics import Array, DType, Scalar, static
from loopwise.library.scipy.stats.families import floats

TOO_SMALL = "One or more sample arguments is too small; all returned values will be NaN."


def float_type(*samples: Array) -> DType:
    return np.result_type(*[operand(x) for x in samples], 1.0)


def check_policy(nan_policy: str, *samples: Array) -> str:
    nan_policy = static(nan_policy)
    if nan_policy not in ("propagate", "omit", "raise"):
        raise ValueError("nan_policy must be one of {'propagate', 'raise', 'omit'}")
    for x in samples:
        if nan_policy == "raise" and has_nan(x):
            raise ValueError("The input contains nan values")
    return nan_policy


def has_nan(x: Array) -> Scalar:
    return np.any(x != x)


def deviations(x: Array) -> Array:
    """From the mean. Those of equal numbers are exactly zero."""
    shifted = x - x[0]
    return shifted - np.mean(shifted)


def _without_nan(vectors: list[Array], is_paired: bool) -> list[Array]:
    if not is_paired:
        return [x[x == x] for x in vectors]
    kept = vectors[0] == vectors[0]
    for x in vectors[1:]:
        kept = kept & (x == x)
    return [x[kept] for x in vectors]


def _rows(samples: tuple[Array, ...], axis: int | None, is_paired: bool) -> tuple[list[Array], int]:
    """The samples with `axis` last and the others broadcast, and how many axes they had."""
    if isinstance(axis, tuple | list):
        raise UnsupportedError(
            "This function of `scipy.stats` cannot be compiled with several axes in `axis`.",
            "Reshape them into one.",
        )
    arrays = [np.atleast_1d(floats(x)) for x in samples]
    ndim = max([x.ndim for x in arrays])
    if axis is None:
        arrays = [flat(x) for x in arrays]
    else:
        arrays = [axis_last(x[(None,) * (ndim - x.ndim)], one_axis(axis, ndim)) for x in arrays]
    if is_paired and len(arrays) > 1:
        return list(np.broadcast_arrays(*arrays)), ndim
    if arrays[0].ndim > 1 and len(arrays) > 1:
        batch = np.broadcast_arrays(*[np.empty(x.shape[:-1], bool) for x in arrays])[0].shape
        arrays = [np.broadcast_to(x, (*batch, x.shape[-1])) for x in arrays]
    return arrays, ndim


def reduce(
    statistic: Callable[..., Any],
    samples: tuple[Array, ...],
    axis: int | None,
    nan_policy: str,
    keepdims: bool = False,
    *,
    count: int = 1,
    least: int = 1,
    is_paired: bool = True,
    dtype: DType = None,
) -> tuple[Array, ...]:
    """The `count` numbers that `statistic` gives, or NaNs if a sample has fewer than `least`."""
    rows, ndim = _rows(samples, axis, is_paired)
    nan_policy = check_policy(nan_policy, *rows)
    dtype = float_type(*samples) if dtype is None else dtype

    def of_vectors(vectors: list[Array]) -> list[Scalar]:
        if nan_policy == "omit":
            vectors = _without_nan(vectors, is_paired)
        if min([len(x) for x in vectors]) < least:
            warnings.warn(TOO_SMALL, RuntimeWarning, stacklevel=2)
            return [np.float64(np.nan)] * count
        found = statistic(*vectors)
        return [np.float64(x) for x in (found if count > 1 else (found,))]

    batch = rows[0].shape[:-1]
    if len(batch) == 0:
        results = of_vectors(rows)
    else:
        results = [np.empty(batch) for _ in tuple(range(count))]
        for index in each_index(batch):
            found = of_vectors([x[index] for x in rows])
            for k in tuple(range(count)):
                results[k][index] = found[k]
    if static(keepdims):
        axes = tuple(range(ndim)) if axis is None else one_axis(axis, ndim)
        results = [np.expand_dims(x, axes) for x in results]
    return tuple([x.astype(dtype) for x in results])
