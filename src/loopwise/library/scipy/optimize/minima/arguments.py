"""What the minimizers share in reading their arguments."""

import warnings
from typing import Any

import numpy as np
from scipy import optimize

from loopwise.errors import UnsupportedError
from loopwise.library.intrinsics import Adapter, Array, Scalar, static
from loopwise.library.registry import implements


@implements("scipy.optimize.Bounds")
class Bounds(Adapter):
    original = optimize.Bounds

    def __init__(self, lb: Array = -np.inf, ub: Array = np.inf, keep_feasible: Any = False) -> None:
        parts = np.atleast_1d(lb), np.atleast_1d(ub), np.atleast_1d(keep_feasible)
        try:
            self.lb, self.ub, self.keep_feasible = np.broadcast_arrays(*parts)
        except ValueError:
            raise ValueError("`lb`, `ub`, and `keep_feasible` must be broadcastable.") from None

    def residual(self, x: Array) -> tuple[Array, Array]:
        return x - self.lb, self.ub - x


def _limits(pairs: Any, side: int, missing: float) -> Array:
    if isinstance(pairs, np.ndarray):
        return pairs[:, side]
    return np.array([missing if pair[side] is None else pair[side] for pair in pairs])


def read_bounds(bounds: Any, size: int) -> tuple[Array, Array]:
    """The lower and the upper limit of each variable, from pairs or from a `Bounds`."""
    if isinstance(bounds, optimize.Bounds):
        lower, upper = np.asarray(bounds.lb), np.asarray(bounds.ub)
    else:
        pairs = bounds if isinstance(bounds, np.ndarray | list | tuple) else list(bounds)
        lower, upper = _limits(pairs, 0, -np.inf), _limits(pairs, 1, np.inf)
    if lower.size != size and lower.size != 1:
        raise ValueError("The number of bounds is not compatible with the length of `x0`.")
    lower, upper = np.zeros(size) + lower.ravel(), np.zeros(size) + upper.ravel()
    if np.any(lower > upper):
        raise ValueError("An upper bound is less than the corresponding lower bound.")
    return lower, upper


def method_name(
    function: str, method: Any, known: tuple[str, ...], lacking: tuple[str, ...]
) -> str:
    """`method` in lower case, if it is `known`. SciPy also has those that are `lacking`."""
    name = static(method).lower() if isinstance(method, str) else None
    if name is None or name in lacking:
        given = "a function as its `method`" if name is None else f"`method={method!r}`"
        raise UnsupportedError(
            f"`{function}` cannot be compiled with {given}.", f"Use one of {', '.join(known)}."
        )
    if name not in known:
        raise ValueError(f"Unknown solver {method}")
    return name


def warn_of_unknown(options: dict[str, Any]) -> None:
    """For the options that SciPy's solver does not have either."""
    if options:
        names = ", ".join(tuple(options))
        warnings.warn(f"Unknown solver options: {names}", optimize.OptimizeWarning, stacklevel=4)


def in_double_precision(x: Array, what: str) -> Array:
    """`x` as float64. SciPy would go on in a narrower float, with quite other results."""
    x = np.asarray(x)
    if x.dtype.kind == "c" or x.dtype == np.float32:
        raise UnsupportedError(
            f"A solver cannot be compiled with {what} in {x.dtype.name}.", "Convert it to float64."
        )
    return x.astype(np.float64)


def as_cost(value: Array) -> Scalar:
    """What a function to minimize has returned, as one float64."""
    value = in_double_precision(value, "the value of its function")
    if value.size != 1:
        raise ValueError("The user-provided objective function must return a scalar value.")
    return value.reshape(1)[0]
