"""Operators and NumPy's protocols for stand-ins, so that real Python can run on them.

That is how a function without source is compiled. Whatever needs a real value then and there, as
`if` and `while` do, cannot work that way.
"""

import functools
from collections.abc import Callable
from typing import Any

from loopwise.errors import UnsupportedError, calling_line
from loopwise.frontend.interpreter import sourceless
from loopwise.frontend.objects import arithmetic, constants, iterators, numbers, protocol
from loopwise.frontend.objects.numbers import Traced


def _known(convert: Callable[[Any], Any]) -> Callable[[object], Any]:
    def method(x: object) -> object:
        try:
            return convert(protocol.specialize(x))
        except UnsupportedError:
            raise sourceless.refusal(calling_line()) from None

    return method


def _forward(function: Callable[..., Any]) -> Callable[..., Any]:
    """A method that takes real NumPy arrays among its arguments as constants."""
    return lambda *args, **kwargs: function(*constants.adopt(args), **constants.adopt(kwargs))


def _array_ufunc(
    self: Traced, ufunc: object, method: str, *args: object, **kwargs: object
) -> object:
    return protocol.call(
        ufunc if method == "__call__" else protocol.attribute(ufunc, method), *args, **kwargs
    )


def _attribute(self: Traced, name: str) -> object:
    if name.startswith("_") or not hasattr(self.kind, name):
        raise AttributeError(f"'{protocol.type_name(self)}' object has no attribute '{name}'")
    found = protocol.attribute(self, name)
    return _forward(found) if isinstance(found, functools.partial) else found


def _methods() -> dict[str, object]:
    methods: dict[str, Callable[..., Any]] = {
        "getitem": protocol.item,
        "setitem": protocol.set_item,
        "round": functools.partial(protocol.call, round),
        "divmod": functools.partial(protocol.call, divmod),
        "array_function": lambda _, function, types, args, kwargs: protocol.call(
            function, *args, **kwargs
        ),
    }
    for name, ufunc in arithmetic.UFUNCS.items():
        methods[name] = functools.partial(
            protocol.unary if ufunc.nin == 1 else protocol.binary, name
        )
        if ufunc.nin == 2 and name not in protocol.MIRRORED:
            methods[f"i{name}"] = functools.partial(protocol.in_place, name)
            methods[f"r{name}"] = functools.partial(
                lambda name, a, b: protocol.binary(name, b, a), name
            )
    return {
        **{name: _forward(method) for name, method in methods.items()},
        "array_ufunc": lambda self, ufunc, *args, **kwargs: _forward(_array_ufunc)(
            self, ufunc, *args, **kwargs
        ),
        "getattr": _attribute,
        "iter": lambda x: iter(iterators.as_list(x)),
        "len": lambda x: _known(int)(numbers.length(x.length())),
        "array": lambda x, *_, **__: _known(lambda real: real)(x),
        "index": _known(lambda real: real.__index__()),
        **{kind.__name__: _known(kind) for kind in (bool, int, float, complex)},
    }


def install() -> None:
    for name, method in _methods().items():
        setattr(Traced, f"__{name}__", method)
