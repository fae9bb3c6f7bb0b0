"""What the front end does in place of each function that it knows.

A *native* runs in the front end, on stand-ins, and emits IR. A *replacement* is plain Python from
the library, which is interpreted like the user's own code.
"""

from __future__ import annotations

import functools
import importlib
import pkgutil
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from loopwise import library
from loopwise.library import registry

Function = TypeVar("Function", bound=Callable[..., Any])

NATIVES: dict[str, Callable[..., Any]] = {}
_ROOTS = ("builtins", "cmath", "copy", "dataclasses", "functools", "itertools", "math", "operator")
_MODULES = ("numpy.random", "numpy.polynomial", "scipy.special")
"""Those that the user may or may not have imported."""


def native(*originals: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        NATIVES.update(dict.fromkeys(originals, function))
        return function

    return register


@functools.cache
def load_library() -> None:
    for module in pkgutil.iter_modules(library.__path__):
        importlib.import_module(f"{library.__name__}.{module.name}")
    for name in _ROOTS:
        importlib.import_module(name)


def name_of(function: Any) -> str | None:
    """The dotted name under which `function` is known, if it is."""
    return _names(tuple(name in sys.modules for name in _MODULES)).get(id(function))


@functools.cache
def _names(imported: tuple[bool, ...]) -> dict[int, str]:
    load_library()
    found: dict[int, str] = {}
    absent = tuple(name for name, present in zip(_MODULES, imported, strict=True) if not present)
    for name in (*NATIVES, *registry.REPLACEMENTS, *registry.UFUNC_LOOPS):
        if not name.startswith(absent):
            root, *parts = name.split(".")
            target = functools.reduce(
                lambda x, part: getattr(x, part, None), parts, sys.modules[root]
            )
            if target is not None:
                found.setdefault(id(target), name)
    return found


@functools.cache
def loops_of(ufunc: Any) -> dict[str, Callable[..., Any]]:
    """The library's loops for a ufunc, under any of its names."""
    loops = {}
    for name, by_kind in registry.UFUNC_LOOPS.items():
        module, _, last = name.rpartition(".")
        if getattr(sys.modules.get(module), last, None) is ufunc:
            loops.update(by_kind)
    return loops
