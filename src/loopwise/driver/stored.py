"""Shortcuts on disk, so that a later process runs neither the front end nor LLVM.

An entry has the guards, the machine code and the recipe for the result. Its name only finds it: the
guards decide whether it applies, as they do within a process. So it is stored only if all that they
name means the same in any process. That leaves out the user's own classes, which guards take to
stay as they are, and whatever depends on the salt of Python's hashes.

The messages of failures are not stored. A call that fails takes the general way, to raise.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import io
import marshal
import pickle
import sys
import types
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from loopwise import frontend
from loopwise.driver import disk_cache, shortcuts
from loopwise.driver.options import Options
from loopwise.ir import Message
from loopwise.provenance import Provenance, of_module

if TYPE_CHECKING:
    from loopwise.backends.native import Loaded

_PLAIN = int, float, complex, str, bytes, types.NoneType, np.dtype, np.generic, np.ndarray
_UNNAMED = {x: name for name, x in vars(types).items() if name.endswith("Type")}
"""The built-in classes that `builtins` lacks."""
_UFUNCS = "numpy", "numpy.linalg._umath_linalg", "scipy.special", "scipy.special._ufuncs"
_UNSTEADY = {"hash", "__hash__", "id"}
_FUNCTIONS = type, types.FunctionType, types.BuiltinFunctionType, np.ufunc, type(np.sum)


def name_of(function: Any, args: tuple[Any, ...], options: Options) -> str:
    kinds = [
        (x.dtype.str, x.shape[1:]) if type(x) is np.ndarray else type(x).__name__ for x in args
    ]
    scipy = getattr(sys.modules.get("scipy"), "__version__", None)
    return repr((_describe(function), kinds, options.code_key, _versions(), scipy))


def _describe(function: Any) -> object:
    if isinstance(function, functools.partial):
        return [_describe(x) for x in (function.func, *function.args)]
    if type(function) is types.FunctionType:
        return (
            function.__code__.co_filename,
            function.__code__.co_qualname,
            function.__code__.co_firstlineno,
        )
    if isinstance(function, int | str | tuple | types.NoneType):
        return [*map(_describe, function)] if isinstance(function, tuple) else function
    inner = getattr(function, "_traced", None) if callable(function) else None
    return _describe(inner) if inner else type(function).__name__


@functools.cache
def _versions() -> str:
    """Those of our own files too, which change without a release where they are worked on."""
    from loopwise.backends.llvm.target import host

    files = sorted(x for x in Path(__file__).parents[1].rglob("*") if x.suffix in (".py", ".ll"))
    stamps = [(x.name, (status := x.stat()).st_size, status.st_mtime_ns) for x in files]
    return hashlib.sha256(repr((sys.version, np.__version__, host(), stamps)).encode()).hexdigest()


def save(name: str, translation: frontend.Translation, loaded: Loaded) -> None:
    fetching, file = translation.fetching, io.BytesIO()
    is_portable = translation.is_portable and loaded.image.is_portable
    if fetching and is_portable and all(map(_is_constant, fetching.constants.values())):
        with contextlib.suppress(pickle.PicklingError, AttributeError):  # A closure gives that.
            _Pickler(file).dump((fetching, translation.recipe, loaded.image))
            disk_cache.write(name, file.getvalue())


def _is_constant(x: object) -> bool:
    """Whether a guard could not tell it from a copy, or it has a name."""
    if isinstance(x, tuple):
        return all(map(_is_constant, x))
    if isinstance(x, types.BuiltinFunctionType):
        return isinstance(x.__self__, types.ModuleType)
    return isinstance(x, (*_PLAIN, *_FUNCTIONS, types.ModuleType, types.CodeType))


def load(name: str, *call: Any) -> tuple[frontend.Fetcher, shortcuts.Binder] | None:
    """If there is an entry, and its guards hold for a function and its arguments."""
    if (entry := disk_cache.read(name)) is None:
        return None
    try:
        stored, recipe, image = pickle.loads(entry)
    except (AttributeError, ImportError, KeyError):  # It names what this process does not have.
        return None
    if not (fetching := stored.adopted(*call)):
        return None
    return fetching.fetcher(), shortcuts.binder(fetching, recipe, image.load(disk_cache.cached))


class _Pickler(pickle.Pickler):
    def reducer_override(self, x: Any) -> Any:
        """It is not asked about numbers, strings and the built-in containers."""
        if isinstance(x, Message):
            return _unfit, ()
        if isinstance(x, types.ModuleType):
            return _module, (x.__name__,)
        if isinstance(x, np.ufunc):  # Pickle would name it by any module that has imported it.
            homes = (
                home for home in _UFUNCS if getattr(sys.modules.get(home), x.__name__, None) is x
            )
            for home in homes:
                return getattr, (sys.modules[home], x.__name__)
            raise pickle.PicklingError
        if isinstance(x, type) and x in _UNNAMED:
            return _unnamed, (_UNNAMED[x],)
        if isinstance(x, types.CodeType) and not _is_unsteady(x):
            return marshal.loads, (marshal.dumps(x),)
        home = getattr(x if isinstance(x, _FUNCTIONS) else type(x), "__module__", None) or "numpy"
        is_theirs = of_module(home) is not Provenance.USER
        if isinstance(x, _FUNCTIONS):
            is_named = is_theirs or home.partition(".")[0] in sys.stdlib_module_names
            if is_named:
                return NotImplemented
        elif (
            (is_theirs and isinstance(x, _PLAIN))
            or type(x) is functools.partial
            or of_module(home).is_ours
        ):
            return NotImplemented
        raise pickle.PicklingError


def _is_unsteady(code: types.CodeType) -> bool:
    inner = (x for x in code.co_consts if isinstance(x, types.CodeType))
    return not _UNSTEADY.isdisjoint(code.co_names) or any(map(_is_unsteady, inner))


def _module(name: str) -> object:
    """Loading an entry imports nothing of the user's."""
    return sys.modules[name]


def _unnamed(name: str) -> object:
    return getattr(types, name)


def _unfit() -> Message:
    return Message("unfit", lambda values: shortcuts.Unfit(), None)
