"""Containers from outside that have no model of their own, and so can only be read."""

import array
import collections
import types
from typing import NoReturn

from loopwise.errors import UnsupportedError
from loopwise.frontend.guards.captures import Access
from loopwise.frontend.objects import protocol
from loopwise.frontend.objects.foreign import Opaque
from loopwise.frontend.trace import state
from loopwise.frontend.trace.model import models
from loopwise.ir import Dim

_CHANGES = {
    *("append", "appendleft", "extend", "extendleft", "insert", "frombytes", "fromlist"),
    *("clear", "pop", "popleft", "remove", "reverse", "rotate", "byteswap"),
}


@models(collections.deque, array.array, bytearray, types.MappingProxyType)
class Borrowed(Opaque):
    rewrite = "Work on a copy that the function makes, as with list(...), and return what is new."

    def refuse(self, what: str) -> NoReturn:
        name = "array.array" if self.kind is array.array else self.kind.__name__
        cause = f"{what} cannot be compiled for this {name}, which comes from outside the function."
        raise UnsupportedError(cause, self.rewrite)

    def items(self) -> protocol.Object:
        """A list or a dict, which each call makes afresh."""
        captures, kind = state.current().captures, dict if self.defines("keys") else list
        access, name = f"({captures.variable(self.subject)})", f"This {self.kind.__name__}"
        copy = captures.bring(kind.__name__, access, kind(self.subject), name, varies=False)
        return protocol.of(copy)

    def getattr(self, name: str) -> object:
        if name in _CHANGES and self.defines(name):
            self.refuse(f"`{name}`")
        only_reads = name in ("count", "get", "index", "items", "keys", "values")
        return (
            self.items().getattr(name)
            if only_reads and self.defines(name)
            else super().getattr(name)
        )

    def getitem(self, key: object) -> object:
        return self.refuse("Slicing") if type(key) is slice else self.items().getitem(key)

    def known_length(self) -> Dim:
        return self.items().length()

    def iterate(self) -> object:
        return self.items().iterate()

    def capture(self, access: Access) -> object:
        return access.by_reference(self.subject)
