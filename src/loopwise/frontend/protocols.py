"""Operators and NumPy's protocols for stand-ins, so that real Python can run on them.

That is how a function without source is compiled. Whatever needs a real value then and there, as
`if` and `while` do, cannot work that way.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from loopwise.errors import Location, UnsupportedError
from loopwise.frontend import (
    attributes,
    builtin_functions,
    calls,
    constants,
    iteration,
    operators,
    shapes,
    subscripts,
)
from loopwise.frontend.values import Traced


def _known(convert: Callable[[Any], Any]) -> Callable[[Traced], Any]:
    def method(x: Traced) -> Any:
        try:
            return convert(shapes.static(x))
        except UnsupportedError:
            raise _no_source() from None

    return method


def _no_source() -> UnsupportedError:
    frame = inspect.currentframe()
    while frame and str(frame.f_globals.get("__name__")).startswith(("loopwise", "numpy")):
        frame = frame.f_back
    location = frame and Location(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)
    return UnsupportedError(
        f"The source of `{location.function if location else '?'}` is not available, or has "
        "changed since it was loaded. Without it, `while`, `if`, `range` and `math` cannot be "
        "compiled for values that depend on the data.",
        "Define the function in a file or a notebook, reload it if the file has changed, or use "
        "lw.while_loop, lw.cond and NumPy's functions.",
        location,
    )


def _forward(function: Callable[..., Any]) -> Callable[..., Any]:
    """A method that takes real NumPy arrays among its arguments as constants."""
    return lambda *args, **kwargs: function(*constants.new(args), **constants.new(kwargs))


def _array_ufunc(self: Traced, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
    return calls.call(
        ufunc if method == "__call__" else attributes.get(ufunc, method), *args, **kwargs
    )


def _attribute(self: Traced, name: str) -> Any:
    if name.startswith("_") or not hasattr(self.kind, name):
        raise AttributeError(f"'{attributes.type_name(self)}' object has no attribute '{name}'")
    found = attributes.get(self, name)
    return _forward(found) if isinstance(found, functools.partial) else found


def _methods() -> dict[str, Callable[..., Any]]:
    methods: dict[str, Callable[..., Any]] = {
        "getitem": subscripts.get,
        "setitem": subscripts.set_,
        "round": functools.partial(calls.call, round),
        "divmod": functools.partial(calls.call, divmod),
        "array_function": lambda _, function, types, args, kwargs: calls.call(
            function, *args, **kwargs
        ),
    }
    for name, ufunc in operators.UFUNCS.items():
        methods[name] = functools.partial(
            operators.unary if ufunc.nin == 1 else operators.binary, name
        )
        if ufunc.nin == 2 and name not in operators.MIRRORED:
            methods[f"i{name}"] = functools.partial(operators.in_place, name)
            methods[f"r{name}"] = functools.partial(
                lambda name, a, b: operators.binary(name, b, a), name
            )
    return {name: _forward(method) for name, method in methods.items()} | {
        "array_ufunc": lambda self, ufunc, *args, **kwargs: _forward(_array_ufunc)(
            self, ufunc, *args, **kwargs
        ),
        "getattr": _attribute,
        "iter": lambda x: iter(iteration.as_list(x)),
        "len": lambda x: _known(int)(builtin_functions.len_(x)),
        "array": lambda x, *_, **__: _known(lambda real: real)(x),
        "index": _known(lambda real: real.__index__()),
        **{kind.__name__: _known(kind) for kind in (bool, int, float, complex)},
    }


def install() -> None:
    for name, method in _methods().items():
        setattr(Traced, f"__{name}__", method)
