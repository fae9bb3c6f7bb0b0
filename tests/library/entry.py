"""One row of the function table, which drives both `test_table.py` and `docs/functions.md`.

Each module in `table/` has a `TITLE` and a list of `ENTRIES`.
"""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Entry:
    """`vmap(call)(*args)` must give what the plain loop gives: dtypes, shapes, values, errors.

    With neither `ulp` nor `rtol` the values are equal. NaNs and infinities always match, and so do
    the signs of zeros, except under `rtol` or `exact`.
    """

    names: str
    """The originals that `call` uses, as dotted paths with spaces between them."""
    call: Callable
    """A function of one example, written as a user would, with the original functions."""
    args: tuple
    """Arrays with one example to a row, edge values included."""
    ulp: float = 0
    """The bound on each element's error, in units in the last place (of the modulus if complex)."""
    rtol: float = 0
    """Or the bound relative to the largest finite magnitude in an example's result, or to 1."""
    exact: Callable | None = None
    """An mpmath function to measure against, where the original is itself off by too much."""
    raises: bool = False
    """Whether some example raises. Then the class, the message and the example must match."""
    python: tuple = (3, 11)
    """The first version of Python that can run `call`."""
    note: str = ""
    """A limit that users should know, for the docs."""
