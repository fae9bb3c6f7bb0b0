"""What the front end does in place of each function that it knows.

A *native* runs in the front end, on stand-ins, and emits IR. A *replacement* is plain Python from
the library, which is interpreted like the user's own code.
"""

import functools
import importlib
import inspect
import pkgutil
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from loopwise import library
from loopwise.errors import UnsupportedError
from loopwise.frontend.objects import protocol
from loopwise.frontend.trace import control
from loopwise.ir import DType
from loopwise.library import registry, scipy
from loopwise.library.intrinsics import Adapter

T = TypeVar("T")
Function = TypeVar("Function", bound=Callable[..., Any])

NATIVES: dict[str, Callable[..., Any]] = {}
LAID_OUT_LIKE = "loopwise.laid_out_like"
"""The native that gives the results of a replacement NumPy's layouts."""

_REPLACED_MODULES = {
    "builtins",
    "cmath",
    "math",
    "numpy",
    "scipy",
    "_bisect",
    "_functools",
    "functools",
    "_heapq",
    "collections",
    "heapq",
    "itertools",
    "_operator",
    "operator",
    "random",
    "statistics",
}
_SCIPY = tuple(f"scipy.{part.name}" for part in pkgutil.iter_modules(scipy.__path__) if part.ispkg)
_OPTIONAL_MODULES = "numpy.random", "numpy.polynomial", "logging", "numba", *_SCIPY
"""Slow to import. The user cannot be calling a function of one that is not imported."""
_FIRST = "elementary", "python", "arrays"
_PARTS = (part.name for part in pkgutil.iter_modules(library.__path__) if part.name != "scipy")
_unloaded = [*dict.fromkeys((*_FIRST, *_PARTS, *_SCIPY))]


def native(*originals: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        NATIVES.update(dict.fromkeys(originals, control.forks(function)))
        return function

    return register


def _load(part: str) -> None:
    if part in _unloaded:
        _unloaded.remove(part)
        package = importlib.import_module(f"{library.__name__}.{part}")
        for module in pkgutil.walk_packages(
            getattr(package, "__path__", []), f"{package.__name__}."
        ):
            importlib.import_module(module.name)


def _search(find: Callable[[], T | None], name: str = "") -> T | None:
    """Import parts of the library until `find` succeeds: the likeliest for `name` first."""
    if (found := find()) is not None or not _unloaded:
        return found
    home = ".".join(name.split(".")[:2])
    for part in dict.fromkeys((*[home] * (home in _SCIPY), *_unloaded)):
        if part in _unloaded and (part not in _SCIPY or (part == home and part in sys.modules)):
            _load(part)
            if (found := find()) is not None:
                break
    return found


def adapter_of(kind: type) -> type | None:
    """The library's class that has the methods for instances of one of SciPy's."""
    home = ".".join(kind.__module__.split(".")[:2])
    if home in _SCIPY:
        _load(home)
    return Adapter.classes.get(kind)


def is_known(name: str) -> bool:
    """Whether there is a native or a replacement of this name."""
    return name in NATIVES or replacement(name) is not None


def replacement(name: str) -> Callable[..., Any] | None:
    return _search(lambda: registry.REPLACEMENTS.get(name), name)


def call(name: str, /, *args: object, **kwargs: object) -> Any:
    """Call the native or the replacement of this name."""
    if not (function := NATIVES.get(name)):
        return call_replacement(name, *args, **kwargs)
    try:
        return function(*args, **kwargs)
    except TypeError:
        try:
            inspect.signature(function).bind(*args, **kwargs)
        except TypeError as error:
            raise UnsupportedError(f"This call of `{name}` cannot be compiled: {error}.") from None
        raise


def call_replacement(name: str, /, *args: object, **kwargs: object) -> Any:
    run = functools.partial(protocol.call, replacement(name), *args, **kwargs)
    if not name.startswith(("numpy.", "scipy.")):
        return run()
    return NATIVES[LAID_OUT_LIKE]((*args, *kwargs.values()), run)


def load_library() -> None:
    for name in _SCIPY:
        importlib.import_module(name)
    while _unloaded:
        _load(_unloaded[0])


def name_of(function: object) -> str | None:
    """The dotted name of the native or the replacement for `function`, if it has one."""
    imported = tuple(name in sys.modules for name in _OPTIONAL_MODULES)

    def find() -> str | None:
        return _names(imported, len(registry.REPLACEMENTS) + len(NATIVES)).get(id(function))

    if isinstance(function, np.ufunc):
        return _search(find) if function.signature else None
    if isinstance(function, type) and issubclass(function, np.generic | BaseException):
        return None
    module = str(getattr(function, "__module__", None))
    return _search(find, module) if module.partition(".")[0] in _REPLACED_MODULES else find()


@functools.lru_cache(maxsize=1)
def _names(imported: tuple[bool, ...], registered: int) -> dict[int, str]:
    """By the identity of the original. The arguments only tell when this is out of date."""
    originals = ((_original(name), name) for name in (*registry.REPLACEMENTS, *NATIVES))
    lasting = ((x, name) for x, name in originals if x is not None and x is _original(name))
    return {id(original): name for original, name in lasting}


def _original(name: str) -> Any:
    if any(name.startswith(module) and module not in sys.modules for module in _OPTIONAL_MODULES):
        return None
    root, *parts = name.split(".")
    found: Any = importlib.import_module(root)
    for part in parts:
        found = getattr(found, part, None)
    return found


@functools.cache
def loop_of(ufunc: np.ufunc, dtype: DType) -> tuple[Callable[..., Any], str] | None:
    """The library's loop for a ufunc, under any of its names, and the kind that it is for."""

    def find() -> tuple[Callable[..., Any], str] | None:
        for name, loops in registry.UFUNC_LOOPS.items():
            for kind in "sf" if dtype == np.float32 else dtype.kind:
                if kind in loops and _original(name) is ufunc:
                    return loops[kind], kind
        return None

    return _search(find, "" if ufunc.__name__ in vars(np) else "scipy.special")


def slopes_of(function: Callable[..., Any]) -> Sequence[Callable[..., Any] | None] | None:
    """The derivative rules for a scalar function of the library: its own, or its ufunc's."""
    _load("slopes")
    _load(function.__module__.removeprefix(f"{library.__name__}.").partition(".")[0])
    names = (name for name, loops in registry.UFUNC_LOOPS.items() if function in loops.values())
    keys = (f"{function.__module__}.{function.__name__}", *names)
    return next((registry.SLOPES[key] for key in keys if key in registry.SLOPES), None)


def is_special_function(ufunc: np.ufunc) -> bool:
    """Whether it is one of SciPy's, the private ones behind its Python functions included."""
    homes = (sys.modules.get(name) for name in ("scipy.special", "scipy.special._ufuncs"))
    return any(getattr(home, ufunc.__name__, None) is ufunc for home in homes)


def slopes_of_ufunc(ufunc: np.ufunc) -> Sequence[Callable[..., Any] | None] | None:
    _load("scipy.special")
    rules = registry.OWN_LOOP_SLOPES
    return next((rules[name] for name in rules if _original(name) is ufunc), None)
