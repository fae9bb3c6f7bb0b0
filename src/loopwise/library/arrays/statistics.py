"""Order statistics, by sorting, and covariances, in two passes."""

from typing import Any

import numpy as np

from loopwise.library.arrays.axes import ALL, conjugated, flat, many_axes, other_axes
from loopwise.library.arrays.operands import cast, deliver, inexact, operand
from loopwise.library.intrinsics import Array, Axes, DType, is_static, make_complex, refuse_example
from loopwise.library.registry import implements, require_defaults

METHODS = ("linear", "lower", "higher", "nearest", "midpoint")


def _sorted_rows(a: Array, axis: Axes, keepdims: bool) -> Array:
    """`a` with the axes to reduce merged into a last one, and sorted along it."""
    a = np.asarray(a)
    axes = many_axes(axis, a.ndim)
    kept = other_axes(axes, a.ndim)
    rows = flat(a) if len(kept) == 0 else np.transpose(a, kept + axes)
    if rows.ndim > len(kept) + 1:
        rows = rows.reshape((*rows.shape[: len(kept)], -1))
    rows = np.sort(rows)
    return rows[tuple([None if k in axes else ALL for k in range(a.ndim)])] if keepdims else rows


def _last_rank(rows: Array, skip_nan: bool) -> Array:
    """The position in each sorted row of the last element that counts."""
    if skip_nan:
        return np.maximum(np.count_nonzero(rows == rows, axis=-1) - 1, 0)
    return rows.shape[-1] - 1


def _ranked(rows: Array, rank: Array, skip_nan: bool) -> Array:
    """The element at `rank` in each sorted row, or else the NaN that ends the row."""
    if np.ndim(rank) == 0:
        value = rows[..., rank]
    else:
        rank = rank[(None,) * max(rows.ndim - 1 - rank.ndim, 0)][..., None]
        value = np.take_along_axis(rows[(None,) * (rank.ndim - rows.ndim)], rank, -1)[..., 0]
    if not skip_nan and rows.dtype.kind in "fc":
        value = np.where(rows[..., -1] == rows[..., -1], value, np.nan)
    return value[()]


def _median(skip_nan: bool) -> Any:
    def median(
        a: Array,
        axis: Axes = None,
        out: Array = None,
        overwrite_input: bool = False,
        keepdims: bool = False,
    ) -> Array:
        rows = inexact(_sorted_rows(a, axis, keepdims))
        if rows.shape[-1] == 0:
            return deliver(np.full(rows.shape[:-1], np.nan, rows.dtype)[()], out)
        last = _last_rank(rows, skip_nan)
        low, high = _ranked(rows, last // 2, skip_nan), _ranked(rows, (last + 1) // 2, skip_nan)
        middle = np.where(last % 2 == 0, low, (low + high) / 2)
        return deliver(middle + 0, out)  # NumPy takes a mean, which turns -0.0 into 0.0.

    return median


def _quantile(name: str, whole: int, skip_nan: bool) -> Any:
    """Quantiles on a scale from 0 to `whole`."""

    def quantile(
        a: Array,
        q: Array,
        axis: Axes = None,
        out: Array = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
    ) -> Array:
        require_defaults(f"np.{name.lower()}", method=method in METHODS)
        if np.iscomplexobj(a):
            raise TypeError("a must be an array of real numbers")
        if np.ndim(q) > 2:
            raise ValueError("q must be a scalar or 1d")
        if method == "linear" and whole == 1 and np.asarray(q).dtype.kind in "biu":
            method = "lower"  # The ends of the range are elements, and keep their dtype.
        rows, q = _sorted_rows(a, axis, keepdims), operand(q) / whole
        if not np.all((q >= 0) & (q <= 1)):
            raise ValueError(f"{name}s must be in the range [0, {whole}]")
        if skip_nan and rows.shape[-1] == 0:
            if np.ndim(q) or rows.dtype.kind != "f" or np.result_type(rows, q) != rows.dtype:
                refuse_example(
                    f"`np.nan{name.lower()}` of nothing has another dtype or shape here.",
                    "Test for an empty array first.",
                )
            return deliver(np.full(rows.shape[:-1], np.nan, rows.dtype)[()], out)
        last = _last_rank(rows, skip_nan)
        position = np.asarray(q)[(...,) + (None,) * (rows.ndim - 1)] * last

        def element(rank: Array) -> Array:
            return _ranked(rows, rank.astype(np.intp), skip_nan)

        below, above = np.floor(position), np.ceil(position)
        if method == "nearest":
            return deliver(element(np.rint(position)), out)
        if method in ("lower", "higher"):
            return deliver(element(below if method == "lower" else above), out)
        low, high = element(below), element(np.minimum(below + 1, last))
        weight = position - below if method == "linear" else (above - below) / 2
        weight, rise = cast(weight, np.result_type(rows, q)), high - low
        between = np.where(weight < 0.5, low + rise * weight, high - rise * (1 - weight))
        return deliver(between[()], out)

    return quantile


implements("numpy.median")(_median(skip_nan=False))
implements("numpy.nanmedian")(_median(skip_nan=True))
implements("numpy.quantile")(_quantile("Quantile", 1, skip_nan=False))
implements("numpy.nanquantile")(_quantile("Quantile", 1, skip_nan=True))
implements("numpy.percentile")(_quantile("Percentile", 100, skip_nan=False))
implements("numpy.nanpercentile")(_quantile("Percentile", 100, skip_nan=True))


def _variables(m: Array, rowvar: bool) -> Array:
    """`m` as a matrix with one variable to a row."""
    m = np.asarray(m)
    if m.ndim > 2:
        raise ValueError("m has more than 2 dimensions")
    return np.atleast_2d(m if rowvar else m.T)


def _is_one_row(y: Array) -> bool:
    """`np.cov` takes such a matrix, as its second argument, for one variable in any case."""
    if np.ndim(y) != 2 or len(y) != 1:
        return False
    if not is_static(len(y)):
        refuse_example(
            "`np.cov` does not transpose a `y` that has one row, as this one happens to.",
            "Transpose both arrays, and leave out `rowvar`.",
        )
    return True


@implements("numpy.cov")
def cov(
    m: Array,
    y: Array = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Array = None,
    aweights: Array = None,
    *,
    dtype: DType = None,
) -> Array:
    require_defaults("np.cov", fweights=fweights is None, aweights=aweights is None)
    data = _variables(m, rowvar)
    if y is not None:
        data = np.concatenate((data, _variables(y, rowvar or _is_one_row(y))))
    data = cast(data, np.result_type(data.dtype, np.float64) if dtype is None else dtype)
    if ddof is None:
        ddof = 0 if bias else 1
    elif ddof != int(ddof):
        raise ValueError("ddof must be integer")
    centred = data - np.mean(data, axis=1, keepdims=True)
    return np.squeeze(centred @ conjugated(centred).T / max(data.shape[1] - ddof, 0))


@implements("numpy.corrcoef")
def corrcoef(x: Array, y: Array = None, rowvar: bool = True, *, dtype: DType = None) -> Array:
    c = cov(x, y, rowvar, dtype=dtype)
    if c.ndim == 0:
        return c / c
    deviation = np.sqrt(np.diagonal(c).real)
    c = c / deviation[:, None] / deviation
    if c.dtype.kind == "c":
        return make_complex(np.clip(c.real, -1, 1), np.clip(c.imag, -1, 1))
    return np.clip(c, -1, 1)
