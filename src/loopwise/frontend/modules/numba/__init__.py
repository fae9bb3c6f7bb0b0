"""Functions under Numba's decorators, compiled from their source with Numba's meaning.

The decorated function is the specification, and it is not quite Python: integers have 64 bits and
wrap, a literal is not weak, `math` raises nothing, and any scalar division by zero raises. So the
syntax tree is rewritten (`rewriting`) to go through rules for those (`arithmetic`, `calls`), and
then interpreted like any other.

Numba is never imported. Its objects are known by the names of their classes, and the rest of this
package is loaded when the program first calls one.
"""

import importlib

from loopwise.frontend.guards.captures import Access
from loopwise.frontend.objects import protocol
from loopwise.frontend.objects.foreign import Opaque
from loopwise.frontend.objects.protocol import Args, Keywords
from loopwise.frontend.objects.table import native
from loopwise.frontend.trace.model import FAMILIES


def _is_numbas(kind: type) -> bool:
    return str(kind.__module__).startswith("numba.") and not issubclass(kind, type | BaseException)


class NumbaObject(Opaque):
    def call(self, args: Args, kwargs: Keywords) -> object:
        calls = importlib.import_module(f"{__name__}.calls")
        return calls.from_python(self.subject, args, kwargs)

    def getattr(self, name: str) -> object:
        if name not in ("py_func", "__name__", "__wrapped__"):
            self.refuse(f"The attribute `{name}`")
        return super().getattr(name)

    def capture(self, access: Access) -> object:
        return access.by_reference(access.by_identity(self.subject))


FAMILIES.insert(0, (_is_numbas, NumbaObject))

native("numba.prange")(lambda *args: protocol.call(range, *args))
