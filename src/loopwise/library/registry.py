"""Which library function stands in for which original.

Originals are named by dotted path ("numpy.linalg.solve", "builtins.sum"), so that registering one
imports nothing. "numpy.ndarray.sort" names a method; a method with no entry of its own uses the
NumPy function of the same name. "numpy.ufunc.outer" takes the ufunc as its first argument.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from loopwise.errors import UnsupportedError

Function = TypeVar("Function", bound=Callable[..., Any])

REPLACEMENTS: dict[str, Callable[..., Any]] = {}
"""For each original, a function with the same signature."""

UFUNC_LOOPS: dict[str, dict[str, Callable[..., Any]]] = {}
"""For each ufunc, its scalar function for each kind of input (see `elementwise`)."""

SCALAR_FUNCTIONS: set[Callable[..., Any]] = set()
"""The functions that are compiled once for each signature and then called, not traced anew."""

TYPE_KEEPERS: set[Callable[..., Any]] = set()
"""The functions whose joins keep unlike numbers apart, as a user's do."""

SLOPES: dict[str, tuple[Callable[..., Any] | None, ...]] = {}
"""For a ufunc or a subroutine, by dotted path: a rule for each argument (see `slopes.py`)."""

OWN_LOOP_SLOPES: dict[str, tuple[Callable[..., Any] | None, ...]] = {}
"""The same where SciPy's own loop runs. These rules must suit all its dtypes, complex ones too."""


def implements(*originals: str) -> Callable[[Function], Function]:
    """Compile the decorated function wherever one of `originals` is called."""

    def register(function: Function) -> Function:
        REPLACEMENTS.update(dict.fromkeys(originals, function))
        return function

    return register


def keeps_types(function: Function) -> Function:
    """For a function that takes many operands one at a time, and so can fork on each alone.

    Any other is traced whole for each combination of its operands' types that it asks about.
    """
    TYPE_KEEPERS.add(function)
    return function


def require_defaults(function: str, **are_default: bool) -> None:
    """Refuse each option of `function` that the caller has moved from its default."""
    for option in tuple(are_default):
        if not are_default[option]:
            raise UnsupportedError(
                f"`{function}` cannot be compiled with this `{option}`.",
                "The manual's list of functions says what compiles. For anything else, have Python "
                "make the call for each example, with lw.callback(fn, like).",
            )


def elementwise(*ufuncs: str, kinds: str = "f") -> Callable[[Function], Function]:
    """Make a function of NumPy scalars the loop of `ufuncs`; with none, a shared subroutine.

    The front end promotes, broadcasts and handles `out=`. It picks a loop by the kind of the first
    input in the signature that NumPy resolves, and casts the results to that signature's outputs:

    - "f": floats, which arrive as float64. "s": float32, as float32; without it "f" serves.
    - "c": complex numbers, which arrive as complex128.
    - "b", "i", "u": booleans, signed and unsigned integers, which arrive in their own dtype.

    The function returns a scalar or a tuple of them. It must be *total*: for any input whatever it
    ends, raises nothing and indexes in bounds. So it is compiled without checks, and calls to it
    may be shared, hoisted or run for lanes that discard the result.
    """

    def register(function: Function) -> Function:
        SCALAR_FUNCTIONS.add(function)
        for ufunc in ufuncs:
            UFUNC_LOOPS.setdefault(ufunc, {}).update(dict.fromkeys(kinds, function))
        return function

    return register


def loop(ufunc: str, formula: Callable[..., Any], kinds: str = "f") -> Callable[..., Any]:
    """`elementwise` for a lambda, which takes the name of its ufunc in the IR and in `SLOPES`."""
    formula.__name__ = ufunc.rpartition(".")[2]
    return elementwise(ufunc, kinds=kinds)(formula)
