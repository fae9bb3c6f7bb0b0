"""Calling the C code of NumPy and SciPy, where `is_hosted()`. See `ops/routines.py`."""

from typing import Any, NamedTuple

import numpy as np

from loopwise.library.intrinsics import Array, DType, Shape, routine


class Written(NamedTuple):
    """An argument that the routine overwrites. It gets a copy, which is then a result."""

    initial: Array


def blank(shape: Shape, dtype: DType = float) -> Written:
    """Room for a result, or to work in."""
    return Written(np.empty(shape, dtype))


def call(family: str, name: str, *arguments: Any, options: str = "") -> tuple[Array, ...]:
    """The last values of the `Written` arguments."""
    written = tuple([k for k, x in enumerate(arguments) if isinstance(x, Written)])
    operands = [x.initial if isinstance(x, Written) else x for x in arguments]
    return routine(family, name, options, written, *operands)
