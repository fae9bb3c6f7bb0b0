"""What the derivative rules of SciPy's own loops share.

The rules have the form that `library/slopes.py` describes, and take the dtypes of the loop, complex
ones included. Each is an identity from the DLMF that holds in a neighbourhood and calls only
functions that have rules, so higher derivatives follow. Where an identity breaks down, it gives
infinity or NaN.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

import loopwise.library.special.slopes  # noqa: F401
from loopwise.errors import UnsupportedError
from loopwise.library.intrinsics import Scalar
from loopwise.library.registry import OWN_LOOP_SLOPES, SLOPES

Rule: TypeAlias = Callable[..., Any]


def give_slopes(**rules: tuple[Rule | None, ...]) -> None:
    """For ufuncs of `scipy.special`, by name. The private ones are in a module of their own."""
    for name, own in rules.items():
        OWN_LOOP_SLOPES[f"scipy.special.{'_ufuncs.' * name.startswith('_')}{name}"] = own


def library_slopes(name: str) -> tuple[Rule, ...]:
    """The rules of one of the library's own loops. All but plain formulas need float64."""
    return tuple(rule for rule in SLOPES[name] if rule)


def require_real(x: Scalar, name: str) -> None:
    if x.dtype.kind == "c":
        raise UnsupportedError(
            f"`{name}` has no derivative for complex arguments.",
            "Hold them constant with `lw.stop_gradient`.",
        )


def whole(n: Scalar) -> Scalar:
    """As a float, an argument that SciPy truncates to an integer."""
    return np.trunc(np.float64(n))
