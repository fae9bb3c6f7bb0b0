"""Functions without source. Real Python runs them once, and the stand-ins record what they do.

What such a function reads from outside cannot be guarded, so it is traced again at each call.
"""

import contextlib
import copy
from collections.abc import Iterator, Mapping, Sequence
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from loopwise.errors import Location, UnsupportedError
from loopwise.frontend.interpreter import source
from loopwise.frontend.objects import constants, foreign
from loopwise.frontend.trace import failures, state
from loopwise.provenance import provenance


class _Running(list[Location]):
    """The functions without source that are running now."""


def call(function: FunctionType, args: Sequence[object], kwargs: Mapping[str, Any]) -> object:
    trace, code = state.current(), function.__code__
    trace.captures.complete, running = False, trace.memo(_Running)
    location = Location(code.co_filename, code.co_firstlineno, code.co_name, trace.builder.location)
    trace.builder.location = location
    names, outside = set(_names(code)), _outside(function)
    if (
        "random" in names
        and "default_rng" not in names
        and not any(foreign.draws(type(x)) for x in outside.values())
    ):
        raise foreign.shared_generator("The state behind `random`")
    for name, value in outside.items():
        if foreign.draws(type(value)):
            raise foreign.shared_generator(f"`{name}`")
    before = {name: copy.copy(x) for name, x in outside.items() if type(x) in (list, dict, set)}
    running.append(location)
    try:
        with _read_only([x for x in outside.values() if isinstance(x, np.ndarray)]):
            result = function(*args, **kwargs)
    except Exception as error:
        if provenance(error).is_ours:
            raise
        failures.fail(error)  # Only an example that gets here raises it.
    finally:
        running.pop()
        changed = [name for name, old in before.items() if _restore(outside[name], old)]
    if changed:
        raise _changes(f"`{changed[0]}`")
    trace.builder.location = location.caller
    return constants.adopt(result)


def refusal(line: Location | None) -> UnsupportedError:
    """For a use of a stand-in where real Python needs a real value."""
    running = state.current().memo(_Running)
    name = f"`{running[-1].function}`" if running else "a function"
    return UnsupportedError(
        f"The source of {name} is not available, or has changed since it was loaded. Without it, "
        "`while`, `if`, `range` and `math` cannot be compiled for values that depend on the data, "
        "in it or in what it calls.",
        "Define the function in a file or a notebook, reload it if the file has changed, or use "
        "lw.while_loop, lw.cond and NumPy's functions.",
        line,
    )


def _changes(name: str) -> UnsupportedError:
    return UnsupportedError(
        f"{name} comes from outside the compiled function, so it cannot be changed.",
        "Return the new values instead.",
    )


def _names(code: CodeType) -> list[str]:
    return [name for inner in source.nested(code) for name in inner.co_names]


def _outside(function: FunctionType) -> dict[str, object]:
    code = function.__code__
    found = {
        name: function.__globals__[name] for name in _names(code) if name in function.__globals__
    }
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            found[name] = cell.cell_contents
    return found


@contextlib.contextmanager
def _read_only(arrays: Sequence[np.ndarray[Any, Any]]) -> Iterator[None]:
    writable = [array for array in arrays if array.flags.writeable]
    try:
        for array in writable:
            array.flags.writeable = False
        yield
    except ValueError as error:
        if "read-only" in str(error):
            raise _changes("This array") from None
        raise
    finally:
        for array in sorted(writable, key=lambda array: array.base is not None):
            array.flags.writeable = True


def _restore(container: Any, old: Any) -> bool:
    """Put a container back as it was. Gives whether it had changed."""
    items = [[*x, *x.values()] if isinstance(x, dict) else [*x] for x in (container, old)]
    if [*map(id, items[0])] == [*map(id, items[1])]:
        return False
    container.clear()
    (container.extend if isinstance(container, list) else container.update)(old)
    return True
