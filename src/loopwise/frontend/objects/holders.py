"""The arrays of other libraries, for which `library/held.py` has classes."""

import functools
from typing import NoReturn

from loopwise.frontend.objects.instances import Instance
from loopwise.frontend.objects.protocol import SYMBOLS, Object, Real
from loopwise.frontend.trace.control import Test
from loopwise.frontend.trace.model import Recipe, recipe
from loopwise.ir import Value
from loopwise.library import held


class _Original(Real):
    """The object as its own library has it, so that all that it can do is refused."""

    rewrite = held.REWRITE

    @property
    def kind(self) -> type:
        original: type = self.subject.original
        return original

    def lack(self, what: str, methods: str, error: str) -> NoReturn:
        self.refuse(what)

    def binary(self, name: str, other: object, reflected: bool) -> NoReturn:
        self.refuse(f"`{SYMBOLS[name]}`" if name in SYMBOLS else "A comparison")


class Holder(Instance):
    rewrite = held.REWRITE

    @functools.cached_property
    def base(self) -> Object:
        return _Original(self.subject)

    def getattr(self, name: str) -> object:
        is_private = name.startswith("_") or name == "original"
        if name == "_data" or (self.defines(name) and (is_private or self.base.defines(name))):
            return super().getattr(name)
        return self.base.getattr(name)

    def hasattr(self, name: str) -> Test:
        return self.base.hasattr(name)

    def setattr(self, name: str, value: object) -> None:
        self.base.setattr(name, value)

    def array_like(self) -> object:
        return self.subject._data

    def recipe(self, sent: list[Value], *, bounded: bool) -> Recipe:
        """Results are NumPy arrays."""
        return (
            self.refuse("Printing") if bounded else recipe(self.array_like(), sent, bounded=False)
        )
