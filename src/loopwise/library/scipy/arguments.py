"""The conventions for arguments that all of SciPy's parts share."""

from typing import Any

import numpy as np

from loopwise.library.intrinsics import Array


def as_arguments(args: Any) -> tuple[Any, ...]:
    """The `args` for the user's function. Anything but a tuple is one argument."""
    return args if isinstance(args, tuple) else (args,)


def require_finite(*arrays: Array) -> None:
    for a in arrays:
        if not np.all(np.isfinite(a)):
            raise ValueError("array must not contain infs or NaNs")
