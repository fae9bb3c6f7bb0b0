"""SciPy's conventions for the lengths, axes and options of a transform."""

from typing import Any

import numpy as np

from loopwise.library.arrays.axes import as_tuple
from loopwise.library.fourier.transforms import NORMS
from loopwise.library.intrinsics import Array, Axes, Shape, static


def checked_length(n: Any) -> int:
    if not isinstance(n, (int, np.integer)):
        raise TypeError("the number of data points must be an integer")
    if n < 1:
        raise ValueError(f"invalid number of data points ({n}) specified")
    return int(n)


def checked_norm(norm: Any, workers: Any) -> Any:
    """`norm` as a constant. One thread does an example's work, whatever `workers` allows."""
    if static(norm) not in NORMS:
        raise ValueError(f'Invalid norm value {norm!r}, should be "backward", "ortho" or "forward"')
    if workers is not None and workers == 0:
        raise ValueError("workers must not be zero")
    return static(norm)


def sizes_and_axes(x: Array, s: Shape, axes: Axes) -> tuple[list[int], tuple[int, ...]]:
    """The length to transform along each axis, and those axes as non-negative constants."""
    if axes is None:
        count = x.ndim if s is None else len(as_tuple(s))
        if count > x.ndim:
            raise ValueError("shape requires more axes than are present")
        axes = range(x.ndim - count, x.ndim)
    given = [static(axis) for axis in as_tuple(axes)]
    if any(not -x.ndim <= axis < x.ndim for axis in given):
        raise ValueError("axes exceeds dimensionality of input")
    found = tuple([axis % x.ndim for axis in given])
    if any(found.count(axis) > 1 for axis in found):
        raise ValueError("all axes must be unique")
    sizes = [x.shape[axis] for axis in found]
    if s is not None:
        if len(as_tuple(s)) != len(found):
            raise ValueError("when given, axes and shape arguments have to be of the same length")
        sizes = [whole if n == -1 else n for n, whole in zip(as_tuple(s), sizes, strict=True)]
    return [checked_length(n) for n in sizes], found
