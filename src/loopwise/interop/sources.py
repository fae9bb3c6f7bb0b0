"""Keeping hold of the source of functions that are pickled by value.

cloudpickle sends code without the name of its file, and a notebook's cells are in no file at all.
So the names and the cells travel beside the functions. The text of a real file does not: the
receiver must have that at the same path. The front end trusts no source that differs from the code.
"""

import gc
import linecache
from collections.abc import Hashable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from loopwise.interop import prompts
from loopwise.provenance import Provenance, provenance


class Sources(NamedTuple):
    files: dict[Hashable, str]
    cells: dict[str, Any]
    """Entries of `linecache` that have no file."""
    typed: dict[Hashable, list[str]]
    """The texts of functions that were typed at a prompt."""


_received: dict[Hashable, list[str]] = {}


def typed(code: CodeType) -> list[str]:
    """What may be the source of code that was typed, in this process or in the one that sent it."""
    return [*prompts.texts(code), *_received.get(_key(code), ())]


def note(root: Any) -> Sources:
    """For the functions that `root` leads to, other than through loopwise's own objects."""
    codes = {_key(f.__code__): f.__code__ for f in _functions(root)}
    files = {key: code.co_filename for key, code in codes.items()}
    entries: dict[str, Any] = {file: linecache.cache.get(file, ()) for file in files.values()}
    cells = {file: x for file, x in entries.items() if x[1:2] == (None,)}
    return Sources(files, cells, {key: x for key, code in codes.items() if (x := typed(code))})


def restore(sources: Sources, root: Any) -> None:
    linecache.cache.update(sources.cells)
    _received.update(sources.typed)
    for function in _functions(root):
        code = function.__code__
        if code.co_filename.startswith("<") and (file := sources.files.get(_key(code))):
            function.__code__ = _in_file(code, file)


def _key(code: CodeType) -> Hashable:
    return code.co_qualname, code.co_firstlineno, code.co_linetable, code.co_code, code.co_names


def _in_file(code: CodeType, file: str) -> CodeType:
    constants = (_in_file(x, file) if isinstance(x, CodeType) else x for x in code.co_consts)
    return code.replace(co_filename=file, co_consts=tuple(constants))


def _functions(root: Any) -> Iterator[FunctionType]:
    """Those that cannot be imported, which are the ones that go by value."""
    seen, pending = {}, [root]
    while pending:
        x = pending.pop()
        if id(x) in seen or isinstance(x, ModuleType) or provenance(x).is_ours or _is_importable(x):
            continue
        seen[id(x)] = x
        if isinstance(x, FunctionType):
            pending += x.__closure__, x.__defaults__, x.__kwdefaults__
            pending += map(x.__globals__.get, _names(x.__code__))
            yield x
        else:
            pending += gc.get_referents(x)


def _is_importable(x: Any) -> bool:
    if not isinstance(x, type | FunctionType):
        return False
    local = x.__module__ == "__main__" or "<" in x.__qualname__
    return not local or provenance(x) is not Provenance.USER


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)
