"""Random numbers, as for dropout. They differ from run to run, so they do not compile."""

from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.graph.operations.arguments import integers
from loopwise.graph.operations.registry import operation
from loopwise.library.intrinsics import Array


def _generator(seed: int, seed2: int) -> Any:
    if seed or seed2:
        raise UnsupportedError("TensorFlow's seeded random streams are not reproduced.")
    return np.random.default_rng()


@operation("RandomUniform", "T -> dtype", stateful=True)
def uniform(shape: Array, *, dtype: Any, seed: int = 0, seed2: int = 0) -> Array:
    """Multiples of the dtype's epsilon, so that rounding cannot give 1."""
    steps = 2 ** np.finfo(dtype).nmant
    return (_generator(seed, seed2).integers(steps, size=integers(shape)) / steps).astype(dtype)


@operation("RandomStandardNormal", "T -> dtype", stateful=True)
def standard_normal(shape: Array, *, dtype: Any, seed: int = 0, seed2: int = 0) -> Array:
    return _generator(seed, seed2).standard_normal(integers(shape)).astype(dtype)
