"""Whose code a function, class or module is. That decides how the compiler treats it."""

from __future__ import annotations

import enum
import functools
import types


class Provenance(enum.Enum):
    USER = enum.auto()
    """Interpreted, with a guard on all that it reads from outside."""
    TRUSTED = enum.auto()
    """Part of Python, NumPy or SciPy, whose modules and classes are taken never to change."""
    LIBRARY = enum.auto()
    """Ours, and written to be interpreted. It needs no guards, and errors blame its caller."""
    COMPILER = enum.auto()
    """Ours, and run as it stands, on stand-ins."""

    @property
    def is_ours(self) -> bool:
        return self in (Provenance.LIBRARY, Provenance.COMPILER)


_PACKAGES = {
    **dict.fromkeys(("builtins", "cmath", "itertools", "math"), Provenance.TRUSTED),
    **dict.fromkeys(("numpy", "scipy"), Provenance.TRUSTED),
    "loopwise": Provenance.COMPILER,
    "loopwise.library": Provenance.LIBRARY,
    "loopwise.graph": Provenance.LIBRARY,
    "loopwise.graph.raising": Provenance.COMPILER,
}
"""The innermost package that is listed decides."""


def provenance(x: object) -> Provenance:
    """Of a function, a class or a module; or of the class of anything else."""
    if isinstance(x, types.FunctionType):  # `functools.wraps` copies another's `__module__`.
        return of_module(str(x.__globals__.get("__name__")))
    if isinstance(x, types.ModuleType):
        return of_module(x.__name__)
    return of_module(str((x if isinstance(x, type) else type(x)).__module__))


@functools.cache
def of_module(name: str) -> Provenance:
    return _PACKAGES.get(name) or (of_module(name.rpartition(".")[0]) if name else Provenance.USER)
