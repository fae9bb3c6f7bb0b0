"""Factorizations of large matrices, which go to LAPACK where nothing has to see inside them.

Lanes and derivatives do, so they use the library's loops, as do small matrices.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from loopwise import nests, ops
from loopwise.frontend.numpy import shapes
from loopwise.frontend.objects import constants, values
from loopwise.frontend.objects.values import Array
from loopwise.frontend.trace import containers, failures, state
from loopwise.ir import Message, Type

LARGE_MATRIX = 24
"""The rows and columns from which LAPACK repays a call through Python."""

_ROUTINES = "cholesky det eigh eigvalsh inv pinv qr slogdet solve svd svdvals"
_NAMES = {f"numpy.linalg.{name}" for name in _ROUTINES.split()}


def applies(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    trace = state.current()
    if name not in _NAMES or trace.examples or trace.differentiations or not args:
        return False
    if trace.captures.symbols:  # They are computed where Python cannot be called.
        return False
    arrays = [x for x in args if isinstance(x, Array)]
    options = [x for x in args if not isinstance(x, Array)]
    if (
        not isinstance(args[0], Array)
        or args[0].ndim < 2
        or not containers.is_concrete((options, kwargs))
    ):
        return False
    sides = [shapes.pinned(size) for size in args[0].dims[-2:]]
    if not all(isinstance(size, int) and size >= LARGE_MATRIX for size in sides):
        return False
    return all(isinstance(shapes.pinned(size), int) for x in arrays for size in x.dims)


def call(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Call NumPy's own function at run time. A call on identity matrices gives its result types."""
    operands = [x.read() for x in args if isinstance(x, Array)]
    fixed = [None if isinstance(x, Array) else (x,) for x in args]

    def run(arrays: Sequence[Any]) -> Any:
        given = iter(arrays)
        with np.errstate(all="ignore"):
            return function(*(x[0] if x else next(given) for x in fixed), **kwargs)

    all_shapes: list[Any] = [x.shape for x in operands]
    samples = [np.zeros(shape, x.dtype) for x, shape in zip(operands, all_shapes, strict=True)]
    samples[0][...] = np.eye(*all_shapes[0][-2:])
    sample = failures.attempt(run, samples)
    types = [Type(x.dtype, x.shape) for x in nests.leaves(sample)]
    location = state.current().builder.location
    routine = Message(function.__name__, lambda arrays: [*nests.leaves(run(arrays))], location)
    results = iter(ops.foreign(routine, operands, types))
    return constants.new(nests.map_leaves(lambda _: values.result(next(results)), sample))
