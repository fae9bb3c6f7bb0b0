"""Matrices that are laid out from vectors or from blocks."""

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.arrays.axes import conjugated
from loopwise.library.intrinsics import Array
from loopwise.library.registry import implements
from loopwise.library.scipy.linalg.arguments import require_single


def _vector(function: str, x: Array) -> Array:
    x = np.atleast_1d(x)
    if x.ndim > 1:
        raise UnsupportedError(
            f"`scipy.linalg.{function}` cannot be compiled for a stack of vectors.",
            "Flatten its argument, or call it in a loop.",
        )
    return x


@implements("scipy.linalg.toeplitz")
def toeplitz(c: Array, r: Array = None) -> Array:
    c = _vector("toeplitz", c)
    r = conjugated(c) if r is None else _vector("toeplitz", r)
    offsets = np.arange(len(r)) - np.arange(len(c))[:, None]
    return np.concatenate((c[::-1], r[1:]))[len(c) - 1 + offsets]


@implements("scipy.linalg.hankel")
def hankel(c: Array, r: Array = None) -> Array:
    c = _vector("hankel", c)
    r = np.zeros_like(c) if r is None else _vector("hankel", r)
    return np.concatenate((c, r[1:]))[np.arange(len(c))[:, None] + np.arange(len(r))]


@implements("scipy.linalg.circulant")
def circulant(c: Array) -> Array:
    c = _vector("circulant", c)
    return c[np.arange(len(c))[:, None] - np.arange(len(c))]


@implements("scipy.linalg.block_diag")
def block_diag(*arrs: Array) -> Array:
    blocks = [np.atleast_2d(a) for a in arrs or ([],)]
    require_single("block_diag", *blocks)
    shape = sum([a.shape[0] for a in blocks]), sum([a.shape[1] for a in blocks])
    result, row, column = np.zeros(shape, np.result_type(*[a.dtype for a in blocks])), 0, 0
    for a in blocks:
        result[row : row + a.shape[0], column : column + a.shape[1]] = a
        row, column = row + a.shape[0], column + a.shape[1]
    return result
