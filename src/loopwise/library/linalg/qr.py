"""The QR factorization, by Householder's reflections with LAPACK's signs.

Unlike those of `reflections.py`, these are differentiated as they are written.
"""

from typing import Any

import numpy as np
from numpy.linalg._linalg import QRResult

from loopwise.library.arrays.axes import conjugated, each_index
from loopwise.library.intrinsics import Array, Scalar, derivative_order
from loopwise.library.linalg import lapack
from loopwise.library.linalg.matrices import (
    as_constant,
    largest_or_one,
    matrices,
    with_slope,
    working_copy,
)
from loopwise.library.linalg.perturbation import rounding
from loopwise.library.registry import implements, require_defaults


def householder(a: Array, columns: int) -> Array:
    """Overwrite `a` with R, and return the first `columns` of Q.

    LAPACK skips a column that is already reduced. Here it is reflected and then negated, which
    comes to the same and has the right derivative.
    """
    m, n = a.shape
    count, rows = min(m, n), np.arange(m)
    normals, weights = np.zeros((count, m), a.dtype), np.zeros(count, a.dtype)
    signs = np.ones(columns)
    for k in range(count):
        head, tail = a[k, k], np.where(rows > k, a[:, k], 0)
        is_reduced = np.all(tail == 0) and head.imag == 0
        if not is_reduced or ((k < m - 1 or a.dtype.kind == "c") and 0 < abs(head) < np.inf):
            column = np.where(rows == k, head, tail)
            scale = largest_or_one(column)
            image = -np.copysign(scale * np.linalg.norm(column / scale), head.real)
            normal, weight = np.where(rows == k, 1, tail / (head - image)), (image - head) / image
            _reflect_corner(a, k, normal, conjugated(weight))
            a[:, k] = np.where(rows < k, a[:, k], np.where(rows == k, image, 0))
            normals[k], weights[k] = normal, weight
            if is_reduced:
                a[k], signs[k] = 0 - a[k], -1
    q = np.where(np.eye(m, columns, dtype=bool), signs, 0).astype(a.dtype)
    for k in range(count - 1, -1, -1):
        _reflect_corner(q, k, normals[k], weights[k])
    return q


def _reflect_corner(a: Array, k: int, normal: Array, weight: Scalar) -> None:
    """Only `a[k:, k:]` takes part, so that a NaN spreads no further than in LAPACK."""
    corner = (np.arange(a.shape[0]) >= k)[:, None] & (np.arange(a.shape[1]) >= k)
    change = weight * normal[:, None] * (conjugated(normal) @ np.where(corner, a, 0))
    a -= np.where(corner, change, 0)


def _qr(a: Array, columns: int) -> tuple[Array, Array]:
    if lapack.suits(a, lapack.ELIMINATED_IN_LANES):
        q, r = as_constant(lapack.qr, a, columns)
        if not derivative_order():
            return q, r
        if columns == a.shape[1] and np.all(np.abs(np.diagonal(r)) > rounding(r)):
            return with_slope((q, r), lapack.qr_slopes, a)
    r = a.copy()
    return householder(r, columns), r[:columns]


@implements("numpy.linalg.qr")
def qr(a: Array, mode: str = "reduced") -> Any:
    require_defaults("np.linalg.qr", mode=mode in ("reduced", "complete", "r"))
    a = matrices(a)
    inner = a.shape[-2] if mode == "complete" else min(a.shape[-2:])
    q = np.empty((*a.shape[:-1], inner), a.dtype)
    r = np.empty((*a.shape[:-2], inner, a.shape[-1]), a.dtype)
    for index in each_index(a.shape[:-2]):
        q[index], r[index] = _qr(working_copy(a[index]), inner)
    return r if mode == "r" else QRResult(q, r)
